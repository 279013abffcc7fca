//! Cuts the outer axes into tasks. The cuts depend on sizes alone, never on the number of threads.

use fuselift_ir::{Atom, Dim};

use super::{Phase, Range, Scheduler, Statement, task_symbol, tuning};
use crate::indexing::{Domain, axis_symbol};

/// The part of the outer axes that one task covers.
pub struct TaskRanges {
    pub tasks: Dim,
    /// Names what the ranges need.
    pub prologue: Vec<Statement>,
    /// One for each axis, in their order.
    pub ranges: Vec<Range>,
}

impl Scheduler<'_> {
    /// `row` is how many elements lie under each point of `axes`. An axis in `steps` is cut at the
    /// multiples of its step, and its last part takes the remainder too, so it holds whole vectors.
    pub(super) fn task_ranges(
        &mut self,
        domain: &Domain,
        axes: &[usize],
        row: &Dim,
        steps: &[(usize, i64)],
    ) -> TaskRanges {
        let ranges = axes.iter().map(|&axis| Range::new(axis_symbol(axis), Dim::ZERO, domain.extent(axis)));
        let mut share = TaskRanges { tasks: Dim::ONE, prologue: Vec::new(), ranges: ranges.collect() };
        let (mut inside, mut cuts) = (row.clone(), Vec::new());
        for (position, &axis) in axes.iter().enumerate().rev() {
            let extent = domain.extent(axis);
            let fixed = steps.iter().find(|(own, _)| *own == axis).map(|(_, step)| Dim::from(*step));
            let (count, step) = match &fixed {
                Some(step) => (extent.floor_div(step).maximum(&Dim::ONE), step.clone()),
                None if self.is_inline => (Dim::ONE, extent.clone()),
                None => {
                    let step = Dim::from(tuning::TASK_ELEMENTS).floor_div(&inside).maximum(&Dim::ONE);
                    (extent.ceil_div(&step), step)
                }
            };
            if count != 1 {
                cuts.push((position, count, step, fixed.is_some()));
            }
            inside = inside * as_one_factor(extent);
        }
        let (mut task, last) = (Dim::from(task_symbol()), cuts.len());
        for (number, (position, count, step, is_fixed)) in (1..).zip(cuts) {
            let extent = domain.extent(axes[position]);
            let is_even = extent.exact_div(&step).is_some_and(|parts| parts == count);
            share.tasks = share.tasks * as_one_factor(&count);
            let (count, mut part) = (self.named(count, &mut share.prologue), task.clone());
            if number < last {
                task = self.named(task.floor_div(&count), &mut share.prologue);
                part = self.named(part - &task * &count, &mut share.prologue);
            }
            let start = self.named(&part * &step, &mut share.prologue);
            let length = match is_fixed {
                _ if is_even => step,
                true => is_last(&part, &count) * (extent - &count * &step) + step,
                false => step.minimum(&(extent - &start)),
            };
            share.ranges[position] = Range::new(axis_symbol(axes[position]), start, length);
        }
        share
    }

    /// A symbol for an index that is never negative.
    pub(super) fn named(&mut self, index: Dim, statements: &mut Vec<Statement>) -> Dim {
        if index.as_symbol().is_some() || index.as_constant().is_some() {
            return index;
        }
        let name = self.counter();
        statements.push(Statement::Let(name.clone(), index));
        name.into()
    }

    /// Runs the pieces of a kernel in one phase, or in several if the sum of their sizes is too long an expression.
    pub(super) fn in_few_phases(&mut self, parts: Vec<Phase>) -> Vec<Phase> {
        let (mut phases, mut waiting, mut weight) = (Vec::new(), Vec::new(), 0);
        for part in parts {
            let is_symbolic = |size: &&Dim| size.as_constant().is_none();
            let own: u32 = [&part.tasks, &part.work].into_iter().filter(is_symbolic).map(Dim::weight).sum();
            if weight + own > tuning::MAX_PHASE_WEIGHT && !waiting.is_empty() {
                phases.push(self.together(std::mem::take(&mut waiting)));
                weight = 0;
            }
            weight += own;
            waiting.push(part);
        }
        phases.push(self.together(waiting));
        phases
    }

    /// One phase that runs the pieces of a kernel. A few pieces share each task, since they tend
    /// to touch the same cache lines; many follow one another.
    fn together(&mut self, mut parts: Vec<Phase>) -> Phase {
        if parts.len() == 1 {
            return parts.swap_remove(0);
        }
        let share_tasks = parts.len() <= tuning::MAX_INTERLEAVED_PIECES;
        let mut phase = Phase { tasks: Dim::ZERO, work: Dim::ZERO, body: Vec::new() };
        let whole = self.counter();
        phase.body.push(Statement::Let(whole.clone(), task_symbol().into()));
        for part in parts {
            let own = Dim::from(whole.clone()) - if share_tasks { &Dim::ZERO } else { &phase.tasks };
            phase.body.push(Statement::Piece { task: own, tasks: part.tasks.clone(), body: part.body });
            phase.tasks = if share_tasks { phase.tasks.maximum(&part.tasks) } else { phase.tasks + part.tasks };
            phase.work = phase.work + part.work;
        }
        phase
    }
}

/// A count in a form that products leave whole: multiplied out, six sums have too many terms.
pub fn as_one_factor(count: &Dim) -> Dim {
    let is_sum = count.terms().len() + usize::from(count.constant_term() != 0) > 1;
    if is_sum { Atom::Max(Dim::ZERO, count.clone()).into() } else { count.clone() }
}

/// 1 for the last of `count` parts, and 0 for the others.
pub fn is_last(part: &Dim, count: &Dim) -> Dim {
    (part + 2 - count).maximum(&Dim::ZERO)
}
