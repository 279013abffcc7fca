//! Small tensors that follow from constants alone, for the ops whose structure depends on them.

use std::collections::HashMap;

use fuselift_ir::{DType, Dim, Literal, NodeId, Op, Value, evaluate_op};
use half::{bf16, f16};

/// The most elements that a tensor on the way may have.
const MAX_ELEMENTS: usize = 1024;
/// The most ops that one question evaluates.
const MAX_OPS: usize = 256;

/// The elements of `value`, if no input has a part in them.
pub fn evaluate(value: Value<'_>) -> Option<Literal> {
    let mut known: HashMap<NodeId, Literal> = HashMap::new();
    let mut stack = vec![(value, false)];
    while let Some((value, has_operands)) = stack.pop() {
        let (node, op, operands) = value.definition()?;
        if known.contains_key(&node) {
            continue;
        }
        let elements: usize = value.ty().static_shape()?.iter().product();
        if elements > MAX_ELEMENTS || known.len() + stack.len() > MAX_OPS || matches!(op, Op::Input(_)) {
            return None;
        }
        if let Some(literal) = value.as_constant() {
            known.insert(node, literal);
        } else if has_operands {
            let operands = operands.iter().map(|operand| known.get(&operand.definition()?.0).cloned());
            let operands: Vec<Literal> = operands.collect::<Option<_>>()?;
            known.insert(node, evaluate_op(&op, &operands, &value.ty(), &|_| None).ok()?);
        } else {
            stack.push((value, true));
            stack.extend(operands.into_iter().map(|operand| (operand, false)));
        }
    }
    known.remove(&value.definition()?.0)
}

/// As [`evaluate`], for a tensor of floats.
pub fn floats(value: Value<'_>) -> Option<Vec<f64>> {
    let literal = evaluate(value)?;
    (0..literal.elements()).map(|position| float_number(&literal, position)).collect()
}

/// The elements as sizes, if all are integers that fit an i64.
pub fn whole_numbers(literal: &Literal) -> Option<Vec<Dim>> {
    (0..literal.elements()).map(|position| whole_number(literal, position).map(Dim::from)).collect()
}

/// The element at this position, if it is an integer that fits an i64.
pub fn whole_number(literal: &Literal, position: usize) -> Option<i64> {
    let (dtype, bits) = (literal.dtype(), literal.bits_at(position));
    let spare = 64 - 8 * dtype.size();
    match float_number(literal, position) {
        Some(float) => (float.fract() == 0.0 && float.abs() < i64::MAX as f64).then_some(float as i64),
        None if dtype.is_signed_integer() => Some((bits << spare).cast_signed() >> spare),
        None => bits.try_into().ok(),
    }
}

/// The element at this position, if the dtype is a float.
pub fn float_number(literal: &Literal, position: usize) -> Option<f64> {
    let bits = literal.bits_at(position);
    match literal.dtype() {
        DType::F16 => Some(f16::from_bits(bits as u16).into()),
        DType::BF16 => Some(bf16::from_bits(bits as u16).into()),
        DType::F32 => Some(f32::from_bits(bits as u32).into()),
        DType::F64 => Some(f64::from_bits(bits)),
        _ => None,
    }
}
