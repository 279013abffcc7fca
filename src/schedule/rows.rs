//! How many rows go through the stages of a reduction together, and where their values are kept.
//!
//! | Rows | Vectors lie | Together |
//! | --- | --- | --- |
//! | dense and long | along a row; their lanes are combined at its end | one |
//! | dense and short | along a row | a few dozen, so that one row's combining overlaps the next row |
//! | dense and very short | across rows, which are transposed through scratch | a few dozen |
//! | columns: dense from row to row | across rows, a lane each | a tile |

use fuselift_ir::{DType, Dim};
use rustc_hash::{FxHashMap, FxHashSet};

use super::stages::{Stage, Stages};
use super::tasks::TaskRanges;
use super::{Layout, Range, Scheduler, Statement, Sweep, Write, tuning};
use crate::indexing::axis_symbol;
use crate::kernel::{ExprId, Memory, Nest, Place};

/// What is common to all stages of one nest.
pub struct Rows<'a> {
    pub nest: &'a Nest,
    pub layout: &'a Layout,
    pub inner: Vec<Range>,
    pub batch: Option<Batch>,
    /// What stands for each reduction and each kept value from here on.
    pub known: FxHashMap<ExprId, ExprId>,
}

/// Rows that go through each stage together.
#[derive(Clone)]
pub struct Batch {
    /// Across the rows, without a body.
    pub sweep: Sweep,
    pub is_columns: bool,
    /// How many rows; the last batch has up to twice as many.
    pub size: i64,
}

impl Scheduler<'_> {
    /// The ranges are of the loops around a batch.
    pub(super) fn rows<'a>(&mut self, nest: &'a Nest, layout: &'a Layout, stages: &Stages) -> (TaskRanges, Rows<'a>) {
        let whole = |&axis: &usize| Range::new(axis_symbol(axis), Dim::ZERO, nest.domain.extent(axis));
        let inner = layout.inner.iter().map(whole).collect();
        let mut rows = Rows { nest, layout, inner, batch: None, known: FxHashMap::default() };
        if let Some((position, surplus)) = &layout.surplus {
            rows.inner[*position].end = &rows.inner[*position].end + surplus;
        }
        let is_columns = rows.vector_axis_in_row().is_none();
        let step = layout.outer.last().copied().zip(self.batch_size(&rows, stages, is_columns));
        let mut share = self.task_ranges(&nest.domain, &layout.outer, &rows.length(), step.as_slice());
        if let Some(((axis, size), range)) = step.and_then(|step| Some((step, share.ranges.pop()?))) {
            let mut swept: Vec<ExprId> = stages.row_writes.iter().map(|write| write.value).collect();
            swept.extend(nest.live(&self.exprs).into_iter().filter(|id| !stages.within_row.contains(id)));
            if is_columns {
                swept.extend(stages.passes.iter().flat_map(Stage::values).chain(self.spread_by_scratch(nest, stages)));
            }
            let accumulators = stages.passes.iter().map(|stage| stage.reductions.len()).max().unwrap_or(0);
            let mut width =
                self.width(&swept, axis, false, &nest.domain.extent(axis).minimum(&size.into()), accumulators);
            width.unroll = if is_columns { width.unroll } else { 1 };
            rows.batch =
                Some(Batch { sweep: Sweep { range, slot: self.counter(), width, body: Vec::new() }, is_columns, size });
        }
        (share, rows)
    }

    /// What is computed once a row comes back from scratch with a lane for each column, even if all
    /// columns have the same. So does everything that depends on it.
    fn spread_by_scratch(&self, nest: &Nest, stages: &Stages) -> Vec<ExprId> {
        let mut spread = FxHashSet::default();
        let mut live = nest.live(&self.exprs);
        live.retain(|id| {
            let is_source = |operand: &ExprId| !stages.within_row.contains(id) || spread.contains(operand);
            self.exprs.get(*id).operands().iter().any(is_source) && spread.insert(*id)
        });
        live
    }

    fn batch_size(&self, rows: &Rows, stages: &Stages, is_columns: bool) -> Option<i64> {
        let holds_them = |(longest, _): &&(i64, i64)| self.facts.seems_at_most(&rows.length(), *longest);
        match is_columns {
            true if rows.layout.is_transposed => Some(tuning::TRANSPOSED_ROWS),
            true => Some(self.columns_together(&rows.length(), stages)),
            false if rows.layout.surplus.is_some() => None,
            false => tuning::ROW_BATCHES.iter().find(holds_them).map(|(_, size)| *size),
        }
    }

    pub(super) fn columns_together(&self, length: &Dim, stages: &Stages) -> i64 {
        let (longest, size) = tuning::COLUMN_BATCH;
        if stages.passes.len() > 1 && self.facts.seems_at_most(length, longest) { size } else { tuning::COLUMN_TILE }
    }

    /// Room for one value of each row of the batch.
    pub(super) fn row_scratch(&mut self, rows: &Rows, dtype: DType) -> Place {
        self.allocate(Memory::Scratch, dtype, &rows.room(dtype).into()).plus(rows.position())
    }

    /// Room for one value of each element of the batch.
    pub(super) fn element_scratch(&mut self, rows: &Rows, dtype: DType) -> Place {
        let in_row = rows.nest.domain.position(&rows.layout.inner);
        let position = match rows.vector_axis_in_row() {
            Some(_) => rows.position() * rows.length() + in_row,
            None => in_row * rows.room(dtype) + rows.position(),
        };
        self.allocate(Memory::Scratch, dtype, &(rows.length() * rows.room(dtype))).plus(position)
    }
}

impl Rows<'_> {
    pub fn length(&self) -> Dim {
        self.nest.domain.volume(&self.layout.inner)
    }

    pub fn at_a_time(&self) -> i64 {
        self.batch.as_ref().map_or(1, |batch| batch.size)
    }

    pub fn vector_axis_in_row(&self) -> Option<usize> {
        self.layout.vector_axis.filter(|&axis| self.nest.domain.is_inner(axis))
    }

    /// `body` for each row of the batch.
    pub fn for_each(&self, body: Vec<Statement>) -> Vec<Statement> {
        match &self.batch {
            Some(Batch { sweep, is_columns: true, .. }) => vec![Statement::Sweep(Sweep { body, ..sweep.clone() })],
            Some(Batch { sweep, .. }) => vec![Statement::Loop { range: sweep.range.clone(), body }],
            None => body,
        }
    }

    /// Writes that read no row's elements, so that they can always be vectors across the batch.
    pub fn once_a_row(&self, writes: Vec<Write>) -> Vec<Statement> {
        match &self.batch {
            _ if writes.is_empty() => Vec::new(),
            Some(batch) => {
                vec![Statement::Sweep(Sweep { body: vec![Statement::write(writes)], ..batch.sweep.clone() })]
            }
            None => vec![Statement::write(writes)],
        }
    }

    /// The row's place in the batch. A column's total is read and written back, so where two
    /// vectors overlap, each needs its own. Transposed rows are too short to have totals.
    fn position(&self) -> Dim {
        match &self.batch {
            Some(Batch { sweep, is_columns: true, .. }) if !self.layout.is_transposed => {
                Dim::from(sweep.slot.clone()) - &sweep.range.start
            }
            Some(Batch { sweep, .. }) => sweep.range.progress(),
            None => Dim::ZERO,
        }
    }

    /// How many places a batch can have. An odd count of cache lines spreads columns over the cache.
    fn room(&self, dtype: DType) -> i64 {
        self.batch
            .as_ref()
            .map_or(1, |batch| 2 * batch.size + if batch.is_columns { 64 / dtype.size() as i64 } else { 0 })
    }
}
