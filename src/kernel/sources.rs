//! The graph's nodes behind each expression. Only a kernel that is built for a dump keeps them, and
//! they are no part of its equality. For any other, all of this does nothing.

use fuselift_ir::NodeId;
use rustc_hash::FxHashMap;

use super::{Expr, ExprId, Expressions, Memory, Place};
use crate::lines::merge;

#[derive(Clone, Debug, Default)]
pub(super) struct Sources {
    /// By expression. One that hash-consing has shared has the nodes of all that asked for it.
    exprs: Vec<Vec<NodeId>>,
    /// What is stored in each tensor.
    stored: FxHashMap<Memory, Vec<NodeId>>,
}

impl Sources {
    fn of(&self, id: ExprId) -> &[NodeId] {
        self.exprs.get(id.index()).map_or(&[], Vec::as_slice)
    }

    fn entry(&mut self, index: usize) -> &mut Vec<NodeId> {
        self.exprs.resize_with(self.exprs.len().max(index + 1), Vec::new);
        &mut self.exprs[index]
    }

    /// For the same expressions under new handles.
    pub(super) fn moved(&self, moves: &FxHashMap<ExprId, ExprId>) -> Sources {
        let mut moved = Sources { exprs: Vec::new(), stored: self.stored.clone() };
        moves.iter().for_each(|(&old, new)| merge(moved.entry(new.index()), self.of(old)));
        moved
    }
}

impl Expressions {
    pub fn nodes_of(&self, id: ExprId) -> &[NodeId] {
        self.sources.as_ref().map_or(&[], |sources| sources.of(id))
    }

    /// A store to a tensor belongs to that tensor's node, and one to scratch to the value.
    pub fn nodes_of_store(&self, place: &Place, value: ExprId) -> &[NodeId] {
        let Some(sources) = &self.sources else { return &[] };
        sources.stored.get(&place.memory).map_or_else(|| sources.of(value), Vec::as_slice)
    }

    /// What `make` returns. That and the expressions that it adds have the sources of `original`.
    #[inline]
    pub fn in_place_of(&mut self, original: ExprId, make: impl FnOnce(&mut Expressions) -> ExprId) -> ExprId {
        let first = self.count();
        let made = make(self);
        self.inherit(original, first, made);
        made
    }

    /// As [`in_place_of`](Self::in_place_of), for what has been added since the [count](Self::count) was `first`.
    #[inline]
    pub fn inherit(&mut self, original: ExprId, first: usize, made: ExprId) {
        if let Some(sources) = &self.sources {
            let nodes = sources.of(original).to_vec();
            self.attribute(&nodes, first, made);
        }
    }

    /// The load of a copy of `original`.
    pub fn load_copy(&mut self, original: ExprId, place: Place) -> ExprId {
        self.in_place_of(original, |exprs| exprs.load(place, exprs.dtype(original)))
    }

    /// Gives nodes to `made`, and to each expression from number `first` on that has none.
    pub(super) fn attribute(&mut self, nodes: &[NodeId], first: usize, made: ExprId) {
        let count = self.count();
        let Some(sources) = &mut self.sources else { return };
        for index in first..count {
            if sources.entry(index).is_empty() {
                merge(sources.entry(index), nodes);
            }
        }
        merge(sources.entry(made.index()), nodes);
    }

    /// A view computes nothing. It belongs to the indices that `value` reads at.
    pub(super) fn attribute_view(&mut self, view: NodeId, value: ExprId) {
        if self.sources.is_none() {
            return;
        }
        let has_own_indices = |id| matches!(self.get(id), Expr::Load { .. } | Expr::Reduce(..));
        for id in self.reachable([value], has_own_indices) {
            if matches!(self.get(id), Expr::Load { .. } | Expr::Index(_)) {
                self.attribute(&[view], self.count(), id);
            }
        }
    }

    pub(super) fn attribute_stores(&mut self, node: NodeId, memory: Memory) {
        if let Some(sources) = &mut self.sources {
            merge(sources.stored.entry(memory).or_default(), &[node]);
        }
    }
}
