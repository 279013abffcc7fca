//! The gradients of the ops that move elements: each moves the cotangent back.

use crate::graph::{is_positive, magnitude};
use crate::{DType, Dim, Op, PadAxis, Shape, SliceAxis, Value};

/// A step up to this cannot make a spread-out axis overflow.
const SMALL_STEP: i64 = 1024;

pub(super) fn transpose<'b>(cotangent: Value<'b>, permutation: &[usize]) -> Value<'b> {
    let mut inverse = vec![0; permutation.len()];
    permutation.iter().enumerate().for_each(|(to, &from)| inverse[from] = to as i64);
    cotangent.transpose(&inverse)
}

/// Puts the elements back where a slice of a tensor of this shape took them, among zeros.
pub(super) fn slice<'b>(cotangent: Value<'b>, axes: &[SliceAxis], shape: &[Dim]) -> Value<'b> {
    let mut gradient = cotangent;
    for (axis, (SliceAxis { start, step, count }, size)) in axes.iter().zip(shape).enumerate() {
        let backwards = Dim::ONE - is_positive(step);
        let last = &backwards * (count - 1);
        let ascending = SliceAxis { start: last.clone(), step: Dim::ONE - backwards * 2, count: count.clone() };
        gradient = gradient.take_along(axis, ascending);

        // Only an empty slice can start outside the axis.
        let lowest = start + last * step;
        let is_inside = lowest.is_non_negative() && lowest.is_at_most(size);
        let lowest = if is_inside { lowest } else { lowest.minimum(size).maximum(&Dim::ZERO) };
        let stride = match magnitude(step) {
            small if small.as_constant().is_some_and(|stride| stride <= SMALL_STEP) => small,
            // A step past the end takes one element at most.
            large => large.minimum(size).maximum(&Dim::ONE),
        };
        gradient = if stride == 1 {
            gradient.pad_axis(axis, lowest.clone(), size - lowest - count)
        } else {
            let spread = gradient.spread(axis, &stride).pad_axis(axis, lowest.clone(), size - lowest);
            spread.take_along(axis, SliceAxis::first(size.clone()))
        };
    }
    gradient
}

/// Where each part of a concat starts.
pub(super) fn starts(parts: &[Value<'_>], axis: usize) -> Vec<Dim> {
    let advance = |next: &mut Dim, part: &Value<'_>| Some(std::mem::replace(next, &*next + &part.shape()[axis]));
    parts.iter().scan(Dim::ZERO, advance).collect()
}

pub(super) fn concat<'b>(cotangent: Value<'b>, joined: usize, start: &Dim, part: Shape) -> Value<'b> {
    let start_of = |axis| if axis == joined { start.clone() } else { Dim::ZERO };
    let axes = part.into_iter().enumerate().map(|(axis, size)| SliceAxis::run(start_of(axis), size));
    cotangent.builder().apply(Op::Slice(axes.collect()), &[cotangent])
}

pub(super) fn pad<'b>(cotangent: Value<'b>, axes: &[PadAxis], inner: Shape) -> Value<'b> {
    let axes = axes.iter().zip(inner).map(|(axis, size)| SliceAxis::run(axis.before.clone(), size));
    cotangent.builder().apply(Op::Slice(axes.collect()), &[cotangent])
}

/// The sum over the border. The total less the inner part would cancel.
pub(super) fn fill<'b>(cotangent: Value<'b>, axes: &[PadAxis], inner: Shape) -> Value<'b> {
    let builder = cotangent.builder();
    let (mut is_border, shape) = (builder.scalar(DType::Bool, false), cotangent.shape());
    for (axis, (padding, size)) in axes.iter().zip(inner).enumerate() {
        let position = along(builder.iota(&shape[axis]), axis, shape.len());
        let (first, end) = (builder.size(&padding.before), builder.size(&padding.before + size));
        is_border = is_border | position.lt(first) | position.ge(end);
    }
    is_border.select(cotangent, 0).sum(&cotangent.axes(), false)
}

/// All of its elements along one of `rank` axes.
fn along(value: Value<'_>, axis: usize, rank: usize) -> Value<'_> {
    value.reshape((0..rank).map(|other| if other == axis { value.ty().elements() } else { Dim::ONE }))
}
