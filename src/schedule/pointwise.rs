//! The loops of a nest that reduces nothing.

use fuselift_ir::Dim;
use rustc_hash::FxHashMap;

use super::{Layout, Phase, Range, Scheduler, Statement, Sweep, Transpose, Width, Write, tuning};
use crate::indexing::{Linear, argument_symbol, axis_symbol};
use crate::kernel::{Expr, ExprId, Memory, Nest, Place, Rewriter};

impl Scheduler<'_> {
    pub(super) fn pointwise(&mut self, mut nest: Nest, layout: &Layout) -> Phase {
        let Some(axis) = layout.vector_axis else {
            let body = vec![Statement::write(writes_of(&nest))];
            return Phase { tasks: Dim::ONE, work: Dim::ONE, body };
        };
        let mut axes = layout.outer.clone();
        let mut steps = vec![(axis, tuning::TASK_ELEMENTS)];
        let crossing = self.crossing_loads(&nest, layout, axis);
        if let Some((across, _)) = crossing {
            axes.retain(|&other| other != across);
            axes.insert(axes.len() - 1, across);
            steps = vec![(axis, tuning::TRANSPOSE_TILE), (across, tuning::TRANSPOSE_TILE)];
        }
        let tile = self.tile(&nest.domain, &axes, &Dim::ONE, &steps);
        let (around, within) = tile.ranges.split_at(axes.len() - steps.len());
        let mut body = Vec::new();
        if let (Some((_, loads)), [across, along]) = (&crossing, within) {
            body = self.transpose_into_scratch(&mut nest, loads, across, along, axis);
        }

        let values: Vec<ExprId> = nest.stores.iter().map(|store| store.value).collect();
        let width = self.width(&values, axis, false, nest.domain.extent(axis), 0);
        let mut writes = writes_of(&nest);
        if crossing.is_none() && self.outgrows_caches(&nest) {
            writes.iter_mut().for_each(|write| write.streaming = self.is_aligned(write, axis, width));
        }
        let (rows, range) = (&within[..within.len() - 1], within[within.len() - 1].clone());
        let sweep = Sweep { range, slot: self.counter(), width, body: vec![Statement::write(writes)] };
        body.extend(Statement::nested(rows, vec![Statement::Sweep(sweep)]));
        let body = [tile.prologue.clone(), Statement::nested(around, body)].concat();
        Phase { tasks: tile.tasks, work: self.work(&nest, width), body }
    }

    /// Roughly how many vector instructions the nest takes, with a few for each access to memory.
    pub(super) fn work(&self, nest: &Nest, width: Width) -> Dim {
        let live = nest.live(&self.exprs);
        let loads = live.iter().filter(|&&id| matches!(self.exprs.get(id), Expr::Load { .. })).count();
        let cost = self.cost(&live) as usize + 3 * (loads + nest.stores.len());
        let vectors = nest.domain.volume(&nest.domain.axes()).floor_div(&width.lanes.into());
        vectors.minimum(&(1_i64 << 32).into()) * cost
    }

    /// The loads that jump along the vector axis and are dense along another, and that other axis.
    fn crossing_loads(&self, nest: &Nest, layout: &Layout, axis: usize) -> Option<(usize, Vec<ExprId>)> {
        let mut crossing: Option<(usize, Vec<ExprId>)> = None;
        for id in nest.live(&self.exprs) {
            let expr = self.exprs.get(id);
            let Expr::Load { place, when: None } = expr else { continue };
            let (offset, block) = (Linear::of(&place.offset), 16 / self.exprs.dtype(id).size());
            let is_small = |stride: Dim| stride.as_constant().is_some_and(|stride| stride.abs() <= tuning::SMALL);
            if !expr.operands().is_empty() || offset.stride(axis).is_none_or(is_small) || self.max_lanes < block {
                continue;
            }
            let holds_a_block = |axis: usize| self.facts.at_least(nest.domain.extent(axis), block);
            let is_dense = |other: &&usize| offset.stride(**other).is_some_and(|stride| stride == 1);
            if let Some(&across) =
                layout.outer.iter().find(is_dense).filter(|&&across| holds_a_block(across) && holds_a_block(axis))
            {
                let (chosen, loads) = crossing.get_or_insert((across, Vec::new()));
                loads.extend((*chosen == across).then_some(id));
            }
        }
        crossing
    }

    /// Has each of `loads` read a transposed copy of its tile, and returns the statements that make those.
    fn transpose_into_scratch(
        &mut self,
        nest: &mut Nest,
        loads: &[ExprId],
        across: &Range,
        along: &Range,
        axis: usize,
    ) -> Vec<Statement> {
        let (mut statements, mut replacements) = (Vec::new(), FxHashMap::default());
        for &id in loads {
            let Expr::Load { place: from, .. } = self.exprs.get(id).clone() else { continue };
            let dtype = self.exprs.dtype(id);
            // The last tile is up to twice as large; an odd count of lines spreads the rows over the cache.
            let pitch = 2 * tuning::TRANSPOSE_TILE + 64 / dtype.size() as i64;
            let Place { memory, offset } =
                self.allocate(Memory::Scratch, dtype, &(2 * tuning::TRANSPOSE_TILE * pitch).into());
            let to = Place { memory, offset: offset + across.progress() * pitch + along.progress() };
            replacements.insert(id, self.exprs.load(to.clone(), dtype));
            let lanes = self.lanes(dtype.size(), nest.domain.extent(axis)).max(16 / dtype.size());
            statements.push(Statement::Transpose(Transpose {
                dtype,
                from,
                to,
                along: along.clone(),
                across: across.clone(),
                lanes,
            }));
        }
        nest.rewrite(&mut self.exprs, &mut Rewriter::replacing(replacements));
        statements
    }

    fn outgrows_caches(&self, nest: &Nest) -> bool {
        let axes = nest.domain.axes();
        let moves =
            |place: &Place| axes.iter().all(|&axis| crate::indexing::mentions(&place.offset, &axis_symbol(axis)));
        let is_stream = |id: &ExprId| matches!(self.exprs.get(*id), Expr::Load { place, .. } if moves(place));
        let streams =
            nest.live(&self.exprs).into_iter().filter(is_stream).chain(nest.stores.iter().map(|store| store.value));
        let bytes: usize = streams.map(|id| self.exprs.dtype(id).size()).sum();
        self.capabilities.streaming_stores
            && self.facts.at_least(&nest.domain.volume(&axes), tuning::STREAMING_BYTES / bytes as i64)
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
