//! The complete back end: 128-bit vector code for x86-64 and aarch64, through Cranelift.
//!
//! Cranelift only selects instructions and allocates registers here. Its optimiser is off: the
//! loops come with common subexpressions merged and invariants hoisted, and it would undo their
//! interleaving and hoist every constant into a register of its own.

mod control;
mod isa;
#[cfg_attr(not(feature = "object"), allow(dead_code))]
pub mod linked;
mod memory;
#[cfg(all(test, target_arch = "x86_64"))]
mod tests;
mod translator;
mod vectors;
mod words;

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::TrapCode;
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::{CompiledCode, Context};

use super::MachineCode;
use crate::loops::Function;
use crate::target::{Capabilities, FeatureSet};

/// On every operating system. On aarch64 they all pass four words alike.
const CONVENTION: CallConv = CallConv::SystemV;

pub fn capabilities(features: FeatureSet) -> Capabilities {
    Capabilities::of_128_bits(features)
}

/// Compiles a function that is valid for [`capabilities`].
pub fn compile(function: &Function, features: FeatureSet) -> Result<MachineCode, String> {
    let isa = isa::get(features)?;
    let mut context = Context::for_function(translator::translate(function, features, CONVENTION, isa));
    let compiled = context
        .compile(isa, &mut ControlPlane::default())
        .map_err(|error| format!("Cranelift rejected a kernel: {:?}", error.inner))?;
    check_self_contained(compiled)?;
    let bytes = compiled.code_buffer().to_vec();
    // Only the return has a source location, and it is the last instruction.
    let instruction_bytes = compiled.buffer.get_srclocs_sorted().last().map_or(bytes.len(), |at| at.end as usize);
    Ok(MachineCode { bytes, instruction_bytes })
}

/// The function in Cranelift's own IR.
pub fn clif_text(function: &Function, features: FeatureSet) -> Result<String, String> {
    // The host's description serves any 64-bit target, even one that this build cannot compile for.
    Ok(translator::translate(function, features, CONVENTION, isa::get(FeatureSet::BASELINE)?).display().to_string())
}

fn check_self_contained(compiled: &CompiledCode) -> Result<(), String> {
    if let Some(relocation) = compiled.buffer.relocs().first() {
        return Err(format!("Cranelift made a kernel that refers to {:?}", relocation.target));
    }
    // Cranelift lists every division as a trap, but no divisor in the loops is 0.
    match compiled.buffer.traps().iter().find(|trap| trap.code != TrapCode::INTEGER_DIVISION_BY_ZERO) {
        Some(trap) => Err(format!("Cranelift made a kernel that may trap with {}", trap.code)),
        None => Ok(()),
    }
}
