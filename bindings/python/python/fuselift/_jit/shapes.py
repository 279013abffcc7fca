"""Broadcasting and axes. Sizes are compared as this call has them, and later calls are checked to agree."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .._native import Value
from . import scalars
from .scalars import dims, examples

Shape: TypeAlias = tuple[Any, ...]


def shape_of(value: Value) -> Shape:
    return tuple(map(scalars.size, value.shape))


def as_shape(shape: Any) -> Shape:
    """From an integer or a sequence of them."""
    sizes = [shape] if isinstance(shape, int) or getattr(shape, "ndim", None) == 0 else shape
    return tuple(map(scalars.integer, sizes if isinstance(sizes, Iterable) else [sizes]))


def one_axis(axis: Any, rank: int) -> int:
    return normalize_axis_index(operator.index(axis), rank)


def axes_of(axis: Any, rank: int) -> tuple[int, ...]:
    """From None for all, an integer, or several."""
    if axis is None:
        return tuple(range(rank))
    return normalize_axis_tuple(tuple(map(operator.index, as_shape(axis))), rank)


def common_shape(shapes: Sequence[Shape]) -> Shape:
    common: list[Any] = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, len(common) - len(shape)):
            if type(size) is int and size == 1:
                continue
            if type(common[axis]) is int and common[axis] == 1:
                common[axis] = size
            elif size == common[axis]:
                common[axis] = size if type(size) is int else common[axis]
            elif common[axis] == 1:
                common[axis] = size
            elif size != 1:
                given = " ".join(str(examples(shape)) for shape in shapes)
                raise ValueError(f"operands could not be broadcast together with shapes {given}")
    return tuple(common)


def conformed(value: Value, shape: Sequence[Any]) -> Value:
    """The value with sizes that are equal to its own, but may be written otherwise."""
    sizes = dims(shape)
    return value if list(value.shape) == sizes else value.slice_exactly([(0, 1, size) for size in sizes])


def broadcast(value: Value, shape: Sequence[Any]) -> Value:
    own = shape_of(value)
    pairs = list(zip(own, shape[len(shape) - len(own) :], strict=False))
    fitted = [1 if type(size) is int and size == 1 else wanted if size == wanted else size for size, wanted in pairs]
    stretched = [size for size, (_, wanted) in zip(fitted, pairs, strict=True) if size is not wanted]
    if len(own) > len(shape) or any(size != 1 for size in stretched):
        raise ValueError(f"could not broadcast input array from shape {examples(own)} into shape {examples(shape)}")
    ones = [size if size is wanted else 1 for size, (_, wanted) in zip(fitted, pairs, strict=True)]
    return conformed(value, ones).broadcast_to(dims(shape))


def broadcast_all(*values: Value) -> list[Value]:
    shape = common_shape([shape_of(value) for value in values])
    return [broadcast(value, shape) for value in values]
