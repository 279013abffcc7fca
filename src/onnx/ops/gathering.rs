//! Gathers with an index for several axes. Each becomes one gather from a flattened tensor.

use fuselift_ir::{DType, Dim, Relation, Result, Value};

use super::support::{followed_by, positions, size_of};
use crate::onnx::node::{Node, resolve_axis};

pub fn gather_nd<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (x, indices) = (node.input(0)?, node.input(1)?);
    let depth = node.fix(&size_of(indices, -1)?, "the length of an index tuple")?;
    let batch_axes = if node.opset < 12 { 0 } else { node.attribute_or("batch_dims", 0i64)? };
    let is_valid =
        (0..indices.rank() as i64).contains(&batch_axes) && (1..=x.rank() as i64 - batch_axes).contains(&depth);
    ensure!(is_valid, "{} cannot index {} with {batch_axes} batch axes", indices.ty(), x.ty());

    let (shape, own, indexed) = (indices.shape(), x.shape(), (batch_axes + depth) as usize);
    let mut offset = Offset::new(x);
    for (axis, size) in own[..indexed].iter().enumerate() {
        if let Some(component) = axis.checked_sub(batch_axes as usize) {
            offset.add_checked(indices.index_axis(-1, component), size)?;
        } else {
            node.builder.require(
                &shape[axis],
                Relation::Equal,
                size,
                "the data and the indices must share their batch",
            );
            offset.add(positions(node.builder, &shape[..shape.len() - 1], axis), size);
        }
    }
    Ok(offset.gather(x, indexed))
}

pub fn reverse_sequence<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let x = node.input(0)?;
    let batch = resolve_axis(node.attribute_or("batch_axis", 1)?, x)?;
    let time = resolve_axis(node.attribute_or("time_axis", 0)?, x)?;
    ensure!(batch + time == 1, "batch_axis and time_axis must be the axes 0 and 1");
    let shape = &x.shape()[..2];
    let lengths = followed_by(node.input(1)?.reshape([&shape[batch]]), 1 - batch);
    let steps = positions(node.builder, shape, time);
    let mut offset = Offset::new(x);
    for (axis, size) in shape.iter().enumerate() {
        match axis == time {
            true => offset.add_checked(steps.lt(lengths).select(lengths - 1 - steps, steps), size)?,
            false => offset.add(positions(node.builder, shape, batch), size),
        }
    }
    Ok(offset.gather(x, 2))
}

/// A row-major position among the first axes of a tensor, built one axis at a time.
struct Offset<'b> {
    position: Value<'b>,
    is_valid: Value<'b>,
}

impl<'b> Offset<'b> {
    fn new(x: Value<'b>) -> Offset<'b> {
        Offset { position: x.builder().size(0), is_valid: x.builder().scalar(DType::Bool, true) }
    }

    fn add(&mut self, index: Value<'b>, size: &Dim) {
        self.position = self.position * index.builder().size(size) + index;
    }

    /// For an index from the model: a negative one counts from the end.
    fn add_checked(&mut self, index: Value<'b>, size: &Dim) -> Result<()> {
        ensure!(index.dtype().is_signed_integer(), "the indices must be signed integers, not {}", index.dtype());
        let (index, limit) = (index.cast(DType::I64), index.builder().size(size));
        let index = index.lt(0).select(index + limit, index);
        self.is_valid = self.is_valid & index.ge(0) & index.lt(limit);
        self.add(index, size);
        Ok(())
    }

    /// An index outside its own axis must not reach another row, so it is sent beyond the end, which fails the call.
    fn gather(self, x: Value<'b>, axes: usize) -> Value<'b> {
        let shape = x.shape();
        let rows: Dim = shape[..axes].iter().product();
        let position = self.is_valid.select(self.position, x.builder().size(&rows));
        x.reshape([&rows].into_iter().chain(&shape[axes..])).gather(position, 0)
    }
}
