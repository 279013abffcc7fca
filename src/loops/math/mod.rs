//! Approximations of the elementary functions on f32 and f64 lanes.
//!
//! One method serves both widths; only the coefficients differ. They come from
//! `scripts/fit_coefficients.py`. The errors that the functions state are the worst that the tests'
//! sweep has seen at either width, with or without FMA; `docs/numerics.md` has them one by one.

mod coefficients;
mod erf;
mod exp;
mod format;
mod huge_angle;
mod hyperbolic;
mod inverse_trig;
mod lanes;
mod log;
mod pair;
mod polynomial;
mod pow;
mod trig;

pub use exp::exp_of_non_positive;
pub use format::power_of_two;
pub use lanes::{Lanes, expand, in_pieces};

use crate::ir::{BinaryOp, UnaryOp};

pub fn unary(op: UnaryOp, x: Lanes) -> Lanes {
    match op {
        UnaryOp::Rsqrt => 1.0 / x.sqrt(),
        UnaryOp::Exp => exp::exp(x),
        UnaryOp::Expm1 => exp::expm1(x),
        UnaryOp::Sigmoid => exp::sigmoid(x),
        UnaryOp::Log => log::log(x),
        UnaryOp::Log1p => log::log1p(x),
        UnaryOp::Sin => trig::sin(x),
        UnaryOp::Cos => trig::cos(x),
        UnaryOp::Tan => trig::tan(x),
        UnaryOp::Asin => inverse_trig::asin(x),
        UnaryOp::Acos => inverse_trig::acos(x),
        UnaryOp::Atan => inverse_trig::atan(x),
        UnaryOp::Sinh => hyperbolic::sinh(x),
        UnaryOp::Cosh => hyperbolic::cosh(x),
        UnaryOp::Tanh => hyperbolic::tanh(x),
        UnaryOp::Asinh => hyperbolic::asinh(x),
        UnaryOp::Acosh => hyperbolic::acosh(x),
        UnaryOp::Atanh => hyperbolic::atanh(x),
        UnaryOp::Erf => erf::erf(x),
        UnaryOp::Erfc => erf::erfc(x),
        _ => unreachable!("{} is not an approximation", op.name()),
    }
}

pub fn binary<'a>(op: BinaryOp, x: Lanes<'a>, y: Lanes<'a>) -> Lanes<'a> {
    match op {
        BinaryOp::Pow => pow::pow(x, y),
        BinaryOp::Atan2 => inverse_trig::atan2(x, y),
        _ => unreachable!("{} is not an approximation", op.name()),
    }
}
