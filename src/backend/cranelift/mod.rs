//! The complete back end: 128-bit vector code for x86-64 and aarch64, through Cranelift.
//!
//! Cranelift only selects instructions and allocates registers here. Its optimiser is off: the
//! loops come with common subexpressions merged and invariants hoisted, and it would undo their
//! interleaving and hoist every constant into a register of its own.

mod control;
mod copies;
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

use super::{MachineCode, Purpose, Spans};
use crate::loops::{Function, Site};
use crate::target::{Capabilities, FeatureSet};

/// On every operating system. On aarch64 they all pass four words alike.
const CONVENTION: CallConv = CallConv::SystemV;

pub fn capabilities(features: FeatureSet) -> Capabilities {
    Capabilities::of_128_bits(features)
}

/// Compiles a function that is valid for [`capabilities`].
pub fn compile(function: &Function, features: FeatureSet) -> Result<MachineCode, String> {
    compile_and_read(function, features, None, machine_code)
}

pub fn compile_with_spans(function: &Function, features: FeatureSet) -> Result<(MachineCode, Spans), String> {
    let mut sites = Vec::new();
    let read = |compiled: &CompiledCode| (machine_code(compiled), compiled.buffer.get_srclocs_sorted().to_vec());
    let (code, ranges) = compile_and_read(function, features, Some(&mut sites), read)?;
    let mut located = Spans::default();
    for range in &ranges {
        located.start(range.start as usize, Purpose::plain(sites.get(range.loc.bits() as usize).copied().flatten()));
        located.start(range.end as usize, Purpose::default());
    }
    let instructions = &code.bytes[..code.instruction_bytes];
    let spans = match features {
        FeatureSet::Neon => copies::attribute_aarch64(instructions, &located),
        _ => copies::attribute_x86(instructions, ranges.first().map_or(0, |prologue| prologue.end as usize), &located),
    };
    Ok((code, spans))
}

/// The function in Cranelift's own IR, with the site of each instruction's line.
pub fn clif_lines(function: &Function, features: FeatureSet) -> Result<Vec<(Option<Site>, String)>, String> {
    // The host's description serves any 64-bit target, even one that this build cannot compile for.
    let (isa, mut sites) = (isa::get(FeatureSet::BASELINE)?, Vec::new());
    let text = translator::translate(function, features, CONVENTION, isa, Some(&mut sites)).display().to_string();
    // Cranelift writes a location as `@002a`, in a wide margin.
    let line = |line: &str| {
        let located = line.strip_prefix('@').and_then(|line| line.split_once(' '));
        match located.and_then(|(location, rest)| Some((usize::from_str_radix(location, 16).ok()?, rest))) {
            Some((location, rest)) => (sites[location], format!("    {}", rest.trim_start())),
            None if line.trim_start().starts_with("block") => (None, line.trim_start().into()),
            None => (None, line.into()),
        }
    };
    Ok(text.lines().map(line).collect())
}

fn compile_and_read<T>(
    function: &Function,
    features: FeatureSet,
    sites: Option<&mut Vec<Option<Site>>>,
    read: impl FnOnce(&CompiledCode) -> T,
) -> Result<T, String> {
    let isa = isa::get(features)?;
    let mut context = Context::for_function(translator::translate(function, features, CONVENTION, isa, sites));
    let compiled = context
        .compile(isa, &mut ControlPlane::default())
        .map_err(|error| format!("Cranelift rejected a kernel: {:?}", error.inner))?;
    check_self_contained(compiled)?;
    Ok(read(compiled))
}

fn machine_code(compiled: &CompiledCode) -> MachineCode {
    let bytes = compiled.code_buffer().to_vec();
    // The return always has a source location, and it is the last instruction.
    let instruction_bytes = compiled.buffer.get_srclocs_sorted().last().map_or(bytes.len(), |at| at.end as usize);
    MachineCode { bytes, instruction_bytes }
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
