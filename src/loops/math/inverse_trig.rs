//! The inverse trigonometric functions.

use std::f64::consts::{FRAC_PI_2, PI};

use super::Lanes;
use super::coefficients::{ASIN, ATAN};

/// A polynomial up to 1/2, and `pi/2 - 2 asin(sqrt((1 - x) / 2))` beyond. Error: 2.4 ULP.
pub fn asin(x: Lanes) -> Lanes {
    let (angle, is_steep) = reduced_asin(x.abs());
    angle.replace(is_steep, x.constant(FRAC_PI_2).sub_product(angle, 2.0)) | x.sign_bit()
}

/// From the same polynomial as [`asin`]. Error: 1.3 ULP.
pub fn acos(x: Lanes) -> Lanes {
    let (angle, is_steep) = reduced_asin(x.abs());
    let angle = angle | x.sign_bit();
    (FRAC_PI_2 - angle).replace(is_steep, angle.mul_add(2.0, x.constant(PI) & x.less(0.0)))
}

/// `asin(x)`, or `acos(x) / 2` in the lanes of the mask.
fn reduced_asin(x: Lanes) -> (Lanes, Lanes) {
    let is_steep = x.greater(0.5);
    let square = (x * x).replace(is_steep, x.constant(0.5).sub_product(x, 0.5));
    let sine = x.replace(is_steep, square.sqrt());
    ((sine * square).mul_add(ASIN.at(square), sine), is_steep)
}

/// A polynomial up to 1, and `pi/2 - atan(1/x)` beyond. Error: 2.5 ULP.
pub fn atan(x: Lanes) -> Lanes {
    let a = x.abs();
    let angle = ATAN.odd_at(a.min(1.0 / a));
    angle.replace(a.greater(1.0), FRAC_PI_2 - angle) | x.sign_bit()
}

/// The angle within an octant, reflected into place. Error: 2.5 ULP.
pub fn atan2<'a>(y: Lanes<'a>, x: Lanes<'a>) -> Lanes<'a> {
    let (across, up) = (x.abs(), y.abs());
    // Two infinities lie on the diagonal, and two zeros on the axis. A NaN reaches the quotient.
    let diagonal = x.constant(1.0) & up.greater(0.0);
    let slope = (across.min(up) / up.max(across)).replace(across.equals(up), diagonal);
    let angle = ATAN.odd_at(slope);
    let angle = angle.replace(up.greater(across), FRAC_PI_2 - angle);
    angle.replace(x.bits().less(0), PI - angle) | y.sign_bit()
}
