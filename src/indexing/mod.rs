//! Index arithmetic that fusion, kernels and schedules share: an index is a [`Dim`] over loop axes.

mod domain;
mod facts;
mod views;

use fuselift_ir::{Dim, Symbol};

pub use domain::{Domain, Linear};
pub use facts::{Facts, Guard, Test};
pub use views::{
    Index, contracted_indices, flatten, gathered_index, operand_index, operand_index_in_steps, reduced_index,
    shifted_index, terms_shape,
};

/// Extents and strides up to this are compiled into a kernel.
pub const SMALL: i64 = 4;

const AXIS: char = 'i';
const BLOCK: char = 'b';
const ARGUMENT: char = 'p';
const LOOKUP: char = 'v';
const ABBREVIATION: char = 'z';

/// The counter of a loop axis.
pub fn axis_symbol(axis: usize) -> Symbol {
    Symbol::numbered(AXIS, axis as u32, false)
}

pub fn axis_dim(axis: usize) -> Dim {
    axis_symbol(axis).into()
}

pub fn as_axis(symbol: &Symbol) -> Option<usize> {
    symbol.number_in(AXIS).map(|axis| axis as usize)
}

/// An index that is fixed while a nest runs, but not known to the guards: a block's start or length.
pub fn block_symbol(number: usize) -> Symbol {
    Symbol::numbered(BLOCK, number as u32, false)
}

fn is_of_block(symbol: &Symbol) -> bool {
    symbol.number_in(BLOCK).is_some()
}

/// One of a launch's arguments: an address, a stride or a size.
pub fn argument_symbol(position: usize, signed: bool) -> Symbol {
    Symbol::numbered(ARGUMENT, position as u32, signed)
}

pub fn as_argument(symbol: &Symbol) -> Option<usize> {
    symbol.number_in(ARGUMENT).map(|position| position as usize)
}

/// Its value in a launch with these arguments, unless it has other symbols or overflows.
pub fn value_in(dim: &Dim, arguments: &[i64]) -> Option<i64> {
    dim.evaluate(&|symbol| arguments.get(as_argument(symbol)?).copied())
}

/// An index that is read from a tensor, by the number of whatever computes it.
pub fn lookup_symbol(number: usize) -> Symbol {
    Symbol::numbered(LOOKUP, number as u32, true)
}

pub fn as_lookup(symbol: &Symbol) -> Option<usize> {
    symbol.number_in(LOOKUP).map(|number| number as usize)
}

/// A size that stands for a long expression over the signature's symbols.
pub fn abbreviation_symbol(number: usize, signed: bool) -> Symbol {
    Symbol::numbered(ABBREVIATION, number as u32, signed)
}

/// Whether the symbol is one of the graph's sizes, which the plan knows.
pub fn is_graph_size(symbol: &Symbol) -> bool {
    symbol.name().is_some() || symbol.number_in(ABBREVIATION).is_some()
}

/// Whether the symbol changes while a kernel runs.
fn varies(symbol: &Symbol) -> bool {
    as_axis(symbol).is_some() || as_lookup(symbol).is_some()
}

pub fn mentions(dim: &Dim, symbol: &Symbol) -> bool {
    dim.any_symbol(&mut |own| own == symbol)
}

/// `dim` with `replacement` in place of an axis.
pub fn with_axis(dim: &Dim, axis: usize, replacement: &Dim) -> Dim {
    dim.substitute(&mut |symbol| (as_axis(symbol) == Some(axis)).then(|| replacement.clone()))
}
