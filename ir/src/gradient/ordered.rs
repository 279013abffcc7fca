//! The gradients of gather, scatter and running sums, which are made of each other.

use super::Step;
use crate::{BinaryOp, Cumulative, DType, Dim, Error, ErrorKind, Result, Scatter, Shape, Value};

/// For each position of the gathered axis, the sum over the indices that name it.
pub(super) fn gather<'b>(cotangent: Value<'b>, axis: usize, indices: Value<'b>, table: Shape) -> Value<'b> {
    let (dtype, count) = (cotangent.dtype(), indices.ty().elements());
    let wide = if dtype.size() < 4 { DType::F32 } else { dtype };
    let (mut taken, mut lying) = (table.clone(), vec![Dim::ONE; table.len()]);
    (taken[axis], lying[axis]) = (count.clone(), count);
    let zeros = cotangent.builder().scalar(wide, 0).broadcast_to(table);
    zeros
        .scatter(indices.reshape(lying), cotangent.cast(wide).reshape(taken), axis as i64, Some(BinaryOp::Add))
        .cast(dtype)
}

pub(super) fn scatter<'b>(scatter: Scatter, step: &Step<'b>, position: usize) -> Result<Value<'b>> {
    let (builder, cotangent, axis) = (step.result.builder(), step.cotangent, scatter.axis as i64);
    let (indices, placed) = (step.operands[1], step.operands[2].shape());
    Ok(match (scatter.combine, position) {
        (Some(BinaryOp::Add), 0) => cotangent,
        (Some(BinaryOp::Add), _) => cotangent.take_along_axis(indices, axis),
        (None, 0) => cotangent.scatter(indices, builder.scalar(cotangent.dtype(), 0).broadcast_to(placed), axis, None),
        (None, _) => {
            // Of the updates of one element, only the last shows.
            let lying = (0..placed.len()).map(|at| if at == scatter.axis { placed[at].clone() } else { Dim::ONE });
            let turns = builder.iota(&placed[scatter.axis]).reshape(lying).broadcast_to(&placed);
            let last =
                builder.scalar(DType::I64, 0).broadcast_to(cotangent.shape()).scatter(indices, turns, axis, None);
            last.take_along_axis(indices, axis).eq(turns).select(cotangent.take_along_axis(indices, axis), 0)
        }
        (Some(op), _) => return Err(missing(&format!("a scatter with `{}`", op.name()))),
    })
}

pub(super) fn cumulative<'b>(running: Cumulative, step: &Step<'b>) -> Value<'b> {
    let Cumulative { op, axis, exclusive, reverse } = running;
    let sum = |value: Value<'b>, exclusive, reverse| value.cumulative(BinaryOp::Add, axis as i64, exclusive, reverse);
    if op == BinaryOp::Add {
        return sum(step.cotangent, exclusive, !reverse);
    }
    // A line's first zero gets the products that it would be in if it were 1, and what follows it gets nothing.
    step.precisely(|operands, _, cotangent| {
        let (x, is_zero) = (operands[0], operands[0].eq(0));
        let is_past_a_zero = sum(is_zero.cast(DType::I64), true, reverse).gt(0);
        let weighted =
            |x: Value<'b>| sum(cotangent * x.cumulative(op, axis as i64, exclusive, reverse), exclusive, !reverse);
        let at_zero = weighted((is_zero & !is_past_a_zero).select(1, x));
        is_past_a_zero.select(0, is_zero.select(at_zero, weighted(x) / x))
    })
}

pub(super) fn missing(what: &str) -> Error {
    Error::new(ErrorKind::Unsupported, format!("{what} has no gradient, and one is needed through it"))
}
