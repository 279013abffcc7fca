"""numexpr's arithmetic. It has five dtypes, and an operation takes the highest among its operands."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .._jit.operands import as_array

_BOOL, _INT, _LONG, _FLOAT, _DOUBLE = range(5)
_DTYPES = tuple(map(np.dtype, (bool, np.int32, np.int64, np.float32, np.float64)))

_KEEPING_FLOATS = {
    *(np.sin, np.cos, np.tan, np.arcsin, np.arccos, np.arctan, np.arctan2, np.sinh, np.cosh, np.tanh, np.arcsinh),
    *(np.arccosh, np.arctanh, np.log, np.log2, np.log10, np.log1p, np.exp, np.expm1, np.sqrt, np.abs, np.conj),
    *(np.floor, np.ceil, np.fmod),
}
_KEEPING_INTEGERS = {np.round, np.sign}
_IN_DOUBLE = {np.trunc, np.hypot, np.maximum, np.minimum, np.copysign, np.nextafter, np.real, np.imag}

_PYTHONS_OPERATORS: dict[object, Callable[..., Any]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.floor_divide: operator.floordiv,
    np.remainder: operator.mod,
    np.power: operator.pow,
    np.left_shift: operator.lshift,
    np.right_shift: operator.rshift,
    np.negative: operator.neg,
}
# No float holds a longer integer.
_MAX_BITS = 1024
# numexpr makes products and a root of a power with no larger constant exponent, so its dtype does not count.
_MAX_EXPANDED_POWER = 50


def variable(value: Any) -> Any:
    """As an array of one of the five dtypes."""
    array = as_array(value)
    return _converted(array, _rank(array))


def result(value: Any) -> Any:
    return as_array(_converted(value, _rank(value)))


def apply(function: Callable[..., Any], operands: list[Any]) -> Any:
    """Calls one of NumPy's functions on constants and on what `variable` returns."""
    if all(map(_is_constant, operands)):
        return _folded(function, operands)
    if function is np.where:
        condition, *choices = operands
        return np.where(condition, *(_converted(choice, max(map(_rank, choices))) for choice in choices))
    if function is np.power and _is_expanded(operands[1]):
        return _expanded_power(*operands)
    rank = _rank_of_call(function, max(map(_rank, operands)))
    return function(*(_converted(operand, rank) for operand in operands))


def reduce(function: Callable[..., Any], axis: int | None, operand: Any) -> Any:
    array = result(operand)
    total = function(array, axis=axis)
    return total if array.dtype == bool else np.astype(total, array.dtype)


def _is_constant(operand: Any) -> bool:
    return type(operand) in (bool, int, float)


def _rank(operand: Any) -> int:
    if type(operand) is int:
        return _INT if -(1 << 31) <= operand < 1 << 31 else _LONG
    dtype = np.dtype(type(operand)) if _is_constant(operand) else operand.dtype
    if dtype.kind in "iu":
        return _INT if np.can_cast(dtype, np.int32) else _LONG
    return _BOOL if dtype.kind == "b" else _DOUBLE if dtype.itemsize == 8 else _FLOAT


def _rank_of_call(function: Callable[..., Any], highest: int) -> int:
    is_integer = highest in (_INT, _LONG)
    if function in _KEEPING_FLOATS:
        return _DOUBLE if is_integer else max(highest, _FLOAT)
    if function in _KEEPING_INTEGERS:
        return highest if is_integer else _DOUBLE
    return _DOUBLE if function in _IN_DOUBLE or (function is np.divide and highest < _FLOAT) else highest


def _converted(operand: Any, rank: int) -> Any:
    return _DTYPES[rank].type(operand) if _is_constant(operand) else np.astype(operand, _DTYPES[rank], copy=False)


def _is_expanded(exponent: Any) -> bool:
    return _is_constant(exponent) and abs(exponent) <= _MAX_EXPANDED_POWER and exponent % 0.5 == 0


def _expanded_power(base: Any, exponent: float) -> Any:
    if exponent < 0 or exponent % 1:
        return np.power(base, exponent)
    return np.astype(np.power(base, int(exponent)), base.dtype)


def _folded(function: Callable[..., Any], constants: list[Any]) -> Any:
    """With Python's operators, so `10**30` is no integer of 64 bits. Unlike Python's, they cannot take for ever."""
    if function not in _PYTHONS_OPERATORS:
        return np.asarray(function(*(float(x) if abs(x) >= 1 << 63 else x for x in constants))).item()
    if all(isinstance(constant, int) for constant in constants) and _fewest_bits(function, *constants) > _MAX_BITS:
        raise OverflowError(f"an integer has more than {_MAX_BITS} bits")
    number = _PYTHONS_OPERATORS[function](*constants)
    if type(number) is complex:
        raise ArithmeticError("a constant is complex")
    return number


def _fewest_bits(function: Callable[..., Any], first: int, second: int = 0) -> int:
    if function is np.power:
        return (first.bit_length() - 1) * second if abs(first) > 1 else 0
    return first and second if function is np.left_shift else max(first.bit_length(), second.bit_length())
