//! Attention, as a product, a softmax and a product. Heads lie along axis 1 of `[batch, heads, tokens, size]`.

use fuselift_ir::{DType, Dim, Result, Value};

use super::support::{dims, divide, followed_by, number, pad_axis, size_of, take, widen};
use super::working_dtype;
use crate::onnx::node::Node;
use crate::onnx::scope::Item;

pub fn attention<'b>(node: &Node<'_, 'b>) -> Result<Vec<Value<'b>>> {
    let (input, key, value) = (node.input(0)?, node.input(1)?, node.input(2)?);
    let heads = |x: Value<'b>, attribute: &str| {
        node.ignore(attribute);
        if input.rank() == 3 { split_heads(x, &node.count(attribute, None)?) } else { Ok(x) }
    };
    let (query, key, value) =
        (heads(input, "q_num_heads")?, heads(key, "kv_num_heads")?, heads(value, "kv_num_heads")?);
    let (key, value, past) = with_past(key, value, node.optional_input(4), node.optional_input(5))?;

    let products = scores(query, key, node.attribute("scale")?)?;
    let capped = soft_cap(products, node.attribute_or("softcap", 0.0)?);
    let Bias { terms: bias, may_hide_rows } = Bias::read(node, products, past)?;
    let biased = bias.map_or(capped, |bias| capped + bias.broadcast_to(capped.shape()));
    let precision = node.attribute("softmax_precision")?.filter(|&dtype| dtype == DType::F64);
    let weights = biased.cast(precision.unwrap_or(biased.dtype())).softmax(&[-1]).cast(biased.dtype());

    // A query that sees no key gives zeros. Only the result is corrected, so the softmax stays plain.
    let is_hidden = bias.filter(|_| may_hide_rows).map(|bias| bias.reduce_max(&[-1], true).eq(f32::NEG_INFINITY));
    let guarded = |x: Value<'b>| is_hidden.map_or(x, |is_hidden| is_hidden.select(0, x));
    let y = guarded(mix(weights, value)?).cast(input.dtype());
    let stage = node.attribute_or("qk_matmul_output_mode", 0i64)?;
    let shown = [products, capped, biased, guarded(weights)].into_iter().zip(0..).find(|(_, own)| *own == stage);
    let (shown, _) = shown.ok_or_else(|| invalid!("qk_matmul_output_mode is {stage}, but must be from 0 to 3"))?;
    Ok(vec![if input.rank() == 3 { merge_heads(y)? } else { y }, key, value, shown.cast(input.dtype())])
}

/// What the standard's op adds to its scores.
struct Bias<'b> {
    terms: Option<Value<'b>>,
    may_hide_rows: bool,
}

impl<'b> Bias<'b> {
    fn read(node: &Node<'_, 'b>, scores: Value<'b>, past: Dim) -> Result<Bias<'b>> {
        let (builder, [_, _, queries, keys]) = (node.builder, dims(scores)?);
        let lengths = if node.opset < 24 { None } else { node.optional_input(6) };
        let lengths = lengths.map(|lengths| followed_by(lengths, 3));
        let offset = lengths.map_or(builder.size(past), |lengths| lengths - builder.size(&queries));
        let ahead = distances(offset, &queries, &keys);
        let window = |name| -> Result<Option<i64>> {
            let size = if node.opset < 25 { -1 } else { node.attribute_or(name, -1)? };
            ensure!(size >= -1, "{name} is {size}, but must be -1 or more");
            Ok((size >= 0).then_some(size))
        };
        let (left, right) = (window("left_window_size")?, window("right_window_size")?);
        let limit = if node.attribute_or("is_causal", false)? { Some(0) } else { right };
        let conditions = [
            limit.map(|limit| ahead.le(limit)),
            left.map(|left| ahead.ge(-left)),
            lengths.map(|lengths| builder.iota(&keys).lt(lengths)),
        ];
        let is_visible = conditions.into_iter().flatten().reduce(|a, b| a & b);

        let mut mask = node.optional_input(3).map(|mask| match mask.dtype() {
            DType::Bool => hiding(mask, f32::NEG_INFINITY, scores),
            _ => mask.cast(scores.dtype()),
        });
        // From opset 24 a mask with too few keys hides the rest.
        if let Some(short) = mask.filter(|mask| mask.rank() > 0) {
            let own = size_of(short, -1)?;
            if node.opset >= 24 || own != 1 {
                let hidden = builder.scalar(scores.dtype(), f32::NEG_INFINITY);
                mask = Some(pad_axis(short, short.rank() - 1, (Dim::ZERO, &keys - own), hidden));
            }
        }
        let may_hide_rows = mask.is_some() || lengths.is_some() || left.is_some();
        let terms = [mask, is_visible.map(|is_visible| hiding(is_visible, f32::NEG_INFINITY, scores))];
        let terms = terms.into_iter().flatten().reduce(|a, b| a + b);
        Ok(Bias { terms: terms.map(|terms| terms.broadcast_with([Dim::ONE])), may_hide_rows })
    }
}

/// Its subgraphs may change the scores and the weights.
pub fn flex_attention<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let query = node.input(0)?;
    let precision = node.attribute_or("softmax_precision", working_dtype(query.dtype()))?;
    let modified = |x: Value<'b>, name: &str| -> Result<Value<'b>> {
        if !node.has_attribute(name) {
            return Ok(x);
        }
        match &super::control::import(node, node.subgraph(name)?, &[Item::Tensor(x)])?[..] {
            [result] => Ok(result.tensor()?.broadcast_to(x.shape())),
            _ => Err(invalid!("{name} must have one output")),
        }
    };
    let scores = modified(scores(query, node.input(1)?, node.attribute("scale")?)?.cast(precision), "score_mod")?;
    let weights = modified(scores.softmax(&[-1]), "prob_mod")?;
    Ok(mix(widen(weights), node.input(2)?)?.cast(query.dtype()))
}

/// `[batch, tokens, heads * size]` as `[batch, heads, tokens, size]`.
pub fn split_heads<'b>(x: Value<'b>, heads: &Dim) -> Result<Value<'b>> {
    let [batch, tokens, hidden] = dims(x)?;
    let size = divide(x.builder(), &hidden, heads, "the hidden size");
    // With the size written as this product, the indices into a symbolic one stay simple.
    Ok(take(x, 2, 0, heads * &size).reshape([&batch, &tokens, heads, &size]).transpose(&[0, 2, 1, 3]))
}

pub fn merge_heads(x: Value<'_>) -> Result<Value<'_>> {
    let [batch, heads, tokens, size] = dims(x)?;
    Ok(x.transpose(&[0, 2, 1, 3]).reshape([batch, tokens, heads * size]))
}

/// All keys, all values, and how many of them are from the past.
pub fn with_past<'b>(
    key: Value<'b>,
    value: Value<'b>,
    past_key: Option<Value<'b>>,
    past_value: Option<Value<'b>>,
) -> Result<(Value<'b>, Value<'b>, Dim)> {
    ensure!(past_key.is_some() == past_value.is_some(), "past keys and past values come only together");
    let Some((past_key, past_value)) = past_key.zip(past_value) else { return Ok((key, value, Dim::ZERO)) };
    let builder = key.builder();
    Ok((builder.concat(&[past_key, key], 2), builder.concat(&[past_value, value], 2), size_of(past_key, 2)?))
}

/// The product of each query with each key, in f32 at least. The default scale is `1 / √size`.
pub fn scores<'b>(query: Value<'b>, key: Value<'b>, scale: Option<f32>) -> Result<Value<'b>> {
    let query = widen(query);
    let products = by_groups(query, key.cast(query.dtype()).transpose(&[0, 1, 3, 2]))?;
    Ok(match scale {
        Some(scale) => products * scale,
        None => products * (1.0 / number(size_of(query, 3)?, query).sqrt()),
    })
}

/// The weighted sums of the values.
pub fn mix<'b>(weights: Value<'b>, value: Value<'b>) -> Result<Value<'b>> {
    by_groups(weights, value.cast(weights.dtype()))
}

/// A matrix product in which neighbouring heads of `a` may share one head of `b`.
fn by_groups<'b>(a: Value<'b>, b: Value<'b>) -> Result<Value<'b>> {
    let ([batch, heads, rows, depth], [_, shared, _, columns]) = (dims(a)?, dims(b)?);
    if heads == shared {
        return Ok(a.matmul(b));
    }
    let group = divide(a.builder(), &heads, &shared, "the number of query heads");
    let product = a.reshape([&batch, &shared, &group, &rows, &depth]).matmul(b.expand_dims(&[2]));
    Ok(product.reshape([batch, heads, rows, columns]))
}

pub fn soft_cap(scores: Value<'_>, cap: f32) -> Value<'_> {
    if cap > 0.0 { (scores / cap).tanh() * cap } else { scores }
}

/// How far each key lies ahead of each query, the first of which is at `offset`.
pub fn distances<'b>(offset: Value<'b>, queries: &Dim, keys: &Dim) -> Value<'b> {
    let builder = offset.builder();
    builder.iota(keys) - (followed_by(builder.iota(queries), 1) + offset)
}

/// A term for the scores: 0 where a key is visible, and else the penalty.
pub fn hiding<'b>(is_visible: Value<'b>, penalty: f32, scores: Value<'b>) -> Value<'b> {
    is_visible.select(scores.builder().scalar(scores.dtype(), 0), penalty)
}
