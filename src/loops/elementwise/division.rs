//! Integer division, which no vector unit has, through floats.
//!
//! A float quotient truncates to the right integer if the significand holds the dividend: the true
//! quotient then lies too far below the next integer to round to it.

use super::cast;
use super::integer::{magnitude, multiply, negate_where, shift_by, widened};
use crate::ir::BinaryOp;
use crate::loops::math::{Lanes, in_pieces, power_of_two};
use crate::loops::{Conversion, Lane, Shift};

/// Either quotient or either remainder. By zero gives 0.
pub fn divide<'a>(op: BinaryOp, signed: bool, x: Lanes<'a>, y: Lanes<'a>) -> Lanes<'a> {
    let floors = signed && matches!(op, BinaryOp::FloorDiv | BinaryOp::Mod);
    let (quotient, remainder) = match known_divisor(signed, y) {
        Some(0) => return x.constant(0),
        Some(divisor) if divisor.count_ones() == 1 && divisor > 0 => {
            by_power_of_two(signed, floors, x, divisor.ilog2())
        }
        _ => {
            let quotient = truncated_quotient(signed, x, y);
            let remainder = x - multiply(quotient, y);
            if floors {
                let rounded_up = (remainder ^ y).less(0).and_not(remainder.equals(0));
                (quotient + rounded_up.bitcast(x.lane()), remainder + (y & rounded_up))
            } else {
                (quotient, remainder)
            }
        }
    };
    let result = if matches!(op, BinaryOp::Div | BinaryOp::FloorDiv) { quotient } else { remainder };
    if y.as_constant().is_some() { result } else { result.and_not(y.equals(0)) }
}

fn known_divisor(signed: bool, y: Lanes) -> Option<i128> {
    let unused = 128 - y.lane().bits();
    y.as_constant().map(i128::from).map(|bits| if signed { bits << unused >> unused } else { bits })
}

fn by_power_of_two(signed: bool, floors: bool, x: Lanes, exponent: u32) -> (Lanes, Lanes) {
    let low_bits = ((1u64 << exponent) - 1) as i64;
    let shift = if signed { Shift::RightSigned } else { Shift::RightUnsigned };
    if floors || !signed {
        return (shift_by(shift, x, exponent), x & low_bits);
    }
    let biased = x + (x.constant(low_bits) & x.less(0));
    (shift_by(shift, biased, exponent), x - (biased & !low_bits))
}

/// Some value where the divisor is 0.
fn truncated_quotient<'a>(signed: bool, x: Lanes<'a>, y: Lanes<'a>) -> Lanes<'a> {
    let known = known_divisor(signed, y);
    let through = |float: Lane, [x, y]: [Lanes<'a>; 2]| {
        let to_float = |x: Lanes<'a>| cast::integer_to_float(x, signed || float == Lane::F32, float);
        // A reciprocal a little too large keeps exact multiples from falling short.
        let excess = if float == Lane::F32 { power_of_two(-20) } else { power_of_two(-40) };
        let quotient = match known {
            Some(divisor) => to_float(x) * ((1.0 + excess) / divisor as f64),
            None => to_float(x) / to_float(y),
        };
        quotient.convert(Conversion::FloatToInt, Lane::I32)
    };
    match x.lane() {
        Lane::I64 if signed => negate_where((x ^ y).less(0), long_quotient(magnitude(x), magnitude(y))),
        Lane::I64 => long_quotient(x, y),
        Lane::I32 => {
            let quotient = in_pieces(Lane::F64, [x, y], &|operands| through(Lane::F64, operands));
            // Only these quotients can lie outside i32.
            match known {
                Some(divisor) if divisor != -1 => quotient,
                _ if signed => quotient.replace(y.equals(-1), -x),
                _ => quotient.replace(y.equals(1), x),
            }
        }
        _ => widened(Lane::I32, signed, [x, y], |operands| through(Lane::F32, operands)),
    }
}

/// Of unsigned 64-bit lanes.
fn long_quotient<'a>(x: Lanes<'a>, y: Lanes<'a>) -> Lanes<'a> {
    const UNIT_PLACE: f64 = power_of_two(52);
    let to_float = |x: Lanes<'a>| (x.bitcast(Lane::F64) | UNIT_PLACE) - UNIT_PLACE;
    let short = (((to_float(x) / to_float(y)).trunc() + UNIT_PLACE) ^ UNIT_PLACE).bits();
    short.replace_rarely(((x | y) >> 52).greater(0), [x, y], |[x, y]| {
        // Each estimate is a little low. The first leaves a quotient below 2^16, the second 0 or 1.
        let reciprocal = (1.0 - power_of_two(-50)) / cast::integer_to_float(y, false, Lane::F64);
        let (quotient, rest) = (0..2).fold((x.constant(0), x), |(quotient, rest), _| {
            let estimate = cast::wrap_to_64_bits(cast::integer_to_float(rest, false, Lane::F64) * reciprocal);
            (quotient + estimate, rest - estimate * y)
        });
        quotient + 1 + rest.less_unsigned(y).bits()
    })
}
