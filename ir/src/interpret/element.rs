//! The meaning of each elementwise op on one element.
//!
//! Floats are computed in f64 and integers in i128; the caller's cast then rounds or wraps once.
//! For `+`, `-`, `*`, `/` and the square root, f64 is wide enough that this rounds correctly.

use crate::number::Number;
use crate::{BinaryOp, CompareOp, DType, UnaryOp};

pub(crate) fn unary(op: UnaryOp, x: Number) -> Number {
    let x = match (op, x) {
        (UnaryOp::Not, Number::Bool(x)) => return Number::Bool(!x),
        (UnaryOp::Not, Number::Integer(x)) => return Number::Integer(!x),
        (UnaryOp::Neg, Number::Integer(x)) => return Number::Integer(-x),
        (UnaryOp::Abs, Number::Integer(x)) => return Number::Integer(x.abs()),
        (UnaryOp::Sign, Number::Integer(x)) => return Number::Integer(x.signum()),
        _ => x.to_f64(),
    };
    Number::Float(match op {
        UnaryOp::IsNan => return Number::Bool(x.is_nan()),
        UnaryOp::IsInf => return Number::Bool(x.is_infinite()),
        UnaryOp::Not => unreachable!("the graph admits no `not` of a float"),
        UnaryOp::Neg => -x,
        UnaryOp::Abs => x.abs(),
        UnaryOp::Sign if x == 0.0 => 0.0,
        UnaryOp::Sign => x.signum(),
        UnaryOp::Floor => x.floor(),
        UnaryOp::Ceil => x.ceil(),
        UnaryOp::Trunc => x.trunc(),
        UnaryOp::Round => x.round_ties_even(),
        UnaryOp::Sqrt => x.sqrt(),
        UnaryOp::Rsqrt => 1.0 / x.sqrt(),
        UnaryOp::Exp => libm::exp(x),
        UnaryOp::Expm1 => libm::expm1(x),
        UnaryOp::Log => libm::log(x),
        UnaryOp::Log1p => libm::log1p(x),
        UnaryOp::Sin => libm::sin(x),
        UnaryOp::Cos => libm::cos(x),
        UnaryOp::Tan => libm::tan(x),
        UnaryOp::Asin => libm::asin(x),
        UnaryOp::Acos => libm::acos(x),
        UnaryOp::Atan => libm::atan(x),
        UnaryOp::Sinh => libm::sinh(x),
        UnaryOp::Cosh => libm::cosh(x),
        UnaryOp::Tanh => libm::tanh(x),
        UnaryOp::Asinh => libm::asinh(x),
        UnaryOp::Acosh if x < 1.0 => f64::NAN,
        UnaryOp::Acosh => libm::acosh(x),
        UnaryOp::Atanh => libm::atanh(x),
        UnaryOp::Erf => libm::erf(x),
        UnaryOp::Erfc => libm::erfc(x),
        UnaryOp::Sigmoid if x < 0.0 => libm::exp(x) / (1.0 + libm::exp(x)),
        UnaryOp::Sigmoid => 1.0 / (1.0 + libm::exp(-x)),
    })
}

/// `a` and `b` are elements of `dtype`.
pub(crate) fn binary(op: BinaryOp, dtype: DType, a: Number, b: Number) -> Number {
    match (a, b) {
        (Number::Integer(a), Number::Integer(b)) => Number::Integer(integer_binary(op, dtype, a, b)),
        (Number::Bool(a), Number::Bool(b)) => Number::Bool(integer_binary(op, dtype, a.into(), b.into()) != 0),
        _ => Number::Float(float_binary(op, dtype, a.to_f64(), b.to_f64())),
    }
}

pub(crate) fn compare(op: CompareOp, a: Number, b: Number) -> bool {
    match op {
        CompareOp::Eq => a == b,
        CompareOp::Ne => a != b,
        CompareOp::Lt => a < b,
        CompareOp::Le => a <= b,
        CompareOp::Gt => a > b,
        CompareOp::Ge => a >= b,
    }
}

fn integer_binary(op: BinaryOp, dtype: DType, a: i128, b: i128) -> i128 {
    let width = 8 * dtype.size() as i128;
    let shift = if (0..width).contains(&b) { b } else { width };
    let truncation_rounds_up = || a % b != 0 && (a < 0) != (b < 0);
    match op {
        BinaryOp::Add => a.wrapping_add(b),
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a.wrapping_mul(b),
        BinaryOp::Div | BinaryOp::FloorDiv | BinaryOp::Rem | BinaryOp::Mod if b == 0 => 0,
        BinaryOp::Div => a / b,
        BinaryOp::FloorDiv => a / b - i128::from(truncation_rounds_up()),
        BinaryOp::Rem => a % b,
        BinaryOp::Mod => a % b + if truncation_rounds_up() { b } else { 0 },
        BinaryOp::Pow if b < 0 && a.abs() != 1 => 0,
        BinaryOp::Pow => (0..64).rev().fold(1, |power: i128, bit| {
            power.wrapping_mul(power).wrapping_mul(if b.abs() >> bit & 1 == 1 { a } else { 1 })
        }),
        BinaryOp::Min => a.min(b),
        BinaryOp::Max => a.max(b),
        BinaryOp::And => a & b,
        BinaryOp::Or => a | b,
        BinaryOp::Xor => a ^ b,
        BinaryOp::ShiftLeft => a << shift,
        BinaryOp::ShiftRight => a >> shift,
        BinaryOp::Atan2 => unreachable!("the graph admits no `atan2` of integers"),
    }
}

fn float_binary(op: BinaryOp, dtype: DType, a: f64, b: f64) -> f64 {
    match op {
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a * b,
        BinaryOp::Div => a / b,
        BinaryOp::FloorDiv => floor_divide(dtype, a, b),
        BinaryOp::Rem => libm::fmod(a, b),
        BinaryOp::Mod => match libm::fmod(a, b) {
            0.0 => 0f64.copysign(b),
            remainder if (remainder < 0.0) != (b < 0.0) => remainder + b,
            remainder => remainder,
        },
        BinaryOp::Pow => libm::pow(a, b),
        BinaryOp::Min | BinaryOp::Max if a.is_nan() || b.is_nan() => f64::NAN,
        BinaryOp::Min => std::cmp::min_by(a, b, f64::total_cmp),
        BinaryOp::Max => std::cmp::max_by(a, b, f64::total_cmp),
        BinaryOp::Atan2 => libm::atan2(a, b),
        BinaryOp::And | BinaryOp::Or | BinaryOp::Xor | BinaryOp::ShiftLeft | BinaryOp::ShiftRight => {
            unreachable!("the graph admits no bit op on floats")
        }
    }
}

/// NumPy's result, which depends on how each step rounds: in f64 for f64, and else in f32.
fn floor_divide(dtype: DType, a: f64, b: f64) -> f64 {
    let round = |step: f64| if dtype == DType::F64 { step } else { f64::from(step as f32) };
    if b == 0.0 {
        return a / b;
    }
    let remainder = libm::fmod(a, b);
    let mut quotient = round(round(a - remainder) / b);
    if remainder != 0.0 && (remainder < 0.0) != (b < 0.0) {
        quotient = round(quotient - 1.0);
    }
    match quotient.floor() {
        _ if quotient == 0.0 => 0f64.copysign(a / b),
        floor if quotient - floor > 0.5 => floor + 1.0,
        floor => floor,
    }
}
