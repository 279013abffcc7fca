//! When two tensors count as the same, and how close one op must come to the interpreter.

use fuselift::ir::{DType, Literal, Op, ReduceOp, TensorType, evaluate_op};

use super::Outcome;
use super::numbers::{self, bits, float, floats, is_nan, show, ulps_between};

/// The promised 4 ULP, and what the interpreter's own maths may be off by.
const FUNCTION_ULPS: u64 = 5;
/// No blocked sum passes an element through more roundings than this.
const MOST_ROUNDINGS: usize = 256;

/// The same bits, NaN payloads aside.
pub fn identical(actual: &Literal, expected: &Literal) -> Outcome {
    compare(actual, expected, &[], |_, _, _| false)
}

/// Floats may differ by `tolerance` times the expected one's size, plus as much again of `floor`.
pub fn close(actual: &Literal, expected: &Literal, tolerance: f64, floor: f64) -> Outcome {
    let dtype = expected.dtype();
    compare(actual, expected, &[], |_, actual, expected| {
        let [actual, expected] = [actual, expected].map(|bits| float(dtype, bits));
        dtype.is_float() && expected.is_finite() && (actual - expected).abs() <= tolerance * (expected.abs() + floor)
    })
}

/// Checks `actual` against what the interpreter makes of the same operands. Returns whether every
/// kernel on a target must give these very bits; a sum's order or a NaN's payload may vary.
pub fn check_op(op: &Op, operands: &[Literal], actual: &Literal, expected: &Literal) -> Outcome<bool> {
    let dtype = operands.first().map_or(expected.dtype(), |operand| operand.dtype());
    let is_bounded = match op {
        Op::Unary(op) => !op.is_exact(dtype),
        Op::Binary(op) => !op.is_exact(dtype),
        Op::Reduce(op, _) if !op.is_exact(dtype) => return check_float_reduction(*op, &operands[0], actual, expected),
        Op::Contract(_) if dtype.is_float() => return check_float_contraction(op, operands, actual, expected),
        Op::Bitcast(_) => {
            let nans: Vec<bool> = bits(&operands[0]).map(|bits| is_nan(dtype, bits)).collect();
            compare(actual, expected, operands, |at, actual, _| nans[at] && is_nan(dtype, actual))?;
            return Ok(!nans.contains(&true));
        }
        _ => false,
    };
    let ulps = if dtype.size() == 2 { 1 } else { FUNCTION_ULPS };
    compare(actual, expected, operands, |_, actual, expected| {
        let is_number = |bits| !is_nan(dtype, bits);
        let same_sign = (actual ^ expected) & numbers::sign_bit(dtype) == 0;
        is_bounded
            && is_number(actual)
            && is_number(expected)
            && same_sign
            && ulps_between(dtype, actual, expected) <= ulps
    })?;
    Ok(true)
}

/// What bounds the rounding in one result of a reduction, from the finite elements that go into it.
#[derive(Clone, Copy)]
struct Extent {
    /// No partial result is larger.
    largest: f64,
    /// No partial product but 0 is smaller.
    smallest: f64,
    all_integers: bool,
}

fn check_float_reduction(op: ReduceOp, operand: &Literal, actual: &Literal, expected: &Literal) -> Outcome<bool> {
    let (dtype, count) = (operand.dtype(), operand.elements() / expected.elements().max(1));
    let (epsilon, max, min) = accumulator_limits(dtype);
    let extents = extents(op, operand, expected.shape());
    let is_exact = |extent: &Extent| count < 2 || (extent.all_integers && extent.largest * epsilon <= 1.0);
    compare(actual, expected, &[], |at, actual_bits, expected_bits| {
        let (extent, expected) = (extents[at], float(dtype, expected_bits));
        let bound = match op {
            _ if extent.largest > max / 2.0 || extent.smallest < min * 2.0 => return true,
            _ if is_exact(&extent) => return false,
            ReduceOp::Product => count as f64 * epsilon * expected.abs(),
            ReduceOp::Mean => count.min(MOST_ROUNDINGS) as f64 * epsilon * extent.largest / count as f64,
            _ => count.min(MOST_ROUNDINGS) as f64 * epsilon * extent.largest,
        };
        is_within(dtype, actual_bits, expected, bound)
    })?;
    Ok(extents.iter().all(is_exact))
}

fn check_float_contraction(op: &Op, operands: &[Literal], actual: &Literal, expected: &Literal) -> Outcome<bool> {
    let (dtype, result) = (actual.dtype(), TensorType::new(DType::F64, expected.shape().iter().copied()));
    let (epsilon, max, min) = accumulator_limits(dtype);
    // The sum of the sizes of each result's finite terms.
    let size = |x: f64| if x.is_finite() { x.abs() } else { 0.0 };
    let sizes_of = |x: &Literal| Literal::from_slice(&Vec::from_iter(floats(x).map(size)), x.shape());
    let sizes: Vec<f64> =
        evaluate_op(op, &[sizes_of(&operands[0])?, sizes_of(&operands[1])?], &result, &|_| None)?.to_vec()?;
    let Op::Contract(axes) = op else { unreachable!() };
    let count: usize = axes.iter().map(|&axis| operands[0].shape()[axis].max(operands[1].shape()[axis])).product();
    let all_integers = operands.iter().flat_map(floats).all(|x| x.fract() == 0.0);
    let is_exact = all_integers && sizes.iter().all(|size| size * epsilon <= 1.0);
    compare(actual, expected, &[], |at, actual_bits, expected_bits| {
        let bound = (count + 1) as f64 * epsilon * (sizes[at] + min);
        !is_exact && (sizes[at] > max / 2.0 || is_within(dtype, actual_bits, float(dtype, expected_bits), bound))
    })?;
    Ok(is_exact)
}

/// The epsilon, the largest number and the smallest normal one of the dtype that sums of `dtype` are kept in.
fn accumulator_limits(dtype: DType) -> (f64, f64, f64) {
    match dtype {
        DType::F64 => (f64::EPSILON, f64::MAX, f64::MIN_POSITIVE),
        _ => (f32::EPSILON.into(), f32::MAX.into(), f32::MIN_POSITIVE.into()),
    }
}

/// Whether the result could be one within `bound` of `expected`, rounded to its dtype.
fn is_within(dtype: DType, actual_bits: u64, expected: f64, bound: f64) -> bool {
    let actual = float(dtype, actual_bits);
    let [low, high] = [expected - bound, expected + bound].map(|end| numbers::round(dtype, end));
    let is_near = |end| !actual.is_nan() && !is_nan(dtype, end) && ulps_between(dtype, actual_bits, end) <= 1;
    (bound.is_finite() && (actual - expected).abs() <= bound) || is_near(low) || is_near(high)
}

fn extents(op: ReduceOp, operand: &Literal, result_shape: &[usize]) -> Vec<Extent> {
    let mut results = vec![0];
    for (&size, &kept) in operand.shape().iter().zip(result_shape) {
        results = results.into_iter().flat_map(|outer| (0..size).map(move |k| outer * kept + k % kept)).collect();
    }
    let largest = if op == ReduceOp::Product { 1.0 } else { 0.0 };
    let mut extents = vec![Extent { largest, smallest: 1.0, all_integers: true }; result_shape.iter().product()];
    for (size, result) in
        floats(operand).map(f64::abs).zip(results).filter(|(size, _)| size.is_finite() && *size != 0.0)
    {
        let extent = &mut extents[result];
        extent.all_integers &= size.fract() == 0.0;
        if op == ReduceOp::Product {
            extent.largest *= size.max(1.0);
            extent.smallest *= size.min(1.0);
        } else {
            extent.largest += size;
        }
    }
    extents
}

/// `excuses(position, actual, expected)` is asked about each pair of bits that differ, unless both are NaN.
fn compare(
    actual: &Literal,
    expected: &Literal,
    operands: &[Literal],
    excuses: impl Fn(usize, u64, u64) -> bool,
) -> Outcome {
    if actual.ty() != expected.ty() {
        return Err(format!("it is {}, not {}", actual.ty(), expected.ty()).into());
    }
    if actual.bytes() == expected.bytes() {
        return Ok(());
    }
    let dtype = actual.dtype();
    let differs =
        |&(at, (a, b)): &(usize, (u64, u64))| a != b && !(is_nan(dtype, a) && is_nan(dtype, b)) && !excuses(at, a, b);
    let mut differences = bits(actual).zip(bits(expected)).enumerate().filter(differs);
    let Some((at, (a, b))) = differences.next() else { return Ok(()) };
    let (a, b, others) = (show(dtype, a), show(dtype, b), differences.count());
    let mut message = format!("element {at} of {} is {a}, not {b}, and {others} more differ", actual.ty());
    for operand in operands.iter().filter(|operand| operand.shape() == actual.shape()) {
        message += &format!("; an operand has {} there", show(operand.dtype(), bits(operand).nth(at).unwrap()));
    }
    Err(message.into())
}
