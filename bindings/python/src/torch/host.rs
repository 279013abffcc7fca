//! The PyTorch of this process: how to read its tensors, and whose threads to run on.

use std::collections::HashMap;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::{Arc, Mutex, PoisonError};

use fuselift::{Client, DeviceOptions, Executable, Result, Threads};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyType};

use super::openmp::OpenMp;
use crate::arrays::Array;
use crate::dlpack::{self, Description};

type Describe = unsafe extern "C" fn(tensor: *mut c_void, description: *mut Description) -> c_int;

/// `DLPackExchangeAPI`, as far as we read it.
#[repr(C)]
struct ExchangeApi {
    major: u32,
    minor: u32,
    previous: *const c_void,
    conversions: [*const c_void; 3],
    describe: Option<Describe>,
}

#[pyclass(frozen, module = "fuselift._native")]
pub struct TorchHost {
    tensor_type: Py<PyType>,
    /// It allocates nothing, but only a recent PyTorch has it.
    describe: Option<Describe>,
    to_dlpack: Py<PyAny>,
    openmp: Option<Arc<OpenMp>>,
    /// By the number of threads.
    clients: Mutex<HashMap<usize, Client>>,
    pub index_error: Py<PyType>,
}

#[pymethods]
impl TorchHost {
    #[new]
    fn new(
        tensor_type: Py<PyType>,
        exchange_api: Option<Bound<'_, PyCapsule>>,
        to_dlpack: Py<PyAny>,
        openmp: Option<(usize, usize, usize)>,
        index_error: Py<PyType>,
    ) -> PyResult<TorchHost> {
        let api = exchange_api.map(|capsule| capsule.pointer_checked(Some(c"dlpack_exchange_api"))).transpose()?;
        // SAFETY: every version starts with its number, and the name promises this layout for version 1.
        let describe = unsafe {
            api.filter(|api| api.cast::<u32>().read() == 1).and_then(|api| api.cast::<ExchangeApi>().as_ref().describe)
        };
        // SAFETY: the class is private, and its one caller has looked the functions up by name.
        let openmp = openmp.map(|addresses| Arc::new(unsafe { OpenMp::at(addresses) }));
        Ok(TorchHost { tensor_type, describe, to_dlpack, openmp, clients: Mutex::default(), index_error })
    }
}

impl TorchHost {
    #[inline]
    pub fn borrow<'py>(&self, tensor: &Bound<'py, PyAny>) -> PyResult<Array<'py>> {
        let py = tensor.py();
        if !tensor.get_type().is_subclass(self.tensor_type.bind(py))? {
            return Err(PyTypeError::new_err(format!("expected a tensor, not {}", tensor.get_type().name()?)));
        }
        let Some(describe) = self.describe else { return dlpack::borrow(&self.to_dlpack.bind(py).call1((tensor,))?) };
        let mut description = MaybeUninit::uninit();
        // SAFETY: it is a tensor. Success fills in the description, which holds while the tensor lives.
        unsafe {
            match describe(tensor.as_ptr().cast(), description.as_mut_ptr()) {
                0 => description.assume_init_ref().array(true, tensor.clone()),
                _ => Err(PyErr::fetch(py)),
            }
        }
    }

    /// The same function and code, on so many threads.
    pub fn place(&self, executable: &Executable, threads: usize) -> Result<Executable> {
        let mut clients = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(client) = clients.get(&threads) {
            return client.load(executable)?.executable();
        }
        let pool = match &self.openmp {
            _ if threads <= 1 => Threads::Inline,
            Some(openmp) => Threads::Host(openmp.clone()),
            None => Threads::Own(threads),
        };
        let client = Client::builder().device(DeviceOptions::new().threads(pool)).build()?;
        clients.entry(threads).or_insert(client).load(executable)?.executable()
    }
}
