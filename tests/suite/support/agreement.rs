//! When two tensors count as the same, and how close one op must come to the interpreter.

use fuselift::check::judge_op;
use fuselift::ir::{Literal, Op};

use super::Outcome;
use super::numbers::{bits, float, is_nan, show};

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
    if let Op::Bitcast(_) = op {
        let nans: Vec<bool> = bits(&operands[0]).map(|bits| is_nan(dtype, bits)).collect();
        compare(actual, expected, operands, |at, actual, _| nans[at] && is_nan(dtype, actual))?;
        return Ok(!nans.contains(&true));
    }
    if actual.ty() != expected.ty() {
        return identical(actual, expected).map(|()| true);
    }
    let (wrong, is_exact) = judge_op(op, operands, actual, expected)?;
    compare(actual, expected, operands, |at, _, _| wrong.binary_search(&at).is_err())?;
    Ok(is_exact || !matches!(op, Op::Reduce(..) | Op::Contract(_)))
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
