//! Finds the exponentials whose argument is never positive, as in a softmax or a Gaussian. They
//! cannot overflow, so their code needs no test for that.

use fuselift_ir::{BinaryOp, DType, Dim, UnaryOp};
use rustc_hash::FxHashMap;

use super::{Expr, ExprId, Expressions, Nest, Rewriter};
use crate::indexing::Domain;

pub fn mark_decays(exprs: &mut Expressions, nest: &mut Nest) {
    if !nest.live(exprs).into_iter().any(|id| matches!(exprs.get(id), Expr::Unary(UnaryOp::Exp, _))) {
        return;
    }
    let (domain, mut signs) = (nest.domain.clone(), FxHashMap::default());
    let marked = |exprs: &mut Expressions, expr: Expr, dtype: DType| {
        let expr = match expr {
            Expr::Unary(UnaryOp::Exp, x) if signs.get(&x) == Some(&true) || is_below_row_maximum(exprs, x, &domain) => {
                Expr::Decay(x)
            }
            _ => expr,
        };
        let sign = dtype.is_float().then(|| sign_bit(&expr, dtype, &signs)).flatten();
        let id = exprs.push(expr, dtype);
        signs.extend(sign.map(|sign| (id, sign)));
        id
    };
    nest.rewrite(exprs, &mut Rewriter::new(Dim::clone, marked));
}

/// The sign bit that a float has whenever it is not NaN, given those of its operands.
fn sign_bit(expr: &Expr, dtype: DType, known: &FxHashMap<ExprId, bool>) -> Option<bool> {
    match expr {
        Expr::Scalar(bits) => Some(bits >> (8 * dtype.size() - 1) == 1),
        Expr::Unary(UnaryOp::Abs | UnaryOp::Exp, _) | Expr::Decay(_) => Some(false),
        Expr::Unary(UnaryOp::Neg, x) => Some(!*known.get(x)?),
        Expr::Unary(UnaryOp::Sqrt, x) | Expr::Cast(x) => known.get(x).copied(),
        // An empty sum is +0.
        Expr::Reduce(BinaryOp::Add, x) => known.get(x).copied().filter(|&negative| !negative),
        Expr::Binary(BinaryOp::Mul, x, y) if x == y => Some(false),
        Expr::Binary(BinaryOp::Mul | BinaryOp::Div, x, y) => Some(*known.get(x)? ^ *known.get(y)?),
        Expr::Binary(BinaryOp::Add, x, y) => known.get(x).copied().filter(|sign| known.get(y) == Some(sign)),
        _ => None,
    }
}

/// Whether it is `x - max(x)`, with the maximum in its form `-min(-x)`.
fn is_below_row_maximum(exprs: &Expressions, id: ExprId, domain: &Domain) -> bool {
    let Expr::Binary(BinaryOp::Sub, x, maximum) = *exprs.get(id) else { return false };
    let Expr::Unary(UnaryOp::Neg, minimum) = *exprs.get(maximum) else { return false };
    matches!(*exprs.get(minimum), Expr::Reduce(BinaryOp::Min, y) if *exprs.get(y) == Expr::Unary(UnaryOp::Neg, x))
        && varies_in_row(exprs, x, domain)
}

/// A value that does not is computed for an empty row too, whose maximum is below it.
fn varies_in_row(exprs: &Expressions, id: ExprId, domain: &Domain) -> bool {
    let parts = exprs.reachable([id], |part| matches!(exprs.get(part), Expr::Reduce(..)));
    parts.into_iter().any(|part| exprs.get(part).dim().is_some_and(|dim| domain.reaches_inside(dim)))
}
