//! Arithmetic on words, folded where operands are known.

use super::Builder;
use super::ir::*;

impl WordOp {
    pub fn evaluate(self, a: i64, b: i64) -> i64 {
        match self {
            WordOp::Add => a.wrapping_add(b),
            WordOp::Sub => a.wrapping_sub(b),
            WordOp::Mul => a.wrapping_mul(b),
            WordOp::DivUnsigned => (a as u64).checked_div(b as u64).unwrap_or(0) as i64,
            WordOp::Min => a.min(b),
            WordOp::Max => a.max(b),
            WordOp::And => a & b,
            WordOp::Or => a | b,
            WordOp::Xor => a ^ b,
            WordOp::ShiftRight => a >> (b & 63),
            WordOp::Less => (a < b).into(),
            WordOp::Equal => (a == b).into(),
        }
    }

    pub fn is_commutative(self) -> bool {
        !matches!(self, WordOp::Sub | WordOp::DivUnsigned | WordOp::ShiftRight | WordOp::Less)
    }
}

impl Builder {
    pub fn word(&mut self, value: i64) -> Value {
        self.pure(Type::Word, Op::Constant(value as u64))
    }

    pub fn as_word(&self, value: Value) -> Option<i64> {
        self.as_constant(value).map(|bits| bits as i64)
    }

    pub fn argument(&mut self, position: usize) -> Value {
        self.pure(Type::Word, Op::Argument(position as u32))
    }

    /// A constant operand of a commutative op goes on the right.
    pub fn word_op(&mut self, op: WordOp, a: Value, b: Value) -> Value {
        match (op, self.as_word(a), self.as_word(b)) {
            (_, Some(a), Some(b)) => self.word(op.evaluate(a, b)),
            (_, Some(_), None) if op.is_commutative() => self.word_op(op, b, a),
            (WordOp::Add | WordOp::Sub | WordOp::Or | WordOp::Xor | WordOp::ShiftRight, _, Some(0)) => a,
            (WordOp::Mul | WordOp::DivUnsigned, _, Some(1)) => a,
            (WordOp::Mul | WordOp::And, _, Some(0)) => b,
            _ => self.pure(Type::Word, Op::Word(op, a, b)),
        }
    }

    pub fn word_op_with(&mut self, op: WordOp, a: Value, b: i64) -> Value {
        let b = self.word(b);
        self.word_op(op, a, b)
    }
}
