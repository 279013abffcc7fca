//! The table of ONNX ops, and how each becomes basic ops.
//!
//! A new op is a row here and a function in the file of its family. Where an op's meaning changed
//! between opsets, that function asks the node for its opset.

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
mod loss;
mod microsoft;
mod normalization;
mod optimizer;
mod packing;
mod pooling;
mod product;
mod quantization;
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
mod support;

use fuselift_ir::{BinaryOp, CompareOp, DType, ReduceOp, Result, UnaryOp, Value};

use super::node::Node;
use super::scope::Item;
use Translation::{Binary, Compare, Items, Many, One, Reduce, Unary, Variadic};

/// The domain of the standard's own ops, which a model may also write as the empty string.
pub const STANDARD: &str = "ai.onnx";

/// An op's name, the first opset that has it, and its translation.
pub type Row = (&'static str, i64, Translation);

/// In alphabetical order. An op that is older than the oldest supported opset has a 1.
const STANDARD_OPS: &[Row] = &[
    ("Abs", 1, Unary(UnaryOp::Abs)),
    ("Acos", 1, Unary(UnaryOp::Acos)),
    ("Acosh", 9, Unary(UnaryOp::Acosh)),
    ("Add", 1, Binary(BinaryOp::Add)),
    ("AffineGrid", 20, One(sampling::affine_grid)),
    ("And", 1, Binary(BinaryOp::And)),
    ("ArgMax", 1, One(|node| reduction::position(node, ReduceOp::ArgMax))),
    ("ArgMin", 1, One(|node| reduction::position(node, ReduceOp::ArgMin))),
    ("Asin", 1, Unary(UnaryOp::Asin)),
    ("Asinh", 9, Unary(UnaryOp::Asinh)),
    ("Atan", 1, Unary(UnaryOp::Atan)),
    ("Atanh", 9, Unary(UnaryOp::Atanh)),
    ("Attention", 23, Many(attention::attention)),
    ("AveragePool", 1, One(|node| pooling::average(node, node.input(0)?))),
    ("BatchNormalization", 1, Many(normalization::batch)),
    ("BitCast", 26, One(arithmetic::bit_cast)),
    ("BitShift", 11, One(arithmetic::bit_shift)),
    ("BitwiseAnd", 18, Binary(BinaryOp::And)),
    ("BitwiseNot", 18, Unary(UnaryOp::Not)),
    ("BitwiseOr", 18, Binary(BinaryOp::Or)),
    ("BitwiseXor", 18, Binary(BinaryOp::Xor)),
    ("BlackmanWindow", 17, One(|node| signal::cosine_window(node, &[0.42, -0.5, 0.08]))),
    ("Cast", 1, One(|node| arithmetic::cast(node, node.required("to")?))),
    ("CastLike", 15, One(|node| arithmetic::cast(node, node.input(1)?.dtype()))),
    ("CausalConvWithState", 27, Many(convolution::causal_with_state)),
    ("Ceil", 1, Unary(UnaryOp::Ceil)),
    ("Celu", 12, One(activation::celu)),
    ("CenterCropPad", 18, One(selection::center_crop_pad)),
    ("Clip", 1, One(arithmetic::clip)),
    ("Col2Im", 18, One(scattering::columns_to_image)),
    ("Compress", 9, One(ranking::compress)),
    ("Concat", 1, One(|node| Ok(node.builder.concat(&node.all_inputs()?, node.required("axis")?)))),
    ("ConcatFromSequence", 11, One(sequence::concat)),
    ("Constant", 1, One(generator::constant)),
    ("ConstantOfShape", 9, One(generator::constant_of_shape)),
    ("Conv", 1, One(convolution::conv)),
    ("ConvInteger", 10, One(quantization::conv_integer)),
    ("ConvTranspose", 1, One(convolution::transposed)),
    ("Cos", 1, Unary(UnaryOp::Cos)),
    ("Cosh", 9, Unary(UnaryOp::Cosh)),
    ("CumProd", 26, One(|node| scattering::cumulative(node, BinaryOp::Mul))),
    ("CumSum", 11, One(|node| scattering::cumulative(node, BinaryOp::Add))),
    ("DFT", 17, One(signal::dft)),
    ("DeformConv", 19, One(convolution::deformable)),
    ("DepthToSpace", 1, One(reshaping::depth_to_space)),
    ("DequantizeLinear", 10, One(quantization::dequantize_linear)),
    ("DequantizePacked", 29, One(gguf::dequantize_packed)),
    ("Det", 11, One(product::determinant)),
    ("Div", 1, Binary(BinaryOp::Div)),
    ("Dropout", 1, Many(activation::dropout)),
    ("DynamicQuantizeLinear", 11, Many(|node| Ok(quantization::quantize_dynamically(node.input(0)?).into()))),
    ("Einsum", 12, One(einsum::einsum)),
    ("Elu", 1, One(activation::elu)),
    ("Equal", 1, Compare(CompareOp::Eq)),
    ("Erf", 9, Unary(UnaryOp::Erf)),
    ("Exp", 1, Unary(UnaryOp::Exp)),
    ("Expand", 8, One(|node| Ok(node.input(0)?.broadcast_with(node.sizes(node.input(1)?)?)))),
    ("Expm1", 29, Unary(UnaryOp::Expm1)),
    ("EyeLike", 9, One(generator::eye_like)),
    ("Flatten", 1, One(reshaping::flatten)),
    ("Floor", 1, Unary(UnaryOp::Floor)),
    ("GRU", 1, Many(|node| recurrent::layer(node, recurrent::Cell::Gru))),
    ("Gather", 1, One(|node| Ok(node.input(0)?.gather(node.input(1)?, node.attribute_or("axis", 0)?)))),
    ("GatherElements", 11, One(gathering::gather_elements)),
    ("GatherND", 11, One(gathering::gather_nd)),
    ("GeGLU", 29, One(|node| activation::gated(node, activation::gelu))),
    ("Gelu", 20, One(|node| activation::gelu(node, node.input(0)?))),
    ("Gemm", 1, One(product::gemm)),
    ("GlobalAveragePool", 1, One(|node| reduction::global_pool(node, ReduceOp::Mean))),
    ("GlobalLpPool", 1, One(pooling::global_lp)),
    ("GlobalMaxPool", 1, One(|node| reduction::global_pool(node, ReduceOp::Max))),
    ("Greater", 1, Compare(CompareOp::Gt)),
    ("GreaterOrEqual", 12, Compare(CompareOp::Ge)),
    ("GridSample", 16, One(sampling::grid_sample)),
    ("GroupNormalization", 18, One(normalization::group)),
    ("GroupedMatMul", 29, One(product::grouped_matmul)),
    ("HammingWindow", 17, One(signal::hamming_window)),
    ("HannWindow", 17, One(|node| signal::cosine_window(node, &[0.5, -0.5]))),
    ("HardSigmoid", 1, One(activation::hard_sigmoid)),
    ("HardSwish", 14, One(|node| Ok(node.input(0)?.hard_swish()))),
    ("Hardmax", 1, One(reduction::hardmax)),
    ("Identity", 1, Items(|node| Ok(vec![node.item(0)?]))),
    ("If", 1, Items(control::branch)),
    ("InstanceNormalization", 1, One(normalization::instance)),
    ("IsInf", 10, One(arithmetic::is_inf)),
    ("IsNaN", 9, Unary(UnaryOp::IsNan)),
    ("LRN", 1, One(pooling::local_response)),
    ("LSTM", 1, Many(|node| recurrent::layer(node, recurrent::Cell::Lstm))),
    ("LayerNormalization", 1, Many(normalization::layer)),
    ("LeakyRelu", 1, One(activation::leaky_relu)),
    ("Less", 1, Compare(CompareOp::Lt)),
    ("LessOrEqual", 12, Compare(CompareOp::Le)),
    ("Log", 1, Unary(UnaryOp::Log)),
    ("Log1p", 29, Unary(UnaryOp::Log1p)),
    ("LogCumSumExp", 29, One(scattering::log_cumulative_sum_exp)),
    ("LogSoftmax", 1, One(|node| Ok(node.input(0)?.log_softmax(&reduction::softmax_axes(node)?)))),
    ("Loop", 1, Items(control::repeat)),
    ("LpNormalization", 1, One(normalization::lp)),
    ("LpPool", 1, One(pooling::lp)),
    ("MatMul", 1, One(|node| Ok(node.input(0)?.matmul(node.input(1)?)))),
    ("MatMulInteger", 10, One(quantization::matmul_integer)),
    ("Max", 1, Variadic(BinaryOp::Max)),
    ("MaxPool", 1, Many(pooling::max)),
    ("MaxUnpool", 9, One(scattering::max_unpool)),
    ("Mean", 1, One(arithmetic::mean)),
    ("MeanVarianceNormalization", 9, One(normalization::mean_variance)),
    ("MelWeightMatrix", 17, One(signal::mel_weight_matrix)),
    ("Min", 1, Variadic(BinaryOp::Min)),
    ("Mish", 18, One(|node| widened(node.input(0)?, |x| Ok(x * x.softplus().tanh())))),
    ("Mod", 10, One(arithmetic::modulo)),
    ("Mul", 1, Binary(BinaryOp::Mul)),
    ("Neg", 1, Unary(UnaryOp::Neg)),
    ("NegativeLogLikelihoodLoss", 12, One(|node| loss::negative_log_likelihood(node, node.input(0)?))),
    ("NonMaxSuppression", 10, One(ranking::suppress_non_maxima)),
    ("NonZero", 9, One(ranking::nonzero)),
    ("Not", 1, Unary(UnaryOp::Not)),
    ("OneHot", 9, One(generator::one_hot)),
    ("Optional", 15, Items(sequence::optional)),
    ("OptionalGetElement", 15, Items(sequence::element)),
    ("OptionalHasElement", 15, One(sequence::has_element)),
    ("Or", 1, Binary(BinaryOp::Or)),
    ("PRelu", 1, One(activation::prelu)),
    ("Pack", 29, One(packing::pack)),
    ("Pad", 1, One(selection::pad)),
    ("Pow", 1, One(arithmetic::pow)),
    ("QLinearConv", 10, One(quantization::qlinear_conv)),
    ("QLinearMatMul", 10, One(quantization::qlinear_matmul)),
    ("QuantizeLinear", 10, Items(quantization::quantize_linear)),
    ("RMSNormalization", 23, One(normalization::root_mean_square)),
    ("RNN", 1, Many(|node| recurrent::layer(node, recurrent::Cell::Plain))),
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
    ("Resize", 10, One(resize::resize)),
    ("ReverseSequence", 10, One(gathering::reverse_sequence)),
    ("RoiAlign", 10, One(sampling::roi_align)),
    ("RotaryEmbedding", 23, One(rotary::rotary_embedding)),
    ("Round", 11, Unary(UnaryOp::Round)),
    ("STFT", 17, One(signal::stft)),
    ("Scan", 8, Many(scan::scan)),
    ("Scatter", 9, One(scattering::elements)),
    ("ScatterElements", 11, One(scattering::elements)),
    ("ScatterND", 11, One(scattering::slices)),
    ("Selu", 1, One(activation::selu)),
    ("SequenceAt", 11, One(sequence::at)),
    ("SequenceConstruct", 11, Items(sequence::construct)),
    ("SequenceEmpty", 11, Items(sequence::empty)),
    ("SequenceErase", 11, Items(sequence::erase)),
    ("SequenceInsert", 11, Items(sequence::insert)),
    ("SequenceLength", 11, One(sequence::length)),
    ("SequenceMap", 17, Items(sequence::map)),
    ("Shape", 1, One(generator::shape)),
    ("Shrink", 9, One(activation::shrink)),
    ("Sigmoid", 1, Unary(UnaryOp::Sigmoid)),
    ("Sign", 9, Unary(UnaryOp::Sign)),
    ("SimplifiedLayerNormalization", 1, Many(microsoft::fused::simplified_layer_norm)),
    ("Sin", 1, Unary(UnaryOp::Sin)),
    ("Sinh", 9, Unary(UnaryOp::Sinh)),
    ("Size", 1, One(|node| Ok(node.builder.size(node.input(0)?.ty().elements())))),
    ("Slice", 1, One(selection::slice)),
    ("Softmax", 1, One(|node| Ok(node.input(0)?.softmax(&reduction::softmax_axes(node)?)))),
    ("SoftmaxCrossEntropyLoss", 12, Many(loss::softmax_cross_entropy)),
    ("Softplus", 1, One(|node| Ok(node.input(0)?.softplus()))),
    ("Softsign", 1, One(|node| widened(node.input(0)?, |x| Ok(x / (x.abs() + 1))))),
    ("SpaceToDepth", 1, One(reshaping::space_to_depth)),
    ("Split", 1, Many(selection::split)),
    ("SplitToSequence", 11, Items(sequence::split)),
    ("Sqrt", 1, Unary(UnaryOp::Sqrt)),
    ("Squeeze", 1, One(reshaping::squeeze)),
    ("Sub", 1, Binary(BinaryOp::Sub)),
    ("Sum", 1, Variadic(BinaryOp::Add)),
    ("SwiGLU", 28, One(|node| activation::gated(node, activation::swish))),
    ("Swish", 24, One(|node| activation::swish(node, node.input(0)?))),
    ("Tan", 1, Unary(UnaryOp::Tan)),
    ("Tanh", 1, Unary(UnaryOp::Tanh)),
    ("TensorScatter", 24, One(scattering::cache)),
    ("TfIdfVectorizer", 9, One(features::tf_idf)),
    ("ThresholdedRelu", 10, One(activation::thresholded_relu)),
    ("Tile", 1, One(reshaping::tile)),
    ("TopK", 1, Many(ranking::top_k)),
    ("Transpose", 1, One(reshaping::transpose)),
    ("Trilu", 14, One(selection::trilu)),
    ("Unique", 11, Many(ranking::unique)),
    ("Unpack", 29, One(packing::unpack)),
    ("Unsqueeze", 1, One(reshaping::unsqueeze)),
    ("Upsample", 1, One(resize::upsample)),
    ("Where", 9, One(|node| Ok(node.input(0)?.select(node.input(1)?, node.input(2)?)))),
    ("Xor", 1, Binary(BinaryOp::Xor)),
];

const MACHINE_LEARNING_OPS: &[Row] =
    &[("ArrayFeatureExtractor", 1, One(features::array_feature_extractor)), ("Binarizer", 1, One(features::binarizer))];

const TRAINING_OPS: &[Row] = &[
    ("Adagrad", 1, Many(optimizer::adagrad)),
    ("Adam", 1, Many(optimizer::adam)),
    ("Momentum", 1, Many(optimizer::momentum)),
];

pub const DOMAINS: &[(&str, &[Row])] = &[
    (STANDARD, STANDARD_OPS),
    ("ai.onnx.ml", MACHINE_LEARNING_OPS),
    ("ai.onnx.preview", &[("FlexAttention", 1, One(attention::flex_attention))]),
    ("ai.onnx.preview.training", TRAINING_OPS),
    (microsoft::DOMAIN, microsoft::OPS),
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
