//! One trace of a function, ready to be called.

use std::ops::Range;

use fuselift::{Stage, View, ViewMut};
use pyo3::exceptions::{PyIndexError, PyRuntimeError, PyValueError};
use pyo3::gc::{PyTraverseError, PyVisit};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use smallvec::SmallVec;

use super::frame::{Frame, Input};
use super::steps::{Operand, Steps};
use crate::arrays::{Array, to_numpy};
use crate::check::{Counters, Report, counters};
use crate::dtypes;
use crate::error::{guarded, is_about_an_index, one_of};
use crate::executable::Executable;
use crate::explain::Explanation;

pyo3::import_exception!(fuselift._jit.errors, BadIndex);

/// The first two slots hold the arguments and the keyword arguments, or `None` if there are none.
/// The executable's new outputs follow the slots of `before`.
#[pyclass(frozen, subclass, module = "fuselift._native")]
pub struct Variant {
    before: Py<Steps>,
    executable: Py<Executable>,
    after: Py<Steps>,
    result: Operand,
    /// The inputs that the last outputs are written over.
    written: Vec<usize>,
    /// Pairs of inputs for which the trace is right only if they share no memory.
    disjoint: Vec<(usize, usize)>,
}

pub enum Outcome<'py> {
    Result(Bound<'py, PyAny>),
    Mismatch,
    Overlap,
}

impl Variant {
    #[inline]
    pub fn attempt<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
        is_checked: bool,
    ) -> PyResult<Outcome<'py>> {
        let py = args.py();
        let mut frame = Frame::new(py);
        if !self.bind(&mut frame, args, kwargs, is_checked)? {
            return Ok(Outcome::Mismatch);
        }
        for &position in &self.written {
            let array = array_at(&frame.inputs, position)?;
            // It is our copy of an array in an odd layout, or else NumPy raises its own error.
            if !array.is_writable && crate::arrays::as_plain_array(&array.owner).is_some() {
                return Ok(Outcome::Overlap);
            }
        }
        for &(a, b) in &self.disjoint {
            if share_memory(array_at(&frame.inputs, a)?, array_at(&frame.inputs, b)?) {
                return Ok(Outcome::Overlap);
            }
        }
        self.run(py, &frame.inputs, &mut frame.slots).map_err(|error| with_index_error(py, error))?;
        frame.take_all(self.after.get(), false)?;
        Ok(Outcome::Result(frame.get(self.after.get(), self.result)?.to_owned()))
    }

    #[inline]
    fn bind<'py>(
        &self,
        frame: &mut Frame<'py>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
        is_checked: bool,
    ) -> PyResult<bool> {
        push_arguments(frame, args, kwargs);
        frame.matches(self.before.get(), is_checked)
    }

    #[inline]
    fn run<'py>(&self, py: Python<'py>, inputs: &[Input], slots: &mut impl Extend<Bound<'py, PyAny>>) -> PyResult<()> {
        let executable = self.executable.get();
        let mut views: SmallVec<[View; 6]> = SmallVec::new();
        for input in inputs {
            views.push(input.view()?);
        }
        if self.written.is_empty() {
            for tensor in executable.run(py, &views, |compiled| compiled.call(&views))? {
                slots.extend([to_numpy(py, tensor)?]);
            }
            return Ok(());
        }
        let new = self.new_outputs(py, &views)?;
        let mut outputs: SmallVec<[ViewMut; 4]> = new.iter().map(Array::view_mut).collect::<PyResult<_>>()?;
        for &position in &self.written {
            outputs.push(array_at(inputs, position)?.view_mut()?);
        }
        let outputs = outputs.as_mut_slice();
        executable.run(py, &views, |compiled| compiled.call_into(&views, outputs))?;
        slots.extend(new.iter().map(|array| array.owner.clone()));
        Ok(())
    }

    /// Shows `work` the executable and its inputs, for a call that the trace is right for.
    fn with_views<T>(
        &self,
        args: &Bound<'_, PyTuple>,
        kwargs: &Bound<'_, PyDict>,
        work: impl FnOnce(&Executable, &[View]) -> PyResult<T>,
    ) -> PyResult<T> {
        let mut frame = Frame::new(args.py());
        if !self.bind(&mut frame, args, Some(kwargs), false)? {
            return Err(changed());
        }
        let views: Vec<View> = frame.inputs.iter().map(Input::view).collect::<PyResult<_>>()?;
        work(self.executable.get(), &views)
    }

    /// Unwritten arrays for the outputs that overwrite no input.
    fn new_outputs<'py>(&self, py: Python<'py>, inputs: &[View]) -> PyResult<Vec<Array<'py>>> {
        let compiled = &self.executable.get().compiled;
        let outputs = &compiled.signature().outputs;
        let outputs = &outputs[..outputs.len().saturating_sub(self.written.len())];
        if outputs.is_empty() {
            return Ok(Vec::new());
        }
        let shapes = guarded(|| compiled.output_shapes(inputs))?;
        let empty = py.import("numpy")?.getattr("empty")?;
        (outputs.iter().zip(shapes))
            .map(|(output, shape)| Array::borrow(&empty.call1((shape, dtypes::descriptor(py, output.ty.dtype)?))?))
            .collect()
    }
}

#[inline]
fn push_arguments<'py>(frame: &mut Frame<'py>, args: &Bound<'py, PyTuple>, kwargs: Option<&Bound<'py, PyDict>>) {
    let py = args.py();
    frame.slots.push(args.clone().into_any());
    frame.slots.push(match kwargs {
        Some(kwargs) if !kwargs.is_empty() => kwargs.clone().into_any(),
        _ => py.None().into_bound(py),
    });
}

fn array_at<'a, 'py>(inputs: &'a [Input<'py>], position: usize) -> PyResult<&'a Array<'py>> {
    inputs.get(position).and_then(Input::as_array).ok_or_else(|| PyIndexError::new_err(position))
}

/// NumPy raises `IndexError` where an executable finds an index out of range.
#[cold]
fn with_index_error(py: Python<'_>, error: PyErr) -> PyErr {
    let message = error.value(py).to_string();
    let is_bad_index = error.is_instance_of::<PyValueError>(py) && is_about_an_index(&message);
    if is_bad_index { BadIndex::new_err(message) } else { error }
}

/// The addresses from its lowest byte to its highest, unless it is empty.
fn span(array: &Array) -> Option<Range<isize>> {
    let size = array.dtype.size() as isize;
    let first = array.first.addr() as isize;
    array.shape.iter().zip(&array.strides).try_fold(first..first + size, |span, (&count, &stride)| {
        let reach = count.checked_sub(1)? as isize * stride * size;
        Some(span.start + reach.min(0)..span.end + reach.max(0))
    })
}

fn share_memory(a: &Array, b: &Array) -> bool {
    /// NumPy's exact test can take exponential time. When it gives up, they may overlap.
    const MAX_WORK: usize = 10_000;
    let exactly = || a.owner.py().import("numpy")?.call_method1("shares_memory", (&a.owner, &b.owner, MAX_WORK));
    match (span(a), span(b)) {
        (Some(first), Some(second)) if first.start < second.end && second.start < first.end => {
            // Only NumPy's own arrays have an exact test.
            let are_numpys = [a, b].iter().all(|array| array.owner.cast::<numpy::PyUntypedArray>().is_ok());
            !are_numpys || exactly().and_then(|answer| answer.is_truthy()).unwrap_or(true)
        }
        _ => false,
    }
}

#[pymethods]
impl Variant {
    #[new]
    fn new(
        before: Py<Steps>,
        executable: Py<Executable>,
        after: Py<Steps>,
        result: Operand,
        written: Vec<usize>,
        disjoint: Vec<(usize, usize)>,
    ) -> Variant {
        Variant { before, executable, after, result, written, disjoint }
    }

    /// Whether the trace is right for this call.
    fn admits(&self, args: &Bound<'_, PyTuple>, kwargs: &Bound<'_, PyDict>) -> PyResult<bool> {
        self.bind(&mut Frame::new(args.py()), args, Some(kwargs), true)
    }

    /// The result of the call that was traced, or `NotImplemented` if its arrays overlap.
    fn call<'py>(&self, args: &Bound<'py, PyTuple>, kwargs: &Bound<'py, PyDict>) -> PyResult<Bound<'py, PyAny>> {
        match self.attempt(args, Some(kwargs), false)? {
            Outcome::Result(result) => Ok(result),
            Outcome::Overlap => Ok(args.py().NotImplemented().into_bound(args.py())),
            Outcome::Mismatch => Err(changed()),
        }
    }

    /// A stage as text, for a call that the trace is right for.
    fn dump(&self, stage: &str, args: &Bound<'_, PyTuple>, kwargs: &Bound<'_, PyDict>) -> PyResult<String> {
        let stage = one_of("stage", stage, Stage::ALL.iter().map(|&stage| (stage.name(), stage)))?;
        self.with_views(args, kwargs, |executable, views| guarded(|| executable.compiled.dump(stage, views)))
    }

    /// Reports on the kernels of a call that the trace is right for. It writes no argument.
    fn explain(&self, args: &Bound<'_, PyTuple>, kwargs: &Bound<'_, PyDict>, timing: bool) -> PyResult<Explanation> {
        let py = args.py();
        self.with_views(args, kwargs, |executable, views| Explanation::of(py, &executable.compiled, views, timing))
            .map_err(|error| with_index_error(py, error))
    }

    /// Checks a call that the trace is right for, with all results in new arrays.
    fn check(&self, args: &Bound<'_, PyTuple>, kwargs: &Bound<'_, PyDict>) -> PyResult<Report> {
        self.with_views(args, kwargs, |executable, views| Report::of(args.py(), &executable.compiled, views))
    }

    /// The position of the first step that the call fails, and that step's operands.
    fn mismatch<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: &Bound<'py, PyDict>,
    ) -> Option<(usize, Vec<Bound<'py, PyAny>>)> {
        let (mut frame, steps) = (Frame::new(args.py()), self.before.get());
        push_arguments(&mut frame, args, Some(kwargs));
        let position = frame.first_failure(steps)?;
        let operands = steps.steps[position].operands.iter().filter_map(|&operand| frame.get(steps, operand).ok());
        Some((position, operands.map(|operand| operand.to_owned()).collect()))
    }

    fn statistics(&self) -> Counters {
        counters(self.executable.get().compiled.statistics())
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.before)?;
        visit.call(&self.after)
    }
}

fn changed() -> PyErr {
    PyRuntimeError::new_err("an array or a container that the function reads changed while it was being traced")
}
