//! The loop nests that a schedule consists of.

use fuselift_ir::{BinaryOp, DType, Dim, Symbol};

use crate::kernel::{ExprId, Place};

#[derive(Clone)]
pub enum Statement {
    /// Names an index for the statements after it.
    Let(Symbol, Dim),
    /// Computes expressions here, for the statements after it.
    Evaluate(Vec<ExprId>),
    /// Loads of tensors may be hoisted out of it, so the range is never empty. A loop of tiles is
    /// the exception: their loads stay in place.
    Loop {
        range: Range,
        body: Vec<Statement>,
    },
    /// Runs `body` unless the condition is 0. Nothing is hoisted out of it.
    When {
        condition: Dim,
        body: Vec<Statement>,
    },
    /// Runs `body` as its task number `task`, if that is one of its `tasks`.
    Piece {
        task: Dim,
        tasks: Dim,
        body: Vec<Statement>,
    },
    Sweep(Sweep),
    Fold(Fold),
    /// Computes all of its values, and only then stores any.
    Compute {
        writes: Vec<Write>,
        updates: Vec<Update>,
    },
    Transpose(Transpose),
    Tile(Tile),
    Multiply(Multiply),
    /// Asks for the cache lines that a sweep would read if this load were at this place, which need not be valid.
    Prefetch(Place, ExprId),
}

#[derive(Clone)]
pub struct Range {
    pub counter: Symbol,
    pub start: Dim,
    pub end: Dim,
}

/// A loop whose steps are vectors. Sweeps do not nest.
///
/// The range holds at least one whole vector. If it does not end on one, the last vector moves back
/// to overlap the one before, so nothing is read or written outside the range.
#[derive(Clone)]
pub struct Sweep {
    pub range: Range,
    /// As the counter, but not moved back: it gives the last vector room of its own in scratch.
    pub slot: Symbol,
    pub width: Width,
    pub body: Vec<Statement>,
}

#[derive(Clone, Copy)]
pub struct Width {
    pub lanes: usize,
    /// How many vectors are in flight at once.
    pub unroll: usize,
}

/// Accumulators that live in registers while the body runs. Folds do not nest.
#[derive(Clone)]
pub struct Fold {
    pub accumulators: Vec<Accumulator>,
    /// The width of the sweep in the body, whose lanes are combined at the end. Without one, each
    /// lane of the sweep around the fold has a result of its own.
    pub across: Option<Width>,
    pub body: Vec<Statement>,
}

#[derive(Clone, Copy)]
pub struct Accumulator {
    pub op: BinaryOp,
    /// The expression that has its value after the fold.
    pub result: ExprId,
}

/// Combines a value into the fold's accumulator at the same position.
pub type Update = ExprId;

#[derive(Clone)]
pub struct Write {
    pub place: Place,
    pub value: ExprId,
    /// Whether to store past the cache; every vector but an overlapping one is then aligned.
    pub streaming: bool,
}

/// Copies a tile that is dense along `across` to where it is dense along `along`.
#[derive(Clone)]
pub struct Transpose {
    /// What each element is.
    pub value: ExprId,
    pub from: Place,
    pub to: Place,
    /// At least `lanes` long.
    pub along: Range,
    /// At least 16 bytes long.
    pub across: Range,
    pub lanes: usize,
}

/// Rows of sums that live in registers while the body runs, and then go to scratch.
#[derive(Clone)]
pub struct Tile {
    /// The reduction that each sum is a part of.
    pub result: ExprId,
    pub lanes: usize,
    /// How many each row has.
    pub vectors: usize,
    /// Where each row starts.
    pub sums: Vec<Place>,
    /// Unless it is 0, the sums are added to those that are there.
    pub terms_before: Dim,
    pub body: Vec<Statement>,
}

/// Adds each scalar times each vector to the sums of the tile. It stands in a sweep of one lane.
#[derive(Clone)]
pub struct Multiply {
    pub scalars: Vec<Place>,
    pub vectors: Vec<Place>,
    /// The dtype of the vectors in memory.
    pub stored_as: DType,
    /// Whether each element is two i16, whose two products are added.
    pub has_pairs: bool,
    pub prefetches: Vec<Place>,
}

impl Statement {
    pub fn write(writes: Vec<Write>) -> Statement {
        Statement::Compute { writes, updates: Vec::new() }
    }

    /// `body` inside a loop for each range, the first outermost.
    pub fn nested(ranges: &[Range], body: Vec<Statement>) -> Vec<Statement> {
        ranges.iter().rev().fold(body, |body, range| vec![Statement::Loop { range: range.clone(), body }])
    }
}

impl Range {
    pub fn new(counter: Symbol, start: Dim, length: impl Into<Dim>) -> Range {
        Range { counter, end: &start + length, start }
    }

    /// How far the counter has come.
    pub fn progress(&self) -> Dim {
        Dim::from(self.counter.clone()) - &self.start
    }
}

impl Write {
    pub fn new(place: Place, value: ExprId) -> Write {
        Write { place, value, streaming: false }
    }
}
