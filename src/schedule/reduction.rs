//! The loops of a nest with inner axes.
//!
//! Vectors lie either along a row, and their lanes are combined at its end, or across rows, each
//! lane with a row of its own ("columns"). A short row is folded in registers. A long one goes in
//! blocks, whose results join totals in scratch; a float sum's total carries its rounding error
//! along, so the error does not grow with the length.

use fuselift_ir::{BinaryOp, CompareOp, DType, Dim, Symbol, UnaryOp};
use rustc_hash::{FxHashMap, FxHashSet};

use super::stages::{Reduction, Stage, Stages};
use super::tasks::is_last;
use super::{Accumulator, Fold, Layout, Phase, Range, Scheduler, Statement, Sweep, Width, Write, tuning};
use crate::indexing::axis_symbol;
use crate::kernel::{Expr, ExprId, Memory, Nest, Place, Rewriter};
use crate::scalar::identity;

/// What is common to all stages of one nest.
struct Rows<'a> {
    nest: &'a Nest,
    layout: &'a Layout,
    inner: Vec<Range>,
    /// With vectors across rows, the sweep that does that, without a body.
    columns: Option<Sweep>,
    /// What stands for each reduction and each kept value from here on.
    known: FxHashMap<ExprId, ExprId>,
}

/// How the inner loops are cut into blocks.
struct Blocks {
    /// The position among the inner axes of the one that is cut.
    position: usize,
    step: Dim,
}

impl Scheduler<'_> {
    pub(super) fn reduction(&mut self, nest: Nest, layout: &Layout) -> Phase {
        let (domain, stages) = (&nest.domain, Stages::of(&nest, &self.exprs));
        let mut inner: Vec<Range> =
            layout.inner.iter().map(|&axis| Range::new(axis_symbol(axis), Dim::ZERO, domain.extent(axis))).collect();
        if let Some((position, surplus)) = &layout.surplus {
            inner[*position].end = &inner[*position].end + surplus;
        }
        let column_axis = layout.vector_axis.filter(|&axis| !domain.is_inner(axis));
        let steps: Vec<_> = column_axis.map(|axis| (axis, tuning::COLUMN_TILE)).into_iter().collect();
        let mut tile = self.tile(domain, &layout.outer, &domain.volume(&layout.inner), &steps);

        let everything: Vec<ExprId> =
            nest.stores.iter().map(|store| store.value).chain(stages.passes.iter().flat_map(Stage::values)).collect();
        let accumulators = stages.passes.iter().map(|stage| stage.reductions.len()).max().unwrap_or(0);
        let columns = column_axis.and_then(|axis| {
            let width = self.width(&everything, axis, false, domain.extent(axis), accumulators);
            Some(Sweep { range: tile.ranges.pop()?, slot: self.counter(), width, body: Vec::new() })
        });
        let mut rows = Rows { nest: &nest, layout, inner, columns, known: FxHashMap::default() };
        let body = match rows.columns.clone() {
            Some(sweep) if self.blocks(&rows, 2 * self.rows_in_a_block(&rows, &sweep)).is_none() => {
                // Short columns go through all their stages inside one sweep.
                rows.columns = None;
                vec![Statement::Sweep(Sweep { body: self.stages(&mut rows, stages), ..sweep })]
            }
            _ => self.stages(&mut rows, stages),
        };
        let lanes = self.capabilities.vector_bytes / 4;
        let body = [tile.prologue, Statement::nested(&tile.ranges, body)].concat();
        Phase { tasks: tile.tasks, work: self.work(&nest, Width { lanes, unroll: 1 }), body }
    }

    fn stages(&mut self, rows: &mut Rows, mut stages: Stages) -> Vec<Statement> {
        let mut statements = Vec::new();
        let kept = self.worth_keeping(rows, &stages);
        for (mut stage, kept) in std::mem::take(&mut stages.passes).into_iter().zip(kept) {
            statements.extend(self.evaluate_once_a_row(rows, &stage, &stages.within_row));
            let mut loads = Vec::new();
            for id in kept {
                let (domain, dtype) = (&rows.nest.domain, self.exprs.dtype(id));
                let mut place = self.allocate(Memory::Scratch, dtype, &domain.volume(&rows.layout.inner));
                place.offset = place.offset + domain.position(&rows.layout.inner);
                loads.push((id, self.exprs.load(place.clone(), dtype)));
                stage.writes.push(Write::new(place, id));
            }
            stage.replace(&mut self.exprs, &rows.known);
            statements.extend(self.stage(rows, stage));
            rows.known.extend(loads);
        }
        let mut last = Stage { reductions: Vec::new(), writes: stages.row_writes };
        last.replace(&mut self.exprs, &rows.known);
        statements.extend(rows.for_each_row(last.writes));
        statements
    }

    /// For each stage, the values that it leaves in scratch for later ones.
    fn worth_keeping(&self, rows: &Rows, stages: &Stages) -> Vec<Vec<ExprId>> {
        let mut kept = vec![Vec::new(); stages.passes.len()];
        let fits = || self.facts.at_most(&rows.nest.domain.volume(&rows.layout.inner), tuning::MAX_KEPT_ROW);
        if kept.len() < 2 || rows.vector_axis_in_row().is_none() || !fits() {
            return kept;
        }
        let (mut first_stage, mut is_kept) = (FxHashMap::<ExprId, usize>::default(), FxHashSet::default());
        let in_row = |id: &ExprId| stages.within_row.contains(id);
        for (position, stage) in stages.passes.iter().enumerate() {
            let needed = self.exprs.reachable(stage.values(), |id| !in_row(&id) || first_stage.contains_key(&id));
            for id in needed.into_iter().filter(in_row) {
                let first = *first_stage.entry(id).or_insert(position);
                let mut again = self.exprs.reachable([id], |id| !in_row(&id) || is_kept.contains(&id));
                again.retain(in_row);
                let cost: u32 =
                    again.iter().map(|id| if is_kept.contains(id) { 1 } else { self.exprs.get(*id).cost() }).sum();
                if first < position
                    && cost >= tuning::WORTH_KEEPING
                    && !matches!(self.exprs.get(id), Expr::Checked { .. })
                {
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
        if rows.columns.is_none() {
            return values.first().map(|_| Statement::Evaluate(values.clone())).into_iter().collect();
        }
        let mut writes = Vec::new();
        for (id, value) in needed.into_iter().zip(values) {
            let place = self.row_scratch(rows, self.exprs.dtype(id));
            rows.known.insert(id, self.exprs.load(place.clone(), self.exprs.dtype(id)));
            writes.push(Write::new(place, value));
        }
        rows.for_each_row(writes)
    }

    fn stage(&mut self, rows: &mut Rows, stage: Stage) -> Vec<Statement> {
        let along = rows.vector_axis_in_row();
        let across = along
            .map(|axis| self.width(&stage.values(), axis, true, rows.nest.domain.extent(axis), stage.reductions.len()));
        let Stage { reductions, writes } = stage;
        let compute =
            Statement::Compute { writes, updates: reductions.iter().map(|reduction| reduction.value).collect() };
        if reductions.is_empty() {
            return self.inner_loops(&rows.inner, across, rows.across_rows(vec![compute]));
        }
        let folded = |reduction: &Reduction| {
            let result =
                self.exprs.push(Expr::Folded(reduction.result.index() as u32), self.exprs.dtype(reduction.result));
            Accumulator { op: reduction.op, result }
        };
        let accumulators: Vec<Accumulator> = reductions.iter().map(folded).collect();
        let blocks = match (across, &rows.columns) {
            (Some(width), _) if accumulators.iter().any(|accumulator| self.is_inexact_sum(accumulator)) => {
                self.blocks(rows, tuning::CHAIN * (width.lanes * width.unroll) as i64)
            }
            (_, Some(sweep)) => self.blocks(rows, self.rows_in_a_block(rows, sweep)),
            _ => None,
        };
        let Some(Blocks { position, step }) = blocks else {
            rows.known
                .extend(reductions.iter().zip(&accumulators).map(|(reduction, own)| (reduction.result, own.result)));
            let body = self.inner_loops(&rows.inner, across, vec![compute]);
            return vec![Statement::Fold(Fold { accumulators, across, body })];
        };

        let (mut start, mut join) = (Vec::new(), Vec::new());
        for (reduction, accumulator) in reductions.iter().zip(&accumulators) {
            let total = self.total(rows, accumulator, &mut start, &mut join);
            rows.known.insert(reduction.result, total);
        }
        let (mut around, mut within) = (rows.inner[..position].to_vec(), rows.inner[position..].to_vec());
        let (block, extent) = (Dim::from(self.counter()), within[0].end.clone());
        let count = extent.floor_div(&step).maximum(&Dim::ONE);
        let length = if &count * &step == extent {
            step.clone()
        } else {
            is_last(&block, &count) * (extent - &count * &step) + &step
        };
        within[0] = Range::new(within[0].counter.clone(), &block * step, length);
        around.extend(block.as_symbol().map(|counter| Range::new(counter.clone(), Dim::ZERO, count)));
        let fold = Fold { accumulators, across, body: self.inner_loops(&within, across, vec![compute]) };
        let each_block = rows.across_rows(vec![Statement::Fold(fold), Statement::write(join)]);
        [rows.for_each_row(start), Statement::nested(&around, each_block)].concat()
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
            if !self.facts.at_most(&with_axis, size) {
                return Some(Blocks { position, step: Dim::from(size).floor_div(&inside) });
            }
            inside = with_axis;
        }
        None
    }

    /// Rows that lie far apart are each a stream for the prefetcher, so few are read at a time.
    fn rows_in_a_block(&self, rows: &Rows, sweep: &Sweep) -> i64 {
        let columns = rows.layout.outer.last().map_or(&Dim::ONE, |&axis| rows.nest.domain.extent(axis));
        if self.facts.at_most(columns, sweep.width.lanes * sweep.width.unroll * 2) {
            tuning::CHAIN
        } else {
            tuning::ROW_STREAMS
        }
    }

    fn is_inexact_sum(&self, accumulator: &Accumulator) -> bool {
        accumulator.op == BinaryOp::Add && self.exprs.dtype(accumulator.result).is_float()
    }

    /// Adds the writes that start a total in scratch and that join a block to it, and returns its final value.
    fn total(&mut self, rows: &Rows, block: &Accumulator, start: &mut Vec<Write>, join: &mut Vec<Write>) -> ExprId {
        let (op, dtype, is_inexact) = (block.op, self.exprs.dtype(block.result), self.is_inexact_sum(block));
        let nothing = self.exprs.push(Expr::Scalar(identity(op, dtype)), dtype);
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

    /// Room for one value of each row that a task works on at a time.
    fn row_scratch(&mut self, rows: &Rows, dtype: DType) -> Place {
        let Some(sweep) = &rows.columns else { return self.allocate(Memory::Scratch, dtype, &Dim::ONE) };
        let Place { memory, offset } = self.allocate(Memory::Scratch, dtype, &(2 * tuning::COLUMN_TILE + 64).into());
        Place { memory, offset: offset + Symbol::clone(&sweep.slot) - &sweep.range.start }
    }
}

impl Rows<'_> {
    fn vector_axis_in_row(&self) -> Option<usize> {
        self.layout.vector_axis.filter(|&axis| self.nest.domain.is_inner(axis))
    }

    fn across_rows(&self, body: Vec<Statement>) -> Vec<Statement> {
        match &self.columns {
            Some(sweep) => vec![Statement::Sweep(Sweep { body, ..sweep.clone() })],
            None => body,
        }
    }

    fn for_each_row(&self, writes: Vec<Write>) -> Vec<Statement> {
        if writes.is_empty() { Vec::new() } else { self.across_rows(vec![Statement::write(writes)]) }
    }
}
