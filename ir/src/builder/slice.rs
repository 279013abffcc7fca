//! Python's slices, as size arithmetic without branches.

use std::ops::{Range, RangeFrom, RangeFull, RangeTo};

use crate::error::ensure;
use crate::graph::{at_least_zero, is_positive, magnitude};
use crate::{Dim, Op, Result, SliceAxis, Value};

/// A bound from here on lies beyond any axis. Exporters write `i64::MAX` for "to the end".
const FAR: i64 = 1 << 62;

/// Python's `start:stop:step`: a negative bound counts from the end, and one out of range is clamped.
///
/// Rust's ranges convert to it: `Slice::from(1..)`, `Slice::from(..).step_by(-1)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slice {
    start: Option<Dim>,
    stop: Option<Dim>,
    step: Dim,
}

impl<'b> Value<'b> {
    /// Slices the first axes, one [`Slice`] each, and keeps the others whole.
    #[track_caller]
    pub fn slice(self, slices: impl IntoIterator<Item = impl Into<Slice>>) -> Value<'b> {
        self.then(self.slice_op(slices.into_iter().map(Into::into).collect()))
    }

    /// Slices one axis.
    #[track_caller]
    pub fn slice_axis(self, axis: i64, slice: impl Into<Slice>) -> Value<'b> {
        match self.axis(axis, self.rank()) {
            Ok(axis) => self.slice(std::iter::repeat_n(Slice::from(..), axis).chain([slice.into()])),
            Err(error) => self.builder.fail(error),
        }
    }

    /// Takes one position of an axis, and drops the axis. A negative index counts from the end.
    #[track_caller]
    pub fn index_axis(self, axis: i64, index: impl Into<Dim>) -> Value<'b> {
        let shape = self.shape();
        let op = self.axis(axis, shape.len()).map(|axis| {
            let mut axes: Vec<SliceAxis> = shape.iter().cloned().map(SliceAxis::first).collect();
            axes[axis] = SliceAxis::run(position(&index.into(), &shape[axis]), Dim::ONE);
            Op::Slice(axes)
        });
        self.then(op).squeeze(&[axis])
    }

    fn slice_op(self, mut slices: Vec<Slice>) -> Result<Op> {
        let ty = self.ty();
        ensure!(slices.len() <= ty.rank(), "slice({ty}): it has {} axes, not {}", ty.rank(), slices.len());
        ensure!(slices.iter().all(|slice| slice.step != 0), "slice({ty}): a step must not be 0");
        slices.resize(ty.rank(), Slice::from(..));
        Ok(Op::Slice(slices.iter().zip(&ty.shape).map(|(slice, size)| slice.resolve(size)).collect()))
    }
}

impl Slice {
    /// From `start` up to but without `stop`. `None` is the end of the axis that the step implies.
    pub fn new(start: Option<Dim>, stop: Option<Dim>) -> Slice {
        Slice { start, stop, step: Dim::ONE }
    }

    /// The same bounds with another step, which is negative to go backwards.
    #[must_use]
    pub fn step_by(self, step: impl Into<Dim>) -> Slice {
        Slice { step: step.into(), ..self }
    }

    fn resolve(&self, size: &Dim) -> SliceAxis {
        if *self == Slice::from(..) {
            return SliceAxis::first(size.clone());
        }
        let step = within_reach(&self.step);
        let [start, stop] = [&self.start, &self.stop].map(|bound| bound.as_ref().map(|bound| position(bound, size)));
        let (before_first, last) = (Dim::from(-1), size - 1);

        // A bound is clamped only on the side where it could add elements: on the other, the count
        // is 0 anyway. So `x[1:]` and `x[:-1]` get the same count.
        let first_up = start.as_ref().map_or(Dim::ZERO, |start| start.maximum(&Dim::ZERO));
        let span_up = stop.as_ref().map_or(size.clone(), |stop| stop.minimum(size)) - &first_up;
        let first_down = start.map_or(last.clone(), |start| start.minimum(&last));
        let span_down = &first_down - stop.map_or(before_first.clone(), |stop| stop.maximum(&before_first));

        let up = is_positive(&step);
        let choose = |if_up: Dim, if_down: Dim| &up * if_up + (Dim::ONE - &up) * if_down;
        let count = at_least_zero(&((choose(span_up, span_down) - 1).floor_div(&magnitude(&step)) + 1));
        match count.as_constant() {
            Some(0) if step.as_constant().is_some() => SliceAxis::first(count),
            Some(1) if step.as_constant().is_some() => SliceAxis::run(choose(first_up, first_down), count),
            _ => SliceAxis { start: choose(first_up, first_down), step, count },
        }
    }
}

/// A step that takes the same elements, and is not so long that arithmetic on it overflows.
pub(super) fn within_reach(step: &Dim) -> Dim {
    step.as_constant().map_or(step.clone(), |step| step.clamp(-FAR, FAR).into())
}

/// A bound counted from the front, and not so far out that arithmetic on it overflows.
fn position(bound: &Dim, size: &Dim) -> Dim {
    match bound.as_constant() {
        Some(FAR..) => size.clone(),
        Some(far) if far <= -FAR => Dim::from(-1),
        Some(..0) => size + bound,
        Some(_) => bound.clone(),
        None if bound.is_non_negative() => bound.clone(),
        None => {
            let near = bound.minimum(size).maximum(&(-size - 1));
            let minus_one_if_negative = bound.minimum(&Dim::ZERO).maximum(&Dim::from(-1));
            near - minus_one_if_negative * size
        }
    }
}

impl<T: Into<Dim>> From<Range<T>> for Slice {
    fn from(range: Range<T>) -> Slice {
        Slice::new(Some(range.start.into()), Some(range.end.into()))
    }
}

impl<T: Into<Dim>> From<RangeFrom<T>> for Slice {
    fn from(range: RangeFrom<T>) -> Slice {
        Slice::new(Some(range.start.into()), None)
    }
}

impl<T: Into<Dim>> From<RangeTo<T>> for Slice {
    fn from(range: RangeTo<T>) -> Slice {
        Slice::new(None, Some(range.end.into()))
    }
}

impl From<RangeFull> for Slice {
    fn from(_: RangeFull) -> Slice {
        Slice::new(None, None)
    }
}
