//! Loops over word, vector and mask primitives: the last level before machine code.

mod builder;
pub mod elementwise;
mod ir;
mod lower;
mod math;
mod print;
pub mod routine;
mod sources;
mod vectors;
mod verify;
mod words;

pub use builder::{Builder, Pass};
pub use ir::*;
pub use lower::{lower, lower_with_sources};
pub use sources::{Site, Sources};
pub use verify::{verify, verify_linked};
