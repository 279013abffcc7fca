//! Single values, as the passes hold them: their bits, zero-extended.

use fuselift_ir::{BinaryOp, DType, DTypeKind};

/// The bits of the value that a reduction's `op` leaves every other value unchanged by.
pub fn identity(op: BinaryOp, dtype: DType) -> u64 {
    let ones = all_ones(dtype);
    match (dtype.kind(), op) {
        (DTypeKind::Float, BinaryOp::Add) => float_bits(dtype, -0.0),
        (DTypeKind::Float, BinaryOp::Mul) => float_bits(dtype, 1.0),
        (DTypeKind::Float, BinaryOp::Min) => float_bits(dtype, f64::INFINITY),
        (DTypeKind::Float, _) => float_bits(dtype, f64::NEG_INFINITY),
        (DTypeKind::Bool, BinaryOp::And | BinaryOp::Min) | (_, BinaryOp::Mul) => 1,
        (DTypeKind::Signed, BinaryOp::Min) => ones >> 1,
        (DTypeKind::Signed, BinaryOp::Max) => ones ^ ones >> 1,
        (_, BinaryOp::Min) => ones,
        _ => 0,
    }
}

/// Every bit of an element's bytes.
pub fn all_ones(dtype: DType) -> u64 {
    u64::MAX >> (64 - 8 * dtype.size())
}

/// The bits of a number in a float dtype. One that it does not hold may be rounded twice.
pub fn float_bits(dtype: DType, value: f64) -> u64 {
    match dtype {
        DType::F16 => half::f16::from_f64(value).to_bits().into(),
        DType::BF16 => half::bf16::from_f64(value).to_bits().into(),
        DType::F32 => (value as f32).to_bits().into(),
        _ => value.to_bits(),
    }
}

pub fn scalar_text(bits: u64, dtype: DType) -> String {
    let unused = 64 - 8 * dtype.size();
    match (dtype, dtype.kind()) {
        (DType::F16, _) => format!("{:?}", half::f16::from_bits(bits as u16)),
        (DType::BF16, _) => format!("{:?}", half::bf16::from_bits(bits as u16)),
        (DType::F32, _) => format!("{:?}", f32::from_bits(bits as u32)),
        (DType::F64, _) => format!("{:?}", f64::from_bits(bits)),
        (_, DTypeKind::Signed) => ((bits as i64) << unused >> unused).to_string(),
        (_, DTypeKind::Bool) => (bits != 0).to_string(),
        _ => bits.to_string(),
    }
}

/// Whether it is one of the 16-bit floats, which are computed on in f32.
pub fn is_half(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::BF16)
}
