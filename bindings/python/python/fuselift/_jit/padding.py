"""`np.pad`."""

from typing import Any

import numpy as np

from .._native import Value
from .dispatch import implements
from .manipulation import checked_shape
from .operands import as_array, value_as
from .scalars import dim
from .shapes import broadcast, shape_of
from .trace import refuse
from .tracer import Tracer, new_array, read
from .views import take_along


def _pairs(given: Any, rank: int) -> list[tuple[Any, Any]]:
    """What np.pad takes for each end of each axis."""
    rows = list(given) if np.ndim(given) == 2 else [given]
    ends = [list(row) if np.ndim(row) else [row] for row in rows]
    if len(ends) not in (1, rank) or any(len(row) not in (1, 2) for row in ends):
        raise ValueError(f"np.pad needs one value or a pair, for all {rank} axes or for each")
    return [(row[0], row[-1]) for row in ends] * (rank if len(ends) == 1 else 1)


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", constant_values: Any = 0, **others: Any) -> Tracer:
    array = as_array(array)
    if others or mode not in ("constant", "edge", "wrap", "reflect", "symmetric"):
        refuse(f"numpy.pad with the mode {mode!r}" + "".join(f" and {name}" for name in others))
    value, widths, fills = read(array), _pairs(pad_width, array.ndim), _pairs(constant_values, array.ndim)
    for axis, (width, fill) in enumerate(zip(widths, fills, strict=True)):
        (before, after), size = checked_shape(width), array.shape[axis]
        if mode == "constant":
            shape = shape_of(value)
            ends = [
                broadcast(value_as(filler, array.dtype), (*shape[:axis], count, *shape[axis + 1 :]))
                for filler, count in zip(fill, (before, after), strict=True)
            ]
        elif size == 0 and before + after != 0:
            raise ValueError(f"cannot extend the empty axis {axis} in the mode {mode!r}")
        else:
            ends = [_border(value, axis, mode, -before, before), _border(value, axis, mode, size, after)]
        value = value.builder.concat(
            [part for part in (ends[0], value, ends[1]) if part is value or part.shape[axis] != 0], axis
        )
    return new_array(value)


def _border(value: Value, axis: int, mode: str, start: Any, count: Any) -> Value:
    """The elements that a mode of np.pad has at positions outside the axis."""
    shape = shape_of(value)
    size, is_before = shape[axis], start < 0
    if mode == "edge" or size <= 1:
        edge = take_along(value, axis, 0 if is_before or size == 0 else dim(size - 1), min(size, 1))
        return broadcast(edge, (*shape[:axis], count, *shape[axis + 1 :]))
    skipped = int(mode == "reflect")
    if count + skipped <= size:
        if mode == "wrap":
            return take_along(value, axis, dim(size - count if is_before else 0), dim(count))
        return take_along(value, axis, dim(count - 1 + skipped if is_before else size - 1 - skipped), dim(count), -1)
    positions = new_array(value.builder.iota(dim(count))) + start
    if mode == "wrap":
        return value.gather(read(positions % size), axis)
    period = 2 * (size - skipped)
    return value.gather(read(np.minimum(positions % period, period - 1 + skipped - positions % period)), axis)
