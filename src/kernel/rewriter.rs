//! Changes the operands and the indices throughout an expression.

use fuselift_ir::{DType, Dim};
use rustc_hash::FxHashMap;

use super::{Expr, ExprId, Expressions};
use crate::indexing::as_lookup;

/// Makes changed copies of expressions, each once. The recursion is as deep as a kernel, which fusion caps.
pub struct Rewriter<D, E> {
    /// What each expression has become. An entry made in advance replaces that expression.
    pub done: FxHashMap<ExprId, ExprId>,
    change_dim: D,
    finish: E,
}

pub type Finish = fn(&mut Expressions, Expr, DType) -> ExprId;

impl Rewriter<fn(&Dim) -> Dim, Finish> {
    pub fn replacing(replacements: FxHashMap<ExprId, ExprId>) -> Self {
        Rewriter { done: replacements, change_dim: Dim::clone, finish: Expressions::push }
    }
}

impl<D: Fn(&Dim) -> Dim> Rewriter<D, Finish> {
    pub fn of_dims(change_dim: D) -> Self {
        Rewriter::new(change_dim, Expressions::push)
    }
}

impl<D: Fn(&Dim) -> Dim, E: FnMut(&mut Expressions, Expr, DType) -> ExprId> Rewriter<D, E> {
    /// `finish` adds an expression whose operands and index have been changed already.
    pub fn new(change_dim: D, finish: E) -> Self {
        Rewriter { done: FxHashMap::default(), change_dim, finish }
    }

    pub fn expr(&mut self, exprs: &mut Expressions, id: ExprId) -> ExprId {
        if let Some(&new) = self.done.get(&id) {
            return new;
        }
        let mut expr = exprs.get(id).clone();
        if let Expr::Select(condition, a, b) = expr {
            // Skipping the side not taken keeps the pieces of a long concat near linear.
            let condition = self.expr(exprs, condition);
            if let Some(holds) = exprs.as_truth(condition) {
                let new = self.expr(exprs, if holds { a } else { b });
                self.done.insert(id, new);
                return new;
            }
        }
        let (operands, dim) = expr.parts_mut();
        for operand in operands {
            *operand = self.expr(exprs, *operand);
        }
        if let Some(dim) = dim {
            *dim = self.dim(exprs, dim);
        }
        let dtype = exprs.dtype(id);
        let new = exprs.in_place_of(id, |exprs| (self.finish)(exprs, expr, dtype));
        self.done.insert(id, new);
        new
    }

    pub fn dim(&mut self, exprs: &mut Expressions, dim: &Dim) -> Dim {
        let mut has_lookup = |symbol: &fuselift_ir::Symbol| as_lookup(symbol).is_some();
        if !dim.any_symbol(&mut has_lookup) {
            return (self.change_dim)(dim);
        }
        let renamed = dim.substitute(&mut |symbol| Some(self.expr(exprs, ExprId::from_lookup(symbol)?).as_lookup()));
        (self.change_dim)(&renamed)
    }
}
