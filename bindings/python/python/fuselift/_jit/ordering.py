"""Sorting and searching, and what is built on them."""

import math
import operator
from typing import Any

import numpy as np

from .dispatch import Function, implements
from .operands import as_array, delivered, is_float
from .scalars import examples
from .shapes import as_shape, axes_of, one_axis
from .trace import refuse
from .tracer import Tracer, new_array, read


@implements(np.argsort)
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Tracer:
    a = np.ravel(a) if axis is None else np.atleast_1d(as_array(a))
    return new_array(read(a).argsort(one_axis(axis or 0, a.ndim)))


@implements(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    a = np.ravel(a) if axis is None else as_array(a)
    return new_array(read(a).sort(one_axis(axis or 0, a.ndim)))


def _register_partition(partition: Function, ordered: Function) -> None:
    """NumPy leaves the order within each part open, so a sorted array will do."""

    @implements(partition)
    def partitioned(a: Any, kth: Any, axis: Any = -1, kind: Any = None) -> Any:
        result = ordered(a, axis)
        size = result.shape[axis or 0]
        if size and not all(-size <= position < size for position in as_shape(kth)):
            raise ValueError(f"`kth` is out of bounds for an axis of size {size}")
        return result


_register_partition(np.partition, sort)
_register_partition(np.argpartition, argsort)


def _sorted_rows(a: Any, axes: tuple[int, ...]) -> Any:
    """With these axes as one, which is the last and is sorted."""
    others = [axis for axis in range(a.ndim) if axis not in axes]
    shape = [*(a.shape[axis] for axis in others), math.prod(a.shape[axis] for axis in axes)]
    return sort(np.transpose(a, [*others, *axes]).reshape(shape))


def _unless_nan(result: Any, rows: Any) -> Any:
    is_possible = is_float(read(rows)) and rows.shape[-1] > 0
    return np.where(np.isnan(rows[..., -1]), rows[..., -1], result)[()] if is_possible else result


@implements(np.median)
def median(a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False) -> Any:
    a = as_array(a)
    axes = axes_of(axis, a.ndim)
    rows = _sorted_rows(a, axes)
    count = rows.shape[-1]
    middle = _unless_nan(np.mean(rows[..., (count - 1) // 2 : count // 2 + 1], -1), rows)
    return delivered(np.expand_dims(middle, axes) if keepdims else middle, out)


@implements(np.quantile)
def quantile(a: Any, q: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
    a, is_one = as_array(a), np.ndim(q) == 0
    if np.ndim(q) > 1 or type(q) is Tracer:
        refuse("quantiles that are an array", "give a number or a list")
    if not all(0 <= share <= 1 for share in ([q] if is_one else q)):
        raise ValueError("quantiles must be in the range [0, 1]")
    axes = axes_of(axis, a.ndim)
    rows = _sorted_rows(a, axes)
    dtype = np.result_type(a.dtype, 1.0 if is_one and not isinstance(q, np.generic) else np.float64)

    def at(share: Any) -> Any:
        place = share * (rows.shape[-1] - 1)
        below, above = (np.astype(rows[..., whole], dtype) for whole in (math.floor(place), math.ceil(place)))
        result = _unless_nan((below + (above - below) * (place - math.floor(place)))[()], rows)
        return np.expand_dims(result, axes) if keepdims else result

    return delivered(at(q) if is_one else np.stack([at(share) for share in q]), out)


@implements(np.percentile)
def percentile(a: Any, q: Any, *args: Any, **kwargs: Any) -> Any:
    return quantile(a, [share / 100 for share in q] if np.ndim(q) == 1 else q / 100, *args, **kwargs)


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    table, v = as_array(a), as_array(v)
    if table.ndim != 1 or side not in ("left", "right"):
        raise ValueError(f"cannot search the side {side!r} in an array of shape {examples(table.shape)}")
    count, found = table.size, np.zeros_like(v, np.intp)
    # A binary search without branches. NaN is above all numbers.
    for bit in reversed(range(operator.index(count.bit_length()))):
        tried = found + (1 << bit)
        entry = table[np.minimum(tried, count) - 1]
        is_passed = (entry < v) | (np.isnan(v) & ~np.isnan(entry)) if side == "left" else (entry <= v) | np.isnan(v)
        found = np.where(is_passed & (tried <= count), tried, found)
    return found[()]


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = (np.astype(as_array(operand), np.float64) for operand in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or xp.size == 0:
        raise ValueError(f"cannot interpolate between points of shapes {examples(xp.shape)} and {examples(fp.shape)}")
    below = np.maximum(searchsorted(xp, x, "right") - 1, 0)
    above = np.minimum(below + 1, xp.size - 1)
    between = (fp[above] - fp[below]) / (xp[above] - xp[below]) * (x - xp[below]) + fp[below]
    outside = [x < xp[0], x > xp[-1], x == xp[below]]
    return np.select(
        outside, [fp[0] if left is None else left, fp[-1] if right is None else right, fp[below]], between
    )[()]


@implements(np.isin)
def isin(element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    element, table = as_array(element), sort(as_array(test_elements), None)
    if table.size == 0:
        return np.full_like(element, invert, bool)
    is_found = table[np.minimum(searchsorted(table, element), table.size - 1)] == element
    return ~is_found if invert else is_found
