//! `GraphExecutor`, on the compiler's modules and on forged ones.

#[cfg(feature = "wasm")]
mod compiled;
mod forged;

use std::fmt::Debug;
use std::time::Duration;

use fuselift::{ErrorKind, GraphExecutor, GraphExecutorOptions, Result, View};

/// Code that ends stays far below the limit, even on a busy machine.
fn timed() -> GraphExecutorOptions {
    GraphExecutorOptions::new().time_limit(Duration::from_millis(750))
}

fn set(executor: &mut GraphExecutor, name: &str, values: &[f32]) -> Result<()> {
    executor.set_input(name, &View::new(values, &[values.len()])?)
}

fn run(executor: &mut GraphExecutor) -> Result<Vec<f32>> {
    executor.run()?;
    Ok(executor.get_output("y")?.as_slice()?.to_vec())
}

#[track_caller]
fn fails(result: Result<impl Debug>, kind: ErrorKind, expected: &str) {
    let error = result.expect_err(expected);
    assert!(error.kind() == kind && error.message().contains(expected), "expected {expected:?} in {error:?}");
}
