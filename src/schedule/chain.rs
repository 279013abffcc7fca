//! The loops of a kernel with several nests. A task takes one block of rows through them all, and
//! what one nest leaves for the next stays in scratch.

use fuselift_ir::{DType, Dim};

use super::inline::{Cut, Positions};
use super::tasks::as_one_factor;
use super::{Phase, Scheduler, tuning};
use crate::indexing::{Linear, axis_dim};
use crate::kernel::{Expr, Expressions, Kernel, Memory, Nest, Place, Rewriter};

impl Scheduler<'_> {
    /// `None` if nothing is stored.
    pub(super) fn chain(&mut self, kernel: &Kernel) -> Option<Phase> {
        let mut nests: Vec<(Nest, &[usize])> = Vec::new();
        for (position, (nest, row_axes)) in kernel.nests().zip(&kernel.row_axes).enumerate() {
            let mut nest = nest.clone();
            match self.resolve_sizes(&mut nest, &kernel.strided) {
                true => nests.push((nest, row_axes)),
                false if position == kernel.earlier.len() => return None,
                false => {}
            }
        }
        // What each nest stores: its dtype, and the length of a row.
        let between = kernel.earlier.iter().zip(&kernel.row_axes).map(|(nest, row_axes)| {
            let (store, row) = (&nest.stores[0], row_axes[row_axes.len() - 1]);
            (self.exprs.dtype(store.value), Linear::of(&store.place.offset).stride(row).unwrap_or(Dim::ZERO))
        });
        let between: Vec<(DType, Dim)> = between.collect();

        let (&row, batch) = kernel.row_axes[kernel.earlier.len()].split_last()?;
        let (rows, batches) = (kernel.nest.domain.extent(row), kernel.nest.domain.volume(batch));
        let rows = &if self.facts.at_most(rows, 1) { Dim::ONE } else { rows.clone() };
        let (unit, target) = tuning::chain_block(self.facts.seems_at_most(&between[0].1, tuning::SHORT_CHAINED_ROW));
        let (cut, mut body) = (Cut::new(rows, unit, target), Vec::new());
        let coordinates = self.coordinates(&[batches.clone(), cut.count.clone()], &mut body);
        let part = self.part_of(&cut, &coordinates[1], &mut body);
        let first_row = &coordinates[0] * kernel.nest.domain.extent(row) + &part.start;
        let places: Vec<Place> = between
            .iter()
            .map(|(dtype, length)| {
                self.allocate(Memory::Scratch, *dtype, &(length * cut.room)).plus(-&first_row * length)
            })
            .collect();

        let mut work = Dim::ZERO;
        for (mut nest, row_axes) in nests {
            work = work + self.work(&nest, self.capabilities.vector_bytes / 4);
            let (&row, batch) = row_axes.split_last()?;
            let mut positions = Positions::unchanged(&nest.domain);
            positions.set_flat(&nest.domain, batch, coordinates[0].clone());
            positions.set(row, if part.length == 1 { part.start.clone() } else { &part.start + axis_dim(row) });
            nest.rewrite(&mut self.exprs, &mut positions.rewriter());
            batch.iter().for_each(|&axis| nest.domain.set_extent(axis, Dim::ONE));
            nest.domain.set_extent(row, part.length.clone());
            move_to_scratch(&mut self.exprs, &mut nest, &places);
            body.extend(self.inline(nest));
        }
        Some(Phase { tasks: as_one_factor(&batches) * as_one_factor(&cut.count), work, body })
    }
}

/// `places` has where the first element of each whole value would be.
fn move_to_scratch(exprs: &mut Expressions, nest: &mut Nest, places: &[Place]) {
    let moved = |place: &mut Place| {
        if let Memory::Between(number) = place.memory {
            *place = places[number as usize].clone().plus(place.offset.clone());
        }
    };
    let loading = |exprs: &mut Expressions, mut expr: Expr, dtype: DType| {
        if let Expr::Load { place, .. } = &mut expr {
            moved(place);
        }
        exprs.push(expr, dtype)
    };
    nest.rewrite(exprs, &mut Rewriter::new(Dim::clone, loading));
    nest.stores.iter_mut().for_each(|store| moved(&mut store.place));
}
