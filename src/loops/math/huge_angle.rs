//! Exact reduction of any angle, after Payne and Hanek, in floats and without a table in memory.
//!
//! The angle is multiplied by the digits of 1/pi. Leading digits, which give only even integers, are
//! skipped. Each product of the next few is exact as a pair, and loses its integer part at once, so
//! that sums which nearly cancel are exact too.

use super::coefficients::{INVERSE_PI_DIGITS, PI_PARTS};
use super::pair::Pair;
use super::{Lanes, power_of_two};

/// Enough for full precision at the floats nearest to a multiple of pi/2: 2^-30 away in f32, 2^-61 in f64.
const DIGITS_USED: i64 = 5;

/// `r`, and the parity of `n` as a sign bit, where `x / (period pi) + phase = n + r / (period pi)`.
pub fn reduce(x: Lanes, period: f64, phase: f64) -> [Lanes; 2] {
    let (bias, digit_bits) = (f64::from(x.exponent_bias()), x.fraction_bits());
    let digit_width = f64::from(digit_bits);
    let unit = power_of_two(digit_bits as i32);
    let exponent = ((x.abs() >> digit_bits) | unit) - (unit + bias);
    let skipped = ((exponent - (digit_width + 0.5)) / digit_width).floor().max(0.0);
    let scale = x.constant(unit + bias - digit_width).sub_product(skipped, digit_width) << digit_bits;

    let zero = x.constant(0.0);
    let state = [x * scale * (1.0 / period), skipped, zero, x.constant(phase), zero];
    let [_, _, n, high, low] = Lanes::iterate(DIGITS_USED, state, [], |[x, place, n, high, low], []| {
        let product = Pair::product(x, digit_at(place));
        let (n, Pair { high, low }) = [product.high, product.low].into_iter().fold((n, Pair { high, low }), add_turns);
        ([x * (1.0 / unit), place + 1.0, n, high, low], x.equals(x))
    });

    let [pi_high, pi_low] = [0, 1].map(|k| x.constant(PI_PARTS.like(x)[k] * period));
    let r = Pair { high, low }.times_pair(Pair { high: pi_high, low: pi_low });
    [r.high + r.low, super::trig::parity(n + x.rounder())]
}

fn digit_at(place: Lanes) -> Lanes {
    let digits = INVERSE_PI_DIGITS.like(place).iter().zip(0..);
    digits.fold(place.constant(0.0), |found, (&digit, k)| found.replace(place.equals(f64::from(k)), digit))
}

/// Adds `term` to `n + fraction`, up to an even integer. The fraction stays between -1/2 and 1/2.
fn add_turns<'a>((n, fraction): (Lanes<'a>, Pair<'a>), term: Lanes<'a>) -> (Lanes<'a>, Pair<'a>) {
    let whole = term.round();
    let sum = Pair::sum(fraction.high, term - whole);
    let carry = sum.high.round();
    let n = n + whole.sub_product((whole * 0.5).floor(), 2.0) + carry;
    (n, Pair { high: sum.high - carry, low: fraction.low + sum.low })
}
