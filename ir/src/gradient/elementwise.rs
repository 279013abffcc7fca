//! The derivatives of the elementwise functions. `y` is the result and `g` its cotangent.
//!
//! A rule uses `y` where it can, so that a stored forward output saves computing it again.

use std::f64::consts::FRAC_2_SQRT_PI;

use super::Step;
use crate::{BinaryOp, Op, UnaryOp, Value};

/// Whether a small change of its operands leaves its result as it is, or has no meaning for it.
pub(super) fn is_flat(op: &Op) -> bool {
    use UnaryOp::{Ceil, Floor, Round, Sign, Trunc};
    matches!(op, Op::Unary(Sign | Floor | Ceil | Trunc | Round) | Op::Binary(BinaryOp::FloorDiv) | Op::Bitcast(_))
}

pub(super) fn unary<'b>(op: UnaryOp, step: &Step<'b>) -> Value<'b> {
    use UnaryOp::*;
    // Factored, which keeps it accurate near ±1.
    let one_minus_square = |x: Value<'b>| (1.0 - x) * (1.0 + x);
    step.precisely(|operands, y, g| {
        let x = operands[0];
        match op {
            Neg => -g,
            Abs => g * x.sign(),
            Sqrt => g / (y + y),
            Rsqrt => g * (-0.5 * y * y * y),
            Exp => g * y,
            Expm1 => g * (y + 1),
            Log => g / x,
            Log1p => g / (x + 1),
            Sin => g * x.cos(),
            Cos => -g * x.sin(),
            Tan => g * (y * y + 1),
            Asin => g / one_minus_square(x).sqrt(),
            Acos => -g / one_minus_square(x).sqrt(),
            Atan => g / (x * x + 1),
            Sinh => g * x.cosh(),
            Cosh => g * x.sinh(),
            Tanh => g * one_minus_square(y),
            Asinh => g / (x * x + 1).sqrt(),
            Acosh => g / ((x - 1) * (x + 1)).sqrt(),
            Atanh => g / one_minus_square(x),
            Erf => g * ((-x * x).exp() * FRAC_2_SQRT_PI),
            Erfc => g * ((-x * x).exp() * -FRAC_2_SQRT_PI),
            Sigmoid => g * (y * (1.0 - y)),
            Sign | Floor | Ceil | Trunc | Round | Not | IsNan | IsInf => unreachable!("no gradient reaches {op:?}"),
        }
    })
}

/// The gradient of the operand at `position`.
pub(super) fn binary<'b>(op: BinaryOp, step: &Step<'b>, position: usize) -> Value<'b> {
    use BinaryOp::*;
    let (own, other, g) = (step.operands[position], step.operands[1 - position], step.cotangent);
    match (op, position) {
        (Add, _) | (Sub | Rem | Mod, 0) => g,
        (Sub, _) => -g,
        (Mul, _) => g * other,
        (Div, 0) => g / other,
        (Div, _) => step.precisely(|operands, y, g| -g * (y / operands[1])),
        // The quotient that the remainder was taken with; `a / b` may round to the next one.
        (Rem | Mod, _) => step.precisely(|operands, y, g| -g * ((operands[0] - y) / operands[1]).round()),
        (Min, _) => own.gt(other).select(0, own.eq(other).select(g * 0.5, g)),
        (Max, _) => own.lt(other).select(0, own.eq(other).select(g * 0.5, g)),
        (Pow, _) => step.precisely(|operands, y, g| {
            let (a, b) = (operands[0], operands[1]);
            match position {
                0 => b.eq(0).select(0, g * (b * a.pow(b - 1))),
                _ => (a.eq(0) & b.ge(0)).select(0, g * (y * a.log())),
            }
        }),
        (Atan2, _) => step.precisely(|operands, _, g| {
            let (a, b) = (operands[0], operands[1]);
            // Scaled, so that the squares neither overflow nor vanish.
            let scale = a.abs().maximum(b.abs());
            let (a, b) = (a / scale, b / scale);
            let across = if position == 0 { b } else { -a };
            scale.eq(0).select(0, g * (across / (a * a + b * b) / scale))
        }),
        (FloorDiv | And | Or | Xor | ShiftLeft | ShiftRight, _) => unreachable!("no gradient reaches {op:?}"),
    }
}
