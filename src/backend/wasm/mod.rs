//! WebAssembly with SIMD128, for 32-bit memory. Every function is `(i64, i64, i64, i64) -> i64`.
//!
//! The engine selects instructions and allocates registers, so the work here is to leave it nothing
//! to undo:
//! - A word of which only the low half matters, as of any address, is computed in 32 bits.
//! - An address keeps a small constant in its instruction. That sum does not wrap, so nothing may be
//!   stored below [`FIRST_ADDRESS`].
//! - A vector constant is read from a mutable global when the function starts. An engine would build
//!   an immediate from general registers, and might do that inside a loop.

mod control;
mod demand;
mod locals;
mod memory;
mod module;
mod opcodes;
mod translator;
mod vectors;
mod words;

pub use module::Code;

use crate::target::Capabilities;

/// The lowest address that code may load from or store to.
pub const FIRST_ADDRESS: usize = 1 << 16;
pub const PAGE_BYTES: usize = 1 << 16;

/// FMA needs relaxed SIMD, and an engine that does fuse it.
pub fn capabilities(fma: bool) -> Capabilities {
    Capabilities { fma, keeps_order: false, ..Capabilities::PLAIN }
}
