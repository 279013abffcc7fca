//! When the symbols that a graph's own nodes bind get their values.

use rustc_hash::FxHashMap;

use crate::{Constraint, Dim, Graph, NodeId, Symbol};

/// The node that binds each such symbol.
#[doc(hidden)]
#[derive(Default)]
pub struct Binders(FxHashMap<Symbol, NodeId>);

impl Binders {
    /// Those of the graph itself, not of its subgraphs.
    pub fn of(graph: &Graph) -> Binders {
        let bound_by = |node| graph.op(node).binds().iter().map(move |symbol| (symbol.clone(), node));
        Binders(graph.nodes().flat_map(bound_by).collect())
    }

    /// Makes a further symbol wait for a node.
    pub fn add(&mut self, symbol: Symbol, node: NodeId) {
        self.0.insert(symbol, node);
    }

    /// The node after which all these sizes are known; `None` if they are known from the start.
    pub fn last<'a>(&self, sizes: impl IntoIterator<Item = &'a Dim>) -> Option<NodeId> {
        let mut last = None;
        for size in sizes.into_iter().filter(|_| !self.0.is_empty()) {
            size.for_each_symbol(|symbol| last = last.max(self.0.get(symbol).copied()));
        }
        last
    }

    /// The constraints, by the node after which each is checked.
    pub fn due<'a>(&self, constraints: &'a [Constraint]) -> FxHashMap<Option<NodeId>, Vec<&'a Constraint>> {
        let mut due: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for constraint in constraints {
            due.entry(self.last([&constraint.left, &constraint.right])).or_default().push(constraint);
        }
        due
    }
}

impl Graph {
    /// Puts the constraints in the order in which they can be checked.
    pub(crate) fn order_constraints(&mut self) {
        let binders = Binders::of(self);
        if !binders.0.is_empty() {
            self.signature_mut().constraints.sort_by_cached_key(|given| binders.last([&given.left, &given.right]));
        }
    }
}
