//! Times each workload in `benches/workloads/` in every configuration, and ends with one table.
//!
//! `cargo bench -- bias_gelu` runs only the benchmarks whose names match.

#[path = "support/plain_rust.rs"]
mod plain_rust;
#[path = "support/table.rs"]
mod table;
#[path = "support/workload.rs"]
mod workload;

use std::cell::LazyCell;
use std::hint::black_box;
use std::path::Path;
use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode};
use fuselift::{Backend, CompileOptions, Executable, FeatureSet, KernelCache, Tensor};

use table::Table;
use workload::Workload;

const SAMPLES: usize = 15;

fn main() {
    let criterion = Criterion::default()
        .sample_size(SAMPLES)
        .warm_up_time(Duration::from_millis(100))
        .measurement_time(Duration::from_millis(500))
        .nresamples(5000)
        .configure_from_args();
    let mut runner = Runner { criterion, table: Table::default() };
    for (name, path) in workload::files() {
        runner.workload(&name, &path);
    }
    runner.criterion.final_summary();
    runner.table.print();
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

struct Runner {
    criterion: Criterion,
    table: Table,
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

    /// Runs one benchmark, and puts the median of its samples in the table.
    fn time<State>(
        &mut self,
        row: &str,
        column: &str,
        prepare: impl Fn() -> State,
        run: impl Fn(&mut State, u64) -> Duration,
    ) {
        let (mut state, mut samples) = (None, Vec::new());
        self.criterion.benchmark_group(row).sampling_mode(SamplingMode::Flat).bench_function(column, |bencher| {
            let state = state.get_or_insert_with(&prepare);
            bencher.iter_custom(|count| {
                let elapsed = run(state, count);
                samples.push(elapsed.as_secs_f64() * 1e6 / count as f64);
                elapsed
            });
        });
        // The earlier ones are the warm-up.
        if let Some(samples) = samples.last_chunk_mut::<SAMPLES>() {
            samples.sort_by(f64::total_cmp);
            self.table.insert(row, column, samples[SAMPLES / 2]);
        }
    }
}

fn repeat(count: u64, mut call: impl FnMut()) -> Duration {
    let start = Instant::now();
    (0..count).for_each(|_| call());
    start.elapsed()
}
