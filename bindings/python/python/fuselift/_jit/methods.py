"""The methods and attributes of ndarray, in terms of NumPy's functions."""

from typing import Any

import numpy as np

from .creation import array
from .dispatch import Function, dispatch
from .operands import assign, is_float, name_of, value_as
from .trace import refuse
from .tracer import Kind, TracedData, Tracer, new_result, read, view_of
from .views import Reinterpreted

_FUNCTIONS = (
    *("sum", "prod", "mean", "var", "std", "min", "max", "argmin", "argmax", "any", "all", "cumsum", "cumprod"),
    *("clip", "round", "dot", "trace", "diagonal", "argsort", "nonzero"),
    *("ravel", "squeeze", "swapaxes", "repeat", "take"),
)


def _calling(name: str) -> Function:
    return lambda self, *args, **kwargs: dispatch("function", getattr(np, name), (self, *args), kwargs)


def _sequence(items: tuple[Any, ...]) -> Any:
    """From `(2, 3)` or `((2, 3),)`."""
    return items[0] if len(items) == 1 else items


def _astype(
    self: Any, dtype: Any, order: str = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
) -> Any:
    if not np.can_cast(self.dtype, dtype, casting):
        raise TypeError(f"cannot cast {self.dtype} to {np.dtype(dtype)} with the casting rule {casting!r}")
    if order in ("C", "F") and self.ndim > 0:
        return array(self, dtype, copy=copy or None, order=order)
    return np.astype(self, dtype, copy=copy)


def _view(self: Any, dtype: Any = None) -> Any:
    if dtype is None or dtype is np.ndarray or self.dtype == dtype:
        return self[...]
    if isinstance(dtype, type) and issubclass(dtype, np.ndarray):
        refuse(f"a view as a {dtype.__name__}")
    if np.dtype(dtype).itemsize != self.itemsize or bool in (self.dtype, np.dtype(dtype)):
        refuse(f"a view of {self.dtype} as {np.dtype(dtype)}")
    return view_of(self, Reinterpreted(name_of(dtype)), is_contiguous=True)


def _item(self: Any, *index: Any) -> Tracer:
    if not index and self.size != 1:
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    key = _sequence(index) if index else 0
    element = self[key] if isinstance(key, tuple) else np.ravel(self)[key]
    return python_number(element, bool if self.dtype == bool else float if is_float(read(self)) else int)


def python_number(x: Any, kind: type) -> Tracer:
    """`float(x)`, `int(x)` or `bool(x)`."""
    if x.ndim != 0:
        raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
    dtype = np.uint64 if kind is int and x.dtype == np.uint64 else kind
    return new_result(value_as(x, dtype), Kind.PYTHON_SCALAR)


def _round(self: Any, digits: int | None = None) -> Any:
    if self._kind is Kind.ARRAY:
        raise TypeError("type numpy.ndarray doesn't define __round__ method")
    if digits is None:
        return python_number(np.rint(self) if is_float(read(self)) else self, int)
    return new_result(read(np.round(self, digits)), self._kind)


def _copy(self: Any, order: str = "C") -> Any:
    return np.copy(self, order) if isinstance(self, np.ndarray) else self  # type: ignore[call-overload]


_METHODS: dict[str, Any] = {
    **{name: _calling(name) for name in _FUNCTIONS},
    "astype": _astype,
    "view": _view,
    "item": _item,
    "copy": _copy,
    "__copy__": lambda self: _copy(self, "K"),
    "__deepcopy__": lambda self, memo: _copy(self, "K"),
    "__round__": _round,
    "__contains__": lambda self, element: bool(np.any(self == element)),
    **dict.fromkeys(("conj", "conjugate"), lambda self: self),
    "reshape": lambda self, *shape, **options: np.reshape(self, _sequence(shape), **options),
    "transpose": lambda self, *axes: np.transpose(self, _sequence(axes) if axes else None),
    "flatten": lambda self, order="C": np.ravel(self, order).copy(),
    "fill": lambda self, value: assign(self, value),
    "sort": lambda self, *args, **kwargs: assign(self, np.sort(self, *args, **kwargs)),
    "T": property(np.transpose),
    "mT": property(lambda self: np.swapaxes(self, -1, -2)),
    "real": property(lambda self: self),
    "imag": property(np.zeros_like),
}

for _name, _method in _METHODS.items():
    setattr(TracedData, _name, _method)
