//! Ops that make a tensor from attributes, sizes or positions.

use fuselift_ir::{DType, Dim, Element, Literal, Relation, Result, Value};

use super::working_dtype;
use crate::onnx::constants::float_number;
use crate::onnx::node::{Node, resolve_axis};
use crate::onnx::sizes::magnitude;

pub fn constant<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    fn scalar<T: Element>(element: T) -> Result<Literal> {
        Literal::from_slice(&[element], &[])
    }
    fn vector<T: Element>(elements: &[T]) -> Result<Literal> {
        Literal::from_slice(elements, &[elements.len()])
    }
    let forms = [
        node.attribute("value")?.map(Ok),
        node.attribute("value_float")?.map(scalar::<f32>),
        node.attribute("value_int")?.map(scalar::<i64>),
        node.attribute("value_floats")?.map(vector::<f32>),
        node.attribute("value_ints")?.map(vector::<i64>),
    ];
    node.check_that_all_was_read()?;
    let literals: Vec<Literal> = forms.into_iter().flatten().collect::<Result<_>>()?;
    let [literal] = literals.try_into().map_err(|_| invalid!("it must have exactly one attribute"))?;
    Ok(node.builder.constant(literal))
}

pub fn constant_of_shape<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let fill = match node.attribute::<Literal>("value")? {
        Some(literal) => {
            ensure!(literal.elements() == 1, "its value must be a single number, not {}", literal.ty());
            node.builder.constant(literal.reinterpret(literal.dtype(), &[])?)
        }
        None => node.builder.scalar(DType::F32, 0),
    };
    Ok(fill.broadcast_to(node.sizes(node.input(0)?)?))
}

pub fn shape<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let shape = node.input(0)?.shape();
    let rank = shape.len() as i64;
    let bound = |axis: i64| if axis < 0 { axis + rank } else { axis }.clamp(0, rank) as usize;
    let (start, end) = (bound(node.attribute_or("start", 0)?), bound(node.attribute_or("end", rank)?));
    let sizes = &shape[start..end.max(start)];
    if let Some(numbers) = sizes.iter().map(Dim::as_constant).collect::<Option<Vec<i64>>>() {
        return Ok(node.builder.constant(Literal::from_slice(&numbers, &[numbers.len()])?));
    }
    let parts: Vec<Value<'b>> = sizes.iter().map(|size| node.builder.size(size).reshape([1])).collect();
    Ok(node.builder.concat(&parts, 0))
}

pub fn range<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let bounds @ [start, _, delta] = [node.input(0)?, node.input(1)?, node.input(2)?];
    // Each element is computed from its position, so no error accumulates.
    node.ignore("stash_type");
    let float = |value: Value<'b>| float_number(&value.as_constant().filter(|literal| literal.elements() == 1)?, 0);
    let count = if let [Some(start), Some(limit), Some(delta)] = bounds.map(float) {
        let count = ((limit - start) / delta).ceil();
        ensure!(count.is_finite(), "the range from {start} to {limit} in steps of {delta} has no end");
        Dim::from(count.max(0.0) as i64)
    } else if start.dtype().is_float() && bounds.iter().any(|&bound| node.size(bound).is_err()) {
        let [start, limit, delta] = bounds.map(|bound| bound.reshape([0; 0]).cast(working_dtype(bound.dtype())));
        node.size(((limit - start) / delta).ceil().cast(DType::I64))?.maximum(&Dim::ZERO)
    } else {
        let [start, limit, delta] = bounds.map(|bound| node.size(bound));
        let (span, delta) = (limit? - start?, delta?);
        node.builder.require(1, Relation::AtMost, magnitude(&delta), "the step of a range must not be 0");
        ((span + &delta - delta.maximum(&Dim::from(-1)).minimum(&Dim::ONE)).floor_div(&delta)).maximum(&Dim::ZERO)
    };
    let dtype = working_dtype(start.dtype());
    let scalar = |value: Value<'b>| value.reshape([0; 0]).cast(dtype);
    Ok((node.builder.iota(count).cast(dtype) * scalar(delta) + scalar(start)).cast(start.dtype()))
}

pub fn eye_like<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let x = node.input(0)?;
    ensure!(x.rank() == 2, "{} must have 2 axes", x.ty());
    Ok(diagonal_numbers(x)?.eq(node.attribute_or("k", 0i64)?).cast(node.attribute_or("dtype", x.dtype())?))
}

/// The column less the row, for each position in the last two axes of `x`.
pub fn diagonal_numbers(x: Value<'_>) -> Result<Value<'_>> {
    let [.., rows, columns] = &x.shape()[..] else { return Err(invalid!("{} has fewer than 2 axes", x.ty())) };
    Ok(x.builder().iota(columns) - x.builder().iota(rows).expand_dims(&[1]))
}

pub fn one_hot<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (depth, values) = (node.size(node.input(1)?.cast(DType::I64))?, node.input(2)?);
    let axis = node.attribute_or("axis", -1)?;
    let mut indices = node.input(0)?.cast(DType::I64).expand_dims(&[axis]);
    if node.opset >= 11 {
        indices = indices.lt(0).select(indices + node.builder.size(&depth), indices);
    }
    let mut shape = vec![Dim::ONE; indices.rank()];
    shape[resolve_axis(axis, indices)?] = depth.clone();
    let [off, on] = [0, 1].map(|at| values.reshape([2]).slice_axis(0, at..at + 1).reshape([0; 0]));
    Ok(indices.eq(node.builder.iota(depth).reshape(shape)).select(on, off))
}
