//! Timing of one model.

use std::hint::black_box;
use std::time::{Duration, Instant};

use crate::Result;
use crate::call::Call;

/// Warm calls go on until both of these are reached.
const LEAST_TIME: Duration = Duration::from_millis(200);
const LEAST_CALLS: usize = 7;

pub struct Figures {
    compile_ms: f64,
    first_us: f64,
    median_us: f64,
    calls: usize,
    kernels: usize,
}

/// Each timed call allocates and frees its outputs.
pub fn measure(call: &Call) -> Result<Figures> {
    let feeds = call.feeds()?;
    let timed_call = || -> Result<Duration> {
        let start = Instant::now();
        drop(black_box(call.session.run(&feeds, &call.outputs)?));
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
        compile_ms: call.compile_time.as_nanos() as f64 / 1e6,
        first_us: first.as_nanos() as f64 / 1e3,
        median_us: median.as_nanos() as f64 / 1e3,
        calls: times.len(),
        kernels: call.executable.kernel_count(),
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
        format!(
            "compile    {compile_ms:10.2} ms\n\
             first call {first_us:10.2} µs\n\
             warm call  {median_us:10.2} µs, the median of {calls}\n\
             kernels    {kernels:10}\n"
        )
    }
}
