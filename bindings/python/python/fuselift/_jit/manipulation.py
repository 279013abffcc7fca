"""Functions that only move elements."""

import math
import operator
from typing import Any

import numpy as np

from .._native import Value
from .dispatch import implements
from .operands import as_array, delivered, promoted, value_as
from .scalars import dim, dims, examples
from .shapes import as_shape, axes_of, broadcast, common_shape, conformed, one_axis, shape_of
from .storage import Storage
from .trace import current, refuse
from .tracer import Tracer, new_array, new_result, read, view_of
from .views import ReadOnly, Reshaped, Transposed, take_along

implements(np.shape)(lambda a: as_array(a).shape)
implements(np.ndim)(lambda a: as_array(a).ndim)
implements(np.size)(lambda a, axis=None: math.prod(np.shape(a)[axis] for axis in axes_of(axis, np.ndim(a))))


@implements(np.transpose)
def transpose(a: Any, axes: Any = None) -> Tracer:
    a = as_array(a)
    permutation = tuple(reversed(range(a.ndim))) if axes is None else axes_of(axes, a.ndim)
    if len(permutation) != a.ndim:
        raise ValueError(f"the axes {permutation} do not match an array of shape {examples(a.shape)}")
    moved = [axis for axis in permutation if a.shape[axis] != 1]
    keeps_order = moved == sorted(moved)
    current().is_all_row_major &= keeps_order
    return view_of(a, Transposed(permutation), keeps_order)


@implements(np.swapaxes)
def swapaxes(a: Any, axis1: int, axis2: int) -> Tracer:
    axes = list(range(np.ndim(a)))
    first, second = one_axis(axis1, len(axes)), one_axis(axis2, len(axes))
    axes[first], axes[second] = second, first
    return transpose(a, axes)


@implements(np.reshape)
def reshape(a: Any, /, shape: Any, order: str = "C", *, copy: bool | None = None) -> Tracer:
    a, given = as_array(a), as_shape(shape)
    if order == "F":
        return transpose(reshape(transpose(a), given[::-1], copy=copy))
    if order != "C" and a.ndim > 1:
        refuse(f"the order {order!r}, which depends on the strides")
    known = math.prod(size for size in given if size >= 0)
    open_axes = sum(size < 0 for size in given)
    fits = known == a.size if not open_axes else open_axes == 1 and known != 0 and a.size % known == 0
    if not fits:
        raise ValueError(f"cannot reshape an array of shape {examples(a.shape)} into shape {examples(given)}")
    view = Reshaped(tuple(dims(a.size // known if size < 0 else size for size in given)))
    if copy:
        return new_array(view.read(read(a)), is_row_major=True)
    old, new = ([size for size in sizes if size != 1] for sizes in (dims(a.shape), view.shape))
    if old == new or len(old) == 1:
        return view_of(a, view, is_contiguous=True)
    return shared_if_contiguous(a, view)


def shared_if_contiguous(a: Tracer, view: Reshaped) -> Tracer:
    if a._is_contiguous and a._storage.is_row_major:
        a._storage.relies_on_layout = True
        return view_of(a, view, is_contiguous=True)
    # Whether NumPy copies depends on the strides.
    storage = Storage(current(), view.read(read(a)), is_row_major=False)
    storage.possible_aliases = a._storage.possible_aliases
    storage.possible_aliases.append(storage)
    return Tracer(storage)


@implements(np.ravel)
def ravel(a: Any, order: str = "C") -> Tracer:
    a = as_array(a)
    if order not in ("C", "F") and a.ndim > 1:
        refuse(f"the order {order!r}, which depends on the strides")
    return shared_if_contiguous(transpose(a) if order == "F" else a, Reshaped((dim(a.size),)))


@implements(np.squeeze)
def squeeze(a: Any, axis: Any = None) -> Tracer:
    a = as_array(a)
    axes = [axis for axis, size in enumerate(a.shape) if size == 1] if axis is None else axes_of(axis, a.ndim)
    if any(a.shape[axis] != 1 for axis in axes):
        raise ValueError(f"cannot squeeze out the axes {axes} of the shape {examples(a.shape)}")
    return view_of(a, Reshaped(tuple(dim(size) for axis, size in enumerate(a.shape) if axis not in axes)), True)


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Tracer:
    shape = checked_shape(shape)
    return view_of(as_array(array), ReadOnly(lambda value: broadcast(value, shape)))


@implements(np.broadcast_arrays)
def broadcast_arrays(*arrays: Any, subok: bool = False) -> tuple[Tracer, ...]:
    shape = common_shape([as_array(array).shape for array in arrays])
    return tuple(broadcast_to(array, shape) for array in arrays)


def checked_shape(shape: Any) -> tuple[Any, ...]:
    shape = as_shape(shape)
    if any(size < 0 for size in shape):
        raise ValueError(f"the shape {examples(shape)} has a negative size")
    return shape


@implements(np.concatenate)
def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    parts = [as_array(part) if axis is not None else ravel(part) for part in arrays]
    if not parts or parts[0].ndim == 0:
        raise ValueError("concatenate needs at least one array, with at least one axis")
    axis, dtype = one_axis(axis or 0, parts[0].ndim), promoted(*parts) if dtype is None else dtype
    before, after = parts[0].shape[:axis], parts[0].shape[axis + 1 :]
    if any(
        part.ndim != parts[0].ndim or (part.shape[:axis], part.shape[axis + 1 :]) != (before, after) for part in parts
    ):
        raise ValueError(f"the shapes {[examples(part.shape) for part in parts]} must match except on axis {axis}")
    if not all(np.can_cast(part.dtype, dtype, casting) for part in parts):
        raise TypeError(f"cannot cast {[str(part.dtype) for part in parts]} to {dtype} with the rule {casting!r}")
    values = [conformed(value_as(part, dtype), (*before, part.shape[axis], *after)) for part in parts]
    return delivered(new_array(current().builder.concat(values, axis)), out, casting)


@implements(np.stack)
def stack(arrays: Any, axis: int = 0, out: Any = None, **options: Any) -> Any:
    parts = [as_array(part) for part in arrays]
    return concatenate(
        [new_array(read(part).expand_dims([one_axis(axis, part.ndim + 1)])) for part in parts], axis, out, **options
    )


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Tracer:
    a = as_array(a)
    if axis is None:
        return reshape(roll(ravel(a), sum(as_shape(shift)), 0), a.shape, copy=True)
    shifts, axes, value = as_shape(shift), as_shape(axis), read(a)
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise ValueError(f"{len(shifts)} shifts do not match {len(axes)} axes")
    for position in range(max(len(shifts), len(axes))):
        axis, shift = one_axis(axes[position % len(axes)], a.ndim), shifts[position % len(shifts)]
        if (size := a.shape[axis]) != 0:
            moved = shift if 0 <= shift <= size else shift + size if -size <= shift < 0 else shift % size
            parts = [
                take_along(value, axis, dim(size - moved), dim(moved)),
                take_along(value, axis, 0, dim(size - moved)),
            ]
            value = value.builder.concat(parts, axis)
    return new_array(value)


@implements(np.repeat)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Tracer:
    a = ravel(a) if axis is None or np.ndim(a) == 0 else as_array(a)
    axis = one_axis(axis or 0, a.ndim)
    if not isinstance(repeats, int | np.integer):
        return take(a, np.repeat(np.arange(operator.index(a.shape[axis])), np.asarray(repeats)), axis)
    before, size, after, (times,) = a.shape[:axis], a.shape[axis], a.shape[axis + 1 :], checked_shape(repeats)
    copies = broadcast(read(a).expand_dims([axis + 1]), (*before, size, times, *after))
    return new_array(copies.reshape(dims([*before, size * times, *after])), is_row_major=True)


@implements(np.tile)
def tile(A: Any, reps: Any) -> Tracer:
    a, counts = as_array(A), checked_shape(reps)
    rank = max(a.ndim, len(counts))
    pairs = list(zip((1,) * (rank - len(counts)) + counts, (1,) * (rank - a.ndim) + a.shape, strict=True))
    spaced = read(a).reshape(dims(extent for _, size in pairs for extent in (1, size)))
    copies = broadcast(spaced, [extent for pair in pairs for extent in pair])
    return new_array(copies.reshape(dims(count * size for count, size in pairs)))


@implements(np.take)
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Any:
    a, indices = ravel(a) if axis is None else as_array(a), as_array(indices)
    axis = one_axis(axis or 0, a.ndim)
    if not np.can_cast(indices.dtype, np.intp, "same_kind"):
        raise TypeError(f"indices must be integers, not {indices.dtype}")
    indices = np.astype(indices, np.intp) if indices.dtype == bool or mode != "raise" else indices
    if mode != "raise":
        indices = {"wrap": indices % a.shape[axis], "clip": np.clip(indices, 0, a.shape[axis] - 1)}[mode]
    return delivered(new_result(read(a).gather(read(indices), axis)), out)


@implements(np.diagonal)
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tracer:
    matrices = np.moveaxis(as_array(a), (axis1, axis2), (-2, -1))
    matrices = matrices[..., offset:] if offset >= 0 else matrices[..., -offset:, :]
    (rows, columns), count = matrices.shape[-2:], min(matrices.shape[-2:])

    def pick(value: Value) -> Value:
        flat = value.reshape([*value.shape[:-2], dim(rows * columns)])
        return flat.gather(value.builder.iota(dim(count)) * value.builder.size(dim(columns + 1)), -1)

    return view_of(matrices, ReadOnly(pick))


@implements(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Tracer:
    x, sizes = as_array(x), checked_shape(window_shape)
    axes = range(x.ndim) if axis is None else [one_axis(axis, x.ndim) for axis in as_shape(axis)]
    if len(axes) != len(sizes):
        raise ValueError(f"a window of shape {examples(sizes)} does not match {len(axes)} axes")

    def slide(value: Value) -> Value:
        for along, size in zip(axes, sizes, strict=True):
            if size > shape_of(value)[along]:
                raise ValueError(f"a window of shape {examples(sizes)} is larger than the array, {examples(x.shape)}")
            others = [other for other in range(value.rank + 1) if other != along + 1]
            value = value.window(along, dim(size), 1, 1).transpose([*others, along + 1])
        return value

    return view_of(x, ReadOnly(slide))
