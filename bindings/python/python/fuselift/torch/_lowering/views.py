"""Views of a value that the same kernel computes. The result's fake has already resolved the sizes."""

from collections.abc import Sequence

from torch.fx import Node

from ..._native import Dim, Value
from .._sizes import Size
from .op import VIEWS, Op, literal, lowers


@lowers("view _unsafe_view _reshape_alias unsqueeze squeeze squeeze.dim squeeze.dims alias detach", VIEWS)
def reshape(op: Op, x: Node, *_: object) -> Value:
    return op.tensor(x).reshape(op.shape)


@lowers("expand", VIEWS)
def expand(op: Op, x: Node, _shape: object, implicit: bool = False) -> Value:
    return op.tensor(x)


@lowers("permute", VIEWS)
def permute(op: Op, x: Node, axes: Sequence[int]) -> Value:
    return op.tensor(x).transpose(axes)


@lowers("transpose.int t", VIEWS)
def transpose(op: Op, x: Node, a: int = 0, b: int = -1) -> Value:
    axes = list(range(len(op.shape)))
    if axes:
        axes[a], axes[b] = axes[b], axes[a]
    return op.tensor(x).transpose(axes)


@lowers("slice.Tensor", VIEWS)
def slice_of(
    op: Op, x: Node, axis: int = 0, start: Node | int | None = None, _end: object = None, step: int = 1
) -> Value:
    literal(step)
    value = op.tensor(x)
    return part(value, axis, first_position(op, start, value.shape[axis]), op.shape[axis], step)


@lowers("select.int", VIEWS)
def select(op: Op, x: Node, axis: int, index: Node | int) -> Value:
    return op.tensor(x).index_axis(axis, op.size(index))


@lowers("split.Tensor unsafe_split.Tensor split_with_sizes unsafe_split_with_sizes", VIEWS)
def split(op: Op, x: Node, _sizes: object, axis: int = 0) -> list[Value]:
    parts = []
    start: Size = 0
    for result in op.results:
        count = op.shape_of(result)[axis]
        parts.append(part(op.tensor(x), axis, start, count))
        start += count
    return parts


@lowers("unbind.int", VIEWS)
def unbind(op: Op, x: Node, axis: int = 0) -> list[Value]:
    return [op.tensor(x).index_axis(axis, index) for index in range(len(op.results))]


def part(x: Value, axis: int, start: Size, count: Size, step: int = 1) -> Value:
    axes: list[tuple[Size, Size, Size]] = [(0, 1, size) for size in x.shape]
    axes[axis] = (0, 1, 0) if count == 0 else (start, step, count)
    return x.slice_exactly(axes)


def first_position(op: Op, start: Node | int | None, length: Size) -> Size:
    """Where a slice starts, by Python's rules."""
    position = 0 if start is None else op.size(start)
    is_negative = Dim.minimum(Dim.maximum(-position, 0), 1)
    return Dim.minimum(Dim.maximum(position + is_negative * length, 0), length)
