"""Turns an ATen graph into straight-line Python that calls our kernels and PyTorch's remaining ops."""

import logging
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node

from .._native import TorchKernel
from . import _runtime
from ._lowering import Function
from ._memory import Memory
from ._nodes import Unsupported, fake, is_plain, is_python_arithmetic, only_reads, op_name
from ._roles import Role, Roles
from ._schedule import Kernel, schedule
from ._simplify import simplify
from ._source import Source

logger = logging.getLogger("fuselift.torch")

# These write into memory that we give them, so it can be used again.
_PRODUCTS = ("mm", "addmm", "bmm")


def compile_graph(module: GraphModule, _example_inputs: Sequence[object]) -> Callable[[list[Any]], Any]:
    simplify(module.graph)
    source = _Writer(module).write()
    text, program = source.finish("program", "Arguments")
    logger.debug("%s", text)
    # AOTAutograd then passes a list, and the program can free each argument after its last use.
    program._boxed_call = True
    return program


class _Writer:
    def __init__(self, module: GraphModule) -> None:
        self.module = module
        self.roles = Roles(module.graph)
        self.symbols = self.roles.symbols
        self.source = Source(_runtime.GLOBALS)
        self.steps = schedule(module.graph, self.roles)
        self.memory = Memory(self.source, self.symbols)
        # The roots whose strides are known to be those of their fakes.
        self.trusted: set[Node] = set()

    def write(self) -> Source:
        self._receive()
        functions = {id(step): self._lower(step) for step in self.steps if isinstance(step, Kernel)}
        needs = [
            [*map(self.roles.root, functions[id(step)].inputs)] if isinstance(step, Kernel) else self.roles.needs(step)
            for step in self.steps
        ]
        last_uses = {root: position for position, roots in enumerate(needs) for root in roots}
        for position, step in enumerate(self.steps):
            if isinstance(step, Kernel):
                self._launch(step, functions[id(step)])
            else:
                self._call(step)
                if not only_reads(step):
                    self.memory.give_up(needs[position])
            self.memory.release(root for root in needs[position] if last_uses[root] == position)
        return self.source

    def _receive(self) -> None:
        inputs = self.module.graph.find_nodes(op="placeholder")
        self.source.assign([node.name for node in inputs], "Arguments", unpacks=True)
        self.source.run("Arguments.clear()")
        self.source.assign(["Threads"], "torch.get_num_threads()", is_pure=True)
        for node in self.module.graph.nodes:
            if node.op == "get_attr":
                attribute = self.source.constant(operator.attrgetter(node.target)(self.module), "Attribute")
                self.source.assign([node.name], attribute, is_pure=True)
            elif node.op == "placeholder" and node.name.startswith("tangents"):
                self.source.assign([node.name], f"Materialize({node.name})", is_pure=True)
            if self.roles.of[node] is Role.GIVEN:
                self._bind_symbols(node)

    def _bind_symbols(self, node: Node) -> None:
        for symbol, reading in self.roles.bindings.get(node, {}).items():
            self.source.assign([symbol], reading, is_pure=True)

    def _lower(self, kernel: Kernel) -> Function:
        function = Function("fused", self.symbols)
        for node in kernel.nodes:
            function.lower(node)
        return function

    def _launch(self, kernel: Kernel, function: Function) -> None:
        graph, sizes = function.finish(kernel.stored)
        arguments = [*map(self._text, function.inputs), *sizes]
        for node in kernel.stored:
            arguments.append(node.args[0].name if self.roles.of[node] is Role.WRITE else self._allocate(node))
        name = self.source.constant(TorchKernel(_runtime.host(), graph), "Kernel")
        ops = [op_name(node) for node in kernel.nodes if self.roles.of[node] is not Role.VIEW]
        self.source.run(f"{name}(Threads, {', '.join(arguments)})", comment=" ".join(filter(None, ops)))

    def _call(self, node: Node) -> None:
        if node.op == "output":
            self.source.run(f"return {self._text(node.args[0], is_output=True)}")
            return
        arguments = [*map(self._text, node.args), *(f"{key}={self._text(value)}" for key, value in node.kwargs.items())]
        name = op_name(node)
        if node.target is operator.getitem:
            call = "{}[{}]".format(*arguments)
        elif name in _PRODUCTS and self._can_allocate(node):
            self.source.run(f"torch.{name}({', '.join(arguments)}, out={self._allocate(node)})", comment=f"aten {name}")
            return
        elif node.op == "call_function":
            call = f"{self.source.constant(node.target, 'Op')}({', '.join(arguments)})"
        else:
            raise NotImplementedError(f"fuselift cannot run the node `{node.format_node()}`")
        self.source.assign([node.name], call, is_pure=is_python_arithmetic(node), comment=name and f"aten {name}")
        self._bind_symbols(node)

    def _can_allocate(self, node: Node) -> bool:
        try:
            return is_plain(fake(node)) and self.symbols.geometry(fake(node)).is_dense()
        except Unsupported:
            return False

    def _allocate(self, node: Node) -> str:
        self.memory.allocate(node)
        self.trusted.add(node)
        return node.name

    def _text(self, argument: object, is_output: bool = False) -> str:
        """The Python for an argument. It may write lines that have to come first."""
        if isinstance(argument, Node):
            match self.roles.of[argument]:
                case Role.SIZE:
                    return f"({self.symbols.size(fake(argument))})"
                case Role.VIEW:
                    return self._view(fake(argument), self.roles.root(argument), is_output)
            return str(argument.name)
        if isinstance(argument, list | tuple):
            items = "".join(f"{self._text(item, is_output)}, " for item in argument)
            return f"[{items.removesuffix(', ')}]" if isinstance(argument, list) else f"({items.rstrip()})"
        if isinstance(argument, dict):
            return "{" + ", ".join(f"{self._text(key)}: {self._text(item)}" for key, item in argument.items()) + "}"
        if argument is None or type(argument) in (bool, int):
            return repr(argument)
        return self.source.constant(argument, "Constant")

    def _view(self, view: torch.Tensor | list[torch.Tensor], root: Node, is_output: bool) -> str:
        """A whole chain of views is one step from the root."""
        if not isinstance(view, torch.Tensor):
            return f"[{', '.join(self._view(part, root, is_output) for part in view)}]"
        geometry, base = self.symbols.geometry(view), self.symbols.geometry(fake(root))
        offset = self.symbols.offset(view, fake(root))
        if geometry == base and offset == 0 and not is_output:
            return str(root.name)
        if root not in self.trusted:
            self.trusted.add(root)
            is_foreseen = f"{root.name}.stride() == {base.strides} and {root.name}.shape == {base.shape}"
            restrided = f"Restride({root.name}, {base.shape}, {base.strides})"
            self.source.assign([root.name], f"{root.name} if {is_foreseen} else {restrided}")
        return f"View({root.name}, {geometry.shape}, {geometry.strides}, {offset})"
