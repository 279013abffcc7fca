//! Machine code as text, for dumps and for tests of the instructions chosen.

use std::collections::BTreeMap;

use iced_x86::{
    Decoder, DecoderOptions, Formatter, Instruction, IntelFormatter, MemorySize, MemorySizeOptions, OpKind,
    SymbolResolver, SymbolResult,
};

use super::MachineCode;
use crate::target::FeatureSet;

/// Intel syntax, with a label at each jump target and each constant's value beside its use.
/// aarch64 code comes as `.inst` directives, which any assembler turns back into an object file.
///
/// The line of each instruction comes with its offset.
pub fn assembly_lines(code: &MachineCode, features: FeatureSet) -> Vec<(Option<usize>, String)> {
    let instructions = &code.bytes[..code.instruction_bytes];
    if features == FeatureSet::Neon {
        let line = |(offset, word): (usize, &[u8])| match offset < code.instruction_bytes {
            true => (Some(offset), format!("    .inst {:#010x}", little_endian(word))),
            false => (None, format!("    .word {:#010x}", little_endian(word))),
        };
        return (0..).step_by(4).zip(code.bytes.chunks(4)).map(line).collect();
    }
    let instructions: Vec<Instruction> = Decoder::new(64, instructions, DecoderOptions::NONE).into_iter().collect();
    let is_jump = |instruction: &&Instruction| instruction.op0_kind() == OpKind::NearBranch64;
    let labels = numbered("L", instructions.iter().filter(is_jump).map(Instruction::near_branch_target));
    let constants = numbered("constant", instructions.iter().filter_map(constant_address));
    let mut formatter = formatter(Names(labels.clone().into_iter().chain(constants).collect()));

    let mut lines = Vec::new();
    for instruction in &instructions {
        lines.extend(labels.get(&instruction.ip()).map(|label| (None, format!("{label}:"))));
        let mut line = String::from("    ");
        formatter.format(instruction, &mut line);
        if let Some(constant) = constant_read_by(instruction, &code.bytes) {
            line = format!("{line:<56} ; {constant}");
        }
        lines.push((Some(instruction.ip() as usize), line));
    }
    lines
}

#[cfg(test)]
pub fn disassemble(code: &MachineCode, features: FeatureSet) -> String {
    assembly_lines(code, features).into_iter().map(|(_, line)| line + "\n").collect()
}

struct Names(BTreeMap<u64, String>);

impl SymbolResolver for Names {
    fn symbol(
        &mut self,
        at: &Instruction,
        _: u32,
        operand: Option<u32>,
        address: u64,
        _: u32,
    ) -> Option<SymbolResult<'_>> {
        // An immediate or a displacement may happen to equal an address.
        let is_address = match at.op_kind(operand?) {
            OpKind::Memory => at.is_ip_rel_memory_operand(),
            kind => kind == OpKind::NearBranch64,
        };
        self.0.get(&address).filter(|_| is_address).map(|name| SymbolResult::with_str(address, name))
    }
}

fn formatter(names: Names) -> IntelFormatter {
    let mut formatter = IntelFormatter::with_options(Some(Box::new(names)), None);
    let options = formatter.options_mut();
    options.set_space_after_operand_separator(true);
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_show_branch_size(false);
    options.set_use_pseudo_ops(true);
    options.set_memory_size_options(MemorySizeOptions::Minimal);
    formatter
}

/// A name for each address, counting up with the addresses.
fn numbered(prefix: &str, addresses: impl Iterator<Item = u64>) -> BTreeMap<u64, String> {
    let mut names: BTreeMap<u64, String> = addresses.map(|address| (address, prefix.to_string())).collect();
    names.values_mut().enumerate().for_each(|(number, name)| *name += &number.to_string());
    names
}

fn constant_address(instruction: &Instruction) -> Option<u64> {
    instruction.is_ip_rel_memory_operand().then(|| instruction.ip_rel_memory_address())
}

/// The bits of the shortest part that repeats, and what they are as a float of that size.
fn constant_read_by(instruction: &Instruction, code: &[u8]) -> Option<String> {
    let start = usize::try_from(constant_address(instruction)?).ok()?;
    let size = Some(instruction.memory_size()).filter(|&size| size != MemorySize::Unknown)?.size();
    let bytes = code.get(start..)?.get(..size)?;
    let repeats = |length: &usize| bytes.chunks(*length).all(|part| Some(part) == bytes.get(..*length));
    Some(match [4, 8].into_iter().find(repeats).map(|length| (length, little_endian(&bytes[..length]))) {
        Some((4, bits)) => format!("{bits:#010x} ({:?})", f32::from_bits(bits as u32)),
        Some((_, bits)) => format!("{bits:#018x} ({:?})", f64::from_bits(bits)),
        None => bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" "),
    })
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte))
}
