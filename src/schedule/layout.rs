//! Brings a nest's axes into the form that runs best: as few and as long as they can be, in the
//! order of memory, with every stride that matters known.

use fuselift_ir::{BinaryOp, DType, Dim, Symbol};
use rustc_hash::FxHashMap;

use super::{Scheduler, tuning};
use crate::indexing::{Domain, Linear, argument_symbol, as_axis, axis_dim, axis_symbol, mentions, with_axis};
use crate::kernel::{Expr, Expressions, Nest, Rewriter, Store, Strided};
use crate::scalar::identity;

/// The order of a nest's loops.
#[derive(Clone, PartialEq)]
pub struct Layout {
    /// The outermost first, as in `inner`.
    pub outer: Vec<usize>,
    pub inner: Vec<usize>,
    /// The last of `outer` or of `inner`: the axis that vectors lie along.
    pub vector_axis: Option<usize>,
    /// A position in `inner`, and the points that its axis has beyond its extent, as a function of the outer axes.
    pub surplus: Option<(usize, Dim)>,
    /// Whether memory is dense along the rows, though the vectors lie across them.
    pub is_transposed: bool,
}

impl Scheduler<'_> {
    /// Puts in the strides that are dense or small, and removes what is empty. False if nothing is left.
    pub(super) fn resolve_sizes(&mut self, nest: &mut Nest, tensors: &[Strided]) -> bool {
        let (facts, domain) = (self.facts, &mut nest.domain);
        let is_empty = |axes: &[usize]| axes.iter().any(|&axis| !facts.at_least(domain.extent(axis), 1));
        if is_empty(&domain.outer_axes()) {
            return false;
        }
        if is_empty(&domain.inner_axes()) {
            domain.inner_axes().into_iter().for_each(|axis| domain.set_extent(axis, Dim::ONE));
            nest.stores.retain(|store| store.per_row);
            nest.rewrite(&mut self.exprs, &mut Rewriter::new(Dim::clone, reduced_over_nothing));
        }
        let mut known: FxHashMap<Symbol, Dim> = FxHashMap::default();
        for tensor in tensors {
            let mut dense = Dim::ONE;
            for (axis, size) in tensor.shape.iter().enumerate().rev().filter(|(_, size)| **size != 1) {
                let symbol = argument_symbol(tensor.first_stride + axis, true);
                let unknown = Dim::from(symbol.clone());
                let stride = match dense.weight() <= tuning::MAX_STRIDE_WEIGHT && facts.equal(&unknown, &dense) {
                    true => dense.clone(),
                    false => facts.small(&unknown, tuning::SMALL).map_or(unknown, Dim::from),
                };
                known.insert(symbol, stride);
                dense = dense * size;
            }
        }
        // With the strides written out, an index may have too many terms. Then it keeps their arguments.
        let resolved = |dim: &Dim| match dim.substitute(&mut |symbol| known.get(symbol).cloned()) {
            long if long.is_overflowed() => dim.clone(),
            resolved => resolved,
        };
        nest.rewrite(&mut self.exprs, &mut Rewriter::of_dims(resolved));
        self.resolve_cut_rows(nest);
        !nest.stores.is_empty()
    }

    /// A short row that a concat or a pad cuts leaves pieces of a few vectors, whose loops would cost
    /// more than their work. So the usual lengths of such a row are compiled in.
    fn resolve_cut_rows(&mut self, nest: &mut Nest) {
        let [_, .., last] = nest.domain.axes()[..] else { return };
        let cuts_it = |id| matches!(self.exprs.get(id), Expr::Negative(index) if mentions(index, &axis_symbol(last)));
        let extent = nest.domain.extent(last).clone();
        let Some(symbol) = extent.as_symbol().filter(|_| nest.live(&self.exprs).into_iter().any(cuts_it)) else {
            return;
        };
        let is_its = |length: &i64| self.facts.is_usually_equal(&extent, (*length).into());
        if let Some(length) = tuning::CUT_ROWS.into_iter().find(is_its) {
            self.put_in(nest, symbol, length);
        }
    }

    fn put_in(&mut self, nest: &mut Nest, known: &Symbol, value: i64) {
        nest.change_dims(&mut self.exprs, |dim| dim.substitute(&mut |own| (own == known).then(|| value.into())));
        // Other extents may have become 1, and such an axis appears in no index.
        let domain = nest.domain.clone();
        let is_gone = |symbol: &Symbol| as_axis(symbol).is_some_and(|axis| *domain.extent(axis) == 1);
        nest.change_dims(&mut self.exprs, |dim| dim.substitute(&mut |own| is_gone(own).then_some(Dim::ZERO)));
    }

    pub(super) fn lay_out(&mut self, nest: &mut Nest) -> Layout {
        let mut copies = 1;
        loop {
            self.simplify(nest);
            let mut order = self.memory_order(nest);
            self.merge_axes(nest, &mut order);
            if let [.., _, axis] = order[..]
                && let Some(extent) = self.facts.small(nest.domain.extent(axis), tuning::SMALL)
            {
                if self.is_worth_unrolling(nest, axis, extent, copies) {
                    self.unroll(nest, axis, extent);
                    copies *= extent;
                    continue;
                }
                nest.domain.set_extent(axis, extent.into());
            }
            let vector_axis = order.last().copied();
            let (inner, outer) = order.into_iter().partition(|&axis| nest.domain.is_inner(axis));
            vector_axis.into_iter().for_each(|axis| self.resolve_strides_along(nest, axis));
            return Layout { outer, inner, vector_axis, surplus: None, is_transposed: false };
        }
    }

    /// Settles what the ranges of the axes decide, splitting axes to be rid of divisions.
    fn simplify(&mut self, nest: &mut Nest) {
        let facts = self.facts;
        loop {
            let domain = nest.domain.clone();
            let has_rows = !domain.inner_axes().is_empty();
            let settled = |exprs: &mut Expressions, expr: Expr, dtype: DType| match expr {
                Expr::Negative(ref index) if let Some(holds) = domain.is_negative(index, facts) => exprs.truth(holds),
                Expr::Reduce(_, only) if !has_rows => only,
                _ => exprs.push(expr, dtype),
            };
            nest.rewrite(&mut self.exprs, &mut Rewriter::new(|dim: &Dim| domain.simplify(dim, facts), settled));
            nest.stores.iter_mut().for_each(|store| store.per_row &= has_rows);
            let Some((axis, parts)) = self.indices(nest).iter().find_map(|index| nest.domain.split_for(index, facts))
            else {
                return;
            };
            nest.change_dims(&mut self.exprs, |dim| with_axis(dim, axis, &parts));
        }
    }

    /// Every index of the nest.
    fn indices(&self, nest: &Nest) -> Vec<Dim> {
        let read = nest.live(&self.exprs).into_iter().filter_map(|id| self.exprs.get(id).dim().cloned());
        nest.stores.iter().map(|store| store.place.offset.clone()).chain(read).collect()
    }

    /// The axes from the outermost to the innermost. The first access that moves along two axes
    /// orders them: a store, unless the nest reduces and so mostly loads.
    pub(super) fn memory_order(&self, nest: &Nest) -> Vec<usize> {
        let mut order = nest.domain.axes().to_vec();
        if order.len() < 2 {
            return order;
        }
        let loads = nest.live(&self.exprs).into_iter().filter_map(|id| match self.exprs.get(id) {
            Expr::Load { place, .. } => Some(Linear::of(&place.offset)),
            _ => None,
        });
        let mut accesses: Vec<Linear> =
            nest.stores.iter().map(|store| Linear::of(&store.place.offset)).chain(loads).collect();
        accesses.sort_by_key(|access| std::cmp::Reverse(access.strides.len()));
        let belongs_outside = |axis: usize, other: usize| {
            accesses.iter().find_map(|access| {
                let moving = |axis| access.stride(axis).filter(|stride| *stride != 0);
                let (own, others) = (moving(axis)?, moving(other)?);
                let [own, others] =
                    [own, others].map(|stride| if self.facts.at_least(&stride, 0) { stride } else { -stride });
                let is_tap = |axis, stride: &Dim, of: &Dim| are_taps(&nest.domain, axis, stride, of);
                Some(match (is_tap(axis, &own, &others), is_tap(other, &others, &own)) {
                    (is_outside, is_inside) if is_outside != is_inside => is_outside,
                    _ => !self.facts.seems_at_most(&own, others),
                })
            })
        };
        for unsorted in 1..order.len() {
            let mut position = unsorted;
            for earlier in (0..unsorted).rev() {
                match belongs_outside(order[position], order[earlier]) {
                    Some(true) => order.swap(earlier, std::mem::replace(&mut position, earlier)),
                    Some(false) => break,
                    None => {}
                }
            }
        }
        order
    }

    /// Makes one axis of two wherever every index runs on from the one into the other.
    pub(super) fn merge_axes(&mut self, nest: &mut Nest, order: &mut Vec<usize>) {
        if order.len() < 2 {
            return;
        }
        let indices: Vec<Linear> = self.indices(nest).iter().map(Linear::of).collect();
        let mut merged = Vec::new();
        for position in (0..order.len()).rev() {
            let (axis, domain) = (order[position], &mut nest.domain);
            let next = order[position + 1..].iter().find(|&&next| domain.is_inner(next) == domain.is_inner(axis));
            let Some(&next) = next else { continue };
            let runs_on = |index: &Linear| {
                let strides = index.stride(axis).zip(index.stride(next));
                strides.is_some_and(|(outer, inner)| self.facts.is_usually_equal(&outer, inner * domain.extent(next)))
            };
            if indices.iter().all(runs_on) {
                domain.set_extent(next, domain.extent(next) * domain.extent(axis));
                domain.set_extent(axis, Dim::ONE);
                merged.push(order.remove(position));
            }
        }
        if !merged.is_empty() {
            let gone = |dim: &Dim| merged.iter().fold(dim.clone(), |dim, &axis| with_axis(&dim, axis, &Dim::ZERO));
            nest.rewrite(&mut self.exprs, &mut Rewriter::of_dims(gone));
        }
    }

    /// Whether vectors should lie along the next axis, with a copy of the work for each point of the short `axis`.
    fn is_worth_unrolling(&self, nest: &Nest, axis: usize, extent: i64, copies: i64) -> bool {
        let live = nest.live(&self.exprs);
        let cost = self.cost(&live) as i64;
        // Mere copying is quicker four elements at a time than through shuffles.
        let is_copying = extent == 4 && cost <= tuning::COPYING_COST && nest.domain.inner_axes().is_empty();
        let has_choice = live
            .iter()
            .any(|&id| matches!(self.exprs.get(id), Expr::Negative(index) if mentions(index, &axis_symbol(axis))));
        let affordable = copies * extent <= tuning::MAX_COPIES && cost * extent <= tuning::MAX_UNROLLED_COST;
        extent == 1 || affordable && (has_choice || !is_copying)
    }

    /// Replaces an axis with a copy of the work for each of its points.
    fn unroll(&mut self, nest: &mut Nest, axis: usize, extent: i64) {
        let exprs = &mut self.exprs;
        let symbol = nest.domain.extent(axis).as_symbol().cloned();
        nest.domain.set_extent(axis, Dim::ONE);
        let at = |point: i64| move |dim: &Dim| with_axis(dim, axis, &point.into());
        let mut copies: Vec<_> = (0..extent).map(|point| Rewriter::of_dims(at(point))).collect();
        let is_inner = nest.domain.is_inner(axis);
        for id in nest.live(exprs).into_iter().filter(|_| is_inner) {
            if let Expr::Reduce(op, value) = *exprs.get(id) {
                let parts: Vec<_> = copies.iter_mut().map(|copy| copy.expr(exprs, value)).collect();
                let reduced = exprs.in_place_of(id, |exprs| {
                    let combined = parts[1..].iter().fold(parts[0], |so_far, &part| exprs.binary(op, so_far, part));
                    exprs.push(Expr::Reduce(op, combined), exprs.dtype(id))
                });
                copies.iter_mut().for_each(|copy| _ = copy.done.insert(id, reduced));
            }
        }
        let mut stores: Vec<Store> = Vec::new();
        for store in &nest.stores {
            let count = if is_inner && store.per_row { 1 } else { copies.len() };
            stores.extend(copies[..count].iter_mut().map(|copy| store.rewritten(exprs, copy)));
        }
        nest.stores = stores;
        if let Some(known) = symbol {
            self.put_in(nest, &known, extent);
        }
    }

    /// Puts in each stride along the axis that turns out to be small.
    fn resolve_strides_along(&mut self, nest: &mut Nest, axis: usize) {
        let facts = self.facts;
        let resolved = |index: &Dim| {
            let stride = Linear::of(index).stride(axis).filter(|stride| stride.as_constant().is_none())?;
            Some(index + (Dim::from(facts.small(&stride, tuning::SMALL)?) - stride) * axis_dim(axis))
        };
        nest.rewrite(
            &mut self.exprs,
            &mut Rewriter::of_dims(|index: &Dim| resolved(index).unwrap_or_else(|| index.clone())),
        );
    }
}

/// Whether an axis with this stride runs through a window, which overlaps the next one, `step` away.
/// Vectors then do better across the windows, unless the taps are few enough to be unrolled.
fn are_taps(domain: &Domain, axis: usize, stride: &Dim, step: &Dim) -> bool {
    let numbers = [domain.extent(axis), stride, step].map(Dim::as_constant);
    let [Some(taps), Some(stride), Some(step)] = numbers else { return false };
    domain.is_inner(axis) && taps > tuning::SMALL && step <= tuning::SMALL && step < taps.saturating_mul(stride)
}

fn reduced_over_nothing(exprs: &mut Expressions, expr: Expr, dtype: DType) -> crate::kernel::ExprId {
    let expr = match expr {
        // An empty sum is +0, though a running sum starts from -0.
        Expr::Reduce(BinaryOp::Add, _) => Expr::Scalar(0),
        Expr::Reduce(op, _) => Expr::Scalar(identity(op, dtype)),
        _ => expr,
    };
    exprs.push(expr, dtype)
}
