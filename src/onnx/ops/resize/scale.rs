//! The new size and the scale of each axis of a resize.

use fuselift_ir::{DType, Dim, Result, Value};

use crate::onnx::constants;
use crate::onnx::node::Node;
use crate::onnx::ops::support::single;

/// The largest denominator that a scale is taken to have been written with.
const MAX_DENOMINATOR: i64 = 1024;

pub struct Stretch<'b> {
    pub axis: usize,
    pub from: Dim,
    pub to: Dim,
    /// The scale is the quotient of these two, which are 0-d f64.
    pub numerator: Value<'b>,
    pub denominator: Value<'b>,
    /// The scale, if it is known to be a whole number.
    pub factor: Option<i64>,
}

impl<'b> Stretch<'b> {
    fn by_ratio(x: Value<'b>, axis: usize, to: Dim, (numerator, denominator): (Dim, Dim)) -> Stretch<'b> {
        let factor = if numerator == denominator { Some(Dim::ONE) } else { numerator.exact_div(&denominator) };
        let [numerator, denominator] = [numerator, denominator].map(|size| x.builder().size(size).cast(DType::F64));
        let factor = factor.and_then(|factor| factor.as_constant());
        Stretch { axis, from: x.shape()[axis].clone(), to, numerator, denominator, factor }
    }
}

pub fn from_scales<'b>(
    node: &Node<'_, 'b>,
    x: Value<'b>,
    axes: &[usize],
    scales: Value<'b>,
) -> Result<Vec<Stretch<'b>>> {
    let (shape, scales) = (x.shape(), scales.reshape([axes.len()]));
    node.builder.take_error().map_err(|error| error.context("there must be a scale for each axis"))?;
    let known = constants::floats(scales);
    let mut stretches = Vec::new();
    for (position, &axis) in axes.iter().enumerate() {
        let (from, scale) = (shape[axis].clone(), known.as_ref().map(|known| known[position] as f32));
        ensure!(scale.is_none_or(|scale| scale > 0.0 && scale.is_finite()), "a scale must be positive and finite");
        // The product is rounded to f32, as it is in the exporters and in ONNX Runtime.
        let given = single(scales.index_axis(0, position));
        let product = (node.builder.size(&from).cast(DType::F32) * given.cast(DType::F32)).cast(DType::I64);
        stretches.push(match scale.and_then(as_fraction) {
            Some((numerator, denominator)) => {
                let exact = (&from * numerator).floor_div(&denominator.into());
                let rounded = from.as_constant().filter(|_| denominator > 1).zip(scale);
                let to = rounded.map_or(exact, |(from, scale)| Dim::from((from as f32 * scale) as i64));
                Stretch::by_ratio(x, axis, to, (numerator.into(), denominator.into()))
            }
            None => {
                let (numerator, denominator) = (given.cast(DType::F64), node.builder.scalar(DType::F64, 1));
                Stretch { axis, from, to: node.size(product)?, numerator, denominator, factor: None }
            }
        });
    }
    Ok(stretches)
}

/// The simplest fraction that rounds to this scale. It turns a symbolic size into plain arithmetic.
fn as_fraction(scale: f32) -> Option<(i64, i64)> {
    let nearest = |denominator: i64| ((f64::from(scale) * denominator as f64).round() as i64, denominator);
    (1..=MAX_DENOMINATOR).map(nearest).find(|&(numerator, denominator)| numerator as f32 / denominator as f32 == scale)
}

pub fn from_sizes<'b>(node: &Node<'_, 'b>, x: Value<'b>, axes: &[usize], sizes: &[Dim]) -> Result<Vec<Stretch<'b>>> {
    ensure!(sizes.len() == axes.len(), "{} axes need as many sizes, not {}", axes.len(), sizes.len());
    let shape = x.shape();
    let ratios = axes.iter().zip(sizes).map(|(&axis, size)| (size.clone(), shape[axis].clone()));
    let policies = [("stretch", None), ("not_larger", Some(Dim::minimum as fn(&Dim, &Dim) -> Dim))];
    let policy =
        node.choice("keep_aspect_ratio_policy", &[policies[0], policies[1], ("not_smaller", Some(Dim::maximum))])?;
    let Some(choose) = policy else {
        return Ok(axes
            .iter()
            .zip(ratios)
            .map(|(&axis, ratio)| Stretch::by_ratio(x, axis, ratio.0.clone(), ratio))
            .collect());
    };
    // One scale serves all axes. The candidates are compared over a common denominator.
    let common = ratios.reduce(|(a, b), (c, d)| (choose(&(a * &d), &(c * &b)), b * d));
    let Some((numerator, denominator)) = common else { return Ok(Vec::new()) };
    let stretch = |&axis: &usize| {
        let to = (&shape[axis] * &numerator * 2 + &denominator).floor_div(&(&denominator * 2));
        Stretch::by_ratio(x, axis, to, (numerator.clone(), denominator.clone()))
    };
    Ok(axes.iter().map(stretch).collect())
}
