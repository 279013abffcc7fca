//! Conversions between dtypes, each with a single rounding.

use super::{half, register_lane};
use crate::ir::DType;
use crate::loops::math::{Lanes, in_pieces, power_of_two};
use crate::loops::{Conversion, Lane};

pub fn cast(from: DType, to: DType, x: Lanes) -> Lanes {
    let (signed, lane) = (from.is_signed_integer(), register_lane(to));
    match (from, to) {
        _ if from == to => x,
        (_, DType::Bool) => x.differs_from(0),
        (DType::Bool, _) if to.is_float() => x.bitcast(lane) & 1.0,
        (DType::Bool, _) => x.bitcast(lane) & 1,
        _ if from.is_integer() && to.is_integer() => resize(x, signed, lane),
        _ if to.is_integer() => float_to_integer(x, to),
        // Sixteen bits are enough to round from, and stay exact in f32 down to half the least bf16.
        (DType::F64, DType::F16 | DType::BF16) => {
            half::round(to, round_to_odd(x.bits(), 53 - 16).bitcast(Lane::F64).convert(Conversion::ResizeFloat, lane))
        }
        _ if from.is_float() => half::round(to, x.convert(Conversion::ResizeFloat, lane)),
        (DType::I64 | DType::U64, DType::BF16 | DType::F32 | DType::F16) => {
            let is_long = ((if signed { x + (1 << 53) } else { x }) >> (53 + u32::from(signed))).greater(0);
            cast(DType::F64, to, integer_to_float(x.replace(is_long, round_to_odd(x, 11)), signed, Lane::F64))
        }
        (DType::I32 | DType::U32, DType::BF16) => {
            in_pieces(Lane::F64, [x], &|[x]| cast(DType::F64, to, integer_to_float(x, signed, Lane::F64)))
        }
        // An integer that f32 must round is beyond the range of f16.
        _ => half::round_arithmetic(to, integer_to_float(x, signed, lane)),
    }
}

/// Extends or wraps an integer.
pub fn resize(x: Lanes, signed: bool, lane: Lane) -> Lanes {
    let conversion = match lane.bytes() < x.lane().bytes() {
        true => Conversion::Truncate,
        false if signed => Conversion::SignExtend,
        false => Conversion::ZeroExtend,
    };
    x.convert(conversion, lane)
}

/// Clears the low bits, and sets the next one if any was set. A later rounding to at least two bits
/// fewer gives what it would have given on the original.
fn round_to_odd(x: Lanes, dropped: u32) -> Lanes {
    let low = (1 << dropped) - 1;
    (x | ((x & low) + low)) & !low
}

/// Rounds to even. 64-bit integers go only to f64.
pub fn integer_to_float(x: Lanes, signed: bool, float: Lane) -> Lanes {
    let convert = |x| Lanes::convert(x, Conversion::IntToFloat, float);
    match (x.lane(), signed) {
        (Lane::I64, _) => {
            // Each half becomes the fraction of a float whose last place is that half's unit.
            let offset = if signed { power_of_two(63) } else { 0.0 };
            let high = (x >> 32).bitcast(float) ^ (power_of_two(84) + offset);
            let low = (x & 0xffff_ffff).bitcast(float) | power_of_two(52);
            high - (power_of_two(84) + offset + power_of_two(52)) + low
        }
        (Lane::I32, false) if float == Lane::F64 => convert(x ^ (1 << 31)) + power_of_two(31),
        (Lane::I32, false) => convert(x >> 16).mul_add(65536.0, convert(x & 0xffff)),
        _ => convert(resize(x, signed, Lane::I32)),
    }
}

fn float_to_integer(x: Lanes, to: DType) -> Lanes {
    let (signed, lane) = (to.is_signed_integer(), register_lane(to));
    let x = if lane == Lane::I64 { x.convert(Conversion::ResizeFloat, Lane::F64) } else { x };
    let value_bits = lane.bits() - u32::from(signed);
    let end = power_of_two(value_bits as i32);
    let x = if signed { x.and_not(x.is_nan()).max(-end) } else { x.max(0.0) };
    let convert = |x| Lanes::convert(x, Conversion::FloatToInt, Lane::I32);
    let in_range = match to {
        DType::U32 if x.lane() == Lane::F64 => {
            return resize((x.min(end - 1.0).trunc() + x.rounder()).bits(), false, lane);
        }
        _ if value_bits <= x.fraction_bits() => return resize(convert(x.min(end - 1.0)), signed, lane),
        DType::I32 => convert(x),
        DType::U32 => convert(x - (x.constant(end) & x.at_least(end / 2.0))),
        _ => wrap_to_64_bits(x),
    };
    in_range.replace(x.at_least(end), (u64::MAX >> (64 - value_bits)) as i64)
}

/// The low bits of the integer part of an f64 between -2^64 and 2^64.
pub fn wrap_to_64_bits(x: Lanes) -> Lanes {
    let whole = x.trunc();
    let high = whole.mul_add(power_of_two(-32), x.rounder());
    let low = whole.sub_product(high - x.rounder(), power_of_two(32)) + x.rounder();
    (high.bits() << 32) + (low.bits() - x.constant(x.rounder()).bits())
}
