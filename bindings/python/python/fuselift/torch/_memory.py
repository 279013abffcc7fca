"""Allocates a program's tensors, in the memory of dead ones where it can: that is still mapped and cached."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch.fx import Node

from ._nodes import fake
from ._sizes import Size, Symbols, product
from ._source import Source


class Memory:
    def __init__(self, source: Source, symbols: Symbols) -> None:
        self._source = source
        self._symbols = symbols
        # The live tensors that nothing outside the program can refer to.
        self._owned: set[Node] = set()
        self._free: dict[tuple[torch.dtype, Size], list[Node]] = defaultdict(list)

    def allocate(self, node: Node) -> None:
        geometry = self._symbols.geometry(fake(node))
        layout = f"{geometry.shape}, {geometry.strides}"
        if not (free := self._free[self._kind(node)]):
            memory = f"Empty({layout}, {fake(node).dtype})"
        elif self._symbols.geometry(fake(dead := free.pop())) == geometry:
            memory = dead.name
        else:
            memory = f"View({dead.name}, {layout}, 0)"
        self._source.assign([node.name], memory)
        self._owned.add(node)

    def give_up(self, nodes: Iterable[Node]) -> None:
        """These may be aliased from now on."""
        self._owned.difference_update(nodes)

    def release(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if node in self._owned:
                self._owned.remove(node)
                self._free[self._kind(node)].append(node)

    def _kind(self, node: Node) -> tuple[torch.dtype, Size]:
        return fake(node).dtype, product(self._symbols.sizes(fake(node).shape))
