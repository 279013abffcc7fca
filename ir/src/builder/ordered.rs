//! Ops that walk along one axis in order: scatter, running totals and sorting.

use crate::error::invalid;
use crate::{BinaryOp, Cumulative, DType, Dim, Op, Relation, Scatter, Slice, Sort, Value};

impl<'b> Value<'b> {
    /// A copy in which each element of `updates` has replaced the element that it is placed at, or
    /// has been combined with it by `Add`, `Mul`, `Min` or `Max`, in the order of the axis.
    ///
    /// Its place along `axis` is the element of `indices`, which broadcast to `updates`. Along the
    /// other axes it is its own. An index out of range fails the call.
    #[track_caller]
    pub fn scatter(self, indices: Value<'b>, updates: Value<'b>, axis: i64, combine: Option<BinaryOp>) -> Value<'b> {
        let Some(axis) = self.builder.check(self.axis(axis, self.rank())) else { return self.failed() };
        self.builder
            .apply(Op::Scatter(Scatter { axis, combine }), &[self, indices.broadcast_to(updates.shape()), updates])
    }

    /// The elements at the places that [`scatter`](Self::scatter) has for `indices`.
    #[track_caller]
    pub fn take_along_axis(self, indices: Value<'b>, axis: i64) -> Value<'b> {
        let (builder, ty, wanted) = (self.builder, self.ty(), indices.ty());
        let Some(axis) = builder.check(self.axis(axis, ty.rank())) else { return self.failed() };
        if wanted.rank() != ty.rank() || !wanted.dtype.is_integer() {
            return builder.fail(invalid!("take_along_axis({ty}, {wanted}): it needs integers of the same rank"));
        }
        for other in (0..ty.rank()).filter(|&other| other != axis) {
            let reason = format!("take_along_axis({ty}, {wanted}): the indices must not be longer in axis {other}");
            builder.require(&wanted.shape[other], Relation::AtMost, &ty.shape[other], &reason);
        }
        let (length, mut at) = (builder.size(&ty.shape[axis]), indices.cast(DType::I64));
        if wanted.dtype.is_signed_integer() {
            at = at.lt(0).select(at + length, at);
        }
        let position = (at.ge(0) & at.lt(length)).select(self.flat_positions(at, axis), i64::MAX);
        self.reshape([ty.elements()]).gather(position, 0)
    }

    /// The running sum or product along an axis, by `Add` or `Mul`. An `exclusive` one leaves out
    /// each element itself, and a `reverse` one starts at the end. f16 and bf16 accumulate in f32.
    #[track_caller]
    pub fn cumulative(self, op: BinaryOp, axis: i64, exclusive: bool, reverse: bool) -> Value<'b> {
        self.then(self.axis(axis, self.rank()).map(|axis| Op::Cumulative(Cumulative { op, axis, exclusive, reverse })))
    }

    /// The running sum along an axis.
    #[track_caller]
    pub fn cumsum(self, axis: i64) -> Value<'b> {
        self.cumulative(BinaryOp::Add, axis, false, false)
    }

    /// The running product along an axis.
    #[track_caller]
    pub fn cumprod(self, axis: i64) -> Value<'b> {
        self.cumulative(BinaryOp::Mul, axis, false, false)
    }

    /// The i64 positions that sort an axis. Equal elements, such as -0 and +0, keep their order, and
    /// NaN is above all numbers.
    #[track_caller]
    pub fn argsort(self, axis: i64, descending: bool) -> Value<'b> {
        self.first_sorted(None, axis, descending)
    }

    /// The elements in the order of [`argsort`](Self::argsort).
    #[track_caller]
    pub fn sort(self, axis: i64, descending: bool) -> Value<'b> {
        self.picked(self.argsort(axis, descending), axis)
    }

    /// The first `count` elements of [`sort`](Self::sort), descending if `largest`, and their positions.
    #[track_caller]
    pub fn top_k(self, count: impl Into<Dim>, axis: i64, largest: bool) -> (Value<'b>, Value<'b>) {
        let positions = self.first_sorted(Some(count.into()), axis, largest);
        (self.picked(positions, axis), positions)
    }

    /// The row-major positions of the elements that are not 0, as an i64 vector whose length depends on the data.
    #[track_caller]
    pub fn flat_nonzero(self) -> Value<'b> {
        let (builder, elements) = (self.builder, self.ty().elements());
        let is_set = self.reshape([&elements]).cast(DType::Bool);
        let ones = is_set.cast(DType::I64);
        let count = ones.sum(&[0], false).read_sizes().remove(0);
        // The others all go to one spare place at the end.
        let places = is_set.select(ones.cumulative(BinaryOp::Add, 0, true, false), -1);
        let spread = builder.scalar(DType::I64, 0).broadcast_to([&count + 1]);
        spread.scatter(places, builder.iota(elements), 0, None).slice([Slice::new(None, Some(count))])
    }

    #[track_caller]
    pub(crate) fn first_sorted(self, count: Option<Dim>, axis: i64, descending: bool) -> Value<'b> {
        let sort = |axis: usize| Sort { axis, descending, count: count.unwrap_or_else(|| self.shape()[axis].clone()) };
        self.then(self.axis(axis, self.rank()).map(|axis| Op::ArgSort(sort(axis))))
    }

    /// As `take_along_axis`, for i64 positions that lie within the axis.
    #[track_caller]
    pub(crate) fn picked(self, positions: Value<'b>, axis: i64) -> Value<'b> {
        match self.axis(axis, self.rank()) {
            Ok(axis) if !positions.has_failed() => {
                self.reshape([self.ty().elements()]).gather(self.flat_positions(positions, axis), 0)
            }
            _ => self.failed(),
        }
    }

    #[track_caller]
    fn flat_positions(self, along: Value<'b>, axis: usize) -> Value<'b> {
        if along.has_failed() {
            return along;
        }
        let (builder, shape, counts) = (self.builder, self.shape(), along.shape());
        let stride = |axis: usize| shape[axis + 1..].iter().product::<Dim>();
        let mut positions = along * builder.size(stride(axis));
        for other in (0..shape.len()).filter(|&other| other != axis) {
            let lying = (0..shape.len()).map(|at| if at == other { counts[other].clone() } else { Dim::ONE });
            positions = positions + (builder.iota(&counts[other]) * builder.size(stride(other))).reshape(lying);
        }
        positions
    }
}
