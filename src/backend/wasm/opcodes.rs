//! The instruction for each op and lane, where SIMD128 has one.

use wasm_encoder::Instruction::{self, *};

use crate::loops::{BinaryOp, Condition, Lane, Shift, UnaryOp};

/// The first of those on the right is for the first lane on the left, and so on.
macro_rules! by_lane {
    ($lane:expr, $($name:ident)+ => $($instruction:ident)+) => {
        match $lane {
            $(Lane::$name => $instruction,)+
            #[allow(unreachable_patterns)]
            lane => unreachable!("SIMD128 has no such instruction for {lane:?}"),
        }
    };
}

type Opcode = Instruction<'static>;

pub fn splat(lane: Lane) -> Opcode {
    by_lane!(lane, I8 I16 I32 I64 => I8x16Splat I16x8Splat I32x4Splat I64x2Splat)
}

pub fn unary(op: UnaryOp, lane: Lane) -> Opcode {
    match op {
        UnaryOp::Abs => by_lane!(lane, I8 I16 I32 => I8x16Abs I16x8Abs I32x4Abs),
        UnaryOp::Sqrt => by_lane!(lane, F32 F64 => F32x4Sqrt F64x2Sqrt),
        UnaryOp::Floor => by_lane!(lane, F32 F64 => F32x4Floor F64x2Floor),
        UnaryOp::Ceil => by_lane!(lane, F32 F64 => F32x4Ceil F64x2Ceil),
        UnaryOp::Trunc => by_lane!(lane, F32 F64 => F32x4Trunc F64x2Trunc),
        UnaryOp::RoundEven => by_lane!(lane, F32 F64 => F32x4Nearest F64x2Nearest),
    }
}

/// `pmin` and `pmax` prefer their second operand, so they need ours swapped.
pub fn binary(op: BinaryOp, lane: Lane) -> Opcode {
    match op {
        BinaryOp::Add => {
            by_lane!(lane, I8 I16 I32 I64 F32 F64 => I8x16Add I16x8Add I32x4Add I64x2Add F32x4Add F64x2Add)
        }
        BinaryOp::Sub => {
            by_lane!(lane, I8 I16 I32 I64 F32 F64 => I8x16Sub I16x8Sub I32x4Sub I64x2Sub F32x4Sub F64x2Sub)
        }
        BinaryOp::Mul => by_lane!(lane, I16 I32 I64 F32 F64 => I16x8Mul I32x4Mul I64x2Mul F32x4Mul F64x2Mul),
        BinaryOp::Div => by_lane!(lane, F32 F64 => F32x4Div F64x2Div),
        BinaryOp::Min => by_lane!(lane, I8 I16 I32 F32 F64 => I8x16MinS I16x8MinS I32x4MinS F32x4PMin F64x2PMin),
        BinaryOp::Max => by_lane!(lane, I8 I16 I32 F32 F64 => I8x16MaxS I16x8MaxS I32x4MaxS F32x4PMax F64x2PMax),
        BinaryOp::MinUnsigned => by_lane!(lane, I8 I16 I32 => I8x16MinU I16x8MinU I32x4MinU),
        BinaryOp::MaxUnsigned => by_lane!(lane, I8 I16 I32 => I8x16MaxU I16x8MaxU I32x4MaxU),
        BinaryOp::And => V128And,
        BinaryOp::Or => V128Or,
        BinaryOp::Xor => V128Xor,
        BinaryOp::AndNot => V128AndNot,
        BinaryOp::Shift(_) => unreachable!("shifts by a vector are made lane by lane"),
    }
}

pub fn shift(shift: Shift, lane: Lane) -> Opcode {
    match shift {
        Shift::Left => by_lane!(lane, I16 I32 I64 => I16x8Shl I32x4Shl I64x2Shl),
        Shift::RightUnsigned => by_lane!(lane, I16 I32 I64 => I16x8ShrU I32x4ShrU I64x2ShrU),
        Shift::RightSigned => by_lane!(lane, I16 I32 I64 => I16x8ShrS I32x4ShrS I64x2ShrS),
    }
}

pub fn scalar_shift(shift: Shift, lane: Lane) -> Opcode {
    match shift {
        Shift::Left => by_lane!(lane, I32 I64 => I32Shl I64Shl),
        Shift::RightUnsigned => by_lane!(lane, I32 I64 => I32ShrU I64ShrU),
        Shift::RightSigned => by_lane!(lane, I32 I64 => I32ShrS I64ShrS),
    }
}

pub fn compare(condition: Condition, lane: Lane) -> Opcode {
    match condition {
        Condition::Equal => by_lane!(lane, I8 I16 I32 I64 F32 F64 => I8x16Eq I16x8Eq I32x4Eq I64x2Eq F32x4Eq F64x2Eq),
        Condition::NotEqual => {
            by_lane!(lane, I8 I16 I32 I64 F32 F64 => I8x16Ne I16x8Ne I32x4Ne I64x2Ne F32x4Ne F64x2Ne)
        }
        Condition::Less => {
            by_lane!(lane, I8 I16 I32 I64 F32 F64 => I8x16LtS I16x8LtS I32x4LtS I64x2LtS F32x4Lt F64x2Lt)
        }
        Condition::LessOrEqual => {
            by_lane!(lane, I8 I16 I32 I64 F32 F64 => I8x16LeS I16x8LeS I32x4LeS I64x2LeS F32x4Le F64x2Le)
        }
        Condition::LessUnsigned => by_lane!(lane, I8 I16 I32 => I8x16LtU I16x8LtU I32x4LtU),
        Condition::LessOrEqualUnsigned => by_lane!(lane, I8 I16 I32 => I8x16LeU I16x8LeU I32x4LeU),
        Condition::Unordered => unreachable!("it takes two comparisons"),
    }
}

/// To lanes of twice this many bytes.
pub fn widen(lane_bytes: usize, is_signed: bool) -> Opcode {
    match (lane_bytes, is_signed) {
        (1, true) => I16x8ExtendLowI8x16S,
        (1, false) => I16x8ExtendLowI8x16U,
        (2, true) => I32x4ExtendLowI16x8S,
        (2, false) => I32x4ExtendLowI16x8U,
        (_, true) => I64x2ExtendLowI32x4S,
        (_, false) => I64x2ExtendLowI32x4U,
    }
}
