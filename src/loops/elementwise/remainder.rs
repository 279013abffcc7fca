//! Exact remainders of floats, and the quotient that goes with the flooring one.

use crate::loops::math::{Lanes, power_of_two};

/// C's `fmod`.
pub fn truncating<'a>(x: Lanes<'a>, y: Lanes<'a>) -> Lanes<'a> {
    let (dividend, divisor) = (x.abs(), y.abs());
    let is_long = (dividend / divisor).at_least(power_of_two(quotient_bits(x)));
    let short = reduce(dividend, divisor).replace(dividend.less(divisor), dividend);
    short.replace_rarely(is_long, [dividend, divisor], |[dividend, divisor]| long_division(dividend, divisor))
        | x.sign_bit()
}

/// NumPy's `mod`.
pub fn flooring<'a>(x: Lanes<'a>, y: Lanes<'a>) -> Lanes<'a> {
    let remainder = truncating(x, y);
    (remainder + (y & opposes(remainder, y))).abs() | y.sign_bit()
}

/// NumPy's `floor_divide`, step by step, since its roundings show in large quotients.
pub fn floor_quotient<'a>(x: Lanes<'a>, y: Lanes<'a>) -> Lanes<'a> {
    let remainder = truncating(x, y);
    let nearly_whole = (x - remainder) / y - (x.constant(1.0) & opposes(remainder, y));
    let floor = nearly_whole.floor();
    let whole = floor + (x.constant(1.0) & (nearly_whole - floor).greater(0.5));
    whole.replace(nearly_whole.equals(0.0), (x ^ y).sign_bit()).replace(y.equals(0.0), x / y)
}

/// Whether the remainder is not zero, and its sign is not the divisor's.
fn opposes<'a>(remainder: Lanes<'a>, divisor: Lanes<'a>) -> Lanes<'a> {
    (remainder ^ divisor.sign_bit()).less(0.0)
}

/// The length of the quotients that [`reduce`] is exact for.
fn quotient_bits(x: Lanes) -> i32 {
    if x.has_fma() { x.by_width(23, 52) } else { x.by_width(11, 25) }
}

/// The remainder of positive numbers with a short quotient, which rounding makes at most 1 too large.
fn reduce<'a>(dividend: Lanes<'a>, divisor: Lanes<'a>) -> Lanes<'a> {
    let quotient = (dividend / divisor).trunc();
    let remainder = if dividend.has_fma() {
        dividend.sub_product(quotient, divisor)
    } else {
        dividend - quotient * divisor.upper_half() - quotient * (divisor - divisor.upper_half())
    };
    remainder + (divisor & remainder.less(0.0))
}

/// Reduces by the divisor times ever smaller powers of two.
fn long_division<'a>(dividend: Lanes<'a>, divisor: Lanes<'a>) -> Lanes<'a> {
    let limit = 2 * (dividend.exponent_bias() + 64) / (quotient_bits(dividend) - 2);
    let significand = (divisor * normalizer(divisor)).significand();
    let [remainder] =
        Lanes::iterate(limit.into(), [dividend], [divisor, significand], |[rest], [divisor, significand]| {
            let binade = (rest * normalizer(rest)).binade() / normalizer(rest);
            let multiple = (binade * power_of_two(1 - quotient_bits(rest)) * significand).max(divisor);
            let rest = reduce(rest, multiple);
            ([rest], rest.at_least(divisor) & divisor.greater(0.0))
        });
    remainder.replace(divisor.equals(0.0), f64::NAN)
}

/// A power of two that makes a positive number normal.
fn normalizer(x: Lanes) -> Lanes {
    x.constant(1.0).replace(x.less(x.smallest_normal()), power_of_two(64))
}
