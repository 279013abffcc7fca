"""Groups the nodes that we compute into kernels, between the calls that stay in PyTorch.

The calls keep their order, and with it their side effects and random numbers. Each node of ours gets
a slot: the number of calls that run before it. The nodes of one slot are one kernel, and no node has
a later slot than its users, so no cycle can form. A node runs as late as it can, to be fused with
what follows. One that only the caller wants runs as early as it can, while its operands are at hand.
"""

import operator
from collections import defaultdict
from dataclasses import dataclass, field

from torch.fx import Graph, Node

from ._nodes import may_mutate, op_name
from ._roles import COMPUTED, Role, Roles


@dataclass
class Kernel:
    """Its nodes in order, and those of them that it stores."""

    nodes: list[Node] = field(default_factory=list)
    stored: list[Node] = field(default_factory=list)


def schedule(graph: Graph, roles: Roles) -> list[Node | Kernel]:
    calls = [node for node in graph.nodes if roles.of[node] is Role.CALLED]
    slots = _slots(graph, roles, calls)
    stored = {root for call in calls for root in roles.needs(call)}
    members: dict[int, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        if node in slots:
            members[slots[node]].append(node)
            stored.update(root for root in _fused_needs(node, roles) if slots[root] != slots[node])

    positions = {node: position for position, node in enumerate(graph.nodes)}
    steps: list[Node | Kernel] = []
    for slot, call in enumerate(calls):
        if nodes := members.get(slot):
            outputs = [node for node in nodes if node in stored or roles.of[node] is Role.WRITE]
            steps.append(Kernel(sorted(_with_repeated(nodes, roles), key=positions.__getitem__), outputs))
        steps.append(call)
    return steps


def _slots(graph: Graph, roles: Roles, calls: list[Node]) -> dict[Node, int]:
    """A node that nothing uses gets none."""
    last = len(calls) - 1
    wanted: dict[Node, int] = {}
    for slot, call in reversed(list(enumerate(calls[:last]))):
        wanted.update((root, slot) for root in roles.needs(call) if roles.of[root] in COMPUTED)
    deadlines = _as_late_as_possible(graph, roles, calls, wanted)

    earliest = _as_early_as_possible(graph, roles, deadlines)
    outputs = [root for root in roles.needs(calls[last]) if roles.of[root] in COMPUTED]
    for root in outputs:
        wanted.setdefault(root, last)
    live = _as_late_as_possible(graph, roles, calls, wanted)
    has_fused_user = {root for node in live for root in _fused_needs(node, roles)}
    for root in outputs:
        if root not in has_fused_user and root not in deadlines:
            wanted[root] = earliest[root]

    slots = _as_late_as_possible(graph, roles, calls, wanted)
    for node in slots:
        if node.target is operator.getitem:
            slots[node] = slots[node.args[0]]
    return slots


def _as_late_as_possible(graph: Graph, roles: Roles, calls: list[Node], wanted: dict[Node, int]) -> dict[Node, int]:
    """The slots of the wanted nodes, of the writes, and of all that those need."""
    slots, next_call, next_mutation = dict(wanted), len(calls), len(calls)
    for node in reversed(graph.nodes):
        if roles.of[node] is Role.CALLED:
            next_call -= 1
            next_mutation = next_call if may_mutate(node) else next_mutation
        elif node in slots or roles.of[node] is Role.WRITE:
            slot = slots[node] = min(slots.get(node, next_call), next_mutation)
            for root in _fused_needs(node, roles):
                slots[root] = min(slots.get(root, slot), slot)
    return slots


def _as_early_as_possible(graph: Graph, roles: Roles, deadlines: dict[Node, int]) -> dict[Node, int]:
    """The first slot in which each node is there, if those with deadlines wait for them."""
    earliest: dict[Node, int] = {}
    calls = fence = 0
    for node in graph.nodes:
        if roles.of[node] is Role.CALLED:
            calls += 1
            earliest[node] = calls
            if may_mutate(node) or node in roles.bindings or "assert" in op_name(node):
                fence = calls
        elif node in deadlines and roles.of[node] is Role.FUSED:
            earliest[node] = deadlines[node]
        elif roles.of[node] in COMPUTED:
            earliest[node] = max([fence, *(earliest.get(root, 0) for root in roles.needs(node))])
    return earliest


def _fused_needs(node: Node, roles: Roles) -> list[Node]:
    return [root for root in roles.needs(node) if roles.of[root] is Role.FUSED]


def _with_repeated(nodes: list[Node], roles: Roles) -> set[Node]:
    """Adds the generated nodes and the views that these use, unless those are views of memory."""
    found, pending = set(nodes), list(nodes)
    while pending:
        for operand in roles.reads[pending.pop()]:
            root = roles.root(operand)
            if operand not in found and (root in found or roles.of[root] is Role.GENERATED):
                found.add(operand)
                pending.append(operand)
    return found
