//! The table of ONNX ops, and how each becomes basic ops.
//!
//! A new op is a row here and a function in the file of its family. Where an op's meaning changed
//! between opsets, that function asks the node for its opset.

mod activation;
mod arithmetic;
mod generator;
mod normalization;
mod reduction;
mod reshaping;
mod selection;

use fuselift_ir::{BinaryOp, CompareOp, DType, ReduceOp, Result, UnaryOp, Value};

use super::node::Node;
use super::scope::Item;
use Translation::{Binary, Compare, Items, Many, One, Reduce, Unary, Variadic};

/// The domain of the standard's own ops, which a model may also write as the empty string.
pub const STANDARD: &str = "ai.onnx";

/// An op's name, the first opset that has it, and its translation.
type Row = (&'static str, i64, Translation);

/// In alphabetical order. An op that is older than the oldest supported opset has a 1.
pub const STANDARD_OPS: &[Row] = &[
    ("Abs", 1, Unary(UnaryOp::Abs)),
    ("Acos", 1, Unary(UnaryOp::Acos)),
    ("Acosh", 9, Unary(UnaryOp::Acosh)),
    ("Add", 1, Binary(BinaryOp::Add)),
    ("And", 1, Binary(BinaryOp::And)),
    ("ArgMax", 1, One(|node| reduction::position(node, ReduceOp::ArgMax))),
    ("ArgMin", 1, One(|node| reduction::position(node, ReduceOp::ArgMin))),
    ("Asin", 1, Unary(UnaryOp::Asin)),
    ("Asinh", 9, Unary(UnaryOp::Asinh)),
    ("Atan", 1, Unary(UnaryOp::Atan)),
    ("Atanh", 9, Unary(UnaryOp::Atanh)),
    ("BatchNormalization", 1, Many(normalization::batch)),
    ("BitCast", 26, One(arithmetic::bit_cast)),
    ("BitShift", 11, One(arithmetic::bit_shift)),
    ("BitwiseAnd", 18, Binary(BinaryOp::And)),
    ("BitwiseNot", 18, Unary(UnaryOp::Not)),
    ("BitwiseOr", 18, Binary(BinaryOp::Or)),
    ("BitwiseXor", 18, Binary(BinaryOp::Xor)),
    ("Cast", 1, One(|node| arithmetic::cast(node, node.required("to")?))),
    ("CastLike", 15, One(|node| arithmetic::cast(node, node.input(1)?.dtype()))),
    ("Ceil", 1, Unary(UnaryOp::Ceil)),
    ("Celu", 12, One(activation::celu)),
    ("Clip", 1, One(arithmetic::clip)),
    ("Concat", 1, One(|node| Ok(node.builder.concat(&node.all_inputs()?, node.required("axis")?)))),
    ("Constant", 1, One(generator::constant)),
    ("ConstantOfShape", 9, One(generator::constant_of_shape)),
    ("Cos", 1, Unary(UnaryOp::Cos)),
    ("Cosh", 9, Unary(UnaryOp::Cosh)),
    ("DepthToSpace", 1, One(reshaping::depth_to_space)),
    ("Div", 1, Binary(BinaryOp::Div)),
    ("Dropout", 1, Many(activation::dropout)),
    ("Elu", 1, One(activation::elu)),
    ("Equal", 1, Compare(CompareOp::Eq)),
    ("Erf", 9, Unary(UnaryOp::Erf)),
    ("Exp", 1, Unary(UnaryOp::Exp)),
    ("Expand", 8, One(|node| Ok(node.input(0)?.broadcast_with(node.sizes(node.input(1)?)?)))),
    ("Expm1", 29, Unary(UnaryOp::Expm1)),
    ("EyeLike", 9, One(generator::eye_like)),
    ("Flatten", 1, One(reshaping::flatten)),
    ("Floor", 1, Unary(UnaryOp::Floor)),
    ("Gather", 1, One(|node| Ok(node.input(0)?.gather(node.input(1)?, node.attribute_or("axis", 0)?)))),
    ("GeGLU", 29, One(|node| activation::gated(node, activation::gelu))),
    ("Gelu", 20, One(|node| activation::gelu(node, node.input(0)?))),
    ("GlobalAveragePool", 1, One(|node| reduction::global_pool(node, ReduceOp::Mean))),
    ("GlobalMaxPool", 1, One(|node| reduction::global_pool(node, ReduceOp::Max))),
    ("Greater", 1, Compare(CompareOp::Gt)),
    ("GreaterOrEqual", 12, Compare(CompareOp::Ge)),
    ("GroupNormalization", 18, One(normalization::group)),
    ("HardSigmoid", 1, One(activation::hard_sigmoid)),
    ("HardSwish", 14, One(|node| Ok(node.input(0)?.hard_swish()))),
    ("Hardmax", 1, One(reduction::hardmax)),
    ("Identity", 1, Items(|node| Ok(vec![node.item(0)?]))),
    ("InstanceNormalization", 1, One(normalization::instance)),
    ("IsInf", 10, One(arithmetic::is_inf)),
    ("IsNaN", 9, Unary(UnaryOp::IsNan)),
    ("LayerNormalization", 17, Many(normalization::layer)),
    ("LeakyRelu", 1, One(activation::leaky_relu)),
    ("Less", 1, Compare(CompareOp::Lt)),
    ("LessOrEqual", 12, Compare(CompareOp::Le)),
    ("Log", 1, Unary(UnaryOp::Log)),
    ("Log1p", 29, Unary(UnaryOp::Log1p)),
    ("LogSoftmax", 1, One(|node| Ok(node.input(0)?.log_softmax(&reduction::softmax_axes(node)?)))),
    ("LpNormalization", 1, One(normalization::lp)),
    ("Max", 1, Variadic(BinaryOp::Max)),
    ("Mean", 1, One(arithmetic::mean)),
    ("MeanVarianceNormalization", 9, One(normalization::mean_variance)),
    ("Min", 1, Variadic(BinaryOp::Min)),
    ("Mish", 18, One(|node| widened(node.input(0)?, |x| Ok(x * x.softplus().tanh())))),
    ("Mod", 10, One(arithmetic::modulo)),
    ("Mul", 1, Binary(BinaryOp::Mul)),
    ("Neg", 1, Unary(UnaryOp::Neg)),
    ("Not", 1, Unary(UnaryOp::Not)),
    ("OneHot", 9, One(generator::one_hot)),
    ("Or", 1, Binary(BinaryOp::Or)),
    ("PRelu", 1, One(activation::prelu)),
    ("Pad", 1, One(selection::pad)),
    ("Pow", 1, One(arithmetic::pow)),
    ("RMSNormalization", 23, One(normalization::root_mean_square)),
    ("Range", 11, One(generator::range)),
    ("Reciprocal", 1, One(|node| Ok(1.0 / node.input(0)?))),
    ("ReduceL1", 1, Reduce(18, |x, axes, keep| x.abs().sum(axes, keep))),
    ("ReduceL2", 1, Reduce(18, reduction::l2)),
    ("ReduceLogSum", 1, Reduce(18, reduction::log_sum)),
    ("ReduceLogSumExp", 1, Reduce(18, reduction::log_sum_exp)),
    ("ReduceMax", 1, Reduce(18, |x, axes, keep| x.reduce_max(axes, keep))),
    ("ReduceMean", 1, Reduce(18, reduction::mean)),
    ("ReduceMin", 1, Reduce(18, |x, axes, keep| x.reduce_min(axes, keep))),
    ("ReduceProd", 1, Reduce(18, |x, axes, keep| x.prod(axes, keep))),
    ("ReduceSum", 1, Reduce(13, |x, axes, keep| x.sum(axes, keep))),
    ("ReduceSumSquare", 1, Reduce(18, reduction::sum_square)),
    ("Relu", 1, One(|node| Ok(node.input(0)?.relu()))),
    ("Reshape", 1, One(reshaping::reshape)),
    ("Round", 11, Unary(UnaryOp::Round)),
    ("Selu", 1, One(activation::selu)),
    ("Shape", 1, One(generator::shape)),
    ("Shrink", 9, One(activation::shrink)),
    ("Sigmoid", 1, Unary(UnaryOp::Sigmoid)),
    ("Sign", 9, Unary(UnaryOp::Sign)),
    ("Sin", 1, Unary(UnaryOp::Sin)),
    ("Sinh", 9, Unary(UnaryOp::Sinh)),
    ("Size", 1, One(|node| Ok(node.builder.size(node.input(0)?.ty().elements())))),
    ("Slice", 1, One(selection::slice)),
    ("Softmax", 1, One(|node| Ok(node.input(0)?.softmax(&reduction::softmax_axes(node)?)))),
    ("Softplus", 1, One(|node| Ok(node.input(0)?.softplus()))),
    ("Softsign", 1, One(|node| widened(node.input(0)?, |x| Ok(x / (x.abs() + 1))))),
    ("SpaceToDepth", 1, One(reshaping::space_to_depth)),
    ("Split", 1, Many(selection::split)),
    ("Sqrt", 1, Unary(UnaryOp::Sqrt)),
    ("Squeeze", 1, One(reshaping::squeeze)),
    ("Sub", 1, Binary(BinaryOp::Sub)),
    ("Sum", 1, Variadic(BinaryOp::Add)),
    ("SwiGLU", 28, One(|node| activation::gated(node, activation::swish))),
    ("Swish", 24, One(|node| activation::swish(node, node.input(0)?))),
    ("Tan", 1, Unary(UnaryOp::Tan)),
    ("Tanh", 1, Unary(UnaryOp::Tanh)),
    ("ThresholdedRelu", 10, One(activation::thresholded_relu)),
    ("Tile", 1, One(reshaping::tile)),
    ("Transpose", 1, One(reshaping::transpose)),
    ("Trilu", 14, One(selection::trilu)),
    ("Unsqueeze", 1, One(reshaping::unsqueeze)),
    ("Where", 9, One(|node| Ok(node.input(0)?.select(node.input(1)?, node.input(2)?)))),
    ("Xor", 1, Binary(BinaryOp::Xor)),
];

pub fn find(domain: &str, op: &str, opset: i64) -> Option<Translation> {
    let table = if domain == STANDARD { STANDARD_OPS } else { return None };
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
