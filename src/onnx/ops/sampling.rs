//! Ops that sample an image at coordinates from another tensor.

use fuselift_ir::{BinaryOp, DType, Dim, Relation, Result, Value};

use super::arithmetic::fold;
use super::geometry;
use super::interpolation::{Filter, Image, Tap};
use super::reduction::as_float;
use super::support::{dims, followed_by, image_dims, move_axis, number, positions, size_of, take, widen};
use crate::onnx::node::Node;

#[derive(Clone, Copy, PartialEq)]
enum Outside {
    Zeros,
    Border,
    Reflection,
}

pub fn grid_sample<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (input, grid) = (node.input(0)?, node.input(1)?);
    let (x, (batch, channels, sizes)) = (as_float(input), image_dims(input)?);
    ensure!(grid.rank() == input.rank(), "the grid {} must have as many axes as {}", grid.ty(), input.ty());
    let reason = format!("the grid {} must have a coordinate for each spatial axis of {}", grid.ty(), input.ty());
    node.builder.require(size_of(grid, -1)?, Relation::Equal, sizes.len(), &reason);

    let [linear, cubic] = if node.opset < 20 { ["bilinear", "bicubic"] } else { ["linear", "cubic"] };
    let filters = [(linear, Some(Filter::Linear)), (cubic, Some(Filter::Cubic(-0.75))), ("nearest", None)];
    let modes = [("zeros", Outside::Zeros), ("border", Outside::Border), ("reflection", Outside::Reflection)];
    let (filter, outside) = (node.choice("mode", &filters)?, node.choice("padding_mode", &modes)?);
    // How far the image extends beyond the centres of its outer pixels.
    let margin = if node.attribute_or("align_corners", false)? { 0.0 } else { 0.5 };

    let grid = move_axis(grid.cast(x.dtype()), -1, 1)?;
    let mut taps = Vec::new();
    for (axis, size) in sizes.iter().enumerate() {
        let extent = number(size - 1, x) + 2.0 * margin;
        let coordinate = (take(grid, 1, sizes.len() - 1 - axis, 1) + 1) * 0.5 * extent - margin;
        let around = filter.map_or_else(|| vec![Tap::at(coordinate.round())], |filter| filter.taps(coordinate));
        let resolve = |tap: Tap<'b>| match outside {
            Outside::Zeros => tap.zero_outside(size),
            Outside::Border => tap.clamped(size),
            Outside::Reflection => Tap { position: reflect(tap.position, size, margin > 0.0), ..tap },
        };
        taps.push(around.into_iter().map(resolve).collect());
    }
    let planes = followed_by(node.builder.iota(&batch * &channels).reshape([batch, channels]), sizes.len());
    Ok(Image::new(x)?.interpolate(planes, &taps)?.cast(input.dtype()))
}

/// Folds positions back into `0..size`. The mirrors stand on the outer pixels, or just beyond them.
pub fn reflect<'b>(positions: Value<'b>, size: &Dim, repeats_edge: bool) -> Value<'b> {
    let builder = positions.builder();
    let period = if repeats_edge { size * 2 } else { (size * 2 - 2).maximum(&Dim::ONE) };
    let phase = positions.modulo(builder.size(&period));
    phase.minimum(builder.size(period - i32::from(repeats_edge)) - phase)
}

pub fn affine_grid<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (theta, shape) = (widen(node.input(0)?), node.sizes(node.input(1)?)?);
    ensure!(matches!(shape.len(), 4 | 5), "the size must have 4 or 5 numbers, not {}", shape.len());
    let (rank, aligns_corners) = (shape.len() - 2, node.attribute_or("align_corners", false)?);
    let spread = std::iter::once(shape[0].clone()).chain(vec![Dim::ONE; rank]).chain([rank.into(), (rank + 1).into()]);
    let matrices = theta.reshape(spread);

    let mut grid = matrices.index_axis(-1, rank);
    for (axis, size) in shape[2..].iter().enumerate() {
        let steps = followed_by(node.builder.iota(size), rank - axis).cast(theta.dtype()) * 2;
        let from_zero = match aligns_corners {
            true => steps / number((size - 1).maximum(&Dim::ONE), theta),
            false => (steps + 1) / number(size, theta),
        };
        grid = grid + (from_zero - 1) * matrices.index_axis(-1, rank - 1 - axis);
    }
    Ok(grid.cast(node.input(0)?.dtype()))
}

/// The axes are region, channel, the two of the bins, and the two of a bin's samples.
pub fn roi_align<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (builder, input, boxes) = (node.builder, node.input(0)?, node.input(1)?);
    let (x, [batch, channels, height, width], [regions, _]) = (widen(input), dims(input)?, dims(boxes)?);
    let is_max = node.choice("mode", &[("avg", false), ("max", true)])?;
    let shifts = [("half_pixel", true), ("output_half_pixel", false)];
    let is_shifted = node.opset >= 16 && node.choice("coordinate_transformation_mode", &shifts)?;
    let ratio = node.attribute_or("sampling_ratio", 0i64)?;
    let corners = boxes.reshape([&regions, &4.into()]).cast(x.dtype()) * node.coefficient("spatial_scale", 1.0, x)?;
    let corner = |column: usize| followed_by(take(corners, 1, column, 1), 4) - if is_shifted { 0.5 } else { 0.0 };

    let (mut taps, mut is_used, mut count) = (Vec::new(), builder.scalar(DType::Bool, true), number(1, x));
    for (axis, (size, name)) in [(&height, "output_height"), (&width, "output_width")].into_iter().enumerate() {
        let (start, bins) = (corner(1 - axis), node.count(name, Some(1))?);
        let extent = corner(3 - axis) - start;
        let bin = if is_shifted { extent } else { extent.maximum(1) } / number(&bins, x);
        // Without a ratio each region has its own number of samples, and the rest are masked.
        let (samples, most) = match ratio {
            1.. => (number(ratio, x), Dim::from(ratio)),
            _ => (bin.ceil().relu(), node.size(bin.ceil().cast(DType::I64).reduce_max(&[0], true).maximum(1))?),
        };
        let mut shape = vec![Dim::ONE; 6];
        (shape[2 + axis], shape[4 + axis]) = (bins, most);
        let [bin_number, sample] = [2, 4].map(|first| positions(builder, &shape, first + axis).cast(x.dtype()));
        let coordinate = start + bin_number * bin + (sample + 0.5) * bin / samples;
        let is_inside = Some(coordinate.ge(-1) & coordinate.le(number(size, x)));
        let around = Filter::Linear.taps(coordinate.clamp(0, number(size - 1, x)));
        taps.push(around.into_iter().map(|tap| Tap { is_inside, ..tap.clamped(size) }).collect());
        (is_used, count) = (is_used & sample.lt(samples), count * samples);
    }

    let planes =
        builder.iota(&batch * &channels).reshape([batch, channels]).gather(node.input(2)?.reshape([regions]), 0);
    let terms = Image::new(x)?.corners(followed_by(planes, 4), &taps)?;
    let pooled = match is_max {
        true => is_used.select(fold(&terms, BinaryOp::Max), f32::NEG_INFINITY).reduce_max(&[4, 5], true),
        false => is_used.select(fold(&terms, BinaryOp::Add), 0).sum(&[4, 5], true) / count,
    };
    Ok(count.eq(0).select(0, pooled).squeeze(&[4, 5]).cast(input.dtype()))
}

/// The maximum over each bin of each region: over its rows first, and then over its columns.
pub fn max_roi_pool<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (builder, input, boxes) = (node.builder, node.input(0)?, widen(node.input(1)?));
    let ([_, _, height, width], [regions, _]) = (dims(input)?, dims(boxes)?);
    let bins = geometry::list(node, "pooled_shape", 2, 1)?.ok_or_else(|| invalid!("pooled_shape is missing"))?;
    let (boxes, scale) = (boxes.reshape([regions, 5.into()]), node.coefficient("spatial_scale", 1.0, boxes)?);
    let corner = |column: usize| {
        let exact = followed_by(take(boxes, 1, column, 1), 2) * scale;
        (exact + exact.sign() * 0.5).trunc()
    };
    let mut x = input.gather(boxes.index_axis(1, 0).cast(DType::I64), 0);
    let mut is_filled = builder.scalar(DType::Bool, true);
    for (axis, size) in [height, width].into_iter().enumerate() {
        let start = corner(2 - axis);
        let bin = (corner(4 - axis) - start + 1).maximum(1) / number(&bins[axis], start);
        let (steps, pixels) =
            (followed_by(builder.iota(&bins[axis]), 1).cast(bin.dtype()), builder.iota(size).cast(bin.dtype()));
        let is_in_bin = pixels.ge((steps * bin).floor() + start) & pixels.lt(((steps + 1) * bin).ceil() + start);
        // The mask is `[regions, 1, bins, pixels]`, and gets an axis for the other direction.
        let is_in_bin = is_in_bin.expand_dims(&[if axis == 0 { 4 } else { 2 }]);
        let (new, old) = (2 + axis as i64, 3 + axis as i64);
        x = is_in_bin.select(x.expand_dims(&[new]), f32::NEG_INFINITY).reduce_max(&[old], false);
        is_filled = is_filled & is_in_bin.any(&[old], false);
    }
    Ok(is_filled.select(x, 0))
}
