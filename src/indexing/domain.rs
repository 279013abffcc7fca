//! The loop axes of a kernel, and what their ranges say about an index.

use fuselift_ir::{Atom, Dim};
use smallvec::SmallVec;

use super::{Facts, as_axis, axis_dim, varies};

/// Splitting stops here; what is left is computed by division.
const MAX_AXES: usize = 96;

/// Axis `k` counts from 0 up to its extent. An axis of extent 1 appears in no index.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Domain {
    axes: Vec<Axis>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Axis {
    extent: Dim,
    /// Whether the kernel's reductions run over it.
    inner: bool,
    /// Its place in row-major order: the parts of a split axis extend the path of the whole.
    path: SmallVec<[u8; 8]>,
}

impl Domain {
    /// Adds an axis inside all others, and returns its counter.
    pub fn add(&mut self, extent: &Dim, inner: bool) -> Dim {
        if *extent == 1 {
            return Dim::ZERO;
        }
        let path = SmallVec::from_slice(&[self.axes.len() as u8]);
        self.axes.push(Axis { extent: extent.clone(), inner, path });
        axis_dim(self.axes.len() - 1)
    }

    /// One more than the highest axis number.
    pub fn len(&self) -> usize {
        self.axes.len()
    }

    /// The axes of more or less than one step, in row-major order.
    pub fn axes(&self) -> SmallVec<[usize; 8]> {
        let mut axes: SmallVec<[usize; 8]> = (0..self.axes.len()).filter(|&axis| *self.extent(axis) != 1).collect();
        axes.sort_by_key(|&axis| &self.axes[axis].path);
        axes
    }

    pub fn inner_axes(&self) -> SmallVec<[usize; 8]> {
        self.axes().into_iter().filter(|&axis| self.is_inner(axis)).collect()
    }

    pub fn outer_axes(&self) -> SmallVec<[usize; 8]> {
        self.axes().into_iter().filter(|&axis| !self.is_inner(axis)).collect()
    }

    pub fn extent(&self, axis: usize) -> &Dim {
        &self.axes[axis].extent
    }

    pub fn set_extent(&mut self, axis: usize, extent: Dim) {
        self.axes[axis].extent = extent;
    }

    pub fn is_inner(&self, axis: usize) -> bool {
        self.axes[axis].inner
    }

    pub fn set_inner(&mut self, axis: usize, inner: bool) {
        self.axes[axis].inner = inner;
    }

    /// How many points these axes have together.
    pub fn volume(&self, axes: &[usize]) -> Dim {
        axes.iter().map(|&axis| self.extent(axis)).product()
    }

    /// The row-major position among the points of these axes.
    pub fn position(&self, axes: &[usize]) -> Dim {
        axes.iter().fold(Dim::ZERO, |outer, &axis| outer * self.extent(axis) + axis_dim(axis))
    }

    /// Whether an inner axis appears in `index`.
    pub fn reaches_inside(&self, index: &Dim) -> bool {
        index.any_symbol(&mut |symbol| as_axis(symbol).is_some_and(|axis| self.is_inner(axis)))
    }

    /// The least and the greatest value of an index that is linear in the axes.
    pub fn bounds(&self, index: &Dim, facts: &Facts) -> Option<(Dim, Dim)> {
        let Linear { strides, rest } = Linear::of(index);
        if rest.any_symbol(&mut varies) {
            return None;
        }
        let (mut least, mut greatest) = (rest.clone(), rest);
        for (axis, stride) in strides {
            let reach = &stride * (self.extent(axis) - 1);
            if facts.at_least(&stride, 0) {
                greatest = greatest + reach;
            } else if facts.at_most(&stride, 0) {
                least = least + reach;
            } else {
                return None;
            }
        }
        Some((least, greatest))
    }

    /// Whether `index` is below 0 everywhere (true) or nowhere (false).
    pub fn is_negative(&self, index: &Dim, facts: &Facts) -> Option<bool> {
        let (least, greatest) = self.bounds(index, facts)?;
        if facts.at_least(&least, 0) { Some(false) } else { facts.at_most(&greatest, -1).then_some(true) }
    }

    /// Removes the divisions, minima and maxima whose outcome is the same at every point.
    pub fn simplify(&self, index: &Dim, facts: &Facts) -> Dim {
        let mut index = index.clone();
        loop {
            let mut changed = false;
            index = index.rewrite(&mut |atom| self.settled(atom, facts).inspect(|_| changed = true));
            if !changed {
                return index;
            }
        }
    }

    fn settled(&self, atom: &Atom, facts: &Facts) -> Option<Dim> {
        match atom {
            Atom::Div(dividend, divisor) if dividend.any_symbol(&mut varies) => {
                let (least, greatest) = self.bounds(dividend, facts)?;
                if facts.at_least(&least, 0) {
                    return facts.at_most(&greatest, divisor - 1).then_some(Dim::ZERO);
                }
                let just_below = facts.at_most(&greatest, -1) && facts.at_least(&least, -divisor);
                just_below.then(|| (-1).into())
            }
            Atom::Min(a, b) | Atom::Max(a, b) => {
                let a_is_less = self.is_negative(&(a - b), facts)?;
                Some(if a_is_less == matches!(atom, Atom::Min(..)) { a.clone() } else { b.clone() })
            }
            _ => None,
        }
    }

    /// Splits an axis in two so that a division in `index` can go. Returns the axis, which is no
    /// more, and what stands for it.
    pub fn split_for(&mut self, index: &Dim, facts: &Facts) -> Option<(usize, Dim)> {
        let (axis, [high, low]) = self.find_split(index, facts).filter(|_| self.axes.len() < MAX_AXES)?;
        let Axis { inner, path, .. } = self.axes[axis].clone();
        self.set_extent(axis, Dim::ONE);
        let mut whole = Dim::ZERO;
        for (part, extent) in [high, low].into_iter().enumerate().filter(|(_, extent)| *extent != 1) {
            whole = whole * &extent + axis_dim(self.axes.len());
            self.axes.push(Axis { extent, inner, path: path.iter().copied().chain([part as u8]).collect() });
        }
        Some((axis, whole))
    }

    fn find_split(&self, index: &Dim, facts: &Facts) -> Option<(usize, [Dim; 2])> {
        index.terms().iter().flat_map(|term| term.factors()).find_map(|atom| {
            let Atom::Div(dividend, divisor) = atom else { return None };
            self.find_split(dividend, facts).or_else(|| {
                Linear::of(dividend).strides.into_iter().find_map(|(axis, stride)| {
                    // A divisor is a size, so the stride and the quotient have one sign.
                    let quotient = divisor.exact_div(&stride)?;
                    let sign = facts.sign(&stride).or_else(|| facts.sign(&quotient))?;
                    let low = Some(quotient * sign).filter(|low| !facts.equal(low, 1))?;
                    let high = facts.divide(self.extent(axis), &low).filter(|high| !facts.equal(high, 1))?;
                    Some((axis, [high, low]))
                })
            })
        })
    }
}

/// An index as a stride for each axis, plus a rest.
pub struct Linear {
    pub strides: SmallVec<[(usize, Dim); 4]>,
    /// Holds every term that is not an axis times something fixed.
    pub rest: Dim,
}

impl Linear {
    pub fn of(index: &Dim) -> Linear {
        // An overflowed index has no terms, and must not pass for 0.
        let rest = if index.is_overflowed() { index.clone() } else { index.constant_term().into() };
        let mut linear = Linear { strides: SmallVec::new(), rest };
        for term in index.terms() {
            let mut varying = term.factors().iter().enumerate().filter(|(_, atom)| atom.any_symbol(&mut varies));
            let single = match (varying.next(), varying.next()) {
                (Some((position, Atom::Symbol(symbol))), None) => as_axis(symbol).map(|axis| (axis, position)),
                _ => None,
            };
            match single {
                None => linear.rest = linear.rest + Dim::from(term.clone()),
                Some((axis, position)) => match linear.strides.iter_mut().find(|(own, _)| *own == axis) {
                    Some((_, stride)) => *stride = &*stride + term.without(position),
                    None => linear.strides.push((axis, term.without(position))),
                },
            }
        }
        linear
    }

    /// `None` if the index does not move by a fixed step along the axis.
    pub fn stride(&self, axis: usize) -> Option<Dim> {
        if self.rest.any_symbol(&mut |symbol| as_axis(symbol) == Some(axis)) {
            return None;
        }
        Some(self.strides.iter().find(|(own, _)| *own == axis).map_or(Dim::ZERO, |(_, stride)| stride.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sign_of_an_overflowed_index_is_not_known() {
        let mut domain = Domain::default();
        let index = domain.add(&2.into(), false) - i64::MAX;
        assert_eq!(domain.is_negative(&index, &Facts::default()), Some(true));
        assert_eq!(domain.is_negative(&(index - i64::MAX), &Facts::default()), None);
    }
}
