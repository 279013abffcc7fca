//! The elements of any dtype, as bits, numbers and text.

use fuselift::ir::{DType, DTypeKind, Literal, interpret};
use half::{bf16, f16};

use super::Outcome;

/// The bits of each element, zero-extended.
pub fn bits(literal: &Literal) -> impl Iterator<Item = u64> {
    literal.bytes().chunks_exact(literal.dtype().size()).map(|bytes| match *bytes {
        [a] => a.into(),
        [a, b] => u16::from_le_bytes([a, b]).into(),
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        _ => u64::from_le_bytes(bytes.try_into().unwrap()),
    })
}

pub fn from_bits(dtype: DType, shape: &[usize], elements: impl Iterator<Item = u64>) -> Outcome<Literal> {
    let mut bytes = Vec::new();
    elements.for_each(|bits| bytes.extend_from_slice(&bits.to_le_bytes()[..dtype.size()]));
    Ok(Literal::from_bytes(dtype, shape, bytes)?)
}

/// The value of a float.
pub fn float(dtype: DType, bits: u64) -> f64 {
    match dtype {
        DType::F16 => f16::from_bits(bits as u16).to_f64(),
        DType::BF16 => bf16::from_bits(bits as u16).to_f64(),
        DType::F32 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    }
}

pub fn floats(literal: &Literal) -> impl Iterator<Item = f64> {
    let dtype = literal.dtype();
    bits(literal).map(move |bits| float(dtype, bits))
}

/// The bits of the nearest float.
pub fn round(dtype: DType, value: f64) -> u64 {
    match dtype {
        DType::F16 => f16::from_f64(value).to_bits().into(),
        DType::BF16 => bf16::from_f64(value).to_bits().into(),
        DType::F32 => (value as f32).to_bits().into(),
        _ => value.to_bits(),
    }
}

pub fn is_nan(dtype: DType, bits: u64) -> bool {
    dtype.is_float() && float(dtype, bits).is_nan()
}

pub fn sign_bit(dtype: DType) -> u64 {
    1 << (8 * dtype.size() - 1)
}

pub fn show(dtype: DType, bits: u64) -> String {
    let unused = 64 - 8 * dtype.size();
    match dtype.kind() {
        DTypeKind::Float if dtype == DType::F64 => format!("{:?}", float(dtype, bits)),
        DTypeKind::Float => format!("{:?}", float(dtype, bits) as f32),
        DTypeKind::Signed => ((bits << unused) as i64 >> unused).to_string(),
        DTypeKind::Bool if bits <= 1 => (bits == 1).to_string(),
        _ => bits.to_string(),
    }
}

/// The form that [`parse`] reads.
pub fn show_all(literal: &Literal) -> String {
    let elements: Vec<String> = bits(literal).map(|bits| show(literal.dtype(), bits)).collect();
    let listed = |items: Vec<String>, &size: &usize| {
        items.chunks(size.max(1)).map(|row| format!("[{}]", row.join(", "))).collect()
    };
    literal.shape().iter().rev().fold(elements, listed).concat()
}

/// Reads a number, or nested lists such as `[[1, nan], [-inf, 4e3]]`.
pub fn parse(dtype: DType, text: &str) -> Outcome<Literal> {
    let graph = super::parse(&format!("func literal() -> y {{ y = {dtype}({text}) }}"))?;
    Ok(interpret(&graph, &[])?.remove(0))
}
