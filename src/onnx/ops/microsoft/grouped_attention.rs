//! GroupQueryAttention, in which each sequence has a past of its own length, and its rotary embedding.

use fuselift_ir::{DType, Dim, Relation, Result, Value};

use super::attention::scale;
use super::fused::plus;
use crate::onnx::node::Node;
use crate::onnx::ops::attention::{distances, hiding, merge_heads, mix, scores, soft_cap, split_heads};
use crate::onnx::ops::rotary::{self, rotate};
use crate::onnx::ops::support::{dims, followed_by, pad_axis, size_of, take, with_length, zero};

pub fn attention<'b>(node: &Node<'_, 'b>) -> Result<Vec<Value<'b>>> {
    node.refuse_flags(&["sliding_window_cache", "qk_output"])?;
    node.choice("k_quant_type", &[("NONE", ())])?;
    node.choice("v_quant_type", &[("NONE", ())])?;
    if (12..node.input_count()).any(|position| node.optional_item(position).is_some()) {
        return Err(unsupported!("the inputs behind head_sink are not supported"));
    }
    let (builder, [mut query, mut key, value]) = (node.builder, heads(node)?);
    let [batch, _, tokens, _] = dims(query)?;
    builder.require(size_of(key, 2)?, Relation::Equal, &tokens, "there must be as many new keys as queries");
    let lengths = node.input(5)?.cast(DType::I64).reshape([&batch, &Dim::ONE]) + 1;
    // A first prompt that is padded on the right is shorter than its tokens.
    let past_lengths = (lengths - builder.size(&tokens)).maximum(0);

    let (tables, positions) = ([7, 8].map(|position| node.optional_input(position)), node.optional_input(9));
    let is_interleaved = node.attribute_or("rotary_interleaved", false)?;
    if node.attribute_or("do_rotary", false)? {
        let [Some(cos), Some(sin)] = tables else { return Err(invalid!("do_rotary needs cosines and sines")) };
        let positions = positions.unwrap_or_else(|| past_lengths + builder.iota(&tokens));
        let angles = [cos, sin].map(|table| table.gather(positions, 0));
        (query, key) = (rotate(query, angles, is_interleaved)?, rotate(key, angles, is_interleaved)?);
    }

    let total = node.size(node.input(6)?)?;
    let capacity = node.optional_input(3).map_or(Ok(Dim::ZERO), |past| size_of(past, 2))?.maximum(&total);
    let key = appended(node.optional_input(3), key, past_lengths, &capacity)?;
    let value = appended(node.optional_input(4), value, past_lengths, &capacity)?;

    let scores = soft_cap(scores(query, take(key, 2, 0, &total), scale(node)?)?, node.attribute_or("softcap", 0.0)?);
    let bias = node.optional_input(10).map(|bias| with_length(bias, 3, &total)).transpose()?;
    let is_visible = visible_keys(node, followed_by(past_lengths, 2), followed_by(lengths, 2), &tokens, &total)?;
    let scores = plus(scores, bias) + hiding(is_visible, f32::NEG_INFINITY, scores);
    let mut y = mix(scores.softmax(&[-1]), take(value, 2, 0, &total))?;

    // A sink is one more score, whose value is 0.
    let is_smooth = node.attribute_or("smooth_softmax", 0i64)? == 1;
    let sinks = node.optional_input(11).map(|sinks| followed_by(sinks.cast(y.dtype()), 2));
    if let Some(sinks) = sinks.or(is_smooth.then(|| zero(y))) {
        y = y * (scores.logsumexp(&[-1], true) - sinks).sigmoid();
    }
    Ok(vec![merge_heads(y.cast(query.dtype()))?, key, value])
}

/// The queries, the keys and the values, which may all be packed into the first input.
fn heads<'b>(node: &Node<'_, 'b>) -> Result<[Value<'b>; 3]> {
    let (query, heads, shared) = (node.input(0)?, node.count("num_heads", None)?, node.count("kv_num_heads", None)?);
    if let Some(key) = node.optional_input(1) {
        return Ok([split_heads(query, &heads)?, split_heads(key, &shared)?, split_heads(node.input(2)?, &shared)?]);
    }
    let all = split_heads(query, &(&heads + &shared * 2))?;
    Ok([take(all, 1, 0, &heads), take(all, 1, &heads, &shared), take(all, 1, &heads + &shared, &shared)])
}

/// Each sequence's past, then its new rows, then zeros.
fn appended<'b>(past: Option<Value<'b>>, new: Value<'b>, past_lengths: Value<'b>, capacity: &Dim) -> Result<Value<'b>> {
    let (builder, [batch, heads, tokens, size]) = (new.builder(), dims(new)?);
    let Some(past) = past else { return with_length(new, 2, capacity) };
    let past = pad_axis(past, 2, (Dim::ZERO, capacity - size_of(past, 2)?), zero(new));
    let steps = builder.iota(capacity) - past_lengths;
    let rows = followed_by(builder.iota(&batch) * builder.size(&tokens), 1) + steps.clamp(0, builder.size(&tokens - 1));
    let spread =
        new.transpose(&[0, 2, 1, 3]).reshape([batch * &tokens, heads, size]).gather(rows, 0).transpose(&[0, 2, 1, 3]);
    let steps = steps.expand_dims(&[1, 3]);
    Ok(steps.lt(0).select(past.broadcast_to(spread.shape()), steps.lt(builder.size(tokens)).select(spread, 0)))
}

fn visible_keys<'b>(
    node: &Node<'_, 'b>,
    past: Value<'b>,
    lengths: Value<'b>,
    tokens: &Dim,
    total: &Dim,
) -> Result<Value<'b>> {
    let window = node.attribute_or("local_window_size", -1i64)?;
    if !node.attribute_or("causal", true)? {
        ensure!(window < 0, "a local window needs causal attention");
        return Ok(node.builder.iota(total).lt(lengths));
    }
    let ahead = distances(past, tokens, total);
    Ok(if window > 0 { ahead.le(0) & ahead.gt(-window) } else { ahead.le(0) })
}

pub fn rotary_embedding<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    node.refuse_flags(&["is_packed_batching"])?;
    if node.attribute_or("scale", 1f32)? != 1.0 {
        return Err(unsupported!("a scale other than 1 is not supported"));
    }
    let (x, mut positions, tables) = (node.input(0)?, node.input(1)?, [node.input(2)?, node.input(3)?]);
    if positions.rank() < 2 {
        // It is the position of the first token.
        positions = positions.reshape([1, 1]) + node.builder.iota(size_of(x, -2)?).cast(positions.dtype());
    }
    let heads = match node.attribute_or("num_heads", 0i64)? {
        _ if x.rank() == 4 => None,
        0 => Some(size_of(x, -1)?.floor_div(&(size_of(tables[0], -1)? * 2))),
        heads => Some(heads.into()),
    };
    rotary::embed(node, heads, tables.map(|table| table.gather(positions, 0)))
}
