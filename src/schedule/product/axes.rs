//! Tells whether a nest is a matrix product, and which of its axes are the rows and the columns.

use std::cmp::Reverse;

use fuselift_ir::{BinaryOp, DType, Dim};

use crate::indexing::{Facts, Linear, with_axis};
use crate::kernel::{Expr, ExprId, Expressions, Memory, Nest, Place};
use crate::schedule::{Scheduler, tuning};

pub struct Product {
    pub(super) nest: Nest,
    pub(super) dtype: DType,
    /// The `Reduce` expression, and its factors.
    pub(super) sum: ExprId,
    pub(super) scalars: ExprId,
    pub(super) vectors: ExprId,
    /// The outer axes that only the scalars change along.
    pub(super) rows: Vec<usize>,
    /// One that only the vectors change along.
    pub(super) column: usize,
    /// All other outer axes.
    pub(super) batch: Vec<usize>,
    /// The inner axes, the outermost first.
    pub(super) depth: Vec<usize>,
}

impl Scheduler<'_> {
    /// `None` if plain reductions do better, as they do when no element of one factor is used twice.
    pub(in crate::schedule) fn as_product(&mut self, nest: &Nest) -> Option<Product> {
        contraction(&self.exprs, nest)?;
        let mut nest = nest.clone();
        let packed_depth = self.split_for_factors(&mut nest);
        let (_, [a, b]) = contraction(&self.exprs, &nest)?;
        let own_axes = [(a, b), (b, a)].map(|(own, other)| {
            let changes =
                |factor, axis| self.varying(&self.exprs.reachable([factor], |_| false), axis, false).contains(&factor);
            let outer = nest.domain.outer_axes().into_iter();
            outer.filter(|&axis| changes(own, axis) && !changes(other, axis)).collect::<Vec<usize>>()
        });

        let packed =
            [a, b].into_iter().enumerate().find_map(|(side, factor)| Some((side, panels(&self.exprs, factor)?.0)));
        let (side, column, depth) = match packed {
            Some((side, place)) => {
                let offset = Linear::of(&place.offset);
                let stride = |&axis: &usize| offset.stride(axis).and_then(|stride| stride.as_constant());
                let column = own_axes[side].iter().copied().filter(|axis| stride(axis).is_some()).min_by_key(stride)?;
                (side, column, packed_depth)
            }
            None => {
                let (side, column) = self.columns(&mut nest, &own_axes)?;
                (
                    side,
                    column,
                    self.memory_order(&nest).into_iter().filter(|&axis| nest.domain.is_inner(axis)).collect(),
                )
            }
        };
        let mut depth: Vec<usize> = depth;
        self.merge_axes(&mut nest, &mut depth);

        let (sum, factors) = contraction(&self.exprs, &nest)?;
        let rows: Vec<usize> =
            own_axes[1 - side].iter().copied().filter(|&axis| *nest.domain.extent(axis) != 1).collect();
        let batch =
            nest.domain.outer_axes().into_iter().filter(|axis| *axis != column && !rows.contains(axis)).collect();
        let (dtype, scalars, vectors) = (self.exprs.dtype(sum), factors[1 - side], factors[side]);
        Some(Product { nest, dtype, sum, scalars, vectors, rows, column, batch, depth })
    }

    /// Splits axes to be rid of the divisions in the factors' indices. If a factor lies in panels,
    /// it returns the inner axes in their order there.
    fn split_for_factors(&mut self, nest: &mut Nest) -> Vec<usize> {
        let packed = |exprs: &Expressions, nest: &Nest| {
            contraction(exprs, nest)?.1.into_iter().find_map(|factor| panels(exprs, factor))
        };
        let mut depth = Vec::new();
        if packed(&self.exprs, nest).is_some() {
            // The strides show the order only while they are numbers, so symbolic splits wait.
            self.split_by(nest, &Facts::default(), &mut depth);
            let offset = packed(&self.exprs, nest).map(|(place, _)| Linear::of(&place.offset));
            depth = nest.domain.inner_axes().to_vec();
            depth.sort_by_key(|&axis| Reverse(offset.as_ref().and_then(|own| own.stride(axis)?.as_constant())));
        }
        self.split_by(nest, self.facts, &mut depth);
        depth
    }

    /// The parts of an axis take its place in `order`.
    fn split_by(&mut self, nest: &mut Nest, facts: &Facts, order: &mut Vec<usize>) {
        loop {
            let domain = nest.domain.clone();
            nest.change_dims(&mut self.exprs, |index| domain.simplify(index, facts));
            let factors = contraction(&self.exprs, nest).into_iter().flat_map(|(_, factors)| factors);
            let read = self.exprs.reachable(factors, |_| false);
            let indices: Vec<Dim> = read.into_iter().filter_map(|id| self.exprs.get(id).dim().cloned()).collect();
            let Some((axis, parts)) = indices.iter().find_map(|index| nest.domain.split_for(index, facts)) else {
                return;
            };
            nest.change_dims(&mut self.exprs, |index| with_axis(index, axis, &parts));
            if let Some(position) = order.iter().position(|&own| own == axis) {
                order.splice(position..=position, domain.len()..nest.domain.len());
            }
        }
    }

    /// The factor that gives the vectors, and their axis: the one that the result is dense along,
    /// unless it is too short.
    fn columns(&mut self, nest: &mut Nest, own_axes: &[Vec<usize>; 2]) -> Option<(usize, usize)> {
        let facts = self.facts;
        let is_long = |nest: &Nest, axes: &[usize]| facts.at_least(&nest.domain.volume(axes), tuning::FEWEST_ROWS);
        if !own_axes.iter().all(|axes| is_long(nest, axes)) {
            return None;
        }
        let stored = Linear::of(&nest.stores[0].place.offset);
        let is_dense = |axis: usize| stored.stride(axis).is_some_and(|stride| stride == 1);
        let mut sides = [1, 0];
        sides.sort_by_key(|&side| !own_axes[side].iter().any(|&axis| is_dense(axis)));
        let candidates = sides.map(|side| {
            let mut axes = own_axes[side].clone();
            self.merge_axes(nest, &mut axes);
            (side, axes[axes.len() - 1])
        });
        let is_wide = |&(_, axis): &(usize, usize)| facts.at_least(nest.domain.extent(axis), tuning::FEWEST_COLUMNS);
        candidates.into_iter().find(is_wide)
    }
}

/// The nest's sum of products, and the two factors.
fn contraction(exprs: &Expressions, nest: &Nest) -> Option<(ExprId, [ExprId; 2])> {
    nest.live(exprs).into_iter().find_map(|id| match *exprs.get(id) {
        Expr::Reduce(BinaryOp::Add, terms) if let Expr::Product(a, b) = *exprs.get(terms) => Some((id, [a, b])),
        _ => None,
    })
}

/// Where a factor lies in panels, and as which dtype, if it does.
pub(super) fn panels(exprs: &Expressions, factor: ExprId) -> Option<(Place, DType)> {
    match exprs.get(factor) {
        Expr::Cast(stored) => panels(exprs, *stored),
        Expr::Load { place, .. } if matches!(place.memory, Memory::Panels(_)) => {
            Some((place.clone(), exprs.dtype(factor)))
        }
        _ => None,
    }
}
