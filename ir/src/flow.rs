//! The ops that hold subgraphs, and the symbols that ops bind while a function runs.
//!
//! A subgraph sees the symbols that are bound where its node stands. The values that it uses from
//! outside are its inputs, and its node's operands.

use std::sync::Arc;

use crate::error::over_limit;
use crate::{Dim, Graph, Op, Result, Symbol, TensorType};

/// The deepest that subgraphs may nest.
const MAX_NESTING: usize = 200;

/// Checks that one more subgraph may lie inside this many.
pub(crate) fn check_nesting(depth: usize) -> Result<()> {
    match depth < MAX_NESTING {
        true => Ok(()),
        false => Err(over_limit!("subgraphs are over the limit of {MAX_NESTING} levels of nesting")),
    }
}

/// Runs one of two subgraphs. The operands are the inputs of the first, and then those of the second.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Branch {
    /// The first arm runs unless this is 0.
    pub condition: Dim,
    /// Their outputs are the results.
    pub arms: [Arc<Graph>; 2],
    /// The type of each result.
    pub results: Vec<TensorType>,
    /// The sizes of the results that depend on the arm, or on what happens in it. Each is one whole axis.
    pub binds: Vec<Symbol>,
}

/// Runs a subgraph again and again. The operands are its inputs on the first trip.
///
/// The first outputs of the body are *carried*: they are its first inputs on the next trip, and the
/// first results after the last. Each further result is an output of every trip, *stacked* along a new first axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Loop {
    /// The most trips that it makes.
    pub trips: Dim,
    /// The number of trips that have ended.
    pub counter: Symbol,
    /// It ends after a trip in which this is 0. It may use the body's own symbols.
    pub proceed: Dim,
    /// How many values are carried.
    pub carried: usize,
    /// What one trip does.
    pub body: Arc<Graph>,
    /// The type of each result.
    pub results: Vec<TensorType>,
    /// The counter, unless `proceed` is 1; and each axis of a result whose size is known only
    /// afterwards. In the body, that of a carried value has its size at the start of the trip. That
    /// of a stacked value must be the same on every trip, and is 0 if there was none.
    pub binds: Vec<Symbol>,
}

impl Loop {
    /// How many trips it has made, once it has ended.
    pub(crate) fn trips_made(&self) -> Dim {
        if self.proceed == 1 { self.trips.maximum(&Dim::ZERO) } else { self.counter.clone().into() }
    }
}

impl Op {
    /// The types that [`Op::Result`] picks from, if the op is no tensor itself.
    pub fn results(&self) -> Option<&[TensorType]> {
        match self {
            Op::Opaque(opaque) => Some(&opaque.results),
            Op::Branch(branch) => Some(&branch.results),
            Op::Loop(repeat) => Some(&repeat.results),
            Op::Read(_) => Some(&[]),
            _ => None,
        }
    }

    /// The symbols that it gives values to, for the nodes after it.
    pub fn binds(&self) -> &[Symbol] {
        match self {
            Op::Read(symbols) => symbols,
            Op::Branch(branch) => &branch.binds,
            Op::Loop(repeat) => &repeat.binds,
            _ => &[],
        }
    }

    /// The graphs that it holds.
    pub fn subgraphs(&self) -> &[Arc<Graph>] {
        match self {
            Op::Branch(branch) => &branch.arms,
            Op::Loop(repeat) => std::slice::from_ref(&repeat.body),
            _ => &[],
        }
    }

    /// Whether [`binds`](Self::binds) has the symbol that this size is.
    #[doc(hidden)]
    pub fn binds_size(&self, size: &Dim) -> bool {
        size.as_symbol().is_some_and(|symbol| self.binds().contains(symbol))
    }
}
