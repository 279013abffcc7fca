//! Ops that put elements at computed places, and running totals.

use fuselift_ir::{BinaryOp, DType, Dim, Relation, Result, Slice, Trip, Value};

use super::support::{pad_axis, size_of, take};
use super::{widened, working_dtype};
use crate::onnx::node::Node;

pub fn elements<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (data, indices, updates) = (node.input(0)?, node.input(1)?, node.input(2)?);
    ensure!(indices.rank() == updates.rank(), "{} and {} differ in rank", indices.ty(), updates.ty());
    scatter(node, data, indices, updates, node.attribute_or("axis", 0)?)
}

/// The leading axes that an index names become one, so that each index is one position.
pub fn slices<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (builder, data, indices, updates) = (node.builder, node.input(0)?, node.input(1)?, node.input(2)?);
    let (shape, mut places) = (data.shape(), indices.shape());
    let depth = places.pop().ok_or_else(|| invalid!("the indices need an axis"))?;
    let depth = node.context.sizes.fix(&depth, "the length of an index")? as usize;
    ensure!(depth <= shape.len(), "an index of {depth} positions is too long for {}", data.ty());
    let reason = format!("the updates {} do not fit {} at {}", updates.ty(), data.ty(), indices.ty());
    ensure!(updates.rank() == places.len() + shape.len() - depth, "{reason}");
    for (size, wanted) in updates.shape().iter().zip(places.iter().chain(&shape[depth..])) {
        builder.require(size, Relation::Equal, wanted, &reason);
    }
    let (count, run): (Dim, Dim) = (places.iter().product(), shape[depth..].iter().product());
    let indices = indices.cast(DType::I64).reshape([count.clone(), depth.into()]);
    let (mut position, mut is_inside) = (builder.scalar(DType::I64, 0), builder.scalar(DType::Bool, true));
    for (axis, size) in (0..).zip(&shape[..depth]) {
        let (size, given) = (builder.size(size), indices.slice_axis(1, axis..axis + 1));
        let index = given.lt(0).select(given + size, given);
        (position, is_inside) = (position * size + index, is_inside & index.ge(0) & index.lt(size));
    }
    let rows = data.reshape([shape[..depth].iter().product(), run.clone()]);
    let (position, updates) = (is_inside.select(position, i64::MAX), updates.reshape([count, run]));
    Ok(scatter(node, rows, position, updates, 0)?.reshape(shape))
}

pub fn cache<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (builder, past, update) = (node.builder, node.input(0)?, node.input(1)?);
    let axis = node.axis(-2, past)?;
    ensure!(axis > 0 && update.rank() == past.rank(), "{} cannot update axis {axis} of {}", update.ty(), past.ty());
    let mut places = along(builder.iota(&update.shape()[axis]), axis, past.rank());
    if let Some(starts) = node.optional_input(2) {
        places = places + along(starts.cast(DType::I64), 0, past.rank());
    }
    if node.choice("mode", &[("linear", false), ("circular", true)])? {
        places = places.binary(BinaryOp::Mod, builder.size(&past.shape()[axis]));
    }
    Ok(past.scatter(places, update, axis as i64, None))
}

pub fn max_unpool<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (x, indices, kernel): (_, _, &[i64]) = (node.input(0)?, node.input(1)?, node.required("kernel_shape")?);
    let rank = kernel.len();
    ensure!(x.rank() == rank + 2, "{} must have {} axes", x.ty(), rank + 2);
    let (strides, pads) = (list(node, "strides", rank, 1)?, list(node, "pads", 2 * rank, 0)?);
    let mut shape = x.shape().to_vec();
    for (axis, size) in shape[2..].iter_mut().enumerate() {
        *size = (&*size - 1) * strides[axis] - pads[axis] - pads[rank + axis] + kernel[axis];
    }
    let shape = node.optional_input(2).map_or(Ok(shape), |given| node.sizes(given))?;
    let (count, zeros) =
        (x.ty().elements(), node.builder.scalar(x.dtype(), 0).broadcast_to([shape.iter().product::<Dim>()]));
    let indices = indices.reshape([&count]);
    Ok(zeros.scatter(indices.lt(0).select(i64::MAX, indices), x.reshape([count]), 0, None).reshape(shape))
}

/// Adds each element to its place in the padded image, and then cuts the padding off.
pub fn columns_to_image<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (builder, x) = (node.builder, node.input(0)?);
    let (image, block) = (node.sizes(node.input(1)?)?, node.sizes(node.input(2)?)?);
    let rank = image.len();
    let [batch, values, blocks] = &x.shape()[..] else { return Err(invalid!("{} must have 3 axes", x.ty())) };
    ensure!(block.len() == rank, "the image and the block differ in rank");
    let (strides, dilations) = (list(node, "strides", rank, 1)?, list(node, "dilations", rank, 1)?);
    let pads = list(node, "pads", 2 * rank, 0)?;
    let (mut places, mut padded) = (builder.scalar(DType::I64, 0), Vec::new());
    for axis in 0..rank {
        let size = &image[axis] + pads[axis] + pads[rank + axis];
        let count = (&size - (&block[axis] - 1) * dilations[axis] - 1).floor_div(&strides[axis].into()) + 1;
        let within = along(builder.iota(&block[axis]) * dilations[axis], axis, 2 * rank);
        places =
            places * builder.size(&size) + within + along(builder.iota(count) * strides[axis], rank + axis, 2 * rank);
        padded.push(size);
    }
    let (area, wide): (Dim, _) = (block.iter().product(), working_dtype(x.dtype()));
    let (channels, count) = (values.floor_div(&area), area * blocks);
    let zeros = builder.scalar(wide, 0).broadcast_to([batch.clone(), channels.clone(), padded.iter().product()]);
    let updates = x.cast(wide).reshape([batch, &channels, &count]);
    let sums = zeros.scatter(places.reshape([&count]), updates, 2, Some(BinaryOp::Add));
    let inside = (0..rank).map(|axis| Slice::new(Some(pads[axis].into()), Some(&image[axis] + pads[axis])));
    let whole = sums.reshape([batch, &channels].into_iter().chain(&padded));
    Ok(whole.slice([Slice::from(..), Slice::from(..)].into_iter().chain(inside)).cast(x.dtype()))
}

pub fn cumulative<'b>(node: &Node<'_, 'b>, op: BinaryOp) -> Result<Value<'b>> {
    let axis = node.context.sizes.fix(&node.size(node.input(1)?)?, "an axis")?;
    Ok(node.input(0)?.cumulative(
        op,
        axis,
        node.attribute_or("exclusive", false)?,
        node.attribute_or("reverse", false)?,
    ))
}

/// Each trip doubles the number of elements that a total has, so the error grows only with the logarithm of the length.
pub fn log_cumulative_sum_exp<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let axis = node.axis(0, node.input(0)?)?;
    widened(node.input(0)?, |x| {
        let (builder, length) = (node.builder, size_of(x, axis as i64)?);
        let results = builder.repeat(&length - 1, &[x, builder.scalar(DType::I64, 1)], |_, current| {
            let (totals, span) = (current[0], current[1].read_sizes().remove(0));
            let nothing = builder.scalar(x.dtype(), f64::NEG_INFINITY);
            let earlier = take(pad_axis(totals, axis, (span.clone(), Dim::ZERO), nothing), axis, 0, &length);
            let remaining = (&length - span * 2).maximum(&Dim::ZERO);
            Trip::new([totals.logaddexp(earlier), current[1] * 2]).proceed_if(remaining)
        });
        Ok(results[0])
    })
}

/// With the node's `reduction`.
fn scatter<'b>(
    node: &Node<'_, 'b>,
    data: Value<'b>,
    indices: Value<'b>,
    updates: Value<'b>,
    axis: i64,
) -> Result<Value<'b>> {
    use BinaryOp::{Add, Max, Min, Mul};
    let is_bool = data.dtype() == DType::Bool;
    if node.opset >= 29 && !is_bool && node.attribute("reduction")? == Some("mean") {
        return Ok(scatter_mean(data, indices.broadcast_to(updates.shape()), updates, axis));
    }
    let (sum, product) = if is_bool { (Max, Min) } else { (Add, Mul) };
    let choices = [("none", None), ("add", Some(sum)), ("mul", Some(product)), ("max", Some(Max)), ("min", Some(Min))];
    Ok(data.scatter(indices, updates, axis, node.choice("reduction", &choices)?))
}

/// Each term is divided before it is added, so no sum overflows. The mean of integers is rounded down.
fn scatter_mean<'b>(data: Value<'b>, indices: Value<'b>, updates: Value<'b>, axis: i64) -> Value<'b> {
    let wide = match data.dtype() {
        DType::U64 => DType::U64,
        dtype if dtype.is_float() => DType::F64,
        _ => DType::I64,
    };
    let add = |data: Value<'b>, updates: Value<'b>| data.scatter(indices, updates, axis, Some(BinaryOp::Add));
    let ones = |like: Value<'b>| data.builder().scalar(wide, 1).broadcast_to(like.shape());
    let counts = add(ones(data), ones(updates));
    let own_counts = counts.take_along_axis(indices, axis);
    let total = |op| add(data.cast(wide).binary(op, counts), updates.cast(wide).binary(op, own_counts));
    let mean =
        if wide.is_float() { total(BinaryOp::Div) } else { total(BinaryOp::FloorDiv) + total(BinaryOp::Mod) / counts };
    mean.cast(data.dtype())
}

/// All of its elements along one of `rank` axes.
fn along(value: Value<'_>, axis: usize, rank: usize) -> Value<'_> {
    value.reshape((0..rank).map(|other| if other == axis { value.ty().elements() } else { Dim::ONE }))
}

/// An attribute of `count` numbers, none of which is below its default.
fn list(node: &Node, name: &str, count: usize, default: i64) -> Result<Vec<i64>> {
    Ok(node.numbers(name, count, default)?.map_or(vec![default; count], <[_]>::to_vec))
}
