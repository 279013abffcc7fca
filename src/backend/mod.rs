//! Machine code from the loops IR. No back end knows another, or any level above the loops.

#[cfg(test)]
mod conformance;
pub mod cranelift;
mod disassemble;
#[cfg(feature = "x86")]
pub mod x86;

pub use disassemble::disassemble;

/// A kernel as position-independent bytes: no relocation, no call. It starts at its first byte,
/// which must be loaded at a multiple of 64, and has the host's C calling convention.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MachineCode {
    pub bytes: Vec<u8>,
    /// How many of the bytes are instructions. Constants follow.
    pub instruction_bytes: usize,
}
