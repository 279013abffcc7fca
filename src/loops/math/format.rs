//! The layout of f32 and f64, and exact operations that follow from it.

use super::lanes::{Lanes, Operand};
use crate::loops::{Condition, Lane, UnaryOp};

/// `2^exponent`, in the normal range of f64.
pub const fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

impl<'a> Lanes<'a> {
    /// `single` for f32 lanes and `double` for f64 lanes.
    pub fn by_width<T>(self, single: T, double: T) -> T {
        if self.lane().bytes() == 4 { single } else { double }
    }

    pub fn fraction_bits(self) -> u32 {
        self.by_width(23, 52)
    }

    pub fn exponent_bias(self) -> i32 {
        self.by_width(127, 1023)
    }

    pub fn smallest_normal(self) -> f64 {
        power_of_two(1 - self.exponent_bias())
    }

    /// Adding this rounds a small number to an integer, which the low bits of the sum then hold.
    pub fn rounder(self) -> f64 {
        1.5 * power_of_two(self.fraction_bits() as i32)
    }

    /// The number in every lane.
    pub fn as_float(self) -> Option<f64> {
        let bits = self.as_constant()?;
        Some(if self.lane() == Lane::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) })
    }

    pub fn abs(self) -> Self {
        match self.as_float() {
            Some(value) => self.constant(value.abs()),
            None => self & (i64::MAX >> (64 - self.lane().bits())),
        }
    }

    /// +0 or -0.
    pub fn sign_bit(self) -> Self {
        self & -0.0
    }

    /// The magnitude with its fraction cleared: a power of two, 0 or infinity.
    pub fn binade(self) -> Self {
        self & f64::INFINITY
    }

    /// The fraction as a number in [1, 2).
    pub fn significand(self) -> Self {
        self & ((1 << self.fraction_bits()) - 1) | 1.0
    }

    /// At most half of the significant bits, so that a product of two such numbers is exact.
    pub fn upper_half(self) -> Self {
        self & (-1 << self.by_width(12, 27))
    }

    /// At most `limit`. NaN stays.
    pub fn capped(self, limit: impl Operand<'a>) -> Self {
        self.constant(limit).min(self)
    }

    /// At least `limit`. NaN stays.
    pub fn floored(self, limit: impl Operand<'a>) -> Self {
        self.constant(limit).max(self)
    }

    /// Whether it is so near 0 that its square vanishes beside it.
    pub fn is_negligible(self) -> Self {
        self.abs().less(power_of_two(-60))
    }

    /// The nearest integer, ties to even.
    pub fn round(self) -> Self {
        self.unary(UnaryOp::RoundEven)
    }

    pub fn is_nan(self) -> Self {
        self.compare(Condition::Unordered, self)
    }

    pub fn sqrt(self) -> Self {
        self.unary(UnaryOp::Sqrt)
    }

    pub fn floor(self) -> Self {
        self.unary(UnaryOp::Floor)
    }

    pub fn trunc(self) -> Self {
        self.unary(UnaryOp::Trunc)
    }
}
