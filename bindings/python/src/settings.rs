//! A session's options, from Python's.

use std::collections::BTreeMap;
use std::path::PathBuf;

use fuselift::SessionOptions;
use fuselift::ir::{Literal, Storage};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::arrays::Array;
use crate::error::exception;
use crate::executable::compile_options;

/// The attributes of `_session.options.Settings`.
#[derive(FromPyObject)]
pub struct Settings<'py> {
    backend: String,
    features: String,
    threads: usize,
    fuse: bool,
    fast_math: bool,
    external_folder: Option<PathBuf>,
    external_files: BTreeMap<String, PyBackedBytes>,
    safetensors: Vec<PathBuf>,
    initializers: BTreeMap<String, Bound<'py, PyAny>>,
    dimensions: BTreeMap<String, usize>,
}

impl Settings<'_> {
    pub fn into_options(self) -> PyResult<SessionOptions> {
        let compile = compile_options(&self.backend, &self.features, self.threads, self.fuse, self.fast_math)?;
        let mut options = SessionOptions::new().compile_options(compile);
        options = self.external_folder.into_iter().fold(options, SessionOptions::external_folder);
        options = self.safetensors.into_iter().fold(options, SessionOptions::safetensors);
        for (location, contents) in self.external_files {
            options = options.external_file(&location, contents);
        }
        for (name, array) in &self.initializers {
            options = options.initializer(name, shared_literal(array)?);
        }
        Ok(self.dimensions.iter().fold(options, |options, (name, &size)| options.dimension(name, size)))
    }
}

/// The elements of a dense array, and the array.
struct Elements {
    first: usize,
    length: usize,
    _array: Py<PyAny>,
}

impl Storage for Elements {
    fn bytes(&self) -> &[u8] {
        // SAFETY: the array keeps them alive, and the user is asked not to write to it.
        unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(self.first), self.length) }
    }
}

fn shared_literal(object: &Bound<'_, PyAny>) -> PyResult<Literal> {
    let (py, array) = (object.py(), Array::borrow(object)?);
    let length = array.shape.iter().product::<usize>() * array.dtype.size();
    let is_dense = array.owner.getattr(intern!(py, "flags"))?.getattr(intern!(py, "c_contiguous"))?.is_truthy()?;
    if length == 0 || !is_dense {
        return array.view()?.to_literal().map_err(exception);
    }
    let elements = Elements { first: array.first.expose_provenance(), length, _array: array.owner.unbind() };
    Literal::from_storage(elements).reinterpret(array.dtype, &array.shape).map_err(exception)
}
