"""The host's part of a jitted call, as steps for the native module. src/jit/steps.rs says what each does."""

from collections.abc import Iterable
from typing import NamedTuple

from .._native import Steps


class Slot:
    """An object that each call finds or computes anew. Any other operand of a step is a constant."""

    def __init__(self, name: str, is_argument: bool = False) -> None:
        self.name = name
        self.is_argument = is_argument


class Step(NamedTuple):
    name: str
    operands: tuple[object, ...]
    detail: object
    results: tuple[Slot, ...]


class Program:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._known: dict[object, tuple[Slot, ...]] = {}

    def append(self, name: str, *operands: object, detail: object = None, results: Iterable[str] = ()) -> list[Slot]:
        is_argument = any(type(operand) is Slot and operand.is_argument for operand in operands)
        slots = [Slot(result, is_argument) for result in results]
        self.steps.append(Step(name, operands, detail, tuple(slots)))
        return slots

    def add(self, name: str, *operands: object, detail: object = None, results: Iterable[str] = ()) -> tuple[Slot, ...]:
        """Appends a step that has no effect, unless it is there already."""
        key = (name, detail, *(operand if type(operand) is str else id(operand) for operand in operands))
        if key not in self._known:
            self._known[key] = tuple(self.append(name, *operands, detail=detail, results=results))
        return self._known[key]

    def attribute(self, owner: object, name: str) -> Slot:
        return self.add("attribute", owner, name, results=[f"{name_of(owner)}.{name}"])[0]

    def item(self, mapping: object, key: str) -> Slot:
        return self.add("item", mapping, key, results=[key])[0]

    def unpack(self, sequence: object, length: int) -> tuple[Slot, ...]:
        names = [f"{name_of(sequence)}[{position}]" for position in range(length)]
        return self.add("unpack", sequence, detail=length, results=names)

    def entries(self, mapping: object, keys: Iterable[object]) -> tuple[Slot, ...]:
        keys = list(keys)
        return self.add("entries", mapping, *keys, results=[f"{name_of(mapping)}[{key!r}]" for key in keys])

    def call(self, function: object, *arguments: object) -> Slot:
        return self.add("call", function, *arguments, results=[name_of(function)])[0]


def name_of(operand: object) -> str:
    return operand.name if type(operand) is Slot else str(getattr(operand, "__name__", "value"))


class Encoder:
    """Numbers the slots and constants of steps that run in one frame."""

    def __init__(self) -> None:
        self.slots: dict[Slot, int] = {}
        self.constants: list[object] = []

    def define(self, slots: Iterable[Slot]) -> None:
        for slot in slots:
            self.slots[slot] = len(self.slots)

    def operand(self, operand: object) -> int:
        if type(operand) is Slot:
            return self.slots[operand]
        self.constants.append(operand)
        return -len(self.constants)

    def steps(self, steps: Iterable[Step]) -> Steps:
        return self.steps_with_result(steps, None)[0]

    def steps_with_result(self, steps: Iterable[Step], result: object) -> tuple[Steps, int]:
        encoded = []
        for step in steps:
            encoded.append((step.name, [self.operand(operand) for operand in step.operands], step.detail))
            self.define(step.results)
        operand = self.operand(result)
        return Steps(encoded, tuple(self.constants)), operand
