//! The ops that will be one kernel, and the loop axes that they share.

use fuselift_ir::{Dim, NodeId, Op};
use smallvec::SmallVec;

use super::{Reason, cost};
use crate::indexing::{
    Domain, Facts, Index, Linear, SMALL, as_axis, as_lookup, axis_symbol, flatten, mentions, with_axis,
};

pub type Axes = SmallVec<[usize; 8]>;

#[derive(Default)]
pub struct Group {
    /// Tells it from all others, whatever their order.
    pub(super) id: usize,
    /// The groups that run before it in the same kernel, in order. See [`chain`](super::chain).
    pub earlier: Vec<Group>,
    /// In a chain, the outer axes that count the rows.
    pub row_axes: Axes,
    pub domain: Domain,
    /// The values that it stores.
    pub roots: Vec<Root>,
    /// The ops that it computes, views of its operands aside.
    pub members: Vec<NodeId>,
    /// It then has no other reduction, and stores nothing but functions of the contraction's rows.
    pub(super) has_contraction: bool,
    /// The node, set apart, that it stands for while groups are formed; it then has nothing else.
    pub(super) apart: Option<NodeId>,
    /// Groups run from the highest level down to 0.
    pub(super) level: usize,
    /// The lowest level that it loads from.
    lowest_source: Option<usize>,
    size: cost::Size,
    pub(super) pieces: cost::Pieces,
    /// Each axis that has been split, and what stands for it.
    splits: Vec<(usize, Dim)>,
    /// The axes along which a concat or a pad changes pieces.
    cut_axes: SmallVec<[usize; 4]>,
}

pub struct Root {
    pub node: NodeId,
    /// The element stored at each point.
    pub index: Index,
    pub reason: Reason,
}

impl Group {
    /// Itself, after those that are chained before it.
    pub fn parts(&self) -> impl Iterator<Item = &Group> {
        self.earlier.iter().chain([self])
    }

    pub(super) fn add(&mut self, node: NodeId, op: &Op, loads: usize) {
        self.members.push(node);
        self.size.add(op, loads);
    }

    pub(super) fn is_full(&self) -> bool {
        self.apart.is_some() || self.size.is_full()
    }

    /// Whether it can take another value.
    pub fn has_room(&self) -> bool {
        !self.is_full() && self.roots.len() < cost::MAX_STORES
    }

    /// Whether it can take another value, and run at this level or a higher one.
    pub(super) fn has_room_at(&self, level: usize) -> bool {
        self.has_room() && self.lowest_source.is_none_or(|source| level < source)
    }

    pub(super) fn loads_from(&mut self, level: usize) {
        self.lowest_source = Some(self.lowest_source.map_or(level, |lowest| lowest.min(level)));
        self.size.add_load();
    }

    pub(super) fn cut_along(&mut self, position: &Dim) {
        position.for_each_symbol(|symbol| self.cut_axes.extend(as_axis(symbol)));
    }

    /// Whether it can compute the op here, if that is a concat or a pad. Only outer axes can be cut
    /// into pieces, and none of a contraction's.
    pub(super) fn can_cut(&self, op: &Op, index: &Index) -> bool {
        !pieces(op, index).any(|dim| self.has_contraction || self.domain.reaches_inside(dim))
    }

    /// Whether a value at this index goes into a factor of its contraction.
    pub(super) fn is_factor(&self, index: &Index) -> bool {
        self.has_contraction && index.iter().any(|dim| self.domain.reaches_inside(dim))
    }

    /// An index that was made before some axes were split, in the present axes.
    pub(super) fn updated(&self, index: &Index) -> Index {
        if self.splits.is_empty() {
            return index.clone();
        }
        index.iter().map(|dim| after_splits(dim, &self.splits, &self.domain)).collect()
    }

    /// Whether the index reaches each element of `shape` once, over all points or over all rows.
    pub(super) fn covers(&self, index: &Index, shape: &[Dim]) -> bool {
        enumerated_axes(&self.updated(index), shape, &self.domain)
            .is_some_and(|axes| axes == self.domain.axes() && !self.has_contraction || axes == self.domain.outer_axes())
    }

    /// Tries to make each element of `shape` one row of `row_length` points. If every axis is then
    /// an outer one, inner axes of the sizes `reduced` are added. A failed try changes nothing.
    pub(super) fn align_rows(&mut self, index: &Index, shape: &[Dim], row_length: &Dim, reduced: &[Dim]) -> bool {
        let (mut domain, mut index, mut splits) = (self.domain.clone(), self.updated(index), Vec::new());
        while let Some(split) = index.iter().find_map(|dim| domain.split_for(dim, &Facts::default())) {
            if self.cut_axes.contains(&split.0) {
                return false;
            }
            splits.push(split);
            index = index.iter().map(|dim| after_splits(dim, &splits, &domain)).collect();
        }
        let Some(outer) = enumerated_axes(&index, shape, &domain) else { return false };
        if domain.inner_axes().is_empty() {
            let rest: SmallVec<[usize; 8]> = domain.axes().into_iter().filter(|axis| !outer.contains(axis)).collect();
            if rest.iter().any(|axis| self.cut_axes.contains(axis)) {
                return false;
            }
            rest.iter().for_each(|&axis| domain.set_inner(axis, true));
            if rest.is_empty() {
                reduced.iter().for_each(|size| _ = domain.add(size, true));
            }
        }
        let aligned = outer == domain.outer_axes() && domain.volume(&domain.inner_axes()) == *row_length;
        if aligned {
            self.domain = domain;
            self.splits.extend(splits);
        }
        aligned
    }

    /// As [`align_rows`](Self::align_rows), for a contraction: each of the group's points must be one of its
    /// elements. Its packed `column` axis must stay whole.
    pub(super) fn align_contraction(
        &mut self,
        index: &Index,
        shape: &[Dim],
        depth: &[Dim],
        column: Option<usize>,
    ) -> bool {
        let before = (self.domain.clone(), self.splits.len());
        let is_aligned = self.domain.inner_axes().is_empty()
            && self.cut_axes.is_empty()
            && self.align_rows(index, shape, &depth.iter().product(), depth)
            && self.domain.inner_axes().iter().all(|&axis| axis >= before.0.len() && !self.was_split_into(axis))
            && column.is_none_or(|column| self.updated(index)[column].as_symbol().is_some());
        if !is_aligned {
            self.domain = before.0;
            self.splits.truncate(before.1);
        }
        is_aligned
    }

    fn was_split_into(&self, axis: usize) -> bool {
        self.splits.iter().any(|(_, parts)| mentions(parts, &axis_symbol(axis)))
    }

    /// Roughly how often an element at this index is computed, if inner loops that it does not
    /// depend on leave it outside.
    pub(super) fn evaluations(&self, index: &Index, partial: bool) -> cost::Evaluations {
        let mut axes = self.domain.axes();
        let mentioned = |axis: usize| {
            let mut depends = |symbol: &_| as_axis(symbol) == Some(axis) || as_lookup(symbol).is_some();
            index.iter().any(|dim| dim.any_symbol(&mut depends))
        };
        let distinct = axes.iter().filter(|&&axis| mentioned(axis)).map(|&axis| cost::guess(self.domain.extent(axis)));
        let distinct = distinct.product();
        // A short innermost axis is unrolled, so it is no loop.
        let is_short = |axis: &mut usize| self.domain.extent(*axis).as_constant().is_some_and(|extent| extent <= SMALL);
        let copies = axes.last().copied().take_if(is_short);
        axes.truncate(axes.len() - usize::from(copies.is_some()));
        while axes.last().is_some_and(|&axis| !mentioned(axis)) {
            axes.pop();
        }
        axes.extend(copies.filter(|&axis| mentioned(axis)));
        cost::Evaluations { total: cost::guess(&self.domain.volume(&axes)), distinct, partial }
    }

    pub(super) fn finished(mut self) -> Group {
        let indices: Vec<Index> = self.roots.iter().map(|root| self.updated(&root.index)).collect();
        self.roots.iter_mut().zip(indices).for_each(|(root, index)| root.index = index);
        self.roots.reverse();
        self.members.reverse();
        self.members.dedup();
        self
    }
}

/// The parts of an index that choose among the pieces of a concat or a pad.
pub(super) fn pieces<'a>(op: &'a Op, index: &'a Index) -> impl Iterator<Item = &'a Dim> {
    let is_cut = move |axis: usize| match op {
        Op::Concat(along) => axis == *along,
        Op::Pad(axes) => axes[axis].before != 0 || axes[axis].after != 0,
        _ => false,
    };
    index.iter().enumerate().filter(move |(axis, _)| is_cut(*axis)).map(|(_, dim)| dim)
}

fn after_splits(dim: &Dim, splits: &[(usize, Dim)], domain: &Domain) -> Dim {
    let split = splits.iter().fold(dim.clone(), |dim, (axis, parts)| with_axis(&dim, *axis, parts));
    domain.simplify(&split, &Facts::default())
}

/// The axes, in the domain's order, whose points the index maps one to one onto the elements of `shape`.
fn enumerated_axes(index: &Index, shape: &[Dim], domain: &Domain) -> Option<Axes> {
    let used = enumerating_axes(index, shape, domain)?;
    Some(domain.axes().into_iter().filter(|axis| used.contains(axis)).collect())
}

/// The same axes in the order of the elements, the slowest first.
pub(super) fn enumerating_axes(index: &Index, shape: &[Dim], domain: &Domain) -> Option<Axes> {
    let Linear { mut strides, rest } = Linear::of(&flatten(index, shape));
    let (mut used, mut covered) = (Axes::new(), Dim::ONE);
    while !strides.is_empty() {
        let (axis, _) = strides.swap_remove(strides.iter().position(|(_, stride)| *stride == covered)?);
        covered = covered * domain.extent(axis);
        used.insert(0, axis);
    }
    // An empty tensor flattens to nothing, whatever its index is.
    let is_whole = rest == 0 && covered != 0 && covered == shape.iter().product::<Dim>();
    is_whole.then_some(used)
}
