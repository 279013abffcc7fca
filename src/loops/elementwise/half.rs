//! f16 and bf16, which registers hold as the f32 of the same value.
//!
//! The low 16 bits of a bf16 in a register are zero, in a NaN too.

use crate::ir::DType;
use crate::loops::math::{Lanes, power_of_two};
use crate::loops::{BinaryOp, Conversion, Lane, Op};
pub use crate::scalar::is_half;

/// What turns an f16 exponent into an f32 exponent, in place.
const REBIAS: i64 = (127 - 15) << 23;
const F16_SMALLEST_NORMAL: f64 = power_of_two(-14);
const F16_INFINITY: i64 = 0x7c00;

/// The nearest value of `dtype`, ties to even. f32 and f64 stay.
pub fn round(dtype: DType, x: Lanes) -> Lanes {
    round_arithmetic(dtype, if dtype == DType::BF16 { x.replace(x.is_nan(), f64::NAN) } else { x })
}

/// As [`round`], for a result whose NaN is an operand's or the processor's own, and so has no low
/// bits to carry into the exponent.
pub fn round_arithmetic(dtype: DType, x: Lanes) -> Lanes {
    match dtype {
        DType::BF16 => ((x.bits() + 0x7fff + (x.bits() >> 16 & 1)) & !0xffff).bitcast(Lane::F32),
        DType::F16 if x.has_half_conversion() => unpack(dtype, x.convert(Conversion::FloatToHalf, Lane::I16)),
        DType::F16 => {
            // The last place of the sum is the last place of the f16.
            let rounder = x.binade().max(F16_SMALLEST_NORMAL).min(65536.0) * 8192.0;
            let rounded = x.abs() + rounder - rounder;
            (rounded * power_of_two(112) * power_of_two(-112)) | x.sign_bit()
        }
        _ => x,
    }
}

/// The value of these 16 bits.
pub fn unpack(dtype: DType, raw: Lanes) -> Lanes {
    if dtype == DType::BF16 {
        return (raw.convert(Conversion::ZeroExtend, Lane::I32) << 16).bitcast(Lane::F32);
    }
    if raw.has_half_conversion() {
        return raw.convert(Conversion::HalfToFloat, Lane::F32);
    }
    let extended = raw.convert(Conversion::SignExtend, Lane::I32);
    let magnitude = extended & 0x7fff;
    let normal = ((magnitude << 13) + REBIAS).bitcast(Lane::F32);
    // Read as a normal number, a subnormal lies halfway between its value and the smallest normal.
    let finite = normal.min(normal - F16_SMALLEST_NORMAL + normal);
    extended.bitcast(Lane::F32).sign_bit()
        | finite
        | (finite.constant(f64::INFINITY) & magnitude.greater(F16_INFINITY - 1))
}

pub fn unpack_constant(dtype: DType, bits: u16) -> u32 {
    if dtype == DType::BF16 { u32::from(bits) << 16 } else { half::f16::from_bits(bits).to_f32().to_bits() }
}

/// The 16 bits of a value that `dtype` can hold.
pub fn pack(dtype: DType, x: Lanes) -> Lanes {
    if let Some(raw) = unpacked_from(dtype, x) {
        return raw;
    }
    if dtype == DType::BF16 {
        let bits = match x.bits().source() {
            Some((Op::Binary(BinaryOp::And, ..), unmasked)) if x.bits().is_same_value(unmasked & !0xffff) => unmasked,
            _ => x.bits(),
        };
        return (bits >> 16).convert(Conversion::Truncate, Lane::I16);
    }
    if x.has_half_conversion() {
        return x.convert(Conversion::FloatToHalf, Lane::I16);
    }
    let normal = ((x.abs() + F16_SMALLEST_NORMAL) * 0.5).max(x.abs());
    // Only an infinity or a NaN lies beyond the f16 exponents; it keeps its fraction.
    let rebiased = normal.bits() - REBIAS;
    let magnitude = rebiased.min(rebiased & 0x7f_ffff | F16_INFINITY << 13) >> 13;
    (magnitude | x.sign_bit() >> 16).convert(Conversion::Truncate, Lane::I16)
}

/// The bits that [`unpack`] made `x` from, if it did. They lie at the end of a chain of first operands.
fn unpacked_from(dtype: DType, x: Lanes) -> Option<Lanes> {
    let sources = std::iter::successors(Some(x), |value| Some(value.source()?.1));
    let (op, raw) = sources.take(6).filter_map(Lanes::source).find(|(_, operand)| operand.lane() == Lane::I16)?;
    let widens =
        matches!(op, Op::Convert(Conversion::HalfToFloat | Conversion::SignExtend | Conversion::ZeroExtend, _));
    (widens && raw.count() == x.count() && unpack(dtype, raw).is_same_value(x)).then_some(raw)
}
