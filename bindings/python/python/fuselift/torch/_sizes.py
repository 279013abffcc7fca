"""PyTorch's symbolic sizes as ours, whose text is also Python."""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import torch
from torch.fx import Node

from .._native import Dim
from ._nodes import Unsupported, fake

Size: TypeAlias = int | Dim

_FOLDS: dict[str, Callable[[Any, Any], Size]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "Max": Dim.maximum,
    "Min": Dim.minimum,
}


class Geometry(NamedTuple):
    shape: tuple[Size, ...]
    strides: tuple[Size, ...]

    def is_dense(self) -> bool:
        """Whether the elements fill their memory, in some order of the axes."""
        if 0 in self.shape:
            return True
        sizes = {stride: size for size, stride in zip(self.shape, self.strides) if size != 1}
        filled: Size = 1
        for _ in range(sum(size != 1 for size in self.shape)):
            if filled not in sizes:
                return False
            filled *= sizes.pop(filled)
        return True


class Symbols:
    """The symbols whose values the program has, as far as it has been read."""

    def __init__(self) -> None:
        self._known: dict[Any, Size] = {}

    def bind(self, node: Node) -> dict[str, str]:
        """The symbols that the node's result is the first to give, each with the Python that reads it."""
        value = fake(node)
        if isinstance(value, torch.SymInt):
            facts = [(value, node.name)] if value.node.shape_env.bound_sympy(value.node.expr).lower >= 0 else []
        elif isinstance(value, torch.Tensor) and value.layout == torch.strided and not value.is_nested:
            facts = [(size, f"{node.name}.size({axis})") for axis, size in enumerate(value.shape)]
            facts += [(stride, f"{node.name}.stride({axis})") for axis, stride in enumerate(value.stride())]
        else:
            return {}
        sources = {}
        for size, source in facts:
            if isinstance(size, torch.SymInt) and (symbol := size.node.expr).is_Symbol and symbol not in self._known:
                self._known[symbol] = Dim(symbol.name)
                sources[symbol.name] = source
        return sources

    def size(self, size: Any) -> Size:
        return size if isinstance(size, int) else self._translate(size.node.expr)

    def sizes(self, sizes: Iterable[Any]) -> tuple[Size, ...]:
        return tuple(map(self.size, sizes))

    def geometry(self, tensor: torch.Tensor) -> Geometry:
        return Geometry(self.sizes(tensor.shape), self.sizes(tensor.stride()))

    def offset(self, view: torch.Tensor, base: torch.Tensor) -> Size:
        """The base's own offset may be a symbol that nothing gives, so it cancels first."""
        return self.size(view.storage_offset() - base.storage_offset())

    def _translate(self, expression: Any) -> Size:
        if expression not in self._known:
            kind = type(expression).__name__
            if expression.is_Integer:
                size: Size = int(expression)
            elif kind in _FOLDS:
                size = functools.reduce(_FOLDS[kind], map(self._translate, expression.args))
            elif expression.is_Pow and expression.exp.is_Integer and expression.exp > 0:
                size = product([self._translate(expression.base)] * int(expression.exp))
            else:
                raise Unsupported(f"the size {expression} cannot be computed here")
            self._known[expression] = size
        return self._known[expression]


def product(sizes: Sequence[Size]) -> Size:
    total: Size = 1
    for size in sizes:
        total *= size
    return total
