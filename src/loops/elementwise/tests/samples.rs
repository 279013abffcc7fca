//! Inputs for the tests, as bits: those where mistakes gather, and seeded random ones.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LN_2, SQRT_2};

use fastrand::Rng;

use crate::ir::{DType, Number};
use crate::scalar::all_ones;
pub use crate::scalar::float_bits as encode;

pub fn decode(dtype: DType, bits: u64) -> f64 {
    Number::from_bits(dtype, bits).to_f64()
}

/// Few enough to try every pair.
pub fn special(dtype: DType) -> Vec<u64> {
    let sign = all_ones(dtype) / 2 + 1;
    if dtype == DType::Bool {
        return vec![0, 1];
    }
    if dtype.is_integer() {
        let width = 8 * dtype.size() as u64;
        let magnitudes = [0, 1, 2, 3, 7, 16, width - 1, width, 100, 255, 65537, (1 << 52) + 1, sign - 1, sign];
        return magnitudes.iter().flat_map(|&m| [m, m.wrapping_neg()]).map(|bits| bits & all_ones(dtype)).collect();
    }
    let infinity = encode(dtype, f64::INFINITY);
    let smallest_normal = 1 << infinity.trailing_zeros();
    let extremes = [0, 1, smallest_normal - 1, smallest_normal, infinity - 1, infinity, infinity + 1, sign - 1];
    let numbers = [0.1, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 10.0, 50.0, 1e4, 1e9].map(|value| encode(dtype, value));
    extremes.iter().chain(&numbers).flat_map(|&bits| [bits, bits | sign]).collect()
}

/// The neighbours of the limits of the dtypes, of ties, and of the points where a method changes.
pub fn boundaries(dtype: DType) -> Vec<u64> {
    let centres: Vec<u64> = if dtype.is_float() {
        let powers = [
            -1074, -150, -149, -134, -126, -60, -25, -24, -14, -1, 0, 7, 8, 13, 15, 16, 17, 21, 30, 31, 32, 40, 52, 63,
            64,
        ];
        let logarithms = [0.25, 0.5, 1.5, 103.0, 126.0, 128.0, 129.0, 150.0, 970.0, 1022.0, 1024.0, 1025.0, 1075.0];
        let ties = [8, 11, 24].into_iter().flat_map(|bits| [1.0, 3.0].map(|odd| 1.0 + libm::ldexp(odd, -bits)));
        // The f32 and the f64 that lie nearest to a multiple of pi/2.
        let angles = [libm::ldexp(16_367_173.0, 72), libm::ldexp(6_381_956_970_095_103.0, 797)];
        let values = (powers.iter().map(|&power| libm::ldexp(1.0, power)))
            .chain(logarithms.map(|n| n * LN_2))
            .chain([1.0, 2.0, 3.0, 29.0, 161.0].map(|n| n * FRAC_PI_2))
            .chain(ties.chain(angles).chain([FRAC_1_SQRT_2, SQRT_2, 65520.0]));
        values.flat_map(|value| [encode(dtype, value), encode(dtype, -value)]).collect()
    } else {
        let ties = (0..64).flat_map(|top| [8, 11, 24, 53].map(|bits| 1u64 << top | 1 << top >> bits));
        ties.flat_map(|bits| [bits, bits.wrapping_neg()]).collect()
    };
    let kept = if dtype == DType::Bool { 1 } else { all_ones(dtype) };
    centres.iter().flat_map(|bits| [-1, 0, 1].map(|step| bits.wrapping_add_signed(step) & kept)).collect()
}

/// Any bits, or a number of the sizes that programs use.
pub fn random(dtype: DType, rng: &mut Rng) -> u64 {
    let any = rng.u64(..) & all_ones(dtype);
    if dtype == DType::Bool {
        return any & 1;
    }
    if dtype.is_integer() {
        let magnitude = any >> rng.usize(..8 * dtype.size());
        return if rng.bool() { magnitude } else { magnitude.wrapping_neg() & all_ones(dtype) };
    }
    let signed = (rng.f64() + rng.f64() * f64::EPSILON) * if rng.bool() { 1.0 } else { -1.0 };
    let value = match rng.u8(..8) {
        0 | 1 => return any,
        2 => 1.0 + libm::ldexp(signed, -rng.i32(0..30)),
        3 => libm::ldexp(signed, rng.i32(0..44)).round() * FRAC_PI_2,
        4 => libm::ldexp(signed, rng.i32(-30..44)),
        5 => libm::ldexp(signed, rng.i32(3..11)),
        _ => libm::ldexp(signed, rng.i32(-1..3)),
    };
    encode(dtype, value)
}

/// A column for each operand: every combination of special values, then `count` random ones.
pub fn columns(dtype: DType, arity: usize, count: usize, rng: &mut Rng) -> Vec<Vec<u64>> {
    let special = special(dtype);
    let mut columns = match arity {
        1 => vec![[special, boundaries(dtype)].concat()],
        _ => {
            vec![special.iter().flat_map(|&x| special.iter().map(move |_| x)).collect(), special.repeat(special.len())]
        }
    };
    columns.iter_mut().for_each(|column| column.extend((0..count).map(|_| random(dtype, rng))));
    columns
}
