//! The `fuselift` program. It uses only the public API of the library.

mod arguments;
mod bench;
mod inputs;
mod model;
mod npy;
mod outputs;
mod print;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use fuselift::ir::Graph;
use fuselift::{Executable, Stage};

use arguments::{Command, Job};
use inputs::{Inputs, Missing};

/// Any failure is a message for the user and exit code 1. For a wrong command line, clap exits with 2.
type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    let text = match Command::parse() {
        Command::Run { job, output_dir } => run(&job, output_dir.as_deref()),
        Command::Bench { job, json } => bench(&job, json),
        Command::Dump { job, stage } => dump(&job, stage),
    };
    match text.and_then(|text| write_to_stdout(&text)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tell("error", &error.to_string());
            ExitCode::FAILURE
        }
    }
}

fn run(job: &Job, output_dir: Option<&Path>) -> Result<String> {
    let (graph, inputs) = load(job)?;
    let arrays = inputs.complete(Missing::Refuse)?;
    let executable = Executable::compile(&graph, &job.compile_options())?;
    let tensors = executable.call(&npy::views(&arrays)?)?;
    let names: Vec<&str> = executable.signature().outputs.iter().map(|output| output.name.as_str()).collect();
    match output_dir {
        Some(folder) => outputs::write(folder, &names, &tensors).map(|()| String::new()),
        None => Ok(names.iter().zip(&tensors).map(|(name, tensor)| print::tensor(name, tensor)).collect()),
    }
}

fn bench(job: &Job, json: bool) -> Result<String> {
    let (graph, inputs) = load(job)?;
    let arrays = inputs.complete(Missing::MakeUp)?;
    let figures = bench::measure(&graph, job.compile_options(), &npy::views(&arrays)?)?;
    Ok(if json { figures.to_json() } else { figures.to_table() })
}

fn dump(job: &Job, stage: Stage) -> Result<String> {
    let (graph, inputs) = load(job)?;
    let arrays = if stage.needs_inputs() { inputs.complete(Missing::MakeUp)? } else { Vec::new() };
    let executable = Executable::compile(&graph, &job.compile_options())?;
    Ok(executable.dump(stage, &npy::views(&arrays)?)?)
}

/// The inputs are read first, because the import of an ONNX model can depend on them.
fn load(job: &Job) -> Result<(Graph, Inputs)> {
    let given = inputs::read(&job.inputs)?;
    let graph = model::load(&job.model, job.function.as_deref(), &given)?;
    let inputs = Inputs::new(graph.signature(), given, &job.dims)?;
    Ok((graph, inputs))
}

fn write_to_stdout(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        // A reader such as `head` has seen all that it wants.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(format!("cannot print: {error}").into()),
        _ => Ok(()),
    }
}

/// Writes a line to standard error. If that is closed, there is nobody left to tell.
fn tell(level: &str, message: &str) {
    let _ = writeln!(io::stderr(), "{level}: {message}");
}

/// Refuses the small text file that Git leaves in place of a large one until that is fetched.
fn refuse_lfs_pointer(start: &[u8]) -> Result<()> {
    match start.starts_with(b"version https://git-lfs") {
        true => Err("this is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`".into()),
        false => Ok(()),
    }
}

/// The names as `'a', 'b'`, for a message. Of very many, it shows the first.
fn quoted<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    const MOST: usize = 50;
    let names: Vec<String> = names.into_iter().map(|name| format!("'{name}'")).collect();
    match names.len() {
        0 => "none".to_owned(),
        1..=MOST => names.join(", "),
        count => format!("{} and {} more", names[..MOST].join(", "), count - MOST),
    }
}
