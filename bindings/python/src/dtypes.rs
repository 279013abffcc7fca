//! Dtypes: by name in the builder, and as NumPy's descriptors on arrays.

use fuselift::DType;
use numpy::{PyArrayDescr, PyArrayDescrMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::error::one_of;

/// NumPy's own dtypes have smaller numbers than this, and those of other packages do not.
const FIRST_USER_DTYPE: i32 = 256;

/// A dtype as an argument: its name in the text form, such as `"f32"`.
#[derive(Clone, Copy)]
pub struct Named(pub DType);

impl<'py> FromPyObject<'_, 'py> for Named {
    type Error = PyErr;

    fn extract(name: Borrowed<'_, 'py, PyAny>) -> PyResult<Named> {
        one_of("dtype", name.extract()?, DType::ALL.iter().map(|&dtype| (dtype.name(), Named(dtype))))
    }
}

/// The dtype that a descriptor means, in either byte order.
#[inline]
pub fn from_descriptor(descriptor: &Bound<'_, PyArrayDescr>) -> PyResult<DType> {
    let unsupported = || PyTypeError::new_err(format!("fuselift does not support the dtype {descriptor}"));
    if descriptor.num() >= FIRST_USER_DTYPE {
        return (descriptor.typeobj().name()? == "bfloat16").then_some(DType::BF16).ok_or_else(unsupported);
    }
    Ok(match (descriptor.kind(), descriptor.itemsize()) {
        (b'f', 2) => DType::F16,
        (b'f', 4) => DType::F32,
        (b'f', 8) => DType::F64,
        (b'i', 1) => DType::I8,
        (b'i', 2) => DType::I16,
        (b'i', 4) => DType::I32,
        (b'i', 8) => DType::I64,
        (b'u', 1) => DType::U8,
        (b'u', 2) => DType::U16,
        (b'u', 4) => DType::U32,
        (b'u', 8) => DType::U64,
        (b'b', 1) => DType::Bool,
        _ => return Err(unsupported()),
    })
}

/// NumPy's descriptor. For bf16 it imports ml_dtypes.
#[inline]
pub fn descriptor(py: Python<'_>, dtype: DType) -> PyResult<&Bound<'_, PyArrayDescr>> {
    static KNOWN: [PyOnceLock<Py<PyArrayDescr>>; DType::ALL.len()] = [const { PyOnceLock::new() }; _];
    let make = || match dtype {
        DType::Bool => PyArrayDescr::new(py, "?"),
        DType::BF16 => match py.import("ml_dtypes") {
            Ok(module) => PyArrayDescr::new(py, module.getattr("bfloat16")?),
            Err(_) => Err(PyTypeError::new_err("a bf16 NumPy array needs the package ml_dtypes")),
        },
        _ => PyArrayDescr::new(py, format!("{}{}", &dtype.name()[..1], dtype.size())),
    };
    Ok(KNOWN[dtype as usize].get_or_try_init(py, || make().map(Bound::unbind))?.bind(py))
}

/// The name in the text form of a NumPy dtype.
#[pyfunction]
pub fn dtype_name(dtype: &Bound<'_, PyArrayDescr>) -> PyResult<&'static str> {
    from_descriptor(dtype).map(DType::name)
}

/// The NumPy dtype of a name in the text form.
#[pyfunction]
pub fn numpy_dtype(py: Python<'_>, name: Named) -> PyResult<Bound<'_, PyArrayDescr>> {
    descriptor(py, name.0).cloned()
}
