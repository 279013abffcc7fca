//! A function's graphs and its units of work, numbered across branches and loops.

use fuselift_ir::{Graph, NodeId, Op};

use crate::check::nodes_behind;
use crate::compile::passes::{Part, Passes, Work};
use crate::fuse::{Group, Reason, is_routine, operands_in_memory};
use crate::kernel::{Bindings, Expr, Kernel};

pub struct Outline<'a> {
    /// The function, and then its subgraphs, each after the graph that holds it.
    pub scopes: Vec<Scope<'a>>,
    /// The kernels by their numbers, and then the callbacks by theirs.
    pub units: Vec<Unit<'a>>,
    pub first_callback: usize,
    /// For each node of all scopes, the units that compute it.
    pub computers: Vec<Vec<usize>>,
    pub passes: &'a Passes,
}

pub struct Scope<'a> {
    pub part: &'a Part,
    /// The graph before it was simplified.
    pub written: &'a Graph,
    /// The branch or the loop that holds it, and the operands that are its inputs.
    pub parent: Option<(Node, &'a [NodeId])>,
    pub role: &'static str,
    /// The number of its first node among those of all scopes.
    pub first_node: usize,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Node {
    pub scope: usize,
    pub id: NodeId,
}

#[derive(Clone, Copy)]
pub enum Step {
    Unit(usize),
    /// A branch, a loop or a read of sizes.
    Flow,
}

/// A fused kernel, a routine or a callback.
pub struct Unit<'a> {
    pub scope: usize,
    /// Its position in running order.
    pub order: usize,
    pub kind: Kind,
    pub fused: Option<Fused<'a>>,
    /// In the graph's order.
    pub nodes: Vec<NodeId>,
    /// Each value that it reads from memory, in the graph's order.
    pub loads: Vec<NodeId>,
    /// Each value that it leaves in memory, and for a fused kernel why.
    pub stores: Vec<(NodeId, Option<Reason>)>,
}

pub struct Fused<'a> {
    pub group: &'a Group,
    pub kernel: &'a Kernel,
    pub bindings: &'a Bindings,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Elementwise,
    Reduction,
    Product,
    Chain,
    Routine,
    Callback,
}

impl<'a> Outline<'a> {
    pub fn of(written: &'a Graph, passes: &'a Passes) -> Outline<'a> {
        let mut walk = Walk { passes, scopes: Vec::new(), units: Vec::new(), nodes: 0 };
        walk.visit(&passes.root, written, None, "function");
        let Walk { mut scopes, mut units, nodes, .. } = walk;
        // The plan numbers routines and callbacks in running order, and the sort is stable.
        units.sort_by_key(|(number, unit)| (unit.kind == Kind::Callback, unit.kind == Kind::Routine, *number));
        let units: Vec<Unit> = units.into_iter().map(|(_, unit)| unit).collect();
        let mut numbers = vec![0; units.len()];
        units.iter().enumerate().for_each(|(number, unit)| numbers[unit.order] = number);
        for step in scopes.iter_mut().flat_map(|scope| &mut scope.steps) {
            if let Step::Unit(order) = *step {
                *step = Step::Unit(numbers[order]);
            }
        }
        let mut computers = vec![Vec::new(); nodes];
        for (number, unit) in units.iter().enumerate() {
            unit.nodes.iter().for_each(|node| computers[scopes[unit.scope].first_node + node.index()].push(number));
        }
        let first_callback = units.partition_point(|unit| unit.kind != Kind::Callback);
        Outline { scopes, units, first_callback, computers, passes }
    }

    pub fn graph(&self, scope: usize) -> &'a Graph {
        &self.scopes[scope].part.graph
    }

    /// Its position among the nodes of all scopes.
    pub fn number(&self, scope: usize, node: NodeId) -> usize {
        self.scopes[scope].first_node + node.index()
    }

    /// What a subgraph's input is on the first trip, through any number of subgraphs.
    pub fn outside(&self, mut node: Node) -> Node {
        while let Op::Input(position) = self.graph(node.scope).op(node.id)
            && let Some((holder, inputs)) = self.scopes[node.scope].parent
        {
            node = Node { scope: holder.scope, id: inputs[*position] };
        }
        node
    }
}

struct Walk<'a> {
    passes: &'a Passes,
    scopes: Vec<Scope<'a>>,
    /// In running order, each fused kernel with its number.
    units: Vec<(Option<usize>, Unit<'a>)>,
    nodes: usize,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, part: &'a Part, written: &'a Graph, parent: Option<(Node, &'a [NodeId])>, role: &'static str) {
        let (scope, graph) = (self.scopes.len(), &part.graph);
        self.scopes.push(Scope { part, written, parent, role, first_node: self.nodes, steps: Vec::new() });
        self.nodes += graph.len();
        for work in part.in_running_order() {
            let order = self.units.len();
            let unit = match work {
                Work::Kernel(group) => {
                    let number = part.first_kernel + group;
                    (Some(number), Unit::fused(part, group, &self.passes.kernels[number], scope, order))
                }
                Work::Node(node) if is_routine(graph.op(node)) || matches!(graph.op(node), Op::Opaque(_)) => {
                    (None, Unit::apart(graph, node, scope, order))
                }
                Work::Node(node) => {
                    self.scopes[scope].steps.push(Step::Flow);
                    self.visit_subgraphs(part, Node { scope, id: node });
                    continue;
                }
            };
            self.scopes[scope].steps.push(Step::Unit(order));
            self.units.push(unit);
        }
    }

    fn visit_subgraphs(&mut self, part: &'a Part, holder: Node) {
        let roles: &[_] = if let Op::Loop(_) = part.graph.op(holder.id) { &["body"] } else { &["then", "else"] };
        let mut operands = part.graph.operands(holder.id);
        let inner = part.inner.get(&holder.id).into_iter().flatten();
        for ((inner, written), role) in inner.zip(part.graph.op(holder.id).subgraphs()).zip(roles) {
            let (inputs, rest) = operands.split_at(inner.graph.signature().inputs.len());
            self.visit(inner, written, Some((holder, inputs)), role);
            operands = rest;
        }
    }
}

impl<'a> Unit<'a> {
    fn fused(part: &'a Part, number: usize, kernel: &'a Kernel, scope: usize, order: usize) -> Unit<'a> {
        let group = &part.fusion.groups[number];
        let roots = || group.parts().flat_map(|own| own.roots.iter().map(|root| root.node));
        let mut loads = sorted(group.parts().flat_map(|own| loads_of(part, own)));
        loads.retain(|&node| group.earlier.iter().all(|earlier| earlier.roots[0].node != node));
        let reduces = |id| matches!(kernel.exprs.get(id), Expr::Reduce(..));
        Unit {
            scope,
            order,
            kind: match () {
                _ if !group.earlier.is_empty() => Kind::Chain,
                _ if kernel.has_contraction() => Kind::Product,
                _ if kernel.nest.live(&kernel.exprs).into_iter().any(reduces) => Kind::Reduction,
                _ => Kind::Elementwise,
            },
            fused: Some(Fused { group, kernel, bindings: &part.bindings[number] }),
            nodes: sorted(group.parts().flat_map(|own| own.members.iter().copied()).chain(roots())),
            loads,
            stores: group.roots.iter().map(|root| (root.node, Some(root.reason))).collect(),
        }
    }

    fn apart(graph: &Graph, node: NodeId, scope: usize, order: usize) -> Unit<'a> {
        let is_callback = !is_routine(graph.op(node));
        let stored = if is_callback { sorted(graph.users(node)) } else { vec![node] };
        Unit {
            scope,
            order,
            kind: if is_callback { Kind::Callback } else { Kind::Routine },
            fused: None,
            nodes: vec![node],
            loads: sorted(operands_in_memory(graph, node)),
            stores: stored.into_iter().map(|node| (node, None)).collect(),
        }
    }

    /// Its loads, and then its stores.
    pub fn tensors(&self) -> impl Iterator<Item = NodeId> {
        self.loads.iter().copied().chain(self.stores.iter().map(|&(node, _)| node))
    }

    pub fn multiplies(&self) -> bool {
        matches!(self.kind, Kind::Product | Kind::Chain)
    }
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Kind::Elementwise => "elementwise",
            Kind::Reduction => "reduction",
            Kind::Product => "product",
            Kind::Chain => "chain",
            Kind::Routine => "routine",
            Kind::Callback => "callback",
        }
    }
}

fn loads_of(part: &Part, group: &Group) -> Vec<NodeId> {
    let roots = Vec::from_iter(group.roots.iter().map(|root| root.node));
    nodes_behind(&part.graph, &roots, |node| part.fusion.is_in_memory_for(&part.graph, node, group)).0
}

fn sorted(nodes: impl Iterator<Item = NodeId>) -> Vec<NodeId> {
    let mut nodes: Vec<NodeId> = nodes.collect();
    nodes.sort_unstable();
    nodes.dedup();
    nodes
}
