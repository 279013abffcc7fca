//! The loops of a nest that reduces nothing.

use fuselift_ir::Dim;

use super::tasks::as_one_factor;
use super::{Layout, Phase, Scheduler, Statement, Sweep, Width, Write, tuning};
use crate::indexing::{Linear, argument_symbol};
use crate::kernel::{Expr, ExprId, Memory, Nest};

impl Scheduler<'_> {
    pub(super) fn pointwise(&mut self, mut nest: Nest, layout: &Layout) -> Phase {
        let Some(axis) = layout.vector_axis else {
            let body = vec![Statement::write(writes_of(&nest))];
            return Phase { tasks: Dim::ONE, work: Dim::ONE, body };
        };
        let staging = self.staging(&nest, layout, axis);
        let mut axes = layout.outer.clone();
        if let Some((rows, _)) = staging.rows {
            axes.retain(|&other| other != rows);
            axes.insert(axes.len() - 1, rows);
        }
        let steps: Vec<_> = staging.rows.into_iter().chain([(axis, staging.length)]).collect();
        let share = self.task_ranges(&nest.domain, &axes, &Dim::ONE, &steps);
        let (around, within) = share.ranges.split_at(axes.len() - steps.len());
        let (rows, along) = (&within[..within.len() - 1], &within[within.len() - 1]);
        let (mut body, mut each_row) = self.stage_operands(&mut nest, &staging, rows.first(), along, axis);

        let values: Vec<ExprId> = nest.stores.iter().map(|store| store.value).collect();
        let width = self.width(&values, axis, false, nest.domain.extent(axis), 0);
        let mut writes = writes_of(&nest);
        if self.outgrows_caches(&nest) {
            writes.iter_mut().for_each(|write| write.streaming = self.is_aligned(write, axis, width));
        }
        let sweep = Sweep { range: along.clone(), slot: self.counter(), width, body: vec![Statement::write(writes)] };
        each_row.push(Statement::Sweep(sweep));
        body.extend(Statement::nested(rows, each_row));
        let body = [share.prologue.clone(), Statement::nested(around, body)].concat();
        Phase { tasks: share.tasks, work: self.work(&nest, width.lanes), body }
    }

    /// Roughly how many vector instructions the nest takes, with a few for each access to memory.
    pub(super) fn work(&self, nest: &Nest, lanes: usize) -> Dim {
        let live = nest.live(&self.exprs);
        let loads = live.iter().filter(|&&id| matches!(self.exprs.get(id), Expr::Load { .. })).count();
        let cost = self.cost(&live) as usize + 3 * (loads + nest.stores.len());
        let points: Dim = nest.domain.axes().into_iter().map(|axis| as_one_factor(nest.domain.extent(axis))).product();
        let vectors = points.floor_div(&lanes.into());
        vectors.minimum(&(1_i64 << 32).into()) * cost
    }

    fn outgrows_caches(&self, nest: &Nest) -> bool {
        let axes = nest.domain.axes();
        let streams = self.streams(nest).into_iter().chain(nest.stores.iter().map(|store| store.value));
        let bytes: usize = streams.map(|id| self.exprs.dtype(id).size()).sum();
        self.capabilities.streaming_stores
            && self.facts.seems_at_least(&nest.domain.volume(&axes), tuning::STREAMING_BYTES / bytes as i64)
    }

    /// Whether each whole vector that the write stores starts at a multiple of its size.
    fn is_aligned(&self, write: &Write, axis: usize, width: Width) -> bool {
        let Memory::Tensor(argument) = write.place.memory else { return false };
        let (offset, size) = (Linear::of(&write.place.offset), self.exprs.dtype(write.value).size());
        let is_multiple = |bytes: Dim| self.facts.divide(&bytes, &(width.lanes * size).into()).is_some();
        width.lanes * size >= 16
            && offset.stride(axis).is_some_and(|stride| stride == 1)
            && offset.strides.iter().all(|(other, stride)| *other == axis || is_multiple(stride * size))
            && is_multiple(&offset.rest * size + argument_symbol(argument as usize, false))
    }
}

fn writes_of(nest: &Nest) -> Vec<Write> {
    nest.stores.iter().map(|store| Write::new(store.place.clone(), store.value)).collect()
}
