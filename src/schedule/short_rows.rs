//! Turns dense rows of only a few vectors into columns, by transposing each batch through scratch.
//! No lane is then idle, and none has to be combined with another.

use fuselift_ir::DType;

use super::rows::Rows;
use super::stages::{Stage, Stages};
use super::{Layout, Scheduler, Statement, tuning};
use crate::indexing::Linear;
use crate::kernel::{Expr, ExprId, Nest, Place};

impl Scheduler<'_> {
    /// The layout with vectors across the rows, if that pays and every access that moves with both
    /// the row and its elements can be transposed.
    pub(super) fn as_columns(&self, nest: &Nest, layout: &Layout, stages: &Stages) -> Option<Layout> {
        let (&[inner], &outer) = (&layout.inner[..], layout.outer.last()?) else { return None };
        let (length, count) = (nest.domain.extent(inner), nest.domain.extent(outer));
        let accesses = self.element_accesses(stages);
        let widest = accesses.iter().map(|(_, dtype)| dtype.size().max(4)).max()?;
        let lanes = (self.capabilities.vector_bytes / widest).min(self.max_lanes);
        // Each further stage shares the cost of transposing, and a symbolic length makes a row's own loops slower.
        let vectors: i64 = 1 << (u32::from(stages.passes.len() > 1) + u32::from(length.as_constant().is_none()));
        let is_plain = |(place, dtype): &(Place, DType)| {
            let offset = Linear::of(&place.offset);
            let is_dense = offset.stride(inner).is_some_and(|stride| stride == 1)
                && self.facts.at_least(length, 16 / dtype.size());
            let is_looked_up = place.offset.any_symbol(&mut |symbol| ExprId::from_lookup(symbol).is_some());
            !is_looked_up && offset.stride(outer).is_some_and(|stride| stride == 0 || is_dense)
        };
        let pays = layout.vector_axis == Some(inner)
            && layout.surplus.is_none()
            && self.facts.is_usually_at_most(length, (vectors * lanes as i64).min(tuning::TRANSPOSED_ROWS) - 1)
            && self.facts.at_least(count, tuning::TRANSPOSED_ROWS);
        (pays && accesses.iter().all(is_plain)).then(|| Layout {
            vector_axis: Some(outer),
            is_transposed: true,
            ..layout.clone()
        })
    }

    /// Makes the stages work on scratch. Returns what copies a batch in, and what copies it out.
    pub(super) fn transpose_rows(&mut self, rows: &mut Rows, stages: &mut Stages) -> [Vec<Statement>; 2] {
        let (mut before, mut after) = (Vec::new(), Vec::new());
        let (Some(batch), Some(&outer), true) =
            (rows.batch.clone(), rows.layout.outer.last(), rows.layout.is_transposed)
        else {
            return [before, after];
        };
        let (across_rows, in_row) = (batch.sweep.range, rows.inner[0].clone());
        let moves = |place: &Place| Linear::of(&place.offset).stride(outer).is_some_and(|stride| stride != 0);
        for id in self.element_loads(stages) {
            let (Expr::Load { place, .. }, dtype) = (self.exprs.get(id).clone(), self.exprs.dtype(id)) else {
                continue;
            };
            if moves(&place) {
                let scratch = self.element_scratch(rows, dtype);
                rows.known.insert(id, self.exprs.load_copy(id, scratch.clone()));
                before.push(self.transpose(
                    id,
                    [place, scratch],
                    &across_rows,
                    &in_row,
                    &tuning::TRANSPOSED_ROWS.into(),
                ));
            }
        }
        for write in stages.passes.iter_mut().flat_map(|stage| &mut stage.writes) {
            let scratch = self.element_scratch(rows, self.exprs.dtype(write.value));
            let tensor = std::mem::replace(&mut write.place, scratch.clone());
            after.push(self.transpose(write.value, [scratch, tensor], &in_row, &across_rows, &rows.length()));
        }
        [before, after]
    }

    fn element_loads(&self, stages: &Stages) -> Vec<ExprId> {
        let mut ids = self.exprs.reachable(stages.passes.iter().flat_map(Stage::values), |_| false);
        ids.retain(|id| stages.within_row.contains(id) && matches!(self.exprs.get(*id), Expr::Load { .. }));
        ids
    }

    /// Empty if a load has a condition.
    fn element_accesses(&self, stages: &Stages) -> Vec<(Place, DType)> {
        let load = |id: ExprId| match self.exprs.get(id) {
            Expr::Load { place, when: None } => Some((place.clone(), self.exprs.dtype(id))),
            _ => None,
        };
        let writes = stages.passes.iter().flat_map(|stage| &stage.writes);
        let writes = writes.map(|write| Some((write.place.clone(), self.exprs.dtype(write.value))));
        self.element_loads(stages).into_iter().map(load).chain(writes).collect::<Option<_>>().unwrap_or_default()
    }
}
