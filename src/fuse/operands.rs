//! Which elements of its operands a group wants, once it computes a node.

use fuselift_ir::{Dim, NodeId, Op};

use super::group::pieces;
use super::{Fuser, Use};
use crate::indexing::{
    Index, contracted_indices, gathered_index, lookup_symbol, operand_index, reduced_index, shifted_index,
};

impl Fuser<'_> {
    /// Has a group compute the node, and so want its operands.
    pub(super) fn compute_in(&mut self, node: NodeId, used: Use) {
        let graph = self.graph;
        let (op, operands) = (graph.op(node), graph.operands(node));
        let group = &mut self.fusion.groups[used.group];
        let index = group.updated(&used.index);
        if !self.estimates[node.index()].is_trivial() {
            let loads = operands.iter().filter(|operand| self.estimates[operand.index()].is_plain_load()).count();
            group.add(node, op, loads);
            group.pieces.add(graph, node);
        }
        pieces(op, &index).for_each(|dim| group.cut_along(dim));
        let mut want = |operand: NodeId, index: Index, partial: bool| {
            self.pieces += usize::from(partial);
            let wanted = Use { group: used.group, index, piece: if partial { Some(self.pieces) } else { used.piece } };
            self.uses[operand.index()].push(wanted.clone());
            wanted
        };
        match op {
            Op::Reduce(_, axes) => {
                let index = reduced_index(&graph.ty(operands[0]).shape, axes, &index, &group.domain);
                let frame = want(operands[0], index, false);
                self.remember_frame(operands[0], &frame);
            }
            Op::Contract(axes) => {
                group.has_contraction = true;
                let indices = contracted_indices(graph, node, axes, &index, &group.domain);
                operands.iter().zip(indices).for_each(|(&operand, index)| _ = want(operand, index, false));
            }
            Op::Concat(axis) => {
                let mut start = Dim::ZERO;
                for &operand in operands {
                    want(operand, shifted_index(&index, *axis, &start), true);
                    start = start + &graph.ty(operand).shape[*axis];
                }
            }
            Op::Pad(_) => {
                want(operands[0], operand_index(graph, node, &index, &group.domain), true);
                want(operands[1], Index::default(), true);
            }
            Op::Gather(axis) => {
                let rank = graph.ty(operands[1]).rank();
                want(operands[0], gathered_index(&index, *axis, rank, lookup_symbol(node.index()).into()), false);
                want(operands[1], index[*axis..axis + rank].into(), false);
            }
            _ => {
                let index = operand_index(graph, node, &index, &group.domain);
                operands.iter().for_each(|&operand| _ = want(operand, index.clone(), false));
            }
        }
    }
}
