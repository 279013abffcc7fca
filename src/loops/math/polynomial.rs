//! Tables of constants, and their evaluation as polynomials.

use super::Lanes;

/// Numbers for f32 lanes, each exactly an f32, and numbers for f64 lanes.
pub struct Table {
    pub single: &'static [f64],
    pub double: &'static [f64],
}

impl Table {
    pub fn like(&self, x: Lanes) -> &'static [f64] {
        x.by_width(self.single, self.double)
    }

    /// The polynomial with these coefficients, at `x`.
    pub fn at<'a>(&self, x: Lanes<'a>) -> Lanes<'a> {
        polynomial(x, self.like(x))
    }

    /// `x + x^3 P(x^2)`, for a `P` that is negative at 0.
    pub fn odd_at<'a>(&self, x: Lanes<'a>) -> Lanes<'a> {
        let square = x * x;
        // Adding 0 makes the cube of -0 positive, so that the result is -0.
        x.mul_add(square, 0.0).mul_add(self.at(square), x)
    }
}

/// A long polynomial runs its even and odd terms as two chains, which costs one product and halves
/// the wait. The first terms, which set the rounding error, stay in one.
pub fn polynomial<'a>(x: Lanes<'a>, coefficients: &[f64]) -> Lanes<'a> {
    if coefficients.len() <= 8 {
        return horner(x, coefficients.iter());
    }
    let (even, odd) = even_and_odd(x, &coefficients[2..]);
    odd.mul_add(x, even).mul_add(x, coefficients[1]).mul_add(x, coefficients[0])
}

/// `E(x^2)` and `O(x^2)`, where the polynomial is `E + x O`.
pub fn even_and_odd<'a>(x: Lanes<'a>, coefficients: &[f64]) -> (Lanes<'a>, Lanes<'a>) {
    (horner(x * x, coefficients.iter().step_by(2)), horner(x * x, coefficients[1..].iter().step_by(2)))
}

fn horner<'a, 'c>(x: Lanes<'a>, coefficients: impl DoubleEndedIterator<Item = &'c f64>) -> Lanes<'a> {
    let terms = coefficients.rev().map(|&coefficient| x.constant(coefficient));
    terms.reduce(|sum, term| sum.mul_add(x, term)).unwrap_or_else(|| x.constant(0.0))
}
