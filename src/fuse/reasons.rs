//! Whether a node is stored, or computed by each group that uses it.

use fuselift_ir::{Dim, NodeId, Op, Shape};

use super::{Fuser, Use, cost};
use crate::indexing::{Facts, terms_shape};

/// Why a value is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Output,
    FusionOff,
    CostlyToRepeat,
    SharedReduction,
    MisalignedReduction,
    ReducedAcrossPieces,
    KernelFull,
    IndexTooComplex,
    CallbackOperand,
    Chained,
}

impl Fuser<'_> {
    pub(super) fn reason_to_store(&mut self, node: NodeId, uses: &[Use]) -> Option<Reason> {
        let (op, groups) = (self.graph.op(node), &self.fusion.groups);
        let estimate = &self.estimates[node.index()];
        if uses.is_empty() {
            None
        } else if self.feeds_callback(uses) {
            Some(Reason::CallbackOperand)
        } else if !self.enabled && !cost::is_view(op) {
            Some(Reason::FusionOff)
        } else if uses
            .iter()
            .map(|used| &groups[used.group])
            .any(|group| group.is_full() || !group.pieces.has_room_for(self.graph, node))
        {
            Some(Reason::KernelFull)
        } else if uses.iter().any(|used| cost::is_too_complex(&used.index)) {
            Some(Reason::IndexTooComplex)
        } else if cost::is_reduction(op) {
            match uses {
                [only] if self.align_rows(node, only) => None,
                [_] => Some(Reason::MisalignedReduction),
                _ => Some(Reason::SharedReduction),
            }
        } else if uses.iter().any(|used| !groups[used.group].can_cut(op, &used.index)) {
            Some(Reason::ReducedAcrossPieces)
        } else if estimate.expands() && uses.iter().all(|used| groups[used.group].is_factor(&used.index))
            || estimate.row_length.is_some() && matches!(uses, [only] if self.align_rows(node, only))
        {
            None
        } else {
            // Pieces that want the same element seldom want it at the same point.
            let alike = |a: &Use, b: &Use| (a.group, &a.index, a.is_partial()) == (b.group, &b.index, b.is_partial());
            let evaluations = uses
                .chunk_by(alike)
                .map(|alike| self.fusion.groups[alike[0].group].evaluations(&alike[0].index, alike[0].is_partial()));
            let (estimate, elements) = (&self.estimates[node.index()], self.guess_elements(node, uses));
            (!estimate.is_worth_repeating(op, elements, uses.len(), evaluations)).then_some(Reason::CostlyToRepeat)
        }
    }

    /// A symbolic size is at least as large as its uses reach, as when the gates of a cell are sliced from it.
    fn guess_elements(&self, node: NodeId, uses: &[Use]) -> f64 {
        let size = |(axis, size): (usize, &Dim)| {
            let whole = uses.iter().filter(|used| size.as_constant().is_none() && !used.is_partial());
            let bounds =
                |used: &Use| self.fusion.groups[used.group].domain.bounds(&used.index[axis], &Facts::default());
            let reaches = whole.filter_map(bounds).filter_map(|(_, greatest)| greatest.as_constant());
            reaches.map(|greatest| greatest as f64 + 1.0).fold(cost::guess(size), f64::max)
        };
        self.graph.ty(node).shape.iter().enumerate().map(size).product()
    }

    /// Makes each element of a reduction, or of a function of one, a row of the group that uses it.
    pub(super) fn align_rows(&mut self, node: NodeId, used: &Use) -> bool {
        let (op, shape) = (self.graph.op(node), &self.graph.ty(node).shape);
        let reduced: Shape = match op {
            Op::Reduce(_, axes) | Op::Contract(axes) => {
                let terms = terms_shape(self.graph, node);
                axes.iter().map(|&axis| terms[axis].clone()).collect()
            }
            _ => Shape::new(),
        };
        let group = &mut self.fusion.groups[used.group];
        match (op, &self.estimates[node.index()].row_length) {
            _ if used.is_partial() || group.has_contraction => false,
            (Op::Contract(_), _) => {
                let column = self.fusion.layouts.packing(node).map(|packing| packing.column_axis());
                group.align_contraction(&used.index, shape, &reduced, column)
            }
            (_, Some(row_length)) => group.align_rows(&used.index, shape, row_length, &reduced),
            (_, None) => false,
        }
    }
}
