"""Fuses NumPy, PyTorch and ONNX code into native CPU kernels, in about a millisecond."""

from ._native import __version__

__all__ = [
    "__version__",
]
