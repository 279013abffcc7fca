//! Operands that a pointwise task first copies to scratch, so that its main loop reads them densely.

use fuselift_ir::Dim;
use rustc_hash::FxHashMap;

use super::{Layout, Range, Scheduler, Statement, Sweep, Transpose, Width, Write, tuning};
use crate::indexing::Linear;
use crate::kernel::{Expr, ExprId, Memory, Nest, Place, Rewriter};

pub struct Staging {
    /// How much of the vector axis a task covers.
    pub length: i64,
    /// The axis of the tile's rows, and how many it has.
    pub rows: Option<(usize, i64)>,
    /// Loads that jump along the vectors, and are dense from row to row.
    transposed: Vec<ExprId>,
    /// Strided loads that are the same for every row, and so are shuffled once for all.
    shared: Vec<ExprId>,
    /// Strided loads of narrow elements, of which one shuffle handles more than the main loop has lanes.
    narrow: Vec<ExprId>,
}

impl Scheduler<'_> {
    pub(super) fn staging(&self, nest: &Nest, layout: &Layout, axis: usize) -> Staging {
        let mut staging = Staging {
            length: tuning::TASK_ELEMENTS,
            rows: None,
            transposed: Vec::new(),
            shared: Vec::new(),
            narrow: Vec::new(),
        };
        let live = nest.live(&self.exprs);
        let widest = live.iter().map(|&id| self.exprs.dtype(id).size()).max().unwrap_or(1);
        let holds = |axis: usize, count: usize| self.facts.at_least(nest.domain.extent(axis), count);
        for id in live.into_iter().filter(|_| self.max_lanes > 1) {
            let (expr, size) = (self.exprs.get(id), self.exprs.dtype(id).size());
            let (Expr::Load { place, .. }, true) = (expr, expr.operands().is_empty()) else { continue };
            let offset = Linear::of(&place.offset);
            let Some(stride) = offset.stride(axis).filter(|stride| *stride != 0 && *stride != 1) else { continue };
            let is_small = stride.as_constant().is_some_and(|stride| stride.abs() <= tuning::SMALL);
            // All operands have to agree on the rows.
            let is_free = |other: usize| other != axis && staging.rows.is_none_or(|(rows, _)| rows == other);
            let with_stride = |wanted: i64| {
                layout
                    .outer
                    .iter()
                    .copied()
                    .rfind(|&other| is_free(other) && offset.stride(other).is_some_and(|own| own == wanted))
            };
            if let Some(rows) =
                with_stride(1).filter(|&rows| !is_small && holds(rows, 16 / size) && holds(axis, 16 / size))
            {
                staging.transposed.push(id);
                (staging.length, staging.rows) = (tuning::TRANSPOSED_TILE.0, Some((rows, tuning::TRANSPOSED_TILE.1)));
            } else if let Some(rows) = with_stride(0).filter(|&rows| holds(rows, tuning::PREPARED_TILE.1 as usize)) {
                staging.shared.push(id);
                staging.rows.get_or_insert((rows, tuning::PREPARED_TILE.1));
                staging.length = staging.length.min(tuning::PREPARED_TILE.0);
            } else if is_small && size * 4 <= widest && holds(axis, 64) {
                staging.narrow.push(id);
                staging.length = staging.length.min(tuning::PREPARED_TILE.0);
            }
        }
        staging
    }

    /// Makes the nest read the copies. Returns the statements that make them: for the tile, and for each row.
    pub(super) fn stage_operands(
        &mut self,
        nest: &mut Nest,
        staging: &Staging,
        rows: Option<&Range>,
        along: &Range,
        axis: usize,
    ) -> (Vec<Statement>, Vec<Statement>) {
        let (mut for_tile, mut for_row, mut copies) = (Vec::new(), Vec::new(), FxHashMap::default());
        let extent = nest.domain.extent(axis).clone();
        // The last tile is up to twice as large each way.
        let room = 2 * staging.length;
        for (&id, (across, (_, height))) in staging.transposed.iter().zip(rows.zip(staging.rows).into_iter().cycle()) {
            let (Expr::Load { place: from, .. }, dtype) = (self.exprs.get(id).clone(), self.exprs.dtype(id)) else {
                continue;
            };
            // An odd count of cache lines spreads the rows over the cache.
            let pitch = room + 64 / dtype.size() as i64;
            let to = self.copy_of(id, 2 * height * pitch, across.progress() * pitch + along.progress(), &mut copies);
            for_tile.push(self.transpose(id, [from, to], along, across, &extent));
        }
        for (loads, statements) in [(&staging.shared, &mut for_tile), (&staging.narrow, &mut for_row)] {
            let writes: Vec<Write> =
                loads.iter().map(|&id| Write::new(self.copy_of(id, room, along.progress(), &mut copies), id)).collect();
            if !writes.is_empty() {
                let (slot, width) = (self.counter(), self.width(loads, axis, false, &extent, 0));
                let width = Width { unroll: 1, ..width };
                statements.push(Statement::Sweep(Sweep {
                    range: along.clone(),
                    slot,
                    width,
                    body: vec![Statement::write(writes)],
                }));
            }
        }
        if !copies.is_empty() {
            nest.rewrite(&mut self.exprs, &mut Rewriter::replacing(copies));
        }
        (for_tile, for_row)
    }

    /// Copies a tile that is dense along `across` to where it is dense along `along`, which has at least `extent` points.
    pub(super) fn transpose(
        &self,
        value: ExprId,
        [from, to]: [Place; 2],
        along: &Range,
        across: &Range,
        extent: &Dim,
    ) -> Statement {
        let size = self.exprs.dtype(value).size();
        let lanes = self.lanes(size, extent).max(16 / size);
        Statement::Transpose(Transpose { value, from, to, along: along.clone(), across: across.clone(), lanes })
    }

    /// Finds room for the copy of a load, and notes the load that stands for it.
    fn copy_of(&mut self, id: ExprId, room: i64, position: Dim, copies: &mut FxHashMap<ExprId, ExprId>) -> Place {
        let place = self.allocate(Memory::Scratch, self.exprs.dtype(id), &room.into()).plus(position);
        copies.insert(id, self.exprs.load_copy(id, place.clone()));
        place
    }
}
