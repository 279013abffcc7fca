//! Ops that only move elements. Everywhere, a negative axis counts from the end.

use crate::error::{ensure, invalid};
use crate::literal::check_rank;
use crate::{Builder, Dim, List, Op, Operand, PadAxis, Relation, Result, Shape, SliceAxis, Value};

type Axes = List<usize>;

impl Builder {
    /// The tensors one after another along an axis.
    #[track_caller]
    pub fn concat<'b>(&'b self, parts: &[Value<'b>], axis: i64) -> Value<'b> {
        let Some(first) = parts.first() else { return self.fail(invalid!("concat needs at least one tensor")) };
        match first.axis(axis, first.rank()) {
            Ok(axis) => self.apply(Op::Concat(axis), parts),
            Err(error) => self.fail(error),
        }
    }
}

impl<'b> Value<'b> {
    /// Reorders the axes: axis `k` of the result is axis `permutation[k]`.
    #[track_caller]
    pub fn transpose(self, permutation: &[i64]) -> Value<'b> {
        let permutation: Result<Axes> = permutation.iter().map(|&axis| self.axis(axis, self.rank())).collect();
        self.then(permutation.map(Op::Transpose))
    }

    /// The same elements in another shape. One size may be -1, for whatever is left.
    #[track_caller]
    pub fn reshape(self, shape: impl IntoIterator<Item = impl Into<Dim>>) -> Value<'b> {
        self.then(self.complete_shape(shape.into_iter().map(Into::into).collect()).map(Op::Reshape))
    }

    fn complete_shape(self, mut shape: Shape) -> Result<Shape> {
        let Some(open) = shape.iter().position(|size| *size == -1) else { return Ok(shape) };
        let ty = self.ty();
        ensure!(!shape[open + 1..].contains(&Dim::from(-1)), "reshape({ty}): the shape {shape:?} has more than one -1");
        let (elements, given): (Dim, Dim) = (ty.elements(), shape.iter().filter(|size| **size != -1).product());
        let is_static = elements.as_constant().is_some() && given.as_constant().is_some();
        let fits = given != 0 && (!is_static || elements.exact_div(&given).is_some());
        ensure!(fits, "reshape({ty}): no single size fits the -1 in the shape {shape:?}");
        shape[open] = elements.floor_div(&given);
        Ok(shape)
    }

    /// Removes these axes, whose sizes must be 1.
    #[track_caller]
    pub fn squeeze(self, axes: &[i64]) -> Value<'b> {
        let ty = self.ty();
        let Some(axes) = self.builder.check(self.sorted_axes(axes, ty.rank())) else { return self.failed() };
        for &axis in axes.iter().filter(|&&axis| ty.shape[axis] != 1) {
            let reason = format!("squeeze({ty}): axis {axis} must have size 1");
            self.builder.require(&ty.shape[axis], Relation::Equal, 1, &reason);
        }
        self.reshape((0..ty.rank()).filter(|axis| !axes.contains(axis)).map(|axis| &ty.shape[axis]))
    }

    /// Inserts axes of size 1, at these positions of the result.
    #[track_caller]
    pub fn expand_dims(self, axes: &[i64]) -> Value<'b> {
        let mut shape = self.shape();
        let Some(axes) = self.builder.check(self.sorted_axes(axes, shape.len() + axes.len())) else {
            return self.failed();
        };
        axes.into_iter().for_each(|axis| shape.insert(axis, Dim::ONE));
        self.reshape(shape)
    }

    /// Surrounds it with `fill`, which is 0-d. Each axis has an amount before and one after, neither negative.
    #[track_caller]
    pub fn pad(
        self,
        amounts: impl IntoIterator<Item = (impl Into<Dim>, impl Into<Dim>)>,
        fill: impl Operand<'b>,
    ) -> Value<'b> {
        let axes = amounts.into_iter().map(|(before, after)| PadAxis { before: before.into(), after: after.into() });
        self.builder.apply(Op::Pad(axes.collect()), &[self, self.builder.scalar(self.dtype(), fill)])
    }

    /// Takes elements along an axis, as NumPy's `take`. An index out of range fails the call.
    #[track_caller]
    pub fn gather(self, indices: Value<'b>, axis: i64) -> Value<'b> {
        match self.axis(axis, self.rank()) {
            Ok(axis) => self.builder.apply(Op::Gather(axis), &[self, indices]),
            Err(error) => self.builder.fail(error),
        }
    }

    /// Follows each element along the axis with `stride - 1` zeros.
    #[track_caller]
    pub(crate) fn spread(self, axis: usize, stride: &Dim) -> Value<'b> {
        let mut shape = self.shape();
        let Some(size) = shape.get_mut(axis).filter(|_| *stride != 1) else { return self };
        *size = &*size * stride;
        self.expand_dims(&[axis as i64 + 1]).pad_axis(axis + 1, Dim::ZERO, stride - 1).reshape(shape)
    }

    #[track_caller]
    pub(crate) fn pad_axis(self, axis: usize, before: Dim, after: Dim) -> Value<'b> {
        if before == 0 && after == 0 {
            return self;
        }
        let amounts = |own| if own == axis { (before.clone(), after.clone()) } else { (Dim::ZERO, Dim::ZERO) };
        self.pad((0..self.rank()).map(amounts), 0)
    }

    /// A slice of one axis, which nothing clamps.
    #[track_caller]
    pub(crate) fn take_along(self, axis: usize, slice: SliceAxis) -> Value<'b> {
        let mut axes: Vec<SliceAxis> = self.shape().into_iter().map(SliceAxis::first).collect();
        let Some(own) = axes.get_mut(axis).filter(|own| **own != slice) else { return self };
        *own = slice;
        self.builder.apply(Op::Slice(axes), &[self])
    }

    /// The position that `axis` means among `rank` axes.
    pub(crate) fn axis(self, axis: i64, rank: usize) -> Result<usize> {
        let position = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis });
        position
            .ok()
            .filter(|&position| position < rank)
            .ok_or_else(|| invalid!("axis {axis} is out of range for {}", self.ty()))
    }

    pub(super) fn sorted_axes(self, axes: &[i64], rank: usize) -> Result<Axes> {
        check_rank(rank)?;
        let mut sorted = axes.iter().map(|&axis| self.axis(axis, rank)).collect::<Result<Axes>>()?;
        sorted.sort_unstable();
        ensure!(sorted.is_sorted_by(|a, b| a < b), "the axes {axes:?} repeat an axis of {}", self.ty());
        Ok(sorted)
    }
}
