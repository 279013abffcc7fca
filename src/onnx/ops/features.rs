//! Ops that prepare features for classical models.

use fuselift_ir::{DType, Dim, Result, Value};

use super::support::{dims, followed_by, take, vector};
use crate::onnx::node::Node;

/// The most comparisons of a whole input that counting n-grams may write out.
const MAX_PASSES: i64 = 1024;
/// The most places in the output that no n-gram fills.
const MAX_GAPS: i64 = 1 << 20;

pub fn array_feature_extractor<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (x, indices) = (node.input(0)?, node.input(1)?);
    let rows = if x.rank() == 1 { x.expand_dims(&[0]) } else { x };
    Ok(rows.gather(indices.reshape([indices.ty().elements()]), -1))
}

pub fn binarizer<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let x = node.input(0)?;
    Ok(x.cast(DType::F64).gt(node.attribute_or("threshold", 0f32)?).cast(x.dtype()))
}

/// Each n-gram of the pool is compared with each place of the input.
pub fn tf_idf<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (builder, x) = (node.builder, node.input(0)?.cast(DType::I64));
    let rows = if x.rank() == 1 { x.expand_dims(&[0]) } else { x };
    let ([batch, _], skips) = (dims(rows)?, node.required::<i64>("max_skip_count")?);
    let lengths = node.required::<i64>("min_gram_length")?..=node.required("max_gram_length")?;
    let (pool, starts) = (node.required::<&[i64]>("pool_int64s")?, node.required::<&[i64]>("ngram_counts")?);
    ensure!(skips >= 0, "max_skip_count must not be negative");
    if skips.saturating_add(1).saturating_mul((starts.len() as i64).saturating_pow(2)) > MAX_PASSES {
        return Err(unsupported!("so many skips and lengths are not supported"));
    }

    let mut counts = Vec::new();
    for (length, &start) in (1..).zip(starts) {
        let end = starts.get(length).map_or(pool.len(), |&end| end as usize);
        let grams = pool.get(start as usize..end).filter(|grams| grams.len() % length == 0);
        let grams = grams.ok_or_else(|| invalid!("ngram_counts does not fit the pool"))?;
        let table = vector(builder, grams)?.reshape([grams.len() / length, length]);
        let mut found = builder.size(0).broadcast_to([batch.clone(), (grams.len() / length).into()]);
        let farthest = if length == 1 { 1 } else { skips + 1 };
        for distance in (1..=farthest).filter(|_| lengths.contains(&(length as i64))) {
            found = found + occurrences(rows, table, length, distance)?;
        }
        counts.push(found);
    }
    let counts = builder.concat(&counts, 1).cast(DType::F32);

    let places = node.required::<&[i64]>("ngram_indexes")?;
    let counts = counts.reshape([batch, places.len().into()]);
    let weights = node.attribute::<&[f32]>("weights")?.map(|weights| vector(builder, weights)).transpose()?;
    let weighted = |x: Value<'b>| weights.map_or(x, |weights| x * weights);
    let modes = [("TF", counts), ("IDF", weighted(counts.minimum(1))), ("TFIDF", weighted(counts))];
    let y = node.choice("mode", &modes)?.pad([(0, 0), (0, 1)], 0).gather(vector(builder, &sources(places)?)?, 1);
    Ok(if x.rank() == 1 { y.squeeze(&[0]) } else { y })
}

/// How often each row of `grams` occurs in each row of `x`, with this distance between its items.
fn occurrences<'b>(x: Value<'b>, grams: Value<'b>, length: usize, distance: i64) -> Result<Value<'b>> {
    let [_, items] = dims(x)?;
    let places = (items - (length as i64 - 1) * distance).maximum(&Dim::ZERO);
    let agrees =
        |item: usize| followed_by(take(x, 1, item as i64 * distance, &places), 1).eq(grams.index_axis(1, item));
    Ok((1..length).fold(agrees(0), |all, item| all & agrees(item)).cast(DType::I64).sum(&[1], false))
}

/// For each place in the output the n-gram that goes there, or else the number of n-grams.
fn sources(places: &[i64]) -> Result<Vec<i64>> {
    let none = places.len() as i64;
    ensure!(places.iter().all(|place| (0..none + MAX_GAPS).contains(place)), "ngram_indexes is out of range");
    let mut sources = vec![none; places.iter().max().map_or(0, |&last| last as usize + 1)];
    for (gram, &place) in (0..).zip(places) {
        if std::mem::replace(&mut sources[place as usize], gram) != none {
            return Err(unsupported!("two n-grams with one index are not supported"));
        }
    }
    Ok(sources)
}
