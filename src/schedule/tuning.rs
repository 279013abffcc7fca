//! The numbers that steer the scheduler, and the width of a sweep. None of them affects correctness.

use fuselift_ir::{DType, Dim};
use rustc_hash::FxHashSet;

use super::{Scheduler, Width};
use crate::indexing::{Linear, axis_symbol, mentions};
use crate::kernel::{Expr, ExprId, Nest};
use crate::scalar::is_half;

pub use crate::indexing::SMALL;

/// A dense stride whose expression weighs more stays an argument, or indices would have too many terms.
pub const MAX_STRIDE_WEIGHT: u32 = 96;
/// Short axes are unrolled into at most this many copies, and this many instructions.
pub const MAX_COPIES: i64 = 16;
pub const MAX_UNROLLED_COST: i64 = 2000;
/// Up to this cost, a nest does little but copy.
pub const COPYING_COST: i64 = 6;
/// Cuts allowed beyond one for each condition, for the corners of pads on several axes.
pub const SPARE_CUTS: usize = 24;
/// The lengths of a cut row that get code of their own: the widths of attention's heads.
pub const CUT_ROWS: [i64; 3] = [32, 64, 128];
pub const MAX_INTERLEAVED_PIECES: usize = 16;
/// Pieces share a phase until the expressions of their sizes weigh this much.
pub const MAX_PHASE_WEIGHT: u32 = 1024;
/// Pieces of one shape share their loops until they have this many stores.
pub const MAX_JOINED_STORES: usize = 4;

/// A task is long enough to hide its set-up, and short enough to balance threads.
pub const TASK_ELEMENTS: i64 = 8192;
/// A transposed tile: along the vectors, and across them.
pub const TRANSPOSED_TILE: (i64, i64) = (256, 32);
/// A tile whose operands are prepared in scratch: along the vectors, and the rows that share them.
pub const PREPARED_TILE: (i64, i64) = (1024, 16);
/// A kernel that touches more than this cannot leave its output in any cache.
pub const STREAMING_BYTES: i64 = 32 << 20;

/// How many terms one lane of an accumulator adds before it joins the compensated total.
pub const CHAIN: i64 = 32;
/// How many rows a column reduction reads side by side, if they lie far apart.
pub const ROW_STREAMS: i64 = 4;
/// How many columns it covers in one pass down the rows.
pub const COLUMN_TILE: i64 = 1024;
/// With several stages, up to which length so many columns go together: they then stay in the cache.
pub const COLUMN_BATCH: (i64, i64) = (512, 128);
/// Up to which length so many dense rows go together.
pub const ROW_BATCHES: [(i64, i64); 2] = [(32, 64), (256, 8)];
/// How many short rows are transposed at a time. None is as long as that.
pub const TRANSPOSED_ROWS: i64 = 64;
/// The most elements of one value that are kept in scratch from one stage to the next.
pub const MAX_KEPT_ELEMENTS: i64 = 1 << 16;
/// A value is kept if computing it again would cost this much.
pub const WORTH_KEEPING: u32 = 3;

/// A reduction is split over tasks if it has fewer than this without, and this many elements.
pub const FEW_TASKS: i64 = 8;
pub const SPLIT_ELEMENTS: i64 = 1 << 17;

/// A contraction with fewer rows or columns than these runs as a plain reduction, unless its weights are packed.
pub const FEWEST_ROWS: i64 = 2;
pub const FEWEST_COLUMNS: i64 = 4;
/// The blocks of a product's depth are multiples of this, so that no unrolled loop or pair is cut.
pub const DEPTH_UNIT: i64 = 8;

/// The rows and the columns of a product's task. Scalars that are copied must serve more columns.
pub fn product_block(copies_scalars: bool, strip: i64) -> (i64, i64) {
    let columns = if copies_scalars { 192 } else { 64 };
    (144, (columns / strip).max(1) * strip)
}

/// Up to this length, the rows of a chain's block fit the second cache.
pub const SHORT_CHAINED_ROW: i64 = 384;

/// The unit and the usual number of the rows in a chain's task. Each block copies the second
/// factor of both products, so it cannot be much lower.
pub fn chain_block(has_short_rows: bool) -> (i64, i64) {
    (6, if has_short_rows { 144 } else { 96 })
}

/// The depth of a block: a strip of that many vectors stays in the nearest cache. One row uses no
/// vector twice, so it is better off reading long streams.
pub fn product_depth(rows: i64, dtype: DType) -> i64 {
    if rows == 1 { 4096 } else { 1024 / dtype.size().max(4) as i64 }
}

impl Scheduler<'_> {
    pub(super) fn cost(&self, ids: &[ExprId]) -> u32 {
        ids.iter().map(|&id| self.exprs.get(id).cost()).sum()
    }

    /// The loads that read new memory at every point. The others are likely to hit the cache.
    pub(super) fn streams(&self, nest: &Nest) -> Vec<ExprId> {
        let (axes, mut loads) = (nest.domain.axes(), nest.live(&self.exprs));
        let moves = |offset: &Dim| axes.iter().all(|&axis| mentions(offset, &axis_symbol(axis)));
        loads.retain(|&id| matches!(self.exprs.get(id), Expr::Load { place, .. } if moves(&place.offset)));
        loads
    }

    /// Those of `ids`, which are in order, that change along the axis.
    pub(super) fn varying(&self, ids: &[ExprId], axis: usize, is_inner: bool) -> Vec<ExprId> {
        let (symbol, mut varying) = (axis_symbol(axis), FxHashSet::default());
        let mut varies = |id: &ExprId| {
            let expr = self.exprs.get(*id);
            let reads_axis = expr.dim().is_some_and(|dim| mentions(dim, &symbol))
                || expr.operands().iter().any(|operand| varying.contains(operand));
            reads_axis && !(is_inner && matches!(expr, Expr::Reduce(..))) && varying.insert(*id)
        };
        ids.iter().copied().filter(|id| varies(id)).collect()
    }

    /// For a sweep of at least `extent` points that computes `roots` and has this many accumulators.
    pub(super) fn width(
        &self,
        roots: &[ExprId],
        axis: usize,
        is_inner: bool,
        extent: &Dim,
        accumulators: usize,
    ) -> Width {
        let varying = self.varying(&self.exprs.reachable(roots.iter().copied(), |_| false), axis, is_inner);
        let mut widest = 1;
        for &id in varying.iter().chain(roots) {
            let expr = self.exprs.get(id);
            let steps_evenly = |index: &Dim| Linear::of(index).stride(axis).is_some() && expr.operands().is_empty();
            let own = match expr {
                // Such an index is computed on words, one point at a time.
                Expr::Index(index) | Expr::Negative(index) if !steps_evenly(index) => {
                    return Width { lanes: 1, unroll: 1 };
                }
                Expr::Negative(_) => 8,
                _ if is_half(self.exprs.dtype(id)) => 4,
                _ => self.exprs.dtype(id).size(),
            };
            widest = widest.max(own);
        }
        let lanes = self.lanes(widest, extent);
        if lanes == 1 {
            return Width { lanes, unroll: 1 };
        }
        let registers = self.capabilities.vector_registers;
        let unroll = match self.cost(&varying) {
            0..=250 => 4,
            251..=750 => 2,
            _ => 1,
        };
        // A short symbolic row would seldom fill a step, and spare accumulators have to be combined.
        let is_short = is_inner && extent.as_constant().is_none() && self.facts.seems_at_most(extent, ROW_BATCHES[0].0);
        let unroll = if is_short { 1 } else { unroll };
        Width { lanes, unroll: unroll.min(registers / 2 / accumulators.max(1)).max(1) }
    }

    /// As many lanes of this size as fit a register and the extent. A symbolic extent falls in one
    /// of a few classes.
    pub(super) fn lanes(&self, lane_bytes: usize, extent: &Dim) -> usize {
        let mut lanes = (self.capabilities.vector_bytes / lane_bytes).min(self.max_lanes);
        while lanes > 1 && !self.facts.at_least(extent, lanes) {
            lanes = match lanes {
                _ if extent.as_constant().is_some() => lanes / 2,
                ..=4 => 1,
                _ => (lanes / 4).max(4),
            };
        }
        lanes
    }
}
