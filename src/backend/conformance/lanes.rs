//! What each op does to one lane.

use half::f16;

use crate::loops::{BinaryOp, Condition, Conversion, Fma, Lane, Shift, UnaryOp};

/// One lane, as far as the IR specifies it. A mask's lane is 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell {
    /// Zero-extended.
    Bits(u64),
    /// A NaN with any sign and payload.
    Nan,
    Unspecified,
}

impl Cell {
    pub fn integer(lane: Lane, value: i64) -> Cell {
        Cell::Bits(value as u64 & u64::MAX >> (64 - lane.bits()))
    }

    /// Rounding the f64 sum, product, quotient or root of f32 values gives the f32 one.
    pub fn float(lane: Lane, value: f64) -> Cell {
        match lane {
            _ if value.is_nan() => Cell::Nan,
            Lane::F32 => Cell::Bits((value as f32).to_bits().into()),
            _ => Cell::Bits(value.to_bits()),
        }
    }

    pub fn bits(self) -> Option<u64> {
        if let Cell::Bits(bits) = self { Some(bits) } else { None }
    }

    pub fn signed(self, lane: Lane) -> Option<i64> {
        let unused = 64 - lane.bits();
        Some((self.bits()? << unused) as i64 >> unused)
    }

    /// I16 lanes are read as f16.
    pub fn number(self, lane: Lane) -> Option<f64> {
        match (self, lane) {
            (Cell::Unspecified, _) => None,
            (Cell::Nan, _) => Some(f64::NAN),
            (Cell::Bits(bits), Lane::I16) => Some(f16::from_bits(bits as u16).to_f64()),
            (Cell::Bits(bits), Lane::F32) => Some(f32::from_bits(bits as u32).into()),
            (Cell::Bits(bits), _) => Some(f64::from_bits(bits)),
        }
    }
}

// Each of these gives `None` where the result is unspecified.

pub fn unary(op: UnaryOp, lane: Lane, a: Cell) -> Option<Cell> {
    let function = match op {
        UnaryOp::Abs => return Some(Cell::integer(lane, a.signed(lane)?.abs())),
        UnaryOp::Sqrt => f64::sqrt,
        UnaryOp::Floor => f64::floor,
        UnaryOp::Ceil => f64::ceil,
        UnaryOp::Trunc => f64::trunc,
        UnaryOp::RoundEven => f64::round_ties_even,
    };
    Some(Cell::float(lane, function(a.number(lane)?)))
}

pub fn binary(op: BinaryOp, lane: Lane, a: Cell, b: Cell) -> Option<Cell> {
    let first_if = |holds: Option<bool>| Some(if holds? { a } else { b });
    Some(match (op, lane.is_float()) {
        (BinaryOp::Add, true) => Cell::float(lane, a.number(lane)? + b.number(lane)?),
        (BinaryOp::Sub, true) => Cell::float(lane, a.number(lane)? - b.number(lane)?),
        (BinaryOp::Mul, true) => Cell::float(lane, a.number(lane)? * b.number(lane)?),
        (BinaryOp::Div, _) => Cell::float(lane, a.number(lane)? / b.number(lane)?),
        (BinaryOp::Add, false) => Cell::integer(lane, a.signed(lane)?.wrapping_add(b.signed(lane)?)),
        (BinaryOp::Sub, false) => Cell::integer(lane, a.signed(lane)?.wrapping_sub(b.signed(lane)?)),
        (BinaryOp::Mul, false) => Cell::integer(lane, a.signed(lane)?.wrapping_mul(b.signed(lane)?)),
        (BinaryOp::Min, _) => first_if(compare(Condition::Less, lane, a, b))?,
        (BinaryOp::Max, _) => first_if(compare(Condition::Less, lane, b, a))?,
        (BinaryOp::MinUnsigned, _) => Cell::Bits(a.bits()?.min(b.bits()?)),
        (BinaryOp::MaxUnsigned, _) => Cell::Bits(a.bits()?.max(b.bits()?)),
        (BinaryOp::And, _) => Cell::Bits(a.bits()? & b.bits()?),
        (BinaryOp::Or, _) => Cell::Bits(a.bits()? | b.bits()?),
        (BinaryOp::Xor, _) => Cell::Bits(a.bits()? ^ b.bits()?),
        (BinaryOp::AndNot, _) => Cell::Bits(a.bits()? & !b.bits()?),
        (BinaryOp::Shift(shift), _) => {
            let count = b.bits().filter(|&count| count < lane.bits().into())?;
            match shift {
                Shift::Left => Cell::integer(lane, a.signed(lane)? << count),
                Shift::RightUnsigned => Cell::Bits(a.bits()? >> count),
                Shift::RightSigned => Cell::integer(lane, a.signed(lane)? >> count),
            }
        }
    })
}

pub fn fma(form: Fma, lane: Lane, a: Cell, b: Cell, c: Cell) -> Option<Cell> {
    let (a, b, c) = (a.number(lane)?, b.number(lane)?, c.number(lane)?);
    let (a, c) = match form {
        Fma::MulAdd => (a, c),
        Fma::MulSub => (a, -c),
        Fma::NegMulAdd => (-a, c),
    };
    let result = if lane == Lane::F32 { (a as f32).mul_add(b as f32, c as f32).into() } else { a.mul_add(b, c) };
    Some(Cell::float(lane, result))
}

pub fn dot_pairs(a: Cell, b: Cell, c: Cell) -> Option<Cell> {
    let (a, b) = (a.bits()?, b.bits()?);
    let product = |shift: u32| i64::from((a >> shift) as i16) * i64::from((b >> shift) as i16);
    Some(Cell::integer(Lane::I32, product(0) + product(16) + c.bits()? as i64))
}

pub fn compare(condition: Condition, lane: Lane, a: Cell, b: Cell) -> Option<bool> {
    let order = match condition {
        Condition::LessUnsigned | Condition::LessOrEqualUnsigned => a.bits()?.partial_cmp(&b.bits()?),
        _ if lane.is_float() => a.number(lane)?.partial_cmp(&b.number(lane)?),
        _ => a.signed(lane)?.partial_cmp(&b.signed(lane)?),
    };
    Some(match condition {
        Condition::Equal => order.is_some_and(|order| order.is_eq()),
        Condition::NotEqual => order.is_none_or(|order| order.is_ne()),
        Condition::Less | Condition::LessUnsigned => order.is_some_and(|order| order.is_lt()),
        Condition::LessOrEqual | Condition::LessOrEqualUnsigned => order.is_some_and(|order| order.is_le()),
        Condition::Unordered => order.is_none(),
    })
}

pub fn convert(conversion: Conversion, from: Lane, to: Lane, a: Cell) -> Option<Cell> {
    Some(match conversion {
        Conversion::Bitcast | Conversion::ZeroExtend | Conversion::ResizeMask => Cell::Bits(a.bits()?),
        Conversion::SignExtend | Conversion::Truncate => Cell::integer(to, a.signed(from)?),
        Conversion::IntToFloat => Cell::float(to, a.signed(from)? as f64),
        Conversion::FloatToInt => {
            let whole = a.number(from).filter(|number| !number.is_nan())? as i64;
            Cell::integer(to, i32::try_from(whole).ok()?.into())
        }
        Conversion::ResizeFloat | Conversion::HalfToFloat => Cell::float(to, a.number(from)?),
        Conversion::FloatToHalf => match f16::from_f32(a.number(from)? as f32) {
            half if half.is_nan() => Cell::Nan,
            half => Cell::Bits(half.to_bits().into()),
        },
        Conversion::MaskToInt => Cell::integer(to, -(a.bits()? as i64)),
    })
}
