//! Weights in the safetensors format.

use std::collections::BTreeMap;

use fuselift_ir::{DType, Literal, Result};
use safetensors::{Dtype, SafeTensors};

/// The file's tensors by name, which share its bytes. One of a dtype that we lack is left out.
pub fn tensors(file: &Literal) -> Result<BTreeMap<String, Literal>> {
    let header = SafeTensors::read_metadata(file.bytes());
    let (length, header) = header.map_err(|error| invalid!("not a safetensors file, or a damaged one: {error}"))?;
    let start = size_of::<u64>() + length;
    let mut tensors = BTreeMap::new();
    for (name, tensor) in header.tensors() {
        if let Some(dtype) = dtype(tensor.dtype) {
            let (first, end) = tensor.data_offsets;
            tensors.insert(name, file.part(dtype, &tensor.shape, start + first..start + end)?);
        }
    }
    Ok(tensors)
}

fn dtype(theirs: Dtype) -> Option<DType> {
    Some(match theirs {
        Dtype::BOOL => DType::Bool,
        Dtype::U8 => DType::U8,
        Dtype::U16 => DType::U16,
        Dtype::U32 => DType::U32,
        Dtype::U64 => DType::U64,
        Dtype::I8 => DType::I8,
        Dtype::I16 => DType::I16,
        Dtype::I32 => DType::I32,
        Dtype::I64 => DType::I64,
        Dtype::F16 => DType::F16,
        Dtype::BF16 => DType::BF16,
        Dtype::F32 => DType::F32,
        Dtype::F64 => DType::F64,
        _ => return None,
    })
}
