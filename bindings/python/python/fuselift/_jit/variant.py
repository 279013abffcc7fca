"""Traces one call, and compiles it."""

import gc
import itertools
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

from .. import _native
from . import functions  # noqa: F401
from .errors import TraceError
from .program import Encoder, Slot, Step
from .trace import Lifting, Trace, active
from .watcher import Watcher

_CHECKS_OF_SIZES = ("size", "zero", "nonzero", "nonnegative", "row_major", "array", "number")


@dataclass(frozen=True)
class Recipe:
    """All that a trace found out, before any code is made for a processor."""

    graph: _native.Graph
    arguments: tuple[Slot, Slot]
    before: list[Step]
    outputs: list[Slot]
    after: list[Step]
    result: object
    written: list[int]
    disjoint: list[tuple[int, int]]
    changes_captured_state: bool

    def detached(self) -> "Recipe | None":
        """The same for what the function refers to as it is now, with no tie to that. None if it cannot be."""
        if self.changes_captured_state:
            return None
        captured: list[Step] = []
        known: set[Slot] = set()
        rest: list[Step] = []
        for step in self.before:
            is_captured = step.name not in _CHECKS_OF_SIZES and all(
                type(x) is not Slot or x in known for x in step.operands
            )
            (captured if is_captured else rest).append(step)
            known.update(step.results if is_captured else ())
        encoder = Encoder()
        found = encoder.steps(captured).slots()
        if found is None:
            return None
        values = dict(zip(encoder.slots, found, strict=True))

        def filled(operand: object) -> object:
            return values.get(operand, operand) if type(operand) is Slot else operand

        before, after = (
            [step._replace(operands=tuple(map(filled, step.operands))) for step in steps]
            for steps in (rest, self.after)
        )
        return replace(self, before=before, after=after, result=filled(self.result))


class Variant(_native.Variant):
    recipe: Recipe
    executable: _native.Executable

    def __new__(cls, recipe: Recipe, options: dict[str, Any]) -> Self:
        encoder = Encoder()
        encoder.define(recipe.arguments)
        before = encoder.steps(recipe.before)
        encoder.define(recipe.outputs)
        after, result = encoder.steps_with_result(recipe.after, recipe.result)
        executable = _native.Executable(recipe.graph, **options)
        variant = super().__new__(cls, before, executable, after, result, recipe.written, recipe.disjoint)
        variant.recipe, variant.executable = recipe, executable
        return variant


Entry = Callable[[Watcher], Callable[..., Any]]


def trace_call(
    entry: Entry, name: str, names: list[str], args: tuple[Any, ...], kwargs: dict[str, Any], numbers: dict[str, Any]
) -> tuple[Recipe, Trace]:
    """The recipe for a call, and the trace that it came from. `names` are those of the positional arguments."""
    errors: list[Exception] = []
    lifting = Lifting.ALL
    while True:
        trace = Trace(name, lifting)
        try:
            return _record(trace, entry, names, args, kwargs, numbers), trace
        except (TypeError, AttributeError) as error:
            errors.append(error)
            # What failed may be a computation on constants alone, which NumPy can do now.
            if not trace.lifted:
                raise errors[0] from errors[0].__cause__
            lifting = Lifting(max(trace.lifted) - 1)


def _record(
    trace: Trace, entry: Entry, names: list[str], args: tuple[Any, ...], kwargs: dict[str, Any], numbers: dict[str, Any]
) -> Recipe:
    program = trace.program
    watcher = trace.watcher = Watcher(trace, numbers)
    arguments = Slot("args", is_argument=True), Slot("kwargs", is_argument=True)
    names = [*names[: len(args)], *(f"arg{position}" for position in range(len(names), len(args)))]
    outer_trace, tracing, collects = active.trace, sys.gettrace(), gc.isenabled()
    active.trace = trace
    # The finalisers of unrelated garbage would be taken for code that the function calls.
    gc.disable()
    try:
        trace.locate()
        positional = program.append("unpack", arguments[0], detail=len(args), results=names)
        named = program.append("entries" if kwargs else "is", arguments[1], *(kwargs or [None]), results=kwargs)
        args = tuple(map(watcher.wrap, args, positional))
        kwargs = dict(zip(kwargs, map(watcher.wrap, kwargs.values(), named), strict=True))
        function = entry(watcher)
        sys.settrace(on_call := watcher.pins.on_call)
        result = function(*args, **kwargs)
        if sys.gettrace() is not on_call:
            trace.distrust("a debugger took over")
            tracing = sys.gettrace()
        sys.settrace(None)
        if trace.refusal is not None:
            raise trace.refusal
        return _finish(watcher, arguments, result)
    except Exception as error:
        if trace.refusal is not None and not isinstance(error, TraceError):
            raise trace.refusal from None
        raise
    finally:
        sys.settrace(tracing)
        active.trace = outer_trace
        if collects:
            gc.enable()


def _finish(watcher: Watcher, arguments: tuple[Slot, Slot], result: Any) -> Recipe:
    trace, effects = watcher.trace, watcher.effects
    operand = effects.build(result)
    effects.repeat_assignments()
    watcher.pins.finish()
    watcher.pins.take_back_stored_arrays()
    watcher.pins.refuse_unseen_writes(
        (space.real, name) for space in watcher.spaces.values() for name in space.assigned()
    )
    if watcher.pins.may_compare_identities():
        # Each input has its own stand-in, so `a is b` was false.
        pairs = itertools.combinations(trace.arrays, 2)
        trace.disjoint.update((a.position, b.position) for a, b in pairs if a.value.shape == b.value.shape)
    names = [storage.source.name for storage in trace.written]
    for name, storage in zip(names, trace.written, strict=True):
        unique = name if names.count(name) == 1 else f"{name}#{storage.position}"
        trace.builder.output(f"{unique} (in place)", storage.value)
    if trace.needs_row_major:
        trace.program.append("row_major")
    writes_captured_array = any(not storage.source.is_argument for storage in trace.written)
    return Recipe(
        graph=trace.builder.finish(),
        arguments=arguments,
        before=trace.program.steps,
        outputs=effects.outputs,
        after=effects.program.steps,
        result=operand,
        written=[storage.position for storage in trace.written],
        disjoint=sorted(trace.disjoint),
        changes_captured_state=effects.changes_state or writes_captured_array,
    )
