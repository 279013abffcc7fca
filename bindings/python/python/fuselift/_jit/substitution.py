"""Our versions of the builtins and library functions that would otherwise ask a stand-in for its value."""

import builtins
import functools
import math
from typing import Any

import numpy as np

from . import scalars
from .creation import converted, holds_data, is_supported
from .dispatch import SUBSTITUTES, Function, dispatch, substitutes
from .editing import Concatenator
from .methods import python_number
from .operands import as_array, is_float
from .selection import Selection
from .shapes import axes_of
from .trace import active, current
from .tracer import Tracer, length, new_result, read

_MATH_UFUNCS = {
    "pow": "power",
    "atan2": "arctan2",
    **{f"a{name}{h}": f"arc{name}{h}" for name in ("sin", "cos", "tan") for h in ("", "h")},
}


def substitute(value: Any, is_called: bool) -> Any:
    """What traced code gets for a library's object. A class is replaced only where it is called."""
    kind = type(value)
    if kind is type and is_called:
        if value in (float, int):
            return functools.partial(_python_number, value)
        if value is type:
            return _type
        if issubclass(value, np.generic) and is_supported(value):
            return functools.partial(converted, value)
    if value is np.r_ or value is np.c_:
        return Concatenator(value)
    if is_called and kind is np.ufunc:
        return _UfuncWithLists(value)
    if is_called and kind is type(np.sum):
        return SUBSTITUTES.get(value) or functools.partial(_with_lists, value)
    if kind in (type(len), type(np.sum), type(substitute)):
        if value in SUBSTITUTES:
            return SUBSTITUTES[value]
        if vars(math).get(value.__name__, math) is value and value is not math.prod:
            return functools.partial(_math, value)
        if value.__name__ in _ROW_WISE and value.__module__.startswith("scipy.special"):
            return functools.partial(_row_wise, value)
    return value


def _with_lists(function: Function, *args: Any, **kwargs: Any) -> Any:
    """NumPy does not look for stand-ins in a list where it expects an array, as in `np.sum([a, b], axis=0)`."""
    if not any(isinstance(arg, list | tuple) and holds_data(arg) for arg in args):
        return function(*args, **kwargs)
    return dispatch("function", function, args, kwargs)


class _UfuncWithLists:
    def __init__(self, ufunc: np.ufunc) -> None:
        self._ufunc = ufunc

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._ufunc(*map(_stacked_if_traced, args), **kwargs)

    def reduce(self, array: Any, *args: Any, **kwargs: Any) -> Any:
        return self._ufunc.reduce(_stacked_if_traced(array), *args, **kwargs)


def _stacked_if_traced(operand: Any) -> Any:
    return as_array(operand) if isinstance(operand, list | tuple) and holds_data(operand) else operand


@substitutes(len)
def _len(sized: Any, /) -> Any:
    if type(sized) is Selection:
        return sized.shape[0]
    return length(sized) if type(sized) is Tracer else len(sized)


@substitutes(builtins.print)
def _print(*args: Any, **kwargs: Any) -> None:
    current().watcher.effects.call(print, args, kwargs)


def _by_name(original: Function, owner: Any, name: Any, /, *default: Any) -> Any:
    """`getattr` or `hasattr`, with a name that may occur in no code."""
    if active.trace is not None and type(name) is str:
        active.trace.watcher.pins.may_read(name)
    return original(owner, name, *default)


substitutes(getattr)(functools.partial(_by_name, getattr))
substitutes(hasattr)(functools.partial(_by_name, hasattr))


def _type(*args: Any, **kwargs: Any) -> Any:
    return args[0].__class__ if len(args) == 1 else type(*args, **kwargs)


def _python_number(kind: type, *args: Any, **kwargs: Any) -> Any:
    if len(args) == 1 and type(args[0]) is Tracer:
        return python_number(args[0], kind)
    if len(args) == 1 and type(args[0]) is scalars.Scalar and type(scalars.example(args[0])) is kind:
        return args[0]
    return scalars.host_call(kind, *args, **kwargs)


def _register_extreme(original: Function, beats: np.ufunc, without_nan: Function) -> None:
    @substitutes(original)
    def extreme(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs:
            if type(array := args[0]) is Tracer and array.ndim == 1:
                # No element beats a NaN that comes first, and a later one beats none.
                return np.where(np.isnan(array[0]), array[0], without_nan(array))[()] if array.size else original(())
            items = tuple(args[0])
            args = items if len(items) > 1 else (items,)
        are_numbers = all(isinstance(arg, int | float | np.number) for arg in args)
        if len(args) < 2 or kwargs or not are_numbers:
            return original(*args, **kwargs)
        if not holds_data(args):
            return original(*args) if all(isinstance(arg, int) for arg in args) else scalars.host_call(original, *args)
        best = args[0]
        for other in args[1:]:
            best = np.where(beats(other, best), other, best)[()]
        return best


_register_extreme(min, np.less, np.nanmin)
_register_extreme(max, np.greater, np.nanmax)


def _math(function: Function, *args: Any, **kwargs: Any) -> Any:
    name = function.__name__
    ufunc = getattr(np, _MATH_UFUNCS.get(name, name), None)
    if (
        not holds_data(args)
        or not isinstance(ufunc, np.ufunc)
        or ufunc.nin != len(args)
        or name in ("remainder", "modf")
    ):
        return scalars.host_call(function, *args, **kwargs)
    result = ufunc(*(python_number(as_array(arg), float) for arg in args))
    return python_number(result, int if name in ("floor", "ceil", "trunc") else bool if result.dtype == bool else float)


_ROW_WISE = ("softmax", "log_softmax", "logsumexp")


def _row_wise(function: Function, x: Any, axis: Any = None, keepdims: bool = False, **others: Any) -> Any:
    """scipy.special's softmax and its kin."""
    options = {"keepdims": keepdims} if function.__name__ == "logsumexp" else {}
    if others or not holds_data(x):
        return function(x, axis, **options, **others)
    current().locate()
    value = read(x := as_array(x))
    value, axes = value if is_float(value) else value.cast("f64"), axes_of(axis, value.rank)
    if not options and any(x.shape[axis] == 0 for axis in axes):
        raise ValueError(f"the {function.__name__} over no elements is not defined")
    return new_result(value.reduce("logsumexp", axes, keepdims) if options else getattr(value, function.__name__)(axes))
