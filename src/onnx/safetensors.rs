//! Weights in the safetensors format: the length of a JSON header, the header, and the tensors' bytes.

use std::collections::BTreeMap;

use fuselift_ir::{DType, Error, Literal, Result};
use serde_json::{Map, Value};

/// The file's tensors by name, which share its bytes. One of a dtype that we lack is an error of its own.
pub fn tensors(file: &Literal) -> Result<BTreeMap<String, Result<Literal>>> {
    let (header, start) = header(file.bytes()).ok_or_else(|| invalid!("not a safetensors file, or a damaged one"))?;
    let mut tensors = BTreeMap::new();
    for (name, entry) in header.into_iter().filter(|(name, _)| name != "__metadata__") {
        let in_tensor = |error: Error| error.context(format_args!("tensor '{name}'"));
        let is_named = |dtype: &&DType| entry["dtype"].as_str() == Some(&dtype.name().to_uppercase());
        let tensor = match DType::ALL.iter().find(is_named) {
            Some(&dtype) => Ok(tensor(file, start, dtype, &entry).map_err(in_tensor)?),
            None => Err(in_tensor(unsupported!("the dtype {} is not supported", entry["dtype"]))),
        };
        tensors.insert(name, tensor);
    }
    Ok(tensors)
}

/// The header, and where it ends.
fn header(file: &[u8]) -> Option<(Map<String, Value>, usize)> {
    let (length, rest) = file.split_first_chunk()?;
    let text = rest.get(..u64::from_le_bytes(*length).try_into().ok()?)?;
    Some((serde_json::from_slice(text).ok()?, length.len() + text.len()))
}

fn tensor(file: &Literal, start: usize, dtype: DType, entry: &Value) -> Result<Literal> {
    let numbers = |key: &str| -> Option<Vec<usize>> {
        entry[key].as_array()?.iter().map(|number| number.as_u64()?.try_into().ok()).collect()
    };
    match (numbers("shape"), numbers("data_offsets").as_deref()) {
        (Some(shape), Some(&[first, end])) => {
            file.part(dtype, &shape, start.saturating_add(first)..start.saturating_add(end))
        }
        _ => Err(invalid!("it has no valid shape and data_offsets")),
    }
}
