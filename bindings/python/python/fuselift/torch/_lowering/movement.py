"""Ops that copy elements to places that depend only on sizes."""

from collections.abc import Sequence
from functools import partial

from torch.fx import Node

from ..._native import Dim, Value
from .._nodes import Unsupported
from .._sizes import Size
from .op import Op, Operand, axes_of, lowers
from .views import first_position, part


@lowers("cat")
def cat(op: Op, tensors: Sequence[Node], axis: int = 0) -> Value:
    # An empty vector joins tensors of any rank.
    parts = [op.exactly(tensor, op.dtype) for tensor in tensors if op.shape_of(tensor) != (0,)]
    return op.builder.concat(parts, axis)


@lowers("constant_pad_nd")
def pad(op: Op, x: Node, amounts: Sequence[Node | int], fill: Operand = 0) -> Value:
    value = op.tensor(x)
    padding: list[tuple[Size, Size]] = [(0, 0)] * value.rank
    for pair in range(len(amounts) // 2):
        axis, before, after = -1 - pair, op.size(amounts[2 * pair]), op.size(amounts[2 * pair + 1])
        cut_before, cut_after = Dim.maximum(-before, 0), Dim.maximum(-after, 0)
        value = part(value, axis, cut_before, value.shape[axis] - cut_before - cut_after)
        padding[axis] = (before + cut_before, after + cut_after)
    return value.pad(padding, op.exactly(fill, op.dtype))


@lowers("flip")
def flip(op: Op, x: Node, axes: Sequence[int]) -> Value:
    value = op.tensor(x)
    for axis in axes_of(value, axes) if axes else []:
        value = value.slice_axis(axis, None, None, -1)
    return value


@lowers("repeat")
def repeat(op: Op, x: Node, repeats: Sequence[Node | int]) -> Value:
    value = op.tensor(x)
    shape = [*[1] * (len(repeats) - value.rank), *value.shape]
    spaced = value.reshape([size for own in shape for size in (1, own)])
    tiled = spaced.broadcast_to([size for count, own in zip(repeats, shape) for size in (op.size(count), own)])
    return tiled.reshape(op.shape)


def _triangle(relation: str, op: Op, x: Node, diagonal: Operand = 0) -> Value:
    distance = op.positions(op.shape, -1) - op.positions(op.shape, -2)
    return distance.binary(relation, op.exactly(diagonal, "i64")).select(op.tensor(x), op.exactly(0, op.dtype))


lowers("tril")(partial(_triangle, "le"))
lowers("triu")(partial(_triangle, "ge"))


def _padded(op: Op, x: Value, axis: int, start: Size) -> Value:
    padding: list[tuple[Size, Size]] = [(0, 0)] * x.rank
    padding[axis] = (start, op.shape[axis] - start - x.shape[axis])
    return x.pad(padding, op.exactly(0, x.dtype))


def _inserted(op: Op, target: Node, source: Value, axis: int, start: Size) -> Value:
    op.require_dense_result()
    whole, end = op.tensor(target), start + source.shape[axis]
    parts = [part(whole, axis, 0, start), source, part(whole, axis, end, op.shape[axis] - end)]
    return op.builder.concat(parts, axis)


def _start_of_run(op: Op, axis: int, start: Node | int | None, step: Node | int) -> Size:
    if step != 1:
        raise Unsupported("the slice has gaps")
    return first_position(op, start, op.shape[axis])


@lowers("slice_backward")
def slice_backward(op: Op, gradient: Node, _shape: object, axis: int, start: int, _end: object, step: int) -> Value:
    return _padded(op, op.tensor(gradient), axis, _start_of_run(op, axis, start, step))


@lowers("select_backward")
def select_backward(op: Op, gradient: Node, _shape: object, axis: int, index: Node | int) -> Value:
    return _padded(op, op.tensor(gradient).expand_dims([axis]), axis, first_position(op, index, op.shape[axis]))


@lowers("slice_scatter")
def slice_scatter(
    op: Op, target: Node, source: Node, axis: int = 0, start: int | None = None, _end: object = None, step: int = 1
) -> Value:
    return _inserted(op, target, op.exactly(source, op.dtype), axis, _start_of_run(op, axis, start, step))


@lowers("select_scatter")
def select_scatter(op: Op, target: Node, source: Node, axis: int, index: Node | int) -> Value:
    inserted = op.exactly(source, op.dtype).expand_dims([axis])
    return _inserted(op, target, inserted, axis, first_position(op, index, op.shape[axis]))
