//! Ops that give a word.

use wasm_encoder::Instruction::*;

use super::demand::{Part, keeps_low_half};
use super::memory::at_offset;
use super::translator::Translator;
use crate::loops::{Lane, Linked, Op, Value, WordOp};

impl Translator<'_> {
    /// Pushes this part of the result.
    pub fn word(&mut self, op: Op, part: Part) {
        let load = if part == Part::Low { I32Load } else { I64Load };
        match op {
            Op::Argument(position) => self.emit([LocalGet(0), I32WrapI64, load(at_offset(8 * position))]),
            Op::Load(address) => {
                let place = self.address(address);
                self.emit([load(place)]);
            }
            Op::Word(op, a, b) if keeps_low_half(op) => self.wrapping(op, [a, b], part),
            Op::Word(WordOp::Less | WordOp::Equal, ..) | Op::Any(_) => {
                self.flag(op);
                if part == Part::Whole {
                    self.emit([I64ExtendI32U]);
                }
            }
            _ => {
                self.whole_word(op);
                if part == Part::Low {
                    self.emit([I32WrapI64]);
                }
            }
        }
    }

    fn wrapping(&mut self, op: WordOp, operands: [Value; 2], part: Part) {
        let (low, whole) = match op {
            WordOp::Add => (I32Add, I64Add),
            WordOp::Sub => (I32Sub, I64Sub),
            WordOp::Mul => (I32Mul, I64Mul),
            WordOp::And => (I32And, I64And),
            WordOp::Or => (I32Or, I64Or),
            WordOp::Xor => (I32Xor, I64Xor),
            _ => unreachable!("{op:?} needs whole words"),
        };
        operands.into_iter().for_each(|operand| self.push(operand, part));
        self.emit([if part == Part::Low { low } else { whole }]);
    }

    /// Pushes 0 or 1, in 32 bits.
    fn flag(&mut self, op: Op) {
        match op {
            Op::Word(WordOp::Less, a, b) => self.apply(&[a, b], I64LtS),
            Op::Word(WordOp::Equal, a, b) => self.apply(&[a, b], I64Eq),
            Op::Any(mask) if self.function.ty(mask).bytes() == 16 => self.apply(&[mask], V128AnyTrue),
            Op::Any(mask) => {
                self.apply(&[mask], I8x16Bitmask);
                self.emit([I32Const((1 << self.function.ty(mask).bytes()) - 1), I32And, I32Const(0), I32Ne]);
            }
            _ => unreachable!("{op:?} gives no truth value"),
        }
    }

    fn whole_word(&mut self, op: Op) {
        match op {
            Op::Scratch => self.emit([LocalGet(1)]),
            Op::FirstTask => self.emit([LocalGet(2)]),
            Op::LastTask => self.emit([LocalGet(3)]),
            Op::Linked(Linked::Parameter(number)) => self.emit([LocalGet(number.into())]),
            Op::Linked(Linked::Call(callee, words)) => self.apply(&words, Call(callee)),
            Op::Word(WordOp::DivUnsigned, a, b) => self.apply(&[a, b], I64DivU),
            Op::Word(WordOp::ShiftRight, a, b) => self.apply(&[a, b], I64ShrS),
            Op::Word(op @ (WordOp::Min | WordOp::Max), a, b) => {
                self.apply(&[a, b, a, b], if op == WordOp::Min { I64LtS } else { I64GtS });
                self.emit([Select]);
            }
            Op::ToWord(vector, lane) if self.function.ty(vector).lane() == Lane::I64 => {
                self.apply(&[vector], I64x2ExtractLane(lane));
            }
            Op::ToWord(vector, lane) => {
                self.apply(&[vector], I32x4ExtractLane(lane));
                self.emit([I64ExtendI32S]);
            }
            _ => unreachable!("{op:?} gives no word in WebAssembly"),
        }
    }
}
