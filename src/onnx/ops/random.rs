//! Random numbers. Each is a hash of its position and of a key that the host draws whenever the
//! node runs, so they are computed in fused kernels, and do not depend on the number of threads.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};

use fuselift_ir::{Callback, DType, Dim, Result, Shape, TensorType, Value};

use super::working_dtype;
use crate::onnx::node::Node;

/// The step and the two multipliers of SplitMix64 (Steele, Lea and Flood, 2014).
const GOLDEN_GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;
const MIXERS: [(u64, u64); 2] = [(30, 0xbf58_476d_1ce4_e5b9), (27, 0x94d0_49bb_1331_11eb)];

pub fn random_uniform<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let TensorType { dtype, shape, .. } = result_type(node)?;
    let draws = Draws::new(node, &shape)?.uniform(0, working_dtype(dtype));
    let (low, high) = (node.coefficient("low", 0.0, draws)?, node.coefficient("high", 1.0, draws)?);
    Ok((draws * (high - low) + low).cast(dtype))
}

/// By Box and Muller's transform.
pub fn random_normal<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let TensorType { dtype, shape, .. } = result_type(node)?;
    let draws = Draws::new(node, &shape)?;
    let [radius, angle] = [0, 1].map(|stream| draws.uniform(stream, working_dtype(dtype)));
    let normal = ((1.0 - radius).log() * -2.0).sqrt() * (angle * std::f64::consts::TAU).cos();
    Ok((normal * node.coefficient("scale", 1.0, normal)? + node.coefficient("mean", 0.0, normal)?).cast(dtype))
}

pub fn bernoulli<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let chances = node.input(0)?;
    ensure!(chances.dtype().is_float(), "the probabilities must be floats, not {}", chances.ty());
    let dtype = working_dtype(chances.dtype());
    let draws = Draws::new(node, &chances.shape())?.uniform(0, dtype);
    Ok(draws.lt(chances.cast(dtype)).cast(node.attribute_or("dtype", chances.dtype())?))
}

/// The class whose logit is the largest after Gumbel noise is added.
pub fn multinomial<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let logits = node.input(0)?;
    let ([batch, classes], true) = (&logits.shape()[..], logits.dtype().is_float()) else {
        return Err(invalid!("the logits must be a matrix of floats, not {}", logits.ty()));
    };
    let shape = [batch.clone(), node.count("sample_size", Some(1))?, classes.clone()];
    let draws = Draws::new(node, &shape)?.uniform(0, DType::F64);
    let scores = logits.cast(DType::F64).expand_dims(&[1]) - (-draws.log()).log();
    Ok(scores.argmax(&[2], false).cast(node.attribute_or("dtype", DType::I32)?))
}

/// From the attributes, or from the input of the ops that end in `Like`.
fn result_type(node: &Node<'_, '_>) -> Result<TensorType> {
    let like = match node.optional_input(0) {
        Some(input) => input.ty(),
        None => TensorType::new(DType::F32, node.required::<&[i64]>("shape")?.iter().copied()),
    };
    let dtype = node.attribute_or("dtype", like.dtype)?;
    ensure!(dtype.is_float(), "its numbers must be floats, not {dtype}");
    Ok(TensorType::new(dtype, like.shape))
}

/// The state of a generator at each element.
struct Draws<'b>(Value<'b>);

impl<'b> Draws<'b> {
    fn new(node: &Node<'_, 'b>, shape: &[Dim]) -> Result<Draws<'b>> {
        let seed = node.attribute::<f32>("seed")?;
        let runs = AtomicU64::new(
            seed.map_or_else(|| RandomState::new().hash_one(()), |seed| u64::from(seed.to_bits()) << 32),
        );
        let next_run = Callback::new("random seed", move |_, results| {
            results[0].as_mut_slice::<u64>()?[0] = runs.fetch_add(1, Ordering::Relaxed);
            Ok(())
        });
        let run = node.builder.opaque(&next_run, &[], &[TensorType::new(DType::U64, Shape::new())])[0];
        let positions = node.builder.iota(shape.iter().product::<Dim>()).cast(DType::U64).reshape(shape);
        Ok(Draws(mixed(run) + positions * GOLDEN_GAMMA.wrapping_mul(2)))
    }

    /// From 0 up to but without 1. Each element has the streams 0 and 1.
    fn uniform(&self, stream: u64, dtype: DType) -> Value<'b> {
        let (bits, integer) = if dtype == DType::F64 { (53, DType::I64) } else { (24, DType::I32) };
        (mixed(self.0 + stream * GOLDEN_GAMMA) >> (64 - bits)).cast(integer).cast(dtype) * 0.5_f64.powi(bits)
    }
}

fn mixed(state: Value<'_>) -> Value<'_> {
    let product = MIXERS.into_iter().fold(state, |x, (shift, multiplier)| (x ^ (x >> shift)) * multiplier);
    product ^ (product >> 31)
}
