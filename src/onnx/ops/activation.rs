//! Activation functions, and dropout.

use fuselift_ir::{DType, Result, Value};

use super::widened;
use crate::onnx::node::Node;

type Activation = for<'b> fn(&Node<'_, 'b>, Value<'b>) -> Result<Value<'b>>;

pub fn leaky_relu<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    widened(node.input(0)?, |x| Ok(x.leaky_relu(node.coefficient("alpha", 0.01, x)?)))
}

pub fn prelu<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let x = node.input(0)?;
    Ok(x.leaky_relu(node.input(1)?.broadcast_to(x.shape())))
}

pub fn thresholded_relu<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let x = node.input(0)?;
    Ok(x.gt(node.coefficient("alpha", 1.0, x)?).select(x, 0))
}

pub fn elu<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    widened(node.input(0)?, |x| Ok(x.lt(0).select(x.expm1() * node.coefficient("alpha", 1.0, x)?, x)))
}

pub fn selu<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    widened(node.input(0)?, |x| {
        let (alpha, gamma) = (node.coefficient("alpha", 1.673_263_2, x)?, node.coefficient("gamma", 1.050_701, x)?);
        Ok(x.lt(0).select(x.expm1() * alpha, x) * gamma)
    })
}

pub fn celu<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    widened(node.input(0)?, |x| {
        let alpha = node.coefficient("alpha", 1.0, x)?;
        Ok(x.lt(0).select((x / alpha).expm1() * alpha, x))
    })
}

pub fn hard_sigmoid<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    widened(node.input(0)?, |x| {
        Ok((x * node.coefficient("alpha", 0.2, x)? + node.coefficient("beta", 0.5, x)?).clamp(0, 1))
    })
}

pub fn shrink<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let input = node.input(0)?;
    // The attributes are floats, also for integers.
    let x = input.cast(if input.dtype().is_float() { input.dtype() } else { DType::F64 });
    let (bias, limit) = (node.coefficient("bias", 0.0, x)?, node.coefficient("lambd", 0.5, x)?);
    Ok(x.lt(-limit).select(x + bias, x.gt(limit).select(x - bias, 0)).cast(input.dtype()))
}

pub fn gelu<'b>(node: &Node<'_, 'b>, x: Value<'b>) -> Result<Value<'b>> {
    let uses_tanh = node.choice("approximate", &[("none", false), ("tanh", true)])?;
    Ok(if uses_tanh { x.gelu_tanh() } else { x.gelu() })
}

pub fn swish<'b>(node: &Node<'_, 'b>, x: Value<'b>) -> Result<Value<'b>> {
    sigmoid_weighted(node, x, 1.0)
}

pub fn sigmoid_weighted<'b>(node: &Node<'_, 'b>, x: Value<'b>, default_alpha: f32) -> Result<Value<'b>> {
    widened(x, |x| Ok(x * (x * node.coefficient("alpha", default_alpha, x)?).sigmoid()))
}

/// The activation of the first input, times the second.
pub fn gated<'b>(node: &Node<'_, 'b>, activation: Activation) -> Result<Value<'b>> {
    let linear = node.input(1)?;
    widened(node.input(0)?, |gate| Ok(activation(node, gate)? * linear.cast(gate.dtype()).broadcast_to(gate.shape())))
}

/// Outside training it drops nothing.
pub fn dropout<'b>(node: &Node<'_, 'b>) -> Result<Vec<Value<'b>>> {
    let x = node.input(0)?;
    if node.opset < 12 {
        node.ignore("ratio");
    } else {
        node.ignore("seed");
        let _ratio = node.optional_input(1);
        if node.optional_input(2).is_some_and(|training| !node.size(training).is_ok_and(|flag| flag == 0)) {
            return Err(unsupported!("training is not supported: training_mode must be the constant false"));
        }
    }
    let kept = node.builder.scalar(DType::Bool, true).cast(if node.opset < 10 { x.dtype() } else { DType::Bool });
    Ok(vec![x, kept.broadcast_to(x.shape())])
}
