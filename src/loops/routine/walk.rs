//! Cuts a routine's tensors into tasks: one *line* along its axis, or a chunk of lines that are adjacent in memory.

use std::iter::zip;

use fuselift_ir::{DType, Dim};

use super::{Kind, Routine};
use crate::indexing::{Facts, SMALL, argument_symbol, as_argument};
use crate::loops::{Address, Builder, Op, Store, Type, Value, WordOp, elementwise};

/// The most lines in a task.
pub const CHUNK: i64 = 256;

pub struct Axis {
    pub extent: Dim,
    /// For each tensor.
    strides: Vec<Dim>,
}

pub struct Walk {
    /// The dtype of each tensor, and the argument that has its address.
    tensors: Vec<(DType, usize)>,
    outer: Vec<Axis>,
    pub along: Axis,
    /// The axis across the lines of a task, if it has several.
    pub columns: Option<Axis>,
    /// Across the columns; or for a sort, along the line.
    pub lanes: usize,
}

/// One task, in the code that is being built.
pub struct Task {
    pub tensors: Vec<Lines>,
    /// Of the last operand.
    pub length: Value,
    pub result_length: Value,
    /// How many lines it has, unless that is always one.
    pub width: Option<Value>,
    pub lanes: usize,
}

/// A task's part of one tensor.
#[derive(Clone, Copy)]
pub struct Lines {
    pub dtype: DType,
    first: Value,
    /// In bytes, as is `across`.
    along: Value,
    across: Value,
}

impl Walk {
    /// `None` if the last operand is empty.
    pub fn new(routine: Routine, facts: &Facts, lanes: usize) -> Option<Walk> {
        let tensors: Vec<_> = zip(routine.tensors(), (2 + routine.rank..).step_by(1 + routine.rank)).collect();
        let axis = |axis: usize| Axis {
            extent: argument_symbol(2 + axis, false).into(),
            strides: tensors.iter().map(|(_, address)| argument_symbol(address + 1 + axis, true).into()).collect(),
        };
        if !(0..routine.rank).all(|at| facts.at_least(&axis(at).extent, 1)) {
            return None;
        }
        let mut outer: Vec<Axis> = Vec::new();
        for next in (0..routine.rank).filter(|&at| at != routine.axis).map(axis) {
            let continues =
                |last: &Axis| zip(&last.strides, &next.strides).all(|(a, b)| facts.equal(a, b * &next.extent));
            match outer.last_mut() {
                _ if facts.equal(&next.extent, 1) => {}
                Some(last) if continues(last) => *last = Axis { extent: &last.extent * next.extent, ..next },
                _ => outer.push(next),
            }
        }
        let is_sort = matches!(routine.kind, Kind::ArgSort { .. });
        let is_across = |last: &mut Axis| facts.equal(&last.strides[0], 1) && facts.at_least(&last.extent, SMALL);
        let columns = outer.pop_if(|last| !is_sort && is_across(last)).map(|last| last.with_known_strides(facts));
        let along = if columns.is_some() { axis(routine.axis) } else { axis(routine.axis).with_known_strides(facts) };
        let has_vectors = match (routine.kind, &columns) {
            (Kind::Scatter { .. }, Some(columns)) => columns.strides[1] == 0 && columns.strides[2] == 1,
            (_, Some(columns)) => columns.strides[1] == 1,
            (_, None) => is_sort && along.strides[1] == 1 && facts.at_least(&along.extent, lanes),
        };
        Some(Walk { tensors, outer, along, columns, lanes: if has_vectors { lanes } else { 1 } })
    }

    pub fn tasks(&self) -> Dim {
        let chunks = self.columns.as_ref().map_or(Dim::ONE, |columns| columns.extent.ceil_div(&CHUNK.into()));
        self.outer.iter().map(|axis| &axis.extent).product::<Dim>() * chunks
    }

    pub fn elements(&self) -> Dim {
        self.outer.iter().chain(&self.columns).chain([&self.along]).map(|axis| &axis.extent).product()
    }

    pub fn each_task(&self, b: &mut Builder, body: impl FnOnce(&mut Builder, &Task)) {
        let (first, last) = (b.pure(Type::Word, Op::FirstTask), b.pure(Type::Word, Op::LastTask));
        count(b, first, last, 1, |b, number| {
            let task = self.task(b, number);
            body(b, &task);
        });
    }

    fn task(&self, b: &mut Builder, mut number: Value) -> Task {
        let mut digit = |b: &mut Builder, base: Value, is_last: bool| {
            let all = number;
            number = b.word_op(WordOp::DivUnsigned, all, base);
            let whole = b.word_op(WordOp::Mul, number, base);
            if is_last { all } else { b.word_op(WordOp::Sub, all, whole) }
        };
        let (mut point, mut width) = (Vec::new(), None);
        if let Some(columns) = &self.columns {
            let extent = word(b, &columns.extent);
            let padded = b.word_op_with(WordOp::Add, extent, CHUNK - 1);
            let chunks = b.word_op_with(WordOp::DivUnsigned, padded, CHUNK);
            let chunk = digit(b, chunks, self.outer.is_empty());
            let start = b.word_op_with(WordOp::Mul, chunk, CHUNK);
            let rest = b.word_op(WordOp::Sub, extent, start);
            width = Some(b.word_op_with(WordOp::Min, rest, CHUNK));
            point.push((columns, start));
        }
        for (position, axis) in self.outer.iter().enumerate().rev() {
            let extent = word(b, &axis.extent);
            point.push((axis, digit(b, extent, position == 0)));
        }
        let mut tensors = Vec::new();
        for (tensor, &(dtype, address)) in self.tensors.iter().enumerate() {
            let bytes = |b: &mut Builder, axis: &Axis| word(b, &(&axis.strides[tensor] * dtype.size()));
            let mut first = b.argument(address);
            for &(axis, index) in &point {
                let stride = bytes(b, axis);
                let distance = b.word_op(WordOp::Mul, index, stride);
                first = b.word_op(WordOp::Add, first, distance);
            }
            let across = if let Some(columns) = &self.columns { bytes(b, columns) } else { b.word(0) };
            tensors.push(Lines { dtype, first, along: bytes(b, &self.along), across });
        }
        let (length, result_length) = (word(b, &self.along.extent), word(b, &super::result_length()));
        Task { tensors, length, result_length, width, lanes: self.lanes }
    }
}

impl Axis {
    fn with_known_strides(mut self, facts: &Facts) -> Axis {
        for stride in &mut self.strides {
            if let Some(known) = [1, 0].into_iter().find(|&known| facts.equal(stride, known)) {
                *stride = known.into();
            }
        }
        self
    }
}

impl Task {
    /// Calls `body` with each column and a count of lanes: whole vectors, and then single elements.
    pub fn across(&self, b: &mut Builder, mut body: impl FnMut(&mut Builder, Value, usize)) {
        let mut done = b.word(0);
        let Some(width) = self.width else { return body(b, done, 1) };
        if self.lanes > 1 {
            let whole = b.word_op_with(WordOp::And, width, -(self.lanes as i64));
            count(b, done, whole, self.lanes, |b, column| body(b, column, self.lanes));
            done = whole;
        }
        count(b, done, width, 1, |b, column| body(b, column, 1));
    }
}

impl Lines {
    /// Whether all of its lines are the same memory.
    pub fn is_one_line(self, b: &Builder) -> bool {
        b.as_word(self.across) == Some(0)
    }

    pub fn address(self, b: &mut Builder, position: Value, column: Value) -> Address {
        if self.is_one_line(b) {
            return element(b, self.first, position, self.along);
        }
        let distance = b.word_op(WordOp::Mul, position, self.along);
        let row = b.word_op(WordOp::Add, self.first, distance);
        element(b, row, column, self.across)
    }

    /// As they are in memory.
    pub fn load_raw(self, b: &mut Builder, position: Value, column: Value, lanes: usize) -> Value {
        let address = self.address(b, position, column);
        b.pinned(Type::Vector(elementwise::memory_lane(self.dtype), lanes as u8), Op::Load(address))
    }

    pub fn load(self, b: &mut Builder, position: Value, column: Value, lanes: usize) -> Value {
        let raw = self.load_raw(b, position, column, lanes);
        elementwise::from_memory(b, self.dtype, raw)
    }

    pub fn store(self, b: &mut Builder, position: Value, column: Value, value: Value) {
        let (address, raw) = (self.address(b, position, column), elementwise::to_memory(b, self.dtype, value));
        b.store(Store::Whole, address, raw);
    }
}

/// `base + index * bytes`
pub fn element(b: &mut Builder, base: Value, index: Value, bytes: Value) -> Address {
    let index = match b.as_word(bytes) {
        Some(scale @ (1 | 2 | 4 | 8)) => (index, scale as u8),
        _ => (b.word_op(WordOp::Mul, index, bytes), 1),
    };
    Address { base, index: Some(index), offset: 0 }
}

/// A loop that carries nothing.
pub fn count(b: &mut Builder, start: Value, end: Value, step: usize, body: impl FnOnce(&mut Builder, Value)) {
    b.repeat((start, end, step as i32), &[], |b, counter, _| {
        body(b, counter);
        Vec::new()
    });
}

/// A number, or a multiple of a product of arguments.
fn word(b: &mut Builder, dim: &Dim) -> Value {
    let Some(term) = dim.terms().first() else { return b.word(dim.constant_term()) };
    let mut product = b.word(term.coefficient());
    for factor in term.factors() {
        let position = Dim::from(factor.clone()).as_symbol().and_then(as_argument);
        let argument = b.argument(position.expect("extents and strides are made of arguments"));
        product = b.word_op(WordOp::Mul, product, argument);
    }
    product
}
