"""Means, variances and norms."""

import functools
import math
from typing import Any

import numpy as np

from .._native import Value
from .dispatch import Function, implements
from .operands import as_array, delivered, is_float, name_of, value_as
from .reductions import reduce, result_dtype
from .scalars import examples
from .shapes import axes_of, broadcast
from .trace import refuse
from .tracer import Tracer, new_array, new_result, read


def _count(a: Tracer, axes: tuple[int, ...], where: Any, dtype: str) -> Value:
    """How many elements each result has, with the reduced axes kept."""
    if where is True:
        return value_as(math.prod(a.shape[axis] for axis in axes), np.int64).cast(dtype)
    return broadcast(value_as(where, bool), a.shape).cast("i64").reduce("sum", axes, True).cast(dtype)


def _mean(a: Tracer, value: Value, axes: tuple[int, ...], where: Any) -> Value:
    if where is True:
        return value.reduce("mean", axes, True)
    total = broadcast(value_as(where, bool), a.shape).select(value, 0).reduce("sum", axes, True)
    return total / _count(a, axes, where, value.dtype)


def _moment_terms(function: Function, a: Tracer, dtype: Any) -> tuple[Value, str]:
    """The elements in the dtype that the moment is computed in, and the result's dtype."""
    name = name_of(result_dtype(function, a, dtype=dtype))
    if name not in ("f16", "bf16", "f32", "f64"):
        refuse(f"numpy.{function.__name__} in the dtype {np.dtype(dtype)}")
    return read(a).cast("f64" if name == "f64" else "f32"), name


def _finished(value: Value, axes: tuple[int, ...], keepdims: bool, out: Any) -> Any:
    return delivered(new_result(value if keepdims else value.squeeze(axes)), out)


@implements(np.mean)
def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, where: Any = True
) -> Any:
    a = as_array(a)
    (value, name), axes = _moment_terms(np.mean, a, dtype), axes_of(axis, a.ndim)
    return _finished(_mean(a, value, axes, where).cast(name), axes, keepdims, out)


def _spread(is_root: bool) -> Function:
    def spread(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: Any = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: Any = None,
        correction: Any = None,
        least_freedom: float = 0,
    ) -> Any:
        a, ddof = as_array(a), ddof if correction is None else correction
        (value, name), axes = _moment_terms(np.var, a, dtype), axes_of(axis, a.ndim)
        centre = _mean(a, value, axes, where) if mean is None else read(as_array(mean)).cast(value.dtype)
        distances = value - broadcast(centre, a.shape)
        if where is True and type(ddof) is int and ddof == 0:
            variance = (distances * distances).reduce("mean", axes, True)
        else:
            kept = distances if where is True else broadcast(value_as(where, bool), a.shape).select(distances, 0)
            freedom = _count(a, axes, where, value.dtype) - value_as(ddof, np.float64).cast(value.dtype)
            variance = (kept * kept).reduce("sum", axes, True) / freedom.binary("gt", 0).select(freedom, least_freedom)
        return _finished((variance.unary("sqrt") if is_root else variance).cast(name), axes, keepdims, out)

    return spread


def _nan_moment(moment: Function, **options: Any) -> Function:
    def without_nan(a: Any, *args: Any, where: Any = True, **kwargs: Any) -> Any:
        if not is_float(read(a := as_array(a))):
            return moment(a, *args, where=where, **kwargs)
        return moment(a, *args, where=np.logical_and(~np.isnan(a), where), **kwargs, **options)

    return without_nan


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return reduce(np.add, new_array(value_as(a, bool)), axis, np.intp, keepdims=keepdims)


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    return np.subtract(np.max(a, axis, keepdims=keepdims), np.min(a, axis, keepdims=keepdims), out=out)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = as_array(x)
    x = x if is_float(read(x)) else np.astype(x, np.float64)
    axes = axes_of(axis, x.ndim)
    if len(axes) not in (1, 2) and (ord is not None or axis is not None):
        raise ValueError(f"a norm is over one axis or two, not {len(axes)} of the shape {examples(x.shape)}")
    if ord is None or ord in (("fro", "f") if len(axes) == 2 else (2,)):
        return np.sqrt(np.sum(x * x, axes, keepdims=keepdims))
    extreme = np.min if ord in (-1, -math.inf) else functools.partial(np.max, initial=0)
    if len(axes) == 2:
        if ord not in (1, -1, math.inf, -math.inf):
            refuse(f"the matrix norm of order {ord!r}")
        return extreme(np.sum(abs(x), axes[abs(ord) != 1], keepdims=True), axes, keepdims=keepdims)
    if ord in ("fro", "f", "nuc"):
        raise ValueError(f"invalid norm order {ord!r} for vectors")
    if abs(ord) == math.inf:
        return extreme(abs(x), axes, keepdims=keepdims)
    if ord == 0:
        return np.sum(x != 0, axes, x.dtype, keepdims=keepdims)
    return np.astype(np.sum(abs(x) ** ord, axes, keepdims=keepdims) ** (1 / ord), x.dtype)


implements(np.var)(_spread(is_root=False))
implements(np.std)(_spread(is_root=True))
implements(np.nanmean)(_nan_moment(mean))
implements(np.nanvar)(_nan_moment(_spread(is_root=False), least_freedom=math.nan))
implements(np.nanstd)(_nan_moment(_spread(is_root=True), least_freedom=math.nan))
