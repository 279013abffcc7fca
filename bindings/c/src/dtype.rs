//! The numbers of the dtypes.

use fuselift::{DType, Error, ErrorKind, Result};

use crate::arguments::invalid;

/// The type of a tensor's elements. The numbers are those of ONNX.
pub type Dtype = i32;

/// float.
pub const FUSELIFT_F32: Dtype = 1;
/// uint8_t.
pub const FUSELIFT_U8: Dtype = 2;
/// int8_t.
pub const FUSELIFT_I8: Dtype = 3;
/// uint16_t.
pub const FUSELIFT_U16: Dtype = 4;
/// int16_t.
pub const FUSELIFT_I16: Dtype = 5;
/// int32_t.
pub const FUSELIFT_I32: Dtype = 6;
/// int64_t.
pub const FUSELIFT_I64: Dtype = 7;
/// One byte, which is true unless it is 0.
pub const FUSELIFT_BOOL: Dtype = 9;
/// IEEE half precision.
pub const FUSELIFT_F16: Dtype = 10;
/// double.
pub const FUSELIFT_F64: Dtype = 11;
/// uint32_t.
pub const FUSELIFT_U32: Dtype = 12;
/// uint64_t.
pub const FUSELIFT_U64: Dtype = 13;
/// The upper half of a float.
pub const FUSELIFT_BF16: Dtype = 16;

const DTYPES: [(Dtype, DType); 13] = [
    (FUSELIFT_F32, DType::F32),
    (FUSELIFT_U8, DType::U8),
    (FUSELIFT_I8, DType::I8),
    (FUSELIFT_U16, DType::U16),
    (FUSELIFT_I16, DType::I16),
    (FUSELIFT_I32, DType::I32),
    (FUSELIFT_I64, DType::I64),
    (FUSELIFT_BOOL, DType::Bool),
    (FUSELIFT_F16, DType::F16),
    (FUSELIFT_F64, DType::F64),
    (FUSELIFT_U32, DType::U32),
    (FUSELIFT_U64, DType::U64),
    (FUSELIFT_BF16, DType::BF16),
];

pub fn from_number(number: Dtype) -> Result<DType> {
    let found = DTYPES.iter().find(|(own, _)| *own == number);
    found.map(|(_, dtype)| *dtype).ok_or_else(|| invalid(format!("{number} is not the number of a dtype")))
}

pub fn number_of(dtype: DType) -> Result<Dtype> {
    let found = DTYPES.iter().find(|(_, own)| *own == dtype);
    found.map(|(number, _)| *number).ok_or_else(|| Error::new(ErrorKind::Unsupported, format!("C has no {dtype}")))
}
