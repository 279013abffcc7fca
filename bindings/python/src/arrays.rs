//! Arrays in and out of a call, without a copy.

use std::ptr::null_mut;

use fuselift::{DType, Tensor, View, ViewMut};
use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use smallvec::SmallVec;

use crate::error::exception;
use crate::{dlpack, dtypes};

/// The memory of a NumPy array or of a DLPack tensor, and what keeps it alive.
pub struct Array<'py> {
    pub dtype: DType,
    pub first: *mut u8,
    pub shape: SmallVec<[usize; 4]>,
    /// In elements.
    pub strides: SmallVec<[isize; 4]>,
    pub is_writable: bool,
    pub owner: Bound<'py, PyAny>,
}

impl<'py> Array<'py> {
    /// Borrows a NumPy array or scalar, an object with `__dlpack__`, or a DLPack capsule.
    ///
    /// Only an array in the other byte order, or whose strides split elements, is copied. That copy
    /// is not writable. Masked arrays and other subclasses are refused, as their meaning would be lost.
    pub fn borrow(object: &Bound<'py, PyAny>) -> PyResult<Array<'py>> {
        let py = object.py();
        if let Some(array) = as_plain_array(object) {
            return Array::of_numpy(array);
        }
        let numpy = py.import("numpy")?;
        if let Ok(array) = object.cast::<PyUntypedArray>() {
            if object.get_type().is(numpy.getattr("memmap")?) {
                return Array::of_numpy(array);
            }
            let name = object.get_type().name()?;
            return Err(PyTypeError::new_err(format!(
                "fuselift would lose what makes a {name} differ from a plain array; pass np.asarray of it if that is meant"
            )));
        }
        if object.get_type().is_subclass(&numpy.getattr("generic")?)? {
            return Ok(Array { is_writable: false, ..Array::borrow(&numpy.call_method1("asarray", (object,))?)? });
        }
        dlpack::borrow(object)
    }

    #[inline]
    pub fn of_numpy(array: &Bound<'py, PyUntypedArray>) -> PyResult<Array<'py>> {
        let descriptor = array.dtype();
        let dtype = dtypes::from_descriptor(&descriptor)?;
        let shift = dtype.size().trailing_zeros();
        let splits_elements = array.strides().iter().any(|stride| stride.trailing_zeros() < shift);
        if splits_elements || descriptor.is_native_byteorder() == Some(false) {
            return Array::copy_of(array, dtype);
        }
        // SAFETY: it is a live array.
        let fields = unsafe { &(*array.as_array_ptr()).fields };
        Ok(Array {
            dtype,
            first: fields.data.cast(),
            shape: SmallVec::from_slice(array.shape()),
            strides: array.strides().iter().map(|stride| stride >> shift).collect(),
            is_writable: fields.flags & NPY_ARRAY_WRITEABLE != 0,
            owner: array.clone().into_any(),
        })
    }

    #[cold]
    fn copy_of(array: &Bound<'py, PyUntypedArray>, dtype: DType) -> PyResult<Array<'py>> {
        let copy = array.call_method1("astype", (dtypes::descriptor(array.py(), dtype)?, "C"))?;
        Ok(Array { is_writable: false, ..Array::of_numpy(copy.cast()?)? })
    }

    /// The array as an input of a call.
    #[inline]
    pub fn view(&self) -> PyResult<View<'_>> {
        // SAFETY: `owner` keeps the elements alive. As in NumPy's own loops, it is up to the user
        // that no other thread writes them meanwhile.
        unsafe { View::from_raw_parts(self.dtype, self.first, &self.shape, &self.strides) }.map_err(exception)
    }

    /// The array as an output of a call. It may overlap the inputs.
    #[inline]
    pub fn view_mut(&self) -> PyResult<ViewMut<'_>> {
        if !self.is_writable {
            return Err(PyValueError::new_err(format!("the output {}{:?} is read-only", self.dtype, self.shape)));
        }
        // SAFETY: as in `view`, and the owner allows writes.
        unsafe { ViewMut::from_raw_parts(self.dtype, self.first, &self.shape, &self.strides) }.map_err(exception)
    }
}

/// The object, if it is an `ndarray` and no subclass.
#[inline]
pub fn as_plain_array<'a, 'py>(object: &'a Bound<'py, PyAny>) -> Option<&'a Bound<'py, PyUntypedArray>> {
    // SAFETY: the object is alive, and is cast only if it has the type.
    unsafe { (npyffi::PyArray_CheckExact(object.py(), object.as_ptr()) != 0).then(|| object.cast_unchecked()) }
}

/// The `base` of an array that a call returned.
#[pyclass(frozen, module = "fuselift._native")]
struct Memory(#[expect(dead_code, reason = "it is kept only to be dropped")] Tensor);

/// A NumPy array that takes over the tensor's memory.
#[inline]
pub fn to_numpy(py: Python<'_>, mut tensor: Tensor) -> PyResult<Bound<'_, PyAny>> {
    let descriptor = dtypes::descriptor(py, tensor.dtype())?.clone();
    let mut shape: SmallVec<[isize; 4]> = tensor.shape().iter().map(|&size| size as isize).collect();
    let first = tensor.bytes_mut().as_mut_ptr();
    let memory = Bound::new(py, Memory(tensor))?;
    // SAFETY: the elements are dense, and live as long as `memory`. NumPy takes over the references
    // to the descriptor and to `memory`, also when it fails.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            descriptor.into_dtype_ptr(),
            shape.len() as i32,
            shape.as_mut_ptr(),
            null_mut(),
            first.cast(),
            NPY_ARRAY_WRITEABLE,
            null_mut(),
        );
        let array = Bound::from_owned_ptr_or_err(py, array)?;
        match PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), memory.into_ptr()) {
            0 => Ok(array),
            _ => Err(PyErr::fetch(py)),
        }
    }
}
