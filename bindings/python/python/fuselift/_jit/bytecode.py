"""What code is about to do with a name that it looks up. When in doubt, the answer is "no"."""

import dis
import functools
import itertools
from types import CodeType, FrameType

_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_LOADS = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_NAME", *_ATTRIBUTE_LOADS)


def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [item for item in dis.get_instructions(code) if item.opname not in ("EXTENDED_ARG", "PUSH_NULL")]


def _start(instruction: dis.Instruction) -> tuple[int | None, int | None] | None:
    where = instruction.positions
    return None if where is None or where.col_offset is None else (where.lineno, where.col_offset)


@functools.lru_cache(maxsize=1024)
def _callee_offsets(code: CodeType) -> frozenset[int]:
    """The loads that a call starts with, and that no attribute follows but a ufunc's `reduce`."""
    instructions = _instructions(code)
    calls = {_start(item) for item in instructions if item.opname.startswith("CALL")} - {None}
    return frozenset(
        load.offset
        for load, following in itertools.pairwise(instructions)
        if load.opname in _LOADS and _start(load) in calls
        if following.opname not in _ATTRIBUTE_LOADS or following.argval == "reduce"
    )


def is_calling(frame: FrameType) -> bool:
    """Whether the frame is loading what it then calls, as in `float(x)` and not in `dtype=float`."""
    return frame.f_lasti in _callee_offsets(frame.f_code)


def is_shuffling(frame: FrameType) -> bool:
    """Whether the frame may be in a call of `shuffle`, which is native code and so has no frame of its own."""
    code = frame.f_code
    return "shuffle" in code.co_names and "CALL" in dis.opname[code.co_code[frame.f_lasti]]


@functools.lru_cache(maxsize=1024)
def compares_identities(code: CodeType) -> bool:
    """Whether it has an `is` with anything but a constant."""
    pairs = itertools.pairwise(_instructions(code))
    return any(test.opname == "IS_OP" and operand.opname != "LOAD_CONST" for operand, test in pairs)


@functools.lru_cache(maxsize=1024)
def imports(code: CodeType) -> list[str]:
    """The modules that it imports or imports from, with the dots of those that are relative."""
    # The level is loaded first, and then the names to take.
    triples = zip(*(_instructions(code)[first:] for first in range(3)), strict=False)
    return ["." * level.argval + item.argval for level, _, item in triples if item.opname == "IMPORT_NAME"]


@functools.lru_cache(maxsize=1024)
def only_appends_to(code: CodeType, name: str) -> bool:
    """Whether each use of the name, in nested functions too, is `name.append`."""

    def followers(code: CodeType) -> list[dis.Instruction]:
        pairs = itertools.pairwise(_instructions(code))
        own = [following for load, following in pairs if load.opname in _LOADS and load.argval == name]
        return own + [item for inner in code.co_consts if isinstance(inner, CodeType) for item in followers(inner)]

    uses = followers(code)
    return bool(uses) and all(use.opname in _ATTRIBUTE_LOADS and use.argval == "append" for use in uses)
