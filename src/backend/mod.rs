//! Machine code from the loops IR. No back end knows another, or any level above the loops.

#[cfg(test)]
pub(crate) mod conformance;
#[cfg_attr(target_family = "wasm", path = "absent.rs")]
pub mod cranelift;
#[cfg(not(target_family = "wasm"))]
mod disassemble;
#[cfg_attr(target_family = "wasm", allow(dead_code))]
mod spans;
#[cfg(feature = "wasm")]
pub mod wasm;
#[cfg(feature = "x86")]
pub mod x86;

#[cfg(target_family = "wasm")]
pub use cranelift::assembly_lines;
#[cfg(not(target_family = "wasm"))]
pub use disassemble::assembly_lines;
#[cfg(test)]
pub use disassemble::disassemble;
#[cfg_attr(target_family = "wasm", allow(unused_imports))]
pub use spans::{Purpose, Role, Spans};

use crate::loops::Function;
use crate::target::{Capabilities, FeatureSet};

/// One of the back ends in this build.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Emitter {
    Cranelift,
    #[cfg(feature = "x86")]
    X86,
}

impl Emitter {
    /// The back end for vectors beyond 128 bits, if the feature set has those.
    pub fn wide(features: FeatureSet) -> Option<Emitter> {
        match features {
            #[cfg(feature = "x86")]
            _ if x86::capabilities(features).is_some() => Some(Emitter::X86),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Emitter::Cranelift => "cranelift",
            #[cfg(feature = "x86")]
            Emitter::X86 => "x86",
        }
    }

    pub fn capabilities(self, features: FeatureSet) -> Capabilities {
        match self {
            #[cfg(feature = "x86")]
            Emitter::X86 if let Some(wide) = x86::capabilities(features) => wide,
            _ => cranelift::capabilities(features),
        }
    }

    pub fn compile(self, function: &Function, features: FeatureSet) -> Result<MachineCode, String> {
        match self {
            Emitter::Cranelift => cranelift::compile(function, features),
            #[cfg(feature = "x86")]
            Emitter::X86 => x86::compile(function, features),
        }
    }

    /// The same code, and what each part of it is for.
    pub fn compile_with_spans(self, function: &Function, features: FeatureSet) -> Result<(MachineCode, Spans), String> {
        match self {
            Emitter::Cranelift => cranelift::compile_with_spans(function, features),
            #[cfg(feature = "x86")]
            Emitter::X86 => x86::compile_with_spans(function, features),
        }
    }
}

/// A kernel as position-independent bytes: no relocation, no call. It starts at its first byte,
/// which must be loaded at a multiple of 64, and has the System V calling convention on every system.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MachineCode {
    pub bytes: Vec<u8>,
    /// How many of the bytes are instructions. Constants follow.
    pub instruction_bytes: usize,
}
