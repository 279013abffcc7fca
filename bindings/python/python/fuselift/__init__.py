"""Fuses NumPy, PyTorch and ONNX code into native CPU kernels, in about a millisecond."""

from ._check import CheckReport, Statistics
from ._evaluate.expression import evaluate
from ._jit.errors import TraceError
from ._jit.gradient import grad
from ._jit.jitted import Jitted, jit
from ._native import Explanation, __version__
from ._session.binding import IOBinding
from ._session.options import ExecutionMode, ExecutionOrder, GraphOptimizationLevel, RunOptions, SessionOptions
from ._session.providers import (
    disable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from ._session.session import InferenceSession, ModelMetadata, NodeArg
from ._session.values import OrtValue

__all__ = [
    "CheckReport",
    "ExecutionMode",
    "ExecutionOrder",
    "Explanation",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "Jitted",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "Statistics",
    "TraceError",
    "__version__",
    "disable_telemetry_events",
    "evaluate",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "grad",
    "jit",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]

# Pickles and tracebacks then use the public names, which stay when a private module moves.
for _name in __all__:
    if _name not in ("Explanation", "__version__"):
        globals()[_name].__module__ = __name__
del _name
