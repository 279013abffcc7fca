//! One element of any dtype, held exactly, and the conversions between dtypes.

use std::fmt;

use half::{bf16, f16};

use crate::error::ensure;
use crate::{DType, DTypeKind, Literal, Result};

/// A number that has no dtype yet. Every element of every dtype is one, exactly.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
#[doc(hidden)]
pub enum Number {
    Float(f64),
    Integer(i128),
    Bool(bool),
}

impl Number {
    /// The element with these zero-extended bits.
    #[inline]
    pub fn from_bits(dtype: DType, bits: u64) -> Number {
        let spare = 64 - 8 * dtype.size();
        match dtype {
            DType::F16 => Number::Float(f16::from_bits(bits as u16).to_f64()),
            DType::BF16 => Number::Float(f32::from_bits((bits as u32) << 16).into()),
            DType::F32 => Number::Float(f32::from_bits(bits as u32).into()),
            DType::F64 => Number::Float(f64::from_bits(bits)),
            DType::Bool => Number::Bool(bits != 0),
            _ if dtype.is_signed_integer() => Number::Integer(((bits << spare) as i64 >> spare).into()),
            _ => Number::Integer(bits.into()),
        }
    }

    /// Its bits after a cast: floats round once, to nearest even; a float to an integer truncates
    /// and saturates; an integer wraps.
    pub fn cast(self, dtype: DType) -> u64 {
        match (dtype, self) {
            (_, Number::Bool(truth)) => Number::Integer(truth.into()).cast(dtype),
            (DType::Bool, Number::Float(value)) => (value != 0.0).into(),
            (DType::Bool, Number::Integer(value)) => (value != 0).into(),
            (DType::F64, Number::Float(value)) => value.to_bits(),
            (DType::F64, Number::Integer(value)) => (value as f64).to_bits(),
            (DType::F32, Number::Float(value)) => (value as f32).to_bits().into(),
            (DType::F32, Number::Integer(value)) => (value as f32).to_bits().into(),
            (DType::F16, _) => f16::from_f32(self.rounded_to_odd()).to_bits().into(),
            (DType::BF16, _) => bf16::from_f32(self.rounded_to_odd()).to_bits().into(),
            (_, Number::Float(value)) => {
                let (lowest, highest) = integer_range(dtype);
                Number::Integer((value as i128).clamp(lowest, highest)).cast(dtype)
            }
            (_, Number::Integer(value)) => value as u64 & bit_mask(dtype),
        }
    }

    /// Its bits as a literal of this dtype. A float may round, but not to infinity.
    pub fn fit(self, dtype: DType) -> Result<u64> {
        let bits = self.cast(dtype);
        let fits = match (self, Number::from_bits(dtype, bits)) {
            (Number::Bool(_), _) => dtype == DType::Bool,
            (_, Number::Float(rounded)) => rounded.is_finite() || !self.to_f64().is_finite(),
            (Number::Float(value), Number::Integer(whole)) => value.fract() == 0.0 && value as i128 == whole,
            (_, converted) => self == converted,
        };
        ensure!(fits, "the literal {self} does not fit {dtype}");
        Ok(bits)
    }

    /// The nearest f64.
    pub fn to_f64(self) -> f64 {
        f64::from_bits(self.cast(DType::F64))
    }

    /// The dtype that it gets when nothing else decides.
    pub fn default_dtype(self) -> DType {
        match self {
            Number::Float(_) => DType::F32,
            Number::Integer(_) => DType::I64,
            Number::Bool(_) => DType::Bool,
        }
    }

    /// The neighbouring f32 whose last bit is set, unless one is exact. Rounding that to a
    /// narrower float gives what rounding the number itself would.
    fn rounded_to_odd(self) -> f32 {
        let nearest = f32::from_bits(self.cast(DType::F32) as u32);
        let order = match self {
            Number::Integer(value) => value.partial_cmp(&(nearest as i128)),
            _ => self.to_f64().partial_cmp(&nearest.into()),
        };
        match order {
            _ if nearest.to_bits() & 1 == 1 => nearest,
            Some(std::cmp::Ordering::Less) => nearest.next_down(),
            Some(std::cmp::Ordering::Greater) => nearest.next_up(),
            _ => nearest,
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Number::Float(value) if value.is_nan() => f.write_str("nan"),
            Number::Float(value) => write!(f, "{value:?}"),
            Number::Integer(value) => write!(f, "{value}"),
            Number::Bool(truth) => write!(f, "{truth}"),
        }
    }
}

/// The bits that an element of this dtype may have set.
pub(crate) fn bit_mask(dtype: DType) -> u64 {
    if dtype == DType::Bool { 1 } else { u64::MAX >> (64 - 8 * dtype.size()) }
}

/// The lowest and the highest value of an integer dtype.
pub(crate) fn integer_range(dtype: DType) -> (i128, i128) {
    let mask = i128::from(bit_mask(dtype));
    match dtype.kind() {
        DTypeKind::Signed => (-(mask / 2) - 1, mask / 2),
        _ => (0, mask),
    }
}

/// Appends the bytes of the element with these bits.
pub(crate) fn push_bits(bytes: &mut Vec<u8>, dtype: DType, bits: u64) {
    // A copy of a length that is not constant is a call, which takes longer than most ops.
    match dtype.size() {
        1 => bytes.push(bits as u8),
        2 => bytes.extend_from_slice(&(bits as u16).to_ne_bytes()),
        4 => bytes.extend_from_slice(&(bits as u32).to_ne_bytes()),
        _ => bytes.extend_from_slice(&bits.to_ne_bytes()),
    }
}

/// The zero-extended bits of the element that has these bytes.
#[inline]
fn read_bits(dtype: DType, element: &[u8]) -> u64 {
    match *element {
        [a] if dtype == DType::Bool => (a != 0).into(),
        [a] => a.into(),
        [a, b] => u16::from_ne_bytes([a, b]).into(),
        [a, b, c, d] => u32::from_ne_bytes([a, b, c, d]).into(),
        _ => u64::from_ne_bytes(element.try_into().expect("no dtype has another size")),
    }
}

impl Literal {
    /// The zero-extended bits of the element at this row-major position, as [`Op::Scalar`](crate::Op::Scalar) holds them.
    #[doc(hidden)]
    pub fn bits_at(&self, position: usize) -> u64 {
        let size = self.dtype().size();
        read_bits(self.dtype(), &self.bytes()[position * size..][..size])
    }

    /// Those of each element, in row-major order.
    #[doc(hidden)]
    pub fn bits(&self) -> impl ExactSizeIterator<Item = u64> {
        self.bytes().chunks_exact(self.dtype().size()).map(|element| read_bits(self.dtype(), element))
    }

    /// The 0-d tensor with these zero-extended bits.
    #[doc(hidden)]
    pub fn from_bits(dtype: DType, bits: u64) -> Literal {
        let mut bytes = Vec::new();
        push_bits(&mut bytes, dtype, bits);
        Literal::from_bytes(dtype, &[], bytes).expect("one element fills a 0-d tensor")
    }

    pub(crate) fn number_at(&self, position: usize) -> Number {
        Number::from_bits(self.dtype(), self.bits_at(position))
    }
}
