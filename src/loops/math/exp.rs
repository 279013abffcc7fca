//! The exponential and its close relatives. Each writes `e^x` as `2^n e^r`, with `|r| <= ln(2)/2`.

use std::f64::consts::{LN_2, LOG2_E};

use super::coefficients::{EXP, EXP_FOR_SIGMOID, EXPM1, LN_2_PARTS};
use super::pair::Pair;
use super::polynomial::{Table, polynomial};
use super::{Lanes, power_of_two};

/// A polynomial in `r`, times `2^n`. Error: 2.3 ULP.
///
/// No one float holds every `2^n`. So the polynomial is made smaller and the power larger, by enough
/// that subnormal results need no second step and the least power is exactly 0. The largest
/// results, which then lack a power, take a rare branch.
pub fn exp(x: Lanes) -> Lanes {
    let (bias, shift) = (x.exponent_bias(), x.fraction_bits() as i32 + 1);
    let (x, small, power) = factors_of_exp(x);
    let is_large = x.bits().greater(x.constant(f64::from(bias - shift) * LN_2).bits());
    (small * power.value()).replace_rarely(is_large, [x, small, power.biased], |[x, small, biased]| {
        let half_power = (biased - f64::from(shift + 1)) << x.fraction_bits();
        (small * power_of_two(shift + 1) * half_power).replace(x.greater(f64::from(bias + 1) * LN_2), f64::INFINITY)
    })
}

pub fn exp_of_non_positive(x: Lanes) -> Lanes {
    let (_, small, power) = factors_of_exp(x);
    small * power.value()
}

/// `x` without its lowest values, the polynomial made smaller, and the power made larger.
fn factors_of_exp<'a>(x: Lanes<'a>) -> (Lanes<'a>, Lanes<'a>, Power<'a>) {
    let shift = x.fraction_bits() as i32 + 1;
    let x = x.floored(f64::from(-x.exponent_bias() - shift) * LN_2);
    let power = Power::nearest(x, 1.0, shift);
    (x, scaled_exp(&EXP, power.remainder(x), 1.0, power_of_two(-shift)), power)
}

/// `c / (c + c e^-x)`, where `c` is a power of two so small that the divisor overflows only once
/// the result is 0. Error: 3.5 ULP.
pub fn sigmoid(x: Lanes) -> Lanes {
    let shift = x.fraction_bits() as i32 + 1;
    let x = x.floored(f64::from(-x.exponent_bias() - 1 - shift) * LN_2).capped(40.0);
    let power = Power::nearest(x, -1.0, -shift);
    let small = power_of_two(-shift);
    small / scaled_exp(&EXP_FOR_SIGMOID, power.remainder(x), -1.0, 1.0).mul_add(power.value(), small)
}

/// `2^n (e^r - 1) + (2^n - 1)`, computed at half its size so that `2^n` fits. Error: 2.1 ULP.
pub fn expm1(x: Lanes) -> Lanes {
    let clamped = x.floored(-40.0).capped(f64::from(x.exponent_bias() + 1) * LN_2 + 0.25);
    let power = Power::nearest(clamped, 1.0, -1);
    let r = power.remainder(clamped);
    let half = (r * r).mul_add(EXPM1.at(r), r).mul_add(power.value(), power.value() - 0.5);
    (half + half).replace(x.is_negligible(), x)
}

/// `adjust(e^r) 2^n` for an `x` of double precision and any size. `e^r` is within 0.8 ULP, and
/// `adjust` must keep it far from overflow and underflow.
pub fn exp_of_pair<'a>(x: Pair<'a>, adjust: impl FnOnce(Lanes<'a>) -> Lanes<'a>) -> Lanes<'a> {
    let end = f64::from(x.high.exponent_bias() + 64) * LN_2;
    let (high, low) = (x.high.floored(-end).capped(end), x.low & x.high.abs().less(end));
    let power = Power::nearest(high, 1.0, 0);
    let (n, ln_2) = (power.exponent(), LN_2_PARTS.like(high));
    let r = Pair::ordered_sum(high.sub_product(n, ln_2[0]), low.sub_product(n, ln_2[1]));
    let head = Pair::ordered_sum(high.constant(1.0), r.high);
    let tail = (r.high * r.high).mul_add(EXPM1.at(r.high), r.low.mul_add(head.high, head.low));
    let first = Power::nearest(high, 0.5, 0);
    adjust(head.high + tail) * first.value() * ((power.biased - first.exponent()) << high.fraction_bits())
}

/// The power of two `2^n` nearest to `e^(rate x)`.
#[derive(Clone, Copy)]
pub struct Power<'a> {
    /// `n + offset`, whose low bits are the exponent field of [`value`](Self::value).
    biased: Lanes<'a>,
    offset: f64,
    rate: f64,
}

impl<'a> Power<'a> {
    /// `rate` is a power of two, of either sign.
    pub fn nearest(x: Lanes<'a>, rate: f64, shift: i32) -> Self {
        let offset = x.rounder() + f64::from(x.exponent_bias() + shift);
        Power { biased: x.mul_add(rate * LOG2_E, offset), offset, rate }
    }

    /// `n`
    pub fn exponent(self) -> Lanes<'a> {
        self.biased - self.offset
    }

    /// `2^(n + shift)`: 0 just below the normal range, infinite just above it, and meaningless beyond.
    pub fn value(self) -> Lanes<'a> {
        self.biased << self.biased.fraction_bits()
    }

    /// `x - n ln(2) / rate`, with one rounding.
    pub fn remainder(self, x: Lanes<'a>) -> Lanes<'a> {
        LN_2_PARTS.like(x).iter().fold(x, |rest, part| rest.sub_product(self.exponent(), part / self.rate))
    }
}

/// `scale e^(sign r)`. The sign and the scale go into the coefficients, and so cost nothing.
fn scaled_exp<'a>(table: &Table, r: Lanes<'a>, sign: f64, scale: f64) -> Lanes<'a> {
    let terms_from = |first: i32, table: &Table| {
        let scaled: Vec<f64> = (first..).zip(table.like(r)).map(|(power, c)| c * scale * sign.powi(power)).collect();
        polynomial(r, &scaled)
    };
    if r.has_fma() {
        return terms_from(1, table).mul_add(r, scale);
    }
    // The further roundings leave no room for the shorter polynomial's error.
    r * r * terms_from(2, &EXPM1) + r * (sign * scale) + scale
}
