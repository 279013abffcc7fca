//! Hints that bring the next rows into the cache while a stage is busy with arithmetic. A loop that
//! streams all the time needs none: the processor's own prefetcher does better.

use super::rows::Rows;
use super::stages::Stages;
use super::{Scheduler, Statement};
use crate::indexing::Linear;
use crate::kernel::{Expr, ExprId};

impl Scheduler<'_> {
    /// For each stage, its hints. The first does all the waiting, so the costliest of the others fetches for it.
    pub(super) fn prefetches(&self, rows: &Rows, stages: &Stages) -> Vec<Vec<Statement>> {
        let mut prefetches = vec![Vec::new(); stages.passes.len()];
        let (Some(along), Some(&next), 2..) = (rows.vector_axis_in_row(), rows.layout.outer.last(), prefetches.len())
        else {
            return prefetches;
        };
        let mut new_in_stage: Vec<Vec<ExprId>> = Vec::new();
        for stage in &stages.passes {
            let mut new = self.exprs.reachable(stage.values(), |id| !stages.within_row.contains(&id));
            new.retain(|id| stages.within_row.contains(id) && !new_in_stage.iter().any(|earlier| earlier.contains(id)));
            new_in_stage.push(new);
        }
        let hint = |&id: &ExprId| {
            let expr = self.exprs.get(id);
            let (Expr::Load { place, .. }, true) = (expr, expr.operands().is_empty()) else { return None };
            let offset = Linear::of(&place.offset);
            let stride = offset
                .stride(next)
                .filter(|stride| *stride != 0 && offset.stride(along).is_some_and(|own| own == 1))?;
            Some(Statement::Prefetch(place.clone().plus(stride * rows.at_a_time()), id))
        };
        let busiest = (1..prefetches.len()).max_by_key(|&position| self.cost(&new_in_stage[position])).unwrap_or(1);
        prefetches[busiest] = new_in_stage[0].iter().filter_map(hint).collect();
        prefetches
    }
}
