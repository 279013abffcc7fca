//! Logarithms. Each writes its argument as `2^n (1 + f)`, with `1 + f` between `sqrt(1/2)` and
//! `sqrt(2)`, and uses `log(1 + f) = 2 atanh(s)` with `s = f / (2 + f)`.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

use super::coefficients::{LN_2_PAIR, LOG, LOG_FOR_POW, TWO_THIRDS_PAIR};
use super::pair::Pair;
use super::{Lanes, power_of_two};
use crate::loops::{Conversion, Lane};

/// Error: 1.5 ULP.
pub fn log(x: Lanes) -> Lanes {
    let [n, significand] = decompose(x);
    n.mul_add(LN_2 * exponent_unit(x), log1p_near_zero(significand - 1.0, significand + 1.0))
}

/// Takes `n` from the rounded `1 + x`, but `f` from `x` itself. Error: 1.9 ULP.
pub fn log1p(x: Lanes) -> Lanes {
    let sum = x + 1.0;
    let [n, significand] = decompose_normal(sum);
    let exponent_bits = sum.bits() - significand.bits();
    let scale_down = |value| (Lanes::bits(value) - exponent_bits).bitcast(x.lane());
    // Four times 2^-n is normal for every n.
    let f = scale_down(x) + scale_down(x.constant(4.0)).mul_sub(0.25, 1.0);
    let logarithm = n.mul_add(LN_2 * exponent_unit(x), log1p_near_zero(f, f + 2.0)) | x.sign_bit();
    logarithm.replace_rarely(is_special(sum), [sum], |[sum]| log_at_limits(sum))
}

/// `log(x)` with ten more bits than a lane has, or so, for `pow` to multiply. If `high` is not
/// finite, `low` means nothing.
pub fn log_as_pair(x: Lanes) -> Pair {
    let [n, significand] = decompose(x);
    let f = significand - 1.0;
    let divisor = Pair::ordered_sum(x.constant(2.0), f);
    let s = f / divisor.high;
    let product = Pair::product(s, divisor.high);
    let s_low = (f - product.high - product.low).sub_product(s, divisor.low) / divisor.high;

    let square = Pair::product(s, s);
    let two_thirds = TWO_THIRDS_PAIR.like(x);
    let series = square.high.mul_add(LOG_FOR_POW.at(square.high), two_thirds[1]);
    let rest = square.times(s).times_pair(Pair::ordered_sum(x.constant(two_thirds[0]), series));
    // What s lacks counts with the slope of 2 atanh(s), which is 2 / (1 - s^2).
    let first = Pair { high: s + s, low: (s_low + s_low) / (1.0 - square.high) };

    let [high, low] = [0, 1].map(|k| x.constant(LN_2_PAIR.like(x)[k] * exponent_unit(x)));
    Pair { high, low }.times(n).plus_smaller(first.plus_smaller(rest))
}

/// Since `2s = f - s f`, the rounding error of `s` reaches only a small correction to the exact `f`.
fn log1p_near_zero<'a>(f: Lanes<'a>, two_plus_f: Lanes<'a>) -> Lanes<'a> {
    let s = f / two_plus_f;
    f.sub_product(s, f.sub_product(s * s, LOG.at(s * s)))
}

/// `n` and `1 + f` of any float. Where the logarithm is not finite, `n` is that logarithm.
fn decompose(x: Lanes) -> [Lanes; 2] {
    is_special(x).if_any(decompose_normal(x), [x], |[x]| {
        let is_subnormal = x.less(x.smallest_normal());
        let [n, significand] = decompose_normal(x.replace(is_subnormal, x * power_of_two(64)));
        let n = n - (x.constant(64.0 / exponent_unit(x)) & is_subnormal);
        [log_at_limits(x).replace(x.greater(0.0) & x.less(f64::INFINITY), n), significand]
    })
}

/// `n`, in units of [`exponent_unit`], and `1 + f` of a positive normal float.
fn decompose_normal(x: Lanes) -> [Lanes; 2] {
    let exponent_bits = (x.bits() - x.constant(FRAC_1_SQRT_2).bits()) & (-1 << x.fraction_bits());
    let n = if x.lane() == Lane::F32 {
        exponent_bits.convert(Conversion::IntToFloat, Lane::F32)
    } else {
        // The 12 signed bits become the last places of a float.
        let offset = power_of_two(52) + 2048.0;
        ((exponent_bits >> 52).bitcast(Lane::F64) ^ offset) - offset
    };
    [n, (x.bits() - exponent_bits).bitcast(x.lane())]
}

/// An f32 exponent is converted where it lies, which saves a shift.
fn exponent_unit(x: Lanes) -> f64 {
    x.by_width(power_of_two(-23), 1.0)
}

/// Whether it is anything but a positive normal number: adding 1 to the exponent wraps those to
/// the integers below twice the smallest normal.
fn is_special(x: Lanes) -> Lanes {
    (x.bits() + (1 << x.fraction_bits())).less(2 << x.fraction_bits())
}

/// The logarithm of a zero, an infinity, a negative number or NaN.
fn log_at_limits(x: Lanes) -> Lanes {
    (x | x.less(0.0)).replace(x.equals(0.0), f64::NEG_INFINITY)
}
