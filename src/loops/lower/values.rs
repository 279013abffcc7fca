//! Expressions as vectors. What does not change along the sweep is computed once, in one lane.

use fuselift_ir::{BinaryOp, DType, Dim};

use super::indices::Point;
use super::{Lanes, Lowering};
use crate::kernel::{Expr, ExprId};
use crate::loops::{Builder, Condition, Lane, Op, Type, Value, elementwise};

impl Lowering<'_> {
    /// Computes each of `roots` that is not known yet, and all that it needs.
    pub(super) fn evaluate(&mut self, b: &mut Builder, roots: &[ExprId]) {
        for id in self.exprs.reachable(roots.iter().copied(), |id| self.known.contains_key(&id)) {
            if self.known.contains_key(&id) {
                continue;
            }
            let expr = self.exprs.get(id);
            let varies = expr.dim().is_some_and(|index| self.varies(index))
                || expr.operands().iter().any(|operand| matches!(self.known[operand], Lanes::Varying(_)));
            b.work_for(self.exprs.nodes_of(id));
            let value = match varies {
                true => Lanes::Varying(
                    b.interleaved(self.copies(), |b, copy| self.compute(b, id, copy, self.lanes())).into(),
                ),
                false => Lanes::Uniform(self.compute(b, id, 0, 1)),
            };
            self.known.insert(id, value);
        }
    }

    /// A known expression in this many lanes.
    pub(super) fn vector(&self, b: &mut Builder, id: ExprId, copy: usize, lanes: usize) -> Value {
        match &self.known[&id] {
            Lanes::Uniform(value) => b.splat(*value, lanes),
            Lanes::Varying(vectors) => vectors[copy],
        }
    }

    fn compute(&self, b: &mut Builder, id: ExprId, copy: usize, lanes: usize) -> Value {
        let (expr, dtype) = (self.exprs.get(id), self.exprs.dtype(id));
        match expr {
            Expr::Scalar(bits) => return elementwise::scalar(b, dtype, *bits, lanes),
            Expr::Index(index) => return self.index_vector(b, index, elementwise::register_lane(dtype), copy, lanes),
            Expr::Negative(index) => {
                let index = self.index_vector(b, index, Lane::I64, copy, lanes);
                let zero = b.integer(index, 0);
                return b.compare(Condition::Less, index, zero);
            }
            Expr::Load { place, when } => {
                let raw = self.load(b, place, *when, Type::Vector(elementwise::memory_lane(dtype), lanes as u8), copy);
                return elementwise::from_memory(b, dtype, raw);
            }
            Expr::Checked { index, bound, when, status } => {
                let (read, when) =
                    (self.vector(b, *index, copy, lanes), when.map(|when| self.vector(b, when, copy, lanes)));
                let bound = self.index_vector(b, bound, Lane::I64, copy, lanes);
                return checked(b, read, self.exprs.dtype(*index), bound, when, *status);
            }
            Expr::After(_, value) => return self.vector(b, *value, copy, lanes),
            _ => {}
        }
        let ids = expr.operands();
        let operands: Vec<Value> = ids.iter().map(|&operand| self.vector(b, operand, copy, lanes)).collect();
        b.hoisted(&operands, |b| match (expr, &operands[..]) {
            (Expr::Unary(op, of), &[x]) => elementwise::unary(b, *op, self.exprs.dtype(*of), x),
            (Expr::Decay(_), &[x]) => elementwise::exp_of_non_positive(b, dtype, x),
            (Expr::Binary(op, ..), &[x, y]) => elementwise::binary(b, *op, dtype, x, y),
            (Expr::Product(..), &[x, y]) => elementwise::binary(b, BinaryOp::Mul, dtype, x, y),
            (Expr::Compare(op, of, _), &[x, y]) => elementwise::compare(b, *op, self.exprs.dtype(*of), x, y),
            (Expr::Select(..), &[condition, x, y]) => b.select(condition, x, y),
            (Expr::Cast(of), &[x]) => elementwise::cast(b, self.exprs.dtype(*of), dtype, x),
            (Expr::Bitcast(of), &[x]) => elementwise::bitcast(b, self.exprs.dtype(*of), dtype, x),
            (Expr::MulAdd(..), &[x, y, z]) => elementwise::multiply_add(b, x, y, z),
            _ => unreachable!("the schedule gives every reduction its value"),
        })
    }

    /// With several lanes the index steps evenly: the scheduler has seen to that.
    fn index_vector(&self, b: &mut Builder, index: &Dim, lane: Lane, copy: usize, lanes: usize) -> Value {
        let ty = Type::Vector(lane, lanes as u8);
        let first = self.word_at(b, index, Point { copy, lane: 0 });
        let first = from_word(b, ty, first);
        let Some(stepping) = self.stepping(index).filter(|stepping| lanes > 1 && stepping.stride != 0) else {
            return first;
        };
        let mut steps = b.pure(ty, Op::LaneNumbers);
        if stepping.stride != 1 {
            let stride = self.word(b, &stepping.stride);
            let stride = from_word(b, ty, stride);
            steps = b.mul(steps, stride);
        }
        b.add(first, steps)
    }
}

pub fn from_word(b: &mut Builder, ty: Type, word: Value) -> Value {
    match b.as_constant(word) {
        Some(bits) => b.constant(ty, bits),
        None => b.pure(ty, Op::FromWord(word)),
    }
}

fn checked(b: &mut Builder, read: Value, dtype: DType, bound: Value, when: Option<Value>, status: u32) -> Value {
    let mut index = elementwise::cast(b, dtype, DType::I64, read);
    if dtype.is_signed_integer() {
        let zero = b.integer(index, 0);
        let (is_negative, from_end) = (b.compare(Condition::Less, index, zero), b.add(index, bound));
        index = b.select(is_negative, from_end, index);
    }
    let outside = b.compare(Condition::LessOrEqualUnsigned, bound, index);
    let outside = when.map_or(outside, |when| b.and(outside, when));
    let any_outside = b.any(outside);
    b.fail_if(any_outside, status);
    index
}
