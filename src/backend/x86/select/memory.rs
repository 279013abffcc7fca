//! Loads, stores, and moves between words and vectors.

use super::{NONE, Selector, by_size};
use crate::backend::x86::opcodes::*;
use crate::backend::x86::program::*;
use crate::loops::{self, Lane, Store, Type, Value};

const BROADCASTS_BY_SIZE: [Opcode; 4] = [VPBROADCASTB, VPBROADCASTW, VBROADCASTSS, VPBROADCASTQ];

impl Selector<'_> {
    fn address(&self, address: loops::Address) -> Address {
        let (base, offset) = (self.of(address.base), address.offset);
        let Some((index, scale)) = address.index else { return Address { base, index: NONE, scale: 1, offset } };
        let index = self.of(index);
        let constant_part =
            self.immediate(index).and_then(|index| index.checked_mul(scale.into())?.checked_add(offset));
        match (constant_part, self.as_scaled_index(index)) {
            (Some(offset), _) => Address { base, index: NONE, scale: 1, offset },
            (_, Some((index, inner))) if inner * scale <= 8 => Address { base, index, scale: inner * scale, offset },
            _ => Address { base, index, scale, offset },
        }
    }

    fn reading(&self, opcode: Opcode, ty: Type, first: Variable, address: loops::Address) -> Instruction {
        Instruction::new(opcode, ty.bytes(), first, Variable::MEMORY).at(self.address(address))
    }

    pub(super) fn load(&mut self, ty: Type, address: loops::Address) -> Variable {
        let opcode = match ty.bytes() {
            _ if ty == Type::Word => MOV,
            16.. => VMOVUPS,
            bytes => by_size(bytes, [VPBROADCASTB, VPBROADCASTW, VMOVD, VMOVQ]),
        };
        self.produce(self.class(ty), ty.bytes(), self.reading(opcode, ty, NONE, address))
    }

    pub(super) fn load_splat(&mut self, ty: Type, address: loops::Address) -> Variable {
        self.vector(self.reading(by_size(ty.lane().bytes(), BROADCASTS_BY_SIZE), ty, NONE, address))
    }

    pub(super) fn load_lane(&mut self, ty: Type, vector: Variable, address: loops::Address, lane: u8) -> Variable {
        let opcode = by_size(ty.lane().bytes(), [VPINSRB, VPINSRW, VINSERTPS, VPINSRQ]);
        self.vector(self.reading(opcode, ty, vector, address).immediate(if opcode == VINSERTPS {
            lane << 4
        } else {
            lane
        }))
    }

    pub(super) fn store(&mut self, kind: Store, address: loops::Address, value: Value) {
        let ty = self.function.ty(value);
        let (bytes, lane) = if let Store::Lane(lane) = kind { (ty.lane().bytes(), lane) } else { (ty.bytes(), 0) };
        let opcode = match (bytes, lane) {
            _ if ty == Type::Word => MOV_STORE,
            _ if kind == Store::Streaming => VMOVNTPS,
            (16.., _) => VMOVUPS_STORE,
            (_, 0) => by_size(bytes, [VPEXTRB, VPEXTRW, VMOVD_STORE, VMOVQ_STORE]),
            _ => by_size(bytes, [VPEXTRB, VPEXTRW, VPEXTRD, VPEXTRQ]),
        };
        self.program.has_streaming_stores |= kind == Store::Streaming;
        let store = Instruction::new(opcode, bytes, self.of(value), NONE).at(self.address(address)).immediate(lane);
        self.run(Instruction { result: Variable::MEMORY, ..store });
    }

    pub(super) fn prefetch(&mut self, address: loops::Address) {
        self.run(self.reading(PREFETCHT0, Type::Word, NONE, address));
    }

    pub(super) fn splat(&mut self, ty: Type, a: Variable) -> Variable {
        if ty.lanes() == 1 { a } else { self.apply(by_size(ty.lane().bytes(), BROADCASTS_BY_SIZE), ty, NONE, a) }
    }

    pub(super) fn splat_word(&mut self, ty: Type, word: Variable) -> Variable {
        if let Some(constant) = self.word_constant(word) {
            return self.constant(ty, constant as u64);
        }
        if self.program.has_avx512() {
            let opcodes = [VPBROADCASTB_WORD, VPBROADCASTW_WORD, VPBROADCASTD_WORD, VPBROADCASTQ_WORD];
            return self.apply(by_size(ty.lane().bytes(), opcodes), ty, NONE, word);
        }
        let low = self.apply(VMOVQ_FROM_WORD, Type::Word, NONE, word);
        self.splat(ty, low)
    }

    pub(super) fn extract_word(&mut self, ty: Type, vector: Variable, lane: u8) -> Variable {
        let opcode = match (ty.lane(), lane) {
            (Lane::I64, 0) => VMOVQ_TO_WORD,
            (Lane::I64, _) => VPEXTRQ,
            (_, 0) => VMOVD_STORE,
            _ => VPEXTRD,
        };
        let word = self.word(Instruction::new(opcode, 16, vector, NONE).immediate(lane));
        if ty.lane() == Lane::I64 { word } else { self.word(Instruction::new(MOVSXD, 8, NONE, word)) }
    }
}
