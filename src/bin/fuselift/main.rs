//! The `fuselift` program. It uses the library as any other crate does.

mod arguments;
mod arrays;
mod bench;
mod call;
mod check;
mod compile;
mod explain;
mod inputs;
mod model;
mod npy;
mod outputs;
mod print;
mod terminal;
#[cfg(feature = "wasmtime")]
mod wasm;

use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use fuselift::{Stage, Tensor};

use arguments::{Command, Job, Limits};
use call::Call;
use inputs::Missing;
use terminal::{Progress, doing, tell};

/// Any failure is a message for the user and exit code 1. For a wrong command line, clap exits with 2.
type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    // SAFETY: no other thread runs yet. A write beyond `ulimit -f` now fails, and its draft is removed.
    #[cfg(unix)]
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN)
    };
    let command = Command::parse();
    terminal::start_logging();
    let progress = Progress::start();
    let mut code = ExitCode::SUCCESS;
    let text = match command {
        Command::Run { job, limits, output_dir, profile } => {
            run(&job, &limits, output_dir.as_deref(), profile.as_deref())
        }
        Command::Bench { job, limits, json, profile } => bench(&job, &limits, json, profile.as_deref()),
        Command::Dump { job, stage } => dump(&job, stage),
        Command::Explain(request) => explain::run(&request),
        Command::Check(check) => check.run(&mut code),
        Command::Compile(export) => compile::write(&export).map(|()| String::new()),
    };
    drop(progress);
    match text.and_then(|text| terminal::print(&text)) {
        Ok(()) => code,
        Err(error) => {
            tell("error", &error.to_string());
            ExitCode::FAILURE
        }
    }
}

fn run(job: &Job, limits: &Limits, output_dir: Option<&Path>, profile: Option<&Path>) -> Result<String> {
    limits.check(&job.source)?;
    profile.map_or(Ok(()), |path| outputs::check_path(&job.files(), "--profile", path))?;
    #[cfg(feature = "wasmtime")]
    if model::is_wasm(&job.source) {
        let mut call = wasm::WasmCall::prepare(job, limits, profile, Missing::Refuse)?;
        doing("running");
        return deliver(&call.run()?, &call.output_names(), output_dir);
    }
    let call = Call::prepare(job, Missing::Refuse)?;
    deliver(&run_once(&call, profile)?, &call.output_names(), output_dir)
}

fn deliver(tensors: &[Tensor], names: &[&str], output_dir: Option<&Path>) -> Result<String> {
    match output_dir {
        Some(folder) => outputs::write(folder, names, tensors).map(|()| String::new()),
        None => Ok(names.iter().zip(tensors).map(|(name, tensor)| print::tensor(name, tensor)).collect()),
    }
}

fn bench(job: &Job, limits: &Limits, json: bool, profile: Option<&Path>) -> Result<String> {
    let report = |figures: bench::Figures| if json { figures.to_json() } else { figures.to_table() };
    limits.check(&job.source)?;
    profile.map_or(Ok(()), |path| outputs::check_path(&job.files(), "--profile", path))?;
    #[cfg(feature = "wasmtime")]
    if model::is_wasm(&job.source) {
        let mut call = wasm::WasmCall::prepare(job, limits, profile, Missing::MakeUp)?;
        return bench::measure(call.compile_time, None, || call.run()).map(report);
    }
    let call = Call::prepare(job, Missing::MakeUp)?;
    let (feeds, kernels) = (call.feeds()?, call.executable.kernel_count());
    let figures = bench::measure(call.compile_time, Some(kernels), || Ok(call.session.run(&feeds, &call.outputs)?))?;
    if profile.is_some() {
        run_once(&call, profile)?;
    }
    Ok(report(figures))
}

fn dump(job: &Job, stage: Stage) -> Result<String> {
    let call = Call::prepare(job, if stage.needs_inputs() { Missing::MakeUp } else { Missing::LeaveOut })?;
    Ok(call.executable.dump(stage, &call.arguments()?)?)
}

fn run_once(call: &Call, profile: Option<&Path>) -> Result<Vec<Tensor>> {
    if profile.is_some() {
        call.session.start_profiling();
    }
    doing("running");
    let tensors = call.session.run(&call.feeds()?, &call.outputs)?;
    if let Some((path, profile)) = profile.zip(call.session.end_profiling()) {
        outputs::write_text(path, &profile.to_chrome_trace())?;
    }
    Ok(tensors)
}
