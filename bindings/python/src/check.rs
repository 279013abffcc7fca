//! Reports of checks, counters and logs.

use fuselift::{CheckOptions, View};
use pyo3::exceptions::PyRuntimeWarning;
use pyo3::prelude::*;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::fmt::format::FmtSpan;

use crate::arrays::to_numpy;
use crate::error::guarded;

/// The fields of `fuselift.Statistics`.
pub type Counters = (usize, usize, usize, Vec<String>);

#[pyclass(frozen, module = "fuselift._native")]
pub struct Report(pub fuselift::CheckReport);

impl Report {
    pub fn of(py: Python<'_>, executable: &fuselift::Executable, inputs: &[View]) -> PyResult<Report> {
        guarded(|| py.detach(|| executable.check(inputs, &CheckOptions::new()))).map(Report)
    }
}

#[pymethods]
impl Report {
    fn text(&self) -> String {
        self.0.to_string()
    }

    fn json(&self) -> String {
        self.0.to_json()
    }

    /// The kernel at fault in the text form, and its inputs by name.
    fn reproducer<'py>(&self, py: Python<'py>) -> PyResult<Option<(String, Bound<'py, pyo3::types::PyDict>)>> {
        let (Some(kernel), inputs) = (&self.0.reproducer, pyo3::types::PyDict::new(py)) else { return Ok(None) };
        for (input, value) in kernel.graph.signature().inputs.iter().zip(&kernel.inputs) {
            inputs.set_item(&input.name, to_numpy(py, guarded(|| View::from(value).to_tensor())?)?)?;
        }
        Ok(Some((kernel.graph.to_string(), inputs)))
    }
}

pub fn counters(statistics: fuselift::Statistics) -> Counters {
    let recompiles = statistics.recompiles.iter().map(ToString::to_string).collect();
    (statistics.misses, statistics.cache_hits, statistics.compiles, recompiles)
}

#[pyfunction]
pub fn log_retrace(function: &str, reason: &str) {
    tracing::info!(function, "tracing again: {reason}");
}

/// It writes to standard error, not through `logging`: a thread that compiles must not wait for the GIL.
pub fn start_logging(py: Python<'_>) -> PyResult<()> {
    match std::env::var("FUSELIFT_LOG").ok().filter(|level| !level.is_empty()).map(|level| level.parse::<LevelFilter>())
    {
        Some(Ok(level)) => {
            let format = tracing_subscriber::fmt().with_max_level(level).with_span_events(FmtSpan::CLOSE);
            _ = format.with_target(false).with_writer(std::io::stderr).log_internal_errors(false).try_init();
            Ok(())
        }
        Some(Err(_)) => PyErr::warn(py, &py.get_type::<PyRuntimeWarning>(), c"FUSELIFT_LOG must be info or debug", 1),
        None => Ok(()),
    }
}
