"""Ops that reach us as simpler ones.

Tracing a decomposition takes a millisecond for each op in it, so the ops that models have by the
dozen are lowered whole instead.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch.utils._pytree import tree_leaves

from ._nodes import is_plain

aten = torch.ops.aten

_BY_PYTORCH = """
    celu elu elu_backward glu glu_backward hardshrink hardsigmoid hardsigmoid_backward hardswish hardswish_backward
    hardtanh_backward leaky_relu_backward log_sigmoid_forward log_sigmoid_backward logit logit_backward mish
    mish_backward _prelu_kernel _prelu_kernel_backward softplus softplus_backward softshrink
    nan_to_num xlogy stack roll
    _native_batch_norm_legit _native_batch_norm_legit_functional _native_batch_norm_legit_no_training
    native_batch_norm_backward _safe_softmax
    binary_cross_entropy_with_logits huber_loss huber_loss_backward mse_loss mse_loss_backward
    smooth_l1_loss smooth_l1_loss_backward
"""


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    table = get_decompositions([getattr(aten, name) for name in _BY_PYTORCH.split()])
    table[aten.native_dropout.default] = _dropout
    return {op: _on_plain_tensors(decomposition) for op, decomposition in table.items()}


def _on_plain_tensors(decomposition: Callable[..., Any]) -> Callable[..., Any]:
    """Where PyTorch would run the pieces, the whole op is faster."""

    def decompose(*arguments: Any, **keywords: Any) -> Any:
        if all(is_plain(leaf) for leaf in tree_leaves(arguments) if isinstance(leaf, torch.Tensor)):
            return decomposition(*arguments, **keywords)
        return NotImplemented

    return decompose


def _dropout(x: torch.Tensor, probability: float, train: bool | None) -> Any:
    """PyTorch draws the mask, so a seed gives eager's."""
    if train is False or not 0 < probability < 1:
        return NotImplemented
    mask = torch.empty_like(x, dtype=torch.bool)
    # Eager draws in the order of memory. A hint adds no guard, and any order is as random.
    strides = [stride if isinstance(stride, int) else stride.node.hint or sys.maxsize for stride in mask.stride()]
    order = sorted(range(x.dim()), key=lambda axis: -strides[axis])
    if order == sorted(order):
        kept = aten.bernoulli.p(mask, 1 - probability)
    else:
        kept = aten.bernoulli.p(mask.permute(order), 1 - probability).permute([*map(order.index, sorted(order))])
    return x * kept * (1 / (1 - probability)), kept
