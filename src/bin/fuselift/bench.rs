//! Timing of one model.

use std::hint::black_box;
use std::time::{Duration, Instant};

use fuselift::Tensor;

use crate::Result;
use crate::terminal::doing;

/// Warm calls go on until both of these are reached.
const LEAST_TIME: Duration = Duration::from_millis(200);
const LEAST_CALLS: usize = 7;

pub struct Figures {
    compile_ms: f64,
    first_us: f64,
    median_us: f64,
    calls: usize,
    /// A WebAssembly module does not tell.
    kernels: Option<usize>,
}

/// Each timed call allocates and frees its outputs.
pub fn measure(
    compile_time: Duration,
    kernels: Option<usize>,
    mut call: impl FnMut() -> Result<Vec<Tensor>>,
) -> Result<Figures> {
    doing("timing");
    let mut timed_call = || -> Result<Duration> {
        let start = Instant::now();
        drop(black_box(call()?));
        Ok(start.elapsed())
    };
    let first = timed_call()?;
    let (mut times, start) = (Vec::new(), Instant::now());
    while times.len() < LEAST_CALLS || start.elapsed() < LEAST_TIME {
        times.push(timed_call()?);
    }
    times.sort_unstable();
    let median = (times[(times.len() - 1) / 2] + times[times.len() / 2]) / 2;

    Ok(Figures {
        compile_ms: compile_time.as_nanos() as f64 / 1e6,
        first_us: first.as_nanos() as f64 / 1e3,
        median_us: median.as_nanos() as f64 / 1e3,
        calls: times.len(),
        kernels,
    })
}

impl Figures {
    pub fn to_json(&self) -> String {
        let object = serde_json::json!({
            "compile_ms": self.compile_ms,
            "first_us": self.first_us,
            "median_us": self.median_us,
            "kernels": self.kernels,
        });
        format!("{object}\n")
    }

    pub fn to_table(&self) -> String {
        let Figures { compile_ms, first_us, median_us, calls, kernels } = self;
        let kernels = kernels.map_or(String::new(), |count| format!("kernels    {count:10}\n"));
        format!(
            "compile    {compile_ms:10.2} ms\n\
             first call {first_us:10.2} µs\n\
             warm call  {median_us:10.2} µs, the median of {calls}\n\
             {kernels}"
        )
    }
}
