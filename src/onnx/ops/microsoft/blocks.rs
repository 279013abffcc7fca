//! Weights of a few bits with a scale for each block. The constants stay packed.

use fuselift_ir::{DType, Dim, Result, Value};

use super::fused::plus;
use crate::onnx::narrow::unpack;
use crate::onnx::node::{Node, resolve_axis};
use crate::onnx::ops::quantization::{Layout, codes, dequantize};
use crate::onnx::ops::support::{followed_by, repeat_each, size_of, take, vector, widen};

/// What the codes of bitsandbytes's FP4 stand for, in twelfths. The highest bit is the sign.
const FP4_TWELFTHS: [f32; 8] = [0.0, 0.0625, 8.0, 12.0, 4.0, 6.0, 2.0, 3.0];
/// And those of NF4: quantiles of the normal distribution (Dettmers et al., "QLoRA", 2023).
#[rustfmt::skip]
const NF4: [f32; 16] = [
    -1.0, -0.696_192_8, -0.525_073_05, -0.394_917_5, -0.284_441_38, -0.184_773_43, -0.091_050_036, 0.0,
    0.079_580_3, 0.160_930_2, 0.246_112_3, 0.337_915_24, 0.440_709_83, 0.562_617, 0.722_956_84, 1.0,
];

pub fn matmul<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    node.refuse_flags(&["weight_prepacked"])?;
    // It allows a lower precision, and demands none.
    node.ignore("accuracy_level");
    let (x, bits) = (node.input(0)?, bits(node)?);
    let (depth, columns, block) = (node.count("K", None)?, node.count("N", None)?, node.count("block_size", None)?);
    let blocks = depth.ceil_div(&block);
    let bytes_of = |count: &Dim| (count * i32::from(bits)).ceil_div(&8.into());
    let codes = unpack(bytes(node.input(1)?)?.reshape([&columns, &blocks, &bytes_of(&block)]), bits);
    let scales = node.input(2)?.reshape([&columns, &blocks]);
    let zero_points = match node.optional_input(3) {
        Some(packed) if packed.dtype() == DType::U8 => {
            take(unpack(packed.reshape([&columns, &bytes_of(&blocks)]), bits), 1, 0, &blocks)
        }
        Some(floats) => floats.reshape([&columns, &blocks]),
        None => node.builder.scalar(DType::U8, 1 << (bits - 1)).broadcast_to([&columns, &blocks]),
    };
    let rows = |x: Value<'b>| take(x.reshape([&columns, &(&blocks * &block)]), 1, 0, &depth);
    let weights = match node.optional_input(4) {
        Some(groups) => {
            let groups = take(groups, 0, 0, &depth);
            dequantize(rows(codes), scales.gather(groups, 1), Some(zero_points.gather(groups, 1)))
        }
        None => rows(dequantize(codes, followed_by(scales, 1), Some(followed_by(zero_points, 1)))),
    };
    Ok(plus(widen(x).matmul(weights.transpose(&[1, 0])), node.optional_input(5)).cast(x.dtype()))
}

/// Each code picks one of 16 levels. A byte has its first code in the high half, and blocks run across rows.
pub fn matmul_with_levels<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    node.ignore("training_mode");
    let (x, depth, columns) = (node.input(0)?, node.count("K", None)?, node.count("N", None)?);
    let levels = match node.required::<i64>("quant_type")? {
        0 => [12.0, -12.0].map(|unit| FP4_TWELFTHS.map(|level| level / unit)).concat(),
        1 => NF4.to_vec(),
        other => return Err(unsupported!("the quant_type {other} is not supported")),
    };
    let pairs = followed_by(bytes(node.input(1)?)?, 1);
    let codes = node.builder.concat(&[pairs >> 4, pairs & 15], -1).reshape([pairs.ty().elements() * 2]);
    let scales = repeat_each(node.input(2)?.cast(DType::F32), 0, &node.count("block_size", None)?);
    let [codes, scales] = [codes, scales].map(|all| take(all, 0, 0, &depth * &columns));
    let weights = vector(node.builder, &levels)?.gather(codes, 0) * scales;
    if !node.attribute_or("transB", true)? {
        return Err(unsupported!("weights that are not transposed are not supported"));
    }
    Ok(widen(x).matmul(weights.reshape([columns, depth]).transpose(&[1, 0])).cast(x.dtype()))
}

/// The rows are gathered first, and only those are dequantised. An index out of range gives zeros.
pub fn gather<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (data, narrow) = codes(node, 0)?.ok_or_else(|| invalid!("input 0 is missing"))?;
    let (indices, scales, bits) = (node.input(1)?.cast(DType::I64), node.input(2)?, bits(node)?);
    let layout =
        Layout { axis: node.attribute_or("quantize_axis", 1)?, block_size: node.attribute_or("block_size", 128)? };
    ensure!(layout.block_size > 0, "the block_size must be positive");
    let zero_points = codes(node, 3)?.map(|(zero_points, _)| zero_points);
    let (data, zero_points) = match (narrow, zero_points) {
        (Some(_), _) => (data, zero_points),
        (None, Some(packed)) => {
            let zero_points =
                take(unpack(bytes(packed)?, bits), scales.rank().saturating_sub(1), 0, size_of(scales, -1)?);
            (unpack(bytes(data)?, bits), Some(zero_points))
        }
        (None, None) => (unpack(bytes(data)?, bits), Some(node.builder.scalar(DType::U8, 1 << (bits - 1)))),
    };

    let axis = resolve_axis(node.attribute_or("gather_axis", 0)?, data)?;
    let limit = node.builder.size(size_of(data, axis as i64)?);
    let is_valid = indices.ge(-limit) & indices.lt(limit);
    let indices = is_valid.select(indices, 0);
    let gathered = |x: Value<'b>| x.broadcast_to(data.shape()).gather(indices, axis as i64);
    let zero_points = zero_points.map(|zero_points| layout.spread(zero_points, data)).transpose()?;
    let y = dequantize(gathered(data), gathered(layout.spread(scales, data)?), zero_points.map(gathered));
    Ok(followed_by(is_valid, data.shape().len().saturating_sub(axis + 1)).select(y, 0).cast(scales.dtype()))
}

fn bits(node: &Node<'_, '_>) -> Result<u8> {
    match node.attribute_or("bits", 4i64)? {
        bits @ (2 | 4 | 8) => Ok(bits as u8),
        bits => Err(unsupported!("{bits} bits are not supported, only 2, 4 and 8")),
    }
}

fn bytes(packed: Value<'_>) -> Result<Value<'_>> {
    ensure!(packed.dtype() == DType::U8, "packed weights must be u8, not {}", packed.dtype());
    Ok(packed)
}
