//! Symbolic sizes. One that has no symbol is a plain `int` in Python.

use std::collections::HashMap;

use fuselift::ir::{self, Atom, Symbol};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyOverflowError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

/// A size that has a symbol. Two are equal if their forms are.
#[pyclass(frozen, eq, hash, module = "fuselift._native")]
#[derive(PartialEq, Hash)]
pub struct Dim(pub ir::Dim);

/// An `int` or a [`Dim`], as an argument or a result.
#[derive(Clone)]
pub struct Size(pub ir::Dim);

impl<'py> FromPyObject<'_, 'py> for Size {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Size> {
        match object.cast::<Dim>() {
            Ok(dim) => Ok(Size(dim.get().0.clone())),
            Err(_) => Ok(Size(object.extract::<i64>()?.into())),
        }
    }
}

impl<'py> IntoPyObject<'py> for Size {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        match self.0.as_constant() {
            Some(number) => number.into_bound_py_any(py),
            None if self.0.is_overflowed() => Err(PyOverflowError::new_err("arithmetic on sizes overflowed")),
            None => Dim(self.0).into_bound_py_any(py),
        }
    }
}

impl From<Size> for ir::Dim {
    fn from(size: Size) -> ir::Dim {
        size.0
    }
}

pub fn shape_tuple<'py>(py: Python<'py>, shape: &[ir::Dim]) -> PyResult<Bound<'py, PyTuple>> {
    PyTuple::new(py, shape.iter().cloned().map(Size))
}

impl Dim {
    fn pickle_as_sum<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let terms: Vec<Size> = self.0.terms().iter().map(|term| Size(term.clone().into())).collect();
        (py.import("builtins")?.getattr("sum")?, (terms, self.0.constant_term())).into_bound_py_any(py)
    }
}

#[pymethods]
impl Dim {
    /// The size of an axis, or with `signed` a number that may be negative.
    #[new]
    #[pyo3(signature = (name, signed = false))]
    fn new(name: &str, signed: bool) -> Dim {
        Dim(if signed { Symbol::value(name) } else { Symbol::size(name) }.into())
    }

    #[staticmethod]
    fn minimum(a: Size, b: Size) -> Size {
        Size(a.0.minimum(&b.0))
    }

    #[staticmethod]
    fn maximum(a: Size, b: Size) -> Size {
        Size(a.0.maximum(&b.0))
    }

    /// Whether their forms show that `a <= b`.
    #[staticmethod]
    fn is_at_most(a: Size, b: Size) -> bool {
        a.0.is_at_most(&b.0)
    }

    /// Its value, or `None` if a symbol has none or the arithmetic overflows.
    fn evaluate(&self, values: HashMap<String, i64>) -> Option<i64> {
        self.0.evaluate(&|symbol| values.get(symbol.name()?).copied())
    }

    fn substitute(&self, values: HashMap<String, Size>) -> Size {
        Size(self.0.substitute(&mut |symbol| Some(values.get(symbol.name()?)?.0.clone())))
    }

    /// The name of each symbol, as often as it occurs.
    fn symbols(&self) -> Vec<String> {
        let mut names = Vec::new();
        self.0.for_each_symbol(|symbol| names.extend(symbol.name().map(String::from)));
        names
    }

    fn __add__(&self, other: Size) -> Size {
        Size(&self.0 + other.0)
    }

    fn __radd__(&self, other: Size) -> Size {
        self.__add__(other)
    }

    fn __sub__(&self, other: Size) -> Size {
        Size(&self.0 - other.0)
    }

    fn __rsub__(&self, other: Size) -> Size {
        Size(other.0 - &self.0)
    }

    fn __mul__(&self, other: Size) -> Size {
        Size(&self.0 * other.0)
    }

    fn __rmul__(&self, other: Size) -> Size {
        self.__mul__(other)
    }

    fn __floordiv__(&self, other: Size) -> Size {
        Size(self.0.floor_div(&other.0))
    }

    fn __rfloordiv__(&self, other: Size) -> Size {
        Size(other.0.floor_div(&self.0))
    }

    fn __mod__(&self, other: Size) -> Size {
        Size(self.0.modulo(&other.0))
    }

    fn __rmod__(&self, other: Size) -> Size {
        Size(other.0.modulo(&self.0))
    }

    fn __neg__(&self) -> Size {
        Size(-&self.0)
    }

    /// A size pickles as its outermost operation.
    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let (class, constant) = (py.get_type::<Dim>().into_any(), self.0.constant_term());
        let pair = |a: &ir::Dim, b: &ir::Dim| (Size(a.clone()), Size(b.clone()));
        let [term] = self.0.terms() else { return self.pickle_as_sum(py) };
        match (constant, term.coefficient(), term.factors()) {
            (0, 1, [Atom::Symbol(symbol)]) => (class, (symbol.name(), symbol.is_signed())).into_bound_py_any(py),
            (0, 1, [Atom::Div(a, b)]) => {
                (py.import("operator")?.getattr("floordiv")?, pair(a, b)).into_bound_py_any(py)
            }
            (0, 1, [Atom::Min(a, b)]) => (class.getattr("minimum")?, pair(a, b)).into_bound_py_any(py),
            (0, 1, [Atom::Max(a, b)]) => (class.getattr("maximum")?, pair(a, b)).into_bound_py_any(py),
            (0, coefficient, atoms) => {
                let factors = atoms.iter().cloned().map(ir::Dim::from).chain([coefficient.into()]);
                (py.import("math")?.getattr("prod")?, (factors.map(Size).collect::<Vec<_>>(),)).into_bound_py_any(py)
            }
            _ => self.pickle_as_sum(py),
        }
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }
}
