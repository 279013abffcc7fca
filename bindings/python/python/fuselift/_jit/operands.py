"""Whatever NumPy takes as an array, as a value of the graph."""

from typing import Any

import numpy as np

from .._native import Value, dtype_name, numpy_dtype
from . import scalars
from .dispatch import StandIn
from .scalars import Scalar, example, examples
from .shapes import broadcast, conformed, shape_of
from .trace import current, refuse
from .tracer import Kind, TracedData, Tracer, new_array, new_result, read, write

_I64 = np.iinfo(np.int64)


def name_of(dtype: Any) -> str:
    """The graph's name for a dtype."""
    try:
        return dtype_name(np.dtype(dtype))
    except TypeError:
        refuse(f"the dtype {np.dtype(dtype)}")


def dtype_of(value: Value) -> np.dtype[Any]:
    return numpy_dtype(value.dtype)


def is_float(value: Value) -> bool:
    return value.dtype in ("f16", "bf16", "f32", "f64")


def is_weak(operand: Any) -> bool:
    """Whether it is a Python number, whose type gives way to that of an array."""
    if type(operand) is Tracer:
        return operand._kind is Kind.PYTHON_SCALAR
    return type(example(operand)) in (bool, int, float)


def holds_stand_ins(operand: Any) -> bool:
    return any(map(holds_stand_ins, operand)) if isinstance(operand, list | tuple) else isinstance(operand, StandIn)


def as_operand(operand: Any) -> Any:
    """A traced array, or a Python number or its stand-in."""
    return operand if is_weak(operand) else as_array(operand)


def as_array(operand: Any) -> Any:
    """A `Tracer`, which NumPy's annotations do not know to be an array. It is no copy if it is one already."""
    if type(operand) is Tracer:
        return operand
    if scalars.is_live(operand) and (type(example(operand)) is not int or _I64.min <= operand <= _I64.max):
        return new_result(scalars.as_value(operand))
    if isinstance(operand, TracedData):
        refuse("this use of an array that a mask selected, as its size depends on the data", "use np.where")
    if isinstance(operand, list | tuple) and holds_stand_ins(operand):
        return new_array(_stacked([as_array(item) for item in operand]), is_row_major=True)
    if isinstance(operand, np.ndarray) and type(operand) not in (np.ndarray, np.memmap):
        refuse(f"an operation on a {type(operand).__name__}, which differs from a plain array")
    if not isinstance(operand, np.ndarray | Scalar) and hasattr(operand, "__array_ufunc__"):
        refuse(f"an operation on a {operand.__class__.__name__}")
    array = np.asarray(operand)
    name_of(array.dtype)
    trace = current()
    trace.is_all_row_major &= array.flags.c_contiguous
    value = trace.builder.constant(array)
    return new_array(value) if isinstance(operand, np.ndarray) else new_result(value)


def _stacked(items: list[Tracer]) -> Value:
    shape, dtype = items[0].shape, name_of(np.result_type(*(item.dtype for item in items)))
    if any(item.shape != shape for item in items):
        raise ValueError(f"arrays of shapes {[examples(item.shape) for item in items]} do not make one array")
    return current().builder.concat([conformed(read(item), shape).cast(dtype).expand_dims([0]) for item in items], 0)


def promoted(*operands: Any) -> np.dtype[Any]:
    """`np.result_type` of what `as_operand` returns."""
    return np.result_type(*(operand.__class__() if is_weak(operand) else operand.dtype for operand in operands))


def value_as(operand: Any, dtype: Any) -> Value:
    """It converted to a dtype. A Python integer must fit, as in NumPy."""
    name, dtype = name_of(dtype), np.dtype(dtype)
    if type(operand) is Scalar and is_weak(operand):
        if dtype.kind in "iu":
            operand = scalars.host_call(int, operand) if type(example(operand)) is float else operand
        limits = np.iinfo(dtype) if dtype.kind in "iu" else _I64
        is_in_range = type(example(operand)) is float or limits.min <= operand <= min(limits.max, _I64.max)
        if scalars.is_live(operand) and is_in_range:
            return scalars.as_value(operand).cast(name)
        operand = scalars.fixed(operand)
    if type(operand) in (bool, int, float) or (isinstance(operand, list | tuple) and not holds_stand_ins(operand)):
        return current().builder.constant(np.asarray(operand, dtype))
    return read(as_array(operand)).cast(name)


def assignable(value: Value, shape: tuple[Any, ...]) -> Value:
    """The value broadcast as in an assignment, which also drops leading axes of size 1."""
    spare = value.rank - len(shape)
    if spare > 0 and all(size == 1 for size in shape_of(value)[:spare]):
        value = value.reshape(value.shape[spare:])
    return broadcast(value, shape)


def assign(target: Any, new: Any, casting: Any = "unsafe", where: Any = True) -> None:
    if type(target) is not Tracer:
        refuse("a write to an array that is not traced", "pass it as an argument, or make it with np.zeros or np.empty")
    if casting != "unsafe":
        new = as_operand(new)
        source = promoted(target, new) if is_weak(new) else new.dtype
        if not np.can_cast(source, target.dtype, casting):
            raise TypeError(f"cannot cast {source} to {target.dtype} with the casting rule {casting!r}")
    value = assignable(value_as(new, target.dtype), target.shape)
    if where is not True:
        value = broadcast(value_as(where, bool), target.shape).select(value, read(target))
    write(target, value)


def delivered(result: Any, out: Any, casting: str = "same_kind") -> Any:
    """The result, or `out` once it holds the result."""
    if out is None:
        return result
    [out] = out if isinstance(out, tuple) else [out]
    if not isinstance(out, np.ndarray):
        raise TypeError(f"`out` must be an array, not {out.__class__.__name__}")
    if out.shape != result.shape:
        raise ValueError(f"`out` has the shape {examples(out.shape)}, and the result {examples(result.shape)}")
    assign(out, result, casting)
    return out
