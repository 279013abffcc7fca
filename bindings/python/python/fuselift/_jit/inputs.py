"""Arrays that each call finds anew: among its arguments, or in what the function refers to."""

import operator
from typing import Any

import numpy as np

from .._native import describe_array
from .example import InputLayout
from .program import Slot
from .storage import Storage
from .trace import Trace
from .tracer import Tracer


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) or hasattr(type(value), "__dlpack__")


def with_numpy_views(value: Any) -> Any:
    """An argument with an array in place of each DLPack tensor. It is the same object if it has none."""
    if type(value) in (tuple, list, dict):
        old = list(value.values() if type(value) is dict else value)
        new = list(map(with_numpy_views, old))
        if all(map(operator.is_, old, new)):
            return value
        return dict(zip(value, new, strict=True)) if type(value) is dict else type(value)(new)
    return np.from_dlpack(value) if is_array(value) and not isinstance(value, np.ndarray) else value


def input_array(trace: Trace, array: Any, source: Slot) -> Tracer:
    try:
        dtype, shape, _ = describe_array(array)
    except TypeError as error:
        of_shape = f", of shape {tuple(array.shape)}" if hasattr(array, "shape") else ""
        raise TypeError(f"`{source.name}`{of_shape}: {error}") from None
    is_row_major = isinstance(array, np.ndarray) and array.flags.c_contiguous
    trace.is_all_row_major &= is_row_major
    trace.program.add("type", source, type(array))
    sizes = [trace.extent(size) for size in shape]
    position = len(trace.input_names)
    layout = InputLayout(dtype, shape, array.strides if isinstance(array, np.ndarray) else None)
    storage = Storage(trace, trace.input(source.name, sizes, layout), is_row_major)
    storage.position, storage.source, storage.array = position, source, array
    trace.arrays.append(storage)
    trace.program.append("array", source, detail=(dtype, sizes))
    return Tracer(storage)
