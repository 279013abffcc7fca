//! The gradients of the reductions, and of broadcasting, which is a sum's counterpart.

use super::{Step, signed};
use crate::{Dim, ReduceOp, Value};

pub(super) fn reduction<'b>(op: ReduceOp, axes: &[usize], step: &Step<'b>) -> Value<'b> {
    let shape = step.operands[0].shape();
    let count: Dim = axes.iter().map(|&axis| &shape[axis]).product();
    let axes = &signed(axes);
    let gradient = match op {
        ReduceOp::Sum => step.cotangent,
        ReduceOp::Mean => step.precisely(|_, _, g| g / g.builder().size(count).cast(g.dtype())),
        ReduceOp::Product => step.precisely(|operands, _, g| {
            // The product of the others: zeros are counted, never divided by.
            let is_zero = operands[0].eq(0);
            let (factors, zeros) = (is_zero.select(1, operands[0]), is_zero.cast(g.dtype()));
            zeros.sum(axes, true).gt(zeros).select(0, g * (factors.prod(axes, true) / factors))
        }),
        ReduceOp::Min | ReduceOp::Max => step.precisely(|operands, y, g| {
            let is_extreme = operands[0].eq(y) | operands[0].is_nan();
            is_extreme.select(g / is_extreme.cast(g.dtype()).sum(axes, true), 0)
        }),
        ReduceOp::ArgMin | ReduceOp::ArgMax | ReduceOp::Any | ReduceOp::All => {
            unreachable!("no gradient reaches {op:?}")
        }
    };
    gradient.broadcast_to(shape)
}

/// Sums a cotangent down to the shape that was broadcast.
pub(super) fn broadcast<'b>(cotangent: Value<'b>, shape: &[Dim]) -> Value<'b> {
    let stretched = cotangent.shape();
    let added = stretched.len() - shape.len();
    let is_repeated = |&axis: &usize| stretched[axis] != 1 && (axis < added || shape[axis - added] == 1);
    let repeated: Vec<usize> = (0..stretched.len()).filter(is_repeated).collect();
    let summed = cotangent.sum(&signed(&repeated), true);
    let mut gradient = summed.reshape(summed.shape().into_iter().skip(added));

    // Only a call tells whether such a size is 1 or the whole axis. Either way, the axis holds a
    // whole number of copies of it.
    for (axis, size) in shape.iter().enumerate() {
        let mut split = gradient.shape();
        if !gradient.has_failed() && split[axis] != *size {
            split[axis] = split[axis].floor_div(size);
            split.insert(axis + 1, size.clone());
            gradient = gradient.reshape(split).sum(&[axis as i64], false);
        }
    }
    gradient
}
