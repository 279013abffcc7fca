"""Says why no earlier trace or kernel is right for a call."""

import re
import reprlib
from collections.abc import Iterable, Sequence
from typing import Any

from .._check import Statistics
from .._native import describe_array
from .program import Step, name_of
from .variant import Variant

_RELATIONS = {"zero": "== 0", "nonzero": "!= 0", "nonnegative": ">= 0"}


def statistics(variants: Sequence[Variant], retraces: Iterable[str]) -> Statistics:
    totals, recompiles = [0, 0, 0], list(retraces)
    for variant in variants:
        *counters, reasons = variant.statistics()
        totals = [total + count for total, count in zip(totals, counters, strict=True)]
        recompiles += (_in_users_terms(reason, variant.recipe.before) for reason in reasons)
    misses, cache_hits, compiles = totals
    return Statistics(misses=misses, cache_hits=cache_hits, compiles=compiles, recompiles=recompiles)


def why_none_admits(variants: Sequence[Variant], args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
    """The failed check of the trace that comes nearest."""
    failures = [(failure, variant) for variant in variants if (failure := variant.mismatch(args, kwargs))]
    if not failures:
        return None
    steps = [(position, variant.recipe.before, values) for (position, values), variant in failures]
    position, before, values = max(steps, key=lambda own: (own[0], _likeness(own[1][own[0]], own[2])))
    return _worded(before[position], values, before)


def _likeness(step: Step, values: list[Any]) -> tuple[bool, bool]:
    """Whether an array that a step refuses at least has its dtype, and its rank."""
    if step.name != "array":
        return False, False
    detail: Any = step.detail
    try:
        dtype, shape, _ = describe_array(values[0])
    except (TypeError, ValueError):
        return False, False
    return dtype == detail[0], len(shape) == len(detail[1])


def _worded(step: Step, values: list[Any], steps: list[Step]) -> str:
    if step.name in _RELATIONS:
        return f"{_in_users_terms(step.detail, steps)} {_RELATIONS[step.name]} no longer holds"
    if step.name == "row_major":
        return "an array is no longer C-contiguous"
    name = f"`{name_of(step.operands[0])}`" if step.operands else "a size"
    match step.name, values:
        case "array", [array]:
            return _about_array(name, array, step.detail, steps)
        case "type", [value, kind]:
            return f"the type of {name} is now {type(value).__name__}, not {kind.__name__}"
        case "unpack", [tuple() | list() as items]:
            return f"the length of {name} is now {len(items)}, not {step.detail}"
        case ("is", [dict(), None]) | ("entries", _):
            return f"{name} has other keys"
        case "is" | "equal", [bool() | int() | float() | str() | None as value, earlier]:
            return f"{name} is now {_shown(value)}, not {_shown(earlier)}"
        case "lacks", [_, key]:
            return f"`{key}` is now defined"
        case "attribute" | "item", _:
            return f"`{step.results[0].name}` can no longer be read"
    return f"{name} has changed"


def _about_array(name: str, array: Any, detail: Any, steps: list[Step]) -> str:
    try:
        dtype, shape, _ = describe_array(array)
    except (TypeError, ValueError):
        return f"{name} has changed"
    earlier_dtype, sizes = detail
    if dtype != earlier_dtype:
        return f"the dtype of {name} is now {dtype}, not {earlier_dtype}"
    if len(shape) != len(sizes):
        return f"the rank of {name} is now {len(shape)}, not {len(sizes)}"
    earlier = ", ".join(_in_users_terms(size, steps) for size in sizes)
    return f"the shape of {name} is now {list(shape)}, and the trace was for [{earlier}] with named sizes from 2 up"


def _in_users_terms(text: object, steps: list[Step]) -> str:
    """Each symbol becomes the first axis or the number that it stands for."""
    meanings: dict[str, str] = {}
    for step in (step for step in steps if step.name in ("array", "number")):
        detail: Any = step.detail
        name = name_of(step.operands[0])
        if step.name == "number":
            meanings.setdefault(str(detail[1]), name)
            continue
        for axis, own in enumerate(detail[1]):
            meanings.setdefault(str(own), f"{name}.shape[{axis}]")
    return re.sub(r"[^\W\d]\w*(\[0])?", lambda word: meanings.get(word[0], word[0]), str(text))


def _shown(value: object) -> str:
    """No code of the user's runs, and no number is too long to print."""
    is_plain = type(value) in (bool, float, str, type(None)) or (type(value) is int and value.bit_length() <= 64)
    return reprlib.repr(value) if is_plain else f"a {type(value).__name__}"
