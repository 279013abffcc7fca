//! The losses for classification.

use fuselift_ir::{DType, Result, Value};

use super::support::widen;
use crate::onnx::node::Node;

#[derive(Clone, Copy)]
enum Reduction {
    Mean,
    Sum,
    None,
}

pub fn softmax_cross_entropy<'b>(node: &Node<'_, 'b>) -> Result<Vec<Value<'b>>> {
    let scores = node.input(0)?;
    let logarithms = widen(scores).log_softmax(&[1]);
    Ok(vec![negative_log_likelihood(node, logarithms)?.cast(scores.dtype()), logarithms.cast(scores.dtype())])
}

/// The classes run along axis 1 of `logarithms`.
pub fn negative_log_likelihood<'b>(node: &Node<'_, 'b>, logarithms: Value<'b>) -> Result<Value<'b>> {
    let (x, targets) = (widen(logarithms), node.input(1)?.cast(DType::I64));
    ensure!(x.rank() >= 2, "{} must have a batch axis and a class axis", x.ty());
    let is_ignored = match node.attribute::<i64>("ignore_index")? {
        Some(ignored) => targets.eq(ignored),
        None => node.builder.scalar(DType::Bool, false).broadcast_to(targets.shape()),
    };
    let classes = is_ignored.select(0, targets);
    let one = node.builder.scalar(x.dtype(), 1);
    let weights = is_ignored.select(0, node.optional_input(2).map_or(one, |weights| widen(weights).gather(classes, 0)));
    let chosen = x.take_along_axis(classes.expand_dims(&[1]), 1).squeeze(&[1]);
    let losses = is_ignored.select(0, -chosen * weights);

    let total = |x: Value<'b>| x.sum(&x.axes(), false);
    let reductions = [("mean", Reduction::Mean), ("sum", Reduction::Sum), ("none", Reduction::None)];
    let loss = match node.choice("reduction", &reductions)? {
        Reduction::Mean => total(losses) / total(weights),
        Reduction::Sum => total(losses),
        Reduction::None => losses,
    };
    Ok(loss.cast(logarithms.dtype()))
}
