//! The error function and its complement.

use std::f64::consts::FRAC_2_SQRT_PI;

use super::Lanes;
use super::coefficients::{ERF, ERF_CUBICS, ERF_END, ERFC, ROOT_PI};
use super::exp::exp_of_pair;
use super::pair::Pair;

/// An odd polynomial, put through two cubics that level off. Error: 3.3 ULP.
///
/// The cubics supply the flat tails, which a polynomial alone would need many terms for. Being flat,
/// they also damp the rounding errors there, so that the result reaches 1 and never passes it.
pub fn erf(x: Lanes) -> Lanes {
    let end = ERF_END.like(x)[0];
    let x = x.floored(-end).capped(end);
    let (factor, cubics) = (ERF.at(x * x), ERF_CUBICS.like(x).iter().map(|&k| x.constant(k)));
    if x.has_fma() {
        return cubics.fold(x * factor, |v, k| v.mul_add(k.sub_product(v, v), v));
    }
    // To make up for the further roundings, what each step drops is carried into the next.
    let result = cubics.fold(Pair::product(x, factor), |Pair { high: v, low }, k| {
        Pair::ordered_sum(v, v * (k - v * v) + low * (k + 1.0 - v * v * 3.0))
    });
    result.high.replace(x.is_negligible(), x * FRAC_2_SQRT_PI)
}

/// `e^(-x^2)` divided by `sqrt(pi) x` and a bounded rest; `2 - erfc(-x)` below 0. Error: 2.9 ULP.
pub fn erfc(x: Lanes) -> Lanes {
    let a = x.abs().capped(x.by_width(10.25, 27.5));
    let u = a / (a + 2.0);
    let divisor = a.mul_add(ROOT_PI.like(x)[0], u.mul_add(ERFC.at(u - 0.5), 1.0));
    let tail = exp_of_pair(Pair::product(a, -a), |power| power / divisor);
    tail.replace(x.less(0.0), 2.0 - tail)
}
