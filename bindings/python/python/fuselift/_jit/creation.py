"""Functions that make arrays. NumPy dispatches few of them, so traced code gets ours when it looks theirs up."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._native import dtype_name
from . import scalars
from .dispatch import SUBSTITUTES, Function, implements, substitutes
from .manipulation import checked_shape, shared_if_contiguous
from .operands import as_array, as_operand, assignable, holds_stand_ins, promoted, value_as
from .scalars import dim, dims, example
from .selection import Selection
from .shapes import as_shape, common_shape
from .trace import Lifting, current
from .tracer import Kind, TracedData, Tracer, new_array, new_array_in_order, new_result
from .views import Reshaped


def is_supported(dtype: Any) -> bool:
    try:
        return bool(dtype_name(np.dtype(dtype))) and np.dtype(dtype).isnative
    except TypeError:
        return False


def holds_data(operand: Any) -> bool:
    return any(map(holds_data, operand)) if isinstance(operand, list | tuple) else isinstance(operand, TracedData)


def _makes(original: Function, kind: Lifting) -> Callable[[Function], Function]:
    """Registers our version of a function, which returns None to leave a call to NumPy."""

    def register(ours: Function) -> Function:
        @functools.wraps(ours)
        def substitute(*args: Any, **kwargs: Any) -> Any:
            trace = current()
            trace.locate()
            is_ours = holds_data([*args, *kwargs.values()]) or trace.lifts(kind)
            result = ours(*args, **kwargs) if is_ours else None
            if result is None:
                return original(*map(scalars.fixed, args), **{name: scalars.fixed(x) for name, x in kwargs.items()})
            return result

        SUBSTITUTES[original] = substitute
        return ours

    return register


@_makes(np.full, Lifting.BUFFERS)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", device: Any = None) -> Tracer | None:
    if dtype is None:
        dtype = as_array(fill_value).dtype if holds_stand_ins(fill_value) else np.asarray(fill_value).dtype
    if not is_supported(dtype):
        return None
    return new_array_in_order(assignable(value_as(fill_value, dtype), checked_shape(shape)), order)


@implements(np.full_like)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
) -> Any:
    a = as_array(a)
    shape, dtype = a.shape if shape is None else shape, a.dtype if dtype is None else dtype
    result = full(shape, fill_value, dtype, order)
    return np.full(shape, fill_value, dtype) if result is None else result


def _register_filled(original: Function, like: Function, number: int) -> None:
    def filled(shape: Any, dtype: Any = None, order: str = "C", device: Any = None) -> Any:
        return full(shape, number, float if dtype is None else dtype, order)

    _makes(original, Lifting.BUFFERS)(filled)
    implements(like)(lambda a, *args, **kwargs: full_like(a, number, *args, **kwargs))


_register_filled(np.zeros, np.zeros_like, 0)
_register_filled(np.ones, np.ones_like, 1)
_register_filled(np.empty, np.empty_like, 0)


@_makes(np.array, Lifting.ALL)
def array(object: Any, dtype: Any = None, *, copy: bool | None = True, order: Any = None, **options: Any) -> Any:
    if type(object) is Selection and not options:
        return object if not copy and dtype is None else object.astype(dtype or object.dtype)
    if not holds_stand_ins(object):
        # An array of NumPy's own may be written through either name.
        constant = np.array(object, dtype, copy=copy, order=order, **options)
        is_new = not isinstance(object, np.ndarray) or not np.may_share_memory(constant, object)
        return (
            as_array(constant) if is_new and type(constant) is np.ndarray and is_supported(constant.dtype) else constant
        )
    given = as_array(object)
    is_shared = not copy and given._kind is Kind.ARRAY and (dtype is None or given.dtype == dtype)
    if not is_shared:
        given = new_array_in_order(value_as(given, given.dtype if dtype is None else dtype), order)
    elif order == "C":
        given = shared_if_contiguous(given, Reshaped(tuple(dims(given.shape))))
    elif order == "F":
        given = array(given.T, copy=None, order="C").T
    return given[(None,) * (options["ndmin"] - given.ndim)] if options.get("ndmin", 0) > given.ndim else given


def _register_conversion(original: Function, **fixed: Any) -> None:
    def convert(a: Any, dtype: Any = None, order: Any = None, *, copy: bool | None = None) -> Any:
        return array(a, dtype, **{"copy": copy, "order": order, **fixed}) if holds_stand_ins(a) else None

    _makes(original, Lifting.ALL)(convert)


_register_conversion(np.asarray)
_register_conversion(np.asanyarray)
_register_conversion(np.ascontiguousarray, order="C", ndmin=1)


@_makes(np.arange, Lifting.ALL)
def arange(start: Any = 0, stop: Any = None, step: Any = None, dtype: Any = None) -> Any:
    (start, stop), step = (0, start) if stop is None else (start, stop), 1 if step is None else step
    if not any(map(scalars.is_live, (start, stop, step))):
        constant = np.arange(start, stop, step, dtype=dtype)
        if constant.dtype.kind != "i" or not all(type(number) is int for number in (start, stop, step)):
            return as_array(constant) if is_supported(constant.dtype) else None
    if dtype is None:
        dtype = np.result_type(np.intp, *(np.asarray(example(number)) for number in (start, stop, step)))
    if not is_supported(dtype) or np.dtype(dtype).kind == "b":
        return None
    are_integers = all(isinstance(number, int) for number in (start, stop, step))
    count = max(-((start - stop) // step) if are_integers else math.ceil((stop - start) / step), 0)
    # As NumPy does, it takes the step from the first two elements.
    first, second = value_as(start, dtype), value_as(start + step if count > 1 else start, dtype)
    distance = value_as(step, np.int64).cast(first.dtype) if are_integers else second - first
    return new_array(current().builder.iota(dim(count)).cast(first.dtype) * distance + first, is_row_major=True)


@implements(np.linspace)
@_makes(np.linspace, Lifting.ALL)
def linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, retstep: bool = False, dtype: Any = None, axis: int = 0
) -> Any:
    [num] = checked_shape(num)
    start, stop = as_operand(start), as_operand(stop)
    work = promoted(start, stop, 1.0)
    if not is_supported(work if dtype is None else dtype):
        return None
    start, stop = (new_result(value_as(end, work)) for end in (start, stop))
    distance, gaps = stop - start, num - 1 if endpoint else num
    positions = arange(num)[(slice(None), *(None,) * distance.ndim)]
    step = distance / gaps if gaps > 0 else math.nan
    points = np.astype(positions, work) * (step if gaps > 0 else distance) + start
    points = np.moveaxis(np.where(positions == gaps, stop, points) if gaps > 0 and endpoint else points, 0, axis)
    if dtype is not None:
        points = np.astype(np.floor(points) if np.dtype(dtype).kind in "iu" else points, dtype)
    return (points, step) if retstep else points


@_makes(np.eye, Lifting.ALL)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    rows, columns = checked_shape((N, N if M is None else M))
    return np.astype(arange(rows)[:, None] + k == arange(columns), dtype) if is_supported(dtype) else None


@_makes(np.identity, Lifting.ALL)
def identity(n: Any, dtype: Any = None) -> Tracer | None:
    return eye(n, dtype=dtype)


@_makes(np.tri, Lifting.ALL)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    rows, columns = checked_shape((N, N if M is None else M))
    return np.astype(arange(rows)[:, None] + k >= arange(columns), dtype) if is_supported(dtype) else None


@substitutes(np.broadcast_shapes)
def broadcast_shapes(*shapes: Any) -> tuple[Any, ...]:
    return common_shape([as_shape(shape) for shape in shapes])


def converted(scalar_type: type, *args: Any) -> Any:
    """`np.float32(x)` and its kin."""
    if len(args) == 1 and holds_data(args[0]):
        return new_result(value_as(as_array(args[0]), scalar_type))
    return scalars.host_call(scalar_type, *args)
