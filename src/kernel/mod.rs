//! A fused group as expressions over loop axes. Views have become index arithmetic, and nothing
//! refers to the graph any more, so equal kernels from different graphs share their code.

mod bindings;
mod build;
mod expression;
mod print;
mod relax;
mod rewriter;
mod signs;
mod sizes;
mod sources;

use fuselift_ir::{DType, Dim, Shape};

pub use bindings::{Argument, Bindings, Storage};
pub use build::{build, build_with_sources};
pub use expression::{Expr, ExprId, Expressions, Memory, Place};
pub use print::ExprPrinter;
pub use rewriter::{Finish, Rewriter};

use crate::indexing::Domain;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kernel {
    pub exprs: Expressions,
    pub nest: Nest,
    /// The nests that run before it, each of which stores one value for the next.
    pub earlier: Vec<Nest>,
    /// If there are any: for each nest, the outer axes that count the rows that they all share.
    pub row_axes: Vec<Vec<usize>>,
    /// The tensors whose strides are arguments: those of the caller.
    pub strided: Vec<Strided>,
}

/// What is stored at each point of a domain.
///
/// A *row* is one point of the outer axes. Every reduction runs over all inner axes, so it has one
/// value a row, and rows are independent.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Nest {
    pub domain: Domain,
    pub stores: Vec<Store>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Store {
    pub place: Place,
    pub value: ExprId,
    /// Whether it happens once a row, not at every point of the inner axes.
    pub per_row: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Strided {
    /// The argument that holds the stride of axis 0; the others follow.
    pub first_stride: usize,
    pub shape: Shape,
}

impl Kernel {
    pub fn nests(&self) -> impl Iterator<Item = &Nest> {
        self.earlier.iter().chain([&self.nest])
    }

    pub fn has_contraction(&self) -> bool {
        self.nest.live(&self.exprs).into_iter().any(|id| matches!(self.exprs.get(id), Expr::Product(..)))
    }
}

impl Nest {
    /// Every expression that it needs, operands first.
    pub fn live(&self, exprs: &Expressions) -> Vec<ExprId> {
        exprs.reachable(self.stores.iter().map(|store| store.value), |_| false)
    }

    pub fn rewrite<D, E>(&mut self, exprs: &mut Expressions, rewriter: &mut Rewriter<D, E>)
    where
        D: Fn(&Dim) -> Dim,
        E: FnMut(&mut Expressions, Expr, DType) -> ExprId,
    {
        for store in &mut self.stores {
            *store = store.rewritten(exprs, rewriter);
        }
    }

    /// Changes every index and extent.
    pub fn change_dims(&mut self, exprs: &mut Expressions, change: impl Fn(&Dim) -> Dim) {
        for axis in 0..self.domain.len() {
            self.domain.set_extent(axis, change(self.domain.extent(axis)));
        }
        self.rewrite(exprs, &mut Rewriter::of_dims(change));
    }
}

impl Store {
    pub fn rewritten<D, E>(&self, exprs: &mut Expressions, rewriter: &mut Rewriter<D, E>) -> Store
    where
        D: Fn(&Dim) -> Dim,
        E: FnMut(&mut Expressions, Expr, DType) -> ExprId,
    {
        let place = Place { memory: self.place.memory, offset: rewriter.dim(exprs, &self.place.offset) };
        Store { place, value: rewriter.expr(exprs, self.value), per_row: self.per_row }
    }
}
