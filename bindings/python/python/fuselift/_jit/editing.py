"""Functions that put arrays together from parts, or that add and drop elements."""

import operator
from typing import Any

import numpy as np

from . import scalars
from .creation import full, holds_data
from .dispatch import implements
from .operands import as_array, as_operand, assign, promoted, value_as
from .scalars import examples
from .shapes import one_axis
from .trace import refuse
from .tracer import new_result


class Concatenator:
    """`np.r_` or `np.c_`."""

    def __init__(self, original: Any) -> None:
        self._original = original

    def __getitem__(self, key: Any) -> Any:
        items = key if type(key) is tuple else (key,)
        if not holds_data(items):
            return self._original[tuple(map(scalars.fixed, items))]
        if isinstance(items[0], str):
            refuse("numpy.r_ or numpy.c_ with a directive", "use np.concatenate")
        operands = [as_operand(np.r_[item] if type(item) is slice else item) for item in items]
        parts: list[Any] = [np.atleast_1d(new_result(value_as(operand, promoted(*operands)))) for operand in operands]
        if self._original is np.r_:
            return np.concatenate(parts)
        return np.concatenate([part[:, None] if part.ndim == 1 else part for part in parts], -1)


@implements(np.block)
def block(arrays: Any) -> Any:
    def depth_and_rank(item: Any) -> tuple[int, int]:
        if type(item) is not list:
            return 0, np.ndim(item)
        depths, ranks = zip(*map(depth_and_rank, item), strict=True)
        if len(set(depths)) > 1:
            raise ValueError("the lists of np.block are not nested equally deep")
        return depths[0] + 1, max(ranks)

    def joined(item: Any, depth: int) -> Any:
        if depth == 0:
            return as_array(item)[(None,) * (rank - np.ndim(item))]
        return np.concatenate([joined(part, depth - 1) for part in item], -depth)

    depth, rank = depth_and_rank(arrays)
    rank = max(depth, rank)
    return joined(arrays, depth).copy()


def _with_axis(array: Any, axis: Any) -> tuple[Any, int]:
    array = np.ravel(as_array(array)) if axis is None else as_array(array)
    return array, one_axis(axis or 0, array.ndim)


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    if holds_data(obj):
        refuse("numpy.delete at positions that depend on the data")
    array, axis = _with_axis(arr, axis)
    return np.take(array, np.delete(np.arange(operator.index(array.shape[axis])), scalars.fixed(obj)), axis)


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    if holds_data(obj) or not isinstance(obj, int | np.integer):
        refuse("numpy.insert at anything but one fixed position")
    array, axis = _with_axis(arr, axis)
    if not -array.shape[axis] <= obj <= array.shape[axis]:
        raise IndexError(f"index {obj} is out of bounds for axis {axis} of the shape {examples(array.shape)}")
    new: Any = new_result(value_as(values, array.dtype))
    new = np.moveaxis(new[(None,) * (array.ndim - new.ndim)], 0, axis)
    new = np.broadcast_to(new, (*array.shape[:axis], new.shape[axis], *array.shape[axis + 1 :]))
    before = (slice(None),) * axis
    return np.concatenate([array[(*before, slice(obj))], new, array[(*before, slice(obj, None))]], axis)


@implements(np.putmask)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    if np.shape(mask) != a.shape or np.shape(values) not in ((), a.shape):
        refuse("numpy.putmask with a mask or values of another shape than the array's")
    assign(a, values, where=mask)


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    x = as_array(x)
    if minlength == 0:
        refuse("numpy.bincount, whose size depends on the data", "give a `minlength` above the largest element")
    if x.ndim != 1 or (weights is not None and np.shape(weights) != x.shape):
        raise ValueError(f"np.bincount takes a vector and as many weights, not the shape {examples(x.shape)}")
    positions = x.astype(np.intp, casting="same_kind")
    counts: Any = full(minlength, 0, np.intp if weights is None or x.size == 0 else float)
    # A negative element is an error here, so it is moved beyond the end.
    np.add.at(counts, np.where(positions < 0, minlength, positions), 1 if counts.dtype == np.intp else weights)
    return counts
