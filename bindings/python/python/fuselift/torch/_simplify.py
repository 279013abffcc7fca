"""Rewrites of an ATen graph that save whole passes over memory, which no single kernel could see."""

import operator

import torch
from torch.fx import Graph, Node

from ._lowering import LOWERINGS, VIEWS
from ._nodes import fake, is_plain, may_mutate, only_reads, op_name

_IN_PLACE = {
    "index_put": torch.ops.aten.index_put_.default,
    "index_copy": torch.ops.aten.index_copy_.default,
}
_PASTES = ("copy", "copy_", "slice_scatter", "select_scatter")


def simplify(graph: Graph) -> None:
    exposed = _exposed(graph)
    _share_equal_values(graph, exposed)
    _update_inputs_in_place(graph, exposed)
    _close_gaps(graph)
    _split_off_biases(graph)


def _exposed(graph: Graph) -> set[Node]:
    """The nodes whose memory may reach the caller or be written, so that each needs its own."""
    exposed: set[Node] = set()
    for node in reversed(graph.nodes):
        if op_name(node) == "copy_":
            exposed.add(node.args[0])
        elif op_name(node) in VIEWS or node.target is operator.getitem:
            exposed.update(node.all_input_nodes if node in exposed else ())
        elif not only_reads(node):
            exposed.update(node.all_input_nodes)
    return exposed


def _share_equal_values(graph: Graph, exposed: set[Node]) -> None:
    """Drops repeats, as of an attention mask in each layer, and copies, as of dropout outside training."""
    can_drop_copies = not any(map(may_mutate, graph.nodes))
    earlier: dict[tuple[str, str], Node] = {}
    for node in list(graph.nodes):
        name = op_name(node)
        if may_mutate(node):
            break
        if name not in LOWERINGS or "unbacked_bindings" in node.meta:
            continue
        # As text, 1, 1.0 and True differ.
        equal = earlier.setdefault((name, repr((node.args, node.kwargs))), node)
        if name == "clone" and can_drop_copies and _lie_alike(fake(node), fake(node.args[0])):
            equal = node.args[0]
        if equal is not node and node not in exposed:
            node.replace_all_uses_with(equal)
            graph.erase_node(node)


def _lie_alike(a: torch.Tensor, b: torch.Tensor) -> bool:
    # Comparing symbolic sizes themselves would add guards.
    return (
        is_plain(a) and is_plain(b) and str((a.stride(), a.storage_offset())) == str((b.stride(), b.storage_offset()))
    )


def _update_inputs_in_place(graph: Graph, exposed: set[Node]) -> None:
    """Tracing turns `cache[i] = x` into two copies of the whole cache."""
    for copy in graph.find_nodes(op="call_function", target=torch.ops.aten.copy_.default):
        target, update = copy.args[:2]
        if op_name(update) not in _IN_PLACE or update in exposed or update.args[0] is not target:
            continue
        is_read_once = set(target.users) == {copy, update} and target not in update.args[1:]
        if target.op == "placeholder" and is_read_once and _lie_alike(fake(target), fake(update)):
            update.target = _IN_PLACE[op_name(update)]
            copy.replace_all_uses_with(target)
            graph.erase_node(copy)


def _close_gaps(graph: Graph) -> None:
    """The new value of `x[:, 1]` has the strides of that view, which nobody sees if it is only pasted back."""
    for node in graph.nodes:
        if op_name(node) in (*_PASTES, "fill.Scalar", "fill.Tensor", "zero") and not may_mutate(node):
            is_pasted = all(op_name(user) in _PASTES and user.args[0] is not node for user in node.users)
            if is_pasted and is_plain(fake(node)):
                node.meta["val"] = fake(node).new_empty(fake(node).shape)


def _split_off_biases(graph: Graph) -> None:
    """`addmm` starts with a pass that copies the bias, where a kernel that follows could add it for nothing."""
    computed = LOWERINGS.keys() - VIEWS
    only_feeds_kernels: set[Node] = set()
    for node in reversed(graph.nodes):
        if all(user in only_feeds_kernels or op_name(user) in computed for user in node.users):
            if op_name(node) in VIEWS or node.target is operator.getitem:
                only_feeds_kernels.add(node)
            elif op_name(node) == "addmm" and not node.kwargs and is_plain(fake(node)):
                _split_off_bias(graph, node)


def _split_off_bias(graph: Graph, product: Node) -> None:
    bias, last = product.args[0], product
    # A half would be rounded twice.
    if fake(product).dtype not in (torch.float32, torch.float64) or fake(bias).dim() != 1:
        return
    # After the view that restores the batch axes, the kernel has one shape throughout, and can work in place.
    if [op_name(user) for user in product.users] == ["view"]:
        [view] = product.users
        last = view if str(fake(view).shape[-1:]) == str(fake(product).shape[-1:]) else product
    product.target, product.args = torch.ops.aten.mm.default, product.args[1:]
    with graph.inserting_after(last):
        total = graph.call_function(torch.ops.aten.add.Tensor, (last, bias))
    total.meta["val"] = fake(last)
    last.replace_all_uses_with(total, lambda user: user is not total)
