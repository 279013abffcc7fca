//! The normalisations. Each computes in f32 at least, and rounds once at the end.

use fuselift_ir::{DType, Dim, Relation, Result, Value};

use super::{axes_from, widened, working_dtype};
use crate::onnx::node::Node;

pub fn layer<'b>(node: &Node<'_, 'b>) -> Result<Vec<Value<'b>>> {
    let (input, stash) = (node.input(0)?, stash_type(node)?);
    let x = at_least(input, stash);
    let (axes, epsilon) = (axes_from(node.axis(-1, x)?, x), epsilon(node)?);
    let (scale, bias) = (like(node.input(1)?, x), node.optional_input(2).map(|bias| like(bias, x)));
    let mut results = vec![x.layer_norm(&axes, Some(scale), bias, epsilon).cast(input.dtype())];
    if node.output_count() > 1 {
        let statistics = [x.mean(&axes, true), (x.variance(&axes, true, 0) + epsilon).rsqrt()];
        results.extend(statistics.map(|statistic| statistic.cast(stash)));
    }
    Ok(results)
}

/// The result has the dtype of the scale.
pub fn root_mean_square<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let scale = node.input(1)?;
    let x = at_least(at_least(node.input(0)?, stash_type(node)?), scale.dtype());
    Ok(x.rms_norm(&axes_from(node.axis(-1, x)?, x), Some(like(scale, x)), epsilon(node)?).cast(scale.dtype()))
}

pub fn batch<'b>(node: &Node<'_, 'b>) -> Result<Vec<Value<'b>>> {
    let input = node.input(0)?;
    let x = input.cast(working_dtype(input.dtype()));
    let (scale, bias) = (per_channel(node.input(1)?, x), per_channel(node.input(2)?, x));
    let (mean, variance, epsilon) = (node.input(3)?, node.input(4)?, epsilon(node)?);
    let momentum = node.coefficient("momentum", 0.9, x)?;
    if node.opset < 9 {
        // Without it the parameters have more axes, which their shapes show.
        node.ignore("spatial");
    }
    if node.opset < 14 && node.output_count() > 1 {
        return Err(unsupported!("its outputs for training are not supported before opset 14"));
    }
    if node.opset < 14 || !node.attribute_or("training_mode", false)? {
        let factor = scale / (per_channel(variance, x) + epsilon).sqrt();
        let [mean, factor, bias] = [per_channel(mean, x), factor, bias].map(|parameter| like(parameter, x));
        return Ok(vec![((x - mean) * factor + bias).cast(input.dtype())]);
    }
    let axes: Vec<i64> = x.axes().into_iter().filter(|&axis| axis != 1).collect();
    let running =
        |old: Value<'b>, new: Value<'b>| (like(old, new) * momentum + new * (1.0 - momentum)).cast(old.dtype());
    Ok(vec![
        x.layer_norm(&axes, Some(like(scale, x)), Some(like(bias, x)), epsilon).cast(input.dtype()),
        running(mean, x.mean(&axes, false)),
        running(variance, x.variance(&axes, false, 0)),
    ])
}

pub fn instance<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    widened(node.input(0)?, |x| scale_channels(node, x.layer_norm(&axes_from(2, x), None, None, epsilon(node)?)))
}

/// The scale and the bias have an element for each group before opset 21, and for each channel since.
pub fn group<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let input = node.input(0)?;
    let x = at_least(input, stash_type(node)?);
    let (shape, groups) = (x.shape(), Dim::from(node.required::<i64>("num_groups")?));
    let [batch, channels, rest @ ..] = &shape[..] else { return Err(invalid!("{} has no channels", input.ty())) };
    let reason = format!("the channels of {} must divide into {groups} groups", input.ty());
    node.builder.require(channels.modulo(&groups), Relation::Equal, 0, &reason);

    let grouped = x.reshape([batch, &groups, &channels.floor_div(&groups)].into_iter().chain(rest));
    let normalized = grouped.layer_norm(&axes_from(2, grouped), None, None, epsilon(node)?);
    let scaled = scale_channels(node, if node.opset < 21 { normalized } else { normalized.reshape(&shape) })?;
    Ok(scaled.reshape(&shape).cast(input.dtype()))
}

pub fn lp<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    widened(node.input(0)?, |x| {
        let axes = [node.attribute_or("axis", -1)?];
        let norm = match node.attribute_or("p", 2i64)? {
            1 => x.abs().sum(&axes, true),
            2 => x.pow(2).sum(&axes, true).sqrt(),
            p => return Err(invalid!("p is {p}, but must be 1 or 2")),
        };
        Ok(norm.eq(0).select(0, x / norm))
    })
}

pub fn mean_variance<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    widened(node.input(0)?, |x| {
        let axes = node.attribute_or::<&[i64]>("axes", &[0, 2, 3])?;
        let axes = if axes.is_empty() { x.axes() } else { axes.to_vec() };
        Ok((x - x.mean(&axes, true)) / (x.variance(&axes, true, 0).sqrt() + node.coefficient("epsilon", 1e-9, x)?))
    })
}

fn epsilon(node: &Node<'_, '_>) -> Result<f64> {
    Ok(node.attribute_or("epsilon", 1e-5f32)?.into())
}

fn stash_type(node: &Node<'_, '_>) -> Result<DType> {
    node.attribute_or("stash_type", DType::F32)
}

/// `x` in its working dtype, or in f64 if `other` is that.
fn at_least(x: Value<'_>, other: DType) -> Value<'_> {
    x.cast(if other == DType::F64 { other } else { working_dtype(x.dtype()) })
}

/// A parameter is stretched to the shape of `x`, never the other way.
fn like<'b>(parameter: Value<'b>, x: Value<'b>) -> Value<'b> {
    parameter.cast(x.dtype()).broadcast_to(x.shape())
}

/// A parameter whose first axis lines up with the channels of `x`.
fn per_channel<'b>(parameter: Value<'b>, x: Value<'b>) -> Value<'b> {
    let mut shape = parameter.shape();
    shape.resize(shape.len().max(x.rank().saturating_sub(1)), Dim::ONE);
    parameter.cast(x.dtype()).reshape(shape)
}

/// Applies the inputs 1 and 2 as a scale and a bias along axis 1.
fn scale_channels<'b>(node: &Node<'_, 'b>, x: Value<'b>) -> Result<Value<'b>> {
    Ok(x * like(per_channel(node.input(1)?, x), x) + like(per_channel(node.input(2)?, x), x))
}
