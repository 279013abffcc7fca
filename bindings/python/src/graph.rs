//! A finished graph. It pickles as its text.

use fuselift::{Error, ErrorKind};
use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::error::guarded;

#[pyclass(frozen, eq, hash, module = "fuselift._native")]
#[derive(PartialEq, Hash)]
pub struct Graph(pub fuselift::Graph);

#[pymethods]
impl Graph {
    /// The first function of a text.
    #[new]
    fn new(text: &str) -> PyResult<Graph> {
        let missing = || Error::new(ErrorKind::InvalidInput, "the text has no function");
        guarded(|| fuselift::parse(text)?.into_functions().into_iter().next().ok_or_else(missing)).map(Graph)
    }

    fn __str__(&self) -> PyResult<String> {
        guarded(|| Ok(self.0.to_string()))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyType>, (String,))> {
        Ok((py.get_type::<Graph>(), (self.__str__()?,)))
    }
}
