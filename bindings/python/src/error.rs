//! fuselift's errors and panics as Python's exceptions.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fuselift::{Error, ErrorKind, Result};
use pyo3::exceptions::{PyMemoryError, PyNotImplementedError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

/// Runs a piece of fuselift. A panic becomes an ordinary exception, which `except Exception` catches.
#[inline]
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> PyResult<T> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => result.map_err(exception),
        Err(panic) => {
            let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(PyRuntimeError::new_err(format!("a bug in fuselift: {}", cause.unwrap_or("a panic"))))
        }
    }
}

#[cold]
pub fn exception(error: Error) -> PyErr {
    let message = error.message().to_owned();
    match error.kind() {
        ErrorKind::OverLimit if message.contains("memory") => PyMemoryError::new_err(message),
        ErrorKind::InvalidInput | ErrorKind::OverLimit => PyValueError::new_err(message),
        ErrorKind::Unsupported => PyNotImplementedError::new_err(message),
        _ => PyRuntimeError::new_err(message),
    }
}

/// Whether the message is that of a kernel which met an index out of range.
pub fn is_about_an_index(message: &str) -> bool {
    message.contains("index is out of range")
}

/// The entry of `table` with this name, or an error that lists the names.
pub fn one_of<T>(what: &str, name: &str, table: impl IntoIterator<Item = (&'static str, T)>) -> PyResult<T> {
    let mut names = Vec::new();
    for (known, entry) in table {
        if known == name {
            return Ok(entry);
        }
        names.push(known);
    }
    Err(PyValueError::new_err(format!("{name:?} is no {what}; there are {}", names.join(", "))))
}
