//! Takes the steps of one call.

use fuselift::ir::Dim;
use fuselift::{DType, View};
use numpy::PyArrayDescr;
use numpy::npyffi::{self, NpyTypes, PY_ARRAY_API};
use pyo3::exceptions::{PyException, PyIndexError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use smallvec::SmallVec;

use super::steps::{Action, Check, Extent, Operand, Step, Steps};
use crate::arrays::Array;
use crate::dtypes;
use crate::error::exception;

pub struct Frame<'py> {
    py: Python<'py>,
    pub slots: SmallVec<[Bound<'py, PyAny>; 24]>,
    pub inputs: SmallVec<[Input<'py>; 6]>,
    symbols: SmallVec<[i64; 8]>,
}

pub enum Input<'py> {
    Array(Array<'py>),
    Number(DType, [u8; 8]),
}

impl<'py> Input<'py> {
    #[inline]
    pub fn view(&self) -> PyResult<View<'_>> {
        match self {
            Input::Array(array) => array.view(),
            Input::Number(dtype, bytes) => View::from_bytes(*dtype, bytes, &[], &[], 0).map_err(exception),
        }
    }

    pub fn as_array(&self) -> Option<&Array<'py>> {
        if let Input::Array(array) = self { Some(array) } else { None }
    }
}

impl<'py> Frame<'py> {
    #[inline]
    pub fn new(py: Python<'py>) -> Frame<'py> {
        Frame { py, slots: SmallVec::new(), inputs: SmallVec::new(), symbols: SmallVec::new() }
    }

    /// Whether every step succeeds. An exception counts as a failed check: tracing again raises it where it belongs.
    #[inline]
    pub fn matches(&mut self, steps: &Steps, is_checked: bool) -> PyResult<bool> {
        match self.take_all(steps, is_checked) {
            Err(error) if is_checked && error.is_instance_of::<PyException>(self.py) => Ok(false),
            outcome => outcome,
        }
    }

    /// The position of the first step that fails.
    pub fn first_failure(&mut self, steps: &Steps) -> Option<usize> {
        steps.steps.iter().position(|step| !matches!(self.take(steps, step), Ok(true)))
    }

    pub fn take_all(&mut self, steps: &Steps, is_checked: bool) -> PyResult<bool> {
        for step in &steps.steps {
            if (is_checked || !matches!(step.action, Action::Check(_))) && !self.take(steps, step)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    #[inline]
    pub fn get<'a>(&'a self, steps: &'a Steps, operand: Operand) -> PyResult<Borrowed<'a, 'py, PyAny>> {
        match usize::try_from(operand) {
            Ok(slot) => self.slots.get(slot).map(Bound::as_borrowed).ok_or_else(|| PyIndexError::new_err(slot)),
            Err(_) => steps.constants.bind(self.py).get_borrowed_item(!operand as usize),
        }
    }

    #[inline]
    fn take(&mut self, steps: &Steps, step: &Step) -> PyResult<bool> {
        let py = self.py;
        let operand = |position: usize| self.get(steps, step.operands.get(position).copied().unwrap_or(isize::MAX));
        let tuple_from = |first: usize| {
            let items: PyResult<SmallVec<[_; 4]>> = (first..step.operands.len()).map(operand).collect();
            PyTuple::new(py, items?)
        };
        let result = match &step.action {
            Action::Check(check) => return self.check(steps, check, operand),
            Action::Item => operand(0)?.get_item(operand(1)?)?,
            Action::Attribute => operand(0)?.getattr(operand(1)?.cast::<PyString>()?)?,
            Action::Call => operand(0)?.call1(tuple_from(1)?)?,
            Action::Tuple => tuple_from(0)?.into_any(),
            Action::Size(size) => match self.evaluate(steps, size) {
                Some(number) => PyInt::new(py, number).into_any(),
                None => return Ok(false),
            },
            Action::Unpack(length) => {
                let (sequence, before) = (operand(0)?.to_owned(), self.slots.len());
                match sequence.cast::<PyTuple>() {
                    Ok(tuple) => self.slots.extend(tuple),
                    Err(_) => self.slots.extend(sequence.cast::<PyList>()?),
                }
                return Ok(self.slots.len() == before + length);
            }
            Action::Entries => {
                let Ok(dict) = operand(0)?.cast::<PyDict>() else { return Ok(false) };
                if dict.len() != step.operands.len() - 1 {
                    return Ok(false);
                }
                // Comparing keys may run Python code, which must not happen while the dict is walked.
                let entries: SmallVec<[_; 8]> = dict.iter().collect();
                for ((key, value), &wanted) in entries.into_iter().zip(&step.operands[1..]) {
                    if !are_equal(&key, &*self.get(steps, wanted)?)? {
                        return Ok(false);
                    }
                    self.slots.push(value);
                }
                return Ok(true);
            }
            Action::Array(dtype, extents) => {
                let array = Array::borrow(&*operand(0)?)?;
                let fits = array.dtype == *dtype && self.bind(&array.shape, extents);
                self.inputs.push(Input::Array(array));
                return Ok(fits);
            }
            Action::Number(dtype, symbol) => {
                let Some(bytes) = number_bytes(&*operand(0)?, *dtype)? else { return Ok(false) };
                self.symbols.extend(symbol.map(|_| i64::from_ne_bytes(bytes)));
                self.inputs.push(Input::Number(*dtype, bytes));
                return Ok(true);
            }
        };
        self.slots.push(result);
        Ok(true)
    }

    #[inline]
    fn check<'a>(
        &self,
        steps: &Steps,
        check: &Check,
        operand: impl Fn(usize) -> PyResult<Borrowed<'a, 'py, PyAny>>,
    ) -> PyResult<bool> {
        Ok(match check {
            Check::Is => operand(0)?.is(operand(1)?),
            Check::Equal => are_equal(&*operand(0)?, &*operand(1)?)?,
            Check::Type => operand(0)?.get_type_ptr().cast() == operand(1)?.as_ptr(),
            Check::Lacks => !operand(0)?.contains(operand(1)?)?,
            Check::Zero(size) => self.evaluate(steps, size) == Some(0),
            Check::NonZero(size) => self.evaluate(steps, size).is_some_and(|value| value != 0),
            Check::NonNegative(size) => self.evaluate(steps, size).is_some_and(|value| value >= 0),
            Check::RowMajor => self.inputs.iter().filter_map(Input::as_array).all(is_row_major),
        })
    }

    #[inline]
    fn bind(&mut self, shape: &[usize], extents: &[Extent]) -> bool {
        let fits = |(&size, extent): (&usize, &Extent)| match *extent {
            Extent::Fixed(wanted) => size == wanted,
            Extent::Symbol(position) => self.symbols.get(position) == Some(&(size as i64)),
            Extent::Binds => {
                self.symbols.push(size as i64);
                size >= 2
            }
        };
        shape.len() == extents.len() && shape.iter().zip(extents).all(fits)
    }

    fn evaluate(&self, steps: &Steps, size: &Dim) -> Option<i64> {
        size.evaluate(&|symbol| self.symbols.get(steps.symbols.iter().position(|known| known == symbol)?).copied())
    }
}

fn are_equal(a: &Bound<'_, PyAny>, b: &Bound<'_, PyAny>) -> PyResult<bool> {
    if a.is(b) || a.get_type_ptr() != b.get_type_ptr() {
        return Ok(a.is(b));
    }
    match (a.cast::<PyFloat>(), b.cast::<PyFloat>()) {
        (Ok(a), Ok(b)) => Ok(a.value().to_bits() == b.value().to_bits()),
        _ => a.eq(b),
    }
}

fn is_row_major(array: &Array) -> bool {
    let mut dense = 1;
    array.shape.iter().zip(&array.strides).rev().all(|(&size, &stride)| {
        let fits = size == 1 || stride == dense;
        dense *= size as isize;
        fits
    }) || array.shape.contains(&0)
}

/// The bytes of a `float` as f64, of an `int` as i64, or of a NumPy scalar, if it has this dtype.
#[inline]
fn number_bytes(number: &Bound<'_, PyAny>, dtype: DType) -> PyResult<Option<[u8; 8]>> {
    let py = number.py();
    if let Ok(float) = number.cast::<PyFloat>() {
        return Ok((dtype == DType::F64).then(|| float.value().to_ne_bytes()));
    }
    if number.is_exact_instance_of::<PyInt>() {
        return Ok(number.extract().ok().filter(|_| dtype == DType::I64).map(i64::to_ne_bytes));
    }
    // SAFETY: the object is read as a NumPy scalar only if it is one, and then its dtype has at most 8 bytes.
    unsafe {
        let generic = npyffi::get_type_object(py, NpyTypes::PyGenericArrType_Type);
        if pyo3::ffi::PyObject_TypeCheck(number.as_ptr(), generic) == 0 {
            return Ok(None);
        }
        let descriptor = PY_ARRAY_API.PyArray_DescrFromScalar(py, number.as_ptr());
        let descriptor = Bound::from_owned_ptr_or_err(py, descriptor.cast())?.cast_into_unchecked::<PyArrayDescr>();
        if dtypes::from_descriptor(&descriptor)? != dtype {
            return Ok(None);
        }
        let mut word = 0_u64;
        PY_ARRAY_API.PyArray_ScalarAsCtype(py, number.as_ptr(), (&raw mut word).cast());
        Ok(Some(word.to_ne_bytes()))
    }
}
