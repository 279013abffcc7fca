//! Ops on quantised tensors. Each input is followed by its scale and its zero point.

use fuselift_ir::{DType, Result, Value};

use super::fused::{embed, plus};
use crate::onnx::node::Node;
use crate::onnx::ops::product::transposed_if;
use crate::onnx::ops::quantization::{
    dequantize, integer_product, per_column, quantize_dynamically, requantize, round_and_shift,
};
use crate::onnx::ops::support::{followed_by, move_axis, single};
use crate::onnx::ops::{axes_from, pooling, recurrent};

/// The codes, the scale and the zero point.
type Quantized<'b> = (Value<'b>, Value<'b>, Option<Value<'b>>);

/// The matrix product of the numbers that the codes stand for, in f32. It is summed in integers.
pub fn scaled_product<'b>((a, a_scale, a_zero): Quantized<'b>, (b, b_scale, b_zero): Quantized<'b>) -> Value<'b> {
    let [a_scale, b_scale] = [a_scale, b_scale].map(|scale| per_column(scale).cast(DType::F32));
    integer_product(a, a_zero, b, b_zero).cast(DType::F32) * (a_scale * b_scale)
}

pub fn dynamic_quantize_matmul<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let [codes, scale, zero_point] = quantize_dynamically(node.input(0)?);
    Ok(plus(scaled_product((codes, scale, Some(zero_point)), quantized(node, 1)?), node.optional_input(4)))
}

pub fn matmul_integer_to_float<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let a = (node.input(0)?, node.input(2)?, node.optional_input(4));
    let b = (node.input(1)?, node.input(3)?, node.optional_input(5));
    Ok(plus(scaled_product(a, b), node.optional_input(6)).cast(a.1.dtype()))
}

pub fn gemm<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let ((a, a_scale, a_zero), (b, b_scale, b_zero)) = (quantized(node, 0)?, quantized(node, 3)?);
    let product = integer_product(transposed_if(node, "transA", a)?, a_zero, transposed_if(node, "transB", b)?, b_zero);
    let sums = plus(product, node.optional_input(6));
    let scale = single(a_scale) * node.attribute_or("alpha", 1f32)? * per_column(b_scale);
    if node.optional_input(7).is_some() { requantize(node, sums, scale, 7) } else { Ok(sums.cast(DType::F32) * scale) }
}

/// Only the weights are quantised. ONNX Runtime also rounds the other operand of each product to a byte.
pub fn lstm<'b>(node: &Node<'_, 'b>) -> Result<Vec<Value<'b>>> {
    let matrix = |position: usize, scale: usize| -> Result<Value<'b>> {
        let codes = node.input(position)?.transpose(&[0, 2, 1]);
        let per_row = |parameter: Value<'b>| followed_by(parameter, 3usize.saturating_sub(parameter.rank()));
        Ok(dequantize(codes, per_row(node.input(scale)?), Some(per_row(node.input(scale + 1)?))))
    };
    recurrent::layer_with_weights(node, recurrent::Cell::Lstm, [matrix(1, 8)?, matrix(2, 10)?])
}

pub fn unary<'b>(node: &Node<'_, 'b>, function: impl FnOnce(Value<'b>) -> Result<Value<'b>>) -> Result<Value<'b>> {
    result(node, function(real(node, 0)?)?, 3, node.input(0)?.dtype())
}

/// `first` is the position of the first operand.
pub fn binary<'b>(
    node: &Node<'_, 'b>,
    first: usize,
    function: impl FnOnce(Value<'b>, Value<'b>) -> Value<'b>,
) -> Result<Value<'b>> {
    result(node, function(real(node, first)?, real(node, first + 3)?), first + 6, node.input(first)?.dtype())
}

pub fn select<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let condition = node.input(0)?;
    binary(node, 1, |a, b| condition.select(a, b))
}

pub fn leaky_relu<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    unary(node, |x| Ok(x.leaky_relu(node.coefficient("alpha", 0.01, x)?)))
}

pub fn softmax<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    unary(node, |x| {
        let axis = node.axis(-1, x)?;
        Ok(x.softmax(&if node.required::<i64>("opset")? < 13 { axes_from(axis, x) } else { vec![axis as i64] }))
    })
}

pub fn average_pool<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    pool(node, |x| pooling::average(node, x))
}

pub fn global_average_pool<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    pool(node, |x| Ok(x.mean(&axes_from(2, x), true)))
}

fn pool<'b>(node: &Node<'_, 'b>, reduce: impl FnOnce(Value<'b>) -> Result<Value<'b>>) -> Result<Value<'b>> {
    let channels = if node.attribute_or("channels_last", false)? { -1 } else { 1 };
    unary(node, |x| move_axis(reduce(move_axis(x, channels, 1)?)?, 1, channels))
}

pub fn concat<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let parts: Vec<Value<'b>> =
        (2..node.input_count()).step_by(3).map(|first| real(node, first)).collect::<Result<_>>()?;
    result(node, node.builder.concat(&parts, node.required("axis")?), 0, node.input(1)?.dtype())
}

/// The scales of the inputs 2 to 6 are 6 places behind them, and their zero points 11.
pub fn embed_layer_norm<'b>(node: &Node<'_, 'b>) -> Result<Vec<Value<'b>>> {
    let [y, lengths, _] = embed(node, None, |position, rows| {
        let codes = node.input(position)?;
        let (scale, zero_point) = (single(node.input(position + 6)?), single(node.input(position + 11)?));
        Ok(dequantize(rows.map_or(codes, |rows| codes.gather(rows, 0)), scale, Some(zero_point)))
    })?;
    Ok(vec![y, lengths])
}

fn quantized<'b>(node: &Node<'_, 'b>, first: usize) -> Result<Quantized<'b>> {
    Ok((node.input(first)?, node.input(first + 1)?, node.optional_input(first + 2)))
}

/// The numbers that an input stands for.
fn real<'b>(node: &Node<'_, 'b>, first: usize) -> Result<Value<'b>> {
    let (codes, scale, zero_point) = quantized(node, first)?;
    Ok(dequantize(codes, single(scale), zero_point.map(single)))
}

/// Quantises with the scale at `position`, and the zero point behind it.
fn result<'b>(node: &Node<'_, 'b>, y: Value<'b>, position: usize, dtype: DType) -> Result<Value<'b>> {
    Ok(round_and_shift(y / single(node.input(position)?), node.optional_input(position + 1).map(single)).cast(dtype))
}
