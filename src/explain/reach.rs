//! At how many different points of one launch each expression of a nest is needed.

use fuselift_ir::{BinaryOp, Dim};
use rustc_hash::FxHashMap;

use crate::indexing::{Linear, as_argument, as_axis, value_in};
use crate::kernel::{Expr, ExprId, Expressions, Nest};

/// A bit for each axis.
type Axes = u128;
/// The start and the end of each axis. A piece of a concat or a pad is needed in only a part of the domain.
type Region = Vec<(i64, i64)>;

pub struct Reach<'a> {
    exprs: &'a Expressions,
    arguments: &'a [i64],
    whole: Region,
    inner: Axes,
    axes: FxHashMap<ExprId, Axes>,
    regions: FxHashMap<ExprId, Region>,
    /// Operands first.
    pub live: Vec<ExprId>,
}

impl<'a> Reach<'a> {
    pub fn of(exprs: &'a Expressions, nest: &Nest, arguments: &'a [i64]) -> Reach<'a> {
        let domain = &nest.domain;
        let mut reach = Reach {
            exprs,
            arguments,
            whole: (0..domain.len()).map(|axis| (0, value_in(domain.extent(axis), arguments).unwrap_or(0))).collect(),
            inner: domain.inner_axes().into_iter().map(|axis| 1 << axis).sum(),
            axes: FxHashMap::default(),
            regions: FxHashMap::default(),
            live: nest.live(exprs),
        };
        for id in reach.live.clone() {
            let expr = exprs.get(id);
            let own = expr.dim().map_or(0, |index| reach.axes_of(index));
            let axes = expr.operands().iter().fold(own, |axes, operand| axes | reach.axes[operand]);
            reach.axes.insert(id, if let Expr::Reduce(..) = expr { axes & !reach.inner } else { axes });
        }
        let is_empty = |axes: &[usize]| axes.iter().any(|&axis| reach.whole[axis].1 == 0);
        if !is_empty(&domain.outer_axes()) {
            nest.stores.iter().for_each(|store| reach.want(store.value, reach.whole.clone()));
        }
        reach.live.clone().into_iter().rev().for_each(|id| reach.want_operands(id));
        reach
    }

    /// For a reduction, the count of its terms.
    pub fn points(&self, id: ExprId) -> f64 {
        let inner = if let Expr::Reduce(..) = self.exprs.get(id) { self.inner } else { 0 };
        self.regions.get(&id).map_or(0.0, |region| volume(region, self.axes[&id] | inner))
    }

    /// How many different values an index takes at most.
    pub fn points_of(&self, index: &Dim) -> f64 {
        volume(&self.whole, self.axes_of(index))
    }

    /// The lowest and the highest value of an index, which are infinite unless it steps evenly.
    pub fn span_of(&self, index: &Dim) -> (f64, f64) {
        let Linear { strides, rest } = Linear::of(&self.in_numbers(index));
        let span = rest.as_constant().and_then(|first| {
            strides.iter().try_fold((first as f64, first as f64), |(low, high), (axis, stride)| {
                let reach = stride.as_constant()? as f64 * (self.whole[*axis].1 - 1).max(0) as f64;
                Some((low + reach.min(0.0), high + reach.max(0.0)))
            })
        });
        span.unwrap_or((f64::NEG_INFINITY, f64::INFINITY))
    }

    /// An axis along which the stride is 0 does not count.
    fn axes_of(&self, index: &Dim) -> Axes {
        let mut axes = 0;
        self.in_numbers(index).for_each_symbol(|symbol| axes |= as_axis(symbol).map_or(0, |axis| 1 << axis));
        axes
    }

    fn in_numbers(&self, index: &Dim) -> Dim {
        index.substitute(&mut |symbol| Some(self.arguments[as_argument(symbol)?].into()))
    }

    fn want(&mut self, id: ExprId, region: Region) {
        let is_empty = |(own, whole): (&(i64, i64), &(i64, i64))| own.0 >= own.1 && own != whole;
        if region.iter().zip(&self.whole).any(is_empty) {
            return;
        }
        let hull = self.regions.entry(id).or_insert_with(|| region.clone());
        hull.iter_mut().zip(region).for_each(|(own, new)| *own = (own.0.min(new.0), own.1.max(new.1)));
    }

    fn want_operands(&mut self, id: ExprId) {
        let Some(region) = self.regions.get(&id).cloned() else { return };
        match *self.exprs.get(id) {
            Expr::Select(condition, if_true, if_false) => {
                self.want(if_true, self.narrowed(region.clone(), condition, true));
                self.want(if_false, self.narrowed(region.clone(), condition, false));
                self.want(condition, region);
            }
            ref expr => expr.operands().into_iter().for_each(|operand| self.want(operand, region.clone())),
        }
    }

    /// The part of the region in which the condition has this value, if that is a cut along single axes.
    fn narrowed(&self, mut region: Region, condition: ExprId, holds: bool) -> Region {
        match *self.exprs.get(condition) {
            Expr::Binary(BinaryOp::And, a, b) if holds => self.narrowed(self.narrowed(region, a, true), b, true),
            Expr::Negative(ref index) => {
                let index = self.in_numbers(index);
                let Linear { strides, rest } = Linear::of(&if holds { index } else { -index - 1 });
                if let ([(axis, stride)], Some(rest)) = (&strides[..], rest.as_constant()) {
                    let (start, end) = &mut region[*axis];
                    match stride.as_constant() {
                        Some(1) => *end = rest.saturating_neg().min(*end),
                        Some(-1) => *start = rest.saturating_add(1).max(*start),
                        _ => {}
                    }
                }
                region
            }
            _ => region,
        }
    }
}

fn volume(region: &Region, axes: Axes) -> f64 {
    let lengths = region.iter().enumerate().filter(|(axis, _)| axes >> axis & 1 == 1);
    lengths.map(|(_, (start, end))| (end - start) as f64).product()
}
