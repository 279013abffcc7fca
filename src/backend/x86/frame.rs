//! The calling convention and the stack frame.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::encode::{Fields, Memory, Operand, encode};
use super::opcodes::*;
use super::registers::*;

/// Holds the address of the arguments.
pub const ARGUMENTS: Register = RDI;
/// The scratch, the first task and the last task.
pub const PARAMETERS: [Register; 3] = [RSI, RDX, RCX];
pub const PRESERVED: RegisterSet = RegisterSet::range(Class::General, 12, 16).with(RBX).with(RBP);

/// The stack pointer moves by at most this between two accesses. With what aligning it adds, that
/// cannot skip a guard page.
const PROBE_INTERVAL: i32 = 4096 - 64;

/// Room on the stack, wanted from one position to another, both included.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub bytes: u8,
    pub from: u32,
    pub until: u32,
}

pub struct Frame {
    /// The offset from rsp of each slot.
    offsets: Vec<i32>,
    saved: RegisterSet,
    /// If rsp is aligned: to what, and the offset at which its old value is kept.
    alignment: Option<(i32, i32)>,
    bytes: i32,
}

impl Frame {
    pub fn new(slots: &[Slot], written: RegisterSet) -> Frame {
        let mut offsets = vec![0; slots.len()];
        let mut bytes = share_slots(slots, |slot| slot.bytes <= 8, 0, 8, &mut offsets);
        let widest = slots.iter().map(|slot| i32::from(slot.bytes)).max().filter(|&widest| widest > 8);
        let alignment = widest.map(|widest| (widest, bytes));
        if let Some(widest) = widest {
            bytes = share_slots(slots, |slot| slot.bytes > 8, (bytes + widest) & -widest, widest, &mut offsets);
        }
        Frame { offsets, saved: written.intersection(PRESERVED), alignment, bytes }
    }

    pub fn slot(&self, slot: u32) -> Operand {
        stack(self.offsets[slot as usize])
    }

    pub fn prologue(&self, code: &mut Vec<u8>) {
        const PUSH: u8 = 0x50;
        self.saved.for_each(|register| push_or_pop(PUSH, register, code));
        let on_rsp = |opcode| Fields::new(opcode, Operand::Register(RSP));
        if let Some((alignment, _)) = self.alignment {
            encode(&on_rsp(MOV).reg(RAX), code);
            encode(&on_rsp(AND_IMMEDIATE).immediate(-alignment), code);
        }
        // Rounded up, so that an aligned rsp stays so.
        let mut remaining =
            self.alignment.map_or(self.bytes, |(alignment, _)| (self.bytes + alignment - 1) & -alignment);
        while remaining > 0 {
            encode(&on_rsp(SUB_IMMEDIATE).immediate(remaining.min(PROBE_INTERVAL)), code);
            remaining -= PROBE_INTERVAL;
            if remaining > 0 {
                encode(&Fields::new(TEST, stack(0)), code);
            }
        }
        if let Some((_, offset)) = self.alignment {
            encode(&Fields::new(MOV_STORE, stack(offset)).reg(RAX), code);
        }
    }

    /// Returns the status in rax.
    pub fn epilogue(&self, has_streaming_stores: bool, code: &mut Vec<u8>) {
        const SFENCE: [u8; 3] = [0x0F, 0xAE, 0xF8];
        const VZEROUPPER: [u8; 3] = [0xC5, 0xF8, 0x77];
        const POP: u8 = 0x58;
        const RET: u8 = 0xC3;
        if has_streaming_stores {
            code.extend(SFENCE);
        }
        code.extend(VZEROUPPER);
        if let Some((_, offset)) = self.alignment {
            encode(&Fields::new(MOV, stack(offset)).reg(RSP), code);
        } else if self.bytes > 0 {
            encode(&Fields::new(ADD_IMMEDIATE, Operand::Register(RSP)).immediate(self.bytes), code);
        }
        for register in (0..16).rev().map(Register).filter(|&register| self.saved.contains(register)) {
            push_or_pop(POP, register, code);
        }
        code.push(RET);
    }
}

/// Gives each chosen slot `size` bytes from `start` on, shared among slots that are not wanted at
/// once, and returns the end.
fn share_slots(slots: &[Slot], is_chosen: fn(&Slot) -> bool, start: i32, size: i32, offsets: &mut [i32]) -> i32 {
    let mut order: Vec<(u32, u32)> =
        (0..).zip(slots).filter(|(_, slot)| is_chosen(slot)).map(|(index, slot)| (slot.from, index)).collect();
    order.sort_unstable();
    let mut taken: BinaryHeap<Reverse<(u32, i32)>> = BinaryHeap::new();
    let mut end = start;
    for (from, index) in order {
        let offset = match taken.peek() {
            Some(&Reverse((until, offset))) if until < from => {
                taken.pop();
                offset
            }
            _ => {
                end += size;
                end - size
            }
        };
        offsets[index as usize] = offset;
        taken.push(Reverse((slots[index as usize].until, offset)));
    }
    end
}

fn stack(offset: i32) -> Operand {
    Operand::Memory(Memory::at(RSP, offset))
}

fn push_or_pop(opcode: u8, register: Register, code: &mut Vec<u8>) {
    if register.number() > 7 {
        code.push(0x41);
    }
    code.push(opcode | register.number() & 7);
}
