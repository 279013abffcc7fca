//! The host's part of a jitted call, as data: finding the inputs, checking all that the trace
//! relied on, computing Python scalars, and putting the result together.

use fuselift::DType;
use fuselift::ir::{Dim, Symbol};
use pyo3::exceptions::PyValueError;
use pyo3::gc::{PyTraverseError, PyVisit};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use smallvec::SmallVec;

use super::frame::Frame;
use crate::dim::Size;
use crate::dtypes::Named;

/// From 0 up, a slot of the frame. Below 0, the complement of a constant's position.
pub type Operand = isize;

pub struct Step {
    pub action: Action,
    pub operands: SmallVec<[Operand; 2]>,
}

/// What a step does with its operands `a`, `b`, …. Each result goes to the next free slot.
pub enum Action {
    /// Gives `a[b]`.
    Item,
    /// Gives `getattr(a, b)`.
    Attribute,
    /// Gives `a(b, …)`.
    Call,
    /// Gives `(a, b, …)`.
    Tuple,
    /// Gives each item of a tuple or list of this length.
    Unpack(usize),
    /// Gives each value of a dict whose keys are `b, …`.
    Entries,
    /// Gives an `int`.
    Size(Dim),
    /// Makes `a` the next input.
    Array(DType, Vec<Extent>),
    /// Makes the scalar `a` the next input. It may bind a symbol.
    Number(DType, Option<usize>),
    Check(Check),
}

pub enum Check {
    /// `a is b`
    Is,
    /// `a` and `b` have one type and are equal, floats to the bit.
    Equal,
    /// `type(a) is b`
    Type,
    /// `b not in a`
    Lacks,
    Zero(Dim),
    NonZero(Dim),
    NonNegative(Dim),
    /// All inputs are C-contiguous.
    RowMajor,
}

/// What the size of an input's axis must be.
pub enum Extent {
    Fixed(usize),
    /// At least 2, and the value of the next symbol.
    Binds,
    Symbol(usize),
}

/// Steps in order, with their constants.
#[pyclass(frozen, module = "fuselift._native")]
pub struct Steps {
    pub steps: Vec<Step>,
    pub constants: Py<PyTuple>,
    /// In the order in which steps bind them.
    pub symbols: Vec<Symbol>,
}

impl Steps {
    fn action(&mut self, name: &str, detail: &Bound<'_, PyAny>) -> PyResult<Action> {
        let dim = || detail.extract().map(|size: Size| size.0);
        Ok(match name {
            "item" => Action::Item,
            "attribute" => Action::Attribute,
            "call" => Action::Call,
            "tuple" => Action::Tuple,
            "unpack" => Action::Unpack(detail.extract()?),
            "entries" => Action::Entries,
            "size" => Action::Size(dim()?),
            "array" => {
                let (dtype, shape): (Named, Vec<Size>) = detail.extract()?;
                Action::Array(dtype.0, shape.iter().map(|size| self.extent(&size.0)).collect::<PyResult<_>>()?)
            }
            "number" => {
                let (dtype, symbol): (Named, Option<Size>) = detail.extract()?;
                let position = self.symbols.len();
                self.symbols.extend(symbol.as_ref().and_then(|size| size.0.as_symbol().cloned()));
                Action::Number(dtype.0, symbol.map(|_| position))
            }
            "is" => Action::Check(Check::Is),
            "equal" => Action::Check(Check::Equal),
            "type" => Action::Check(Check::Type),
            "lacks" => Action::Check(Check::Lacks),
            "zero" => Action::Check(Check::Zero(dim()?)),
            "nonzero" => Action::Check(Check::NonZero(dim()?)),
            "nonnegative" => Action::Check(Check::NonNegative(dim()?)),
            "row_major" => Action::Check(Check::RowMajor),
            _ => return Err(PyValueError::new_err(format!("there is no such step as {name:?}"))),
        })
    }

    fn extent(&mut self, size: &Dim) -> PyResult<Extent> {
        if let Some(number) = size.as_constant() {
            return Ok(Extent::Fixed(number as usize));
        }
        let symbol = size.as_symbol().ok_or_else(|| PyValueError::new_err(format!("{size} is no symbol")))?;
        Ok(match self.symbols.iter().position(|known| known == symbol) {
            Some(position) => Extent::Symbol(position),
            None => {
                self.symbols.push(symbol.clone());
                Extent::Binds
            }
        })
    }
}

#[pymethods]
impl Steps {
    /// Each step is its name, its operands and what else its action needs.
    #[new]
    fn new(encoded: Vec<(String, Vec<Operand>, Bound<'_, PyAny>)>, constants: Py<PyTuple>) -> PyResult<Steps> {
        let mut steps = Steps { steps: Vec::new(), constants, symbols: Vec::new() };
        for (name, operands, detail) in encoded {
            let action = steps.action(&name, &detail)?;
            steps.steps.push(Step { action, operands: operands.into() });
        }
        Ok(steps)
    }

    /// The slots after steps that need no argument, unless a check fails.
    fn slots<'py>(&self, py: Python<'py>) -> PyResult<Option<Vec<Bound<'py, PyAny>>>> {
        let mut frame = Frame::new(py);
        Ok(frame.matches(self, true)?.then(|| frame.slots.into_vec()))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.constants)
    }
}
