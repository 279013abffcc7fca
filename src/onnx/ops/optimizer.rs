//! The steps of the optimisers in `ai.onnx.preview.training`.

use fuselift_ir::{Result, Value};

use super::support::single;
use crate::onnx::node::Node;

/// What the update of one tensor starts from.
struct Step<'b, const STATES: usize> {
    rate: Value<'b>,
    count: Value<'b>,
    x: Value<'b>,
    /// With the regularisation.
    gradient: Value<'b>,
    states: [Value<'b>; STATES],
}

pub fn adagrad<'b>(node: &Node<'_, 'b>) -> Result<Vec<Value<'b>>> {
    let (decay, epsilon) = (node.attribute_or("decay_factor", 0f32)?, node.attribute_or("epsilon", 1e-6f32)?);
    update(node, |Step { rate, count, x, gradient, states: [squares] }| {
        let squares = squares + gradient * gradient;
        (x - rate / (count * decay + 1) * gradient / (squares.sqrt() + epsilon), [squares])
    })
}

pub fn adam<'b>(node: &Node<'_, 'b>) -> Result<Vec<Value<'b>>> {
    let (alpha, beta) = (node.attribute_or("alpha", 0.9f32)?, node.attribute_or("beta", 0.999f32)?);
    let (epsilon, decay) = (node.attribute_or("epsilon", 1e-6f32)?, node.attribute_or("norm_coefficient_post", 0f32)?);
    update(node, |Step { rate, count, x, gradient, states: [mean, squares] }| {
        let mean = mean * alpha + gradient * (1.0 - alpha);
        let squares = squares * beta + gradient * gradient * (1.0 - beta);
        let warmed = |factor: f32| 1.0 - node.builder.scalar(x.dtype(), factor).pow(count);
        let rate = count.gt(0).select(rate * warmed(beta).sqrt() / warmed(alpha), rate);
        ((x - rate * (mean / (squares.sqrt() + epsilon))) * (1.0 - decay), [mean, squares])
    })
}

pub fn momentum<'b>(node: &Node<'_, 'b>) -> Result<Vec<Value<'b>>> {
    let (alpha, beta) = (node.required::<f32>("alpha")?, node.required::<f32>("beta")?);
    let looks_ahead = node.choice("mode", &[("standard", false), ("nesterov", true)])?;
    update(node, |Step { rate, count, x, gradient, states: [velocity] }| {
        let velocity = velocity * alpha + count.gt(0).select(gradient * beta, gradient);
        (x - rate * if looks_ahead { gradient + velocity * alpha } else { velocity }, [velocity])
    })
}

/// The inputs are the rate, the count, all tensors, all gradients, and all states of each kind. The outputs are
/// all new tensors, and all new states of each kind.
fn update<'b, const STATES: usize>(
    node: &Node<'_, 'b>,
    rule: impl Fn(Step<'b, STATES>) -> (Value<'b>, [Value<'b>; STATES]),
) -> Result<Vec<Value<'b>>> {
    let (inputs, regularisation) = (node.all_inputs()?, node.attribute_or("norm_coefficient", 0f32)?);
    let tensors = inputs.len().saturating_sub(2) / (2 + STATES);
    ensure!(tensors > 0 && inputs.len() == 2 + tensors * (2 + STATES), "each tensor needs {} inputs", 2 + STATES);
    let mut results = vec![Vec::new(); 1 + STATES];
    for tensor in 0..tensors {
        let of_kind = |kind: usize| inputs[2 + kind * tensors + tensor];
        let (x, states) = (of_kind(0), std::array::from_fn(|state| of_kind(2 + state)));
        let [rate, count] = [inputs[0], inputs[1]].map(|scalar| single(scalar).cast(x.dtype()));
        let (x, states) = rule(Step { rate, count, x, gradient: x * regularisation + of_kind(1), states });
        results.iter_mut().zip([x].into_iter().chain(states)).for_each(|(kind, value)| kind.push(value));
    }
    Ok(results.concat())
}
