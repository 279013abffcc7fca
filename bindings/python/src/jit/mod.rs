//! The cached call of a jitted function. Tracing, in Python, makes the variants that it chooses from.

mod frame;
mod steps;
mod variant;

use pyo3::gc::{PyTraverseError, PyVisit};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};

pub use steps::Steps;
use variant::Outcome;
pub use variant::Variant;

use crate::arrays::Array;

/// The base class of jitted functions. A subclass has the methods `_trace_and_call` and `_call_unfused`.
#[pyclass(frozen, subclass, module = "fuselift._native")]
pub struct Dispatcher {
    #[pyo3(get, name = "_variants")]
    variants: Py<PyList>,
}

#[pymethods]
impl Dispatcher {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs))]
    fn new(_args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> Dispatcher {
        Dispatcher { variants: PyList::empty(_args.py()).unbind() }
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        this: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = this.py();
        for variant in this.get().variants.bind(py) {
            match variant.cast::<Variant>()?.get().attempt(args, kwargs, true)? {
                Outcome::Result(result) => return Ok(result),
                Outcome::Overlap => return this.call_method1(intern!(py, "_call_unfused"), (args, kwargs)),
                Outcome::Mismatch => {}
            }
        }
        this.call_method1(intern!(py, "_trace_and_call"), (args, kwargs))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.variants)
    }
}

/// The dtype and shape of anything that a call takes as an array, and whether it may be written.
#[pyfunction]
pub fn describe_array(array: &Bound<'_, PyAny>) -> PyResult<(&'static str, Vec<usize>, bool)> {
    Array::borrow(array).map(|array| (array.dtype.name(), array.shape.to_vec(), array.is_writable))
}
