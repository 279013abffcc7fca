//! Reading the model that the command line names.

use std::fs;
use std::path::Path;

use fuselift::ir::{self, Graph, Module, Signature};
use fuselift::onnx::quoted;
use fuselift::{CompileOptions, Executable, Session, SessionOptions, refuse_lfs_pointer};

use crate::Result;
use crate::arguments::{Job, Source};

const WASM_REFUSAL: &str = match cfg!(feature = "wasmtime") {
    true => "a .wasm file is already compiled: only `run` and `bench` take it",
    false => "only `run` and `bench` take a .wasm file, in a fuselift from `cargo build --release --features wasmtime`",
};

pub fn load(job: &Job) -> Result<Session> {
    let source = &job.source;
    if extension(&source.model).as_deref() != Some("flm") {
        return load_source(source, job.compile_options());
    }
    // SAFETY: to run a module is what the user asks for, and the manual says to name only trusted ones.
    let module = unsafe { fuselift::Module::load(&source.model)? };
    let function = choose(module.functions().to_vec(), Executable::signature, source.function.as_deref())?;
    Ok(Session::from_module(&module, &function.signature().name, &session_options(source, job.compile_options()))?)
}

fn session_options(source: &Source, compile_options: CompileOptions) -> SessionOptions {
    source.weights.iter().fold(SessionOptions::new().compile_options(compile_options), SessionOptions::safetensors)
}

fn load_source(source: &Source, compile_options: CompileOptions) -> Result<Session> {
    let path = &source.model;
    let in_file = |error| format!("{}: {error}", path.display());
    match extension(path).as_deref() {
        Some("onnx") if source.function.is_some() => Err("--function is for .fl files".into()),
        Some("onnx") => Ok(Session::load(path, &session_options(source, compile_options))?),
        Some("fl") if !source.weights.is_empty() => Err("--weights is for .onnx files".into()),
        Some("fl") => {
            let graph = parse(path)
                .and_then(|module| choose(module.into_functions(), Graph::signature, source.function.as_deref()));
            Ok(Session::from_graph(graph.map_err(in_file)?, &compile_options)?)
        }
        Some("flm") => Err(in_file("a module is already compiled".into()).into()),
        Some("wasm") => Err(in_file(WASM_REFUSAL.into()).into()),
        _ => Err(in_file("the name of a model must end in .fl, .onnx, .flm or .wasm".into()).into()),
    }
}

/// The one that the command line chooses, or else all that the model has.
pub fn functions(source: &Source) -> Result<Vec<Graph>> {
    let is_whole = source.function.is_none() && source.outputs.is_empty() && source.weights.is_empty();
    if is_whole && extension(&source.model).as_deref() == Some("fl") {
        return Ok(parse(&source.model)
            .map_err(|error| format!("{}: {error}", source.model.display()))?
            .into_functions());
    }
    let outputs: Vec<&str> = source.outputs.iter().map(String::as_str).collect();
    Ok(vec![load_source(source, CompileOptions::new())?.graph(&outputs)?])
}

pub fn is_wasm(source: &Source) -> bool {
    extension(&source.model).as_deref() == Some("wasm")
}

pub fn extension(path: &Path) -> Option<String> {
    Some(path.extension()?.to_str()?.to_ascii_lowercase())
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

pub fn choose<F>(mut functions: Vec<F>, signature: fn(&F) -> &Signature, wanted: Option<&str>) -> Result<F> {
    let names: Vec<&str> = functions.iter().map(|function| &*signature(function).name).collect();
    let position = match wanted {
        Some(wanted) => names.iter().position(|&name| name == wanted).ok_or(format!("invalid function '{wanted}'")),
        None if names.len() == 1 => Ok(0),
        None => Err("choose a function with --function NAME".to_owned()),
    };
    let position = position.map_err(|problem| format!("{problem}; the functions are: {}", quoted(names)))?;
    Ok(functions.swap_remove(position))
}
