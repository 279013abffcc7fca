"""Which objects never change, and which library functions depend on their arguments alone."""

import datetime
import decimal
import enum
import fractions
import logging
import pathlib
import re
import types
from typing import Any

import numpy as np

from .errors import is_library

# Compared by value.
VALUE_TYPES = (
    *(type(None), bool, int, float, complex, str, bytes, range, frozenset, fractions.Fraction, decimal.Decimal),
    *(np.number, np.bool, np.datetime64, np.timedelta64, np.dtype, datetime.date, datetime.timedelta, pathlib.PurePath),
)
# Compared by identity. What a logger writes has no bearing on a result.
_CONSTANT_TYPES = (enum.Enum, types.EllipsisType, np.ufunc, np.finfo, np.iinfo, re.Pattern, logging.Logger)

_PURE_PACKAGES = {
    *("builtins", "math", "cmath", "operator", "functools", "itertools", "collections", "dataclasses", "typing"),
    *("enum", "copy", "numbers", "fractions", "decimal", "string", "re", "contextlib", "warnings", "logging"),
    *("abc", "types", "statistics", "bisect", "heapq", "numpy", "scipy", "ml_dtypes", "fuselift"),
}
_IMPURE_MODULES = ("numpy.random", "numpy.matlib", "scipy.stats", "scipy.io", "scipy.sparse", "scipy.cluster")
_IMPURE_NAMES = {
    *("input", "eval", "exec", "globals", "datetime64", "memmap", "fromfile", "fromregex", "genfromtxt"),
    # These read a library's settings.
    *("get_printoptions", "array2string", "array_str", "array_repr", "geterr", "geterrcall", "getbufsize", "getcontext"),
}


def is_constant(value: Any) -> bool:
    """Whether its identity says all about it. For a function, whether its result follows from its arguments."""
    kind = type(value)
    if kind is object or isinstance(value, _CONSTANT_TYPES):
        return True
    # The class is asked first, as an instance's `__getattr__` may answer or raise anything.
    owner = getattr(value, "__self__", None) if hasattr(kind, "__self__") else None
    if owner is not None and not isinstance(owner, types.ModuleType):
        return isinstance(owner, VALUE_TYPES) or is_constant(owner)
    if kind is types.FunctionType:
        module = dict.get(value.__globals__, "__name__", "")
    elif kind in (types.BuiltinFunctionType, type(np.sum)) or isinstance(value, type):
        module = value.__module__
    elif kind in (types.MethodDescriptorType, types.WrapperDescriptorType):
        module = value.__objclass__.__module__
    else:
        # np.s_, np.mgrid and the like, and the generic types of annotations.
        return kind.__module__ in ("numpy.lib._index_tricks_impl", "typing") or kind is types.UnionType
    if not is_library(module) or module.startswith(_IMPURE_MODULES):
        return False
    name = value.__name__
    is_io = name in _IMPURE_NAMES or name.startswith(("load", "save"))
    return module.partition(".")[0].lstrip("_") in _PURE_PACKAGES and not is_io


def is_users(value: Any) -> bool:
    """Whether a function or a class is from outside the libraries that we know."""
    module = dict.get(value.__globals__, "__name__") if type(value) is types.FunctionType else value.__module__
    return not is_library(module)


def is_plain_instance(value: Any) -> bool:
    """Whether all its state is in attributes."""
    bases = type(value).__mro__[:-1]
    is_plain = all(base is types.SimpleNamespace or is_written_in_python(base) for base in bases)
    return is_plain and (is_users(type(value)) or type(value).__name__ in ("SimpleNamespace", "Namespace"))


def is_written_in_python(kind: type) -> bool:
    heap_type, immutable_type = 1 << 9, 1 << 8
    has_native_constructor = isinstance(vars(kind).get("__new__"), types.BuiltinFunctionType)
    return kind.__flags__ & (heap_type | immutable_type) == heap_type and not has_native_constructor
