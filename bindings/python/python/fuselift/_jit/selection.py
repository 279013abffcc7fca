"""`x[mask]`. Its size depends on the data, so it is kept as the whole array and the mask for as long as possible."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._native import Value
from .dispatch import implements
from .operands import as_array, assignable, is_weak, value_as
from .scalars import dim, dims
from .shapes import broadcast, conformed, shape_of
from .trace import current, refuse
from .tracer import Kind, TracedData, Tracer, new_array, new_result, read
from .views import along

_ELEMENTWISE = (np.where, np.clip, np.round, np.nan_to_num, np.copy, np.astype, np.zeros_like, np.ones_like)
_REDUCTIONS = (np.sum, np.prod, np.mean, np.var, np.std, np.any, np.all, np.nansum, np.nanmean)


class Selection(TracedData):
    """The axes of `whole` from `axis` on, as many as the mask has, stand for one."""

    def __init__(self, whole: Tracer, mask: Value, axis: int, coordinate: int | None = None) -> None:
        self._whole = whole
        self._mask = mask
        self._axis = axis
        # For a result of np.nonzero, the axis of the mask that it counts along.
        self._coordinate = coordinate

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ndarray

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._whole.dtype

    @property
    def ndim(self) -> int:
        return self._whole.ndim - self._mask.rank + 1

    @property
    def shape(self) -> tuple[Any, ...]:
        whole = self._whole.shape
        return (*whole[: self._axis], _count(self._mask), *whole[self._axis + self._mask.rank :])

    @property
    def size(self) -> Any:
        return _count(spread_mask(self))

    def __len__(self) -> int:
        return self.__index__()

    def __getitem__(self, key: Any) -> Any:
        return as_array(self)

    def __setitem__(self, key: Any, new: Any) -> None:
        as_array(self)

    def __repr__(self) -> str:
        return f"<traced selection of {self._whole!r}>"


def _count(mask: Value) -> Tracer:
    return new_result(mask.cast("i64").reduce("sum", range(mask.rank), False), Kind.PYTHON_SCALAR)


def spread_mask(selection: Selection) -> Value:
    """The mask in the shape of the whole array."""
    mask, whole = selection._mask, selection._whole
    after = whole.ndim - selection._axis - mask.rank
    return broadcast(mask.reshape([*mask.shape, *[1] * after]), whole.shape)


def aligned(operand: Any, like: Selection) -> Any:
    """The operand as it meets the whole array, if it is the same along the selected axis or has the same mask."""
    after = like.ndim - like._axis - 1
    if type(operand) is Selection:
        if operand._mask.id != like._mask.id or operand.ndim - operand._axis - 1 != after:
            refuse("an operation on arrays that different masks selected", "use one mask, or np.where")
        return operand._whole
    if operand is None or is_weak(operand):
        return operand
    array = as_array(operand)
    if array.ndim <= after:
        return array
    before, (size, *rest) = array.shape[: array.ndim - after - 1], array.shape[array.ndim - after - 1 :]
    if size != 1:
        refuse("an array of a fixed size beside one that a mask selected", "use np.where")
    return new_array(read(array).reshape(dims([*before, *[1] * like._mask.rank, *rest])))


def map_selections(function: Callable[..., Any], operands: Sequence[Any], out: Any) -> Any:
    """Applies an elementwise function, which takes `out` as a ufunc does."""
    like = next(operand for operand in (*operands, *(out or ())) if type(operand) is Selection)
    if out is not None:
        if any(type(target) is not Selection for target in out):
            refuse("a write of an array that a mask selected to one of a fixed size")
        function(*(aligned(operand, like) for operand in operands), out=tuple(aligned(target, like) for target in out))
        out[0]._coordinate = None
        return out[0]
    whole = function(*(aligned(operand, like) for operand in operands), out=None)
    if type(whole) is not Tracer:
        refuse("a function of several results on an array that a mask selected")
    return Selection(whole, like._mask, whole.ndim - like._whole.ndim + like._axis)


def apply_function(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Calls one of NumPy's functions, with a selection among its arguments."""
    if function is np.astype and type(args[0]) is Selection:
        return map_selections(lambda whole, out: np.astype(whole, *args[1:], **kwargs), args[:1], None)
    if function in _ELEMENTWISE and not any(isinstance(value, TracedData) for value in kwargs.values()):
        return map_selections(lambda *operands, out: function(*operands, **kwargs), args, None)
    if function is np.count_nonzero:
        return np.sum(args[0] != 0, *args[1:], **kwargs)
    if function is np.linalg.norm and len(args) == 1 and not kwargs:
        return np.sqrt(np.sum(np.square(args[0] * 1.0)))
    if function in (*_REDUCTIONS, np.min, np.max) and type(args[0]) is Selection:
        return _reduced(function, *args, **kwargs)
    refuse(f"numpy.{function.__name__} of an array that a mask selected, as its size depends on the data")


def _reduced(function: Any, selection: Selection, axis: Any = None, **options: Any) -> Any:
    whole, mask, first = selection._whole, selection._mask, selection._axis
    if "keepdims" in options or (axis is not None and axis not in (first, first - selection.ndim)):
        refuse(f"numpy.{function.__name__} of an array that a mask selected, unless over all axes or the mask's")
    axes = None if axis is None else tuple(range(first, first + mask.rank))
    is_selected = new_array(spread_mask(selection))
    if function in (np.min, np.max) and "initial" not in options:
        # Repeating a selected element changes no extreme. If there is none, the index is out of range.
        rows = _merged(selection)
        flat = mask.reshape([-1])
        some = flat.reduce("any", [0], False).select(
            flat.reduce("argmax", [0], False), mask.builder.size(flat.shape[0])
        )
        filler = rows.gather(some, first).named("the extreme of an empty selection")
        filler = filler.expand_dims(range(first, first + mask.rank))
        return function(np.where(is_selected, whole, new_array(filler)), axes, **options)
    return function(whole, axes, where=is_selected, **options)


def _merged(selection: Selection) -> Value:
    whole, first, mask = read(selection._whole), selection._axis, selection._mask
    return whole.reshape([*whole.shape[:first], mask.reshape([-1]).shape[0], *whole.shape[first + mask.rank :]])


def has_an_element_for_each(new: Any, selection: Selection) -> bool:
    """Whether an ordinary array varies along the selected axis."""
    after = selection.ndim - selection._axis - 1
    return type(new) is not Selection and np.ndim(new) > after and np.shape(new)[-after - 1] != 1


def scattered(selection: Selection, new: Any) -> Value:
    """The whole array, with these elements in place of the selected ones. Each call checks how many there are."""
    whole, axis, new = selection._whole, selection._axis, as_array(new)
    before, after = whole.shape[:axis], whole.shape[axis + selection._mask.rank :]
    count, places = new.shape[-len(after) - 1], selection._mask.flat_nonzero()
    reason = "a mask must select as many elements as are assigned to them"
    places.builder.require(places.shape[0], "==", dim(count), reason)
    updates = assignable(value_as(new, whole.dtype), (*before, count, *after))
    places = along(conformed(places, [count]), axis, updates.rank)
    return _merged(selection).scatter(places, updates, axis, None).reshape(dims(whole.shape))


def compressed(selection: Selection) -> Value:
    """The selected elements, in a tensor whose size each call finds."""
    return _merged(selection).gather(selection._mask.flat_nonzero(), selection._axis)


@implements(np.nonzero)
def nonzero(a: Any) -> tuple[Selection, ...]:
    mask = value_as(a, bool)
    if mask.rank == 0:
        raise ValueError("Calling nonzero on 0d arrays is not allowed.")
    positions = [along(current().builder.iota(size), axis, mask.rank) for axis, size in enumerate(mask.shape)]
    wholes = [new_array(broadcast(along_axis, shape_of(mask))) for along_axis in positions]
    return tuple(Selection(whole, mask, 0, axis) for axis, whole in enumerate(wholes))
