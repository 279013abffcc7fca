"""Decides for each node who computes it."""

import enum
import operator

import torch
from torch.fx import Graph, Node

from ._lowering import LOOKUPS, LOWERINGS, VIEWS, Function
from ._nodes import Unsupported, fake, is_plain, op_name, results
from ._sizes import Symbols


class Role(enum.Enum):
    GIVEN = enum.auto()  # An input or an attribute.
    CALLED = enum.auto()  # PyTorch or Python runs it. So is the output node.
    FUSED = enum.auto()  # One kernel computes it.
    GENERATED = enum.auto()  # It reads no tensor, so each kernel that wants it computes it.
    WRITE = enum.auto()  # A kernel writes an input's new value.
    VIEW = enum.auto()  # Indexing inside its root's kernel, and elsewhere a view of the root's memory.
    SIZE = enum.auto()  # An expression of symbols, which needs no tensor.


COMPUTED = (Role.FUSED, Role.GENERATED, Role.WRITE)


class Roles:
    def __init__(self, graph: Graph) -> None:
        self.symbols = Symbols()
        self.of: dict[Node, Role] = {}
        # The symbols that each node gives, with the Python that reads them.
        self.bindings: dict[Node, dict[str, str]] = {}
        # For the nodes that we can lower, the operands whose values they need, not only their shapes.
        self.reads: dict[Node, list[Node]] = {}
        self._roots: dict[Node, Node] = {}
        self._writes = _final_writes(graph)
        for node in graph.nodes:
            role = self.of[node] = self._choose(node)
            if role in (Role.GIVEN, Role.CALLED) and (bindings := self.symbols.bind(node)):
                self.bindings[node] = bindings

    def root(self, node: Node) -> Node:
        """The node that has the memory."""
        return self._roots.get(node, node)

    def needs(self, node: Node) -> list[Node]:
        """The roots that must exist before a computed or called node."""
        operands = node.all_input_nodes if self.of[node] is Role.CALLED else self.reads[node]
        return [self.root(operand) for operand in operands if self.of[operand] is not Role.SIZE]

    def _choose(self, node: Node) -> Role:
        if node.op in ("placeholder", "get_attr"):
            return Role.GIVEN
        if node.op != "call_function" or node.meta.get("unbacked_bindings"):
            return Role.CALLED
        try:
            return self._claim(node)
        except (Unsupported, ValueError, OverflowError):
            # The builder has refused a dtype, a rank or a number.
            return Role.CALLED

    def _claim(self, node: Node) -> Role:
        name = op_name(node)
        source = self.of.get(node.args[0]) if node.args and isinstance(node.args[0], Node) else None
        if name in VIEWS or (node.target is operator.getitem and source is Role.VIEW):
            return self._claim_view(node)
        if node.target is operator.getitem and source is Role.FUSED:
            self.reads[node] = [node.args[0]]
            return Role.FUSED
        if name.startswith(("sym_size", "sym_stride", "sym_numel")) and source in (*COMPUTED, Role.VIEW):
            self.symbols.size(fake(node))
            return Role.SIZE
        if node in self._writes and self.of[self.root(node.args[1])] in COMPUTED:
            if self.symbols.geometry(fake(node.args[0])).is_dense() and not node.users:
                self._rehearse(node)
                return Role.WRITE
        elif name in LOWERINGS and name != "copy_":
            self._rehearse(node)
            reads_tensors = any(isinstance(fake(operand), torch.Tensor) for operand in self.reads[node])
            return Role.FUSED if reads_tensors else Role.GENERATED
        return Role.CALLED

    def _claim_view(self, node: Node) -> Role:
        root = self.root(node.args[0])
        if not all(map(is_plain, [fake(root), *results(node)])):
            return Role.CALLED
        self.symbols.geometry(fake(root))
        for view in results(node):
            self.symbols.geometry(view)
            self.symbols.offset(view, fake(root))
        if node.target is operator.getitem:
            self.reads[node] = [node.args[0]]
        elif self.of[root] in COMPUTED:
            self._rehearse(node)
        self._roots[node] = root
        return Role.VIEW

    def _rehearse(self, node: Node) -> None:
        """Lowers the node alone, which raises if we cannot."""
        is_taken_apart = all(user.target is operator.getitem for user in node.users)
        if isinstance(fake(node), list | tuple) and not is_taken_apart:
            raise Unsupported("the results are used as one value")
        for result in results(node):
            if result is not None and not is_plain(result):
                raise Unsupported("a result is no plain tensor")
            if result is not None:
                self.symbols.geometry(result)
        function = Function(node.name, self.symbols)
        function.lower(node)
        self.reads[node] = list(function.inputs)


def _final_writes(graph: Graph) -> set[Node]:
    """The copies to inputs that end the graph, unless a bad index could leave them half done."""
    writes: set[Node] = set()
    for node in reversed(graph.nodes):
        if op_name(node) == "copy_" and node.args[0].op == "placeholder":
            writes.add(node)
        elif node.op != "output":
            break
    return set() if writes and any(op_name(node) in LOOKUPS for node in graph.nodes) else writes
