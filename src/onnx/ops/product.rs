//! Matrix products, and the determinant.

use fuselift_ir::{Dim, Relation, Result, Value};

use super::support::{dims, move_axis, size_of, take, widen};
use crate::onnx::node::Node;

/// The largest side of a matrix whose elimination is written out step by step.
const MAX_DETERMINANT_SIDE: i64 = 256;

pub fn gemm<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (a, b) = (node.input(0)?, node.input(1)?);
    dims::<2>(b)?;
    if node.opset < 29 {
        dims::<2>(a)?;
    }
    let product = transposed_if(node, "transA", a)?.matmul(transposed_if(node, "transB", b)?);
    let product = scaled(product, node.attribute_or("alpha", 1.0)?);
    let beta = node.attribute_or("beta", 1.0)?;
    Ok(match node.optional_input(2).filter(|_| beta != 0.0) {
        Some(bias) => product + scaled(bias, beta).broadcast_to(product.shape()),
        None => product,
    })
}

/// Swaps the last two axes if the attribute says so. A vector stays.
pub fn transposed_if<'b>(node: &Node<'_, 'b>, attribute: &str, x: Value<'b>) -> Result<Value<'b>> {
    // The standard says "if non-zero" of these alone.
    if node.attribute_or(attribute, 0_i64)? != 0 && x.rank() > 1 { move_axis(x, -1, -2) } else { Ok(x) }
}

/// The factor is a float, also for integers.
pub fn scaled(x: Value<'_>, factor: f32) -> Value<'_> {
    match x.dtype() {
        _ if factor == 1.0 => x,
        dtype if dtype.is_float() => (widen(x) * factor).cast(dtype),
        dtype => (x.cast(fuselift_ir::DType::F64) * factor).cast(dtype),
    }
}

/// Each row times the matrices that it selects. As a plain sum it reads them in place.
pub fn grouped_matmul<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (x, weights, groups) = (node.input(0)?, transposed_if(node, "transB", node.input(1)?)?, node.input(2)?);
    let ([rows, _], [_, depth, _], [_, selections]) = (dims(x)?, dims(weights)?, dims(groups)?);
    let groups = groups.reshape([&rows, &selections]);
    let terms = widen(x).reshape([rows, Dim::ONE, depth, Dim::ONE]) * widen(weights.gather(groups, 0));
    let sums = terms.sum(&[2], false);
    Ok(node.optional_input(3).map_or(sums, |bias| sums + widen(bias.gather(groups, 0))).cast(x.dtype()))
}

/// By elimination with partial pivoting.
pub fn determinant<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let input = node.input(0)?;
    let side = size_of(input, -1)?;
    node.builder.require(size_of(input, -2)?, Relation::Equal, &side, &format!("{} must be square", input.ty()));
    let side = node.fix(&side, "the side of a matrix")?;
    if side > MAX_DETERMINANT_SIDE {
        return Err(unsupported!("a side of {side} is not supported, only up to {MAX_DETERMINANT_SIDE}"));
    }
    let (rows, columns) = (input.rank() - 2, input.rank() - 1);
    let mut rest = take(take(widen(input), rows, 0, side), columns, 0, side);
    let mut product = node.builder.scalar(rest.dtype(), 1);
    for size in (1..=side).rev() {
        let chosen = take(rest, columns, 0, 1).abs().argmax(&[-2], true);
        let is_chosen = node.builder.iota(size).expand_dims(&[1]).eq(chosen);
        let pivot_row = is_chosen.select(rest, 0).sum(&[-2], true);
        let pivot = take(pivot_row, columns, 0, 1);
        product = product * chosen.eq(0).select(pivot, -pivot);

        let others = take(is_chosen.select(take(rest, rows, 0, 1), rest), rows, 1, size - 1);
        let factors = pivot.eq(0).select(0, take(others, columns, 0, 1) / pivot);
        rest = take(others - factors * pivot_row, columns, 1, size - 1);
    }
    let shape = input.shape().into_iter().take(rows).chain([Dim::ONE, Dim::ONE]);
    Ok(product.broadcast_to(shape).squeeze(&[-2, -1]).cast(input.dtype()))
}
