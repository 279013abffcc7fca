//! The tensors stored in a model, or in files beside it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use fuselift_ir::{DType, Literal, Result};

use super::files::Files;
use super::proto::TensorProto;
use super::reader::Reader;

/// ONNX's element types, in the order of their numbers from 1.
const DATA_TYPES: &[(&str, Option<DType>)] = &[
    ("float", Some(DType::F32)),
    ("uint8", Some(DType::U8)),
    ("int8", Some(DType::I8)),
    ("uint16", Some(DType::U16)),
    ("int16", Some(DType::I16)),
    ("int32", Some(DType::I32)),
    ("int64", Some(DType::I64)),
    ("string", None),
    ("bool", Some(DType::Bool)),
    ("float16", Some(DType::F16)),
    ("double", Some(DType::F64)),
    ("uint32", Some(DType::U32)),
    ("uint64", Some(DType::U64)),
    ("complex64", None),
    ("complex128", None),
    ("bfloat16", Some(DType::BF16)),
    ("float8e4m3fn", None),
    ("float8e4m3fnuz", None),
    ("float8e5m2", None),
    ("float8e5m2fnuz", None),
    ("uint4", None),
    ("int4", None),
    ("float4e2m1", None),
    ("float8e8m0", None),
    ("uint2", None),
    ("int2", None),
    ("float6e2m3", None),
    ("float6e3m2", None),
];

/// Turns stored tensors into literals that share the bytes of their files.
///
/// An initializer is the same part of the same storage in each import, so all share its packed forms.
pub struct Weights {
    model: Literal,
    pub files: Files,
    /// By location. They come before the files.
    readers: BTreeMap<String, Arc<Reader>>,
    /// The initializers whose bytes are in no file of the model's. Each is marked as external, with no location.
    adopted: HashMap<String, Literal>,
}

impl Weights {
    /// `model` has the bytes that the tensors were decoded from.
    pub fn new(model: Literal, files: Files, readers: BTreeMap<String, Arc<Reader>>) -> Weights {
        Weights { model, files, readers, adopted: HashMap::new() }
    }

    pub fn literal(&self, tensor: &TensorProto) -> Result<Literal> {
        let (dtype, shape) = type_of(tensor)?;
        let raw = &tensor.raw_data;
        if tensor.is_external {
            self.external(tensor, dtype, &shape)
        } else if raw.is_empty() {
            Literal::from_bytes(dtype, &shape, listed_elements(tensor, dtype))
        } else if self.model.bytes().as_ptr_range().contains(&raw.as_ptr()) {
            let start = raw.as_ptr().addr() - self.model.bytes().as_ptr().addr();
            self.model.part(dtype, &shape, start..start + raw.len())
        } else {
            Literal::from_bytes(dtype, &shape, raw.to_vec())
        }
    }

    /// Settles where an initializer's bytes are. If it is damaged, that is an error only once it is used.
    pub fn adopt(&mut self, tensor: &mut TensorProto, replacement: Option<&Literal>) -> Result<()> {
        let literal = match replacement {
            Some(given) => {
                let (dtype, shape) = type_of(tensor)?;
                let is_alike = (dtype, &shape[..]) == (given.dtype(), given.shape());
                ensure!(is_alike, "it is {dtype}{shape:?}, but {} was given", given.ty());
                Some(given.clone())
            }
            // For an external one, this opens the file.
            None => self.literal(tensor).ok().filter(|_| !tensor.is_external && tensor.raw_data.is_empty()),
        };
        if let Some(literal) = literal {
            let (name, dims, data_type) = (tensor.name.clone(), tensor.dims.clone(), tensor.data_type);
            self.adopted.insert(name.clone(), literal);
            *tensor = TensorProto { name, dims, data_type, is_external: true, ..TensorProto::default() };
        }
        Ok(())
    }

    fn external(&self, tensor: &TensorProto, dtype: DType, shape: &[usize]) -> Result<Literal> {
        let entry = |key: &str| tensor.external_data.iter().find(|entry| entry.key == key).map(|entry| &entry.value);
        let number = |key: &str, default: u64| {
            entry(key).map_or(Ok(default), |text| text.parse().map_err(|_| invalid!("'{text}' is not a valid {key}")))
        };
        let Some(location) = entry("location") else {
            return self
                .adopted
                .get(&tensor.name)
                .cloned()
                .ok_or_else(|| invalid!("its external data has no location"));
        };
        let part = || {
            let whole_length = shape.iter().fold(dtype.size() as u64, |bytes, &size| bytes.saturating_mul(size as u64));
            let (offset, length) = (number("offset", 0)?, number("length", whole_length)?);
            let end_within = |size: u64| {
                let end = offset.checked_add(length).filter(|&end| end <= size);
                end.ok_or_else(|| invalid!("the file has {size} bytes, too few for {length} at {offset}"))
            };
            if let Some(reader) = self.readers.get(location) {
                end_within(reader.bytes)?;
                return reader.range(offset, length.try_into().unwrap_or(usize::MAX))?.reinterpret(dtype, shape);
            }
            let file = self.files.get(location)?;
            file.part(dtype, shape, offset as usize..end_within(file.byte_count() as u64)? as usize)
        };
        part().map_err(|error| error.context(format_args!("external data '{location}'")))
    }
}

/// The dtype with this number in ONNX.
pub fn dtype(number: i64) -> Result<DType> {
    match (1..).zip(DATA_TYPES).find(|(own, _)| *own == number) {
        Some((_, (name, dtype))) => dtype.ok_or_else(|| unsupported!("the element type {name} is not supported")),
        None if number > 0 => Err(unsupported!("the element type with the number {number} is not supported")),
        None => Err(invalid!("the element type is undefined")),
    }
}

pub fn number_of(dtype: DType) -> i32 {
    (1..).zip(DATA_TYPES).find(|(_, (_, own))| *own == Some(dtype)).map_or(0, |(number, _)| number)
}

/// A copy of the literal, without a name.
pub fn stored(literal: &Literal) -> TensorProto {
    TensorProto {
        dims: literal.shape().iter().map(|&size| size as i64).collect(),
        data_type: number_of(literal.dtype()),
        raw_data: literal.bytes().to_vec().into(),
        ..TensorProto::default()
    }
}

fn type_of(tensor: &TensorProto) -> Result<(DType, Vec<usize>)> {
    let dtype = dtype(tensor.data_type.into())?;
    let shape: Option<Vec<usize>> = tensor.dims.iter().map(|&size| size.try_into().ok()).collect();
    Ok((dtype, shape.ok_or_else(|| invalid!("the shape {:?} has a negative size", tensor.dims))?))
}

/// Without raw data, narrow types and the bits of half floats are listed as wider integers.
fn listed_elements(tensor: &TensorProto, dtype: DType) -> Vec<u8> {
    let pack = |bits: &mut dyn Iterator<Item = u64>| {
        bits.flat_map(|bits| bits.to_le_bytes().into_iter().take(dtype.size())).collect()
    };
    match dtype {
        DType::F32 => pack(&mut tensor.float_data.iter().map(|value| value.to_bits().into())),
        DType::F64 => pack(&mut tensor.double_data.iter().map(|value| value.to_bits())),
        DType::I64 => pack(&mut tensor.int64_data.iter().map(|value| value.cast_unsigned())),
        DType::U32 | DType::U64 => pack(&mut tensor.uint64_data.iter().copied()),
        _ => pack(&mut tensor.int32_data.iter().map(|value| value.cast_unsigned().into())),
    }
}
