//! Runs benchmarks under criterion, and collects their medians in one table.

use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode};

use crate::table::Table;

const SAMPLES: usize = 15;

pub struct Runner {
    criterion: Criterion,
    table: Table,
}

impl Runner {
    pub fn new() -> Runner {
        let criterion = Criterion::default()
            .sample_size(SAMPLES)
            .warm_up_time(Duration::from_millis(100))
            .measurement_time(Duration::from_millis(500))
            .nresamples(5000);
        Runner { criterion: criterion.configure_from_args(), table: Table::default() }
    }

    /// Prints the table, with a note on how to read it.
    pub fn finish(self, note: &str) {
        self.criterion.final_summary();
        self.table.print(note);
    }

    /// Runs one benchmark, and puts the median of its samples in the table.
    pub fn time<State>(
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

pub fn repeat(count: u64, mut call: impl FnMut()) -> Duration {
    let start = Instant::now();
    (0..count).for_each(|_| call());
    start.elapsed()
}
