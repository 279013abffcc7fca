//! The rewrites that `fast_math` allows: they are faster, and change the last bits.

use fuselift_ir::{BinaryOp, DType, Dim, UnaryOp};
use rustc_hash::FxHashMap;

use super::{Expr, ExprId, Expressions, Nest, Rewriter};
use crate::indexing::{Domain, as_axis};
use crate::scalar::float_bits;

pub fn relax(exprs: &mut Expressions, nest: &mut Nest) {
    let domain = nest.domain.clone();
    let mut axes = FxHashMap::default();
    let relaxed = |exprs: &mut Expressions, expr: Expr, dtype: DType| {
        let product = |exprs: &Expressions, id| match *exprs.get(id) {
            Expr::Binary(BinaryOp::Mul, a, b) => Some((a, b)),
            _ => None,
        };
        let absorbing =
            |exprs: &mut Expressions, term, fused| exprs.in_place_of(term, |exprs| exprs.push(fused, dtype));
        let expr = match expr {
            _ if !matches!(dtype, DType::F32 | DType::F64) => expr,
            Expr::Binary(BinaryOp::Add, term, c) | Expr::Binary(BinaryOp::Add, c, term)
                if let Some((a, b)) = product(exprs, term) =>
            {
                return absorbing(exprs, term, Expr::MulAdd(a, b, c));
            }
            Expr::Binary(BinaryOp::Sub, c, term) if let Some((a, b)) = product(exprs, term) => {
                let negated = exprs.push(Expr::Unary(UnaryOp::Neg, b), dtype);
                return absorbing(exprs, term, Expr::MulAdd(a, negated, c));
            }
            // A divisor that depends on fewer axes is inverted less often than it would divide.
            Expr::Binary(BinaryOp::Div, a, b)
                if axes_of(exprs, a, &domain, &mut axes) & !axes_of(exprs, b, &domain, &mut axes) != 0 =>
            {
                let one = exprs.push(Expr::Scalar(float_bits(dtype, 1.0)), dtype);
                Expr::Binary(BinaryOp::Mul, a, exprs.binary(BinaryOp::Div, one, b))
            }
            _ => expr,
        };
        exprs.push(expr, dtype)
    };
    nest.rewrite(exprs, &mut Rewriter::new(Dim::clone, relaxed));
}

/// The axes that an expression depends on, as a bit set.
fn axes_of(exprs: &Expressions, id: ExprId, domain: &Domain, known: &mut FxHashMap<ExprId, u128>) -> u128 {
    if let Some(&axes) = known.get(&id) {
        return axes;
    }
    let expr = exprs.get(id);
    let mut axes = expr.operands().into_iter().fold(0, |axes, operand| axes | axes_of(exprs, operand, domain, known));
    if let Some(dim) = expr.dim() {
        dim.for_each_symbol(|symbol| axes |= as_axis(symbol).map_or(0, |axis| 1 << axis));
    }
    if matches!(expr, Expr::Reduce(..)) {
        domain.inner_axes().into_iter().for_each(|axis| axes &= !(1 << axis));
    }
    known.insert(id, axes);
    axes
}
