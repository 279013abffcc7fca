//! The nodes that join no group: each is a step of the plan by itself, on operands that are in memory.

use fuselift_ir::{Graph, NodeId, Op};

use super::{Fuser, Group, Use};
use crate::indexing::Index;

/// Whether a routine computes it.
pub fn is_routine(op: &Op) -> bool {
    matches!(op, Op::Scatter(_) | Op::Cumulative(_) | Op::ArgSort(_))
}

/// Whether, as an output, it is written by its own step and not by a kernel that copies it.
pub fn writes_its_own_output(graph: &Graph, node: NodeId) -> bool {
    match graph.op(node) {
        Op::Result(_) => matches!(graph.op(graph.operands(node)[0]), Op::Branch(_)),
        op => is_routine(op),
    }
}

/// A scatter changes a copy of its data in place, so that copy's memory is the scatter's.
pub fn memory_owner(graph: &Graph, node: NodeId) -> NodeId {
    if let Op::Scatter(_) = graph.op(node) { graph.operands(node)[0] } else { node }
}

/// The node's operands. A routine takes any strides, so it reads through a plain broadcast.
pub fn operands_in_memory(graph: &Graph, node: NodeId) -> impl Iterator<Item = NodeId> {
    graph.operands(node).iter().map(move |&operand| match (graph.op(operand), graph.operands(operand)) {
        (Op::Broadcast(shape), &[source]) if is_routine(graph.op(node)) => {
            let mut sizes = graph.ty(source).shape.iter().rev().zip(shape.iter().rev());
            if sizes.all(|(own, wanted)| own == wanted || *own == 1) { source } else { operand }
        }
        _ => operand,
    })
}

impl Fuser<'_> {
    /// Runs the node before the groups that read its results, and has its operands stored.
    pub(super) fn set_apart(&mut self, node: NodeId, uses: &[Use]) {
        let groups = &mut self.fusion.groups;
        let mut waiting: Vec<usize> = uses.iter().map(|used| used.group).collect();
        if !self.graph.op(node).binds().is_empty() {
            // Any later node may use its symbols. Those after the next such node wait for that one.
            waiting.extend(self.next_binder..groups.len());
            self.next_binder = groups.len();
        }
        let mut own = Group::default();
        (own.apart, own.level) = (Some(node), waiting.iter().map(|&group| groups[group].level + 1).max().unwrap_or(0));
        waiting.into_iter().for_each(|group| groups[group].loads_from(own.level));
        let whole = Use { group: groups.len(), index: Index::default(), piece: None };
        groups.push(own);
        for operand in operands_in_memory(self.graph, node) {
            let in_memory = match self.graph.op(operand) {
                Op::Input(_) | Op::Constant(_) => continue,
                Op::Result(_) => self.graph.operands(operand)[0],
                _ => operand,
            };
            self.fusion.layouts.keep_row_major(operand);
            self.uses[in_memory.index()].push(whole.clone());
        }
    }
}
