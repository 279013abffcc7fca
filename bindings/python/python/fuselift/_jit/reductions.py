"""Sums, products and extremes, and the running forms of sums and products."""

import math
import operator
from typing import Any

import numpy as np

from .dispatch import Function, implements, public_name
from .elementwise import is_nan
from .operands import as_array, delivered, is_float, value_as
from .scalars import dim, examples
from .shapes import axes_of, broadcast, one_axis
from .trace import refuse
from .tracer import Tracer, new_array, new_result, read

# The graph's reduction for each ufunc's.
_REDUCTIONS: dict[np.ufunc, str] = {
    np.add: "sum",
    np.multiply: "prod",
    np.minimum: "reduce_min",
    np.maximum: "reduce_max",
    np.logical_or: "any",
    np.logical_and: "all",
}


def result_dtype(function: Function, array: Tracer, **options: Any) -> np.dtype[Any]:
    return function(np.ones(1, array.dtype), **options).dtype


def _identity(name: str, dtype: np.dtype[Any]) -> Any:
    if name not in ("reduce_min", "reduce_max"):
        return name in ("prod", "all")
    limits = (False, True) if dtype == bool else (-math.inf, math.inf)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype).min, np.iinfo(dtype).max
    return limits[name == "reduce_min"]


def _require_elements(name: str, array: Tracer, axes: tuple[int, ...]) -> None:
    if any(array.shape[axis] == 0 for axis in axes):
        raise ValueError(f"the {name} over no elements of {array.dtype}{list(examples(array.shape))} is not defined")


@implements((np.ufunc, "reduce"))
def reduce(
    ufunc: np.ufunc,
    a: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    a = as_array(a)
    if ufunc in (np.fmin, np.fmax):
        return _nan_extreme(np.minimum if ufunc is np.fmin else np.maximum)(a, axis, out, keepdims, initial, where)
    if ufunc not in _REDUCTIONS:
        refuse(f"{public_name(ufunc)}.reduce")
    name = _REDUCTIONS[ufunc]
    axes = () if a.ndim == 0 and axis in (0, -1) else axes_of(axis, a.ndim)
    dtype = result_dtype(ufunc.reduce, a, dtype=dtype)
    if ufunc.identity is None and initial is None:
        _require_elements(ufunc.__name__, a, axes)
        if where is not True:
            raise ValueError(f"{ufunc.__name__} has no identity, so a `where` mask needs an `initial`")
    value = value_as(a, dtype)
    if where is not True:
        value = broadcast(value_as(where, bool), a.shape).select(value, value_as(_identity(name, dtype), dtype))
    if dtype == bool:
        name = {"sum": "any", "prod": "all"}.get(name, name)
    result = new_result(value.reduce(name, axes, bool(keepdims)))
    return delivered(result if initial is None else ufunc(result, new_result(value_as(initial, dtype))), out, "unsafe")


def _total(ufunc: np.ufunc, for_nan: int | None = None) -> Function:
    def total(a: Any, axis: Any = None, *args: Any, **kwargs: Any) -> Any:
        return reduce(ufunc, _without_nan(a, for_nan), axis, *args, **kwargs)

    return total


def _extreme(ufunc: np.ufunc) -> Function:
    def extreme(a: Any, axis: Any = None, *args: Any, **kwargs: Any) -> Any:
        return reduce(ufunc, a, axis, None, *args, **kwargs)

    return extreme


def _nan_extreme(ufunc: np.ufunc) -> Function:
    def extreme(
        a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> Any:
        a = as_array(a)
        filled = _without_nan(a, _identity(_REDUCTIONS[ufunc], a.dtype))
        result = reduce(ufunc, filled, axis, None, None, keepdims, initial, where)
        if is_float(read(a)) and initial is None:
            is_all_nan = reduce(np.logical_and, np.isnan(a), axis, keepdims=keepdims)
            result = new_result(read(is_all_nan).select(math.nan, read(result)))
        return delivered(result, out)

    return extreme


def _without_nan(a: Any, replacement: Any) -> Tracer:
    a = as_array(a)
    if replacement is None or not is_float(read(a)):
        return a
    return new_array(is_nan(read(a)).select(replacement, read(a)))


def _position(name: str, for_nan: float | None = None) -> Function:
    def position(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
        a = as_array(a)
        axes = axes_of(None if axis is None or a.ndim == 0 else one_axis(axis, a.ndim), a.ndim)
        _require_elements(name, a, axes)
        found = read(_without_nan(a, for_nan)).reduce(name, axes, bool(keepdims))
        if for_nan is not None and is_float(read(a)):
            # NumPy raises ValueError for a slice of only NaN, and so does an index out of range.
            count = dim(math.prod(a.shape[axis] for axis in axes))
            found = is_nan(read(a)).reduce("all", axes, bool(keepdims)).select(found.builder.size(count), found)
            found = found.builder.iota(count).gather(found, 0).named(f"nan{name} of an all-NaN slice")
        return delivered(new_result(found), out)

    return position


@implements((np.ufunc, "accumulate"))
def accumulate(ufunc: np.ufunc, a: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
    if ufunc not in (np.add, np.multiply):
        refuse(f"{public_name(ufunc)}.accumulate")
    a = np.ravel(as_array(a)) if axis is None else np.atleast_1d(as_array(a))
    value = value_as(a, result_dtype(ufunc.accumulate, a, dtype=dtype))
    running = value.cumulative("add" if ufunc is np.add else "mul", one_axis(operator.index(axis or 0), a.ndim))
    return delivered(new_array(running), out, "unsafe")


def _running(ufunc: np.ufunc, for_nan: int | None = None) -> Function:
    def running(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
        return accumulate(ufunc, _without_nan(a, for_nan), axis, dtype, out)

    return running


implements(np.sum)(_total(np.add))
implements(np.prod)(_total(np.multiply))
implements(np.nansum)(_total(np.add, 0))
implements(np.nanprod)(_total(np.multiply, 1))
implements(np.min, np.amin)(_extreme(np.minimum))
implements(np.max, np.amax)(_extreme(np.maximum))
implements(np.any)(_extreme(np.logical_or))
implements(np.all)(_extreme(np.logical_and))
implements(np.nanmin)(_nan_extreme(np.minimum))
implements(np.nanmax)(_nan_extreme(np.maximum))
implements(np.argmin)(_position("argmin"))
implements(np.argmax)(_position("argmax"))
implements(np.nanargmin)(_position("argmin", math.inf))
implements(np.nanargmax)(_position("argmax", -math.inf))
implements(np.cumsum)(_running(np.add))
implements(np.cumprod)(_running(np.multiply))
implements(np.nancumsum)(_running(np.add, 0))
implements(np.nancumprod)(_running(np.multiply, 1))
