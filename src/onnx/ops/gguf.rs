//! DequantizePacked: the block formats of GGUF files, apart from those with large codebooks.

use fuselift_ir::{DType, Dim, Result, Value};

use super::support::{dims, divide, repeat_each, take, vector};
use crate::onnx::node::Node;

/// The elements of a block, its bytes, and how they are decoded to f32.
type Format = (usize, usize, for<'b> fn(Blocks<'b>) -> Result<Value<'b>>);

const FORMATS: &[(&str, Format)] = &[
    ("gguf:q4_0", (32, 18, |b| Ok(b.half(0) * (float(b.fields(2, 16, 4, 16)) - 8)))),
    ("gguf:q4_1", (32, 20, |b| Ok(b.half(0) * float(b.fields(4, 16, 4, 16)) + b.half(2)))),
    ("gguf:q5_0", (32, 22, |b| Ok(b.half(0) * (float(b.fields(6, 16, 4, 16) | b.fields(2, 4, 1, 1) << 4) - 16)))),
    ("gguf:q5_1", (32, 24, |b| Ok(b.half(0) * float(b.fields(8, 16, 4, 16) | b.fields(4, 4, 1, 1) << 4) + b.half(2)))),
    ("gguf:q8_0", (32, 34, |b| Ok(b.half(0) * b.signed(2, 32)))),
    ("gguf:q8_1", (32, 36, |b| Ok(b.half(0) * b.signed(4, 32)))),
    ("gguf:q2_k", (256, 84, q2_k)),
    ("gguf:q3_k", (256, 110, q3_k)),
    ("gguf:q4_k", (256, 144, |b| with_six_bit_scales(b, b.fields(16, 128, 4, 32)))),
    ("gguf:q5_k", (256, 176, |b| with_six_bit_scales(b, b.fields(48, 128, 4, 32) | b.fields(16, 32, 1, 32) << 4))),
    ("gguf:q6_k", (256, 210, q6_k)),
    ("gguf:iq4_nl", (32, 18, |b| Ok(b.half(0) * look_up(&NON_LINEAR_LEVELS, b.fields(2, 16, 4, 16))?))),
    ("gguf:iq4_xs", (256, 136, iq4_xs)),
    ("gguf:tq2_0", (256, 66, |b| Ok(b.half(64) * (float(b.fields(0, 64, 2, 32)) - 1)))),
    ("gguf:q2_0", (64, 18, |b| Ok(b.half(0) * (float(b.fields(2, 16, 2, 1)) - 1)))),
    ("gguf:q1_0", (128, 18, |b| Ok(b.fields(2, 16, 1, 1).eq(0).select(-b.half(0), b.half(0))))),
    ("gguf:mxfp4", (32, 17, mxfp4)),
];

/// What the codes of the IQ4 formats stand for.
const NON_LINEAR_LEVELS: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
/// Twice the value of each float with 2 bits of exponent and 1 of mantissa.
const DOUBLED_FP4: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];

pub fn dequantize_packed<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (x, shape) = (node.input(0)?, node.required::<&[i64]>("shape")?);
    ensure!(x.dtype() == DType::U8, "the payload must be u8, not {}", x.dtype());
    node.required::<&str>("format")?;
    let (elements, bytes, decode) = node.choice("format", FORMATS)?;
    let (&last, front) = shape.split_last().ok_or_else(|| invalid!("the shape must have an axis"))?;
    let count =
        divide(node.builder, &last.into(), &elements.into(), "the last size") * front.iter().copied().product::<Dim>();
    let decoded = decode(Blocks(x.reshape([count, bytes.into()])))?;
    Ok(decoded.reshape(shape.iter().copied()).cast(node.attribute_or("output_dtype", DType::F32)?))
}

/// The bytes, with a row for each block. Whatever is read from them keeps those rows.
#[derive(Clone, Copy)]
struct Blocks<'b>(Value<'b>);

impl<'b> Blocks<'b> {
    fn bytes(self, offset: usize, length: usize) -> Value<'b> {
        take(self.0, 1, offset, length)
    }

    fn half(self, offset: usize) -> Value<'b> {
        let [low, high] = [offset, offset + 1].map(|at| self.bytes(at, 1).cast(DType::U16));
        float((low | high << 8).bitcast(DType::F16))
    }

    fn signed(self, offset: usize, length: usize) -> Value<'b> {
        float(self.bytes(offset, length).bitcast(DType::I8))
    }

    /// Splits bytes into fields of `bits`. Each `run` of bytes gives all its lowest fields, then the next ones.
    fn fields(self, offset: usize, length: usize, bits: usize, run: usize) -> Value<'b> {
        let Ok([blocks, _]) = dims(self.0) else { return self.0 };
        let runs = self.bytes(offset, length).reshape([blocks.clone(), (length / run).into(), Dim::ONE, run.into()]);
        let shifts = (self.0.builder().iota(8 / bits) * bits as u8).cast(DType::U8).expand_dims(&[1]);
        ((runs >> shifts) & ((1 << bits) - 1)).reshape([blocks, (length * 8 / bits).into()])
    }
}

fn float(x: Value<'_>) -> Value<'_> {
    x.cast(DType::F32)
}

/// A scale for each element, from one for each `length` of them.
fn each(scales: Value<'_>, length: usize) -> Value<'_> {
    repeat_each(scales, 1, &length.into())
}

fn look_up<'b>(levels: &[i8], codes: Value<'b>) -> Result<Value<'b>> {
    Ok(float(vector(codes.builder(), levels)?.gather(codes, 0)))
}

fn q2_k(b: Blocks<'_>) -> Result<Value<'_>> {
    let (scales, offsets) = (b.half(80) * float(b.bytes(0, 16) & 15), b.half(82) * float(b.bytes(0, 16) >> 4));
    Ok(each(scales, 16) * float(b.fields(16, 64, 2, 32)) - each(offsets, 16))
}

fn q3_k(b: Blocks<'_>) -> Result<Value<'_>> {
    let scales = b.half(108) * (float(b.fields(96, 8, 4, 8) | b.fields(104, 4, 2, 4) << 4) - 32);
    Ok(each(scales, 16) * (float(b.fields(32, 64, 2, 32) | b.fields(0, 32, 1, 32) << 2) - 4))
}

/// Twelve bytes hold eight scales and eight offsets. The last four of each have their top bits above the first four.
fn with_six_bit_scales<'b>(b: Blocks<'b>, codes: Value<'b>) -> Result<Value<'b>> {
    let eight =
        |first: Value<'b>, low: Value<'b>| float(b.0.builder().concat(&[first & 63, low | (first >> 6) << 4], 1));
    let scales = b.half(0) * eight(b.bytes(4, 4), b.bytes(12, 4) & 15);
    let offsets = b.half(2) * eight(b.bytes(8, 4), b.bytes(12, 4) >> 4);
    Ok(each(scales, 32) * float(codes) - each(offsets, 32))
}

fn q6_k(b: Blocks<'_>) -> Result<Value<'_>> {
    let codes = b.fields(0, 128, 4, 64) | b.fields(128, 64, 2, 32) << 4;
    Ok(each(b.half(208) * b.signed(192, 16), 16) * (float(codes) - 32))
}

fn iq4_xs(b: Blocks<'_>) -> Result<Value<'_>> {
    let scales = b.half(0) * (float(b.fields(4, 4, 4, 1) | b.fields(2, 2, 2, 1) << 4) - 32);
    Ok(each(scales, 32) * look_up(&NON_LINEAR_LEVELS, b.fields(8, 128, 4, 16))?)
}

/// The scale is half of a power of two, which is subnormal for the two lowest exponents.
fn mxfp4(b: Blocks<'_>) -> Result<Value<'_>> {
    let exponent = b.bytes(0, 1).cast(DType::U32);
    let scale = exponent.lt(2).select((1 << 21) << exponent, (exponent - 1) << 23).bitcast(DType::F32);
    Ok(scale * look_up(&DOUBLED_FP4, b.fields(1, 16, 4, 16))?)
}
