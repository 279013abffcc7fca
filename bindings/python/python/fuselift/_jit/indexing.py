"""`x[key]` and `x[key] = y`."""

import math
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._native import Value
from . import scalars
from .dispatch import implements
from .errors import BadIndex
from .operands import as_array, assign, assignable, holds_stand_ins, value_as
from .scalars import dim, dims, example, examples
from .selection import Selection, aligned, has_an_element_for_each, scattered, spread_mask
from .shapes import Shape, broadcast_all, conformed, shape_of
from .trace import current, refuse
from .tracer import Tracer, new_array, new_result, read, view_of, write
from .views import Reshaped, Sliced, Transposed


@dataclass
class _Indexed:
    """What is left of a key once its slices, integers and new axes have made a view."""

    view: Tracer
    # The arrays in the key, by the first axis of the view that each indexes.
    arrays: dict[int, Value]
    # Whether the axes that they give stay in place, and do not move to the front.
    is_in_place: bool
    is_element: bool


@implements(operator.getitem)
def get_item(array: Tracer, key: Any) -> Any:
    indexed = _apply_basic(array, key)
    if not indexed.arrays:
        return new_result(read(indexed.view)) if indexed.is_element else indexed.view
    if (selection := _as_selection(indexed)) is not None:
        return selection
    rows, axis, positions = _as_one_axis(indexed)
    current().is_all_row_major &= rows.ndim == 1
    return new_result(read(rows).gather(positions, axis))


@implements(operator.setitem)
def set_item(array: Tracer, key: Any, new: Any) -> None:
    indexed = _apply_basic(array, key)
    if not indexed.arrays:
        # `x[key] += y` ends by assigning a view to itself.
        is_itself = type(new) is Tracer and new._storage is array._storage and new._views == indexed.view._views
        if not is_itself:
            assign(indexed.view if array.ndim else array, new)
    elif (selection := _as_selection(indexed)) is None:
        _scatter(indexed, value_as(new, array.dtype), None)
    elif has_an_element_for_each(new := as_array(new) if isinstance(new, list | tuple) else new, selection):
        write(indexed.view, scattered(selection, new))
    else:
        assign(indexed.view, aligned(new, selection), where=new_array(spread_mask(selection)))


@implements((np.ufunc, "at"))
def ufunc_at(ufunc: np.ufunc, array: Any, key: Any, operand: Any = None) -> None:
    combine = {"add": "add", "subtract": "add", "multiply": "mul", "maximum": "max", "minimum": "min"}.get(
        ufunc.__name__
    )
    if type(array) is not Tracer:
        assign(array, operand)
    indexed = _apply_basic(array, key)
    if not indexed.arrays or _as_selection(indexed) is not None:
        return set_item(array, key, ufunc(get_item(array, key), *([] if operand is None else [operand])))
    if combine is None or array.dtype == bool or not np.can_cast(as_array(operand).dtype, array.dtype, "same_kind"):
        refuse(f"numpy.{ufunc.__name__}.at on these dtypes")
    updates = value_as(operand, array.dtype)
    return _scatter(indexed, -updates if ufunc is np.subtract else updates, combine)


def _scatter(indexed: _Indexed, new: Value, combine: str | None) -> None:
    rows, axis, positions = _as_one_axis(indexed)
    before, after, count = rows.shape[:axis], rows.shape[axis + 1 :], math.prod(shape_of(positions))
    updates = assignable(new, (*before, *shape_of(positions), *after)).reshape(dims([*before, count, *after]))
    positions = positions.reshape(dims([*[1] * len(before), count, *[1] * len(after)]))
    write(rows, read(rows).scatter(positions, updates, axis, combine))


def _as_item(item: Any) -> Any:
    """An item of a key as None, an ellipsis, a slice, an integer, a constant array or a value."""
    if item is None or item is Ellipsis or isinstance(item, slice):
        return item
    if isinstance(item, bool | np.bool) and type(item) is not Tracer:
        refuse("a bool as an index")
    if type(item) is not Tracer and isinstance(item, int | np.integer):
        return scalars.integer(item)
    if not holds_stand_ins(item):
        item = (
            np.asarray(item, np.intp) if isinstance(item, list | tuple) and not np.size(item) else np.asanyarray(item)
        )
    item = item if type(item) is np.ndarray else as_array(item)
    if item.dtype.kind not in "iub":
        raise BadIndex("only integers, slices, an ellipsis, None, and arrays of integers or bools are valid indices")
    return item if type(item) is np.ndarray and item.ndim else read(as_array(item))


def _is_mask(item: Any) -> bool:
    return isinstance(item, np.ndarray | Value) and item.dtype == "bool"


def _axes_taken(item: Any) -> int:
    if _is_mask(item):
        return len(item.shape)
    return 0 if item is None or item is Ellipsis else 1


def _items(key: Any, rank: int) -> list[Any]:
    key = key if isinstance(key, tuple) else (key,)
    if key and all(type(item) is Selection and item._mask is key[0]._mask for item in key):
        mask = key[0]._mask
        if [item._coordinate for item in key] == list(range(mask.rank)):
            return [mask]
    items = [_as_item(item) for item in key]
    if sum(item is Ellipsis for item in items) > 1:
        raise BadIndex("an index can only have a single ellipsis ('...')")
    if (taken := sum(map(_axes_taken, items))) > rank:
        raise BadIndex(f"too many indices for array: array is {rank}-dimensional, but {taken} were indexed")
    return items


def _apply_basic(array: Tracer, key: Any) -> _Indexed:
    items = _items(key, array.ndim)
    spare = array.ndim - sum(map(_axes_taken, items))
    slices: list[tuple[Any, int, Any]] = []
    shape: list[Any] = []
    arrays: dict[int, Value] = {}
    # As in NumPy, integers count among the arrays when it comes to where their axes go.
    places = []
    for place, item in enumerate(items if any(item is Ellipsis for item in items) else [*items, Ellipsis]):
        axis = len(slices)
        sizes = array.shape[axis : axis + (spare if item is Ellipsis else _axes_taken(item))]
        if item is None:
            shape.append(1)
        elif isinstance(item, slice):
            slices.append(_resolve(item, sizes[0]))
            shape.append(slices[-1][2])
        elif isinstance(item, int):
            _check_bounds(item, sizes[0])
            slices.append((item + sizes[0] if item < 0 else item, 1, 1))
            places.append(place)
        else:
            if item is not Ellipsis:
                arrays.update(enumerate(_index_arrays(item, sizes), len(shape)))
                places.append(place)
            slices.extend((0, 1, size) for size in sizes)
            shape.extend(sizes)
    is_in_place = not places or places[-1] - places[0] == len(places) - 1
    is_element = not shape and not any(item is Ellipsis for item in items)
    return _Indexed(_sliced(array, slices, shape), arrays, is_in_place, is_element)


def _check_bounds(index: Any, size: Any) -> None:
    if not -size <= index < size:
        raise BadIndex(f"index {example(index)} is out of bounds for an axis of size {example(size)}")


def _index_arrays(item: Any, sizes: Shape) -> list[Value]:
    if not _is_mask(item):
        if type(item) is not np.ndarray:
            return [item]
        for extreme in (item.min(), item.max()) if item.size else ():
            _check_bounds(int(extreme), sizes[0])
        return [read(as_array(item))]
    shape = item.shape if type(item) is np.ndarray else shape_of(item)
    if shape != sizes:
        raise BadIndex(f"a boolean index of shape {examples(shape)} does not match the axes {examples(sizes)}")
    if type(item) is np.ndarray:
        return [read(as_array(positions)) for positions in item.nonzero()]
    return [conformed(item, sizes)]


def _resolve(given: slice, size: Any) -> tuple[Any, int, Any]:
    """The first position, the step and the count."""
    step = 1 if given.step is None else operator.index(given.step)
    if step == 0:
        raise ValueError("slice step cannot be zero")
    lowest, highest = (0, size) if step > 0 else (-1, size - 1)

    def clamped(bound: Any, default: Any) -> Any:
        if bound is None:
            return default
        bound = scalars.integer(bound)
        if bound < 0:
            return lowest if bound < lowest - size else bound + size
        return min(bound, highest)

    start = clamped(given.start, lowest if step > 0 else highest)
    stop = clamped(given.stop, highest if step > 0 else lowest)
    span = stop - start if step > 0 else start - stop
    if span <= 0:
        return 0, 1, 0
    count = (span - 1) // abs(step) + 1 if abs(step) == 1 or span > abs(step) else 1
    return start, 1 if type(count) is int and count == 1 else step, count


def _sliced(array: Tracer, slices: list[tuple[Any, int, Any]], shape: list[Any]) -> Tracer:
    axes = tuple((dim(start), step, dim(count)) for start, step, count in slices)
    whole = [axis == (0, 1, size) for axis, size in zip(axes, dims(array.shape), strict=True)]
    if not all(whole):
        cut = max(axis for axis, is_whole in enumerate(whole) if not is_whole)
        is_contiguous = axes[cut][1] == 1 and all(count == 1 for _, _, count in axes[:cut])
        array = view_of(array, Sliced(axes), is_contiguous)
    return view_of(array, Reshaped(tuple(dims(shape))), is_contiguous=True)


def _as_selection(indexed: _Indexed) -> Selection | None:
    if not any(map(_is_mask, indexed.arrays.values())):
        return None
    if len(indexed.arrays) > 1 or not indexed.is_in_place:
        refuse("a mask beside other arrays in an index, as what it selects depends on the data")
    [(axis, mask)] = indexed.arrays.items()
    return Selection(new_array(read(indexed.view)), mask, axis)


def _as_one_axis(indexed: _Indexed) -> tuple[Tracer, int, Value]:
    """A view in which the indexed axes are one, the number of that axis, and the positions along it."""
    view, taken = indexed.view, list(indexed.arrays)
    axis = taken[0] if indexed.is_in_place else 0
    others = [other for other in range(view.ndim) if other not in taken]
    try:
        positions, *further = broadcast_all(*indexed.arrays.values())
    except ValueError as error:
        raise BadIndex(f"shape mismatch among the arrays in an index: {error}") from None
    if further:
        # Looking each index up in 0, 1, 2, … checks it against its own axis.
        builder, sizes = current().builder, dims(view.shape[other] for other in taken)
        positions = builder.iota(sizes[0]).gather(positions, 0)
        for size, indices in zip(sizes[1:], further, strict=True):
            positions = positions * builder.size(size) + builder.iota(size).gather(indices, 0)
    shape = [view.shape[other] for other in others]
    shape.insert(axis, math.prod(view.shape[other] for other in taken))
    moved = view_of(view, Transposed((*others[:axis], *taken, *others[axis:])))
    return view_of(moved, Reshaped(tuple(dims(shape)))), axis, positions
