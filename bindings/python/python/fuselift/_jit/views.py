"""The ways in which an array can be a view of another: how to read through each, and how to write through it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from .._native import Dim, Value

Size: TypeAlias = int | Dim


def take_along(value: Value, axis: int, start: Size, count: Size, step: int = 1) -> Value:
    axes: list[tuple[Size, Size, Size]] = [(0, 1, size) for size in value.shape]
    axes[axis] = (start, step, count)
    return value.slice_exactly(axes)


def along(vector: Value, axis: int, rank: int) -> Value:
    """A vector laid along one of `rank` axes."""
    return vector.reshape([vector.shape[0] if other == axis else 1 for other in range(rank)])


@dataclass(frozen=True)
class Sliced:
    """For each axis, the first position, the step and the count."""

    axes: tuple[tuple[Size, int, Size], ...]

    def read(self, base: Value) -> Value:
        return base.slice_exactly(self.axes)

    def write(self, base: Value, new: Value) -> Value:
        # Concatenations cost nothing: the compiler cuts its loops at their seams.
        for axis, (start, step, count) in reversed(list(enumerate(self.axes))):
            rows = base.slice_exactly([*self.axes[:axis], *((0, 1, size) for size in base.shape[axis:])])
            if step < 0:
                new, start, step = take_along(new, axis, count - 1, count, -1), start + (count - 1) * step, -step
            span = (count - 1) * step + 1
            if step > 1:
                positions = base.builder.iota(span)
                is_taken = along(positions.binary("rem", step).binary("eq", 0), axis, base.rank)
                new = is_taken.select(_repeated(new, axis, step, span), take_along(rows, axis, start, span))
            end = start + span
            parts = [take_along(rows, axis, 0, start), new, take_along(rows, axis, end, base.shape[axis] - end)]
            new = base.builder.concat([part for part in parts if part is new or part.shape[axis] != 0], axis)
        return new

    def replay(self) -> tuple[Callable[..., Any], list[Size]]:
        return _slice_array, [size for axis in self.axes for size in axis]


def _repeated(value: Value, axis: int, times: int, length: Size) -> Value:
    before, count, after = value.shape[:axis], value.shape[axis], value.shape[axis + 1 :]
    copies = value.expand_dims([axis + 1]).broadcast_to([*before, count, times, *after])
    return take_along(copies.reshape([*before, count * times, *after]), axis, 0, length)


def _slice_array(array: np.ndarray, *axes: int) -> np.ndarray:
    for axis, (start, step, count) in enumerate(zip(axes[::3], axes[1::3], axes[2::3], strict=True)):
        before = (slice(None),) * axis
        array = array[(*before, slice(start, None, step))][(*before, slice(count))]
    return array


@dataclass(frozen=True)
class Transposed:
    permutation: tuple[int, ...]

    def read(self, base: Value) -> Value:
        return base.transpose(self.permutation)

    def write(self, base: Value, new: Value) -> Value:
        return new.transpose([self.permutation.index(axis) for axis in range(base.rank)])

    def replay(self) -> tuple[Callable[..., Any], list[Size]]:
        return np.ndarray.transpose, list(self.permutation)


@dataclass(frozen=True)
class Reshaped:
    shape: tuple[Size, ...]

    def read(self, base: Value) -> Value:
        return base.reshape(self.shape)

    def write(self, base: Value, new: Value) -> Value:
        return new.reshape(base.shape)

    def replay(self) -> tuple[Callable[..., Any], list[Size]]:
        return _reshape_array, list(self.shape)


def _reshape_array(array: np.ndarray, *shape: int) -> np.ndarray:
    return array.reshape(shape)


@dataclass(frozen=True)
class Reinterpreted:
    dtype: str

    def read(self, base: Value) -> Value:
        return base.bitcast(self.dtype)

    def write(self, base: Value, new: Value) -> Value:
        return new.bitcast(base.dtype)


@dataclass(frozen=True)
class ReadOnly:
    """A view in which elements may repeat, such as a broadcast."""

    read: Callable[[Value], Value]

    def write(self, base: Value, new: Value) -> Value:
        raise ValueError("assignment destination is read-only")


View: TypeAlias = Sliced | Transposed | Reshaped | Reinterpreted | ReadOnly
