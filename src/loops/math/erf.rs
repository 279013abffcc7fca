//! The error function and its complement.

use std::f64::consts::PI;

use super::Lanes;
use super::coefficients::{ERF, ERF_CUBICS, ERF_END, ERFC};
use super::exp::exp_of_pair;
use super::pair::Pair;

/// An odd polynomial, put through two cubics that level off. Error: @erf@ ULP.
///
/// The cubics supply the flat tails, which a polynomial alone would need many terms for. Being flat,
/// they also damp the rounding errors there, so that the result reaches 1 and never passes it.
pub fn erf(x: Lanes) -> Lanes {
    let end = ERF_END.like(x)[0];
    let x = x.floored(-end).capped(end);
    ERF_CUBICS.like(x).iter().fold(x * ERF.at(x * x), |v, &k| v.mul_add(v.constant(k).sub_product(v, v), v))
}

/// `e^(-x^2)` divided by `sqrt(pi) x` and a bounded rest; `2 - erfc(-x)` below 0. Error: @erfc@ ULP.
pub fn erfc(x: Lanes) -> Lanes {
    let a = x.abs().capped(x.by_width(10.25, 27.5));
    let u = a / (a + 2.0);
    let divisor = a.mul_add(PI.sqrt(), u.mul_add(ERFC.at(u - 0.5), 1.0));
    let tail = exp_of_pair(Pair::product(a, -a), |power| power / divisor);
    tail.replace(x.less(0.0), 2.0 - tail)
}
