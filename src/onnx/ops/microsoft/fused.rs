//! Activations, normalisations and products, each with its neighbours fused in.

use fuselift_ir::{DType, Dim, Result, Value};

use crate::onnx::node::Node;
use crate::onnx::ops::convolution;
use crate::onnx::ops::product::{self, scaled, transposed_if};
use crate::onnx::ops::support::{dims, divide, image_dims, move_axis, size_of, take, widen};
use crate::onnx::ops::{axes_from, widened};

/// ONNX Runtime's default for its fused layer normalisations.
const EPSILON: f32 = 1e-12;

pub fn biased<'b>(node: &Node<'_, 'b>, activation: fn(Value<'b>) -> Value<'b>) -> Result<Value<'b>> {
    widened(node.input(0)?, |x| Ok(activation(plus(x, node.optional_input(1)))))
}

/// `x` with a bias that may be absent, which takes its dtype and shape.
pub fn plus<'b>(x: Value<'b>, bias: Option<Value<'b>>) -> Value<'b> {
    bias.map_or(x, |bias| x + bias.cast(x.dtype()).broadcast_to(x.shape()))
}

pub fn bias_split_gelu<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (x, bias) = (node.input(0)?, node.input(1)?);
    let half = divide(node.builder, &size_of(x, -1)?, &2.into(), "the last size");
    let part = |start: &Dim| take(plus(widen(x), Some(bias)), x.rank() - 1, start, &half);
    Ok((part(&Dim::ZERO) * part(&half).gelu()).cast(x.dtype()))
}

pub fn gemm_fast_gelu<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    widened(node.input(0)?.matmul(node.input(1)?), |x| Ok(plus(x, node.optional_input(2)).gelu_tanh()))
}

pub fn matmul<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let operand = |position: usize, batch: &str, matrix: &str| {
        let x = node.input(position)?;
        transposed_if(node, matrix, if node.attribute_or(batch, false)? { move_axis(x, 0, -2)? } else { x })
    };
    let product = operand(0, "transBatchA", "transA")?.matmul(operand(1, "transBatchB", "transB")?);
    Ok(scaled(product, node.attribute_or("alpha", 1.0)?))
}

pub fn gemm<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let parameters = [node.attribute("activation_alpha")?, node.attribute("activation_beta")?];
    activated(node, product::gemm(node)?, &Vec::from_iter(parameters.into_iter().map_while(|given| given)))
}

pub fn conv<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let sum = plus(convolution::conv(node)?, node.optional_input(3));
    activated(node, sum, node.attribute_or("activation_params", &[][..])?)
}

fn activated<'b>(node: &Node<'_, 'b>, x: Value<'b>, parameters: &[f32]) -> Result<Value<'b>> {
    widened(x, |x| match (node.attribute_or("activation", "")?, parameters) {
        ("", []) => Ok(x),
        ("Relu", []) => Ok(x.relu()),
        ("Tanh", []) => Ok(x.tanh()),
        ("Sigmoid", []) => Ok(x.sigmoid()),
        ("Softplus", []) => Ok(x.softplus()),
        ("HardSwish", []) => Ok(x.hard_swish()),
        ("LeakyRelu", &[slope]) => Ok(x.leaky_relu(slope)),
        ("Clip", &[low, high]) => Ok(x.clamp(low, high)),
        ("HardSigmoid", &[slope, offset]) => Ok((x * slope + offset).clamp(0, 1)),
        (name, _) => Err(unsupported!("the activation '{name}' with {} parameters is not supported", parameters.len())),
    })
}

/// The outputs are the result, the mean, the reciprocal of the deviation, and the sum that was normalised.
pub fn skip_norm<'b>(node: &Node<'_, 'b>, is_centred: bool) -> Result<Vec<Value<'b>>> {
    let (input, bias) = (node.input(0)?, node.optional_input(if is_centred { 4 } else { 3 }));
    let sum = plus(plus(widen(input), Some(node.input(1)?)), bias);
    let (scale, epsilon) = (node.input(2)?.cast(sum.dtype()), f64::from(node.attribute_or("epsilon", EPSILON)?));
    let (y, mean, squares) = if is_centred {
        let y = plus(sum.layer_norm(&[-1], Some(scale), None, epsilon), node.optional_input(3));
        (y, sum.mean(&[-1], true), sum.variance(&[-1], true, 0))
    } else {
        let squares = (sum * sum).mean(&[-1], true);
        (
            sum.rms_norm(&[-1], Some(scale), epsilon),
            node.builder.scalar(sum.dtype(), 0).broadcast_to(squares.shape()),
            squares,
        )
    };
    let [mean, reciprocal] = [mean, (squares + epsilon).rsqrt()].map(|statistic| statistic.cast(DType::F32));
    Ok(vec![y.cast(input.dtype()), mean, reciprocal, sum.cast(input.dtype())])
}

/// ONNX Runtime puts this one in the standard's domain.
pub fn simplified_layer_norm<'b>(node: &Node<'_, 'b>) -> Result<Vec<Value<'b>>> {
    let (x, epsilon) = (widen(node.input(0)?), node.attribute_or("epsilon", 1e-5f32)?);
    let reciprocal = ((x * x).mean(&axes_from(node.axis(-1, x)?, x), true) + epsilon).rsqrt();
    let stash = node.attribute_or("stash_type", DType::F32)?;
    Ok(vec![crate::onnx::ops::normalization::root_mean_square(node)?, reciprocal.cast(stash)])
}

pub fn embed_layer_norm<'b>(node: &Node<'_, 'b>) -> Result<Vec<Value<'b>>> {
    node.ignore("mask_index_type");
    let results = embed(node, node.optional_input(8), |position, rows| {
        let parameter = node.input(position)?;
        Ok(widen(rows.map_or(parameter, |rows| parameter.gather(rows, 0))))
    })?;
    let ([y, lengths, sum], dtype) = (results, node.input(2)?.dtype());
    Ok(vec![y.cast(dtype), lengths, sum.cast(dtype)])
}

/// The normalised sum of the embeddings, the number of tokens that the mask keeps, and the sum itself.
/// `read` gives an input as floats: these rows of it, or the whole.
pub fn embed<'b>(
    node: &Node<'_, 'b>,
    positions: Option<Value<'b>>,
    read: impl Fn(usize, Option<Value<'b>>) -> Result<Value<'b>>,
) -> Result<[Value<'b>; 3]> {
    let words = node.input(0)?;
    let [batch, tokens] = dims(words)?;
    let positions = positions.unwrap_or_else(|| node.builder.iota(tokens));
    let segments = node.optional_input(1).map(|segments| read(4, Some(segments))).transpose()?;
    let sum = plus(plus(read(2, Some(words))?, Some(read(3, Some(positions))?)), segments);
    let epsilon = node.attribute_or("epsilon", EPSILON)?.into();
    let lengths = match node.optional_input(7) {
        Some(mask) => mask.eq(1).cast(DType::I32).sum(&[1], false),
        None => node.builder.scalar(DType::I32, 0).broadcast_to([batch]),
    };
    Ok([sum.layer_norm(&[-1], Some(read(5, None)?), Some(read(6, None)?), epsilon), lengths, sum])
}

pub fn group_norm<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (input, groups) = (node.input(0)?, node.count("groups", None)?);
    let channel_axis = if node.attribute_or("channels_last", true)? { -1 } else { 1 };
    let x = move_axis(widen(input), channel_axis, 1)?;
    let (batch, channels, spatial) = image_dims(x)?;
    let members = divide(node.builder, &channels, &groups, "the number of channels");
    let shape = [&groups, &members].into_iter().cloned().chain(vec![Dim::ONE; spatial.len()]);
    let [scale, bias] = [node.input(1)?, node.input(2)?].map(|vector| vector.cast(x.dtype()).reshape(shape.clone()));

    let grouped = x.reshape([&batch, &groups, &members].into_iter().chain(&spatial));
    let epsilon = node.attribute_or("epsilon", 1e-5f32)?.into();
    let y = grouped.layer_norm(&axes_from(2, grouped), Some(scale), Some(bias), epsilon).reshape(x.shape());
    let y = if node.required("activation")? { y.silu() } else { y };
    Ok(move_axis(y, 1, channel_axis)?.cast(input.dtype()))
}
