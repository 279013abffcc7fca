//! The sine, cosine and tangent. Each subtracts the nearest multiple of its period, one part of pi
//! at a time (Cody and Waite); angles too large for that take a rare branch.

use std::f64::consts::FRAC_1_PI;

use super::coefficients::{COT, PI_PARTS, PI_SHORT_PARTS, SIN, SIN_WITH_FMA};
use super::{Lanes, huge_angle, power_of_two};

/// `(-1)^n sin(x - n pi)`. Error: 2.1 ULP.
pub fn sin(x: Lanes) -> Lanes {
    let counted = x.mul_add(FRAC_1_PI, x.rounder());
    let r = subtract_pi_times(x, counted - x.rounder(), 1.0) ^ parity(counted);
    sin_of_reduced(r.replace_rarely(is_huge(x), [x], |[x]| {
        let [r, parity] = huge_angle::reduce(x, 1.0, 0.0);
        r ^ parity
    }))
}

/// `(-1)^n sin((n + 1/2) pi - |x|)`. Error: 2.1 ULP.
pub fn cos(x: Lanes) -> Lanes {
    // Floats are whole from `unit` up, and halves just below it.
    let unit = power_of_two(x.fraction_bits() as i32);
    let counted = x.abs().mul_add(FRAC_1_PI, unit - 0.5).max(unit);
    let r = subtract_pi_times(-x.abs(), (unit - 0.5) - counted, 1.0) ^ parity(counted);
    sin_of_reduced(r.replace_rarely(is_huge(x), [x], |[x]| {
        let [r, parity] = huge_angle::reduce(x, 1.0, 0.5);
        r ^ parity
    }))
}

/// `r / (r cot(r))` for `r = x - n pi/2`, or its negated reciprocal for an odd `n`. Error: 3.0 ULP.
pub fn tan(x: Lanes) -> Lanes {
    let counted = x.mul_add(2.0 * FRAC_1_PI, x.rounder());
    let usual = [subtract_pi_times(x, counted - x.rounder(), 0.5), parity(counted)];
    let [r, parity] = is_huge(x).if_any(usual, [x, usual[0], usual[1]], |[x, r, parity]| {
        let huge = huge_angle::reduce(x, 0.5, 0.0);
        [r.replace(is_huge(x), huge[0]), parity.replace(is_huge(x), huge[1])]
    });
    let (r_cot, is_odd) = ((r * r).mul_add(COT.at(r * r), 1.0), parity.bits().less(0));
    (r.replace(is_odd, r_cot) / r_cot.replace(is_odd, r)) ^ parity
}

fn sin_of_reduced(r: Lanes) -> Lanes {
    if r.has_fma() { SIN_WITH_FMA.odd_at(r) } else { SIN.odd_at(r).floored(-1.0).capped(1.0) }
}

/// `x - n period pi`. Every part of pi is positive, so -0 stays.
fn subtract_pi_times<'a>(x: Lanes<'a>, n: Lanes<'a>, period: f64) -> Lanes<'a> {
    let parts = if x.has_fma() { PI_PARTS } else { PI_SHORT_PARTS };
    parts.like(x).iter().fold(x, |rest, part| rest.sub_product(n, part * period))
}

/// Whether the parts of pi are too few or too long for it, or it is infinite.
fn is_huge(x: Lanes) -> Lanes {
    let limit = power_of_two(if x.has_fma() { x.by_width(17, 40) } else { x.by_width(13, 21) });
    x.abs().bits().greater(x.constant(limit).bits())
}

/// The last bit, as a sign bit.
pub(super) fn parity(counted: Lanes) -> Lanes {
    counted << (counted.lane().bits() - 1)
}
