//! Loops over word, vector and mask primitives: the last level before machine code.

mod builder;
mod ir;
mod vectors;
mod words;

pub use builder::{Builder, Pass};
pub use ir::*;
