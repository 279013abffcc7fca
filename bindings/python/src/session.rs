//! What `InferenceSession` runs on.

use std::path::PathBuf;

use fuselift::ir::Literal;
use fuselift::onnx::{Dimension, ValueInfo};
use fuselift::{CheckOptions, Error, ErrorKind, ExplainOptions, Module, Result, RunOptions, View, ViewMut};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
use pyo3::types::{PyBytes, PyDict, PyList};
use smallvec::SmallVec;

use crate::arrays::{Array, as_plain_array, to_numpy};
use crate::check::{Counters, Report, counters};
use crate::error::guarded;
use crate::explain::Explanation;
use crate::settings::Settings;

#[pyclass(frozen, module = "fuselift._native")]
pub struct Session(fuselift::Session, Option<Module>);

#[pyclass(frozen, module = "fuselift._native")]
pub struct Cancellation(fuselift::Cancellation);

#[derive(FromPyObject)]
enum Model {
    Bytes(PyBackedBytes),
    Path(PathBuf),
}

type Named<'py> = SmallVec<[(PyBackedStr, Array<'py>); 4]>;
/// A name, a dtype and a shape.
type Port<'py> = (String, Option<&'static str>, Option<Vec<Bound<'py, PyAny>>>);
type Parts<'py> = (Bound<'py, PyBytes>, Bound<'py, PyDict>, Bound<'py, PyDict>);

#[pymethods]
impl Session {
    #[new]
    fn new(py: Python<'_>, model: Model, settings: Settings<'_>) -> PyResult<Session> {
        let options = settings.into_options()?;
        let load = || {
            let session = match model {
                Model::Bytes(bytes) => fuselift::Session::from_bytes(bytes, &options)?,
                Model::Path(path) => fuselift::Session::load(path, &options)?,
            };
            match session.prepare(&[], &[]) {
                Err(error) if error.kind() != ErrorKind::NeedsInputs => Err(error),
                _ => Ok(Session(session, None)),
            }
        };
        guarded(|| py.detach(load))
    }

    /// `function` may be left out if the module has only one.
    #[staticmethod]
    fn of_module(py: Python<'_>, model: Model, function: Option<&str>, settings: Settings<'_>) -> PyResult<Session> {
        let options = settings.into_options()?;
        let load = || {
            let module = match model {
                // SAFETY: bytes come only from a pickle, which can run any code anyway.
                Model::Bytes(bytes) => unsafe { Module::from_bytes(bytes)? },
                // SAFETY: the manual says to name only trusted modules.
                Model::Path(path) => unsafe { Module::load(path)? },
            };
            let function = function.map_or_else(|| only_function(&module), Ok)?;
            Ok(Session(fuselift::Session::from_module(&module, function, &options)?, Some(module.clone())))
        };
        guarded(|| py.detach(load))
    }

    /// A copy of the module that it runs, if it runs one.
    fn module<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyBytes>> {
        self.1.as_ref().map(|module| PyBytes::new(py, module.bytes()))
    }

    fn inputs<'py>(&self, py: Python<'py>) -> PyResult<Vec<Port<'py>>> {
        ports(py, self.0.inputs())
    }

    fn overridable_initializers<'py>(&self, py: Python<'py>) -> PyResult<Vec<Port<'py>>> {
        ports(py, self.0.overridable_initializers())
    }

    fn outputs<'py>(&self, py: Python<'py>) -> PyResult<Vec<Port<'py>>> {
        ports(py, self.0.outputs())
    }

    fn metadata<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (metadata, fields) = (self.0.metadata(), PyDict::new(py));
        fields.set_item("producer_name", &metadata.producer_name)?;
        fields.set_item("domain", &metadata.domain)?;
        fields.set_item("version", metadata.version)?;
        fields.set_item("description", &metadata.description)?;
        fields.set_item("graph_name", &metadata.graph_name)?;
        fields.set_item("graph_description", &metadata.graph_description)?;
        fields.set_item("custom_metadata_map", &metadata.properties)?;
        Ok(fields)
    }

    /// Copies of the model, its external files and the initializers that were given.
    fn parts<'py>(&self, py: Python<'py>) -> PyResult<Parts<'py>> {
        let parts = guarded(|| self.0.parts())?.ok_or_else(|| PyValueError::new_err("the session has no model"))?;
        let copy = |file: &Literal| {
            let copy = PyBytes::new_with(py, file.bytes().len(), |bytes| {
                bytes.copy_from_slice(file.bytes());
                Ok(())
            });
            file.release();
            copy
        };
        let (files, initializers) = (PyDict::new(py), PyDict::new(py));
        for (location, file) in &parts.external_files {
            files.set_item(location, copy(file)?)?;
        }
        for (name, literal) in &parts.initializers {
            initializers.set_item(name, to_numpy(py, guarded(|| View::from(literal).to_tensor())?)?)?;
        }
        Ok((copy(&parts.model)?, files, initializers))
    }

    /// `convert(name, value)` makes an array of a feed that is none.
    fn run<'py>(
        &self,
        outputs: Option<Vec<PyBackedStr>>,
        feeds: &Bound<'py, PyDict>,
        convert: &Bound<'py, PyAny>,
        cancellation: Option<&Cancellation>,
    ) -> PyResult<Bound<'py, PyList>> {
        let (py, arrays) = (feeds.py(), borrow_all(feeds, convert)?);
        let outputs: SmallVec<[&str; 4]> = outputs.iter().flatten().map(|name| &**name).collect();
        let results =
            self.call(py, &arrays, cancellation, |feeds, options| self.0.run_with(feeds, &outputs, options))?;
        let list = PyList::empty(py);
        results.into_iter().try_for_each(|tensor| list.append(to_numpy(py, tensor)?))?;
        Ok(list)
    }

    /// The arrays of `outputs` may overlap the feeds, but not each other.
    fn run_into<'py>(
        &self,
        outputs: &Bound<'py, PyDict>,
        feeds: &Bound<'py, PyDict>,
        convert: &Bound<'py, PyAny>,
        cancellation: Option<&Cancellation>,
    ) -> PyResult<()> {
        let (arrays, targets) = (borrow_all(feeds, convert)?, borrow_all(outputs, convert)?);
        let outputs = targets.iter().map(|(name, array)| Ok((&**name, array.view_mut()?)));
        let mut outputs: Vec<(&str, ViewMut)> = outputs.collect::<PyResult<_>>()?;
        self.call(feeds.py(), &arrays, cancellation, |feeds, options| self.0.run_into(feeds, &mut outputs, options))
    }

    fn explain<'py>(
        &self,
        outputs: Option<Vec<PyBackedStr>>,
        feeds: &Bound<'py, PyDict>,
        convert: &Bound<'py, PyAny>,
        timing: bool,
    ) -> PyResult<Explanation> {
        let (arrays, options) = (borrow_all(feeds, convert)?, ExplainOptions::new().timing(timing));
        let outputs: Vec<&str> = outputs.iter().flatten().map(|name| &**name).collect();
        self.call(feeds.py(), &arrays, None, |feeds, _| self.0.explain(feeds, &outputs, &options)).map(Explanation)
    }

    fn check<'py>(
        &self,
        outputs: Option<Vec<PyBackedStr>>,
        feeds: &Bound<'py, PyDict>,
        convert: &Bound<'py, PyAny>,
    ) -> PyResult<Report> {
        let (arrays, outputs) =
            (borrow_all(feeds, convert)?, Vec::from_iter(outputs.iter().flatten().map(|name| &**name)));
        self.call(feeds.py(), &arrays, None, |feeds, _| self.0.check(feeds, &outputs, &CheckOptions::new())).map(Report)
    }

    fn statistics(&self) -> Counters {
        counters(self.0.statistics())
    }

    fn start_profiling(&self) {
        self.0.start_profiling();
    }

    fn end_profiling(&self) -> Option<String> {
        self.0.end_profiling().map(|profile| profile.to_chrome_trace())
    }
}

impl Session {
    /// Does the work without the GIL.
    #[inline]
    fn call<T: Send>(
        &self,
        py: Python<'_>,
        arrays: &Named,
        cancellation: Option<&Cancellation>,
        work: impl FnOnce(&[(&str, View)], &RunOptions) -> Result<T> + Send,
    ) -> PyResult<T> {
        let mut feeds: SmallVec<[(&str, View); 4]> = SmallVec::new();
        for (name, array) in arrays {
            feeds.push((name, array.view()?));
        }
        let options = cancellation.map_or_else(RunOptions::new, |switch| RunOptions::new().cancellation(&switch.0));
        guarded(|| py.detach(|| work(&feeds, &options))).map_err(|error| match self.has_wrong_dtype(arrays) {
            true => PyTypeError::new_err(error.value(py).to_string()),
            false => error,
        })
    }

    #[cold]
    fn has_wrong_dtype(&self, arrays: &Named) -> bool {
        let mut inputs = self.0.inputs().iter().chain(self.0.overridable_initializers());
        inputs.any(|input| arrays.iter().any(|(name, array)| **name == input.name && Some(array.dtype) != input.dtype))
    }
}

#[pymethods]
impl Cancellation {
    #[new]
    fn new() -> Cancellation {
        Cancellation(fuselift::Cancellation::new())
    }

    fn cancel(&self) {
        self.0.cancel();
    }

    fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }
}

fn only_function(module: &Module) -> Result<&str> {
    match Vec::from_iter(module.functions().iter().map(|function| &*function.signature().name))[..] {
        [only] => Ok(only),
        ref names => Err(Error::new(
            ErrorKind::InvalidInput,
            format!("choose a function with the config entry fuselift.function; the module has {}", names.join(", ")),
        )),
    }
}

#[inline]
fn borrow_all<'py>(values: &Bound<'py, PyDict>, convert: &Bound<'py, PyAny>) -> PyResult<Named<'py>> {
    let mut arrays = Named::new();
    for (name, value) in values {
        let text: PyBackedStr = name.extract()?;
        let array = match as_plain_array(&value) {
            Some(array) => Array::of_numpy(array),
            None => convert.call1((name, value)).and_then(|value| Array::borrow(&value)),
        };
        let py = values.py();
        let in_context = |error: PyErr| match error.is_instance_of::<PyTypeError>(py) {
            true => PyTypeError::new_err(format!("'{text}': {}", error.value(py))),
            false => error,
        };
        let array = array.map_err(in_context)?;
        arrays.push((text, array));
    }
    Ok(arrays)
}

fn ports<'py>(py: Python<'py>, values: &[ValueInfo]) -> PyResult<Vec<Port<'py>>> {
    let size = |dimension: &Dimension| match dimension {
        Dimension::Fixed(size) => size.into_bound_py_any(py),
        Dimension::Named(name) => name.into_bound_py_any(py),
        _ => Ok(py.None().into_bound(py)),
    };
    let port = |value: &ValueInfo| {
        let shape = value.shape.as_ref().map(|shape| shape.iter().map(size).collect()).transpose()?;
        Ok((value.name.clone(), value.dtype.map(|dtype| dtype.name()), shape))
    };
    values.iter().map(port).collect()
}
