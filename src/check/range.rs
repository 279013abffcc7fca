//! The values that a correct kernel may give for one element.

use fuselift_ir::{DType, Literal, Number};

use crate::scalar::float_bits;

/// From one value of a dtype to another, each as its *rank*: its place in the order of all values.
/// -0 is one below +0, and all NaNs share the last rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub low: u64,
    pub high: u64,
}

const NAN: u64 = u64::MAX;

impl Range {
    pub const ANY: Range = Range { low: 0, high: u64::MAX };

    pub fn point(dtype: DType, bits: u64) -> Range {
        let sign = sign_bit(dtype);
        let rank = match dtype.is_float() {
            true if bits & !sign > float_bits(dtype, f64::INFINITY) => NAN,
            true if bits & sign != 0 => sign - 1 - (bits - sign),
            true => sign + bits,
            false if dtype.is_signed_integer() => bits ^ sign,
            false => bits,
        };
        Range { low: rank, high: rank }
    }

    /// The floats within `distance` of `centre`, and one more each way for the rounding of those ends.
    pub fn around(dtype: DType, centre: f64, distance: f64) -> Range {
        if !distance.is_finite() {
            return Range::ANY;
        }
        let [low, high] = [centre - distance, centre + distance].map(|end| Range::point(dtype, float_bits(dtype, end)));
        let [least, greatest] = Range::numbers(dtype).ranks();
        match low.joined(high, dtype) {
            range if range.high == NAN => range,
            Range { low, high } => Range { low: (low - 1).max(least), high: (high + 1).min(greatest) },
        }
    }

    pub fn is_point(self) -> bool {
        self.low == self.high
    }

    /// Whether the range says nothing, or leaves open an integer or a truth.
    pub fn is_vague(self, dtype: DType) -> bool {
        if dtype.is_float() { self == Range::ANY } else { !self.is_point() }
    }

    pub fn contains(self, other: Range) -> bool {
        self.low <= other.low && other.high <= self.high
    }

    /// The least range that holds both. A float that may or may not be NaN may be anything.
    pub fn joined(self, other: Range, dtype: DType) -> Range {
        let both = Range { low: self.low.min(other.low), high: self.high.max(other.high) };
        if dtype.is_float() && both.high == NAN && !both.is_point() { Range::ANY } else { both }
    }

    /// Floats up to this many steps further out, with the sign of the end that they are near.
    pub fn widened(self, dtype: DType, steps: u64) -> Range {
        if self.high == NAN {
            return self;
        }
        let (zero, [least, greatest]) = (sign_bit(dtype), Range::numbers(dtype).ranks());
        Range {
            low: (self.low - steps).max(if self.low >= zero { zero } else { least }),
            high: (self.high + steps).min(if self.high < zero { zero - 1 } else { greatest }),
        }
    }

    /// Whether a range of floats has both signs.
    pub fn crosses_zero(self, dtype: DType) -> bool {
        dtype.is_float() && self.low < sign_bit(dtype) && self.high >= sign_bit(dtype)
    }

    /// The bits of its least and its greatest value. It is not [`ANY`](Self::ANY) float.
    pub fn ends(self, dtype: DType) -> [u64; 2] {
        let sign = sign_bit(dtype);
        self.ranks().map(|rank| match dtype {
            _ if dtype.is_float() && rank == NAN => float_bits(dtype, f64::NAN),
            _ if dtype.is_float() && rank < sign => sign + (sign - 1 - rank),
            _ if dtype.is_float() => rank - sign,
            DType::Bool => rank.min(1),
            _ if dtype.is_signed_integer() => rank.min(sign | (sign - 1)) ^ sign,
            _ => rank.min(sign | (sign - 1)),
        })
    }

    /// How far a float of the range may be from one that it holds. It is 0 only for a point.
    pub fn reach(self, dtype: DType, centre: f64) -> f64 {
        match self {
            _ if self.is_point() => 0.0,
            Range::ANY => f64::INFINITY,
            _ if !centre.is_finite() => f64::INFINITY,
            _ => {
                let [low, high] = self.ends(dtype).map(|end| float(dtype, end));
                (centre - low).max(high - centre).max(f64::from_bits(1))
            }
        }
    }

    fn ranks(self) -> [u64; 2] {
        [self.low, self.high]
    }

    fn numbers(dtype: DType) -> Range {
        let (sign, infinity) = (sign_bit(dtype), float_bits(dtype, f64::INFINITY));
        Range { low: sign - 1 - infinity, high: sign + infinity }
    }
}

pub fn sign_bit(dtype: DType) -> u64 {
    1 << (8 * dtype.size() - 1)
}

/// The nearest f64.
pub fn float(dtype: DType, bits: u64) -> f64 {
    Number::from_bits(dtype, bits).to_f64()
}

pub fn floats(literal: &Literal) -> impl Iterator<Item = f64> {
    let dtype = literal.dtype();
    literal.bits().map(move |bits| float(dtype, bits))
}
