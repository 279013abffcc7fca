"""The stand-in for an array. methods.py adds those of ndarray's methods that NumPy also has as functions."""

import math
import operator
import sys
from collections.abc import Iterator
from enum import Enum
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .._native import Value, numpy_dtype
from . import scalars
from .bytecode import is_shuffling
from .dispatch import StandIn, dispatch
from .errors import TraceError, located, running_call
from .storage import Storage
from .trace import active, current, refuse
from .views import View


class Kind(Enum):
    """What the value would be without tracing."""

    ARRAY = "array"
    NUMPY_SCALAR = "NumPy scalar"
    PYTHON_SCALAR = "Python scalar"


class TracedData(StandIn, NDArrayOperatorsMixin):
    """A stand-in whose elements are not known while tracing."""

    __hash__ = None  # type: ignore[assignment]

    def __bool__(self) -> bool:
        return refuse("a branch on the elements of an array", "use np.where")

    def __index__(self) -> int:
        return refuse("an element of an array as a Python integer, such as a size or a bound of a slice")

    def __float__(self) -> NoReturn:
        refuse("an element of an array as a Python number")

    __int__ = __complex__ = __float__

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        refuse(f"{running_call()}, which needs the elements of a traced array")

    def __format__(self, specification: str) -> str:
        refuse("an array's elements as text", "pass the array itself to print")

    def __str__(self) -> str:
        return format(self)

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        refuse("pickling an array")

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(np.ndarray, name):
            refuse(f"numpy.ndarray.{name}")
        raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")


class Tracer(TracedData):
    def __init__(
        self, storage: Storage, views: tuple[View, ...] = (), kind: Kind = Kind.ARRAY, is_contiguous: bool = True
    ) -> None:
        self._storage = storage
        self._views = views
        self._kind = kind
        # Whether the views keep the storage's elements together and in order.
        self._is_contiguous = is_contiguous
        self._base, self._value = storage.value, storage.through(views)[-1]
        self._dtype = numpy_dtype(self._value.dtype)
        self._shape = tuple(map(scalars.size, self._value.shape))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        if self._kind is Kind.PYTHON_SCALAR:
            return {"b": bool, "i": int, "u": int}.get(self.dtype.kind, float)
        return np.ndarray if self._kind is Kind.ARRAY else self.dtype.type

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        return self._shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        refuse("an assignment to .shape", "use reshape")

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> Any:
        return math.prod(self._shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> Any:
        return self.size * self.itemsize

    def __len__(self) -> int:
        return operator.index(length(self))

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return dispatch(operator.getitem, self, key)

    def __setitem__(self, key: Any, new: Any) -> None:
        # NumPy would shuffle a stand-in as it does a list, by swapping rows that are views.
        if self.ndim > 1 and is_shuffling(sys._getframe(1)):
            refuse("numpy.random.shuffle", "index with a permutation")
        dispatch(operator.setitem, self, key, new)

    def __pow__(self, exponent: Any) -> Any:
        # NumPy's operator squares, which differs from np.power in the dtype that it gives bools.
        is_squared = self.dtype == bool and type(scalars.example(exponent)) is int and exponent == 2
        return np.square(self) if is_squared else super().__pow__(exponent)

    def __repr__(self) -> str:
        return f"<traced {self.dtype}{list(scalars.examples(self.shape))}>"


def length(array: Tracer) -> Any:
    if array.ndim == 0:
        raise TypeError("len() of unsized object")
    return array.shape[0]


def new_array(value: Value, is_row_major: bool = False) -> Tracer:
    """An array with memory of its own. Unless it `is_row_major` for certain, its layout follows the operands'."""
    trace = current()
    return Tracer(Storage(trace, value, is_row_major or trace.is_all_row_major))


def new_array_in_order(value: Value, order: Any) -> Tracer:
    """As `new_array`, for NumPy's argument `order`."""
    current().is_all_row_major &= order != "F"
    return new_array(value, is_row_major=order == "C")


def new_result(value: Value, kind: Kind = Kind.NUMPY_SCALAR) -> Tracer:
    """As `new_array`, but a scalar if it has no axis."""
    result = new_array(value)
    result._kind = kind if value.rank == 0 else Kind.ARRAY
    return result


def view_of(array: Tracer, view: View, is_contiguous: bool = False) -> Tracer:
    _check_alive(array)
    storage = array._storage if array._kind is Kind.ARRAY else Storage(current(), read(array), True)
    return Tracer(storage, (*array._views, view), Kind.ARRAY, is_contiguous and array._is_contiguous)


def read(array: Tracer) -> Value:
    """What it holds now."""
    _check_alive(array)
    storage = array._storage
    storage.note_access()
    if array._base is not storage.value:
        array._base, array._value = storage.value, storage.through(array._views)[-1]
    return array._value


def write(array: Tracer, new: Value) -> None:
    """Replaces its elements with a value of the same dtype and shape."""
    _check_alive(array)
    if array._kind is not Kind.ARRAY:
        raise TypeError(f"'{array.__class__.__name__}' object does not support item assignment")
    if array.size != 0:
        array._storage.write(array._views, new)


def _check_alive(array: Tracer) -> None:
    if array._storage.trace is not active.trace:
        raise TraceError(located("a traced array is used outside the call and the thread that made it"))
