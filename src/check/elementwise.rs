//! The range of an elementwise op's result, from those of its operands.
//!
//! Most ops are monotonic in each operand on either side of 0, and so is rounding. The interpreter's
//! results at the ends of the ranges, and at the zeros within, then enclose all others.

use fuselift_ir::{BinaryOp, CompareOp, DType, Literal, Op, UnaryOp, evaluate_element};
use smallvec::{SmallVec, smallvec};

use super::estimate::Application;
use super::range::{Range, float, sign_bit};
use crate::scalar::is_half;

/// The promised 4 ULP, and what the interpreter's own maths may be off by.
const FUNCTION_ULPS: u64 = 5;
/// With `fast_math`, a quotient may be a product by a reciprocal, which rounds twice.
const RECIPROCAL_ULPS: u64 = 4;

/// `None` if the result is exact.
pub fn ranges(application: Application, value: &Literal) -> Option<Vec<Range>> {
    let Application { op, operands, fast_math, .. } = application;
    let dtype = operands[operands.len() - 1].value.dtype();
    let is_square = matches!(operands, [a, b] if std::ptr::eq(*a, *b));
    let rule = Rule { op, dtype, result: value.dtype(), is_square, fast_math };
    let shows_payloads = matches!(op, Op::Bitcast(_)) && dtype.is_float();
    if rule.ulps() == 0 && !shows_payloads && operands.iter().all(|operand| operand.is_exact()) {
        return None;
    }
    let ranges: Vec<_> = operands.iter().map(|operand| operand.ranges()).collect();
    let range = |(at, bits)| {
        let own = [0, 1, 2].map(|operand| ranges.get(operand).map_or(Range::ANY, |ranges| ranges[at]));
        rule.range(&own[..ranges.len()], Some(bits))
    };
    Some(value.bits().enumerate().map(range).collect())
}

/// The range of one step of a reduction that does not round.
pub fn combined(op: BinaryOp, dtype: DType, operands: [Range; 2]) -> Range {
    Rule { op: &Op::Binary(op), dtype, result: dtype, is_square: false, fast_math: false }.range(&operands, None)
}

struct Rule<'a> {
    op: &'a Op,
    /// Of the operands, a condition aside.
    dtype: DType,
    result: DType,
    /// Whether both operands are one value.
    is_square: bool,
    fast_math: bool,
}

impl Rule<'_> {
    /// How far a kernel may be from the interpreter on the same operands.
    fn ulps(&self) -> u64 {
        let is_relaxed = self.fast_math && self.dtype.is_float();
        let is_exact = match self.op {
            // A product that is fused with a sum is not rounded.
            Op::Binary(BinaryOp::Mul) if is_relaxed => return 1,
            Op::Binary(BinaryOp::Div) if is_relaxed => return RECIPROCAL_ULPS,
            Op::Unary(op) => op.is_exact(self.dtype),
            Op::Binary(op) => op.is_exact(self.dtype),
            _ => true,
        };
        match is_exact {
            true => 0,
            false if is_half(self.dtype) => 1,
            false => FUNCTION_ULPS,
        }
    }

    /// `known` is the interpreter's result, if the operands are points.
    fn range(&self, operands: &[Range], known: Option<u64>) -> Range {
        let dtype = self.dtype;
        let range = match (self.op, operands) {
            (Op::Select, &[condition, a, b]) => match condition.ends(DType::Bool) {
                [1, _] => a,
                [_, 0] => b,
                _ => a.joined(b, dtype),
            },
            _ if dtype.is_float() && operands.contains(&Range::ANY) => Range::ANY,
            (Op::Bitcast(_), &[x]) if dtype.is_float() && self.floats(x)[0].is_nan() => Range::ANY,
            (Op::Binary(BinaryOp::Div), &[_, b]) if self.fast_math && self.lacks_a_reciprocal(b) => Range::ANY,
            _ if let Some(bits) = known.filter(|_| operands.iter().all(|operand| operand.is_point())) => {
                Range::point(self.result, bits)
            }
            _ if operands.iter().all(|operand| operand.is_point()) || self.is_monotonic(operands) => {
                self.at_corners(operands)
            }
            (Op::Unary(UnaryOp::Sin | UnaryOp::Cos), &[x]) => {
                // Neither is steeper than 1.
                let ([low, high], start) = (self.floats(x), self.apply(&x.ends(dtype)[..1]));
                Range::around(dtype, float(dtype, start), high - low)
            }
            _ => Range::ANY,
        };
        match self.ulps() {
            0 => range,
            ulps => range.widened(self.result, ulps),
        }
    }

    fn is_monotonic(&self, operands: &[Range]) -> bool {
        use {BinaryOp::*, UnaryOp::*};
        let (dtype, is_float) = (self.dtype, self.dtype.is_float());
        match (self.op, operands) {
            (Op::Unary(Sin | Cos), _) => false,
            (Op::Unary(Tan), &[x]) => {
                let ([low, high], ends) = (self.floats(x), x.ends(dtype).map(|end| float(dtype, self.apply(&[end]))));
                high - low < 1.0 && ends[0] <= ends[1]
            }
            (Op::Unary(op), _) => is_float || matches!(op, Not | Sign),
            (Op::Binary(Min | Max), _) => true,
            (Op::Binary(And | Or | Xor), _) => dtype == DType::Bool,
            (Op::Binary(Add | Sub | Mul | Div | Atan2), _) => {
                is_float && (!self.is_square || *self.op != Op::Binary(Div))
            }
            (Op::Binary(Pow), &[base, exponent]) if is_float => {
                let [least, _] = self.floats(base);
                least > 0.0 || exponent.is_point() && least.is_finite()
            }
            (Op::Compare(CompareOp::Eq | CompareOp::Ne), &[a, b]) => {
                let is_below = |a: Range, b: Range| {
                    evaluate_element(
                        &Op::Compare(CompareOp::Lt),
                        dtype,
                        DType::Bool,
                        &[a.ends(dtype)[1], b.ends(dtype)[0]],
                    )
                };
                is_below(a, b) | is_below(b, a) != 0
            }
            (Op::Compare(_), _) => true,
            (Op::Cast(to), _) => {
                let keeps_sign = to.is_signed_integer() || !dtype.is_signed_integer();
                is_float || to.is_float() || dtype == DType::Bool || to.size() > dtype.size() && keeps_sign
            }
            _ => false,
        }
    }

    fn at_corners(&self, operands: &[Range]) -> Range {
        let corners = |range: Range| -> SmallVec<[u64; 4]> {
            let [low, high] = range.ends(self.dtype);
            match range.crosses_zero(self.dtype) {
                true => smallvec![low, high, 0, sign_bit(self.dtype)],
                false if range.is_point() => smallvec![low],
                false => smallvec![low, high],
            }
        };
        let mut all: Option<Range> = None;
        let mut add = |operands: &[u64]| {
            let point = Range::point(self.result, self.apply(operands));
            all = Some(all.map_or(point, |all| all.joined(point, self.result)));
        };
        for a in corners(operands[0]) {
            match operands.get(1) {
                None => add(&[a]),
                Some(_) if self.is_square => add(&[a, a]),
                Some(&b) => corners(b).into_iter().for_each(|b| add(&[a, b])),
            }
        }
        all.unwrap_or(Range::ANY)
    }

    /// Whether its reciprocal may overflow, or lose digits as a subnormal.
    fn lacks_a_reciprocal(&self, divisor: Range) -> bool {
        let least = if self.dtype == DType::F64 { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() };
        let is_extreme = |x: f64| x != 0.0 && x.is_finite() && !(least..=1.0 / least).contains(&x.abs());
        self.dtype.is_float() && self.floats(divisor).into_iter().any(is_extreme)
    }

    fn apply(&self, operands: &[u64]) -> u64 {
        evaluate_element(self.op, self.dtype, self.result, operands)
    }

    fn floats(&self, range: Range) -> [f64; 2] {
        range.ends(self.dtype).map(|end| float(self.dtype, end))
    }
}
