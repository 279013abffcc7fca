"""Calls of NumPy's functions on stand-ins. Importing it registers all of our versions."""

import builtins
import inspect
import sys
import types
from typing import Any

import numpy as np

from . import choosing, derived, indexing, moments, ordering, padding, products, reductions, scalars, ufuncs  # noqa: F401
from .bytecode import is_calling
from .creation import holds_data
from .dispatch import FUNCTIONS, Function, implements, public_name
from .errors import TraceError
from .selection import Selection, apply_function
from .substitution import substitute
from .trace import current, refuse


@implements("function")
def call(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    kwargs = {name: value for name, value in kwargs.items() if value is not np._NoValue}
    operands = [*args, *kwargs.values()]
    if any(type(operand) is Selection for operand in operands):
        return apply_function(function, args, kwargs)
    if not holds_data(operands) and all(map(np.isscalar, operands)) and function is not np.linspace:
        return scalars.host_call(function, *args, **kwargs)
    if function not in FUNCTIONS:
        return _through_numpy(function, args, kwargs)
    try:
        return FUNCTIONS[function](*args, **kwargs)
    except TypeError:
        try:
            inspect.signature(FUNCTIONS[function]).bind(*args, **kwargs)
        except TypeError as problem:
            refuse(f"this call of {public_name(function)}", f"our version {problem}")
        raise


def _through_numpy(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Traces NumPy's own code for a function, if that is in Python and is made of what we have."""
    trace, implementation = current(), getattr(function, "__wrapped__", None)
    if type(implementation) is types.FunctionType:
        earlier = trace.refusal
        try:
            return _on_stand_ins(implementation)(*args, **kwargs)
        except (TraceError, AttributeError, TypeError):
            trace.refusal = earlier
    refuse(public_name(function))


def _on_stand_ins(value: Any) -> Any:
    """A function of NumPy's that gets our substitutes, as do the functions that it calls."""
    if isinstance(value, types.ModuleType) and value.__name__.partition(".")[0] == "numpy":
        return _Module(value)
    if type(value) is not types.FunctionType or not value.__globals__["__name__"].startswith("numpy."):
        return value
    space = _Globals(value.__globals__)
    copy = types.FunctionType(value.__code__, space, value.__name__, value.__defaults__, value.__closure__)
    copy.__kwdefaults__ = value.__kwdefaults__
    return copy


class _Globals(dict[str, Any]):
    def __init__(self, real: dict[str, Any]) -> None:
        super().__init__({key: real[key] for key in ("__name__", "__package__", "__spec__", "__builtins__")})
        self._real = real

    def __missing__(self, name: str) -> Any:
        value = self._real[name] if name in self._real else vars(builtins)[name]
        return _on_stand_ins(substitute(value, is_calling(sys._getframe(1))))


class _Module:
    def __init__(self, real: types.ModuleType) -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        return _on_stand_ins(substitute(getattr(self._real, name), is_calling(sys._getframe(1))))
