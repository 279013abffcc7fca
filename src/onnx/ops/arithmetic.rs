//! Elementwise ops that are more than one basic op, or that have attributes.

use fuselift_ir::{BinaryOp, DType, Op, Result, Value};

use super::quantization::codes;
use super::working_dtype;
use crate::onnx::constants::whole_number;
use crate::onnx::node::Node;

pub fn fold<'b>(inputs: &[Value<'b>], op: BinaryOp) -> Value<'b> {
    inputs[1..].iter().fold(inputs[0], |result, &input| result.binary(op, input))
}

pub fn mean<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let inputs: Vec<_> = node.all_inputs()?.iter().map(|input| input.cast(working_dtype(input.dtype()))).collect();
    Ok((fold(&inputs, BinaryOp::Add) / inputs.len() as u64).cast(node.input(0)?.dtype()))
}

pub fn modulo<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let op = if node.attribute_or("fmod", false)? { BinaryOp::Rem } else { BinaryOp::Mod };
    Ok(node.input(0)?.binary(op, node.input(1)?))
}

pub fn bit_shift<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    node.required::<&str>("direction")?;
    let op = node.choice("direction", &[("LEFT", BinaryOp::ShiftLeft), ("RIGHT", BinaryOp::ShiftRight)])?;
    Ok(node.input(0)?.binary(op, node.input(1)?))
}

pub fn cast<'b>(node: &Node<'_, 'b>, dtype: DType) -> Result<Value<'b>> {
    // These apply only to 8-bit floats.
    node.ignore("saturate");
    node.ignore("round_mode");
    Ok(codes(node, 0)?.ok_or_else(|| invalid!("input 0 is missing"))?.0.cast(dtype))
}

/// The byte of a bool is 0 or 1.
pub fn bit_cast<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let as_stored = |dtype| if dtype == DType::Bool { DType::U8 } else { dtype };
    let (x, to) = (node.input(0)?, node.required("to")?);
    Ok(x.cast(as_stored(x.dtype())).bitcast(as_stored(to)).cast(to))
}

pub fn clip<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let x = node.input(0)?;
    if node.opset < 11 {
        return Ok(x.clamp(node.coefficient("min", f32::MIN, x)?, node.coefficient("max", f32::MAX, x)?));
    }
    let x = node.optional_input(1).map_or(x, |low| x.maximum(low));
    Ok(node.optional_input(2).map_or(x, |high| x.minimum(high)))
}

pub fn is_inf<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let x = node.input(0)?;
    Ok(match (node.attribute_or("detect_negative", true)?, node.attribute_or("detect_positive", true)?) {
        (true, true) => x.is_inf(),
        (true, false) => x.eq(f64::NEG_INFINITY),
        (false, true) => x.eq(f64::INFINITY),
        (false, false) => node.builder.scalar(DType::Bool, false).broadcast_to(x.shape()),
    })
}

/// The result has the base's dtype, whatever the exponent's is.
pub fn pow<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (base, exponent) = (node.input(0)?, node.input(1)?);
    if let Some(literal) = small_literal(exponent) {
        return Ok(base.pow(literal).broadcast_with(exponent.shape()));
    }
    let dtypes = [base.dtype(), exponent.dtype()];
    let common = match dtypes {
        [a, b] if a == b => a,
        [a, b] if a.is_integer() && b.is_integer() => DType::I64,
        [a, b] if a.is_float() && a.size() <= 4 && b.size() <= if b.is_float() { 4 } else { 2 } => DType::F32,
        _ => DType::F64,
    };
    let mut power = base.cast(common).pow(exponent.cast(common));
    if base.dtype().is_integer() && common.is_float() {
        // A whole result that comes out a few ULP short must not be truncated to the number below.
        let nearest = power.round();
        power = (power - nearest).abs().le(nearest.abs() * (4.0 * f64::EPSILON)).select(nearest, power);
    }
    Ok(power.cast(base.dtype()))
}

/// An exponent that the builder turns into products. Exporters often cast it to the base's dtype first.
fn small_literal(exponent: Value<'_>) -> Option<i64> {
    let literal = match exponent.definition()? {
        (_, Op::Cast(dtype), operands) if dtype != DType::Bool => operands[0].as_constant()?,
        _ => exponent.as_constant()?,
    };
    (literal.elements() == 1).then(|| whole_number(&literal, 0))?.filter(|number| (1..=4).contains(number))
}
