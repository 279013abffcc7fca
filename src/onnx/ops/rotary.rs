//! Rotary position embedding.

use fuselift_ir::{Dim, Relation, Result, Value};

use super::attention::{merge_heads, split_heads};
use super::support::{dims, size_of, take, widen};
use crate::onnx::node::Node;

pub fn rotary_embedding<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (x, positions) = (node.input(0)?, node.optional_input(3));
    let tables = [node.input(1)?, node.input(2)?];
    node.ignore("num_heads");
    let heads = if x.rank() == 3 { Some(node.count("num_heads", None)?) } else { None };
    embed(node, heads, tables.map(|table| positions.map_or(table, |positions| table.gather(positions, 0))))
}

/// Rotates input 0 as the attributes say. It is split into `heads` for that, unless it has an axis for them.
pub fn embed<'b>(node: &Node<'_, 'b>, heads: Option<Dim>, angles: [Value<'b>; 2]) -> Result<Value<'b>> {
    let input = node.input(0)?;
    let x = heads.as_ref().map_or(Ok(input), |heads| split_heads(input, heads))?;
    let rotated_size = match node.attribute_or("rotary_embedding_dim", 0i64)? {
        0 => size_of(x, 3)?,
        size => size.into(),
    };
    let reason = format!("the cosines and sines must be for a rotated size of {rotated_size}");
    node.builder.require(size_of(angles[0], -1)? * 2, Relation::Equal, rotated_size, &reason);
    let y = rotate(x, angles, node.attribute_or("interleaved", false)?)?;
    if heads.is_some() { merge_heads(y) } else { Ok(y) }
}

/// Turns pairs at the front of each head of `[batch, heads, tokens, size]`. The cosines and sines are
/// `[batch, tokens, pairs]`. A pair is two neighbours if `is_interleaved`, and else one from each half.
pub fn rotate<'b>(x: Value<'b>, angles: [Value<'b>; 2], is_interleaved: bool) -> Result<Value<'b>> {
    let (builder, [batch, heads, tokens, size], [_, _, pairs]) = (x.builder(), dims(x)?, dims(angles[0])?);
    let (wide, two, width) = (widen(x), Dim::from(2), &pairs * 2);
    let (axis, inner) = if is_interleaved { (4, [&pairs, &two]) } else { (3, [&two, &pairs]) };
    let front = take(wide, 3, 0, &width).reshape([&batch, &heads, &tokens].into_iter().chain(inner));
    let [first, second] = [0, 1].map(|member| take(front, axis, member, 1));
    let [cos, sin] =
        angles.map(|part| part.cast(wide.dtype()).expand_dims(&[1, axis as i64]).broadcast_to(first.shape()));

    let turned = builder.concat(&[first * cos - second * sin, first * sin + second * cos], axis as i64);
    let turned = turned.reshape([&batch, &heads, &tokens, &width]).cast(x.dtype());
    Ok(if width == size { turned } else { builder.concat(&[turned, take(x, 3, &width, size - &width)], 3) })
}
