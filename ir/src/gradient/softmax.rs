//! Softmax's gradient in closed form: `y * (g - sum(g * y))`.
//!
//! Op by op it would take the exponentials again, and three more reductions to find that the
//! shift by the row's maximum has no effect. This form needs only the result.

use super::{Step, signed};
use crate::number::Number;
use crate::{BinaryOp, NodeId, Op, ReduceOp, UnaryOp, Value};

/// If the step's result is a softmax, its logits and their gradient. No value in between may be a variable.
pub(super) fn shortcut<'b>(step: &Step<'b>, is_variable: impl Fn(Value<'b>) -> bool) -> Option<(Value<'b>, Value<'b>)> {
    let open = |value: Value<'b>| value.definition().filter(|_| !is_variable(value));
    let open_rows = |value: Value<'b>| match open(value)? {
        (_, Op::Broadcast(_), operands) => open(operands[0]).filter(|_| operands[0].rank() == value.rank()),
        definition => Some(definition),
    };
    let (_, Op::Binary(scaling @ (BinaryOp::Mul | BinaryOp::Div)), _) = step.result.definition()? else { return None };
    let (weights, Op::Unary(UnaryOp::Exp), exponent) = open(step.operands[0])? else { return None };
    let total = match (scaling, open_rows(step.operands[1])?) {
        (BinaryOp::Div, total) => total,
        (_, (_, Op::Binary(BinaryOp::Div), quotient)) if is_one(quotient[0], open) => open_rows(quotient[1])?,
        _ => return None,
    };
    let (_, Op::Reduce(ReduceOp::Sum, axes), summed) = total else { return None };
    if summed[0].definition()?.0 != weights {
        return None;
    }
    let is_same_in_a_row = |shift| matches!(open_rows(shift), Some((_, Op::Reduce(_, own), _)) if own == axes);
    let logits = match open(exponent[0]) {
        Some((_, Op::Binary(BinaryOp::Sub), operands)) if is_same_in_a_row(operands[1]) => operands[0],
        _ => exponent[0],
    };
    Some((logits, step.precisely(|_, y, g| y * (g - (g * y).sum(&signed(&axes), true)))))
}

fn is_one<'b>(value: Value<'b>, open: impl Fn(Value<'b>) -> Option<(NodeId, Op, Vec<Value<'b>>)>) -> bool {
    let scalar = match open(value) {
        Some((_, Op::Broadcast(_), operands)) => open(operands[0]),
        scalar => scalar,
    };
    matches!(scalar, Some((_, Op::Scalar(dtype, bits), _)) if Number::from_bits(dtype, bits).to_f64() == 1.0)
}
