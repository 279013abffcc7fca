//! The ops that ONNX Runtime's optimisers and quantisers write. Each is taken apart, for the compiler to fuse anew.

mod attention;
mod blocks;
pub mod fused;
mod grouped_attention;
mod quantized;

use super::Translation::{Items, Many, One};
use super::{Row, activation, gathering, quantization, selection};

/// In alphabetical order.
pub const OPS: &[Row] = &[
    ("Attention", 1, Many(attention::projected)),
    ("BiasAdd", 1, One(|node| Ok(node.input(0)? + node.input(1)? + node.input(2)?))),
    ("BiasGelu", 1, One(|node| fused::biased(node, |x| x.gelu()))),
    ("BiasSplitGelu", 1, One(fused::bias_split_gelu)),
    ("DequantizeLinear", 1, One(quantization::dequantize_linear)),
    ("DynamicQuantizeLSTM", 1, Many(quantized::lstm)),
    ("DynamicQuantizeMatMul", 1, One(quantized::dynamic_quantize_matmul)),
    ("EmbedLayerNormalization", 1, Many(fused::embed_layer_norm)),
    ("FastGelu", 1, One(|node| fused::biased(node, |x| x.gelu_tanh()))),
    ("FusedConv", 1, One(fused::conv)),
    ("FusedGemm", 1, One(fused::gemm)),
    ("FusedMatMul", 1, One(fused::matmul)),
    ("GatherBlockQuantized", 1, One(blocks::gather)),
    ("GatherND", 1, One(gathering::gather_nd)),
    ("Gelu", 1, One(|node| Ok(node.input(0)?.gelu()))),
    ("GemmFastGelu", 1, One(fused::gemm_fast_gelu)),
    ("GroupNorm", 1, One(fused::group_norm)),
    ("GroupQueryAttention", 1, Many(grouped_attention::attention)),
    ("MatMulBnb4", 1, One(blocks::matmul_with_levels)),
    ("MatMulIntegerToFloat", 1, One(quantized::matmul_integer_to_float)),
    ("MatMulNBits", 1, One(blocks::matmul)),
    ("MultiHeadAttention", 1, Many(attention::multi_head)),
    ("QAttention", 1, Many(attention::quantized)),
    ("QEmbedLayerNormalization", 1, Many(quantized::embed_layer_norm)),
    ("QGemm", 1, One(quantized::gemm)),
    ("QLinearAdd", 1, One(|node| quantized::binary(node, 0, |a, b| a + b))),
    ("QLinearAveragePool", 1, One(quantized::average_pool)),
    ("QLinearConcat", 1, One(quantized::concat)),
    ("QLinearGlobalAveragePool", 1, One(quantized::global_average_pool)),
    ("QLinearLeakyRelu", 1, One(quantized::leaky_relu)),
    ("QLinearMul", 1, One(|node| quantized::binary(node, 0, |a, b| a * b))),
    ("QLinearSigmoid", 1, One(|node| quantized::unary(node, |x| Ok(x.sigmoid())))),
    ("QLinearSoftmax", 1, One(quantized::softmax)),
    ("QLinearWhere", 1, One(quantized::select)),
    ("QuantizeLinear", 1, Items(quantization::quantize_linear)),
    ("QuickGelu", 1, One(|node| activation::sigmoid_weighted(node, node.input(0)?, 1.702))),
    ("RotaryEmbedding", 1, One(grouped_attention::rotary_embedding)),
    ("SkipLayerNormalization", 1, Many(|node| fused::skip_norm(node, true))),
    ("SkipSimplifiedLayerNormalization", 1, Many(|node| fused::skip_norm(node, false))),
    ("TransposeMatMul", 1, One(fused::matmul)),
    ("Trilu", 1, One(selection::trilu)),
];
