//! Ops that take a part of a tensor, or extend it.

use std::iter::zip;

use fuselift_ir::{Dim, Relation, Result, Slice, Value};

use super::generator::diagonal_numbers;
use super::sampling::reflect;
use super::support::{pad_axis, take, zero};
use crate::onnx::node::{Node, resolve_axis};

pub fn slice<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let x = node.input(0)?;
    let list = |name, position| node.size_list(name, position, 10)?.ok_or_else(|| invalid!("its {name} are missing"));
    let (starts, ends) = (list("starts", 1)?, list("ends", 2)?);
    let axes = node.axis_list(3, 10)?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let steps = node.size_list("steps", 4, 10)?.unwrap_or_else(|| vec![Dim::ONE; starts.len()]);
    let lengths = [starts.len(), ends.len(), axes.len(), steps.len()];
    ensure!(lengths == [starts.len(); 4], "its starts, ends, axes and steps differ in length: {lengths:?}");

    let shape = x.shape();
    let mut slices = vec![Slice::from(..); shape.len()];
    for (axis, (mut start, (end, step))) in zip(distinct_axes(&axes, x)?, zip(starts, zip(ends, steps))) {
        // Going backwards from before the front, Python takes nothing but ONNX takes the first element.
        if !step.is_non_negative() && !Dim::from(-1).is_at_most(&start) {
            start = start.maximum(&-&shape[axis]);
        }
        slices[axis] = Slice::from(start..end).step_by(step);
    }
    Ok(x.slice(slices))
}

pub fn split<'b>(node: &Node<'_, 'b>) -> Result<Vec<Value<'b>>> {
    let (x, count) = (node.input(0)?, node.output_count());
    ensure!(count > 0, "it has no outputs");
    let axis = node.axis(0, x)?;
    let size = &x.shape()[axis];
    let stated_count: Option<i64> = node.attribute("num_outputs")?;
    ensure!(
        stated_count.is_none_or(|stated| stated == count as i64),
        "num_outputs must be {count}, as its outputs are"
    );
    let parts = node.size_list("split", 1, 13)?.unwrap_or_else(|| {
        let mut parts = vec![size.ceil_div(&count.into()); count];
        if stated_count.is_some() {
            parts[count - 1] = size - &parts[0] * (count - 1);
        }
        parts
    });
    ensure!(parts.len() == count, "it has {count} outputs, but {} sizes", parts.len());
    let reason = format!("split({}): the parts {parts:?} must add up to the size of axis {axis}", x.ty());
    node.builder.require(parts.iter().sum::<Dim>(), Relation::Equal, size, &reason);

    let mut start = Dim::ZERO;
    let next = |part: Dim| {
        let end = &start + &part;
        take(x, axis, std::mem::replace(&mut start, end), part)
    };
    Ok(parts.into_iter().map(next).collect())
}

#[derive(Clone, Copy)]
enum Border {
    Edge,
    Reflect,
    Wrap,
}

/// A negative amount removes elements.
pub fn pad<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let mut x = node.input(0)?;
    let amounts = node.size_list("pads", 1, 11)?.ok_or_else(|| invalid!("its pads are missing"))?;
    let fill = match node.opset {
        ..11 => node.coefficient("value", 0.0, x)?,
        _ => node.optional_input(2).map_or_else(|| zero(x), |fill| fill.reshape([0; 0])),
    };
    let axes = if node.opset < 18 { None } else { node.axis_list(3, 18)? };
    let axes = distinct_axes(&axes.unwrap_or_else(|| x.axes()), x)?;
    ensure!(amounts.len() == 2 * axes.len(), "{} axes need {} pads, not {}", axes.len(), 2 * axes.len(), amounts.len());
    let borders = [("edge", Border::Edge), ("reflect", Border::Reflect), ("wrap", Border::Wrap)];
    let [edge, reflect, wrap] = borders.map(|(name, border)| (name, Some(border)));
    let border = node.choice("mode", &[("constant", None), edge, reflect, wrap])?;

    let shape = x.shape();
    let mut added = vec![(Dim::ZERO, Dim::ZERO); shape.len()];
    let mut removed = added.clone();
    for (&axis, (before, after)) in zip(&axes, zip(&amounts, &amounts[axes.len()..])) {
        added[axis] = (before.maximum(&Dim::ZERO), after.maximum(&Dim::ZERO));
        removed[axis] = (&added[axis].0 - before, &added[axis].1 - after);
    }
    if border.is_none() {
        x = x.pad(added.iter().cloned(), fill);
    }
    for (axis, ((before, after), (skipped, dropped))) in zip(added, removed).enumerate() {
        let mut size = &shape[axis] - &skipped - &dropped;
        if border.is_none() {
            size = size + &before + &after;
        }
        if skipped != 0 || dropped != 0 {
            x = take(x, axis, skipped, size.clone());
        }
        if let Some(border) = border.filter(|_| before != 0 || after != 0) {
            let positions = node.builder.iota(&size + &before + after) - node.builder.size(before);
            x = x.gather(border.source_of(positions, &size), axis as i64);
        }
    }
    Ok(x)
}

impl Border {
    /// The positions within `0..size` that these, which reach beyond, take their elements from.
    fn source_of<'b>(self, positions: Value<'b>, size: &Dim) -> Value<'b> {
        let builder = positions.builder();
        match self {
            Border::Edge => positions.clamp(0, builder.size(size - 1)),
            Border::Wrap => positions.modulo(builder.size(size)),
            Border::Reflect => reflect(positions, size, false),
        }
    }
}

pub fn trilu<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let x = node.input(0)?;
    let diagonals = diagonal_numbers(x)?;
    let limit = node.optional_input(1).map_or_else(|| node.builder.size(0), |limit| limit.reshape([0; 0]));
    let is_kept = if node.attribute_or("upper", true)? { diagonals.ge(limit) } else { diagonals.le(limit) };
    Ok(is_kept.select(x, zero(x)))
}

/// Crops or pads each axis around its centre.
pub fn center_crop_pad<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (mut x, sizes) = (node.input(0)?, node.sizes(node.input(1)?)?);
    let (axes, shape) = (distinct_axes(node.attribute("axes")?.unwrap_or(&x.axes()[..]), x)?, x.shape());
    ensure!(sizes.len() == axes.len(), "{} axes need as many sizes, not {}", axes.len(), sizes.len());
    for (axis, size) in zip(axes, sizes) {
        let [added, removed] = [&size - &shape[axis], &shape[axis] - &size].map(|amount| amount.maximum(&Dim::ZERO));
        let before = added.floor_div(&2.into());
        x = pad_axis(x, axis, (before.clone(), added - before), zero(x));
        x = take(x, axis, removed.floor_div(&2.into()), size);
    }
    Ok(x)
}

pub fn distinct_axes(axes: &[i64], x: Value<'_>) -> Result<Vec<usize>> {
    let mut resolved = Vec::new();
    for &axis in axes {
        let axis = resolve_axis(axis, x)?;
        ensure!(!resolved.contains(&axis), "the axes {axes:?} repeat an axis of {}", x.ty());
        resolved.push(axis);
    }
    Ok(resolved)
}
