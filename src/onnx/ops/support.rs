//! Small steps that many translations share.
//!
//! The result of an op that failed claims to be 0-d, so no shape is indexed without a check.

use fuselift_ir::{Builder, DType, Dim, Element, Literal, Op, Relation, Result, SliceAxis, Value};

use super::working_dtype;

/// The shape of a tensor that must have `N` axes.
pub fn dims<const N: usize>(x: Value<'_>) -> Result<[Dim; N]> {
    x.shape().into_vec().try_into().map_err(|_| invalid!("{} must have {N} axes", x.ty()))
}

/// The batch, the channels and the spatial sizes of an image with any number of axes.
pub fn image_dims(x: Value<'_>) -> Result<(Dim, Dim, Vec<Dim>)> {
    match &x.shape()[..] {
        [batch, channels, spatial @ ..] if !spatial.is_empty() => Ok((batch.clone(), channels.clone(), spatial.into())),
        _ => Err(invalid!("{} must have a batch axis, a channel axis and a spatial one", x.ty())),
    }
}

/// The size of an axis. A negative one counts from the end.
pub fn size_of(x: Value<'_>, axis: i64) -> Result<Dim> {
    Ok(x.shape()[crate::onnx::node::resolve_axis(axis, x)?].clone())
}

/// `size / parts`, which must leave no remainder. `what` names the size.
pub fn divide(builder: &Builder, size: &Dim, parts: &Dim, what: &str) -> Dim {
    let quotient = size.floor_div(parts);
    builder.require(&quotient * parts, Relation::Equal, size, &format!("{what}, {size}, must divide by {parts}"));
    quotient
}

/// `x` in the dtype that an op of several steps computes in.
pub fn widen(x: Value<'_>) -> Value<'_> {
    x.cast(working_dtype(x.dtype()))
}

/// The only element of `x`, as a 0-d tensor.
pub fn single(x: Value<'_>) -> Value<'_> {
    x.reshape([0; 0])
}

/// A size as a 0-d tensor of the dtype of `like`.
pub fn number<'b>(size: impl Into<Dim>, like: Value<'b>) -> Value<'b> {
    like.builder().size(size).cast(like.dtype())
}

pub fn zero(like: Value<'_>) -> Value<'_> {
    match like.dtype() {
        DType::Bool => like.builder().scalar(DType::Bool, false),
        dtype => like.builder().scalar(dtype, 0),
    }
}

pub fn vector<'b, T: Element>(builder: &'b Builder, elements: &[T]) -> Result<Value<'b>> {
    Ok(builder.constant(Literal::from_slice(elements, &[elements.len()])?))
}

/// `x` with axes of size 1 behind its own, so that it lines up with earlier axes of another tensor.
pub fn followed_by(x: Value<'_>, axes: usize) -> Value<'_> {
    x.reshape(x.shape().into_iter().chain(std::iter::repeat_n(Dim::ONE, axes)))
}

/// The positions along one axis of this shape, ready to broadcast to it.
pub fn positions<'b>(builder: &'b Builder, shape: &[Dim], axis: usize) -> Value<'b> {
    followed_by(builder.iota(&shape[axis]), shape.len() - axis - 1)
}

/// Exactly these elements of an axis. Unlike a `Slice` it clamps nothing, so its size stays simple.
pub fn take(x: Value<'_>, axis: usize, start: impl Into<Dim>, count: impl Into<Dim>) -> Value<'_> {
    let whole = |count| SliceAxis { start: Dim::ZERO, step: Dim::ONE, count };
    let mut axes: Vec<SliceAxis> = x.shape().into_iter().map(whole).collect();
    let part = SliceAxis { start: start.into(), ..whole(count.into()) };
    let Some(slice) = axes.get_mut(axis).filter(|slice| **slice != part) else { return x };
    *slice = part;
    x.builder().apply(Op::Slice(axes), &[x])
}

/// Pads one axis with a 0-d value.
pub fn pad_axis<'b>(x: Value<'b>, axis: usize, amounts: (Dim, Dim), fill: Value<'b>) -> Value<'b> {
    if amounts.0 == 0 && amounts.1 == 0 {
        return x;
    }
    x.pad((0..x.rank()).map(|own| if own == axis { amounts.clone() } else { (Dim::ZERO, Dim::ZERO) }), fill)
}

/// The first `length` elements of an axis, with zeros for those that it lacks.
pub fn with_length<'b>(x: Value<'b>, axis: usize, length: &Dim) -> Result<Value<'b>> {
    let missing = (length - size_of(x, axis as i64)?).maximum(&Dim::ZERO);
    Ok(take(pad_axis(x, axis, (Dim::ZERO, missing), zero(x)), axis, 0, length))
}

/// Repeats each element of an axis in place: `a a b b`.
pub fn repeat_each<'b>(x: Value<'b>, axis: usize, count: &Dim) -> Value<'b> {
    let (mut copies, mut shape) = (x.shape(), x.shape());
    let Some(size) = shape.get_mut(axis).filter(|_| *count != 1) else { return x };
    *size = &*size * count;
    copies.insert(axis + 1, count.clone());
    x.expand_dims(&[axis as i64 + 1]).broadcast_to(copies).reshape(shape)
}

/// Moves one axis, and keeps the order of the others. A negative axis counts from the end.
pub fn move_axis(x: Value<'_>, from: i64, to: i64) -> Result<Value<'_>> {
    let [from, to] = [from, to].map(|axis| crate::onnx::node::resolve_axis(axis, x));
    let mut order = x.axes();
    let moved = order.remove(from?);
    order.insert(to?, moved);
    let moved = if order.is_sorted() { x } else { x.transpose(&order) };
    // Callers rely on its rank, and any op fails once the graph is full.
    x.builder().take_error().map(|()| moved)
}
