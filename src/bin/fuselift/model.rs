//! Reading the model that the command line names.

use std::fs;
use std::path::Path;

use fuselift::ir::{self, Graph, Module};
use fuselift::onnx::Importer;

use crate::inputs::small_integers;
use crate::npy::Array;
use crate::{Result, quoted, refuse_lfs_pointer};

pub fn load(path: &Path, function: Option<&str>, inputs: &[(String, Array)]) -> Result<Graph> {
    let in_file = |error| format!("{}: {error}", path.display());
    let functions = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("onnx") => Ok(vec![importer(inputs).load(path)?]),
        Some("fl") => parse(path).map(Module::into_functions),
        _ => Err("the name of a model must end in .fl or .onnx".into()),
    };
    Ok(functions.and_then(|functions| choose(functions, function)).map_err(in_file)?)
}

fn importer(inputs: &[(String, Array)]) -> Importer {
    inputs.iter().fold(Importer::new(), |importer, (name, array)| {
        let importer = importer.feed(name, array.tensor.shape());
        match small_integers(&array.tensor) {
            Some(values) => importer.values(name, &values),
            None => importer,
        }
    })
}

fn parse(path: &Path) -> Result<Module> {
    let bytes = fs::read(path)?;
    refuse_lfs_pointer(&bytes)?;
    Ok(ir::parse(&decode(&bytes).replace("\r\n", "\n").replace('\r', "\n"))?)
}

/// UTF-8, or the UTF-16 that Windows PowerShell redirects to. Other bytes do no harm in a comment,
/// and elsewhere the parser points at them.
fn decode(bytes: &[u8]) -> String {
    let utf16 = |units: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&units.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    match bytes {
        [0xff, 0xfe, units @ ..] => utf16(units, u16::from_le_bytes),
        [0xfe, 0xff, units @ ..] => utf16(units, u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes).into_owned(),
    }
}

fn choose(mut functions: Vec<Graph>, wanted: Option<&str>) -> Result<Graph> {
    let names: Vec<&str> = functions.iter().map(|function| &*function.signature().name).collect();
    let position = match wanted {
        Some(wanted) => names.iter().position(|&name| name == wanted).ok_or(format!("invalid function '{wanted}'")),
        None if names.len() == 1 => Ok(0),
        None => Err("choose a function with --function NAME".to_owned()),
    };
    let position = position.map_err(|problem| format!("{problem}; the functions are: {}", quoted(names)))?;
    Ok(functions.swap_remove(position))
}
