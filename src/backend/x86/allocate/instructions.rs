//! Picks the registers and the memory operand of one instruction.

use super::Allocator;
use crate::backend::x86::assemble::Place;
use crate::backend::x86::encode::{Fields, Memory};
use crate::backend::x86::opcodes::*;
use crate::backend::x86::program::*;
use crate::backend::x86::registers::*;

/// A burst is at least this many uses within this many steps.
const BURST_USES: usize = 3;
const BURST_STEPS: u32 = 16;

impl Allocator<'_> {
    pub(super) fn instruction(&mut self, instruction: &Instruction) {
        for &input in &instruction.inputs() {
            if let Some(register) = self.register_of(input) {
                self.locked = self.locked.with(register);
            }
        }
        instruction.operands.iter().for_each(|&operand| self.load_for_burst(operand));
        let mut fields = Fields::new(instruction.opcode, self.address(instruction.address));
        (fields.length, fields.broadcast) = (instruction.length, instruction.broadcast);
        fields.immediate = instruction.immediate;
        let result = match instruction.opcode.layout {
            Layout::Tied => Some(self.tied(instruction, &mut fields)),
            Layout::Fma => Some(self.fma(instruction, &mut fields)),
            Layout::Double => Some(self.double(instruction, &mut fields)),
            _ => self.untied(instruction, &mut fields),
        };
        self.emit(fields);
        if let Some(register) = result {
            self.define(instruction.result, register);
        }
    }

    /// Interleaved chains read a constant one after another. If each read it from memory, the loads
    /// would outnumber what the processor can do beside the arithmetic, so it borrows an idle register.
    fn load_for_burst(&mut self, operand: Variable) {
        let end = self.position + BURST_STEPS;
        if !operand.exists()
            || self.register_of(operand).is_some()
            || !self.uses.has_at_least(BURST_USES, operand, self.position, end)
        {
            return;
        }
        let register = self.cheapest_register(operand);
        let holder = self.contents.get(register);
        if !holder.exists() || (self.is_mere_copy(register) && self.uses.next(holder, self.position + 1) >= end) {
            self.vacate(register);
            self.load(operand);
        }
    }

    /// Without an address, a place that the caller replaces.
    fn address(&mut self, Address { base, index, scale, offset }: Address) -> Place {
        if !base.exists() {
            return Place::Register(RAX);
        }
        let base = self.load(base);
        let index = if index.exists() { self.load(index) } else { RSP };
        Place::Memory(Memory { base, index, scale, offset })
    }

    fn set_rm(&mut self, fields: &mut Fields<Place>, operand: Variable) {
        if operand.exists() {
            (fields.rm, fields.broadcast) = self.register_or_memory(operand, fields.opcode, fields.length);
        }
    }

    /// The operands have been read, so the result may have any of their registers.
    fn finish_reading(&mut self, instruction: &Instruction) {
        self.locked = RegisterSet::EMPTY;
        for &input in &instruction.inputs() {
            if let Some(register) = self.register_of(input)
                && self.dies(input)
            {
                self.release(register);
            }
        }
    }

    fn is_out_of_registers(&self, operand: Variable) -> bool {
        operand == Variable::MEMORY || (operand.exists() && self.register_of(operand).is_none())
    }

    fn untied(&mut self, instruction: &Instruction, fields: &mut Fields<Place>) -> Option<Register> {
        let Instruction { opcode, result, operands: [mut first, mut second, third], .. } = *instruction;
        if opcode.has(COMMUTES) && !self.is_out_of_registers(second) && self.is_out_of_registers(first) {
            (first, second) = (second, first);
        }
        if first.exists() {
            let number = self.load(first).number();
            *if opcode.layout == Layout::Plain { &mut fields.vvvv } else { &mut fields.reg } = number;
        }
        if third.exists() {
            let selector = self.load(third);
            match selector.class() {
                Class::Mask => fields.mask = selector.number(),
                _ => fields.immediate = i32::from(selector.number()) << 4,
            }
        }
        self.set_rm(fields, second);
        self.finish_reading(instruction);

        let register = result.exists().then(|| self.vacate_for(result))?;
        match opcode.layout {
            Layout::IntoRm => fields.rm = Place::Register(register),
            Layout::IntoVvvv => fields.vvvv = register.number(),
            _ => fields.reg = register.number(),
        }
        Some(register)
    }

    /// How good it is to overwrite an operand with the result.
    fn merit_as_destination(&self, operand: Variable, result: Variable) -> u8 {
        match self.register_of(operand) {
            _ if !operand.exists() => 0,
            Some(register) if self.dies(operand) => 4 + u8::from(self.hinted_register(result) == Some(register)),
            Some(register) if self.is_mere_copy(register) => 3,
            None => 2,
            Some(_) => 1,
        }
    }

    /// A register that holds `operand` and may be overwritten. Ends the instruction's reading.
    fn destination(&mut self, operand: Variable, instruction: &Instruction) -> Register {
        let source = self.register_of(operand);
        let register = match source {
            Some(source) if self.dies(operand) => source,
            _ => {
                if let Some(source) = source.filter(|&source| self.is_mere_copy(source)) {
                    self.locked = self.locked.without(source);
                }
                self.cheapest_register(instruction.result)
            }
        };
        if source != Some(register) {
            self.vacate(register);
            self.copy_into(register, operand);
        }
        self.finish_reading(instruction);
        self.release(register);
        register
    }

    fn tied(&mut self, instruction: &Instruction, fields: &mut Fields<Place>) -> Register {
        let Instruction { opcode, result, operands: [mut first, mut second, third], immediate, .. } = *instruction;
        if opcode.has(COMMUTES) && self.merit_as_destination(second, result) > self.merit_as_destination(first, result)
        {
            (first, second) = (second, first);
        }
        if (opcode == ADD || opcode == ADD_IMMEDIATE)
            && !self.dies(first)
            && !self.is_out_of_registers(first)
            && !self.is_out_of_registers(second)
        {
            *fields =
                Fields::new(LEA, self.address(Address { base: first, index: second, scale: 1, offset: immediate }));
            self.finish_reading(instruction);
            let register = self.vacate_for(result);
            fields.reg = register.number();
            return register;
        }
        if third.exists() {
            fields.vvvv = self.load(third).number();
        }
        self.set_rm(fields, second);
        let register = self.destination(first, instruction);
        match opcode.digit {
            Some(_) => fields.rm = Place::Register(register),
            None => fields.reg = register.number(),
        }
        register
    }

    fn fma(&mut self, instruction: &Instruction, fields: &mut Fields<Place>) -> Register {
        const ADDEND: usize = 2;
        let operands = instruction.operands;
        let merits = operands.map(|operand| self.merit_as_destination(operand, instruction.result));
        let (overwritten, mut in_register, mut in_rm) = match () {
            _ if merits[ADDEND] >= merits[0].max(merits[1]) => (ADDEND, 0, 1),
            _ if merits[0] >= merits[1] => (0, 1, ADDEND),
            _ => (1, 0, ADDEND),
        };
        if operands[in_rm] != Variable::MEMORY && self.is_out_of_registers(operands[in_register]) {
            (in_register, in_rm) = (in_rm, in_register);
        }
        fields.vvvv = self.load(operands[in_register]).number();
        self.set_rm(fields, operands[in_rm]);
        fields.opcode = fields.opcode.in_order(match (overwritten, in_rm) {
            (ADDEND, _) => FmaOrder::Order231,
            (_, ADDEND) => FmaOrder::Order213,
            _ => FmaOrder::Order132,
        });
        let register = self.destination(operands[overwritten], instruction);
        fields.reg = register.number();
        register
    }

    /// A quotient, or the high half of a product.
    fn double(&mut self, instruction: &Instruction, fields: &mut Fields<Place>) -> Register {
        let [first, second, _] = instruction.operands;
        self.locked = self.locked.with(RAX).with(RDX);
        let is_in_place = self.register_of(first) == Some(RAX);
        for register in [RAX, RDX] {
            let variable = self.contents.get(register);
            if variable.exists() && (variable == second || !self.dies(variable)) {
                let refuge = self.vacate_for(variable);
                self.copy_into(refuge, variable);
                self.release(register);
                self.bind(variable, refuge);
                self.locked = self.locked.with(refuge);
            }
        }
        self.set_rm(fields, second);
        if !is_in_place {
            self.copy_into(RAX, first);
        }
        self.finish_reading(instruction);
        if instruction.opcode == MUL {
            return RDX;
        }
        self.emit(Fields::new(MOV_UNSIGNED, Place::Register(RDX)));
        RAX
    }
}
