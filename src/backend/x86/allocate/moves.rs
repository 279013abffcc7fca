//! Gets variables from where they are to where they are wanted. Nothing here changes the flags.

use super::{Allocator, Contents};
use crate::backend::Role;
use crate::backend::x86::assemble::Place;
use crate::backend::x86::encode::{Fields, Memory};
use crate::backend::x86::frame::ARGUMENTS;
use crate::backend::x86::opcodes::*;
use crate::backend::x86::program::*;
use crate::backend::x86::registers::*;

pub fn store(slot: u32, register: Register, bytes: u8) -> Fields<Place> {
    let opcode = [MOV_STORE, KMOVQ_STORE, VMOVUPS_STORE][register.class() as usize];
    Fields::new(opcode, Place::Slot(slot)).reg(register).length(bytes)
}

fn copy(to: Register, from: Place, bytes: u8) -> Fields<Place> {
    Fields::new([MOV, KMOVQ, VMOVAPS][to.class() as usize], from).reg(to).length(bytes)
}

impl Allocator<'_> {
    /// Emits a copy of the variable, and leaves the bookkeeping to the caller.
    pub(super) fn copy_into(&mut self, to: Register, variable: Variable) {
        let bytes = self.program[variable].bytes;
        let on_itself = |opcode| Fields::new(opcode, Place::Register(to)).reg(to).vvvv(to);
        let fields = match (to.class(), self.program.repeated_bits(variable), self.register_of(variable)) {
            (Class::Vector, Some(0), _) => on_itself(VXORPS),
            (_, _, Some(from)) => copy(to, Place::Register(from), bytes),
            (Class::Mask, Some(bits), _) => on_itself(if bits == 0 { KXORQ } else { KXNORQ }),
            (Class::General, Some(bits), _) if bits >> 32 == 0 => on_itself(MOV_UNSIGNED).immediate(bits as i32),
            (Class::General, Some(bits), _) if i32::try_from(bits as i64).is_ok() => {
                on_itself(MOV_SIGNED).immediate(bits as i32)
            }
            (Class::Vector, Some(_), _) if self.program.has_avx512() => {
                Fields::new(VPBROADCASTQ, self.home(variable, 8)).reg(to).length(bytes)
            }
            // A slot is aligned only to the widest vector that is spilled, which is enough for its own.
            _ => copy(to, self.home(variable, bytes), bytes),
        };
        let role = if matches!(fields.rm, Place::Slot(_)) { Role::Reload } else { Role::Plain };
        self.emit_copy(variable, role, fields);
    }

    /// Memory from which this many of the variable's bytes can be read.
    fn home(&mut self, variable: Variable, bytes: u8) -> Place {
        let constant = match self.program[variable].home {
            Home::Stack => {
                let slot = self.whereabouts[variable.index()].slot;
                return Place::Slot(slot.expect("a variable is stored before it loses its register"));
            }
            Home::Argument(index) => return Place::Memory(Memory::at(ARGUMENTS, 8 * index as i32)),
            Home::Constant(constant) => constant as usize,
        };
        let is_wide = bytes > 8 || self.program.repeated_bits(variable).is_none();
        let pool = if is_wide { &mut self.listing.wide_pool } else { &mut self.listing.narrow_pool };
        let offset = *self.pooled[constant][usize::from(is_wide)].get_or_insert_with(|| {
            let offset = pool.len() as u32;
            match &self.program.constants[constant] {
                Constant::Table(table) => pool.extend_from_slice(table),
                Constant::Repeated(bits) => {
                    let copies = if is_wide { self.program.capabilities.vector_bytes / 8 } else { 1 };
                    (0..copies).for_each(|_| pool.extend_from_slice(&bits.to_le_bytes()));
                }
            }
            offset
        });
        if is_wide { Place::WidePool(offset) } else { Place::NarrowPool(offset) }
    }

    /// The variable as an instruction's r/m operand, and whether that is a broadcast.
    pub(super) fn register_or_memory(&mut self, variable: Variable, opcode: Opcode, length: u8) -> (Place, bool) {
        let (None, Some(bytes)) = (self.register_of(variable), opcode.memory_bytes(length)) else {
            return (Place::Register(self.load(variable)), false);
        };
        let broadcast = self.program.has_avx512()
            && match (self.program.repeated_bits(variable), opcode.broadcast_bytes()) {
                (Some(bits), Some(element)) => element == 8 || bits == bits.rotate_left(32),
                _ => false,
            };
        (self.home(variable, if broadcast { 8 } else { bytes }), broadcast)
    }

    /// Fills each register of `wanted` with its variable, all as if at once. That spoils the others.
    pub(super) fn shuffle_into(&mut self, wanted: &Contents) {
        let mut sources = [RSP; REGISTER_COUNT];
        let mut readers = [0u8; REGISTER_COUNT];
        let (mut pending, mut from_memory) = (RegisterSet::EMPTY, RegisterSet::EMPTY);
        for to in wanted.occupied {
            match self.register_of(wanted.get(to)) {
                Some(from) if from == to => {}
                Some(from) => {
                    sources[to.index()] = from;
                    readers[from.index()] += 1;
                    pending = pending.with(to);
                }
                None => from_memory = from_memory.with(to),
            }
        }
        while let Some(to) = pending.into_iter().find(|to| readers[to.index()] == 0) {
            let (from, variable) = (sources[to.index()], wanted.get(to));
            self.emit_copy(variable, Role::Plain, copy(to, Place::Register(from), self.program[variable].bytes));
            readers[from.index()] -= 1;
            pending = pending.without(to);
        }
        // Only cycles are left. Each swap settles one register, and carries the first one's value on.
        while let Some(first) = pending.first() {
            let mut to = first;
            while sources[to.index()] != first {
                self.swap(to, sources[to.index()], wanted.get(to));
                pending = pending.without(to);
                to = sources[to.index()];
            }
            pending = pending.without(to);
        }
        from_memory.for_each(|to| self.copy_into(to, wanted.get(to)));
        self.listing.written = self.listing.written.union(wanted.occupied);
    }

    /// It brings `variable` from `b` to `a`.
    fn swap(&mut self, a: Register, b: Register, variable: Variable) {
        let (xor, bytes) = match a.class() {
            Class::General => {
                return self.emit_copy(variable, Role::Plain, Fields::new(XCHG, Place::Register(a)).reg(b));
            }
            Class::Mask => (KXORQ, 8),
            Class::Vector => (VXORPS, self.program.capabilities.vector_bytes as u8),
        };
        for to in [a, b, a] {
            self.emit_copy(variable, Role::Plain, Fields::new(xor, Place::Register(a)).vvvv(b).reg(to).length(bytes));
        }
    }
}
