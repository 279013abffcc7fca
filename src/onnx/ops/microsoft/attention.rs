//! Attention with ONNX Runtime's masks, with or without the projection in front.

use fuselift_ir::{Dim, Relation, Result, Value};

use super::fused::plus;
use super::quantized::scaled_product;
use crate::onnx::node::Node;
use crate::onnx::ops::attention::{distances, hiding, merge_heads, mix, scores, split_heads, with_past};
use crate::onnx::ops::support::{dims, divide, followed_by, size_of, take, with_length};

pub fn projected<'b>(node: &Node<'_, 'b>) -> Result<Vec<Value<'b>>> {
    let projection = plus(node.input(0)?.matmul(node.input(1)?), node.optional_input(2));
    from_projection(node, projection, [3, 4].map(|position| node.optional_input(position)), node.optional_input(5))
}

pub fn quantized<'b>(node: &Node<'_, 'b>) -> Result<Vec<Value<'b>>> {
    let x = (node.input(0)?, node.input(3)?, node.optional_input(6));
    let weights = (node.input(1)?, node.input(4)?, node.optional_input(7));
    let projection = plus(scaled_product(x, weights), Some(node.input(2)?)).cast(x.1.dtype());
    from_projection(node, projection, [5, 8].map(|position| node.optional_input(position)), None)
}

/// The last axis of `projection` has the queries, the keys and the values. The past stacks keys and values.
fn from_projection<'b>(
    node: &Node<'_, 'b>,
    projection: Value<'b>,
    [mask, past]: [Option<Value<'b>>; 2],
    bias: Option<Value<'b>>,
) -> Result<Vec<Value<'b>>> {
    node.refuse_flags(&["do_rotary", "past_present_share_buffer"])?;
    node.ignore("rotary_embedding_dim");
    let (heads, total) = (node.count("num_heads", None)?, size_of(projection, 2)?);
    let sizes = match node.attribute::<&[i64]>("qkv_hidden_sizes")? {
        Some(&[query, key, value]) => [query, key, value].map(Dim::from),
        Some(_) => return Err(invalid!("qkv_hidden_sizes must have 3 numbers")),
        None => [(); 3].map(|()| divide(node.builder, &total, &3.into(), "the width of the weights")),
    };
    node.builder.require(sizes.iter().sum::<Dim>(), Relation::Equal, total, "qkv_hidden_sizes must fit the weights");
    let part = |at: usize| split_heads(take(projection, 2, sizes[..at].iter().sum::<Dim>(), &sizes[at]), &heads);
    let [past_key, past_value] = [0, 1].map(|at| past.map(|past| past.index_axis(0, at)));
    let (key, value, past) = with_past(part(1)?, part(2)?, past_key, past_value)?;

    let mut results = vec![attend(node, [part(0)?, key, value], &past, mask, bias)?];
    if node.has_output(1) {
        results.push(node.builder.concat(&[key, value].map(|part| part.expand_dims(&[0])), 0));
    }
    Ok(results)
}

pub fn multi_head<'b>(node: &Node<'_, 'b>) -> Result<Vec<Value<'b>>> {
    if node.optional_input(8).is_some() || node.optional_input(9).is_some() || node.has_output(3) {
        return Err(unsupported!("a shared buffer for the past, and the output qk, are not supported"));
    }
    let (query, heads) = (node.input(0)?, node.count("num_heads", None)?);
    // A packed tensor is `[batch, tokens, heads, parts, size]`.
    let unpack = |packed: Value<'b>, part: usize| merge_heads(packed.index_axis(3, part).transpose(&[0, 2, 1, 3]));
    let parts = match (node.optional_input(1), node.optional_input(2)) {
        (Some(key), Some(value)) => [query, key, value],
        (Some(packed), None) => [query, unpack(packed, 0)?, unpack(packed, 1)?],
        (None, None) => [unpack(query, 0)?, unpack(query, 1)?, unpack(query, 2)?],
        (None, Some(_)) => return Err(invalid!("it has values but no keys")),
    };
    let mut start = Dim::ZERO;
    let mut into_heads = |part: Value<'b>| {
        // Keys and values that have heads already have had their bias.
        if part.rank() == 4 {
            return Ok(part);
        }
        let (own, width) = (start.clone(), size_of(part, -1)?);
        start = &own + &width;
        split_heads(plus(part, node.optional_input(3).map(|bias| take(bias, 0, own, width))), &heads)
    };
    let [query, key, value] = [into_heads(parts[0])?, into_heads(parts[1])?, into_heads(parts[2])?];
    let (key, value, past) = with_past(key, value, node.optional_input(6), node.optional_input(7))?;
    Ok(vec![attend(node, [query, key, value], &past, node.optional_input(4), node.optional_input(5))?, key, value])
}

fn attend<'b>(
    node: &Node<'_, 'b>,
    [query, key, value]: [Value<'b>; 3],
    past: &Dim,
    mask: Option<Value<'b>>,
    bias: Option<Value<'b>>,
) -> Result<Value<'b>> {
    let mut scores = plus(scores(query, key, scale(node)?)?, bias);
    let ([batch, _, queries, keys], penalty) = (dims(scores)?, node.attribute_or("mask_filter_value", -10_000.0)?);
    if let Some(mask) = mask {
        scores = plus(scores, Some(hiding(visible_keys(mask, &batch, &keys)?, penalty, scores)));
    }
    if node.attribute_or("unidirectional", false)? {
        let is_visible = distances(node.builder.size(past), &queries, &keys).le(0);
        scores = scores + hiding(is_visible, f32::NEG_INFINITY, scores);
    }
    merge_heads(mix(scores.softmax(&[-1]), value)?.cast(query.dtype()))
}

/// A scale of 0 stands for the default.
pub fn scale(node: &Node<'_, '_>) -> Result<Option<f32>> {
    Ok(node.attribute("scale")?.filter(|&scale| scale != 0.0))
}

/// A vector has the end of each sequence, and perhaps then the start of each. Other masks have a flag for each key.
fn visible_keys<'b>(mask: Value<'b>, batch: &Dim, keys: &Dim) -> Result<Value<'b>> {
    match &mask.shape()[..] {
        [length] => {
            let reason = "the mask must have one or two positions for each sequence";
            mask.builder().require((length - batch) * (length - batch * 2), Relation::Equal, 0, reason);
            let (bounds, positions) =
                (with_length(mask, 0, &(batch * 2))?, mask.builder().iota(keys).cast(mask.dtype()));
            let [ends, starts] = [&Dim::ZERO, batch].map(|first| followed_by(take(bounds, 0, first, batch), 3));
            Ok(positions.ge(starts) & positions.lt(ends))
        }
        [_, _] => Ok(mask.gt(0).expand_dims(&[1, 2])),
        [_, _, _] => Ok(mask.gt(0).expand_dims(&[1])),
        _ => Err(unsupported!("a mask of {} is not supported", mask.ty())),
    }
}
