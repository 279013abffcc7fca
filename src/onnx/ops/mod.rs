//! The table of ONNX ops, and how each becomes basic ops.
//!
//! A new op is a row in the table of its domain, and a function in the file of its family. Where an op's
//! meaning changed between opsets, that function asks the node for its opset.

mod activation;
mod arithmetic;
mod attention;
mod control;
mod convolution;
mod einsum;
mod features;
mod gathering;
mod generator;
mod geometry;
mod gguf;
mod interpolation;
mod linear_attention;
mod loss;
mod microsoft;
mod normalization;
mod optimizer;
mod packing;
mod pooling;
mod product;
mod quantization;
mod random;
mod ranking;
mod recurrent;
mod reduction;
mod reshaping;
mod resize;
mod rotary;
mod sampling;
mod scan;
mod scattering;
mod selection;
mod sequence;
mod signal;
mod standard;
pub mod support;

use fuselift_ir::{BinaryOp, CompareOp, DType, ReduceOp, Result, UnaryOp, Value};

use super::node::Node;
use super::scope::Item;
use Translation::{Binary, Compare, Items, Many, One, Reduce, Unary, Variadic};

/// The domain of the standard's own ops, which a model may also write as the empty string.
pub const STANDARD: &str = "ai.onnx";
pub const MICROSOFT: &str = "com.microsoft";

/// An op's name, the first opset that has it, and its translation.
pub type Row = (&'static str, i64, Translation);

const MACHINE_LEARNING_OPS: &[Row] =
    &[("ArrayFeatureExtractor", 1, One(features::array_feature_extractor)), ("Binarizer", 1, One(features::binarizer))];

const TRAINING_OPS: &[Row] = &[
    ("Adagrad", 1, Many(optimizer::adagrad)),
    ("Adam", 1, Many(optimizer::adam)),
    ("Momentum", 1, Many(optimizer::momentum)),
];

pub const DOMAINS: &[(&str, &[Row])] = &[
    (STANDARD, standard::OPS),
    ("ai.onnx.ml", MACHINE_LEARNING_OPS),
    ("ai.onnx.preview", &[("FlexAttention", 1, One(attention::flex_attention))]),
    ("ai.onnx.preview.training", TRAINING_OPS),
    (MICROSOFT, microsoft::OPS),
];

pub fn find(domain: &str, op: &str, opset: i64) -> Option<Translation> {
    let (_, table) = DOMAINS.iter().find(|(name, _)| *name == domain)?;
    let &(_, since, translation) = &table[table.binary_search_by_key(&op, |&(name, ..)| name).ok()?];
    (since <= opset).then_some(translation)
}

#[derive(Clone, Copy)]
pub enum Translation {
    Unary(UnaryOp),
    Binary(BinaryOp),
    Compare(CompareOp),
    /// Combines any number of inputs, from the left.
    Variadic(BinaryOp),
    /// With the opset in which its axes became an input.
    Reduce(i64, reduction::Reducer),
    /// Any other op with one output.
    One(for<'b> fn(&Node<'_, 'b>) -> Result<Value<'b>>),
    /// An op with several outputs. It may leave out those at the end that the node does not have.
    Many(for<'b> fn(&Node<'_, 'b>) -> Result<Vec<Value<'b>>>),
    /// As [`Many`], for outputs that need not be tensors.
    Items(for<'b> fn(&Node<'_, 'b>) -> Result<Vec<Item<'b>>>),
}

impl Translation {
    pub fn apply<'b>(self, node: &Node<'_, 'b>) -> Result<Vec<Item<'b>>> {
        Ok(vec![Item::Tensor(match self {
            Unary(op) => node.input(0)?.unary(op),
            Binary(op) => node.input(0)?.binary(op, node.input(1)?),
            Compare(op) => node.input(0)?.compare(op, node.input(1)?),
            Variadic(op) => arithmetic::fold(&node.all_inputs()?, op),
            Reduce(since, reducer) => reduction::reduce(node, since, reducer)?,
            One(translate) => translate(node)?,
            Many(translate) => return Ok(translate(node)?.into_iter().map(Item::Tensor).collect()),
            Items(translate) => return translate(node),
        })])
    }
}

/// The dtype that an op of several steps computes in, so that half floats round only once.
fn working_dtype(dtype: DType) -> DType {
    if matches!(dtype, DType::F16 | DType::BF16) { DType::F32 } else { dtype }
}

fn widened<'b>(x: Value<'b>, function: impl FnOnce(Value<'b>) -> Result<Value<'b>>) -> Result<Value<'b>> {
    Ok(function(x.cast(working_dtype(x.dtype())))?.cast(x.dtype()))
}

/// The axes of `x` from `first` on.
fn axes_from(first: usize, x: Value<'_>) -> Vec<i64> {
    (first as i64..x.rank() as i64).collect()
}
