"""Arrays that each call finds anew: among its arguments, or in what the function refers to."""

from typing import Any

import numpy as np

from .._native import describe_array
from .program import Slot
from .storage import Storage
from .trace import Trace
from .tracer import Tracer


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) or hasattr(type(value), "__dlpack__")


def input_array(trace: Trace, array: Any, source: Slot) -> Tracer:
    try:
        dtype, shape, _ = describe_array(array)
    except TypeError as error:
        raise TypeError(f"`{source.name}`, of shape {tuple(array.shape)}: {error}") from None
    is_row_major = isinstance(array, np.ndarray) and array.flags.c_contiguous
    trace.is_all_row_major &= is_row_major
    trace.program.add("type", source, type(array))
    sizes = [trace.extent(size) for size in shape]
    position = len(trace.input_names)
    storage = Storage(trace, trace.input(source.name, dtype, sizes), is_row_major)
    storage.position, storage.source, storage.array = position, source, array
    trace.arrays.append(storage)
    trace.program.append("array", source, detail=(dtype, sizes))
    return Tracer(storage)
