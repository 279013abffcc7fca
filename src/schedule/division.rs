//! Divides bytes by a constant, as in scaling pixels, without the slow divider. There are only 256
//! dividends, so a cheaper formula is simply tried on all of them, and used if every bit agrees.

use fuselift_ir::{BinaryOp, DType, Dim};

use super::Scheduler;
use crate::kernel::{Expr, ExprId, Expressions, Nest, Rewriter};

impl Scheduler<'_> {
    pub(super) fn replace_divisions(&mut self, nest: &mut Nest) {
        let is_division = |id: ExprId| byte_division(&self.exprs, self.exprs.get(id)).is_some();
        if !self.capabilities.fma || !nest.live(&self.exprs).into_iter().any(is_division) {
            return;
        }
        let replaced = |exprs: &mut Expressions, expr: Expr, dtype: DType| {
            let Some((x, lowest, divisor)) = byte_division(exprs, &expr) else { return exprs.push(expr, dtype) };
            let reciprocal = 1.0 / f64::from(divisor);
            let (high, low) = (reciprocal as f32, (reciprocal - f64::from(reciprocal as f32)) as f32);
            let agrees = |x: f32| x.mul_add(high, x * low).to_bits() == (x / divisor).to_bits();
            if low == 0.0 || !(lowest..lowest + 256).map(f32::from).all(agrees) {
                return exprs.push(expr, dtype);
            }
            let [high, low] = [high, low].map(|part| exprs.push(Expr::Scalar(part.to_bits().into()), dtype));
            let small = exprs.binary(BinaryOp::Mul, x, low);
            exprs.push(Expr::MulAdd(x, high, small), dtype)
        };
        nest.rewrite(&mut self.exprs, &mut Rewriter::new(Dim::clone, replaced));
    }
}

/// The dividend, the lowest value that it can have, and the divisor.
fn byte_division(exprs: &Expressions, expr: &Expr) -> Option<(ExprId, i16, f32)> {
    let Expr::Binary(BinaryOp::Div, x, y) = *expr else { return None };
    let (&Expr::Cast(byte), &Expr::Scalar(divisor), DType::F32) = (exprs.get(x), exprs.get(y), exprs.dtype(x)) else {
        return None;
    };
    let lowest = match exprs.dtype(byte) {
        DType::U8 => 0,
        DType::I8 => -128,
        _ => return None,
    };
    Some((x, lowest, f32::from_bits(divisor as u32)))
}
