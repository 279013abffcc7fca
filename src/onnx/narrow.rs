//! Integers of fewer than 8 bits. The graph has no such dtype, so a byte holds each one's value.

use fuselift_ir::{DType, Dim, Literal, Result, Value};

use super::proto::TensorProto;
use super::weights::Weights;

/// ONNX's number for the element type `uint8`.
const UINT8: i32 = 2;

#[derive(Clone, Copy, PartialEq)]
pub struct Narrow {
    bits: u8,
    is_signed: bool,
}

impl Narrow {
    /// The type with this number in ONNX, if it is narrow.
    pub fn from_number(number: i64) -> Option<Narrow> {
        match number {
            21 | 22 => Some(Narrow { bits: 4, is_signed: number == 22 }),
            25 | 26 => Some(Narrow { bits: 2, is_signed: number == 26 }),
            _ => None,
        }
    }

    pub fn holder(self) -> DType {
        if self.is_signed { DType::I8 } else { DType::U8 }
    }

    /// Its lowest and its highest value.
    pub fn range(self) -> (i32, i32) {
        let lowest = if self.is_signed { -1 << (self.bits - 1) } else { 0 };
        (lowest, lowest + (1 << self.bits) - 1)
    }

    /// The bytes of a stored tensor. They stay packed, and ops take them apart.
    pub fn packed(self, tensor: &TensorProto, weights: &Weights) -> Result<Literal> {
        let (shape, per_byte) = (&tensor.dims, Dim::from(i32::from(8 / self.bits)));
        ensure!(shape.iter().all(|&size| size >= 0), "the shape {shape:?} has a negative size");
        let count: Dim = shape.iter().copied().product();
        let bytes =
            count.ceil_div(&per_byte).as_constant().ok_or_else(|| invalid!("the shape {shape:?} is too large"))?;
        weights.literal(&TensorProto { dims: vec![bytes], data_type: UINT8, ..tensor.clone() })
    }

    /// The elements that the [`packed`](Self::packed) bytes of a tensor of this shape hold.
    pub fn elements<'b>(self, packed: Value<'b>, shape: &[i64]) -> Result<Value<'b>> {
        let count: Dim = shape.iter().copied().product();
        let codes = unpack(packed, self.bits).slice_axis(0, ..count).reshape(shape.iter().copied());
        let spare = 8 - self.bits;
        let values = if self.is_signed { (codes << spare).bitcast(DType::I8) >> spare } else { codes };
        packed.builder().take_error().map(|()| values)
    }
}

/// Splits each unsigned word along the last axis into fields of `bits`, the lowest first.
pub fn unpack(words: Value<'_>, bits: u8) -> Value<'_> {
    let count = 8 * words.dtype().size() / usize::from(bits);
    let mut shape = words.shape();
    let Some(last) = shape.last_mut().filter(|_| count > 1) else { return words };
    *last = &*last * count;
    let shifts = (words.builder().iota(count) * bits).cast(words.dtype());
    ((words.expand_dims(&[-1]) >> shifts) & ((1u32 << bits) - 1)).reshape(shape)
}
