//! Expands the graph's elementwise ops into primitives, once for every back end.
//!
//! In registers, an integer has its own width, a bool is a mask for any lane size, and an f16 or a
//! bf16 is the f32 of the same value. The operands of a call have equal lane counts, and they and
//! the result each fit a register.
//!
//! A lane's bits, NaN payloads aside, depend only on that lane's operands and on whether the target
//! has FMA: not on its neighbours, the lane count, or whether an operand is a constant.

mod cast;
mod division;
mod float;
mod half;
mod integer;
mod remainder;
#[cfg(test)]
mod tests;

use super::math::{self, expand};
use super::{Builder, Condition, Lane, Type, Value};
use crate::ir::{BinaryOp, CompareOp, DType, DTypeKind, UnaryOp};

/// The lane that elements are loaded and stored as.
pub fn memory_lane(dtype: DType) -> Lane {
    match (dtype, dtype.size()) {
        (DType::F32, _) => Lane::F32,
        (DType::F64, _) => Lane::F64,
        (_, 1) => Lane::I8,
        (_, 2) => Lane::I16,
        (_, 4) => Lane::I32,
        _ => Lane::I64,
    }
}

/// The lane that elements are computed in; for bool, the narrowest that its mask may be for.
pub fn register_lane(dtype: DType) -> Lane {
    if half::is_half(dtype) { Lane::F32 } else { memory_lane(dtype) }
}

/// The register form of loaded elements. Any byte but 0 is true.
pub fn from_memory(b: &mut Builder, dtype: DType, raw: Value) -> Value {
    expand(b, [raw], |[raw]| match dtype {
        DType::Bool => raw.differs_from(0),
        DType::F16 | DType::BF16 => half::unpack(dtype, raw),
        _ => raw,
    })
}

/// The elements to store. True is 1.
pub fn to_memory(b: &mut Builder, dtype: DType, value: Value) -> Value {
    expand(b, [value], |[value]| match dtype {
        DType::Bool => value.bitcast(Lane::I8) & 1,
        DType::F16 | DType::BF16 => half::pack(dtype, value),
        _ => value,
    })
}

/// The element with these bits in memory, in every lane.
pub fn scalar(b: &mut Builder, dtype: DType, bits: u64, lanes: usize) -> Value {
    let ty = Type::Vector(register_lane(dtype), lanes as u8);
    match dtype {
        DType::Bool => b.constant(ty.mask(), (bits != 0).into()),
        DType::F16 | DType::BF16 => b.constant(ty, half::unpack_constant(dtype, bits as u16).into()),
        _ => b.constant(ty, bits),
    }
}

pub fn unary(b: &mut Builder, op: UnaryOp, dtype: DType, x: Value) -> Value {
    expand(b, [x], |[x]| if dtype.is_float() { float::unary(op, dtype, x) } else { integer::unary(op, dtype, x) })
}

/// The bits of `exp`, for less work.
pub fn exp_of_non_positive(b: &mut Builder, dtype: DType, x: Value) -> Value {
    expand(b, [x], |[x]| half::round(dtype, math::exp_of_non_positive(x)))
}

pub fn binary(b: &mut Builder, op: BinaryOp, dtype: DType, x: Value, y: Value) -> Value {
    expand(b, [x, y], |[x, y]| match (dtype.kind(), op) {
        (DTypeKind::Float, _) => float::binary(op, dtype, x, y),
        (DTypeKind::Bool, BinaryOp::Min) => x & y,
        (DTypeKind::Bool, BinaryOp::Max) => x | y,
        _ => integer::binary(op, dtype, x, y),
    })
}

pub fn compare(b: &mut Builder, op: CompareOp, dtype: DType, x: Value, y: Value) -> Value {
    let (x, y) = if matches!(op, CompareOp::Gt | CompareOp::Ge) { (y, x) } else { (x, y) };
    let condition = match (op, dtype.kind()) {
        (CompareOp::Eq, _) => Condition::Equal,
        (CompareOp::Ne, _) => Condition::NotEqual,
        (CompareOp::Lt | CompareOp::Gt, DTypeKind::Unsigned) => Condition::LessUnsigned,
        (CompareOp::Lt | CompareOp::Gt, _) => Condition::Less,
        (_, DTypeKind::Unsigned) => Condition::LessOrEqualUnsigned,
        _ => Condition::LessOrEqual,
    };
    expand(b, [x, y], |[x, y]| match condition {
        _ if dtype != DType::Bool => x.compare(condition, y),
        Condition::Equal => !(x ^ y),
        Condition::NotEqual => x ^ y,
        Condition::Less => y.and_not(x),
        _ => !x | y,
    })
}

/// The nearest value of another dtype. Integers wrap among themselves; a float truncates to an
/// integer and saturates, and NaN gives 0.
pub fn cast(b: &mut Builder, from: DType, to: DType, x: Value) -> Value {
    expand(b, [x], |[x]| cast::cast(from, to, x))
}

/// The same bits in memory, as another dtype of the same size.
pub fn bitcast(b: &mut Builder, from: DType, to: DType, x: Value) -> Value {
    let raw = to_memory(b, from, x);
    let raw = b.bitcast(memory_lane(to), raw);
    from_memory(b, to, raw)
}

/// `x*y + z` on f32 or f64 lanes, rounded once if the target can.
pub fn multiply_add(b: &mut Builder, x: Value, y: Value, z: Value) -> Value {
    expand(b, [x, y, z], |[x, y, z]| x.mul_add(y, z))
}
