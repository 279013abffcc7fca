//! Arithmetic on words, and conditions as flags.

use super::{NONE, Selector};
use crate::backend::x86::opcodes::*;
use crate::backend::x86::program::*;
use crate::loops::{Op, Type, Value, WordOp};

impl Selector<'_> {
    pub(super) fn word_op(&mut self, op: WordOp, a: Value, b: Value) -> Option<Variable> {
        let (mut a, mut b) = (self.of(a), self.of(b));
        if op.is_commutative() && self.word_constant(a).is_some() {
            (a, b) = (b, a);
        }
        let constant = self.word_constant(b).map(|constant| constant as u64);
        let logarithm = constant.filter(|constant| constant.is_power_of_two()).map(|power| power.ilog2() as i32);
        Some(match (op, logarithm) {
            (WordOp::Add, _) => self.add_words(a, b),
            (WordOp::Sub, _) => match self.immediate(b).and_then(i32::checked_neg) {
                Some(negated) => self.with_immediate(ADD_IMMEDIATE, a, negated),
                None => self.word(Instruction::new(SUB, 8, a, b)),
            },
            (WordOp::Mul, Some(count)) => self.with_immediate(SHL, a, count),
            (WordOp::Mul, None) => match self.immediate(b) {
                Some(factor @ (3 | 5 | 9)) => self.lea(a, a, factor as u8 - 1),
                Some(factor) => self.word(Instruction::new(IMUL_IMMEDIATE, 8, NONE, a).immediate(factor)),
                None => self.word(Instruction::new(IMUL, 8, a, b)),
            },
            (WordOp::DivUnsigned, Some(count)) => self.with_immediate(SHR, a, count),
            (WordOp::DivUnsigned, None) => match constant {
                Some(divisor @ 1..) => self.divide_by_constant(a, divisor),
                _ => self.word(Instruction::new(DIV, 8, a, b)),
            },
            (WordOp::Min | WordOp::Max, _) => {
                self.run(Instruction::new(CMP, 8, a, b));
                let takes_second = if op == WordOp::Min { Flags::GREATER } else { Flags::LESS };
                self.word(Instruction::new(CMOVO.when(takes_second), 8, a, b))
            }
            (WordOp::And, _) => self.register_or_immediate(AND, AND_IMMEDIATE, a, b),
            (WordOp::Or, _) => self.register_or_immediate(OR, OR_IMMEDIATE, a, b),
            (WordOp::Xor, _) => self.register_or_immediate(XOR, XOR_IMMEDIATE, a, b),
            (WordOp::ShiftRight, _) => self.with_immediate(SAR, a, constant? as i32 & 63),
            (WordOp::Less, _) => {
                let flags = self.test_less(a, b);
                self.flags_to_word(flags)
            }
            (WordOp::Equal, _) => {
                self.compare_words(a, b);
                self.flags_to_word(Flags::EQUAL)
            }
        })
    }

    pub(super) fn word_constant(&self, word: Variable) -> Option<i64> {
        self.program.repeated_bits(word).map(|bits| bits as i64)
    }

    pub(super) fn immediate(&self, word: Variable) -> Option<i32> {
        self.word_constant(word)?.try_into().ok()
    }

    fn with_immediate(&mut self, opcode: Opcode, a: Variable, immediate: i32) -> Variable {
        self.word(Instruction::new(opcode, 8, a, NONE).immediate(immediate))
    }

    fn register_or_immediate(
        &mut self,
        on_register: Opcode,
        on_immediate: Opcode,
        a: Variable,
        b: Variable,
    ) -> Variable {
        match self.immediate(b) {
            Some(immediate) => self.with_immediate(on_immediate, a, immediate),
            None => self.word(Instruction::new(on_register, 8, a, b)),
        }
    }

    fn lea(&mut self, base: Variable, index: Variable, scale: u8) -> Variable {
        self.word(Instruction::new(LEA, 8, NONE, Variable::MEMORY).at(Address { base, index, scale, offset: 0 }))
    }

    /// The word as an index and a scale, if it was shifted here by as little as an address can.
    pub(super) fn as_scaled_index(&self, word: Variable) -> Option<(Variable, u8)> {
        let shift = self.program.definition(word)?;
        (self.is_local(word) && shift.opcode == SHL && shift.immediate <= 3)
            .then(|| (shift.operands[0], 1 << shift.immediate))
    }

    fn add_words(&mut self, a: Variable, b: Variable) -> Variable {
        match (self.as_scaled_index(a), self.as_scaled_index(b)) {
            (_, Some((index, scale))) => self.lea(a, index, scale),
            (Some((index, scale)), _) if self.immediate(b).is_none() => self.lea(b, index, scale),
            _ => self.register_or_immediate(ADD, ADD_IMMEDIATE, a, b),
        }
    }

    /// Multiplies by the 65-bit reciprocal, rounded up, whose top bit is the addition. The divisor
    /// is not a power of two.
    fn divide_by_constant(&mut self, dividend: Variable, divisor: u64) -> Variable {
        let bits = divisor.ilog2() + 1;
        let reciprocal = (((1u128 << bits) - u128::from(divisor)) << 64) / u128::from(divisor) + 1;
        let reciprocal = self.constant(Type::Word, reciprocal as u64);
        let high = self.word(Instruction::new(MUL, 8, reciprocal, dividend));
        let excess = self.word(Instruction::new(SUB, 8, dividend, high));
        let half_excess = self.with_immediate(SHR, excess, 1);
        let half_sum = self.word(Instruction::new(ADD, 8, half_excess, high));
        self.with_immediate(SHR, half_sum, bits as i32 - 1)
    }

    /// Sets the flags, and returns those that mean that the word is not 0.
    pub(super) fn test(&mut self, mut condition: Value) -> Flags {
        let mut is_negated = false;
        let flags = loop {
            let word = self.of(condition);
            match self.function.op(condition) {
                Op::Word(WordOp::Equal, a, b) if self.is_local(word) && self.immediate(self.of(b)) == Some(0) => {
                    (condition, is_negated) = (a, !is_negated);
                }
                Op::Word(WordOp::Equal, a, b) if self.is_local(word) => {
                    self.compare_words(self.of(a), self.of(b));
                    break Flags::EQUAL;
                }
                Op::Word(WordOp::Less, a, b) if self.is_local(word) => break self.test_less(self.of(a), self.of(b)),
                Op::Any(mask) if self.is_local(word) => break self.test_any(mask),
                _ => {
                    self.run(Instruction::new(CMP_IMMEDIATE, 8, NONE, word));
                    break Flags::NOT_EQUAL;
                }
            }
        };
        if is_negated { flags.negated() } else { flags }
    }

    pub(super) fn test_less(&mut self, a: Variable, b: Variable) -> Flags {
        if self.immediate(a).is_some() {
            self.compare_words(b, a);
            return Flags::GREATER;
        }
        self.compare_words(a, b);
        Flags::LESS
    }

    fn compare_words(&mut self, a: Variable, b: Variable) {
        self.run(match self.immediate(b) {
            Some(immediate) => Instruction::new(CMP_IMMEDIATE, 8, NONE, a).immediate(immediate),
            None => Instruction::new(CMP, 8, a, b),
        });
    }

    /// Tests only the mask's own lanes, as the rest of its register is garbage.
    pub(super) fn test_any(&mut self, mask: Value) -> Flags {
        let (ty, mut mask) = (self.function.ty(mask), self.of(mask));
        if self.program.has_avx512() {
            let mut bytes = ty.lanes() / 8;
            if bytes == 0 {
                (mask, bytes) = (self.shift_mask(KSHIFTLQ, mask, 64 - ty.lanes()), 8);
            }
            self.run(Instruction::new(super::by_size(bytes, [KORTESTB, KORTESTW, KORTESTD, KORTESTQ]), 8, mask, mask));
        } else {
            let bits = self.word(Instruction::new(VPMOVMSKB, ty.bytes(), NONE, mask));
            self.run(match ty.bytes() {
                16.. => Instruction::new(TEST, 8, bits, bits),
                bytes => Instruction::new(TEST_IMMEDIATE, 8, NONE, bits).immediate((1 << bytes) - 1),
            });
        }
        Flags::NOT_EQUAL
    }

    pub(super) fn flags_to_word(&mut self, flags: Flags) -> Variable {
        let byte = self.word(Instruction::new(SETO.when(flags), 8, NONE, NONE));
        self.word(Instruction::new(MOVZX, 8, NONE, byte))
    }
}
