//! The ranges of reductions and contractions, whose floats a kernel may add in any order.

use std::iter::zip;

use fuselift_ir::{BinaryOp, DType, Literal, ReduceOp, Result, TensorType, evaluate_op};

use super::elementwise::combined;
use super::estimate::{Application, Estimate, reduced_positions};
use super::range::{Range, float, floats};

/// No blocked sum passes an element through more roundings than this.
const MOST_ROUNDINGS: usize = 256;

/// What bounds the error in one result of a reduction, from the finite elements that go into it.
#[derive(Clone, Copy)]
struct Extent {
    /// No partial result is larger.
    largest: f64,
    /// No partial product but 0 is smaller.
    smallest: f64,
    /// How far the elements may be off, added up. For a product, each counts in proportion to its size.
    doubt: f64,
    all_integers: bool,
}

/// Of a sum, a mean or a product of floats.
pub fn rounded(op: ReduceOp, operand: &Estimate, value: &Literal) -> Vec<Range> {
    let (dtype, count) = (value.dtype(), operand.value.elements() / value.elements());
    let (epsilon, max, min) = accumulator_limits(dtype);
    let range = |(bits, extent): (u64, Extent)| {
        let (centre, sum_error) = (float(dtype, bits), count.min(MOST_ROUNDINGS) as f64 * epsilon * extent.largest);
        let is_exact = count < 2 || extent.all_integers && extent.largest * epsilon <= 1.0;
        let distance = match op {
            _ if count > 1 && (extent.largest > max / 2.0 || extent.smallest < min * 2.0) => return Range::ANY,
            _ if is_exact && extent.doubt == 0.0 => return Range::point(dtype, bits),
            ReduceOp::Product if extent.doubt > 0.5 => return Range::ANY,
            ReduceOp::Product if !centre.is_finite() => 0.0,
            ReduceOp::Product => (count as f64 * epsilon * extent.doubt.exp() + extent.doubt.exp_m1()) * centre.abs(),
            ReduceOp::Mean => (sum_error + extent.doubt) / count as f64,
            _ => sum_error + extent.doubt,
        };
        Range::around(dtype, centre, distance)
    };
    zip(value.bits(), extents(op, operand, value)).map(range).collect()
}

fn extents(op: ReduceOp, operand: &Estimate, value: &Literal) -> Vec<Extent> {
    let largest = if op == ReduceOp::Product { 1.0 } else { 0.0 };
    let mut extents = vec![Extent { largest, smallest: 1.0, doubt: 0.0, all_integers: true }; value.elements()];
    for ((size, doubt), result) in zip(sizes(operand), reduced_positions(operand.value.shape(), value.shape())) {
        let extent = &mut extents[result];
        extent.all_integers &= size.fract() == 0.0;
        match op {
            ReduceOp::Product if size == 0.0 && doubt == 0.0 => {}
            ReduceOp::Product => {
                extent.largest *= size.max(1.0);
                extent.smallest *= size.min(1.0);
                extent.doubt += if doubt == 0.0 { 0.0 } else { (doubt / size).max(f64::MIN_POSITIVE) };
            }
            _ => (extent.largest, extent.doubt) = (extent.largest + size + doubt, extent.doubt + doubt),
        }
    }
    extents
}

/// Of a contraction of floats.
pub fn contracted(application: Application, axes: &[usize], value: &Literal) -> Result<Vec<Range>> {
    let (dtype, [a, b]) = (value.dtype(), [0, 1].map(|at| application.operands[at]));
    let (epsilon, max, min) = accumulator_limits(dtype);
    // The sum of the sizes of each result's finite terms.
    let totals = |size: fn((f64, f64)) -> f64| -> Result<Vec<f64>> {
        let sizes_of = |x: &Estimate| Literal::from_slice(&Vec::from_iter(sizes(x).map(size)), x.value.shape());
        let result = TensorType::new(DType::F64, value.shape().iter().copied());
        evaluate_op(application.op, &[sizes_of(a)?, sizes_of(b)?], &result, &|_| None)?.to_vec()
    };
    let (usual, has_doubt) = (totals(|(size, _)| size)?, !a.is_exact() || !b.is_exact());
    let largest = if has_doubt { totals(|(size, doubt)| size + doubt)? } else { usual.clone() };

    let count: usize = axes.iter().map(|&axis| a.value.shape()[axis].max(b.value.shape()[axis])).product();
    let elements = || floats(&a.value).chain(floats(&b.value));
    let is_exact = !has_doubt && elements().all(|x| x.fract() == 0.0) && usual.iter().all(|size| size * epsilon <= 1.0);
    // An infinity times a factor that may be 0, or of either sign.
    let may_flip = has_doubt && elements().any(f64::is_infinite);
    let range = |(bits, (usual, largest)): (u64, (f64, f64))| {
        let centre = float(dtype, bits);
        let doubt = if has_doubt { largest - usual + 4.0 * f64::EPSILON * largest } else { 0.0 };
        match is_exact {
            true => Range::point(dtype, bits),
            false if largest > max / 2.0 || may_flip && !centre.is_finite() => Range::ANY,
            false => Range::around(dtype, centre, (count + 1) as f64 * epsilon * (largest + min) + doubt),
        }
    };
    Ok(zip(value.bits(), zip(usual, largest)).map(range).collect())
}

/// Of a reduction that does not round, over elements that are not exact.
pub fn folded(op: ReduceOp, operand: &Estimate, value: &Literal) -> Vec<Range> {
    let step = match op {
        ReduceOp::Min | ReduceOp::All => BinaryOp::Min,
        ReduceOp::Max | ReduceOp::Any => BinaryOp::Max,
        ReduceOp::Sum => BinaryOp::Add,
        ReduceOp::Product => BinaryOp::Mul,
        _ => return vec![Range::ANY; value.elements()],
    };
    let mut results: Vec<Option<Range>> = vec![None; value.elements()];
    for (&range, result) in zip(&*operand.ranges(), reduced_positions(operand.value.shape(), value.shape())) {
        results[result] = Some(results[result].map_or(range, |so_far| combined(step, value.dtype(), [so_far, range])));
    }
    results.into_iter().map(|range| range.unwrap_or(Range::ANY)).collect()
}

/// For each element its size, or 0 if it is not finite, and how far it may be off.
fn sizes(x: &Estimate) -> impl Iterator<Item = (f64, f64)> {
    let (dtype, ranges) = (x.value.dtype(), (!x.is_exact()).then(|| x.ranges()));
    floats(&x.value).enumerate().map(move |(at, centre)| {
        let doubt = ranges.as_ref().map_or(0.0, |ranges| ranges[at].reach(dtype, centre));
        (if centre.is_finite() { centre.abs() } else { 0.0 }, doubt)
    })
}

/// The epsilon, the largest number and the smallest normal one of the dtype that sums of `dtype` are kept in.
fn accumulator_limits(dtype: DType) -> (f64, f64, f64) {
    match dtype {
        DType::F64 => (f64::EPSILON, f64::MAX, f64::MIN_POSITIVE),
        _ => (f32::EPSILON.into(), f32::MAX.into(), f32::MIN_POSITIVE.into()),
    }
}
