"""How NumPy's calls on stand-ins reach our versions of its functions."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from .trace import current, refuse

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)

# Our version of each function that NumPy dispatches, and of the operators that are no ufuncs.
FUNCTIONS: dict[object, Function] = {}
# Our version of each function that it does not dispatch. Traced code gets these when it looks the name up.
SUBSTITUTES: dict[object, Function] = {}


def implements(*originals: object) -> Callable[[F], F]:
    return _registering(FUNCTIONS, originals)


def substitutes(*originals: object) -> Callable[[F], F]:
    return _registering(SUBSTITUTES, originals)


def _registering(table: dict[object, Function], originals: tuple[object, ...]) -> Callable[[F], F]:
    def register(function: F) -> F:
        table.update(dict.fromkeys(originals, function))
        return function

    return register


def dispatch(key: object, *args: Any, **kwargs: Any) -> Any:
    current().locate()
    return FUNCTIONS[key](*args, **kwargs)


def public_name(function: Any) -> str:
    module = getattr(function, "__module__", None)
    return f"{module}.{function.__name__}" if module else str(function.__name__)


class StandIn:
    """What a traced function has in place of an array or a number."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if (np.ufunc, method) not in FUNCTIONS:
            refuse(f"{public_name(ufunc)}.{method}")
        return dispatch((np.ufunc, method), ufunc, *inputs, **kwargs)

    def __array_function__(self, function: Function, types: Any, args: Any, kwargs: Any) -> Any:
        return dispatch("function", function, args, kwargs)
