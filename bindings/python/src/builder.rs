//! The Rust builder for Python's front ends. An op that fails raises at once, and the builder goes on.

use std::sync::{Mutex, PoisonError};

use fuselift::ir::{self, NodeId, Origin, Relation};
use fuselift::{DType, Error, ErrorKind, Result};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat};

use crate::arrays::Array;
use crate::dim::Size;
use crate::dtypes::Named;
use crate::error::{guarded, one_of};
use crate::graph::Graph;
use crate::value::Value;

/// Builds one function. It is empty once finished.
#[pyclass(frozen, module = "fuselift._native")]
pub struct Builder(Mutex<Option<ir::Builder>>);

/// The Rust builder, while ops are added. Nothing may call Python meanwhile.
#[derive(Clone, Copy)]
pub struct Open<'b> {
    pub builder: &'b ir::Builder,
    owner: &'b Builder,
}

/// A value, or a number that takes the dtype of the other operand.
pub enum Operand {
    Value(Py<Value>),
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    Float(f64),
}

impl<'py> FromPyObject<'_, 'py> for Operand {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Operand> {
        if let Ok(value) = object.cast::<Value>() {
            Ok(Operand::Value(value.to_owned().unbind()))
        } else if object.is_instance_of::<PyBool>() {
            object.extract().map(Operand::Bool)
        } else if object.is_instance_of::<PyFloat>() {
            object.extract().map(Operand::Float)
        } else {
            (object.extract().map(Operand::Signed))
                .or_else(|_| object.extract().map(Operand::Unsigned))
                .or_else(|_| object.extract().map(Operand::Float))
        }
    }
}

impl<'b> Open<'b> {
    pub fn get(self, value: &Value) -> Result<ir::Value<'b>> {
        match std::ptr::eq(value.builder.get(), self.owner) {
            true => Ok(self.builder.value(value.node)),
            false => Err(Error::new(ErrorKind::InvalidInput, "a value belongs to another function's graph")),
        }
    }

    pub fn get_all(self, values: &[Py<Value>]) -> Result<Vec<ir::Value<'b>>> {
        values.iter().map(|value| self.get(value.get())).collect()
    }

    /// A number becomes a constant of this dtype, which it must fit.
    pub fn operand(self, dtype: DType, operand: &Operand) -> Result<ir::Value<'b>> {
        Ok(match *operand {
            Operand::Value(ref value) => self.get(value.get())?,
            Operand::Bool(truth) => self.builder.scalar(dtype, truth),
            Operand::Signed(number) => self.builder.scalar(dtype, number),
            Operand::Unsigned(number) => self.builder.scalar(dtype, number),
            Operand::Float(number) => self.builder.scalar(dtype, number),
        })
    }
}

impl Builder {
    /// Runs `work` on the Rust builder, and raises the first error of an op.
    pub fn with<T>(&self, work: impl FnOnce(Open) -> Result<T>) -> PyResult<T> {
        guarded(|| {
            let builder = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            let builder = builder.as_ref().ok_or_else(finished)?;
            let result = work(Open { builder, owner: self });
            builder.take_error().and(result)
        })
    }
}

/// Adds the ops that make one value.
pub fn build(builder: &Bound<'_, Builder>, work: impl FnOnce(Open) -> Result<ir::Value>) -> PyResult<Value> {
    let node = builder.get().with(|open| node_of(work(open)?))?;
    Ok(Value { builder: builder.clone().unbind(), node })
}

/// Adds the ops that make several values.
pub fn build_all(
    builder: &Bound<'_, Builder>,
    work: impl FnOnce(Open) -> Result<Vec<ir::Value>>,
) -> PyResult<Vec<Value>> {
    let nodes: Vec<NodeId> = builder.get().with(|open| work(open)?.into_iter().map(node_of).collect())?;
    Ok(nodes.into_iter().map(|node| Value { builder: builder.clone().unbind(), node }).collect())
}

fn node_of(value: ir::Value) -> Result<NodeId> {
    value.node().ok_or_else(|| Error::new(ErrorKind::Internal, "an op failed without an error"))
}

fn finished() -> Error {
    Error::new(ErrorKind::InvalidInput, "a value is used after its function was traced")
}

#[pymethods]
impl Builder {
    #[new]
    fn new(name: &str) -> Builder {
        let builder = ir::Builder::new(name);
        builder.set_origin(Origin::Node(name.into()));
        Builder(Mutex::new(Some(builder)))
    }

    /// Says which line the next ops come from.
    fn set_line(&self, file: &str, line: u32) -> PyResult<()> {
        self.with(|open| {
            open.builder.set_origin(Origin::Line { file: file.into(), line });
            Ok(())
        })
    }

    /// Says which node of another graph the next ops come from.
    fn set_node(&self, name: &str) -> PyResult<()> {
        self.with(|open| {
            open.builder.set_origin(Origin::Node(name.into()));
            Ok(())
        })
    }

    fn input(this: &Bound<'_, Self>, name: &str, dtype: Named, shape: Vec<Size>) -> PyResult<Value> {
        build(this, |open| Ok(open.builder.input(name, dtype.0, shape)))
    }

    fn output(&self, name: &str, value: &Value) -> PyResult<()> {
        self.with(|open| open.get(value).map(|value| open.builder.output(name, value)))
    }

    fn finish(&self) -> PyResult<Graph> {
        let builder = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        guarded(|| builder.ok_or_else(finished)?.finish()).map(Graph)
    }

    /// A copy of an array.
    fn constant(this: &Bound<'_, Self>, array: &Bound<'_, PyAny>) -> PyResult<Value> {
        let array = Array::borrow(array)?;
        let view = array.view()?;
        build(this, |open| Ok(open.builder.constant(view.to_literal()?)))
    }

    fn scalar(this: &Bound<'_, Self>, dtype: Named, number: Operand) -> PyResult<Value> {
        build(this, |open| open.operand(dtype.0, &number))
    }

    fn size(this: &Bound<'_, Self>, size: Size) -> PyResult<Value> {
        build(this, |open| Ok(open.builder.size(size)))
    }

    fn iota(this: &Bound<'_, Self>, length: Size) -> PyResult<Value> {
        build(this, |open| Ok(open.builder.iota(length)))
    }

    fn concat(this: &Bound<'_, Self>, parts: Vec<Py<Value>>, axis: i64) -> PyResult<Value> {
        build(this, |open| Ok(open.builder.concat(&open.get_all(&parts)?, axis)))
    }

    fn require(&self, left: Size, relation: &str, right: Size, reason: &str) -> PyResult<()> {
        let relation = one_of("relation", relation, [("==", Relation::Equal), ("<=", Relation::AtMost)])?;
        self.with(|open| {
            open.builder.require(left, relation, right, reason);
            Ok(())
        })
    }

    /// The gradient of each variable, given pairs of a value and its cotangent.
    fn gradients(
        this: &Bound<'_, Self>,
        seeds: Vec<(Py<Value>, Py<Value>)>,
        variables: Vec<Py<Value>>,
    ) -> PyResult<Vec<Value>> {
        build_all(this, |open| {
            let seeds = seeds.iter().map(|(value, cotangent)| Ok((open.get(value.get())?, open.get(cotangent.get())?)));
            Ok(open.builder.gradients(&seeds.collect::<Result<Vec<_>>>()?, &open.get_all(&variables)?))
        })
    }
}
