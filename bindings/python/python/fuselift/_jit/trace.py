"""What one run of a function on stand-ins records."""

import threading
from enum import IntEnum
from typing import Any, NoReturn

from .._native import Builder, Dim, Value
from .errors import TraceError, located, user_line
from .example import InputLayout
from .program import Program


class Lifting(IntEnum):
    """Which arrays are traced, besides the arguments. The others are left to NumPy, and become constants."""

    NONE = 0
    BUFFERS = 1  # those of np.zeros and its kin, which are there to be written
    ALL = 2


class Trace:
    def __init__(self, name: str, lifting: Lifting) -> None:
        self.builder = Builder(name)
        self.program = Program()
        self.lifting = lifting
        self.lifted: set[Lifting] = set()
        self.examples: dict[str, int] = {}
        self.input_names: set[str] = set()
        self.input_layouts: list[InputLayout] = []
        # The storages of the inputs, those that have been written, and the pairs of inputs that must not overlap.
        self.arrays: list[Any] = []
        self.written: list[Any] = []
        self.disjoint: set[tuple[int, int]] = set()
        self.is_all_row_major = True
        self.needs_row_major = False
        self.shared: dict[object, Any] = {}
        self.refusal: TraceError | None = None
        # Why the trace holds only for this one call, if so.
        self.volatility: str | None = None
        self.watcher: Any = None
        self._symbols: dict[int, Dim] = {}

    def lifts(self, kind: Lifting) -> bool:
        if kind <= self.lifting:
            self.lifted.add(kind)
        return kind <= self.lifting

    def distrust(self, reason: str) -> None:
        self.volatility = self.volatility or reason

    def locate(self) -> None:
        self.builder.set_line(*user_line())

    def input(self, name: str, shape: list[int | Dim], layout: InputLayout) -> Value:
        unique = name if name not in self.input_names else f"{name}#{len(self.input_names)}"
        self.input_names.add(unique)
        self.input_layouts.append(layout)
        return self.builder.input(unique, layout.dtype, shape)

    def extent(self, size: int) -> int | Dim:
        """The size of an input's axis. Equal sizes share a symbol. 0 and 1 are fixed, as they change what ops do."""
        if size < 2:
            return size
        if size not in self._symbols:
            name = f"n{len(self._symbols)}"
            self._symbols[size], self.examples[name] = Dim(name), size
        return self._symbols[size]

    def example(self, size: int | Dim) -> int:
        example = size.evaluate(self.examples) if isinstance(size, Dim) else size
        if example is None:
            raise OverflowError(f"the size {size} is out of range")
        return example

    def is_zero(self, size: int | Dim) -> bool:
        """The answer for this call, which later calls must share."""
        is_zero = self.example(size) == 0
        if not (isinstance(size, int) or self._is_surely_non_negative(size - 1, -size - 1)):
            self.program.add("zero" if is_zero else "nonzero", detail=size)
        return is_zero

    def is_negative(self, size: int | Dim) -> bool:
        """The answer for this call, which later calls must share."""
        is_negative = self.example(size) < 0
        held = -size - 1 if is_negative else size
        if not self._is_surely_non_negative(held):
            self.program.add("nonnegative", detail=held)
        return is_negative

    def _is_surely_non_negative(self, *candidates: int | Dim) -> bool:
        from_two = {repr(symbol): symbol + 2 for symbol in self._symbols.values()}
        shifted = (size.substitute(from_two) if isinstance(size, Dim) else size for size in candidates)
        return any(Dim.is_at_most(0, size) for size in shifted)


class _Active(threading.local):
    trace: Trace | None = None


active = _Active()


def current() -> Trace:
    if active.trace is None:
        raise TraceError(located("a traced value is used outside the call and the thread that made it"))
    return active.trace


def refuse(what: str, advice: str = "") -> NoReturn:
    """Fails the trace, even if the function catches the error: it would then take a path that NumPy does not."""
    error = TraceError(located(f"fuselift.jit cannot compile {what}" + (advice and f"; {advice}")))
    if active.trace is not None:
        active.trace.refusal = active.trace.refusal or error
    raise error
