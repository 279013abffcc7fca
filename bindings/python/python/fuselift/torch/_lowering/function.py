"""One of our graphs, while nodes are lowered into it."""

import operator
from collections.abc import Iterable
from typing import Any

import torch
from torch.fx import Node

from ..._native import Builder, Dim, Graph, Value
from .._nodes import DTYPES, NUMBERS, Unsupported, fake, is_plain, op_name, user_line
from .._sizes import Size, Symbols
from .op import LOWERINGS, Op, convert


class Function:
    def __init__(self, name: str, symbols: Symbols) -> None:
        self.builder = Builder(name)
        # The nodes that were read without having been lowered, in the order of the arguments.
        self.inputs: list[Node] = []
        self._symbols = symbols
        self._values: dict[Node, Any] = {}
        self._used_symbols: set[str] = set()
        self._bound_symbols: set[str] = set()

    def lower(self, node: Node) -> None:
        if node.target is operator.getitem:
            self._values[node] = self._values[node.args[0]][node.args[1]]
            return
        if (line := user_line(node)) is None:
            self.builder.set_node(node.name)
        else:
            self.builder.set_line(*line)
        lowered = LOWERINGS[op_name(node)](Op(self, node), *node.args, **node.kwargs)
        if isinstance(lowered, Value):
            self._values[node] = self._fit(lowered, fake(node)).named(node.name)
        else:
            self._values[node] = [
                None if result is None or value is None else self._fit(value, result)
                for value, result in zip(lowered, fake(node), strict=True)
            ]

    def finish(self, outputs: list[Node]) -> tuple[Graph, list[str]]:
        """The graph, and the symbols whose values it takes after the inputs."""
        for node in outputs:
            self.builder.output(node.name, self._values[node])
        unbound = sorted(self._used_symbols - self._bound_symbols)
        for symbol in unbound:
            self.builder.input(symbol, "bool", [Dim(symbol)])
        return self.builder.finish(), unbound

    def read(self, node: Node) -> Value:
        if node not in self._values:
            self._values[node] = self._input(node)
            self.inputs.append(node)
        value: Value = self._values[node]
        return value

    def sizes(self, sizes: Iterable[Any]) -> tuple[Size, ...]:
        translated = self._symbols.sizes(sizes)
        self._used_symbols.update(symbol for size in translated if isinstance(size, Dim) for symbol in size.symbols())
        return translated

    def is_dense(self, tensor: torch.Tensor) -> bool:
        return self._symbols.size(tensor.storage_offset()) == 0 and self._symbols.geometry(tensor).is_dense()

    def _input(self, node: Node) -> Value:
        value = fake(node)
        if isinstance(value, NUMBERS):
            return self.builder.input(node.name, "f64" if isinstance(value, float | torch.SymFloat) else "i64", [])
        if not is_plain(value):
            raise Unsupported(f"{node.name} is no plain tensor")
        shape = self.sizes(value.shape)
        self._bound_symbols.update(map(str, shape))
        return self.builder.input(node.name, DTYPES[value.dtype], shape)

    def _fit(self, value: Value, result: torch.Tensor) -> Value:
        """Rounds to the result's dtype, as each eager op does, and gives the sizes PyTorch's spelling."""
        return convert(value, DTYPES[result.dtype]).broadcast_to(self.sizes(result.shape))
