//! Index arithmetic on words, ordered so that each part is computed in the outermost loop it can be.

use fuselift_ir::{Atom, Dim, Symbol};
use smallvec::SmallVec;

use super::{Lanes, Lowering, Position};
use crate::indexing::{Linear, as_argument, as_axis};
use crate::kernel::ExprId;
use crate::loops::{Builder, Op, Type, Value, WordOp};

/// One lane of one of a step's copies.
#[derive(Clone, Copy, Default)]
pub struct Point {
    pub copy: usize,
    pub lane: usize,
}

/// An index that moves by a fixed stride from lane to lane.
pub struct Stepping {
    /// The index where the counter is 0.
    pub origin: Dim,
    pub stride: Dim,
    by_slot: bool,
}

impl Lowering<'_> {
    /// An index that is the same in every lane.
    pub(super) fn word(&self, b: &mut Builder, index: &Dim) -> Value {
        self.word_at(b, index, Point::default())
    }

    pub(super) fn word_at(&self, b: &mut Builder, index: &Dim, point: Point) -> Value {
        let start = b.word(index.constant_term());
        self.plus_terms(b, start, index, 1, point)
    }

    /// `start` plus `scale` times the terms of the index, without its constant.
    pub(super) fn plus_terms(&self, b: &mut Builder, start: Value, index: &Dim, scale: i64, point: Point) -> Value {
        self.has_overflowed.update(|so_far| so_far || index.is_overflowed());
        let mut terms: SmallVec<[Value; 4]> = SmallVec::from_slice(&[start]);
        for term in index.terms() {
            let mut factors: SmallVec<[Value; 4]> =
                SmallVec::from_slice(&[b.word(term.coefficient().wrapping_mul(scale))]);
            factors.extend(term.factors().iter().map(|atom| self.atom(b, atom, point)));
            terms.push(combined(b, WordOp::Mul, factors));
        }
        combined(b, WordOp::Add, terms)
    }

    fn atom(&self, b: &mut Builder, atom: &Atom, point: Point) -> Value {
        let (op, left, right) = match atom {
            Atom::Symbol(symbol) => return self.symbol(b, symbol, point),
            Atom::Min(left, right) => (WordOp::Min, left, right),
            Atom::Max(left, right) => (WordOp::Max, left, right),
            Atom::Div(left, right) => (WordOp::DivUnsigned, left, right),
            _ => unreachable!("an index has no other atom"),
        };
        let (x, y) = (self.word_at(b, left, point), self.word_at(b, right, point));
        match op {
            WordOp::DivUnsigned => floor_div(b, (x, left.is_non_negative()), (y, right.is_non_negative())),
            _ => b.word_op(op, x, y),
        }
    }

    fn symbol(&self, b: &mut Builder, symbol: &Symbol, point: Point) -> Value {
        if let Some(position) = as_argument(symbol) {
            return b.argument(position);
        }
        if let Some(id) = ExprId::from_lookup(symbol) {
            return match &self.known[&id] {
                Lanes::Uniform(value) => lane_as_word(b, *value, 0),
                Lanes::Varying(vectors) => lane_as_word(b, vectors[point.copy], point.lane),
            };
        }
        let Position(base, offset) = match &self.step {
            Some(step) if *symbol == step.counter => step.copies[point.copy].counter,
            Some(step) if *symbol == step.slot => step.copies[point.copy].slot,
            _ => return self.symbols[symbol],
        };
        b.word_op_with(WordOp::Add, base, offset + point.lane as i64)
    }

    /// The index as an origin and a stride along the sweep, if it has that form.
    pub(super) fn stepping(&self, index: &Dim) -> Option<Stepping> {
        let step = self.step.as_ref()?;
        let linear = Linear::of(index);
        [(&step.counter, false), (&step.slot, true)].into_iter().find_map(|(symbol, by_slot)| {
            let stride = linear.stride(as_axis(symbol)?)?;
            let origin = index - &stride * symbol.clone();
            (!self.varies(&origin)).then_some(Stepping { origin, stride, by_slot })
        })
    }

    /// Where a copy's first lane is, on the counter that the index follows.
    pub(super) fn position(&self, stepping: &Stepping, copy: usize) -> Position {
        let copy = self.step.as_ref().map(|step| step.copies[copy]);
        copy.map(|copy| if stepping.by_slot { copy.slot } else { copy.counter }).expect("only a sweep has a stepping")
    }
}

/// Combines the operands from the outermost loop's inwards.
fn combined(b: &mut Builder, op: WordOp, mut operands: SmallVec<[Value; 4]>) -> Value {
    operands.sort_by_key(|&operand| b.depth(operand));
    operands[1..].iter().fold(operands[0], |so_far, &operand| b.word_op(op, so_far, operand))
}

/// Each operand comes with whether it is known not to be negative.
fn floor_div(b: &mut Builder, (mut x, mut x_is_plain): (Value, bool), (mut y, y_is_plain): (Value, bool)) -> Value {
    if let Some(divisor) = b.as_word(y).filter(|&divisor| divisor > 0 && divisor.count_ones() == 1) {
        return b.word_op_with(WordOp::ShiftRight, x, divisor.trailing_zeros().into());
    }
    if !y_is_plain {
        let sign = b.word_op_with(WordOp::ShiftRight, y, 63);
        [x, y] = [x, y].map(|operand| {
            let flipped = b.word_op(WordOp::Xor, operand, sign);
            b.word_op(WordOp::Sub, flipped, sign)
        });
        x_is_plain = false;
    }
    let divisor = b.word_op_with(WordOp::Max, y, 1);
    // For a negative x, floor(x / y) is !(!x / y).
    let sign = if x_is_plain { b.word(0) } else { b.word_op_with(WordOp::ShiftRight, x, 63) };
    let dividend = b.word_op(WordOp::Xor, x, sign);
    let quotient = b.word_op(WordOp::DivUnsigned, dividend, divisor);
    b.word_op(WordOp::Xor, quotient, sign)
}

/// One lane of an I32 or I64 vector.
pub fn lane_as_word(b: &mut Builder, vector: Value, lane: usize) -> Value {
    let (part, lane) = super::shuffles::block_with_lane(b, vector, lane);
    b.pure(Type::Word, Op::ToWord(part, lane as u8))
}
