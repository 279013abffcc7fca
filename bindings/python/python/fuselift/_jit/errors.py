"""The errors of tracing, and the user's line that they name."""

import linecache
import sys
from types import FrameType

LIBRARIES = sys.stdlib_module_names | {"numpy", "scipy", "ml_dtypes", "fuselift"}


class TraceError(TypeError, NotImplementedError):
    """A jitted function did something that cannot be compiled."""

    __module__ = "fuselift"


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


def located(message: str) -> str:
    file, line = user_line()
    return f'{message}\n  File "{file}", line {line}\n    {linecache.getline(file, line).strip()}'.rstrip()
