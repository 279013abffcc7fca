"""The table of lowerings, and what each is given: PyTorch's rules for dtypes and axes."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import torch
from torch.fx import Node

from ..._native import Value
from .._nodes import DTYPES, Unsupported, fake, results
from .._sizes import Size, product

if TYPE_CHECKING:
    from .function import Function

# A node, which may be a tensor or a number, or a literal number.
Operand: TypeAlias = Node | bool | int | float
# It takes an `Op`, then the node's own arguments. Its results are cast and broadcast to the node's types.
Lowering: TypeAlias = Callable[..., Value | Sequence[Value | None]]
_L = TypeVar("_L", bound=Lowering)

LOWERINGS: dict[str, Lowering] = {}
# The ops whose results share their first operand's memory, and those that fail on a bad index.
VIEWS: set[str] = set()
LOOKUPS: set[str] = set()

HALVES = ("f16", "bf16")
FLOATS = (*HALVES, "f32", "f64")


def lowers(names: str, kind: set[str] | None = None) -> Callable[[_L], _L]:
    def register(lowering: _L) -> _L:
        LOWERINGS.update(dict.fromkeys(names.split(), lowering))
        if kind is not None:
            kind.update(names.split())
        return lowering

    return register


class Op:
    """The node that is being lowered. `dtype` and `shape` are those of its first result."""

    def __init__(self, function: "Function", node: Node) -> None:
        self.results = results(node)
        result = next((result for result in self.results if result is not None), None)
        if result is None:
            raise Unsupported("it has no result")
        self.builder = function.builder
        self.dtype = DTYPES[result.dtype]
        self.shape = function.sizes(result.shape)
        self._function = function

    def tensor(self, node: Node) -> Value:
        return self._function.read(node)

    def is_tensor(self, operand: Operand) -> bool:
        return isinstance(fake(operand), torch.Tensor)

    def widened(self, node: Node) -> Value:
        """A tensor in the dtype that PyTorch computes with."""
        value = self.tensor(node)
        return value.cast(opmath(value.dtype))

    def operand(self, operand: Operand) -> Value:
        """An operand of arithmetic whose result has this op's dtype. Scalars are not rounded to a half first."""
        is_scalar = not self.is_tensor(operand) or fake(operand).dim() == 0
        return self.exactly(operand, opmath(self.dtype) if is_scalar else self.dtype).cast(opmath(self.dtype))

    def exactly(self, operand: Operand, dtype: str) -> Value:
        if isinstance(operand, Node):
            return convert(self.tensor(operand), dtype)
        if not isinstance(operand, bool | int | float):
            raise Unsupported(f"{operand!r} is no real number")
        if dtype == "bool":
            return self.builder.scalar(dtype, bool(operand))
        return self.builder.scalar(dtype, int(operand) if isinstance(operand, bool) else operand)

    def size(self, size: Node | int) -> Size:
        return self._function.sizes([fake(size)])[0]

    def shape_of(self, tensor: Node | torch.Tensor) -> tuple[Size, ...]:
        return self._function.sizes(fake(tensor).shape)

    def count(self, x: Value, axes: Sequence[int]) -> Value:
        """How many elements a reduction of `x` combines, in its dtype."""
        return self.builder.size(product([x.shape[axis] for axis in axes])).cast(x.dtype)

    def positions(self, shape: Sequence[Size], axis: int) -> Value:
        """0, 1, 2, … along one axis of a shape, with size 1 along those after it."""
        return self.builder.iota(shape[axis]).reshape([shape[axis], *[1] * len(shape[axis:][1:])])

    def require_dense_result(self) -> None:
        """For the ops whose result inherits any layout from an operand, gaps and overlaps included."""
        if not self._function.is_dense(self.results[0]):
            raise Unsupported("the result is not dense")


def opmath(dtype: str) -> str:
    return "f32" if dtype in HALVES else dtype


def convert(value: Value, dtype: str) -> Value:
    """A cast by PyTorch's route: to a half through f32, and to a short integer through a long one, so it wraps."""
    if value.dtype != dtype and dtype in HALVES:
        value = value.cast("f32")
    elif value.dtype in FLOATS and dtype in ("u8", "i8", "i16"):
        value = value.cast("i64" if dtype == "u8" else "i32")
    return value.cast(dtype)


def common_dtype(a: Operand, b: Operand) -> str:
    """`torch.result_type`, on stand-ins."""

    def stand_in(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return torch.empty([1] * min(value.dim(), 1), dtype=value.dtype, device="meta")
        return {torch.SymInt: 1, torch.SymFloat: 1.0, torch.SymBool: True}.get(type(value), value)

    dtype = torch.result_type(stand_in(fake(a)), stand_in(fake(b)))
    if dtype not in DTYPES:
        raise Unsupported(f"there is no {dtype} here")
    return DTYPES[dtype]


def axes_of(x: Value, axes: int | Sequence[int] | None) -> list[int]:
    """No axis means all of them, and a 0-d tensor accepts the axes 0 and -1."""
    listed = [axes] if isinstance(axes, int) else axes or range(x.rank)
    return [axis % x.rank for axis in listed] if x.rank else []


def literal(*arguments: object) -> None:
    """For the arguments that a lowering cannot take at run time."""
    if any(isinstance(argument, Node) for argument in arguments):
        raise Unsupported("an argument is known only at run time")
