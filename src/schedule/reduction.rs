//! The loops of a nest with inner axes.
//!
//! A short row is folded in registers. A long one goes in blocks, whose results join totals in
//! scratch; a float sum's total carries its rounding error along, so the error does not grow with
//! the length.

use fuselift_ir::{BinaryOp, CompareOp, DType, Dim, UnaryOp};
use rustc_hash::{FxHashMap, FxHashSet};

use super::rows::{Batch, Rows};
use super::stages::{Reduction, Stage, Stages};
use super::tasks::is_last;
use super::{Accumulator, Fold, Layout, Phase, Range, Scheduler, Statement, Sweep, Width, Write, tuning};
use crate::kernel::{Expr, ExprId, Nest, Rewriter};
use crate::scalar::identity;

/// How the inner loops are cut into blocks.
struct Blocks {
    /// The position among the inner axes of the one that is cut.
    position: usize,
    step: Dim,
}

impl Scheduler<'_> {
    pub(super) fn reduction(&mut self, nest: Nest, layout: &Layout) -> Phase {
        let mut stages = Stages::of(&nest, &self.exprs);
        let layout = &self.as_columns(&nest, layout, &stages).unwrap_or_else(|| layout.clone());
        let (share, mut rows) = self.rows(&nest, layout, &stages);
        let [before, after] = self.transpose_rows(&mut rows, &mut stages);
        let body = match rows.batch.clone() {
            Some(Batch { sweep, is_columns: true, .. })
                if stages.passes.len() == 1 && self.blocks(&rows, 4 * self.rows_in_a_block(&rows)).is_none() =>
            {
                // Short columns need no totals in scratch.
                rows.batch = None;
                vec![Statement::Sweep(Sweep { body: self.stages(&mut rows, stages), ..sweep })]
            }
            _ => self.stages(&mut rows, stages),
        };
        let lanes = self.capabilities.vector_bytes / 4;
        let body = [share.prologue, Statement::nested(&share.ranges, [before, body, after].concat())].concat();
        Phase { tasks: share.tasks, work: self.work(&nest, lanes), body }
    }

    fn stages(&mut self, rows: &mut Rows, mut stages: Stages) -> Vec<Statement> {
        let mut statements = Vec::new();
        let (kept, prefetches) = (self.worth_keeping(rows, &stages), self.prefetches(rows, &stages));
        for ((mut stage, kept), prefetches) in std::mem::take(&mut stages.passes).into_iter().zip(kept).zip(prefetches)
        {
            statements.extend(self.evaluate_once_a_row(rows, &stage, &stages.within_row));
            let mut loads = Vec::new();
            for id in kept {
                let place = self.element_scratch(rows, self.exprs.dtype(id));
                loads.push((id, self.exprs.load_copy(id, place.clone())));
                stage.writes.push(Write::new(place, id));
            }
            stage.replace(&mut self.exprs, &rows.known);
            statements.extend(self.stage(rows, stage, prefetches));
            rows.known.extend(loads);
        }
        let mut last = Stage { reductions: Vec::new(), writes: stages.row_writes };
        last.replace(&mut self.exprs, &rows.known);
        statements.extend(rows.once_a_row(last.writes));
        statements
    }

    /// For each stage, the values that it leaves in scratch for later ones.
    fn worth_keeping(&self, rows: &Rows, stages: &Stages) -> Vec<Vec<ExprId>> {
        let mut kept = vec![Vec::new(); stages.passes.len()];
        if kept.len() < 2 || !self.facts.at_most(&rows.length(), tuning::MAX_KEPT_ELEMENTS / rows.at_a_time()) {
            return kept;
        }
        let (mut first_stage, mut is_kept) = (FxHashMap::<ExprId, usize>::default(), FxHashSet::default());
        let in_row = |id: &ExprId| stages.within_row.contains(id);
        // A value that all columns share takes one lane, and may be too wide to fill a vector.
        let across_columns = rows.layout.vector_axis.filter(|_| rows.vector_axis_in_row().is_none());
        let varying = across_columns.map(|axis| self.varying(&rows.nest.live(&self.exprs), axis, false));
        let is_shared = |id: ExprId| varying.as_ref().is_some_and(|varying| varying.binary_search(&id).is_err());
        for (position, stage) in stages.passes.iter().enumerate() {
            let needed = self.exprs.reachable(stage.values(), |id| !in_row(&id) || first_stage.contains_key(&id));
            for id in needed.into_iter().filter(in_row) {
                let first = *first_stage.entry(id).or_insert(position);
                if first == position || is_shared(id) || matches!(self.exprs.get(id), Expr::Checked { .. }) {
                    continue;
                }
                let again = self.exprs.reachable([id], |id| !in_row(&id) || is_kept.contains(&id));
                let cost = |id: ExprId| if is_kept.contains(&id) { 1 } else { self.exprs.get(id).cost() };
                if again.into_iter().filter(in_row).map(cost).sum::<u32>() >= tuning::WORTH_KEEPING {
                    is_kept.insert(id);
                    kept[first].push(id);
                }
            }
        }
        kept
    }

    /// Computes ahead of a stage what it needs of the row as a whole.
    fn evaluate_once_a_row(
        &mut self,
        rows: &mut Rows,
        stage: &Stage,
        within_row: &FxHashSet<ExprId>,
    ) -> Vec<Statement> {
        let mut needed =
            self.exprs.reachable(stage.values(), |id| !within_row.contains(&id) || rows.known.contains_key(&id));
        needed.retain(|id| !within_row.contains(id) && !self.exprs.get(*id).operands().is_empty());
        let mut rewriter = Rewriter::replacing(rows.known.clone());
        let values: Vec<ExprId> = needed.iter().map(|&id| rewriter.expr(&mut self.exprs, id)).collect();
        if rows.batch.is_none() {
            return vec![Statement::Evaluate(values)];
        }
        let mut writes = Vec::new();
        for (id, value) in needed.into_iter().zip(values) {
            if !self.exprs.get(value).operands().is_empty() {
                writes.push(self.keep_for_row(rows, id, value));
            }
        }
        rows.once_a_row(writes)
    }

    /// The write that puts `value` in scratch, where it stands for `id` from then on.
    fn keep_for_row(&mut self, rows: &mut Rows, id: ExprId, value: ExprId) -> Write {
        let place = self.row_scratch(rows, self.exprs.dtype(id));
        rows.known.insert(id, self.exprs.load_copy(id, place.clone()));
        Write::new(place, value)
    }

    fn stage(&mut self, rows: &mut Rows, stage: Stage, mut each_point: Vec<Statement>) -> Vec<Statement> {
        let width =
            |axis| self.width(&stage.values(), axis, true, rows.nest.domain.extent(axis), stage.reductions.len());
        let across = rows.vector_axis_in_row().map(width);
        let Stage { reductions, writes } = stage;
        each_point
            .push(Statement::Compute { writes, updates: reductions.iter().map(|reduction| reduction.value).collect() });
        if reductions.is_empty() {
            return match across {
                Some(_) => rows.for_each(self.inner_loops(&rows.inner, across, each_point)),
                None => Statement::nested(&rows.inner, rows.for_each(each_point)),
            };
        }
        let folded = |&Reduction { op, result: id, .. }: &Reduction| {
            let result =
                self.exprs.in_place_of(id, |exprs| exprs.push(Expr::Folded(id.index() as u32), exprs.dtype(id)));
            Accumulator { op, result }
        };
        let accumulators: Vec<Accumulator> = reductions.iter().map(folded).collect();
        let results = reductions.iter().map(|reduction| reduction.result).zip(accumulators.clone());
        let blocks = match across {
            Some(width) if accumulators.iter().any(|accumulator| self.is_inexact_sum(accumulator)) => {
                self.blocks(rows, tuning::CHAIN * (width.lanes * width.unroll) as i64)
            }
            None if rows.batch.is_some() => self.blocks(rows, self.rows_in_a_block(rows)),
            _ => None,
        };
        let Some(Blocks { position, step }) = blocks else {
            let body = self.inner_loops(&rows.inner, across, each_point);
            let fold = Statement::Fold(Fold { accumulators, across, body });
            if rows.batch.is_none() {
                rows.known.extend(results.map(|(id, accumulator)| (id, accumulator.result)));
                return vec![fold];
            }
            let writes = results.map(|(id, accumulator)| self.keep_for_row(rows, id, accumulator.result)).collect();
            return rows.for_each(vec![fold, Statement::write(writes)]);
        };

        let (mut start, mut join) = (Vec::new(), Vec::new());
        for (id, accumulator) in results {
            let first = self.exprs.count();
            let total = self.total(rows, &accumulator, &mut start, &mut join);
            self.exprs.inherit(id, first, total);
            rows.known.insert(id, total);
        }
        let (mut around, mut within) = (rows.inner[..position].to_vec(), rows.inner[position..].to_vec());
        let (block, extent) = (self.counter(), within[0].end.clone());
        let (number, mut prologue) = (Dim::from(block.clone()), rows.once_a_row(start));
        let count = self.named(extent.floor_div(&step).maximum(&Dim::ONE), &mut prologue);
        let length = is_last(&number, &count) * (extent - &count * &step) + &step;
        within[0] = Range::new(within[0].counter.clone(), number * step, length);
        around.push(Range::new(block, Dim::ZERO, count));
        let fold = Fold { accumulators, across, body: self.inner_loops(&within, across, each_point) };
        let each_block = rows.for_each(vec![Statement::Fold(fold), Statement::write(join)]);
        [prologue, Statement::nested(&around, each_block)].concat()
    }

    /// `body` at each point of `ranges`, the last of which is swept if there is a width.
    fn inner_loops(&mut self, ranges: &[Range], width: Option<Width>, body: Vec<Statement>) -> Vec<Statement> {
        match (width, ranges) {
            (Some(width), [outer @ .., last]) => Statement::nested(
                outer,
                vec![Statement::Sweep(Sweep { range: last.clone(), slot: self.counter(), width, body })],
            ),
            _ => Statement::nested(ranges, body),
        }
    }

    /// Blocks of about `size` points, unless the whole row is no longer.
    fn blocks(&self, rows: &Rows, size: i64) -> Option<Blocks> {
        let mut inside = Dim::ONE;
        for (position, &axis) in rows.layout.inner.iter().enumerate().rev() {
            let with_axis = &inside * rows.nest.domain.extent(axis);
            if !self.facts.is_usually_at_most(&with_axis, size) {
                return Some(Blocks { position, step: Dim::from(size).floor_div(&inside) });
            }
            inside = with_axis;
        }
        None
    }

    /// Rows that lie far apart are each a stream for the prefetcher, so few are read at a time.
    fn rows_in_a_block(&self, rows: &Rows) -> i64 {
        let Some((batch, &axis)) = rows.batch.as_ref().zip(rows.layout.outer.last()) else { return tuning::CHAIN };
        let Width { lanes, unroll } = batch.sweep.width;
        if rows.layout.is_transposed {
            tuning::TRANSPOSED_ROWS
        } else if self.streams(rows.nest).is_empty()
            || self.is_window(rows)
            || self.facts.seems_at_most(rows.nest.domain.extent(axis), 2 * lanes * unroll)
        {
            tuning::CHAIN
        } else {
            tuning::ROW_STREAMS
        }
    }

    /// Whether the rows are small windows in several directions. They overlap, so they are in the cache.
    fn is_window(&self, rows: &Rows) -> bool {
        rows.layout.inner.len() > 1 && rows.length().as_constant().is_some_and(|taps| taps <= 4 * tuning::CHAIN)
    }

    fn is_inexact_sum(&self, accumulator: &Accumulator) -> bool {
        accumulator.op == BinaryOp::Add && self.exprs.dtype(accumulator.result).is_float()
    }

    /// Adds the writes that start a total in scratch and that join a block to it, and returns its final value.
    fn total(&mut self, rows: &Rows, block: &Accumulator, start: &mut Vec<Write>, join: &mut Vec<Write>) -> ExprId {
        let (op, dtype, is_inexact) = (block.op, self.exprs.dtype(block.result), self.is_inexact_sum(block));
        let nothing =
            self.exprs.in_place_of(block.result, |exprs| exprs.push(Expr::Scalar(identity(op, dtype)), dtype));
        let mut cell = || {
            let place = self.row_scratch(rows, dtype);
            start.push(Write::new(place.clone(), nothing));
            (self.exprs.load(place.clone(), dtype), place)
        };
        let ((total, total_place), error) = (cell(), is_inexact.then(cell));
        let exprs = &mut self.exprs;
        let sum = exprs.binary(op, total, block.result);
        join.push(Write::new(total_place, sum));
        let Some((error, error_place)) = error else { return total };

        // Knuth's two-sum: exactly what the addition has rounded away.
        let from_block = exprs.binary(BinaryOp::Sub, sum, total);
        let from_total = exprs.binary(BinaryOp::Sub, sum, from_block);
        let lost_of_total = exprs.binary(BinaryOp::Sub, total, from_total);
        let lost_of_block = exprs.binary(BinaryOp::Sub, block.result, from_block);
        let lost = exprs.binary(BinaryOp::Add, lost_of_total, lost_of_block);
        join.push(Write::new(error_place, exprs.binary(BinaryOp::Add, error, lost)));
        // The error is NaN once the total is infinite, and adding a zero one could flip the sign of 0.
        let size = exprs.push(Expr::Unary(UnaryOp::Abs, error), dtype);
        let matters = exprs.push(Expr::Compare(CompareOp::Gt, size, nothing), DType::Bool);
        let corrected = exprs.binary(BinaryOp::Add, total, error);
        exprs.push(Expr::Select(matters, corrected, total), dtype)
    }
}
