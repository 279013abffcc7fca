//! The command line.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser};
use fuselift::{Backend, CompileOptions, FeatureSet, Stage};

use crate::check::Check;
use crate::compile::Export;

/// Fuses a tensor graph into native CPU kernels, and runs, times or shows them.
#[derive(Parser)]
#[command(name = "fuselift", version)]
pub enum Command {
    /// Run a model on inputs from files
    Run {
        #[command(flatten)]
        job: Job,
        #[command(flatten)]
        limits: Limits,
        /// Write each output to DIR/NAME.npy instead of printing it
        #[arg(long, value_name = "DIR")]
        output_dir: Option<PathBuf>,
        /// Write the time of each kernel to FILE, as a Chrome trace
        #[arg(long, value_name = "FILE")]
        profile: Option<PathBuf>,
    },
    /// Time the compilation and the calls of a model; inputs that are not given are made up
    Bench {
        #[command(flatten)]
        job: Job,
        #[command(flatten)]
        limits: Limits,
        /// Print the figures as one JSON object
        #[arg(long)]
        json: bool,
        /// Write the time of each kernel in one more warm call to FILE, as a Chrome trace
        #[arg(long, value_name = "FILE")]
        profile: Option<PathBuf>,
    },
    /// Print a model at one stage of its compilation; inputs that are not given are made up
    Dump {
        #[command(flatten)]
        job: Job,
        /// The stage to print
        #[arg(long, value_parser = one_of(Stage::ALL.iter().map(|&stage| (stage.name(), stage)).collect()))]
        stage: Stage,
    },
    /// Show what fused, why the rest did not, and where the time goes; inputs that are not given are made up
    Explain(crate::explain::Request),
    /// Run a model beside the interpreter, to find a wrong kernel or the op that makes a NaN
    Check(Check),
    /// Write a model's code and weights to a file, which runs without the compiler
    Compile(Export),
}

/// What to compile, how, and for which inputs.
#[derive(Args)]
pub struct Job {
    #[command(flatten)]
    pub source: Source,
    /// Read the input NAME from a .npy, .npz or .safetensors file, or without NAME all that it has; repeat for more
    #[arg(long = "input", value_name = "[NAME=]FILE", value_parser = input_file)]
    pub inputs: Vec<String>,
    /// Give the symbolic dimension NAME a size; repeat for each dimension
    #[arg(long = "dim", value_name = "NAME=SIZE", value_parser = named_size)]
    pub dims: Vec<(String, i64)>,
    /// The most threads that a call uses [default: all available]
    #[arg(long, value_name = "N", value_parser = thread_count, help_heading = "Compilation")]
    pub threads: Option<usize>,
    #[command(flatten)]
    pub compilation: Compilation,
    /// The instructions that the code may use
    #[arg(long, default_value = "host", value_parser = one_of(feature_sets()), help_heading = "Compilation")]
    pub features: FeatureSet,
}

impl Job {
    pub fn compile_options(&self) -> CompileOptions {
        let options = self.compilation.options().features(self.features);
        match self.threads {
            Some(threads) => options.threads(threads),
            None => options,
        }
    }

    /// The files that it may read.
    pub fn files(&self) -> Vec<&Path> {
        // A name and a path may both hold `=`, so each tail of an argument counts.
        let tails = |own| std::iter::successors(Some(own), |rest: &&str| Some(rest.split_once('=')?.1));
        self.inputs.iter().map(String::as_str).flat_map(tails).map(Path::new).chain(self.source.files()).collect()
    }

    /// The options that decide the code, as they would be typed, each after a space.
    pub fn code_flags(&self) -> String {
        let Compilation { no_fuse, no_vectorize, fast_math, backend } = self.compilation;
        let switches = [(no_fuse, " --no-fuse"), (no_vectorize, " --no-vectorize"), (fast_math, " --fast-math")];
        let mut flags: String = switches.into_iter().filter(|(is_on, _)| *is_on).map(|(_, flag)| flag).collect();
        let backend = backends().into_iter().skip(1).find(|(_, own)| *own == backend);
        flags.extend(backend.map(|(name, _)| format!(" --backend {name}")));
        let features =
            feature_sets().into_iter().find(|(_, own)| *own == self.features).filter(|(name, _)| *name != "host");
        flags.extend(features.map(|(name, _)| format!(" --features {name}")));
        flags
    }
}

/// What a WebAssembly module may use.
#[derive(Args)]
pub struct Limits {
    /// Stop a call of a .wasm file after this time
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = "WebAssembly")]
    pub time_limit: Option<Duration>,
    /// The most memory that a .wasm file may use, with its weights
    #[arg(long, value_name = "MB", help_heading = "WebAssembly")]
    pub memory_limit: Option<usize>,
}

impl Limits {
    /// Nobody should count on a limit that does not hold.
    pub fn check(&self, source: &Source) -> Result<(), &'static str> {
        match (self.time_limit, self.memory_limit) == (None, None) || crate::model::is_wasm(source) {
            true => Ok(()),
            false => Err("--time-limit and --memory-limit are for .wasm files"),
        }
    }
}

/// A model, and which part of it.
#[derive(Args)]
pub struct Source {
    /// A .fl or .onnx file, or for run and bench a compiled .flm or .wasm file
    pub model: PathBuf,
    /// The function to take from a file that has several
    #[arg(long, value_name = "NAME")]
    pub function: Option<String>,
    /// Compute only NAME, an output or any other value; repeat for more [default: all]
    #[arg(long = "output", value_name = "NAME")]
    pub outputs: Vec<String>,
    /// Replace the initializers of an ONNX model with the tensors of their names; repeat for more files
    #[arg(long, value_name = "FILE.safetensors")]
    pub weights: Vec<PathBuf>,
}

impl Source {
    pub fn files(&self) -> Vec<&Path> {
        self.weights.iter().chain([&self.model]).map(PathBuf::as_path).collect()
    }
}

/// How to compile, on demand or ahead of time.
#[derive(Args)]
pub struct Compilation {
    /// Compile one kernel for each op
    #[arg(long, help_heading = "Compilation")]
    no_fuse: bool,
    /// Compute one element at a time, as a baseline
    #[arg(long, help_heading = "Compilation")]
    no_vectorize: bool,
    /// Allow rewrites that change how floats round
    #[arg(long, help_heading = "Compilation")]
    fast_math: bool,
    /// What makes the code
    #[arg(long, default_value = "auto", value_parser = one_of(backends()), help_heading = "Compilation")]
    backend: Backend,
}

impl Compilation {
    pub fn options(&self) -> CompileOptions {
        let options = CompileOptions::new().backend(self.backend).fast_math(self.fast_math);
        options.fuse(!self.no_fuse).vectorize(!self.no_vectorize)
    }
}

fn backends() -> Vec<(&'static str, Backend)> {
    vec![
        ("auto", Backend::Auto),
        ("cranelift", Backend::Cranelift),
        ("x86", Backend::X86),
        ("interpreter", Backend::Interpreter),
    ]
}

fn feature_sets() -> Vec<(&'static str, FeatureSet)> {
    let named = FeatureSet::ALL.iter().map(|&set| (set.name(), set));
    [("host", FeatureSet::host()), ("baseline", FeatureSet::BASELINE)].into_iter().chain(named).collect()
}

fn one_of<T: Copy + Send + Sync + 'static>(choices: Vec<(&'static str, T)>) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().map(|&(name, _)| name)).try_map(move |given| {
        choices.iter().find(|(name, _)| *name == given).map(|&(_, choice)| choice).ok_or("not one of the choices")
    })
}

/// Where the name ends is decided once the model's names are known.
fn input_file(text: &str) -> Result<String, &'static str> {
    let is_complete = match text.split_once('=') {
        Some((name, path)) => !name.is_empty() && !path.is_empty(),
        None => !text.is_empty() && !text.to_ascii_lowercase().ends_with(".npy"),
    };
    is_complete.then(|| text.to_owned()).ok_or("expected the input's name and its file, as in x=data/x.npy")
}

pub fn named_size(text: &str) -> Result<(String, i64), &'static str> {
    text.rsplit_once('=')
        .and_then(|(name, size)| Some((name.to_owned(), size.parse().ok()?)))
        .filter(|(name, size)| !name.is_empty() && *size >= 0)
        .ok_or("expected the dimension's name and a size of 0 or more, as in batch=8")
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or("expected a number of seconds above 0, as in 2.5")
}

fn thread_count(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|&count| count > 0).ok_or("expected a number of 1 or more")
}
