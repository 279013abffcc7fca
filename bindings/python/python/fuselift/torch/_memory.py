"""Allocates a program's tensors, in the memory of dead ones where it can: that is still mapped and cached."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch.fx import Node

from ._nodes import Unsupported, fake, is_plain
from ._sizes import Size, Symbols, product
from ._source import Source


class Memory:
    def __init__(self, source: Source, symbols: Symbols) -> None:
        self._source = source
        self._symbols = symbols
        # The live tensors that nothing outside the program can refer to.
        self._owned: set[Node] = set()
        self._free: dict[tuple[torch.dtype, Size], list[Node]] = defaultdict(list)
        # The tensors whose strides are known to be those of their fakes.
        self._checked: set[Node] = set()

    def can_hold(self, node: Node) -> bool:
        try:
            return is_plain(fake(node)) and self._symbols.geometry(fake(node)).is_dense()
        except Unsupported:
            return False

    def allocate(self, node: Node, donor: Node | None = None) -> str:
        """A donor is an owned tensor of the same size, which the next step reads for the last time."""
        geometry, free = self._symbols.geometry(fake(node)), self._free[self._kind(node)]
        layout = f"{geometry.shape}, {geometry.strides}"
        if donor is None and not free:
            memory = f"Empty({layout}, {fake(node).dtype})"
        else:
            donor = donor or free.pop()
            self._owned.discard(donor)
            memory = (
                donor.name if self._symbols.geometry(fake(donor)) == geometry else f"View({donor.name}, {layout}, 0)"
            )
        self._source.assign([node.name], memory)
        self._owned.add(node)
        self._checked.add(node)
        return str(node.name)

    def adopt(self, node: Node) -> None:
        """Takes on memory that PyTorch has allocated."""
        if self.can_hold(node):
            self.check_strides(node)
            self._owned.add(node)

    def owns(self, node: Node) -> bool:
        return node in self._owned

    def check_strides(self, node: Node) -> None:
        """Has the program make sure that the tensor lies as its fake does, before it relies on that."""
        if node not in self._checked:
            self._checked.add(node)
            name, (shape, strides) = node.name, self._symbols.geometry(fake(node))
            is_foreseen = f"{name}.stride() == {strides} and {name}.shape == {shape}"
            self._source.assign([name], f"{name} if {is_foreseen} else Restride({name}, {shape}, {strides})")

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
