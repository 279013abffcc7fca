//! The hyperbolic functions and their inverses.

use std::f64::consts::LN_2;

use super::coefficients::{EXPM1, TANH};
use super::exp::Power;
use super::log::log1p;
use super::polynomial::even_and_odd;
use super::{Lanes, power_of_two};

/// The addition formula on `x = n ln(2)/2 + r`, where the tanh of the first term is
/// `(2^n - 1) / (2^n + 1)`. Once the ones round away it gives exactly 1. Error: 2.5 ULP.
pub fn tanh(x: Lanes) -> Lanes {
    let end = x.by_width(10.0, 20.0);
    let x = x.floored(-end).capped(end);
    let power = Power::nearest(x, 2.0, 0);
    // One part of ln(2) will do: the function flattens faster than that part's error grows.
    let small = TANH.odd_at(x.sub_product(power.exponent(), LN_2 / 2.0));
    let (sum, difference) = (power.value() + 1.0, 1.0 - power.value());
    small.mul_sub(sum, difference) / sum.sub_product(small, difference)
}

/// Error: 2.2 ULP.
pub fn sinh(x: Lanes) -> Lanes {
    let magnitude = by_addition_formula(x.abs(), |rising, falling| (rising - falling, rising + falling));
    (magnitude | x.sign_bit()).replace(x.is_negligible(), x)
}

/// Error: 2.0 ULP.
pub fn cosh(x: Lanes) -> Lanes {
    by_addition_formula(x.abs(), |rising, falling| (rising + falling, rising - falling))
}

/// `f(a) cosh(r) + f'(a) sinh(r)` for `x = a + r` with `a = n ln(2)`. `combine` makes `f(a)` and
/// `f'(a)` from `e^a / 2` and `e^-a / 2`, at an eighth of their size so that they fit.
fn by_addition_formula<'a>(x: Lanes<'a>, combine: fn(Lanes<'a>, Lanes<'a>) -> (Lanes<'a>, Lanes<'a>)) -> Lanes<'a> {
    let x = x.capped(f64::from(x.exponent_bias() + 3) * LN_2);
    let power = Power::nearest(x, 1.0, -4);
    let (value, slope) = combine(power.value(), power_of_two(-8) / power.value().min(power_of_two(64)));
    let r = power.remainder(x);
    let (even, odd) = even_and_odd(r, EXPM1.like(r));
    let (cosh_less_one, sinh) = (r * r * even, (r * r * r).mul_add(odd, r));
    (slope.mul_add(sinh, value * cosh_less_one) + value) * 8.0
}

/// `log1p(x + x^2 / (1 + sqrt(1 + x^2)))`. Error: 2.2 ULP.
pub fn asinh(x: Lanes) -> Lanes {
    let a = x.abs();
    log1p_or_log_of_twice(a + a * a / (a.mul_add(a, 1.0).sqrt() + 1.0), a) | x.sign_bit()
}

/// `log1p(t + sqrt(t^2 + 2t))` with `t = x - 1`. Error: 2.1 ULP.
pub fn acosh(x: Lanes) -> Lanes {
    let t = x - 1.0;
    log1p_or_log_of_twice(t + t.mul_add(t, t + t).sqrt(), x) | x.less(1.0)
}

/// `log1p(argument)`; or, for an `x` whose square might overflow, its limit `log(2x)`.
fn log1p_or_log_of_twice<'a>(argument: Lanes<'a>, x: Lanes<'a>) -> Lanes<'a> {
    let is_large = x.greater(power_of_two(30));
    log1p(argument.replace(is_large, x - 1.0)) + (x.constant(LN_2) & is_large)
}

/// `log1p(2x / (1 - x)) / 2`. Error: 2.5 ULP.
pub fn atanh(x: Lanes) -> Lanes {
    let a = x.abs();
    (log1p((a + a) / (1.0 - a)) * 0.5) | x.sign_bit()
}
