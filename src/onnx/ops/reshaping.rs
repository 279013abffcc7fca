//! Ops that rearrange or repeat all of a tensor's elements.

use std::iter::zip;

use fuselift_ir::{Dim, Error, ErrorKind, MAX_RANK, Relation, Result, Symbol, Value};

use super::support::dims;
use crate::onnx::node::Node;
use crate::onnx::sizes::magnitude;

/// In the new shape, -1 stands for what is left, and 0 copies the input's size unless `allowzero` is set.
pub fn reshape<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (x, entries) = (node.input(0)?, node.sizes(node.input(1)?)?);
    if entries.len() > MAX_RANK {
        let cause = format!("the shape has {} axes, and the limit on rank is {MAX_RANK}", entries.len());
        return Err(Error::new(ErrorKind::OverLimit, cause));
    }
    let (own, copies_zero) = (x.shape(), !node.attribute_or("allowzero", false)?);
    let meaning_of_zero = |axis: usize| own.get(axis).filter(|_| copies_zero).cloned().unwrap_or(Dim::ZERO);
    let zeros: Vec<Dim> = (0..entries.len()).map(meaning_of_zero).collect();
    if entries.iter().any(|entry| entry.any_symbol(&mut Symbol::is_signed)) {
        return Ok(x.reshape(decode_at_run_time(node, x, &entries, &zeros)));
    }
    // A size that was computed from other sizes is taken as it is, which keeps it recognisable.
    for (entry, zero) in zip(&entries, &zeros).filter(|(entry, zero)| entry.as_constant().is_none() && entry != zero) {
        let reason = format!("reshape({}): the size {entry} must not be 0, which would stand for {zero}", x.ty());
        node.builder.require(zero.minimum(&Dim::ONE), Relation::AtMost, entry, &reason);
    }
    Ok(x.reshape(zip(entries, zeros).map(|(entry, zero)| if entry == 0 { zero } else { entry })))
}

/// The sizes for entries that the caller gives, any of which may turn out to be 0 or -1.
fn decode_at_run_time(node: &Node<'_, '_>, x: Value<'_>, entries: &[Dim], zeros: &[Dim]) -> Vec<Dim> {
    let negatives: Dim = entries.iter().map(|entry| (-entry).maximum(&Dim::ZERO)).sum();
    let reason = format!("reshape({}): the new shape may have one -1, and nothing else below 0", x.ty());
    node.builder.require(negatives, Relation::AtMost, 1, &reason);

    // Positive only where the entry is 0.
    let copied: Vec<Dim> = zip(entries, zeros).map(|(entry, zero)| zero * (Dim::ONE - magnitude(entry))).collect();
    let known: Dim = zip(entries, &copied).map(|(entry, copied)| magnitude(entry).maximum(copied)).product();
    let left = x.ty().elements().floor_div(&known);
    let size = |(entry, copied): (&Dim, &Dim)| match entry.as_constant() {
        Some(1..) => entry.clone(),
        _ => entry.maximum(copied).maximum(&(-entry * &left)),
    };
    zip(entries, &copied).map(size).collect()
}

pub fn flatten<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let x = node.input(0)?;
    let shape = x.shape();
    let axis = if node.attribute_or("axis", 1)? == shape.len() as i64 { shape.len() } else { node.axis(1, x)? };
    Ok(x.reshape([shape[..axis].iter().product::<Dim>(), shape[axis..].iter().product()]))
}

pub fn squeeze<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let x = node.input(0)?;
    if let Some(axes) = node.axis_list(1, 13)? {
        return Ok(x.squeeze(&axes));
    }
    // Every axis of size 1 goes. The rank is fixed now, so a symbolic size has to stay 1, or stay off it.
    let mut axes = Vec::new();
    for (axis, size) in (0..).zip(x.shape()) {
        if node.expected(&size) == Some(1) {
            axes.push(axis);
        } else {
            let reason = format!("squeeze({}) was imported as keeping axis {axis}, so {size} must not be 1", x.ty());
            node.builder.require(1, Relation::AtMost, magnitude(&(size - 1)), &reason);
        }
    }
    Ok(x.squeeze(&axes))
}

pub fn unsqueeze<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let axes = node.axis_list(1, 13)?.ok_or_else(|| invalid!("its axes are missing"))?;
    Ok(node.input(0)?.expand_dims(&axes))
}

pub fn transpose<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let x = node.input(0)?;
    let reversed: Vec<i64> = x.axes().into_iter().rev().collect();
    Ok(x.transpose(node.attribute("perm")?.unwrap_or(&reversed[..])))
}

pub fn tile<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (mut x, repeats) = (node.input(0)?, node.sizes(node.input(1)?)?);
    let mut shape = x.shape();
    ensure!(repeats.len() == shape.len(), "{} needs {} repeats, not {}", x.ty(), shape.len(), repeats.len());
    for (axis, count) in repeats.into_iter().enumerate().filter(|(_, count)| *count != 1) {
        let mut copies = shape.clone();
        copies.insert(axis, count.clone());
        shape[axis] = &shape[axis] * count;
        x = x.expand_dims(&[axis as i64]).broadcast_to(copies).reshape(&shape);
    }
    Ok(x)
}

pub fn depth_to_space<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (x, [batch, channels, height, width], block, is_depth_first) = blocks(node)?;
    let depth = channels.floor_div(&(&block * &block));
    let moved = match is_depth_first {
        true => x.reshape([&batch, &block, &block, &depth, &height, &width]).transpose(&[0, 3, 4, 1, 5, 2]),
        false => x.reshape([&batch, &depth, &block, &block, &height, &width]).transpose(&[0, 1, 4, 2, 5, 3]),
    };
    Ok(moved.reshape([batch, depth, height * &block, width * &block]))
}

pub fn space_to_depth<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (x, [batch, channels, height, width], block, is_depth_first) = blocks(node)?;
    let (rows, columns) = (height.floor_div(&block), width.floor_div(&block));
    let split = x.reshape([&batch, &channels, &rows, &block, &columns, &block]);
    let moved = split.transpose(if is_depth_first { &[0, 3, 5, 1, 2, 4] } else { &[0, 1, 3, 5, 2, 4] });
    Ok(moved.reshape([batch, channels * &block * &block, rows, columns]))
}

/// The input, its shape, the side of a block, and whether the depth varies fastest among the channels.
fn blocks<'b>(node: &Node<'_, 'b>) -> Result<(Value<'b>, [Dim; 4], Dim, bool)> {
    let (x, block) = (node.input(0)?, node.required::<i64>("blocksize")?);
    ensure!(block > 0, "the blocksize is {block}, but must be positive");
    Ok((x, dims(x)?, block.into(), node.choice("mode", &[("DCR", true), ("CRD", false)])?))
}
