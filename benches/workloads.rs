//! Times each workload in `benches/workloads/` in every configuration, and ends with one table.
//!
//! `cargo bench -- bias_gelu` runs only the benchmarks whose names match.

#[path = "support/plain_rust.rs"]
mod plain_rust;
#[path = "support/runner.rs"]
mod runner;
#[path = "support/table.rs"]
mod table;
#[path = "support/workload.rs"]
mod workload;

use std::cell::LazyCell;
use std::hint::black_box;
use std::path::Path;

use fuselift::{Backend, CompileOptions, Executable, FeatureSet, KernelCache, Tensor};

use runner::{Runner, repeat};
use workload::Workload;

fn main() {
    let mut runner = Runner::new();
    for (name, path) in workload::files() {
        runner.workload(&name, &path);
    }
    runner.finish(
        "A call writes into given outputs, on one thread unless the column is all_threads.\n\
         A compilation starts from the parsed graph and an empty cache.",
    );
}

/// All but `all_threads` use one thread, as the plain Rust loops do.
fn configurations() -> Vec<(String, CompileOptions)> {
    let one_thread = || CompileOptions::new().threads(1);
    let mut configurations = vec![
        ("fused".to_owned(), one_thread()),
        ("unfused".to_owned(), one_thread().fuse(false)),
        ("cranelift".to_owned(), one_thread().backend(Backend::Cranelift)),
        ("cranelift_scalar".to_owned(), one_thread().backend(Backend::Cranelift).vectorize(false)),
    ];
    for features in [FeatureSet::Avx2, FeatureSet::Avx512] {
        if cfg!(feature = "x86") && features.is_available() {
            configurations.push((format!("x86_{features}"), one_thread().backend(Backend::X86).features(features)));
        }
    }
    configurations.push(("fast_math".to_owned(), one_thread().fast_math(true)));
    configurations.push(("all_threads".to_owned(), CompileOptions::new()));
    configurations
}

impl Runner {
    /// Everything is set up on first use, so that what the filter leaves out costs nothing.
    fn workload(&mut self, name: &str, path: &Path) {
        let workload = LazyCell::new(|| Workload::load(path));

        for (column, options) in configurations() {
            let prepare = || {
                let executable = Executable::compile(&workload.graph, &options).unwrap();
                let outputs = executable.call(&workload.views()).unwrap();
                (executable, outputs)
            };
            self.time(name, &column, prepare, |(executable, outputs), count| {
                let inputs = workload.views();
                let mut outputs: Vec<_> = outputs.iter_mut().map(Tensor::view_mut).collect();
                repeat(count, || executable.call_into(&inputs, &mut outputs).unwrap())
            });
        }

        if let Some(function) = plain_rust::find(name) {
            let prepare = || plain_rust::checked_outputs(function, &workload);
            self.time(name, "plain_rust", prepare, |outputs, count| {
                repeat(count, || function(black_box(&workload.inputs), black_box(outputs)))
            });
        }

        for (column, backend) in [("compile", Backend::Auto), ("compile_cranelift", Backend::Cranelift)] {
            let prepare = || workload.views();
            self.time(name, column, prepare, |inputs, count| {
                repeat(count, || {
                    let options = CompileOptions::new().threads(1).backend(backend).cache(KernelCache::new());
                    Executable::compile(&workload.graph, &options).unwrap().prepare(inputs).unwrap();
                })
            });
        }
    }
}
