//! Reading the model that the command line names.

use std::fs;
use std::path::Path;

use fuselift::ir::{self, Graph, Module, Signature};
use fuselift::{Client, CompileOptions, DeviceOptions, Executable, FeatureSet, Session, SessionOptions, Threads};

use crate::arguments::{Job, Source};
use crate::{Result, quoted, refuse_lfs_pointer};

pub fn load(job: &Job) -> Result<Session> {
    match extension(&job.source.model).as_deref() {
        Some("flm") => load_module(job),
        _ => load_source(&job.source, job.compile_options()),
    }
}

fn load_module(job: &Job) -> Result<Session> {
    if !job.source.weights.is_empty() || !job.compilation.is_default() {
        return Err("a module is already compiled, with its weights: only --threads and --features change it".into());
    }
    // SAFETY: to run a module is what the user asks for, and the manual says to name only trusted ones.
    let mut module = unsafe { fuselift::Module::load(&job.source.model)? };
    if job.features != FeatureSet::host() {
        module = module.limited_to(job.features)?;
    }
    let function = choose(module.functions().to_vec(), Executable::signature, job.source.function.as_deref())?;
    let device = DeviceOptions::new().threads(job.threads.map_or(Threads::Shared, Threads::Own));
    Ok(Session::from_executable(Client::builder().device(device).build()?.load(&function)?.executable()?)?)
}

fn load_source(source: &Source, compile_options: CompileOptions) -> Result<Session> {
    let path = &source.model;
    let in_file = |error| format!("{}: {error}", path.display());
    match extension(path).as_deref() {
        Some("onnx") if source.function.is_some() => Err("--function is for .fl files".into()),
        Some("onnx") => {
            let options = SessionOptions::new().compile_options(compile_options);
            Ok(Session::load(path, &source.weights.iter().fold(options, SessionOptions::safetensors))?)
        }
        Some("fl") if !source.weights.is_empty() => Err("--weights is for .onnx files".into()),
        Some("fl") => {
            let graph = parse(path)
                .and_then(|module| choose(module.into_functions(), Graph::signature, source.function.as_deref()));
            Ok(Session::from_graph(graph.map_err(in_file)?, &compile_options)?)
        }
        Some("flm") => Err(in_file("a module is already compiled".into()).into()),
        _ => Err(in_file("the name of a model must end in .fl, .onnx or .flm".into()).into()),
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

fn extension(path: &Path) -> Option<String> {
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

fn choose<F>(mut functions: Vec<F>, signature: fn(&F) -> &Signature, wanted: Option<&str>) -> Result<F> {
    let names: Vec<&str> = functions.iter().map(|function| &*signature(function).name).collect();
    let position = match wanted {
        Some(wanted) => names.iter().position(|&name| name == wanted).ok_or(format!("invalid function '{wanted}'")),
        None if names.len() == 1 => Ok(0),
        None => Err("choose a function with --function NAME".to_owned()),
    };
    let position = position.map_err(|problem| format!("{problem}; the functions are: {}", quoted(names)))?;
    Ok(functions.swap_remove(position))
}
