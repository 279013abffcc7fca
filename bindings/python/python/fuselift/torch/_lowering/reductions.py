"""Sums, extremes, moments and vector norms."""

import math
from collections.abc import Sequence
from functools import partial
from typing import TypeAlias

from torch.fx import Node

from ..._native import Value
from .._nodes import Unsupported
from .op import Op, axes_of, literal, lowers, opmath

Axes: TypeAlias = int | Sequence[int] | None


def _accumulation(name: str, op: Op, x: Node, dim: Axes = None, keepdim: bool = False, dtype: object = None) -> Value:
    value = op.exactly(x, op.dtype).cast(opmath(op.dtype))
    return value.reduce(name, axes_of(value, dim), keepdim)


lowers("sum sum.dim_IntList")(partial(_accumulation, "sum"))
lowers("mean mean.dim")(partial(_accumulation, "mean"))
lowers("prod prod.dim_int")(partial(_accumulation, "prod"))
lowers("logsumexp")(partial(_accumulation, "logsumexp"))


def _extreme(name: str, op: Op, x: Node, dim: Axes = None, keepdim: bool = False) -> Value:
    value = op.tensor(x)
    axes = axes_of(value, dim)
    for axis in axes:
        op.builder.require(1, "<=", value.shape[axis], f"{name} needs at least one element")
    return value.reduce(name, axes, keepdim)


def _extreme_and_position(name: str, op: Op, x: Node, dim: int, keepdim: bool = False) -> list[Value]:
    return [_extreme(reduction, op, x, dim, keepdim) for reduction in (f"reduce_{name}", f"arg{name}")]


for _name in ("min", "max"):
    lowers(f"{_name} a{_name}")(partial(_extreme, f"reduce_{_name}"))
    lowers(f"arg{_name}")(partial(_extreme, f"arg{_name}"))
    lowers(f"{_name}.dim")(partial(_extreme_and_position, _name))


def _truth(name: str, op: Op, x: Node, dim: Axes = None, keepdim: bool = False) -> Value:
    value = op.exactly(x, "bool")
    # Only here does an empty list mean no axis.
    return value.reduce(name, [] if dim == [] else axes_of(value, dim), keepdim)


lowers("any any.dim any.dims")(partial(_truth, "any"))
lowers("all all.dim all.dims")(partial(_truth, "all"))


@lowers("var_mean.correction")
def variance_and_mean(
    op: Op, x: Node, dim: Axes = None, correction: float | None = None, keepdim: bool = False
) -> list[Value]:
    value = op.operand(x)
    axes = axes_of(value, dim)
    centred = value - value.reduce("mean", axes, True)
    freedom = (op.count(value, axes) - op.operand(1 if correction is None else correction)).binary("max", 0)
    return [(centred * centred).reduce("sum", axes, keepdim) / freedom, value.reduce("mean", axes, keepdim)]


@lowers("std_mean.correction")
def deviation_and_mean(
    op: Op, x: Node, dim: Axes = None, correction: float | None = None, keepdim: bool = False
) -> list[Value]:
    variance, mean = variance_and_mean(op, x, dim, correction, keepdim)
    return [variance.unary("sqrt"), mean]


lowers("var.correction")(lambda *arguments, **keywords: variance_and_mean(*arguments, **keywords)[0])
lowers("std.correction")(lambda *arguments, **keywords: deviation_and_mean(*arguments, **keywords)[0])


@lowers("linalg_vector_norm")
def vector_norm(
    op: Op, x: Node, order: float = 2, dim: Axes = None, keepdim: bool = False, dtype: object = None
) -> Value:
    literal(order)
    magnitude = op.operand(x).unary("abs")
    axes = axes_of(magnitude, dim)
    if order == 2:
        return (magnitude * magnitude).reduce("sum", axes, keepdim).unary("sqrt")
    if order == 1:
        return magnitude.reduce("sum", axes, keepdim)
    if order == math.inf:
        return magnitude.reduce("reduce_max", axes, keepdim)
    raise Unsupported(f"the norm of order {order}")
