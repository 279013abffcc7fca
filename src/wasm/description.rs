//! What a module says about itself, as JSON.

use fuselift_ir::TensorType;
use serde_json::{Value, json};

use super::WasmOptions;
use crate::standalone::interface::dtype_number;
use crate::standalone::{Entry, Unit};

/// It changes only if a host for the old exports would go wrong.
const VERSION: u32 = 1;

pub fn describe(name: &str, unit: &Unit, weight_bytes: u64, options: &WasmOptions) -> String {
    let description = json!({
        "version": VERSION,
        "name": name,
        "relaxed_simd": options.relaxed_simd,
        "weights": { "beside": options.has_weights_beside(), "bytes": weight_bytes },
        "functions": Vec::from_iter(unit.entries.iter().map(function)),
        "launches": Vec::from_iter(unit.launches.iter().map(|nodes| Vec::from_iter(nodes.iter().map(|name| &**name)))),
    });
    description.to_string()
}

fn function(entry: &Entry) -> Value {
    let signature = &entry.signature;
    let inputs = signature.inputs.iter().map(|input| {
        let mut described = tensor(&input.name, &input.ty);
        described["gives_sizes"] = json!(!input.host_values.is_empty());
        described
    });
    let outputs = signature.outputs.iter().zip(&entry.late_outputs).map(|(output, is_late)| {
        let mut described = tensor(&output.name, &output.ty);
        described["late"] = json!(is_late);
        described
    });
    json!({ "name": signature.name, "inputs": Vec::from_iter(inputs), "outputs": Vec::from_iter(outputs) })
}

fn tensor(name: &str, ty: &TensorType) -> Value {
    let shape = ty.shape.iter().map(|size| match (size.as_constant(), size.as_symbol().and_then(|own| own.name())) {
        (Some(constant), _) => json!(constant),
        (_, Some(name)) => json!(name),
        _ => json!(size.to_string()),
    });
    json!({
        "name": name,
        "dtype": ty.dtype.name(),
        "dtype_number": dtype_number(ty.dtype),
        "shape": Vec::from_iter(shape),
    })
}
