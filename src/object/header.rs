//! The C header of an object file. What comes from a model appears only as a safe identifier, or escaped in a comment.

use std::fmt::Display;

use fuselift_ir::{DType, MAX_RANK};

use super::names::Names;
use crate::standalone::interface::{dtype_number, status};
use crate::standalone::{Entry, Unit};
use crate::target::FeatureSet;

pub fn write(unit: &Unit, names: &Names, sets: &[FeatureSet]) -> String {
    let dtype =
        |&dtype: &DType| format!("    FUSELIFT_OBJECT_{} = {}", dtype.name().to_uppercase(), dtype_number(dtype));
    let functions = unit.entries.iter().enumerate().map(|(number, entry)| declarations(entry, names, number));
    format!(
        include_str!("header.h.in"),
        architecture = sets[0].architecture(),
        sets = Vec::from_iter(sets.iter().map(|set| set.name())).join(", "),
        prefix = names.prefix,
        dtypes = Vec::from_iter(DType::ALL.iter().map(dtype)).join(",\n"),
        arena_too_small = status::ARENA_TOO_SMALL,
        overflow = status::OVERFLOW,
        null_argument = status::NULL_ARGUMENT,
        unsupported_cpu = status::UNSUPPORTED_CPU,
        max_rank = MAX_RANK,
        functions = String::from_iter(functions),
        message = names.message(),
    )
}

fn declarations(entry: &Entry, names: &Names, number: usize) -> String {
    let (signature, mut lines) = (&entry.signature, vec![quoted(&entry.signature.name)]);
    for (position, input) in signature.inputs.iter().enumerate() {
        let note = if input.host_values.is_empty() { "" } else { "; it gives sizes, so a query reads it too" };
        lines.push(format!("  inputs[{position}]   {}: {}{note}", quoted(&input.name), escaped(&input.ty)));
    }
    for (position, output) in signature.outputs.iter().enumerate() {
        let note = if entry.late_outputs[position] { "; a run sets its shape, and its data, in the arena" } else { "" };
        lines.push(format!("  outputs[{position}]  {}: {}{note}", quoted(&output.name), escaped(&output.ty)));
    }
    if !entry.is_foreseen {
        lines.push("It allocates as it runs, so a query gives only the least size of its arena.".into());
    }
    let tensors = "const fuselift_object_tensor *inputs, fuselift_object_tensor *outputs";
    format!(
        "/* {}\n */\nint {}({tensors}, size_t *arena_bytes);\nint {}({tensors}, void *arena, size_t arena_bytes);\n\n",
        lines.join("\n * "),
        names.query(number),
        names.run(number),
    )
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", escaped(name))
}

/// As printable ASCII that neither starts nor ends a comment, nor holds a trigraph.
fn escaped(text: impl Display) -> String {
    text.to_string().escape_default().to_string().replace("*/", "*\\/").replace("/*", "/\\*").replace('?', "\\?")
}
