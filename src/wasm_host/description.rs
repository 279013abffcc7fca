//! Reads what a module says about itself.

use fuselift_ir::{DType, Dim, Error, ErrorKind, Input, MAX_RANK, Output, Result, Signature, TensorType};
use serde_json::Value;

use super::malformed;

const VERSION: u64 = 1;

pub struct Description {
    /// Those of the weights, unless they are inside.
    pub bytes_beside: Option<u64>,
    /// At least one.
    pub functions: Vec<Function>,
}

pub struct Function {
    pub signature: Signature,
    /// Of the inputs, and then of the outputs.
    pub dtype_numbers: Vec<u64>,
}

impl Description {
    pub fn parse(json: &[u8]) -> Result<Description> {
        let whole: Value =
            serde_json::from_slice(json).map_err(|error| malformed(format!("its description is not JSON: {error}")))?;
        let version = field(&whole, "version", Value::as_u64)?;
        if version != VERSION {
            let cause = format!("the module's description has version {version}, and this fuselift reads {VERSION}");
            return Err(Error::new(ErrorKind::Unsupported, cause));
        }
        let (weights, functions) = (&whole["weights"], field(&whole, "functions", Value::as_array)?);
        if functions.is_empty() {
            return Err(malformed("it describes no function"));
        }
        let bytes = field(weights, "bytes", Value::as_u64)?;
        Ok(Description {
            bytes_beside: field(weights, "beside", Value::as_bool)?.then_some(bytes),
            functions: functions.iter().map(function).collect::<Result<_>>()?,
        })
    }
}

fn function(described: &Value) -> Result<Function> {
    let (mut signature, mut dtype_numbers) = (Signature::default(), Vec::new());
    signature.name = field(described, "name", Value::as_str)?.into();
    let mut tensor = |described| -> Result<(String, TensorType)> {
        dtype_numbers.push(field(described, "dtype_number", Value::as_u64)?);
        let dtype = field(described, "dtype", |name| DType::from_name(name.as_str()?))?;
        let ty = TensorType::new(dtype, field(described, "shape", shape)?);
        Ok((field(described, "name", Value::as_str)?.into(), ty))
    };
    for input in field(described, "inputs", Value::as_array)? {
        let (name, ty) = tensor(input)?;
        signature.inputs.push(Input::new(name, ty, Vec::new()));
    }
    for output in field(described, "outputs", Value::as_array)? {
        let (name, ty) = tensor(output)?;
        signature.outputs.push(Output::new(name, ty));
    }
    Ok(Function { signature, dtype_numbers })
}

fn shape(sizes: &Value) -> Option<Vec<Dim>> {
    let size = |size: &Value| match size {
        Value::String(name) => Some(Dim::named(name)),
        _ => size.as_i64().filter(|&size| size >= 0).map(Dim::from),
    };
    sizes.as_array().filter(|sizes| sizes.len() <= MAX_RANK)?.iter().map(size).collect()
}

fn field<'a, T>(object: &'a Value, name: &str, read: impl FnOnce(&'a Value) -> Option<T>) -> Result<T> {
    read(&object[name]).ok_or_else(|| malformed(format!("its description lacks a valid `{name}`")))
}
