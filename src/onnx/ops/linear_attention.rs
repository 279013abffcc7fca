//! LinearAttention: a loop over the tokens, whose state is a matrix for each head.

use fuselift_ir::{DType, Dim, Relation, Result, Trip, Value};

use super::sequence::row;
use super::support::{dims, divide, move_axis, number, repeat_each, size_of};
use crate::onnx::node::Node;

pub fn linear_attention<'b>(node: &Node<'_, 'b>) -> Result<Vec<Value<'b>>> {
    // It is only a hint.
    node.ignore("chunk_size");
    let (builder, input, past) = (node.builder, node.input(0)?, node.optional_input(3));
    let (query_heads, key_heads) = (node.count("q_num_heads", None)?, node.count("kv_num_heads", None)?);
    let heads = match if node.opset < 29 { 0 } else { node.attribute_or("v_num_heads", 0i64)? } {
        0 => key_heads.clone(),
        _ => node.count("v_num_heads", None)?,
    };
    ensure!(
        heads == key_heads || query_heads == key_heads,
        "with v_num_heads, queries and keys must have equally many heads"
    );
    let rules =
        [("gated_delta", [true, true]), ("gated", [true, false]), ("delta", [false, true]), ("linear", [false, false])];
    let (decay, rate) = (node.optional_input(4), node.optional_input(5));
    let is_given = [decay.is_some(), rate.is_some()];
    ensure!(
        node.choice("update_rule", &rules)? == is_given,
        "decay and beta must be given just if the update_rule uses them"
    );

    // Each operand becomes `[tokens, batch, heads, …]`, with two more axes that line up with the state's.
    let [batch, tokens, _] = dims(input)?;
    let split = |x: Value<'b>, heads: &Dim| {
        let size = divide(builder, &size_of(x, 2)?, heads, "the hidden size");
        move_axis(x.cast(DType::F32).reshape([&batch, &tokens, heads, &size]), 1, 0)
    };
    let copies = divide(builder, &heads, &key_heads, "v_num_heads");
    let key = repeat_each(split(node.input(1)?, &key_heads)?, 2, &copies).expand_dims(&[4]);
    let value = split(node.input(2)?, &heads)?.expand_dims(&[3]);
    let (depth, width) = (size_of(key, 3)?, size_of(value, 4)?);
    let group = divide(builder, &query_heads, &key_heads, "q_num_heads");
    let query = split(input, &query_heads)?;
    builder.require(size_of(query, 3)?, Relation::Equal, &depth, "queries and keys must have one head size");
    let query = repeat_each(query, 2, &copies).reshape([&tokens, &batch, &heads, &group, &depth]);
    let decay = decay.map(|decay| split(decay, &heads)).transpose()?.map(|decay| decay.exp().expand_dims(&[4]));
    let rate = rate.map(|rate| split(rate, &size_of(rate, 2)?)).transpose()?.map(|rate| rate.expand_dims(&[4]));

    let shape = [&batch, &heads, &depth, &width];
    let initial = past.map_or(builder.scalar(DType::F32, 0), |past| past.cast(DType::F32)).broadcast_to(shape);
    let state_dtype = past.unwrap_or(input).dtype();
    builder.take_error()?;
    let results = builder.repeat(&tokens, &[initial], |token, state| {
        let now = |x: Value<'b>| row(x, &token);
        let kept = decay.map_or(state[0], |decay| state[0] * now(decay).broadcast_to(shape));
        let update = rate.map_or(now(value), |rate| {
            (now(value) - (kept * now(key)).sum(&[2], true)) * now(rate).broadcast_to(now(value).shape())
        });
        let next = kept + now(key) * update;
        let snapshot = node.has_output(2).then(|| next.cast(state_dtype));
        Trip::new([next]).stack([now(query).matmul(next)].into_iter().chain(snapshot))
    });
    let [last, outputs, snapshots @ ..] = &results[..] else {
        return Err(invalid!("its operands do not fit together"));
    };

    let scale = match node.attribute_or("scale", 0f32)? {
        0.0 => 1.0 / number(&depth, *outputs).sqrt(),
        scale => builder.scalar(DType::F32, scale),
    };
    let y = move_axis(*outputs * scale, 0, 1)?.reshape([&batch, &tokens, &(&heads * group * width)]);
    let snapshots = snapshots.iter().map(|&all| move_axis(all, 0, 1));
    [Ok(y.cast(input.dtype())), Ok(last.cast(state_dtype))].into_iter().chain(snapshots).collect()
}
