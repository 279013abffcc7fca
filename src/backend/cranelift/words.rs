//! The ops that give a word.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, InstBuilder, MemFlagsData, types};

use super::translator::Translator;
use crate::loops::{Lane, Op, Value, WordOp};

impl Translator<'_> {
    pub fn word_op(&mut self, op: Op) -> clif::Value {
        let [arguments, scratch, first_task, last_task] = self.parameters;
        match op {
            Op::Argument(position) => {
                self.builder.ins().load(types::I64, MemFlagsData::trusted(), arguments, position as i32 * 8)
            }
            Op::Scratch => scratch,
            Op::FirstTask => first_task,
            Op::LastTask => last_task,
            Op::Word(op, a, b) => self.word_arithmetic(op, a, b),
            Op::Linked(linked) => self.linked(linked),
            Op::Load(address) => self.load_word(address),
            Op::ToWord(vector, lane) => {
                let is_narrow = self.function.ty(vector).lane() != Lane::I64;
                let vector = self.get(vector);
                let element = self.builder.ins().extractlane(vector, lane);
                if is_narrow { self.builder.ins().sextend(types::I64, element) } else { element }
            }
            Op::Any(mask) => {
                let any = self.any(mask);
                self.builder.ins().uextend(types::I64, any)
            }
            _ => unreachable!("{op:?} gives no word"),
        }
    }

    fn word_arithmetic(&mut self, op: WordOp, a: Value, b: Value) -> clif::Value {
        let a = self.get(a);
        if let (WordOp::Mul | WordOp::DivUnsigned, Op::Constant(factor)) = (op, self.function.op(b))
            && factor.is_power_of_two()
        {
            let count = self.word(factor.ilog2().into());
            let build = self.builder.ins();
            return if op == WordOp::Mul { build.ishl(a, count) } else { build.ushr(a, count) };
        }
        let b = self.get(b);
        let build = self.builder.ins();
        match op {
            WordOp::Add => build.iadd(a, b),
            WordOp::Sub => build.isub(a, b),
            WordOp::Mul => build.imul(a, b),
            WordOp::DivUnsigned => build.udiv(a, b),
            WordOp::Min => build.smin(a, b),
            WordOp::Max => build.smax(a, b),
            WordOp::And => build.band(a, b),
            WordOp::Or => build.bor(a, b),
            WordOp::Xor => build.bxor(a, b),
            WordOp::ShiftRight => build.sshr(a, b),
            WordOp::Less | WordOp::Equal => {
                let holds = build.icmp(if op == WordOp::Less { IntCC::SignedLessThan } else { IntCC::Equal }, a, b);
                self.builder.ins().uextend(types::I64, holds)
            }
        }
    }

    fn any(&mut self, mask: Value) -> clif::Value {
        let whole = match self.function.ty(mask).bytes() {
            1 => types::I8X16,
            2 => types::I16X8,
            4 => types::I32X4,
            8 => types::I64X2,
            _ => {
                let mask = self.get(mask);
                return self.builder.ins().vany_true(mask);
            }
        };
        // A narrow mask is one lane of a wider type, which leaves out the rest of the register.
        let mask = self.get_as(mask, whole);
        let bits = self.builder.ins().extractlane(mask, 0);
        self.builder.ins().icmp_imm_u(IntCC::NotEqual, bits, 0)
    }
}
