//! What the tests share: targets, made-up data, arrays in awkward places, and the differential check.

pub mod agreement;
pub mod array;
pub mod data;
pub mod differential;
pub mod example;
pub mod guarded;
pub mod numbers;
pub mod rebuild;
pub mod target;
#[cfg(any(feature = "object", feature = "wasm"))]
pub mod tools;

use std::panic::{AssertUnwindSafe, catch_unwind};

use fuselift::ir::Graph;

/// A failed check, as a message.
pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// Turns a panic into a failure, so that the case that caused it can be named.
pub fn catching<T>(check: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    catch_unwind(AssertUnwindSafe(check)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(format!("panicked: {}", message.unwrap_or_default()).into())
    })
}

/// Says where a failure happened.
pub fn within<T>(what: &str, outcome: Outcome<T>) -> Outcome<T> {
    outcome.map_err(|error| format!("{what}: {error}").into())
}

/// The first function in the text.
pub fn parse(text: &str) -> Outcome<Graph> {
    Ok(fuselift::ir::parse(text)?.functions()[0].clone())
}
