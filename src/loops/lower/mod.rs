//! Lowers a schedule to the loops IR: this file has the statements, `values` the expressions,
//! `indices` the integer arithmetic, `access` the loads and stores, and `shuffles` the lane moves.

mod access;
mod fold;
mod in_place;
mod indices;
mod shuffles;
mod tile;
mod transpose;
mod values;

use std::cell::Cell;

use fuselift_ir::{Dim, Error, ErrorKind, Result, Symbol};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Builder, Function, Op, Sources, Type, Value, WordOp};
use crate::kernel::{ExprId, Expressions};
use crate::schedule::{PHASE_SHIFT, Phase, Range, Schedule, Statement, Sweep, task_symbol};
use crate::target::Capabilities;
use fold::OpenFold;

pub fn lower(schedule: &Schedule, capabilities: Capabilities) -> Result<Function> {
    Ok(build(schedule, Builder::new(capabilities))?.finish())
}

/// The same function, and the nodes that the schedule's expressions give its statements.
pub fn lower_with_sources(schedule: &Schedule, capabilities: Capabilities) -> Result<(Function, Sources)> {
    Ok(build(schedule, Builder::with_sources(capabilities))?.finish_with_sources())
}

fn build(schedule: &Schedule, mut b: Builder) -> Result<Builder> {
    let mut lowering = Lowering {
        exprs: &schedule.exprs,
        symbols: FxHashMap::default(),
        known: FxHashMap::default(),
        step: None,
        fold: OpenFold::default(),
        in_place: schedule.in_place,
        has_overflowed: Cell::new(false),
    };
    let (first, last) = (b.pure(Type::Word, Op::FirstTask), b.pure(Type::Word, Op::LastTask));
    match &schedule.phases[..] {
        [only] => lowering.phase(&mut b, only, first, last),
        phases => {
            let current = b.word_op_with(WordOp::ShiftRight, first, PHASE_SHIFT.into());
            for (number, phase) in (0..).zip(phases) {
                let is_current = b.word_op_with(WordOp::Equal, current, number);
                b.branch(is_current, false, &[], |b| {
                    let [first, last] =
                        [first, last].map(|task| b.word_op_with(WordOp::Sub, task, number << PHASE_SHIFT));
                    lowering.phase(b, phase, first, last);
                    Vec::new()
                });
            }
        }
    }
    match lowering.has_overflowed.get() {
        true => {
            Err(Error::new(ErrorKind::OverLimit, "an index is beyond 64 bits, or its expression has too many terms"))
        }
        false => Ok(b),
    }
}

struct Lowering<'a> {
    exprs: &'a Expressions,
    /// The loop counters and named indices in scope.
    symbols: FxHashMap<Symbol, Value>,
    /// The expressions that have been computed and are in scope.
    known: FxHashMap<ExprId, Lanes>,
    step: Option<Step>,
    fold: OpenFold,
    in_place: bool,
    /// Whether an index had no value, so that the code is wrong.
    has_overflowed: Cell<bool>,
}

/// The value of an expression.
#[derive(Clone)]
enum Lanes {
    /// The same in every lane, and held in one.
    Uniform(Value),
    /// One vector for each of the step's copies.
    Varying(Vectors),
}

type Vectors = SmallVec<[Value; 4]>;

/// The vectors that one pass through a sweep's body works on.
struct Step {
    counter: Symbol,
    slot: Symbol,
    lanes: usize,
    copies: Vec<Copy>,
}

#[derive(Clone, Copy)]
struct Copy {
    counter: Position,
    slot: Position,
    /// Whether it may have moved back over lanes that are done.
    may_overlap: bool,
}

/// A word plus a number, kept apart so that the number can go into an address.
#[derive(Clone, Copy, PartialEq)]
struct Position(Value, i64);

impl Lowering<'_> {
    fn phase(&mut self, b: &mut Builder, phase: &Phase, first: Value, last: Value) {
        if phase.tasks == 1 {
            self.symbols.insert(task_symbol(), b.word(0));
            return self.block(b, &phase.body);
        }
        self.repeat(b, (first, last, 1), |this, b, task| {
            this.symbols.insert(task_symbol(), task);
            this.block(b, &phase.body);
        });
    }

    fn block(&mut self, b: &mut Builder, statements: &[Statement]) {
        let outside = self.known.clone();
        for statement in statements {
            match statement {
                Statement::Let(name, index) => {
                    let value = self.word(b, index);
                    self.symbols.insert(name.clone(), value);
                }
                Statement::Evaluate(values) => self.evaluate(b, values),
                Statement::Loop { range, body } => self.serial_loop(b, range, body),
                Statement::When { condition, body } => {
                    let condition = self.word(b, condition);
                    b.branch(condition, false, &[], |b| {
                        self.block(b, body);
                        Vec::new()
                    });
                }
                Statement::Piece { task, tasks, body } => self.piece(b, task, tasks, body),
                Statement::Sweep(sweep) => self.sweep(b, sweep),
                Statement::Fold(fold) => self.fold(b, fold),
                Statement::Compute { writes, updates } => {
                    // What it stores may change what its loads from scratch would give.
                    let before = self.known.clone();
                    let values: Vec<ExprId> =
                        writes.iter().map(|write| write.value).chain(updates.iter().copied()).collect();
                    self.evaluate(b, &values);
                    self.store(b, writes);
                    self.accumulate(b, updates);
                    self.known = before;
                }
                Statement::Transpose(transpose) => self.transpose(b, transpose),
                Statement::Tile(tile) => self.tile(b, tile),
                Statement::Multiply(multiply) => self.multiply(b, multiply),
                Statement::Prefetch(place, load) => self.prefetch(b, place, *load),
            }
            b.work_for(&[]);
        }
        self.known = outside;
    }

    /// A branch, so that nothing is hoisted out to stay alive through all the other pieces.
    fn piece(&mut self, b: &mut Builder, task: &Dim, tasks: &Dim, body: &[Statement]) {
        let (start, end) = (self.word(b, &task.maximum(&Dim::ZERO)), self.word(b, &(task + 1).minimum(tasks)));
        let is_own = b.word_op(WordOp::Less, start, end);
        b.branch(is_own, false, &[], |b| {
            self.symbols.insert(task_symbol(), if *tasks == 1 { b.word(0) } else { start });
            self.block(b, body);
            Vec::new()
        });
    }

    /// A loop that carries the open fold's accumulators.
    fn repeat(
        &mut self,
        b: &mut Builder,
        bounds: (Value, Value, i32),
        body: impl FnOnce(&mut Self, &mut Builder, Value),
    ) {
        let initial = self.fold.partials.clone();
        self.fold.partials = b.repeat(bounds, &initial, |b, counter, current| {
            self.fold.partials = current.to_vec();
            body(self, b, counter);
            self.fold.partials.clone()
        });
    }

    fn serial_loop(&mut self, b: &mut Builder, range: &Range, body: &[Statement]) {
        let start = self.word(b, &range.start);
        let pass = |this: &mut Self, b: &mut Builder, counter: Value| {
            this.symbols.insert(range.counter.clone(), counter);
            this.block(b, body);
        };
        if &range.end - &range.start == 1 {
            return pass(self, b, start);
        }
        let end = self.word(b, &range.end);
        self.repeat(b, (start, end, 1), pass);
    }

    /// A main loop of whole steps, then the rest: in one step if its length is known, else a vector at a time.
    fn sweep(&mut self, b: &mut Builder, sweep: &Sweep) {
        let (lanes, unroll) = (sweep.width.lanes as i64, sweep.width.unroll as i64);
        let (start, length) = (self.word(b, &sweep.range.start), &sweep.range.end - &sweep.range.start);
        let stride = lanes * unroll;
        let whole = |base: Value| {
            let copy = |copy| Copy {
                counter: Position(base, copy * lanes),
                slot: Position(base, copy * lanes),
                may_overlap: false,
            };
            (0..unroll).map(copy).collect()
        };
        let known_length = length.as_constant();
        let length = self.word(b, &length);
        let main_length = match stride.count_ones() {
            1 => b.word_op_with(WordOp::And, length, -stride),
            _ => {
                let steps = b.word_op_with(WordOp::DivUnsigned, length, stride);
                b.word_op_with(WordOp::Mul, steps, stride)
            }
        };
        let main_end = b.word_op(WordOp::Add, start, main_length);
        match known_length.map(|length| length / stride) {
            Some(0) => {}
            Some(1) => self.step(b, sweep, whole(start)),
            _ => self.repeat(b, (start, main_end, stride as i32), |this, b, base| this.step(b, sweep, whole(base))),
        }
        if self.in_place && !self.fold.across {
            return self.finish_without_overlap(b, sweep, start, main_length, length);
        }
        if let Some(length) = known_length {
            let rest = (length - length % stride..length).step_by(lanes as usize).map(|slot| Copy {
                counter: Position(start, slot.min(length - lanes)),
                slot: Position(start, slot),
                may_overlap: slot > length - lanes,
            });
            return self.step(b, sweep, rest.collect());
        }
        if stride > 1 {
            let end = b.word_op(WordOp::Add, start, length);
            let last = b.word_op_with(WordOp::Sub, end, lanes);
            self.repeat(b, (main_end, end, lanes as i32), |this, b, slot| {
                let counter = Position(b.word_op(WordOp::Min, slot, last), 0);
                this.step(b, sweep, vec![Copy { counter, slot: Position(slot, 0), may_overlap: true }]);
            });
        }
    }

    fn step(&mut self, b: &mut Builder, sweep: &Sweep, copies: Vec<Copy>) {
        if !copies.is_empty() {
            self.step = Some(Step {
                counter: sweep.range.counter.clone(),
                slot: sweep.slot.clone(),
                lanes: sweep.width.lanes,
                copies,
            });
            self.block(b, &sweep.body);
            self.step = None;
        }
    }

    fn lanes(&self) -> usize {
        self.step.as_ref().map_or(1, |step| step.lanes)
    }

    fn copies(&self) -> usize {
        self.step.as_ref().map_or(1, |step| step.copies.len())
    }

    /// Whether the index differs from lane to lane.
    fn varies(&self, index: &Dim) -> bool {
        let Some(step) = &self.step else { return false };
        index.any_symbol(&mut |symbol| match ExprId::from_lookup(symbol) {
            Some(id) => matches!(self.known[&id], Lanes::Varying(_)),
            None => *symbol == step.counter || *symbol == step.slot,
        })
    }
}
