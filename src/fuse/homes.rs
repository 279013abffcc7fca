//! Which group stores a node.

use fuselift_ir::{Dim, Graph, NodeId, Op};
use petgraph::unionfind::UnionFind;

use super::{Fuser, Group, Reason, Root, Use, cost};
use crate::indexing::terms_shape;

impl Fuser<'_> {
    /// Finds the group that stores the node: one of its users, a sibling, or a new one.
    pub(super) fn store(&mut self, node: NodeId, uses: &[Use], reason: Reason) -> Use {
        let level_above = |groups: &[Group], skipped: Option<usize>| {
            uses.iter()
                .filter(|used| Some(used.group) != skipped)
                .map(|used| groups[used.group].level + 1)
                .max()
                .unwrap_or(0)
        };
        let earliest_user = uses.iter().max_by_key(|used| self.fusion.groups[used.group].level);
        let user = earliest_user.filter(|user| uses.iter().filter(|used| used.group == user.group).count() == 1);
        let sibling = self.sibling(node).filter(|sibling| uses.iter().all(|used| used.group != sibling.group));
        let may_join = self.enabled && reason != Reason::IndexTooComplex;
        let joined = user.cloned().into_iter().chain(sibling).filter(|_| may_join).find(|candidate| {
            let level = level_above(&self.fusion.groups, Some(candidate.group));
            self.fusion.groups[candidate.group].has_room_at(level) && self.can_store(node, candidate)
        });
        let mut home = joined.unwrap_or_else(|| self.new_group(node));
        let groups = &mut self.fusion.groups;
        let level = level_above(groups, Some(home.group)).max(groups[home.group].level);
        for used in uses.iter().filter(|used| used.group != home.group) {
            groups[used.group].loads_from(level);
        }
        let group = &mut groups[home.group];
        home.index = group.updated(&home.index);
        group.level = level;
        group.roots.push(Root { node, index: home.index.clone(), reason });
        self.remember_frame(node, &home);
        home
    }

    /// Whether the candidate reaches each element of the node exactly once.
    fn can_store(&mut self, node: NodeId, candidate: &Use) -> bool {
        let (op, group) = (self.graph.op(node), &self.fusion.groups[candidate.group]);
        if candidate.is_partial()
            || !group.can_cut(op, &candidate.index)
            || !group.pieces.has_room_for(self.graph, node)
        {
            return false;
        }
        let covers = !cost::is_reduction(op) && group.covers(&candidate.index, &self.graph.ty(node).shape);
        covers || self.align_rows(node, candidate)
    }

    /// A related group that already runs over the node's shape, or for a reduction over its operand's.
    fn sibling(&self, node: NodeId) -> Option<Use> {
        let (framed, reduced): (_, &[usize]) = match self.graph.op(node) {
            Op::Reduce(_, axes) => (self.graph.operands(node)[0], axes),
            _ => (node, &[]),
        };
        let frame = self.frames.get(&(self.families[node.index()], self.graph.ty(framed).shape.clone()))?;
        // A group has room for one contraction, and an epilogue is worth more than a shared loop.
        if self.estimates[node.index()].follows_contraction || self.fusion.groups[frame.group].has_contraction {
            return None;
        }
        let mut index = self.fusion.groups[frame.group].updated(&frame.index).to_vec();
        reduced.iter().for_each(|&axis| index[axis] = Dim::ZERO);
        Some(Use { group: frame.group, index: index.into(), piece: None })
    }

    pub(super) fn remember_frame(&mut self, node: NodeId, used: &Use) {
        self.frames.insert((self.families[node.index()], self.graph.ty(node).shape.clone()), used.clone());
    }

    fn new_group(&mut self, node: NodeId) -> Use {
        let mut group = Group::default();
        let index = match (self.graph.op(node), self.graph.operands(node)) {
            (Op::Contract(axes), _) => {
                let index = self.graph.ty(node).shape.iter().map(|size| group.domain.add(size, false)).collect();
                let terms = terms_shape(self.graph, node);
                axes.iter().for_each(|&axis| _ = group.domain.add(&terms[axis], true));
                index
            }
            (Op::Reduce(_, axes), &[operand]) => {
                let add = |(axis, size)| {
                    let counter = group.domain.add(size, axes.contains(&axis));
                    if axes.contains(&axis) { Dim::ZERO } else { counter }
                };
                self.graph.ty(operand).shape.iter().enumerate().map(add).collect()
            }
            _ => self.graph.ty(node).shape.iter().map(|size| group.domain.add(size, false)).collect(),
        };
        group.id = self.fusion.groups.len();
        self.fusion.groups.push(group);
        Use { group: self.fusion.groups.len() - 1, index, piece: None }
    }
}

/// Numbers the sets of nodes that are joined by something more than a broadcast. Two results of
/// one family read the same memory, so they gain from sharing a kernel.
pub(super) fn families(graph: &Graph) -> Vec<usize> {
    let mut sets = UnionFind::new(graph.len());
    let is_broadcast = |node: NodeId| matches!(graph.op(node), Op::Broadcast(_) | Op::Scalar(..));
    for node in graph.nodes().filter(|&node| !is_broadcast(node)) {
        for operand in graph.operands(node).iter().filter(|&&operand| !is_broadcast(operand)) {
            sets.union(node.index(), operand.index());
        }
    }
    sets.into_labeling()
}
