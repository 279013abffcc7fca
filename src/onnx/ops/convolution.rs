//! Convolutions: plain, transposed, causal and deformable.

use fuselift_ir::{ConvOptions, Dim, Relation, Result, Value};

use super::geometry::{self, Sweep};
use super::interpolation::{Filter, Image, Tap};
use super::support::{dims, divide, followed_by, image_dims, pad_axis, positions, size_of, take, widen, zero};
use crate::onnx::node::Node;

pub fn conv<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    with_bias(convolve(node, node.input(0)?, node.input(1)?)?, node.optional_input(2))
}

/// Convolves these operands as the node's attributes say.
pub fn convolve<'b>(node: &Node<'_, 'b>, x: Value<'b>, weights: Value<'b>) -> Result<Value<'b>> {
    let sweeps = geometry::sweeps(node, x, Some(weights))?;
    for room in sweeps.iter().map(Sweep::room) {
        node.builder.require(0, Relation::AtMost, &room, &format!("the kernel must fit into the padded {}", x.ty()));
        node.context.sizes.bounds.assume(&room);
    }
    Ok(x.conv(weights, &geometry::options(&sweeps, node.count("group", Some(1))?)))
}

/// Adds a vector along the channels.
pub fn with_bias<'b>(y: Value<'b>, bias: Option<Value<'b>>) -> Result<Value<'b>> {
    let Some(bias) = bias else { return Ok(y) };
    let (_, channels, spatial) = image_dims(y)?;
    Ok(y + followed_by(bias.reshape([channels]), spatial.len()))
}

pub fn transposed<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (x, weights) = (node.input(0)?, node.input(1)?);
    let (mut sweeps, auto_pad) = geometry::declared_sweeps(node, x, Some(weights))?;
    let rank = sweeps.len();
    let extras = geometry::list(node, "output_padding", rank, 0)?.unwrap_or(vec![Dim::ZERO; rank]);
    // Some exporters put the batch and the channels in front.
    let stated = node.attribute::<&[i64]>("output_shape")?.filter(|shape| !shape.is_empty());
    let stated = stated.map(|shape| if shape.len() == rank + 2 { &shape[2..] } else { shape });
    ensure!(stated.is_none_or(|shape| shape.len() == rank), "the attribute 'output_shape' must have {rank} numbers");

    for (axis, sweep) in sweeps.iter_mut().enumerate() {
        let same = auto_pad.is_same().then(|| &sweep.size * &sweep.stride);
        let Some(wanted) = stated.map(|shape| Dim::from(shape[axis])).or(same) else {
            sweep.after = &sweep.after - &extras[axis];
            continue;
        };
        let excess = (&sweep.size - 1) * &sweep.stride + sweep.span() - wanted;
        sweep.before = auto_pad.split(&(&excess + &extras[axis])).0;
        sweep.after = excess - &sweep.before;
    }
    let options = geometry::options(&sweeps, node.count("group", Some(1))?);
    with_bias(x.conv_transpose(weights, &options), node.optional_input(2))
}

/// A depthwise convolution that goes on from the samples of an earlier call.
pub fn causal_with_state<'b>(node: &Node<'_, 'b>) -> Result<Vec<Value<'b>>> {
    let (x, weights) = (node.input(0)?, node.input(1)?);
    let ([batch, channels, length], [_, _, taps]) = (dims(x)?, dims(weights)?);
    let dilation = if node.opset < 29 { Dim::ONE } else { node.count("dilation", Some(1))? };
    let history = (taps - 1) * &dilation;
    let samples = match node.optional_input(3) {
        Some(past) => node.builder.concat(&[past.reshape([&batch, &channels, &history]), x], 2),
        None => pad_axis(x, 2, (history.clone(), Dim::ZERO), zero(x)),
    };
    let options = ConvOptions::new().dilations([dilation]).groups(node.fix(&channels, "the number of channels")?);
    let y = with_bias(widen(samples).conv(widen(weights), &options), node.optional_input(2).map(widen))?;
    let has_silu = node.choice("activation", &[("none", false), ("silu", true), ("swish", true)])?;
    Ok(vec![if has_silu { y.silu() } else { y }.cast(x.dtype()), take(samples, 2, length, history)])
}

/// Each tap is read at its own offset, between the pixels.
pub fn deformable<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (builder, x, weights) = (node.builder, node.input(0)?, node.input(1)?);
    let sweeps = geometry::sweeps(node, x, Some(weights))?;
    let ((batch, channels, _), rank) = (image_dims(x)?, sweeps.len());
    let (groups, offset_groups) = (node.count("group", Some(1))?, node.count("offset_group", Some(1))?);
    let taps: Dim = sweeps.iter().map(|sweep| &sweep.taps).product();
    let counts: Vec<Dim> = sweeps.iter().map(Sweep::count).collect();

    // The axes are batch, offset group, channel within it, the kernel's, and the output's.
    let kernel_and_output = || sweeps.iter().map(|sweep| &sweep.taps).chain(&counts);
    let shape: Vec<Dim> = [&batch, &offset_groups, &Dim::ONE].into_iter().chain(kernel_and_output()).cloned().collect();
    let offsets =
        widen(node.input(2)?).reshape([&batch, &offset_groups, &taps, &rank.into()].into_iter().chain(&counts));
    let mut neighbours: Vec<Vec<Tap<'b>>> = Vec::new();
    for (axis, sweep) in sweeps.iter().enumerate() {
        let start = positions(builder, &shape, 3 + rank + axis) * builder.size(&sweep.stride);
        let regular = start + positions(builder, &shape, 3 + axis) * builder.size(&sweep.dilation);
        let offset = take(offsets, 3, axis, 1).reshape(&shape);
        let coordinate = (regular - builder.size(&sweep.before)).cast(offset.dtype()) + offset;
        neighbours.push(Filter::Linear.taps(coordinate).into_iter().map(|tap| tap.zero_outside(&sweep.size)).collect());
    }
    let per_offset_group = divide(builder, &channels, &offset_groups, "the number of channels");
    let planes = builder.iota(&batch * &channels).reshape([&batch, &offset_groups, &per_offset_group]);
    let mut samples = Image::new(widen(x))?.interpolate(followed_by(planes, 2 * rank), &neighbours)?;
    if let Some(mask) = node.optional_input(4) {
        samples = samples * widen(mask).reshape(&shape);
    }

    let (outputs, inputs) = (size_of(weights, 0)?, size_of(weights, 1)?);
    builder.require(&inputs * &groups, Relation::Equal, &channels, "the weights must agree with the channels");
    let depth = inputs * taps;
    let matrices =
        widen(weights).reshape([&groups, &divide(builder, &outputs, &groups, "the number of outputs"), &depth]);
    let y = matrices.matmul(samples.reshape([&batch, &groups, &depth, &counts.iter().product()]));
    let y = y.reshape([batch, outputs].into_iter().chain(counts));
    Ok(with_bias(y, node.optional_input(3).map(widen))?.cast(x.dtype()))
}
