"""What the generated programs call."""

import ctypes
import functools
from collections.abc import Sequence

import torch

from .._native import TorchHost


class IndexOutOfRange(IndexError, RuntimeError):
    """PyTorch raises the first base in some ops, and the second in others."""


@functools.cache
def host() -> TorchHost:
    exchange_api = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
    return TorchHost(torch.Tensor, exchange_api, torch._C._to_dlpack, find_openmp(), IndexOutOfRange)


def find_openmp() -> tuple[int, int, int] | None:
    """The entry points of the runtime that PyTorch's own ops run on, if it has GNU's interface."""
    if "parallel backend: OpenMP" not in torch.__config__.parallel_info():
        return None
    try:
        # A lookup in a library goes on through those that it depends on.
        library = ctypes.CDLL(torch._C.__file__)
        functions = [library.GOMP_parallel, library.omp_get_thread_num, library.omp_get_max_threads]
    except (OSError, AttributeError):
        return None
    parallel, thread_number, max_threads = (ctypes.cast(function, ctypes.c_void_p).value for function in functions)
    return (parallel, thread_number, max_threads) if parallel and thread_number and max_threads else None


def restride(tensor: torch.Tensor, shape: Sequence[int], strides: Sequence[int]) -> torch.Tensor:
    """The tensor with the strides that tracing foresaw, and that the program's views rely on."""
    if tensor.shape != shape:
        raise RuntimeError(f"a tensor has the shape {list(tensor.shape)}, but tracing foresaw {list(shape)}")
    if 0 in shape or all(size == 1 or own == wanted for size, own, wanted in zip(shape, tensor.stride(), strides)):
        return tensor
    copy = tensor.new_empty_strided(shape, strides)
    distinct = tuple(slice(1 if stride == 0 else None) for stride in strides)
    copy[distinct] = tensor[distinct]
    return copy


def materialize(gradient: object) -> object:
    """Autograd may hand over a tensor that is negated or zero only by a flag."""
    if isinstance(gradient, torch.Tensor) and (gradient.is_neg() or gradient._is_zerotensor()):
        return gradient.clone()
    return gradient


# Nodes have names in lower case.
GLOBALS: dict[str, object] = {
    "Empty": torch._C._dynamo.guards._empty_strided_cpu,
    "View": torch._C._dynamo.guards._reinterpret_tensor,
    "Restride": restride,
    "Materialize": materialize,
    "torch": torch,
}
