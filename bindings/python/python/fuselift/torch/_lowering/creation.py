"""Tensors that are made from numbers. The other arguments only say what the result's fake already does."""

from functools import partial

from torch.fx import Node

from ..._native import Value
from .._nodes import Unsupported
from .op import FLOATS, Op, Operand, lowers


def _filled(op: Op, number: Operand, pin_memory: bool | None = None, **_layout: object) -> Value:
    if pin_memory:
        raise Unsupported("the result is pinned")
    return op.exactly(number, op.dtype)


def _constant(number: int, op: Op, *_shape: object, **keywords: bool | None) -> Value:
    return _filled(op, number, **keywords)


def _last_argument(op: Op, *arguments: Operand, **keywords: bool | None) -> Value:
    return _filled(op, arguments[-1], **keywords)


lowers("zeros zeros_like new_zeros _efficientzerotensor")(partial(_constant, 0))
lowers("empty.memory_format empty_like new_empty")(partial(_constant, 0))
lowers("ones ones_like new_ones")(partial(_constant, 1))
lowers("full full_like new_full scalar_tensor")(_last_argument)


@lowers("fill.Scalar fill.Tensor zero")
def fill(op: Op, _target: Node, value: Operand = 0) -> Value:
    op.require_dense_result()
    return _filled(op, value)


@lowers("empty_strided new_empty_strided")
def empty_strided(op: Op, *_layout: object, **keywords: bool | None) -> Value:
    op.require_dense_result()
    return _filled(op, 0, **keywords)


@lowers("arange.start arange.start_step")
def arange(
    op: Op, start: Operand, _end: Operand, step: Operand = 1, pin_memory: bool | None = None, **_layout: object
) -> Value:
    if pin_memory:
        raise Unsupported("the result is pinned")
    dtype = "f64" if op.dtype in FLOATS else "i64"
    return op.builder.iota(op.shape[0]).cast(dtype) * op.exactly(step, dtype) + op.exactly(start, dtype)


@lowers("arange")
def arange_from_zero(op: Op, end: Operand, **keywords: bool | None) -> Value:
    return arange(op, 0, end, 1, **keywords)
