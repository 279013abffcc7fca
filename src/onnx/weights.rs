//! The tensors stored in a model, or in files beside it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use fuselift_ir::{DType, Error, ErrorKind, Literal, Result};
use prost::bytes::Bytes;

use super::proto::TensorProto;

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
#[derive(Default)]
pub struct Weights {
    /// The model's file, if it came from one.
    model: Option<PathBuf>,
    /// Each external file is read once, however many tensors it holds.
    files: RefCell<HashMap<PathBuf, Bytes>>,
}

impl Weights {
    pub fn beside(model: &Path) -> Weights {
        Weights { model: Some(model.to_owned()), files: RefCell::default() }
    }

    pub fn literal(&self, tensor: &TensorProto) -> Result<Literal> {
        let dtype = dtype(tensor.data_type.into())?;
        let shape: Option<Vec<usize>> = tensor.dims.iter().map(|&size| size.try_into().ok()).collect();
        let shape = shape.ok_or_else(|| invalid!("the shape {:?} has a negative size", tensor.dims))?;
        let bytes = match tensor.is_external {
            true => {
                self.external(tensor, shape.iter().fold(dtype.size(), |bytes, &size| bytes.saturating_mul(size)))?
            }
            false if tensor.raw_data.is_empty() => listed_elements(tensor, dtype).into(),
            false => tensor.raw_data.clone(),
        };
        let range = 0..bytes.len();
        Literal::from_shared(dtype, &shape, Arc::new(bytes), range)
    }

    fn external(&self, tensor: &TensorProto, default_length: usize) -> Result<Bytes> {
        let entry = |key: &str| tensor.external_data.iter().find(|entry| entry.key == key).map(|entry| &entry.value);
        let number = |key: &str, default: usize| {
            entry(key).map_or(Ok(default), |text| text.parse().map_err(|_| invalid!("'{text}' is not a valid {key}")))
        };
        let location = entry("location").ok_or_else(|| invalid!("its external data has no location"))?;
        let range = || -> Result<Bytes> {
            let (offset, length) = (number("offset", 0)?, number("length", default_length)?);
            let file = self.file(Path::new(location))?;
            let end = offset.checked_add(length).filter(|&end| end <= file.len());
            let end =
                end.ok_or_else(|| invalid!("the file has {} bytes, too few for {length} at {offset}", file.len()))?;
            Ok(file.slice(offset..end))
        };
        range().map_err(|error| error.context(format_args!("external data '{location}'")))
    }

    fn file(&self, location: &Path) -> Result<Bytes> {
        let model = self.model.as_ref().ok_or_else(|| unsupported!("only a model loaded from a path can have it"))?;
        let stays_inside = location.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        ensure!(stays_inside, "it lies outside the model's folder");

        // A link may also lead to where the model's own link does, as both do in a Hugging Face cache.
        let resolve = |path: &Path| path.canonicalize().map_err(read_failure);
        let folder = resolve(&model.with_file_name("."))?;
        let (path, real_model) = (resolve(&folder.join(location))?, resolve(model)?);
        let is_beside = path.starts_with(&folder) || path.parent() == real_model.parent();
        ensure!(is_beside, "it is a link to {}, outside the model's folder", path.display());
        ensure!(path.is_file(), "it is not a regular file");

        if let Some(bytes) = self.files.borrow().get(&path) {
            return Ok(bytes.clone());
        }
        let bytes = read_file(&path)?;
        self.files.borrow_mut().insert(path, bytes.clone());
        Ok(bytes)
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

pub fn read_file(path: &Path) -> Result<Bytes> {
    let bytes = fs::read(path).map_err(read_failure)?;
    ensure!(
        !bytes.starts_with(b"version https://git-lfs"),
        "this is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`"
    );
    Ok(bytes.into())
}

fn read_failure(error: io::Error) -> Error {
    let kind = if error.kind() == io::ErrorKind::OutOfMemory { ErrorKind::OverLimit } else { ErrorKind::InvalidInput };
    Error::new(kind, error.to_string())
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
