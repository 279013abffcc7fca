"""The errors of tracing, and the user's line that they name."""

import linecache
import sys
from types import FrameType

LIBRARIES = sys.stdlib_module_names | {"numpy", "scipy", "ml_dtypes", "fuselift"}


class TraceError(TypeError, NotImplementedError):
    """A jitted function did something that cannot be compiled."""


class BadIndex(IndexError, ValueError):
    """An index is out of range or malformed."""


def is_library(module: object) -> bool:
    """Whether the module of this name is one whose code we never need to watch."""
    return isinstance(module, str) and module.partition(".")[0] in LIBRARIES


def user_line() -> tuple[str, int]:
    """The innermost line of the user's own code that is running."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if not is_library(dict.get(frame.f_globals, "__name__")):
            return frame.f_code.co_filename, frame.f_lineno or 0
        frame = frame.f_back
    return "<unknown>", 0


def running_call() -> str:
    """What the user's innermost line is calling: a library's function by its name, or else the call as it is written."""
    frame: FrameType | None = sys._getframe(1)
    callee = None
    while frame is not None and is_library(module := dict.get(frame.f_globals, "__name__", "")):
        if not module.startswith("fuselift"):
            public = [part for part in module.split(".") if not part.startswith("_")]
            callee = ".".join([*public, frame.f_code.co_qualname])
        frame = frame.f_back
    if callee is not None or frame is None:
        return callee or "a call"
    first, last, start, end = list(frame.f_code.co_positions())[frame.f_lasti // 2]
    line = linecache.getline(frame.f_code.co_filename, first or 0).encode()
    text = line[start : end if first == last else None].decode(errors="replace").strip()
    return f"`{text}`" if text else "a call"


def located(message: str) -> str:
    file, line = user_line()
    return f'{message}\n  File "{file}", line {line}\n    {linecache.getline(file, line).strip()}'.rstrip()
