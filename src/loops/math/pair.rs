//! Numbers with about twice a lane's precision, as the sum of two floats.

use super::Lanes;

/// `low` is of the order of the last place of `high`.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub high: Lanes<'a>,
    pub low: Lanes<'a>,
}

impl<'a> Pair<'a> {
    /// `a + b` exactly (Knuth's two-sum).
    pub fn sum(a: Lanes<'a>, b: Lanes<'a>) -> Self {
        let high = a + b;
        let from_b = high - a;
        Pair { high, low: (a - (high - from_b)) + (b - from_b) }
    }

    /// `large + small` exactly, where `large` is 0 or has at least the exponent of `small`.
    pub fn ordered_sum(large: Lanes<'a>, small: Lanes<'a>) -> Self {
        let high = large + small;
        Pair { high, low: large - high + small }
    }

    /// `a * b`; without FMA, by Dekker's method.
    pub fn product(a: Lanes<'a>, b: Lanes<'a>) -> Self {
        let high = a * b;
        if a.has_fma() {
            return Pair { high, low: a.mul_sub(b, high) };
        }
        let [(a1, a0), (b1, b0)] = [a, b].map(|x| (x.upper_half(), x - x.upper_half()));
        Pair { high, low: a1 * b1 - high + a1 * b0 + a0 * b1 + a0 * b0 }
    }

    pub fn times(self, factor: Lanes<'a>) -> Self {
        let Pair { high, low } = Pair::product(self.high, factor);
        Pair { high, low: self.low.mul_add(factor, low) }
    }

    pub fn times_pair(self, factor: Self) -> Self {
        let Pair { high, low } = self.times(factor.high);
        Pair { high, low: self.high.mul_add(factor.low, low) }
    }

    /// With the condition of [`ordered_sum`](Self::ordered_sum).
    pub fn plus_smaller(self, small: Self) -> Self {
        let Pair { high, low } = Pair::ordered_sum(self.high, small.high);
        Pair { high, low: low + (self.low + small.low) }
    }
}
