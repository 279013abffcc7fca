//! The AVX2 and AVX-512 back end. Each pass is linear in the function's size, and none builds a
//! table at run time, so the first kernel of a process compiles as fast as the rest.
//!
//! | Registers | In System V, on every system | Use |
//! | --- | --- | --- |
//! | `arguments` | rdi | Kept for the whole call, so that an argument is never spilled |
//! | `scratch`, `first_task`, `last_task` | rsi, rdx, rcx | Allocated like any word |
//! | Saved if used | rbx, rbp, r12-r15 | Allocated last |
//! | rax, rdx | | Allocated, and vacated for a division; rax returns the status |
//! | ymm0-ymm15, or zmm0-zmm31 | | Vectors, and on AVX2 masks, as lanes of all 0 or all 1 |
//! | k1-k7 | | Masks on AVX-512 |
//!
//! | Stack, from rsp up | Present if |
//! | --- | --- |
//! | Spilled words and k masks | Any are |
//! | The rsp from before it was aligned | Vectors are spilled |
//! | Spilled vectors, aligned to their size | Any are |
//! | Pushed general registers | The convention asks for them |
//!
//! The code is the prologue, the usual path, the epilogue, the rare paths, and then the constants.

mod allocate;
mod assemble;
mod encode;
mod fold;
mod frame;
mod liveness;
mod opcodes;
mod program;
mod registers;
mod select;
#[cfg(test)]
pub(super) mod tests;

use super::{MachineCode, Spans};
use crate::loops::Function;
use crate::target::{Capabilities, FeatureSet};

/// What the back end offers on a feature set, if it has code for it.
pub fn capabilities(features: FeatureSet) -> Option<Capabilities> {
    let (vector_bytes, vector_registers) = match features {
        FeatureSet::Avx2 | FeatureSet::Avx2Vnni => (32, 16),
        FeatureSet::Avx512 | FeatureSet::Avx512Vnni => (64, 32),
        _ => return None,
    };
    Some(Capabilities {
        vector_bytes,
        vector_registers,
        fma: true,
        half_conversion: true,
        streaming_stores: true,
        keeps_order: true,
    })
}

/// Machine code for a function that was built for [`capabilities`] of the same feature set.
pub fn compile(function: &Function, features: FeatureSet) -> Result<MachineCode, String> {
    Ok(run_passes(function, features, None)?.0)
}

pub fn compile_with_spans(function: &Function, features: FeatureSet) -> Result<(MachineCode, Spans), String> {
    run_passes(function, features, Some(program::Sites::default()))
}

fn run_passes(
    function: &Function,
    features: FeatureSet,
    sites: Option<program::Sites>,
) -> Result<(MachineCode, Spans), String> {
    let capabilities = capabilities(features).ok_or_else(|| format!("the x86 back end has no code for {features}"))?;
    let has_vnni = matches!(features, FeatureSet::Avx2Vnni | FeatureSet::Avx512Vnni);
    let mut program = select::select(function, capabilities, has_vnni, sites)?;
    fold::remove_dead_code(&mut program);
    fold::fold_memory_operands(&mut program);
    let uses = liveness::analyse(&mut program);
    let listing = allocate::allocate(&program, uses);
    Ok(assemble::assemble(listing))
}
