"""The common activations, and their backward ops."""

import math

from torch.fx import Node

from ..._native import Value
from .op import Op, Operand, lowers


@lowers("relu")
def relu(op: Op, x: Node) -> Value:
    return op.operand(x).unary("relu")


@lowers("threshold")
def threshold(op: Op, x: Node, limit: Operand, value: Operand) -> Value:
    return op.operand(x).binary("le", op.operand(limit)).select(op.operand(value), op.operand(x))


@lowers("threshold_backward")
def threshold_backward(op: Op, gradient: Node, x: Node, limit: Operand) -> Value:
    return op.operand(x).binary("le", op.operand(limit)).select(0, op.operand(gradient))


@lowers("leaky_relu")
def leaky_relu(op: Op, x: Node, slope: Operand = 0.01) -> Value:
    return op.operand(x).binary("leaky_relu", op.operand(slope))


@lowers("hardtanh")
def hardtanh(op: Op, x: Node, low: Operand = -1, high: Operand = 1) -> Value:
    return op.operand(x).binary("max", op.operand(low)).binary("min", op.operand(high))


@lowers("gelu")
def gelu(op: Op, x: Node, approximate: str = "none") -> Value:
    return op.operand(x).unary("gelu_tanh" if approximate == "tanh" else "gelu")


@lowers("gelu_backward")
def gelu_backward(op: Op, gradient: Node, operand: Node, approximate: str = "none") -> Value:
    x = op.operand(operand)
    if approximate == "tanh":
        scale, cubic = math.sqrt(2 / math.pi), 0.044715
        tanh = (x * (x * x * (scale * cubic) + scale)).unary("tanh")
        slope = 0.5 * (1 + tanh) + 0.5 * x * (1 - tanh * tanh) * (x * x * (3 * scale * cubic) + scale)
    else:
        density = (x * x * -0.5).unary("exp") * (1 / math.sqrt(2 * math.pi))
        slope = 0.5 * (1 + (x * math.sqrt(0.5)).unary("erf")) + x * density
    return op.operand(gradient) * slope


@lowers("silu")
def silu(op: Op, x: Node) -> Value:
    return op.operand(x).unary("silu")


@lowers("silu_backward")
def silu_backward(op: Op, gradient: Node, operand: Node) -> Value:
    x = op.operand(operand)
    sigmoid = x.unary("sigmoid")
    return op.operand(gradient) * sigmoid * (1 + x * (1 - sigmoid))


@lowers("sigmoid_backward")
def sigmoid_backward(op: Op, gradient: Node, result: Node) -> Value:
    return op.operand(gradient) * (1 - op.operand(result)) * op.operand(result)


@lowers("tanh_backward")
def tanh_backward(op: Op, gradient: Node, result: Node) -> Value:
    return op.operand(gradient) * (1 - op.operand(result) * op.operand(result))


@lowers("native_dropout_backward")
def dropout_backward(op: Op, gradient: Node, kept: Node, scale: Operand) -> Value:
    return op.operand(gradient) * op.operand(kept) * op.operand(scale)
