"""Calls of ufuncs, with NumPy 2's promotion: NumPy itself says which loop it would run."""

import sys
from typing import Any

import numpy as np

from .._native import Value
from . import elementwise, scalars
from .dispatch import FUNCTIONS, StandIn, implements, public_name
from .operands import as_array, as_operand, assign, is_weak, name_of, value_as
from .scalars import Scalar, example
from .selection import Selection, map_selections
from .shapes import broadcast, broadcast_all
from .trace import current, refuse
from .tracer import Kind, Tracer, new_result, read

_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
_LOGICAL = (np.logical_and, np.logical_or, np.logical_xor)
# What Python's operators on its own numbers come here as.
_OPERATORS = (
    *(np.add, np.subtract, np.multiply, np.divide, np.floor_divide, np.remainder, np.power, np.negative, np.absolute),
    *_COMPARISONS,
)
_SIMPLE_EXPONENTS = frozenset({-2, -1, 0, 0.5, 1, 2, 3, 4})


@implements((np.ufunc, "__call__"))
def call(ufunc: np.ufunc, *inputs: Any, out: Any = None, where: Any = True, **options: Any) -> Any:
    if ufunc in FUNCTIONS:
        return FUNCTIONS[ufunc](*inputs, out=out, **options)
    if out is None and all(type(x) is Scalar or (not isinstance(x, StandIn) and np.isscalar(x)) for x in inputs):
        return scalars.host_call(ufunc, *inputs, **options)
    if any(type(x) is Selection for x in (*inputs, *(out or ()))):
        if where is not True:
            refuse(f"{public_name(ufunc)} with `where` on an array that a mask selected")
        return map_selections(lambda *operands, out: call(ufunc, *operands, out=out, **options), inputs, out)
    if out is not None and out[0] is inputs[0] and type(out[0]) is Tracer and out[0]._kind is not Kind.ARRAY:
        out = None  # `+=` on a scalar makes a new one

    operands = [as_operand(x) for x in inputs]
    current().is_all_row_major &= options.get("order") != "F"
    values = _shared_results(ufunc, operands) if not options else _results(ufunc, operands, **options)
    kind = Kind.PYTHON_SCALAR if ufunc in _OPERATORS and all(map(is_weak, operands)) else Kind.NUMPY_SCALAR
    results = [new_result(value, kind) for value in values]
    for position, target in enumerate(out or ()):
        if target is not None:
            # Unlike an assignment, a ufunc does not drop leading axes.
            fitted = new_result(broadcast(values[position], target.shape))
            assign(target, fitted, options.get("casting", "same_kind"), where)
            results[position] = target
    return results[0] if len(results) == 1 else tuple(results)


def _shared_results(ufunc: np.ufunc, operands: list[Any]) -> list[Value]:
    """Gives one node for equal calls, so that `x[x < 0] = -x[x < 0]` is seen to use one mask."""
    shared = current().shared
    key = (ufunc, *map(_identity, operands))
    if key not in shared:
        shared[key] = _results(ufunc, operands), operands
    return shared[key][0]


def _identity(operand: Any) -> object:
    if type(operand) is Tracer:
        return read(operand).id, is_weak(operand)
    return id(operand) if type(operand) is Scalar else repr(operand)


def _results(ufunc: np.ufunc, operands: list[Any], dtype: Any = None, **options: Any) -> list[Value]:
    lower = _lowering(ufunc)
    options = {name: value for name, value in options.items() if name not in ("order", "subok")}
    if dtype is not None:
        options["signature"] = (None,) * ufunc.nin + (np.dtype(dtype),) * ufunc.nout
    given = tuple(_loop_type(ufunc, operand) for operand in operands)
    loop = ufunc.resolve_dtypes((*given, *(None,) * ufunc.nout), **options)

    special = _power(loop[0], *operands) if ufunc is np.power else None
    if ufunc in _COMPARISONS:
        special = _comparison_beyond_range(ufunc, operands)
    if special is not None:
        return [special]
    results = lower(*broadcast_all(*map(value_as, operands, loop)))
    results = results if isinstance(results, tuple) else [results]
    return [value.cast(name_of(dtype)) for value, dtype in zip(results, loop[ufunc.nin :], strict=True)]


def _loop_type(ufunc: np.ufunc, operand: Any) -> Any:
    if not is_weak(operand):
        return operand.dtype
    return np.dtype(bool) if operand.__class__ is bool or ufunc in _LOGICAL else operand.__class__


def _lowering(ufunc: np.ufunc) -> elementwise.Lowering:
    name = ufunc.__name__
    for module, table in (("numpy", elementwise.NUMPY), ("scipy.special", elementwise.SCIPY_SPECIAL)):
        if name in table and getattr(sys.modules.get(module), name, None) is ufunc:
            return table[name]
    refuse(f"the ufunc {public_name(ufunc)}")


def _power(dtype: np.dtype[Any], base: Any, exponent: Any) -> Value | None:
    """Products or a root, where the exponent is a number that allows them."""
    if type(exponent) is Tracer:
        return None
    if dtype.kind in "iu" and exponent < 0:
        value_as(exponent, dtype)
        raise ValueError("Integers to negative integer powers are not allowed.")
    if not scalars.host_call(frozenset.__contains__, _SIMPLE_EXPONENTS, exponent):
        return None
    x, power = value_as(base, dtype), scalars.fixed(exponent)
    if power == 0:
        return broadcast(x.builder.scalar(x.dtype, 1), as_array(base).shape)
    # Half precision rounds only once.
    wide = x.cast("f32") if x.dtype in ("f16", "bf16") else x
    result = wide.unary("sqrt") if power == 0.5 else (1 / wide if power < 0 else wide).binary("pow", abs(int(power)))
    return result.cast(x.dtype)


def _comparison_beyond_range(ufunc: np.ufunc, operands: list[Any]) -> Value | None:
    """The one answer for all elements, if a Python integer lies outside the array's dtype."""
    array, number = operands if type(operands[0]) is Tracer else reversed(operands)
    if type(array) is not Tracer or array.dtype.kind not in "iu" or type(example(number)) is not int:
        return None
    limits = np.iinfo(array.dtype)
    side = -1 if number < limits.min else 1 if number > limits.max else 0
    if side == 0:
        return None
    answer = ufunc(0, side) if array is operands[0] else ufunc(side, 0)
    return broadcast(value_as(bool(answer), bool), array.shape)


@implements((np.ufunc, "outer"))
def outer(ufunc: np.ufunc, a: Any, b: Any, **options: Any) -> Any:
    a, b = as_array(a), as_array(b)
    return ufunc(a[(..., *(None,) * b.ndim)], b, **options)
