"""Numbers that are known before a call runs: sizes, and the scalars among the arguments.

Arithmetic on them is replayed by each call, with Python's own operators. Asking a question of one, as an `if`
does, gives this call's answer, and later calls share the trace only if they give the same.
"""

import math
import numbers
import operator
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np

from .._native import Dim, Value, dtype_name
from .dispatch import Function, StandIn
from .example import InputLayout
from .program import Slot
from .trace import Trace, active, current

# Arithmetic on larger integers stays in Python, where it cannot overflow.
_LARGEST_SIZE = 1 << 48
_SIZE_OPERATORS = (operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod)
NUMBER_TYPES = frozenset({int, float} | {np.dtype(code).type for code in "bhilqBHILQefd"})


class Scalar(StandIn):
    def __init__(self, trace: Trace, example: Any, slot: Slot | None = None, dim: Dim | None = None) -> None:
        self._trace = trace
        self._example = example
        self._slot = slot
        self._dim = dim

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._example)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __index__(self) -> int:
        return operator.index(fixed(self))

    def __int__(self) -> int:
        return int(fixed(host_call(int, self)))

    def __float__(self) -> float:
        return float(fixed(self))

    def __complex__(self) -> complex:
        return complex(fixed(self))

    def __hash__(self) -> int:
        return hash(fixed(self))

    def __repr__(self) -> str:
        return repr(fixed(self))

    def __str__(self) -> str:
        return str(fixed(self))

    def __format__(self, specification: str) -> str:
        return format(fixed(self), specification)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(fixed(self), dtype)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __neg__(self) -> Any:
        return size(-self._dim) if self._dim is not None and is_live(self) else host_call(operator.neg, self)

    def __round__(self, digits: Any = None) -> Any:
        return host_call(round, self, digits)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        attribute = getattr(self._example, name)
        if name in ("dtype", "shape", "ndim", "size"):
            return attribute
        if callable(attribute):
            method = getattr(type(self._example), name)
            return lambda *args, **kwargs: host_call(method, self, *args, **kwargs)
        return host_call(getattr, self, name)


def _binary(function: Function, is_reflected: bool) -> Function:
    def method(self: Scalar, other: Any) -> Any:
        if type(other) is not Scalar and (
            isinstance(other, StandIn) or not isinstance(other, numbers.Number | np.bool)
        ):
            return NotImplemented
        return _arithmetic(function, other, self) if is_reflected else _arithmetic(function, self, other)

    return method


def _unary(function: Function) -> Function:
    return lambda self: host_call(function, self)


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "and", "or", "xor"):
    setattr(Scalar, f"__{_name}__", _binary(getattr(operator, f"__{_name}__"), False))
    setattr(Scalar, f"__r{_name}__", _binary(getattr(operator, f"__{_name}__"), True))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(Scalar, f"__{_name}__", _binary(getattr(operator, _name), False))
for _function in (operator.pos, operator.abs, operator.invert, math.floor, math.ceil, math.trunc):
    setattr(Scalar, f"__{_function.__name__}__", _unary(_function))
for _name, _is_reflected in (("__divmod__", False), ("__rdivmod__", True)):
    setattr(Scalar, _name, _binary(divmod, _is_reflected))

# Each comparison of two sizes, as a question about their difference.
_COMPARISONS: dict[object, Callable[[Trace, int | Dim], bool]] = {
    operator.eq: lambda trace, difference: trace.is_zero(difference),
    operator.ne: lambda trace, difference: not trace.is_zero(difference),
    operator.lt: lambda trace, difference: trace.is_negative(difference),
    operator.le: lambda trace, difference: not trace.is_negative(-difference),
    operator.gt: lambda trace, difference: trace.is_negative(-difference),
    operator.ge: lambda trace, difference: not trace.is_negative(difference),
}


def _arithmetic(function: Function, a: Any, b: Any) -> Any:
    are_sizes = all(type(example(n)) is int and abs(example(n)) < _LARGEST_SIZE for n in (a, b))
    if are_sizes and any(is_live(n) and n._dim is not None for n in (a, b)):
        if function in _COMPARISONS:
            return _COMPARISONS[function](current(), dim(a) - dim(b))
        is_defined = function not in (operator.floordiv, operator.mod) or b > 0
        if function in _SIZE_OPERATORS and is_defined and abs(function(example(a), example(b))) < _LARGEST_SIZE:
            return size(function(dim(a), dim(b)))
    return host_call(function, a, b)


def is_live(number: Any) -> bool:
    """Whether it is a stand-in of the trace in progress. One that outlives its trace is just its number."""
    return type(number) is Scalar and number._trace is active.trace


def example(number: Any) -> Any:
    """What it is in this call. Nothing is checked in later ones."""
    return number._example if type(number) is Scalar else number


def examples(shape: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(map(example, shape))


def fixed(number: Any) -> Any:
    """What it is in this call, and must be in any that shares the trace."""
    if is_live(number) and number._dim is not None:
        number._trace.is_zero(number._dim - int(number._example))
    elif is_live(number):
        require_equal(number._slot, number._example)
    return example(number)


def require_equal(operand: object, value: object) -> None:
    program = current().program
    if isinstance(value, np.floating):
        program.add("type", operand, type(value))
        operand, value = program.call(float, operand), float(value)
    program.add("equal", operand, value)


def slot(number: Any) -> object:
    """The operand of a step that stands for it."""
    if is_live(number) and number._slot is None:
        [number._slot] = number._trace.program.add("size", detail=number._dim, results=["size"])
    return number._slot if is_live(number) else example(number)


def host_call(function: Function, *arguments: Any, **keywords: Any) -> Any:
    """Calls a function that has no side effects, now and in each later call."""
    if keywords or not any(map(is_live, arguments)):
        return function(*map(fixed, arguments), **{name: fixed(value) for name, value in keywords.items()})
    try:
        result = function(*map(example, arguments))
    except Exception:
        for argument in arguments:
            fixed(argument)
        raise
    if not all(isinstance(item, numbers.Number | np.bool) for item in (result if type(result) is tuple else [result])):
        return function(*map(fixed, arguments))
    program = current().program
    source = program.call(function, *map(slot, arguments))
    if type(result) is tuple:
        return tuple(map(found_in, program.unpack(source, len(result)), result))
    return found_in(source, result)


def found_in(source: Slot, number: Any) -> Any:
    """A stand-in for a number that may differ in each call. A bool is fixed, as it mostly picks a branch."""
    trace = current()
    if type(number) not in NUMBER_TYPES:
        require_equal(source, number)
        return number
    if source not in trace.shared:
        trace.program.add("type", source, type(number))
        trace.shared[source] = Scalar(trace, number, source)
    return trace.shared[source]


def size(size: int | Dim) -> Any:
    """A size of the graph, as traced code sees it."""
    trace = current()
    return Scalar(trace, trace.example(size), dim=size) if isinstance(size, Dim) else size


def integer(number: Any) -> Any:
    """As `operator.index`, but a stand-in stays one."""
    if type(number) is Scalar:
        return number if type(number._example) is int else host_call(operator.index, number)
    return operator.index(number)


def dim(number: Any) -> int | Dim:
    """An integer as a size of the graph."""
    number = integer(number)
    if not is_live(number):
        return int(example(number))
    if number._dim is None:
        trace = number._trace
        [number._dim] = trace.input(number._slot.name, [], InputLayout("i64", [], number=number._example)).host_values()
        trace.examples[number._dim.symbols()[0]] = number._example
        trace.program.append("number", number._slot, detail=("i64", number._dim))
    return number._dim


def dims(shape: Iterable[Any]) -> list[int | Dim]:
    return [dim(size) for size in shape]


def as_value(number: Scalar) -> Value:
    """The number as a 0-d tensor of its own dtype."""
    trace = number._trace
    if number._dim is not None:
        return trace.builder.size(number._dim)
    key = (Value, number._slot)
    if key not in trace.shared:
        name = dtype_name(np.dtype(type(number._example)))
        layout = InputLayout(name, [], number=number._example)
        trace.shared[key] = trace.input(number._slot.name if number._slot else "number", [], layout)
        trace.program.append("number", number._slot, detail=(name, None))
    return trace.shared[key]
