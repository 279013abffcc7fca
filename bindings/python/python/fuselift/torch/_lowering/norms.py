"""Softmax, layer and group normalization, and their backward ops."""

from collections.abc import Sequence
from typing import Any

from torch.fx import Node

from ..._native import Value
from .._sizes import Size
from .op import Op, Operand, axes_of, literal, lowers


@lowers("_softmax")
def softmax(op: Op, x: Node, dim: int, _half_to_float: bool) -> Value:
    value = op.operand(x)
    return value.softmax(axes_of(value, dim))


@lowers("_log_softmax")
def log_softmax(op: Op, x: Node, dim: int, _half_to_float: bool) -> Value:
    value = op.operand(x)
    return value.log_softmax(axes_of(value, dim))


@lowers("_softmax_backward_data")
def softmax_backward(op: Op, gradient: Node, result: Node, dim: int, _dtype: object) -> Value:
    g, y = op.widened(gradient), op.widened(result)
    return y * (g - (g * y).reduce("sum", axes_of(y, dim), True))


@lowers("_log_softmax_backward_data")
def log_softmax_backward(op: Op, gradient: Node, result: Node, dim: int, _dtype: object) -> Value:
    g, y = op.widened(gradient), op.widened(result)
    return g - y.unary("exp") * g.reduce("sum", axes_of(y, dim), True)


def _standardized(x: Value, axes: Sequence[int], epsilon: Value) -> tuple[Value, Value, Value]:
    """With the mean and the inverse deviation."""
    mean = x.reduce("mean", axes, True)
    centred = x - mean
    scale = ((centred * centred).reduce("mean", axes, True) + epsilon).unary("rsqrt")
    return centred * scale, mean, scale


def _standardized_backward(gradient: Value, result: Value, scale: Value, axes: Sequence[int]) -> Value:
    along = (gradient * result).reduce("mean", axes, True)
    return (gradient - gradient.reduce("mean", axes, True) - result * along) * scale


def _affine(op: Op, x: Value, weight: Node | None, bias: Node | None, shape: Sequence[Size]) -> Value:
    if weight is not None:
        x *= op.exactly(weight, x.dtype).reshape(shape)
    return x if bias is None else x + op.exactly(bias, x.dtype).reshape(shape)


@lowers("native_layer_norm")
def layer_norm(
    op: Op, x: Node, row_shape: Sequence[object], weight: Node | None, bias: Node | None, epsilon: Operand
) -> list[Value]:
    value = op.widened(x)
    first = value.rank - len(row_shape)
    result, mean, scale = _standardized(value, range(first, value.rank), op.operand(epsilon))
    return [_affine(op, result, weight, bias, value.shape[first:]), mean, scale]


@lowers("native_layer_norm_backward")
def layer_norm_backward(
    op: Op,
    gradient: Node,
    x: Node,
    row_shape: Sequence[object],
    mean: Node,
    rstd: Node,
    weight: Node | None,
    *_: object,
) -> list[Value]:
    value = op.widened(x)
    first = value.rank - len(row_shape)
    g, scale = op.exactly(gradient, value.dtype), op.exactly(rstd, value.dtype)
    result = (value - op.exactly(mean, value.dtype)) * scale
    weighted = _affine(op, g, weight, None, value.shape[first:])
    of_x = _standardized_backward(weighted, result, scale, range(first, value.rank))
    return [of_x, *(terms.reduce("sum", range(first), False) for terms in (g * result, g))]


def _in_groups(x: Value, groups: int) -> tuple[Value, list[Size]]:
    """With the channels split in two axes, and the shape that a weight then has."""
    batch, channels, *places = x.shape
    split = [groups, channels // groups]
    return x.reshape([batch, *split, *places]), [*split, *[1] * len(places)]


@lowers("native_group_norm")
def group_norm(op: Op, x: Node, weight: Node | None, bias: Node | None, *rest: Any) -> list[Value]:
    groups, epsilon = rest[-2:]
    literal(groups)
    value, weight_shape = _in_groups(op.widened(x), groups)
    result, *statistics = _standardized(value, range(2, value.rank), op.operand(epsilon))
    result = _affine(op, result, weight, bias, weight_shape)
    return [result.reshape(op.shape), *(statistic.reshape(value.shape[:2]) for statistic in statistics)]


@lowers("native_group_norm_backward")
def group_norm_backward(
    op: Op, gradient: Node, x: Node, mean: Node, rstd: Node, weight: Node | None, *rest: Any
) -> list[Value]:
    groups, shape = rest[-2], op.shape_of(x)
    literal(groups)
    value, weight_shape = _in_groups(op.widened(x), groups)
    inner = range(2, value.rank)
    centre, scale = (op.exactly(statistic, value.dtype).expand_dims(inner) for statistic in (mean, rstd))
    g, result = op.exactly(gradient, value.dtype).reshape(value.shape), (value - centre) * scale
    of_x = _standardized_backward(_affine(op, g, weight, None, weight_shape), result, scale, inner)
    sums = (terms.reduce("sum", [0, *inner[1:]], False) for terms in (g * result, g))
    return [of_x.reshape(shape), *(total.reshape([shape[1]]) for total in sums)]
