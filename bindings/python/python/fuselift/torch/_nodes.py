"""Questions about the nodes of an ATen graph, and the fake tensors that describe their results."""

import operator
import os
import re
from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import Node

DTYPES = {
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.uint8: "u8",
    torch.bool: "bool",
}
NUMBERS = (bool, int, float, torch.SymBool, torch.SymInt, torch.SymFloat)

_FRAMES = re.compile(r'^ *File "(.*)", line (\d+)', re.MULTILINE)
_TORCH_FOLDER = os.path.dirname(torch.__file__) + os.sep


class Unsupported(Exception):
    """The node stays in PyTorch."""


def fake(argument: object) -> Any:
    """What is known of a node's result. Any other argument stands for itself."""
    return argument.meta.get("val") if isinstance(argument, Node) else argument


def user_line(node: Node) -> tuple[str, int] | None:
    """The innermost line outside PyTorch that led to the node, if that is known."""
    frames = reversed(_FRAMES.findall(node.stack_trace or ""))
    return next(((file, int(line)) for file, line in frames if not file.startswith(_TORCH_FOLDER)), None)


def op_name(node: Node) -> str:
    """Such as `add.Tensor`, `relu` or `prims.iota`. It is empty for anything but an operator."""
    if isinstance(node.target, OpOverload):
        return str(node.target).removeprefix("aten.").removesuffix(".default")
    return ""


def is_plain(tensor: Any) -> bool:
    """Whether it is a tensor whose memory a kernel can read as it lies."""
    return (
        isinstance(tensor, torch.Tensor)
        and tensor.dtype in DTYPES
        and tensor.layout == torch.strided
        and tensor.device.type == "cpu"
        and not (tensor.is_nested or tensor.is_neg() or tensor._is_zerotensor())
    )


def results(node: Node) -> list[Any]:
    value = fake(node)
    return list(value) if isinstance(value, list | tuple) else [value]


def is_python_arithmetic(node: Node) -> bool:
    """Whether it only picks from a tuple or computes a number, so that it can go if nothing uses it."""
    if node.target is operator.getitem or op_name(node).startswith(("sym_size", "sym_stride", "sym_numel")):
        return True
    return getattr(node.target, "__module__", None) in ("_operator", "math") and isinstance(fake(node), NUMBERS)


def may_mutate(node: Node) -> bool:
    if isinstance(node.target, OpOverload):
        return bool(node.target._schema.is_mutable)
    return node.op == "call_function" and node.target is not operator.getitem and not isinstance(fake(node), NUMBERS)


def only_reads(node: Node) -> bool:
    """Whether it is sure to keep no hold on its operands' memory, in its results or elsewhere."""
    if not isinstance(node.target, OpOverload) or node.target.namespace not in ("aten", "prims"):
        return False
    if "unsafe" in op_name(node) or any(argument.alias_info for argument in node.target._schema.arguments):
        return False
    return all(is_plain(result) or not isinstance(result, torch.Tensor) for result in results(node))
