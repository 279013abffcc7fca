//! Finds the register allocator's moves, spills and reloads in finished code. Cranelift gives each the
//! location of the instruction before it, so the value that it copies is followed here.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};
use rustc_hash::FxHashMap;

use crate::backend::{Purpose, Role, Spans};
use crate::loops::Site;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Location {
    Register(Register),
    Stack(u64),
}

/// `body` is where the prologue ends, whose stores save the caller's registers.
pub fn attribute_x86(instructions: &[u8], body: usize, located: &Spans) -> Spans {
    let (mut spans, mut holders) = (Spans::default(), FxHashMap::<Location, Option<Site>>::default());
    let mut at_targets = FxHashMap::default();
    let mut falls_through = true;
    for instruction in Decoder::with_ip(64, &instructions[body..], body as u64, DecoderOptions::NONE) {
        if let Some(from_jump) = at_targets.remove(&instruction.ip()).filter(|_| !falls_through) {
            holders = from_jump;
        }
        let mut purpose = located.at(instruction.ip() as usize);
        let to = location(&instruction, 0).filter(|_| !only_compares(&instruction));
        if let (Some(to), Some(from), true) = (to, location(&instruction, 1), is_move(&instruction)) {
            // The epilogue restores registers from slots that the body never wrote.
            let held = holders.get(&from).copied();
            let role = match (to, from) {
                (Location::Stack(_), _) => Role::Spill,
                (_, Location::Stack(_)) if held.is_some() => Role::Reload,
                _ => Role::Plain,
            };
            purpose = Purpose { site: held.flatten(), role };
        }
        holders.extend(to.map(|to| (to, purpose.site)));
        spans.start(instruction.ip() as usize, purpose);
        if instruction.op0_kind() == OpKind::NearBranch64 {
            at_targets.entry(instruction.near_branch_target()).or_insert_with(|| holders.clone());
        }
        falls_through = instruction.flow_control() != FlowControl::UnconditionalBranch;
    }
    spans
}

fn location(instruction: &Instruction, operand: u32) -> Option<Location> {
    match instruction.try_op_kind(operand).ok().filter(|_| operand < instruction.op_count())? {
        OpKind::Register => Some(Location::Register(instruction.op_register(operand).full_register())),
        OpKind::Memory if instruction.memory_base() == Register::RSP => {
            Some(Location::Stack(instruction.memory_displacement64()))
        }
        _ => None,
    }
}

/// Of a whole register.
fn is_move(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    match instruction.mnemonic() {
        Mov => instruction.op0_register().is_gpr64() || instruction.op1_register().is_gpr64(),
        mnemonic => matches!(mnemonic, Movdqa | Movdqu | Vmovdqa | Vmovdqu | Movaps | Movups | Vmovaps | Vmovups),
    }
}

fn only_compares(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Ptest | Mnemonic::Vptest)
}

/// A spill or a reload has the site of the last instruction whose result went to its register or slot.
pub fn attribute_aarch64(instructions: &[u8], located: &Spans) -> Spans {
    /// `str` and `stur` of an x or a q register at an offset from sp: a mask, the bits under it, and the offset's unit.
    const STORES: [(u32, u32, u32); 4] = [
        (0xFF80_03E0, 0xF900_03E0, 8),
        (0xFF80_03E0, 0x3D80_03E0, 16),
        (0xFFA0_0FE0, 0xF800_03E0, 1),
        (0xFFA0_0FE0, 0x3C80_03E0, 1),
    ];
    const LOADS: u32 = 1 << 22;
    const IS_VECTOR: u32 = 1 << 26;
    let (mut spans, mut slots) = (Spans::default(), FxHashMap::default());
    let mut registers = [[None; 32]; 2];
    for (offset, bytes) in (0..).step_by(4).zip(instructions.as_chunks().0) {
        let (word, mut purpose) = (u32::from_le_bytes(*bytes), located.at(offset));
        let register = &mut registers[usize::from(word & IS_VECTOR != 0)][word as usize % 32];
        if let Some(&(.., unit)) = STORES.iter().find(|(mask, bits, _)| word & mask == *bits) {
            let slot =
                slots.entry(if unit == 1 { word >> 12 & 0x1FF } else { (word >> 10 & 0xFFF) * unit }).or_default();
            let is_load = word & LOADS != 0;
            purpose = Purpose {
                site: if is_load { *slot } else { *register },
                role: if is_load { Role::Reload } else { Role::Spill },
            };
            *slot = purpose.site;
        }
        if !writes_no_register(word) {
            *register = purpose.site;
        }
        spans.start(offset, purpose);
    }
    spans
}

/// A store or a branch.
fn writes_no_register(word: u32) -> bool {
    word & 0x0A40_0000 == 0x0800_0000 || word & 0x1C00_0000 == 0x1400_0000
}
