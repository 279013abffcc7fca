"""Elementwise functions that are no ufuncs: choices, rounding and conversions."""

import operator
from typing import Any

import numpy as np

from .dispatch import StandIn, implements
from .operands import as_array, as_operand, assign, delivered, is_float, is_weak, name_of, promoted, value_as
from .scalars import example
from .shapes import broadcast_all
from .tracer import Kind, Tracer, new_array, new_array_in_order, new_result, read

implements(np.real)(as_array)
implements(np.imag)(np.zeros_like)
implements(np.iscomplexobj)(lambda x: False)
implements(np.isrealobj)(lambda x: True)


@implements(np.result_type)
def result_type(*arrays_and_dtypes: Any) -> np.dtype[Any]:
    numbers = (item.__class__() if is_weak(item) else item for item in arrays_and_dtypes)
    return np.result_type(*(item.dtype if issubclass(type(item), StandIn) else item for item in numbers))


@implements(np.can_cast)
def can_cast(from_: Any, to: Any, casting: Any = "safe") -> bool:
    return np.can_cast(from_.dtype, to, casting)


@implements(np.where)
def where(condition: Any, /, *choices: Any) -> Any:
    if not choices:
        return np.nonzero(condition)
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    operands = [as_operand(choice) for choice in choices]
    dtype = promoted(*operands)
    # Unlike a ufunc, np.where lets a Python integer wrap.
    values = [value_as(as_array(x) if dtype.kind in "iu" else x, dtype) for x in operands]
    mask, if_true, if_false = broadcast_all(value_as(condition, bool), *values)
    return new_array(mask.select(if_true, if_false))


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Tracer:
    if len(condlist) != len(choicelist) or not condlist:
        raise ValueError("np.select needs as many choices as conditions, and at least one")
    choices = [as_operand(choice) for choice in (*choicelist, default)]
    result = new_array(value_as(choices[-1], promoted(*choices)))
    for condition, choice in reversed(list(zip(condlist, choices, strict=False))):
        result = where(condition, choice, result)
    return result


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None) -> Any:
    a, low, high = as_array(a), min if a_min is None else a_min, max if a_max is None else a_max
    if a.dtype.kind in "iu":
        limits = np.iinfo(a.dtype)
        low = None if type(example(low)) is int and low <= limits.min else low
        high = None if type(example(high)) is int and high >= limits.max else high
    bounds = [
        (ufunc, as_operand(bound)) for ufunc, bound in ((np.maximum, low), (np.minimum, high)) if bound is not None
    ]
    result: Any = new_result(value_as(a, promoted(a, *(bound for _, bound in bounds))))
    for ufunc, bound in bounds:
        result = ufunc(result, bound)
    return delivered(result, out)


@implements(np.round, np.around)
def round_(a: Any, decimals: int = 0, out: Any = None) -> Any:
    a, decimals = as_array(a), operator.index(decimals)
    if a.dtype.kind in "iu" and decimals >= 0:
        return delivered(new_result(read(a)), out)
    scale = 10.0 ** abs(decimals)
    rounded = (
        np.rint(a) if decimals == 0 else np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale
    )
    return delivered(rounded if a.dtype == bool else np.astype(rounded, a.dtype), out)


@implements(np.nan_to_num)
def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = as_array(x)
    result = x
    if is_float(read(x)):
        largest = float(np.nextafter(np.asarray(np.inf, x.dtype), np.asarray(0, x.dtype)))
        replacements = (nan, largest if posinf is None else posinf, -largest if neginf is None else neginf)
        for is_replaced, number in zip((np.isnan(x), x == np.inf, x == -np.inf), replacements, strict=True):
            result = where(is_replaced, new_array(value_as(number, x.dtype)), result)
    return delivered(new_result(read(result)), None if copy else x)


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a, b = as_operand(a), as_operand(b) * 1.0
    is_close = (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return is_close | np.isnan(a) & np.isnan(b) if equal_nan else is_close


@implements(np.allclose)
def allclose(*args: Any, **kwargs: Any) -> Tracer:
    return new_result(read(as_array(np.all(isclose(*args, **kwargs)))), Kind.PYTHON_SCALAR)


@implements(np.astype)
def astype(x: Any, dtype: Any, /, *, copy: bool = True) -> Tracer:
    x = as_array(x)
    if not copy and x.dtype == dtype:
        return x
    value = read(x).cast(name_of(dtype))
    return new_array(value) if x._kind is Kind.ARRAY else new_result(value)


@implements(np.copy)
def copy(a: Any, order: str = "K", subok: bool = False) -> Tracer:
    return new_array_in_order(read(as_array(a)), order)


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    assign(dst, src, casting, where)
