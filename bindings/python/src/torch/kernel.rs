//! A fused part of an ATen graph, called on PyTorch's tensors and on Python's numbers.

use std::sync::{Mutex, PoisonError};

use fuselift::ir::TensorType;
use fuselift::{CompileOptions, DType, Executable, ViewMut};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyTuple};
use smallvec::{SmallVec, smallvec};

use super::TorchHost;
use crate::arrays::Array;
use crate::error::{guarded, is_about_an_index};
use crate::executable::views;
use crate::explain::explain_if_asked;
use crate::graph::Graph;

#[pyclass(frozen, module = "fuselift._native")]
pub struct TorchKernel {
    host: Py<TorchHost>,
    compiled: Executable,
    /// The number of threads of the last call, and the function on them.
    placed: Mutex<Option<(usize, Executable)>>,
}

#[pymethods]
impl TorchKernel {
    #[new]
    fn new(host: Py<TorchHost>, graph: &Bound<'_, Graph>) -> PyResult<TorchKernel> {
        let compiled = guarded(|| Executable::compile(&graph.get().0, &CompileOptions::new()))?;
        Ok(TorchKernel { host, compiled, placed: Mutex::default() })
    }

    fn can_overwrite(&self, input: usize, output: usize) -> bool {
        self.compiled.can_overwrite(input, output)
    }

    /// Takes the inputs, and then the outputs, which may overlap them.
    ///
    /// A 0-d input of i64 or f64 may be a number. A vector of bools that only binds a size may be that size.
    #[pyo3(signature = (threads, /, *arguments))]
    fn __call__(&self, threads: usize, arguments: &Bound<'_, PyTuple>) -> PyResult<()> {
        let (py, host, signature) = (arguments.py(), self.host.get(), self.compiled.signature());
        let mut numbers: SmallVec<[u64; 16]> = smallvec![0; signature.inputs.len()];
        let mut arguments = arguments.iter();
        let mut inputs: SmallVec<[Array; 8]> = SmallVec::new();
        for ((input, number), argument) in signature.inputs.iter().zip(&mut numbers).zip(&mut arguments) {
            inputs.push(match argument.is_instance_of::<PyInt>() || argument.is_instance_of::<PyFloat>() {
                true => number_as_array(argument, &input.ty, number)?,
                false => host.borrow(&argument)?,
            });
        }
        let outputs: SmallVec<[Array; 4]> = arguments.map(|tensor| host.borrow(&tensor)).collect::<PyResult<_>>()?;

        let inputs = views(&inputs)?;
        let mut outputs: SmallVec<[ViewMut; 4]> = outputs.iter().map(Array::view_mut).collect::<PyResult<_>>()?;
        let (executable, outputs) = (self.on_threads(threads)?, outputs.as_mut_slice());
        let call = || explain_if_asked(&executable, &inputs).and_then(|()| executable.call_into(&inputs, outputs));
        match guarded(|| Ok(py.detach(call)))? {
            Err(error) if is_about_an_index(error.message()) => {
                Err(PyErr::from_type(host.index_error.bind(py).clone(), error.message().to_owned()))
            }
            outcome => guarded(|| outcome),
        }
    }
}

impl TorchKernel {
    fn on_threads(&self, threads: usize) -> PyResult<Executable> {
        let mut placed = self.placed.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, executable)) = placed.as_ref().filter(|(known, _)| *known == threads) {
            return Ok(executable.clone());
        }
        let executable = guarded(|| self.host.get().place(&self.compiled, threads))?;
        Ok(placed.insert((threads, executable)).1.clone())
    }
}

/// An array whose every element lies in `memory`, which must outlive it.
fn number_as_array<'py>(number: Bound<'py, PyAny>, ty: &TensorType, memory: &mut u64) -> PyResult<Array<'py>> {
    let mut shape = SmallVec::new();
    match (ty.dtype, ty.rank()) {
        (DType::I64, 0) => *memory = number.extract::<i64>()?.cast_unsigned(),
        (DType::F64, 0) => *memory = number.extract::<f64>()?.to_bits(),
        (DType::Bool, 1) => shape.push(number.extract()?),
        _ => return Err(PyTypeError::new_err(format!("expected {ty}, not the number {number}"))),
    }
    let (first, strides) = (std::ptr::from_mut(memory).cast(), smallvec![0; shape.len()]);
    Ok(Array { dtype: ty.dtype, first, shape, strides, is_writable: false, owner: number })
}
