//! Encodes one instruction, in the shortest of the legacy, VEX and EVEX forms that can say it.

use super::opcodes::*;
use super::registers::{RSP, Register};

/// An instruction by the fields of its encoding. `Rm` is the kind of its r/m operand.
#[derive(Clone, Copy, Debug)]
pub struct Fields<Rm = Operand> {
    pub opcode: Opcode,
    /// The vector length in bytes: 16, 32 or 64.
    pub length: u8,
    pub reg: u8,
    pub vvvv: u8,
    pub rm: Rm,
    /// A k register, or 0 for none.
    pub mask: u8,
    /// Whether memory holds one element for all lanes.
    pub broadcast: bool,
    pub immediate: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Register(Register),
    Memory(Memory),
    /// Relative to the next instruction. The 4 bytes before the immediate are left 0.
    Relative,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memory {
    pub base: Register,
    /// The stack pointer stands for no index, as it does in the encoding.
    pub index: Register,
    pub scale: u8,
    pub offset: i32,
}

impl Memory {
    pub fn at(base: Register, offset: i32) -> Memory {
        Memory { base, index: RSP, scale: 1, offset }
    }
}

impl<Rm> Fields<Rm> {
    pub fn new(opcode: Opcode, rm: Rm) -> Fields<Rm> {
        Fields { opcode, length: 16, reg: 0, vvvv: 0, rm, mask: 0, broadcast: false, immediate: 0 }
    }

    pub fn reg(self, register: Register) -> Fields<Rm> {
        Fields { reg: register.number(), ..self }
    }

    pub fn vvvv(self, register: Register) -> Fields<Rm> {
        Fields { vvvv: register.number(), ..self }
    }

    /// Vectors narrower than 16 bytes take that length.
    pub fn length(self, bytes: u8) -> Fields<Rm> {
        Fields { length: bytes.max(16), ..self }
    }

    pub fn immediate(self, immediate: i32) -> Fields<Rm> {
        Fields { immediate, ..self }
    }

    pub fn with_rm<Other>(self, rm: Other) -> Fields<Other> {
        let Fields { opcode, length, reg, vvvv, mask, broadcast, immediate, .. } = self;
        Fields { opcode, length, reg, vvvv, rm, mask, broadcast, immediate }
    }
}

/// Appends the instruction, and returns the size of its immediate.
pub fn encode(fields: &Fields, code: &mut Vec<u8>) -> u8 {
    let Fields { opcode, length, vvvv, rm, mask, broadcast, immediate, .. } = *fields;
    let reg = opcode.digit.unwrap_or(fields.reg);
    let (x, b, has_high_rm) = match rm {
        Operand::Register(register) => (register.number() >> 4, register.number() >> 3 & 1, register.number() > 15),
        Operand::Memory(memory) => (memory.index.number() >> 3, memory.base.number() >> 3, false),
        Operand::Relative => (0, 0, false),
    };
    let rxb = (reg >> 3 & 1) << 2 | x << 1 | b;
    let w = u8::from(opcode.has(W));
    let is_short = opcode.has(SHORTENS) && i8::try_from(immediate).is_ok();
    let mut offset_unit = Some(1);

    if !opcode.has(VEX | EVEX) {
        if w | rxb != 0 {
            code.push(0x40 | w << 3 | rxb);
        }
        if opcode.map != 0 {
            code.push(0x0F);
        }
    } else if !opcode.has(VEX) || length == 64 || (reg | vvvv) > 15 || has_high_rm || mask != 0 || broadcast {
        debug_assert!(opcode.has(EVEX), "{fields:?} has no EVEX form");
        code.extend_from_slice(&[
            0x62,
            (!rxb & 7) << 5 | (!reg & 16) | opcode.map,
            u8::from(opcode.has(W | EVEX_W)) << 7 | (!vvvv & 15) << 3 | 4 | opcode.prefix,
            (length / 32) << 5 | u8::from(broadcast) << 4 | (!vvvv & 16) >> 1 | mask,
        ]);
        // Bochs, on which AVX-512 code is tested, misreads a one-byte offset of these two.
        offset_unit = if broadcast { opcode.broadcast_bytes() } else { opcode.memory_bytes(length) }
            .filter(|_| opcode != VPINSRB && opcode != VPEXTRW);
    } else {
        let last = (!vvvv & 15) << 3 | u8::from(length == 32 || opcode.has(LONG)) << 2 | opcode.prefix;
        if opcode.map == 1 && w | x | b == 0 {
            code.extend_from_slice(&[0xC5, (!rxb & 4) << 5 | last]);
        } else {
            code.extend_from_slice(&[0xC4, (!rxb & 7) << 5 | opcode.map, w << 7 | last]);
        }
    }
    code.push(opcode.byte + 2 * u8::from(is_short));

    let reg = (reg & 7) << 3;
    match rm {
        Operand::Register(register) => code.push(0xC0 | reg | register.number() & 7),
        Operand::Memory(memory) => encode_memory(reg, memory, offset_unit, code),
        Operand::Relative => code.extend_from_slice(&[reg | 5, 0, 0, 0, 0]),
    }

    if is_short || opcode.has(IMM8) {
        code.push(immediate as u8);
        1
    } else if opcode.has(IMM32) {
        code.extend_from_slice(&immediate.to_le_bytes());
        4
    } else {
        0
    }
}

/// A one-byte offset counts in units of `offset_unit` bytes, a power of two; with `None` it is not used.
fn encode_memory(reg: u8, Memory { base, index, scale, offset }: Memory, offset_unit: Option<u8>, code: &mut Vec<u8>) {
    let base = base.number() & 7;
    let short_offset = offset_unit
        .map(u8::trailing_zeros)
        .and_then(|shift| i8::try_from(offset >> shift).ok().filter(|&short| i32::from(short) << shift == offset));
    // Without an offset, the numbers of rbp and r13 mean something else; those of rsp and r12 always do.
    let mode = match short_offset {
        Some(0) if base != 5 => 0x00,
        Some(_) => 0x40,
        None => 0x80,
    };
    if index != RSP || base == 4 {
        code.extend_from_slice(&[
            mode | reg | 4,
            (scale.trailing_zeros() as u8) << 6 | (index.number() & 7) << 3 | base,
        ]);
    } else {
        code.push(mode | reg | base);
    }
    match short_offset {
        Some(_) if mode == 0 => {}
        Some(short) => code.push(short as u8),
        None => code.extend_from_slice(&offset.to_le_bytes()),
    }
}
