//! Borrowing a tensor through DLPack, with or without a version.

use std::ffi::c_void;

use fuselift::DType;
use pyo3::exceptions::{PyBufferError, PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyCapsule};
use smallvec::{SmallVec, smallvec};

use crate::arrays::Array;

const MAJOR_VERSION: u32 = 1;
const CPU: i32 = 1;
/// The flags that say "read-only" and "a copy": a write would be wrong or lost.
const NOT_TO_BE_WRITTEN: u64 = 0b11;

/// `DLTensor`, which is also how `DLManagedTensor` starts.
#[repr(C)]
pub struct Description {
    data: *mut u8,
    device_type: i32,
    device_id: i32,
    rank: i32,
    type_code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// `DLManagedTensorVersioned`.
#[repr(C)]
struct Versioned {
    major: u32,
    minor: u32,
    manager: *mut c_void,
    deleter: *mut c_void,
    flags: u64,
    tensor: Description,
}

/// The capsule is not consumed, so its own destructor frees the tensor.
pub fn borrow<'py>(object: &Bound<'py, PyAny>) -> PyResult<Array<'py>> {
    let capsule = match object.cast::<PyCapsule>() {
        Ok(capsule) => capsule.clone(),
        Err(_) => export(object)?.cast_into()?,
    };
    let (description, is_writable) = if capsule.is_valid_checked(Some(c"dltensor_versioned")) {
        let versioned = capsule.pointer_checked(Some(c"dltensor_versioned"))?.cast::<Versioned>();
        // SAFETY: every version starts with its number.
        let major = unsafe { versioned.cast::<u32>().read() };
        if major != MAJOR_VERSION {
            return Err(PyTypeError::new_err(format!("fuselift reads version 1 of DLPack, not {major}")));
        }
        // SAFETY: the capsule's name and the version promise this layout.
        let versioned = unsafe { versioned.as_ref() };
        (&versioned.tensor, versioned.flags & NOT_TO_BE_WRITTEN == 0)
    } else {
        // SAFETY: the capsule's name promises this layout.
        (unsafe { capsule.pointer_checked(Some(c"dltensor"))?.cast::<Description>().as_ref() }, true)
    };
    // SAFETY: the capsule keeps the tensor alive.
    unsafe { description.array(is_writable, capsule.into_any()) }
}

fn export<'py>(object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let py = object.py();
    let Some(method) = object.getattr_opt(intern!(py, "__dlpack__"))? else {
        return Err(PyTypeError::new_err(format!("expected an array, not {}", object.get_type().name()?)));
    };
    let exported = match method.call((), Some(&[(intern!(py, "max_version"), (MAJOR_VERSION, 0))].into_py_dict(py)?)) {
        Err(error) if error.is_instance_of::<PyTypeError>(py) => method.call0(),
        exported => exported,
    };
    match exported {
        // PyTorch raises it for a tensor that requires a gradient.
        Err(error) if error.is_instance_of::<PyBufferError>(py) => {
            let (name, reason) = (object.get_type().name()?, error.value(py));
            Err(PyTypeError::new_err(format!("fuselift cannot borrow this {name}: {reason}")))
        }
        exported => exported,
    }
}

impl Description {
    /// # Safety
    /// It describes a tensor that lives as long as `owner`.
    pub unsafe fn array<'py>(&self, is_writable: bool, owner: Bound<'py, PyAny>) -> PyResult<Array<'py>> {
        if self.device_type != CPU {
            return Err(PyValueError::new_err("fuselift runs on the CPU, and a tensor is on another device"));
        }
        let axes = 0..self.rank.max(0) as usize;
        // SAFETY: there is a size for each axis.
        let shape: SmallVec<[usize; 4]> = axes.clone().map(|axis| unsafe { *self.shape.add(axis) } as usize).collect();
        let mut strides: SmallVec<[isize; 4]> = smallvec![0; shape.len()];
        let mut dense = 1_isize;
        for axis in axes.rev() {
            // SAFETY: there is a stride for each axis, or none at all.
            strides[axis] = if self.strides.is_null() { dense } else { unsafe { *self.strides.add(axis) as isize } };
            dense = dense.wrapping_mul(shape[axis] as isize);
        }
        if self.data.is_null() && !shape.contains(&0) {
            return Err(PyValueError::new_err(format!("a tensor of shape {shape:?} has no memory")));
        }
        let start = if self.data.is_null() { std::ptr::dangling_mut::<u64>().cast() } else { self.data };
        let first = start.wrapping_add(self.byte_offset as usize);
        Ok(Array { dtype: self.dtype()?, first, shape, strides, is_writable, owner })
    }

    fn dtype(&self) -> PyResult<DType> {
        Ok(match (self.type_code, self.bits, self.lanes) {
            (0, 8, 1) => DType::I8,
            (0, 16, 1) => DType::I16,
            (0, 32, 1) => DType::I32,
            (0, 64, 1) => DType::I64,
            (1, 8, 1) => DType::U8,
            (1, 16, 1) => DType::U16,
            (1, 32, 1) => DType::U32,
            (1, 64, 1) => DType::U64,
            (2, 16, 1) => DType::F16,
            (2, 32, 1) => DType::F32,
            (2, 64, 1) => DType::F64,
            (4, 16, 1) => DType::BF16,
            (6, 8, 1) => DType::Bool,
            (5, ..) => return Err(PyTypeError::new_err("fuselift does not support complex numbers")),
            (code, bits, lanes) => {
                return Err(PyTypeError::new_err(format!(
                    "fuselift does not support the DLPack dtype with code {code}, {bits} bits and {lanes} lanes"
                )));
            }
        })
    }
}
