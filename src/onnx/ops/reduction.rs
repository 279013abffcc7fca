//! Reductions, and the ops that choose their axes as softmax does.

use fuselift_ir::{DType, Dim, ReduceOp, Result, Slice, Value};

use super::{axes_from, working_dtype};
use crate::onnx::node::{Node, resolve_axis};

/// Reduces over these axes, and keeps them if told to.
pub type Reducer = for<'b> fn(Value<'b>, &[i64], bool) -> Value<'b>;

pub fn reduce<'b>(node: &Node<'_, 'b>, axes_are_input_since: i64, reducer: Reducer) -> Result<Value<'b>> {
    let x = node.input(0)?;
    let axes = node.axis_list(1, axes_are_input_since)?.unwrap_or_default();
    let none_means_all = node.opset < axes_are_input_since || !node.attribute_or("noop_with_empty_axes", false)?;
    let axes = if axes.is_empty() && none_means_all { x.axes() } else { axes };
    Ok(reducer(x, &axes, node.attribute_or("keepdims", true)?))
}

pub fn mean<'b>(x: Value<'b>, axes: &[i64], keep: bool) -> Value<'b> {
    if x.dtype().is_float() {
        return x.mean(axes, keep);
    }
    let shape = x.shape();
    let count: Dim = axes.iter().filter_map(|&axis| resolve_axis(axis, x).ok()).map(|axis| &shape[axis]).product();
    let wide = if x.dtype().is_signed_integer() { DType::I64 } else { DType::U64 };
    (x.cast(wide).sum(axes, keep) / x.builder().size(count).cast(wide)).cast(x.dtype())
}

pub fn sum_square<'b>(x: Value<'b>, axes: &[i64], keep: bool) -> Value<'b> {
    x.cast(working_dtype(x.dtype())).pow(2).sum(axes, keep).cast(x.dtype())
}

pub fn l2<'b>(x: Value<'b>, axes: &[i64], keep: bool) -> Value<'b> {
    as_float(x).pow(2).sum(axes, keep).sqrt().cast(x.dtype())
}

pub fn log_sum<'b>(x: Value<'b>, axes: &[i64], keep: bool) -> Value<'b> {
    as_float(x).sum(axes, keep).log().cast(x.dtype())
}

pub fn log_sum_exp<'b>(x: Value<'b>, axes: &[i64], keep: bool) -> Value<'b> {
    as_float(x).logsumexp(axes, keep).cast(x.dtype())
}

pub fn as_float(x: Value<'_>) -> Value<'_> {
    x.cast(if x.dtype().is_float() { working_dtype(x.dtype()) } else { DType::F64 })
}

/// ArgMin or ArgMax.
pub fn position<'b>(node: &Node<'_, 'b>, op: ReduceOp) -> Result<Value<'b>> {
    let x = node.input(0)?;
    let (axis, keep) = (node.axis(0, x)?, node.attribute_or("keepdims", true)?);
    let first_in = |x: Value<'b>| x.reduce(op, &[axis as i64], keep);
    if !node.attribute_or("select_last_index", false)? {
        return Ok(first_in(x));
    }
    let reversed = x.slice_axis(axis as i64, Slice::from(..).step_by(-1));
    Ok(node.builder.size(&x.shape()[axis] - 1) - first_in(reversed))
}

pub fn global_pool<'b>(node: &Node<'_, 'b>, op: ReduceOp) -> Result<Value<'b>> {
    let x = node.input(0)?;
    Ok(x.reduce(op, &axes_from(2, x), true))
}

/// Before opset 13 the input was flattened to a matrix, so a row spans all axes from `axis` on.
pub fn softmax_axes(node: &Node<'_, '_>) -> Result<Vec<i64>> {
    let x = node.input(0)?;
    Ok(if node.opset < 13 { axes_from(node.axis(1, x)?, x) } else { vec![node.axis(-1, x)? as i64] })
}

pub fn hardmax<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (x, axes) = (node.input(0)?, softmax_axes(node)?);
    let row: Vec<Dim> =
        (0..).zip(x.shape()).map(|(axis, size)| if axes.contains(&axis) { size } else { Dim::ONE }).collect();
    let positions = node.builder.iota(row.iter().product::<Dim>()).reshape(row);
    Ok(positions.eq(x.argmax(&axes, true)).cast(x.dtype()))
}
