"""Turns an ATen graph into straight-line Python that calls our kernels and PyTorch's remaining ops."""

import logging
import operator
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node

from .._native import TorchKernel
from . import _runtime
from ._lowering import Function
from ._memory import Memory
from ._nodes import fake, is_python_arithmetic, only_reads, op_name
from ._roles import Role, Roles
from ._schedule import Kernel, schedule
from ._simplify import simplify
from ._sizes import product
from ._source import Source

logger = logging.getLogger("fuselift.torch")

# These write into memory that we give them, so it can be used again.
_PRODUCTS = ("mm", "addmm", "bmm")
# These are known to return new memory.
_MAKERS = ("convolution", "convolution_backward", "embedding_dense_backward")


def compile_graph(module: GraphModule, _example_inputs: Sequence[object]) -> Callable[[list[Any]], Any]:
    simplify(module.graph)
    source = _Writer(module).write()
    text, program = source.finish("program", "Arguments")
    logger.debug("%s", text)
    # AOTAutograd then passes a list, and the program can free each argument after its last use.
    program._boxed_call = True
    return program


def _has_new_memory(node: Node) -> bool:
    if node.target is not operator.getitem:
        return op_name(node) in _MAKERS
    whole = node.args[0]
    return op_name(whole) in _MAKERS and sum(user.args == node.args for user in whole.users) == 1


class _Writer:
    def __init__(self, module: GraphModule) -> None:
        self.module = module
        self.roles = Roles(module.graph)
        self.symbols = self.roles.symbols
        self.source = Source(_runtime.GLOBALS)
        self.steps = schedule(module.graph, self.roles)
        self.memory = Memory(self.source, self.symbols)

    def write(self) -> Source:
        self._receive()
        functions = {id(step): self._lower(step) for step in self.steps if isinstance(step, Kernel)}
        needs = [
            [*map(self.roles.root, functions[id(step)].inputs)] if isinstance(step, Kernel) else self.roles.needs(step)
            for step in self.steps
        ]
        last_uses = {root: position for position, roots in enumerate(needs) for root in roots}
        for position, step in enumerate(self.steps):
            dying = [root for root in needs[position] if last_uses[root] == position]
            if isinstance(step, Kernel):
                self._launch(step, functions[id(step)], dying)
            else:
                self._call(step)
                if not only_reads(step):
                    self.memory.give_up(needs[position])
            self.memory.release(dying)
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

    def _launch(self, kernel: Kernel, function: Function, dying: list[Node]) -> None:
        graph, sizes = function.finish(kernel.stored)
        compiled = TorchKernel(_runtime.host(), graph)
        arguments = [*map(self._text, function.inputs), *sizes]
        spare = {root for root, count in Counter(dying).items() if count == 1 and self.memory.owns(root)}
        donors = {position: node for position, node in enumerate(function.inputs) if self.roles.root(node) in spare}
        for output, node in enumerate(kernel.stored):
            if self.roles.of[node] is Role.WRITE:
                arguments.append(node.args[0].name)
                continue
            fitting = (at for at in donors if compiled.can_overwrite(at, output) and self._fills(donors[at], node))
            donor = donors.pop(next(fitting, -1), None)
            arguments.append(self.memory.allocate(node, donor and self.roles.root(donor)))
        name = self.source.constant(compiled, "Kernel")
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
        elif name in _PRODUCTS and self.memory.can_hold(node):
            self.source.run(
                f"torch.{name}({', '.join(arguments)}, out={self.memory.allocate(node)})", comment=f"aten {name}"
            )
            return
        elif node.op == "call_function":
            call = f"{self.source.constant(node.target, 'Op')}({', '.join(arguments)})"
        else:
            raise NotImplementedError(f"fuselift cannot run the node `{node.format_node()}`")
        self.source.assign([node.name], call, is_pure=is_python_arithmetic(node), comment=name and f"aten {name}")
        self._bind_symbols(node)
        if _has_new_memory(node):
            self.memory.adopt(node)

    def _fills(self, donor: Node, node: Node) -> bool:
        """Whether the donor is all of its root's memory, with each element where the node wants its own."""
        view, wanted, base = fake(donor), fake(node), fake(self.roles.root(donor))
        is_whole = product(self.symbols.sizes(view.shape)) == product(self.symbols.sizes(base.shape))
        return is_whole and view.dtype == wanted.dtype and self.symbols.geometry(view) == self.symbols.geometry(wanted)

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
        self.memory.check_strides(root)
        return f"View({root.name}, {geometry.shape}, {geometry.strides}, {offset})"
