//! Ops on floats. f16 and bf16 compute in f32, which has enough bits that rounding twice is harmless.

use super::{half, remainder};
use crate::ir::{BinaryOp, DType, UnaryOp};
use crate::loops::math::{self, Lanes};

pub fn unary(op: UnaryOp, dtype: DType, x: Lanes) -> Lanes {
    match op {
        UnaryOp::Neg => -x,
        UnaryOp::Abs => x.abs(),
        UnaryOp::Sign => ((x.sign_bit() | 1.0) & x.differs_from(0.0)).replace(x.is_nan(), x),
        UnaryOp::Floor => x.floor(),
        UnaryOp::Ceil => x.unary(crate::loops::UnaryOp::Ceil),
        UnaryOp::Trunc => x.trunc(),
        UnaryOp::Round => x.round(),
        UnaryOp::IsNan => x.is_nan(),
        UnaryOp::IsInf => x.abs().equals(f64::INFINITY),
        UnaryOp::Sqrt => half::round_arithmetic(dtype, x.sqrt()),
        _ => half::round(dtype, math::unary(op, x)),
    }
}

pub fn binary<'a>(op: BinaryOp, dtype: DType, x: Lanes<'a>, y: Lanes<'a>) -> Lanes<'a> {
    match op {
        BinaryOp::Add => half::round_arithmetic(dtype, x + y),
        BinaryOp::Sub => half::round_arithmetic(dtype, x - y),
        BinaryOp::Mul => half::round_arithmetic(dtype, x * y),
        BinaryOp::Div => half::round_arithmetic(dtype, divide(x, y)),
        BinaryOp::Min => minimum(x, y),
        BinaryOp::Max => maximum(x, y),
        BinaryOp::Rem => remainder::truncating(x, y),
        BinaryOp::Mod => half::round_arithmetic(dtype, remainder::flooring(x, y)),
        BinaryOp::FloorDiv => half::round_arithmetic(dtype, remainder::floor_quotient(x, y)),
        _ => half::round(dtype, math::binary(op, x, y)),
    }
}

fn divide<'a>(x: Lanes<'a>, y: Lanes<'a>) -> Lanes<'a> {
    let normal = x.smallest_normal()..=1.0 / x.smallest_normal();
    let has_exact_reciprocal = |divisor: &f64| divisor.to_bits() << 12 == 0 && normal.contains(&divisor.abs());
    y.as_float().filter(has_exact_reciprocal).map_or_else(|| x / y, |divisor| x * (1.0 / divisor))
}

/// The primitive gives its second operand for a NaN or a tie, so the two orders see both.
fn minimum<'a>(x: Lanes<'a>, y: Lanes<'a>) -> Lanes<'a> {
    match against_constant(x, y) {
        Some((x, limit)) if limit == 0.0 && limit.is_sign_negative() => x.capped(limit) | limit,
        Some((x, limit)) => x.capped(limit),
        None => x.min(y) | y.min(x),
    }
}

fn maximum<'a>(x: Lanes<'a>, y: Lanes<'a>) -> Lanes<'a> {
    match against_constant(x, y) {
        Some((x, limit)) if limit == 0.0 && limit.is_sign_positive() => x.floored(limit) + limit,
        Some((x, limit)) => x.floored(limit),
        None => {
            // The two differ only for a NaN, which survives, or for opposite zeros: -0 - -0 is +0.
            let (first, second) = (x.max(y), y.max(x));
            (first | second) - (first ^ second)
        }
    }
}

/// The other operand, and the value of one that is a constant and not NaN.
fn against_constant<'a>(x: Lanes<'a>, y: Lanes<'a>) -> Option<(Lanes<'a>, f64)> {
    let number = |operand: Lanes| operand.as_float().filter(|value| !value.is_nan());
    number(y).map(|limit| (x, limit)).or(number(x).map(|limit| (y, limit)))
}
