//! Made-up contents for tensors.

use std::f64::consts::{FRAC_PI_2, PI};
use std::fmt;

use fastrand::Rng;
use fuselift::ir::{DType, DTypeKind, Literal};

use super::{Outcome, numbers};

/// A recipe for a tensor of any size, or its very elements.
#[derive(Clone)]
pub enum Data {
    /// From a seed.
    Made(Kind, u64),
    Given(Literal),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Integers from -3, or 0, to 3: their sums are exact, and they index any axis of 4.
    Small,
    /// Floats between -4 and 4, and integers of every size.
    Random,
    /// A third each of special values, any bits at all, and `Random` ones.
    Special,
}

impl Kind {
    pub const ALL: [Kind; 3] = [Kind::Small, Kind::Random, Kind::Special];

    pub fn name(self) -> &'static str {
        ["small", "random", "special"][self as usize]
    }

    pub fn element(self, dtype: DType, random: &mut Rng) -> u64 {
        match (self, dtype.kind()) {
            (_, DTypeKind::Bool) => random.bool().into(),
            (Kind::Small, DTypeKind::Float) => numbers::round(dtype, random.i32(-3..=3).into()),
            (Kind::Small, DTypeKind::Signed) => random.i64(-3..=3) as u64,
            (Kind::Small, _) => random.u64(0..=3),
            (Kind::Random, DTypeKind::Float) => numbers::round(dtype, random.f64() * 8.0 - 4.0),
            (Kind::Random, _) => (random.i64(..) >> (64 - random.usize(1..=8 * dtype.size()))) as u64,
            (Kind::Special, _) => match random.u8(..3) {
                0 => special(dtype, random),
                1 => random.u64(..),
                _ => Kind::Random.element(dtype, random),
            },
        }
    }
}

impl Data {
    pub fn literal(&self, dtype: DType, shape: &[usize]) -> Outcome<Literal> {
        match self {
            Data::Given(literal) => Ok(literal.clone()),
            Data::Made(kind, seed) => {
                let mut random = Rng::with_seed(*seed);
                numbers::from_bits(dtype, shape, (0..shape.iter().product()).map(|_| kind.element(dtype, &mut random)))
            }
        }
    }

    /// Reads `special 7` and the like, or the elements.
    pub fn parse(dtype: DType, text: &str) -> Outcome<Data> {
        match Kind::ALL.into_iter().find_map(|kind| Some((kind, text.strip_prefix(kind.name())?))) {
            Some((kind, seed)) => Ok(Data::Made(kind, seed.trim().parse()?)),
            None => Ok(Data::Given(numbers::parse(dtype, text)?)),
        }
    }
}

impl fmt::Display for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Data::Made(kind, seed) => write!(f, "{} {seed}", kind.name()),
            Data::Given(literal) => f.write_str(&numbers::show_all(literal)),
        }
    }
}

fn special(dtype: DType, random: &mut Rng) -> u64 {
    let (sign, width) = (numbers::sign_bit(dtype), 8 * dtype.size() as u64);
    if !dtype.is_float() {
        let values = [0, 1, u64::MAX, 2, sign, sign - 1, sign + 1, width - 1, width, (1 << 24) + 1, (1 << 53) + 1];
        return values[random.usize(..values.len())];
    }
    let infinity = numbers::round(dtype, f64::INFINITY);
    let numbers =
        [1., 0.5, 1.5, 2.5, 2., FRAC_PI_2, PI, 88.7, 104., 709.8, 128., 65520., 1e9, 2147483648., 2f64.powi(63)];
    let magnitude = match random.usize(..8) {
        0 | 1 => 0,
        2 => infinity,
        3 => numbers::round(dtype, f64::NAN),
        4 => [1, infinity - 1][random.usize(..2)],
        _ => numbers::round(dtype, numbers[random.usize(..numbers.len())]),
    };
    magnitude | if random.bool() { sign } else { 0 }
}
