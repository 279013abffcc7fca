//! Spreads the reductions of a nest with few rows over many tasks. Each stage becomes two phases:
//! one reduces chunks of the rows, and the next combines the chunks.

use fuselift_ir::Dim;
use rustc_hash::FxHashMap;

use super::stages::{Stage, Stages};
use super::tasks::is_last;
use super::{Layout, Scheduler, Write, tuning};
use crate::indexing::{as_axis, axis_dim, with_axis};
use crate::kernel::{Expr, Expressions, Memory, Nest, Rewriter, Store};

struct Chunks {
    /// The position among the inner axes of the one that is cut.
    position: usize,
    count: i64,
    /// Of each chunk but the last, which takes the remainder too.
    length: Dim,
}

impl Scheduler<'_> {
    /// The nests to run one after another.
    pub(super) fn split_long_reductions(&mut self, nest: Nest, layout: Layout) -> Vec<(Nest, Layout)> {
        let Some(chunks) = self.chunks(&nest, &layout) else { return vec![(nest, layout)] };
        let Stages { passes, row_writes, .. } = Stages::of(&nest, &self.exprs);
        let (rows, row) = (nest.domain.volume(&layout.outer), nest.domain.position(&layout.outer));
        let mut rows_only = nest.domain.clone();
        layout.inner.iter().for_each(|&axis| rows_only.set_extent(axis, Dim::ONE));
        let (mut nests, mut known) = (Vec::new(), FxHashMap::default());
        let mut last = Stage { reductions: Vec::new(), writes: row_writes };

        for mut stage in passes {
            stage.replace(&mut self.exprs, &known);
            let mut partial = Nest { domain: nest.domain.clone(), stores: stores_of(stage.writes) };
            let mut combine = Nest { domain: rows_only.clone(), stores: Vec::new() };
            // Both domains have had the same axes, so the new one has the same number in each.
            let chunk = partial.domain.add(&chunks.count.into(), false);
            combine.domain.add(&chunks.count.into(), true);
            for reduction in &stage.reductions {
                let (id, dtype) = (reduction.result, self.exprs.dtype(reduction.result));
                let reduce =
                    |value| move |exprs: &mut Expressions| exprs.push(Expr::Reduce(reduction.op, value), dtype);
                let parts = self.allocate(Memory::Shared, dtype, &(&rows * chunks.count)).plus(&chunk * &rows + &row);
                let value = self.exprs.in_place_of(id, reduce(reduction.value));
                partial.stores.push(Store { place: parts.clone(), value, per_row: true });
                let (whole, part) =
                    (self.allocate(Memory::Shared, dtype, &rows).plus(row.clone()), self.exprs.load_copy(id, parts));
                let value = self.exprs.in_place_of(id, reduce(part));
                combine.stores.push(Store { place: whole.clone(), value, per_row: true });
                known.insert(id, self.exprs.load_copy(id, whole));
            }
            nests.push(self.in_chunks(partial, &layout, &chunks, &chunk));
            nests.extend(self.laid_out(combine));
        }
        last.replace(&mut self.exprs, &known);
        nests.extend(self.laid_out(Nest { domain: rows_only, stores: stores_of(last.writes) }));
        nests
    }

    fn chunks(&self, nest: &Nest, layout: &Layout) -> Option<Chunks> {
        let (domain, facts) = (&nest.domain, self.facts);
        let has_columns = layout.vector_axis.is_some_and(|axis| !domain.is_inner(axis));

        let elements = domain.volume(&domain.axes());
        if layout.inner.is_empty() || self.is_inline || !facts.seems_at_least(&elements, tuning::SPLIT_ELEMENTS) {
            return None;
        }
        let tasks = match layout.outer.split_last().filter(|_| has_columns) {
            Some((&columns, others)) => {
                let together = self.columns_together(&domain.volume(&layout.inner), &Stages::of(nest, &self.exprs));
                domain.volume(others) * domain.extent(columns).floor_div(&together.into()).maximum(&Dim::ONE)
            }
            None => domain.volume(&layout.outer),
        };
        if facts.seems_at_least(&tasks, tuning::FEW_TASKS) {
            return None;
        }
        let count = if facts.seems_at_least(&elements, tuning::SPLIT_ELEMENTS << 7) { 64 } else { 8 };
        layout.inner.iter().enumerate().find_map(|(position, &axis)| {
            // A chunk holds whole cache lines of a row, or enough rows to be worth a result of its own.
            let unit = match layout.vector_axis {
                Some(along) if along == axis => 64,
                _ if has_columns && position + 1 == layout.inner.len() => 2 * tuning::ROW_STREAMS,
                _ => 1,
            };
            let extent = domain.extent(axis);
            let length = extent.floor_div(&(count * unit).into()) * unit;
            facts.at_least(extent, 2 * count * unit).then_some(Chunks { position, count, length })
        })
    }

    /// Makes the cut axis run over one chunk, with the chunks as the outermost axis.
    fn in_chunks(&mut self, mut nest: Nest, layout: &Layout, chunks: &Chunks, chunk: &Dim) -> (Nest, Layout) {
        let mut layout = layout.clone();
        let axis = layout.inner[chunks.position];
        let remainder = nest.domain.extent(axis) - &chunks.length * chunks.count;
        let position = chunk * &chunks.length + axis_dim(axis);
        nest.rewrite(&mut self.exprs, &mut Rewriter::of_dims(|dim: &Dim| with_axis(dim, axis, &position)));
        nest.domain.set_extent(axis, chunks.length.clone());
        layout.outer.splice(..0, chunk.as_symbol().and_then(as_axis));
        layout.surplus = Some((chunks.position, is_last(chunk, &chunks.count.into()) * remainder));
        (nest, layout)
    }

    fn laid_out(&mut self, mut nest: Nest) -> Option<(Nest, Layout)> {
        (!nest.stores.is_empty()).then(|| {
            let layout = self.lay_out(&mut nest);
            (nest, layout)
        })
    }
}

fn stores_of(writes: Vec<Write>) -> Vec<Store> {
    writes.into_iter().map(|Write { place, value, .. }| Store { place, value, per_row: false }).collect()
}
