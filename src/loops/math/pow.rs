//! Powers of floats.

use super::Lanes;
use super::exp::exp_of_pair;
use super::log::log_as_pair;
use super::pair::Pair;

/// `e^(y log|x|)`, with the exponent in double precision. Error: 0.8 ULP.
pub fn pow<'a>(x: Lanes<'a>, y: Lanes<'a>) -> Lanes<'a> {
    let exponent = log_as_pair(x.abs()).times(y);
    // These give 1 even beside an infinity or a NaN.
    let is_one = x.abs().equals(1.0) | y.equals(0.0);
    let exponent = Pair { high: exponent.high.and_not(is_one), low: exponent.low.and_not(is_one) };
    let magnitude = exp_of_pair(exponent, |power| power);

    let is_fraction = y.differs_from(y.trunc());
    let is_odd = (y * 0.5).differs_from((y * 0.5).trunc()).and_not(is_fraction);
    let is_undefined = x.less(0.0) & x.greater(f64::NEG_INFINITY) & is_fraction;
    magnitude | (x.sign_bit() & is_odd) | is_undefined
}
