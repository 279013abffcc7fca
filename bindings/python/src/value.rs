//! A tensor in a graph that is being built, with the ops of the Rust `Value`.

use fuselift::ir::{self, BinaryOp, CompareOp, NodeId, ReduceOp, Slice, UnaryOp};
use fuselift::{DType, Error, ErrorKind, Result};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::builder::{Builder, Open, Operand, build};
use crate::dim::{Size, shape_tuple};
use crate::dtypes::Named;

#[pyclass(frozen, module = "fuselift._native")]
pub struct Value {
    #[pyo3(get)]
    pub builder: Py<Builder>,
    pub node: NodeId,
}

impl Value {
    /// Adds the ops that make another value from this one.
    pub fn then(&self, work: impl for<'b> FnOnce(ir::Value<'b>, Open<'b>) -> Result<ir::Value<'b>>) -> PyResult<Value> {
        Python::attach(|py| build(self.builder.bind(py), |open| work(open.get(self)?, open)))
    }

    fn inspect<T>(&self, read: impl FnOnce(ir::Value) -> T) -> PyResult<T> {
        self.builder.get().with(|open| open.get(self).map(read))
    }
}

fn unknown(name: &str) -> Error {
    Error::new(ErrorKind::InvalidInput, format!("there is no such op as {name:?}"))
}

#[pymethods]
impl Value {
    #[getter]
    fn dtype(&self) -> PyResult<&'static str> {
        self.inspect(|x| x.dtype().name())
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        shape_tuple(py, &self.inspect(|x| x.shape())?)
    }

    #[getter]
    fn rank(&self) -> PyResult<usize> {
        self.inspect(|x| x.rank())
    }

    /// Equal for two values of one builder only if they are the same node.
    #[getter]
    fn id(&self) -> usize {
        self.node.index()
    }

    fn host_values(&self) -> PyResult<Vec<Size>> {
        Ok(self.inspect(|x| x.host_values())?.into_iter().map(Size).collect())
    }

    fn named(&self, name: &str) -> PyResult<Value> {
        self.then(|x, _| Ok(x.named(name)))
    }

    /// A function of one operand, basic or composite, by its name in the text form.
    fn unary(&self, name: &str) -> PyResult<Value> {
        self.then(|x, _| {
            Ok(match name {
                "relu" => x.relu(),
                "gelu" => x.gelu(),
                "gelu_tanh" => x.gelu_tanh(),
                "silu" => x.silu(),
                "softplus" => x.softplus(),
                "stop_gradient" => x.stop_gradient(),
                _ => x.unary(UnaryOp::from_name(name).ok_or_else(|| unknown(name))?),
            })
        })
    }

    /// A function or a comparison of two operands, by its name in the text form.
    fn binary(&self, name: &str, other: Operand) -> PyResult<Value> {
        self.then(|x, open| {
            Ok(match (name, &other) {
                ("pow", &Operand::Signed(exponent)) => x.pow(exponent),
                ("pow", &Operand::Float(exponent)) => x.pow(exponent),
                ("leaky_relu", _) => x.leaky_relu(open.operand(x.dtype(), &other)?),
                ("logaddexp", _) => x.logaddexp(open.operand(x.dtype(), &other)?),
                _ => match (BinaryOp::from_name(name), CompareOp::from_name(name)) {
                    (Some(op), _) => x.binary(op, open.operand(x.dtype(), &other)?),
                    (_, Some(op)) => x.compare(op, open.operand(x.dtype(), &other)?),
                    _ => return Err(unknown(name)),
                },
            })
        })
    }

    fn select(&self, if_true: Operand, if_false: Operand) -> PyResult<Value> {
        self.then(|x, open| {
            let dtype = match (&if_true, &if_false) {
                (Operand::Value(value), _) | (_, Operand::Value(value)) => open.get(value.get())?.dtype(),
                (Operand::Float(_), _) | (_, Operand::Float(_)) => DType::F32,
                (Operand::Bool(_), _) => DType::Bool,
                _ => DType::I64,
            };
            Ok(x.select(open.operand(dtype, &if_true)?, open.operand(dtype, &if_false)?))
        })
    }

    fn cast(&self, dtype: Named) -> PyResult<Value> {
        self.then(|x, _| Ok(x.cast(dtype.0)))
    }

    fn bitcast(&self, dtype: Named) -> PyResult<Value> {
        self.then(|x, _| Ok(x.bitcast(dtype.0)))
    }

    /// A reduction by its name in the text form, or `logsumexp`.
    fn reduce(&self, name: &str, axes: Vec<i64>, keepdims: bool) -> PyResult<Value> {
        self.then(|x, _| match name {
            "logsumexp" => Ok(x.logsumexp(&axes, keepdims)),
            _ => Ok(x.reduce(ReduceOp::from_name(name).ok_or_else(|| unknown(name))?, &axes, keepdims)),
        })
    }

    fn softmax(&self, axes: Vec<i64>) -> PyResult<Value> {
        self.then(|x, _| Ok(x.softmax(&axes)))
    }

    fn log_softmax(&self, axes: Vec<i64>) -> PyResult<Value> {
        self.then(|x, _| Ok(x.log_softmax(&axes)))
    }

    fn matmul(&self, other: &Value) -> PyResult<Value> {
        self.then(|x, open| Ok(x.matmul(open.get(other)?)))
    }

    fn contract(&self, other: &Value, axes: Vec<i64>, keepdims: bool) -> PyResult<Value> {
        self.then(|x, open| Ok(x.contract(open.get(other)?, &axes, keepdims)))
    }

    fn window(&self, axis: i64, size: Size, step: Size, dilation: Size) -> PyResult<Value> {
        self.then(|x, _| Ok(x.window(axis, size, step, dilation)))
    }

    fn broadcast_to(&self, shape: Vec<Size>) -> PyResult<Value> {
        self.then(|x, _| Ok(x.broadcast_to(shape)))
    }

    fn transpose(&self, permutation: Vec<i64>) -> PyResult<Value> {
        self.then(|x, _| Ok(x.transpose(&permutation)))
    }

    fn reshape(&self, shape: Vec<Size>) -> PyResult<Value> {
        self.then(|x, _| Ok(x.reshape(shape)))
    }

    fn squeeze(&self, axes: Vec<i64>) -> PyResult<Value> {
        self.then(|x, _| Ok(x.squeeze(&axes)))
    }

    fn expand_dims(&self, axes: Vec<i64>) -> PyResult<Value> {
        self.then(|x, _| Ok(x.expand_dims(&axes)))
    }

    fn pad(&self, amounts: Vec<(Size, Size)>, fill: Operand) -> PyResult<Value> {
        self.then(|x, open| Ok(x.pad(amounts, open.operand(x.dtype(), &fill)?)))
    }

    fn gather(&self, indices: &Value, axis: i64) -> PyResult<Value> {
        self.then(|x, open| Ok(x.gather(open.get(indices)?, axis)))
    }

    /// `combine` is the name of the op that joins an update with what is there. Without it, updates replace.
    fn scatter(&self, indices: &Value, updates: &Value, axis: i64, combine: Option<&str>) -> PyResult<Value> {
        self.then(|x, open| {
            let combine = combine.map(|name| BinaryOp::from_name(name).ok_or_else(|| unknown(name))).transpose()?;
            Ok(x.scatter(open.get(indices)?, open.get(updates)?, axis, combine))
        })
    }

    fn cumulative(&self, name: &str, axis: i64) -> PyResult<Value> {
        self.then(|x, _| Ok(x.cumulative(BinaryOp::from_name(name).ok_or_else(|| unknown(name))?, axis, false, false)))
    }

    fn sort(&self, axis: i64) -> PyResult<Value> {
        self.then(|x, _| Ok(x.sort(axis, false)))
    }

    fn argsort(&self, axis: i64) -> PyResult<Value> {
        self.then(|x, _| Ok(x.argsort(axis, false)))
    }

    fn flat_nonzero(&self) -> PyResult<Value> {
        self.then(|x, _| Ok(x.flat_nonzero()))
    }

    /// Python's `start:stop:step` on one axis.
    #[pyo3(signature = (axis, start, stop, step = Size(ir::Dim::ONE)))]
    fn slice_axis(&self, axis: i64, start: Option<Size>, stop: Option<Size>, step: Size) -> PyResult<Value> {
        let slice = Slice::new(start.map(Into::into), stop.map(Into::into)).step_by(step);
        self.then(|x, _| Ok(x.slice_axis(axis, slice)))
    }

    /// For each axis, the first position, the step and the count. Nothing is clamped.
    fn slice_exactly(&self, axes: Vec<(Size, Size, Size)>) -> PyResult<Value> {
        let axes =
            axes.into_iter().map(|(start, step, count)| ir::SliceAxis { start: start.0, step: step.0, count: count.0 });
        self.then(|x, open| Ok(open.builder.apply(ir::Op::Slice(axes.collect()), &[x])))
    }

    fn index_axis(&self, axis: i64, index: Size) -> PyResult<Value> {
        self.then(|x, _| Ok(x.index_axis(axis, index)))
    }

    fn __add__(&self, other: Operand) -> PyResult<Value> {
        self.binary("add", other)
    }

    fn __radd__(&self, other: Operand) -> PyResult<Value> {
        self.binary("add", other)
    }

    fn __sub__(&self, other: Operand) -> PyResult<Value> {
        self.binary("sub", other)
    }

    fn __rsub__(&self, other: Operand) -> PyResult<Value> {
        self.then(|x, open| Ok(open.operand(x.dtype(), &other)? - x))
    }

    fn __mul__(&self, other: Operand) -> PyResult<Value> {
        self.binary("mul", other)
    }

    fn __rmul__(&self, other: Operand) -> PyResult<Value> {
        self.binary("mul", other)
    }

    fn __truediv__(&self, other: Operand) -> PyResult<Value> {
        self.binary("div", other)
    }

    fn __rtruediv__(&self, other: Operand) -> PyResult<Value> {
        self.then(|x, open| Ok(open.operand(x.dtype(), &other)? / x))
    }

    fn __and__(&self, other: Operand) -> PyResult<Value> {
        self.binary("and", other)
    }

    fn __or__(&self, other: Operand) -> PyResult<Value> {
        self.binary("or", other)
    }

    fn __xor__(&self, other: Operand) -> PyResult<Value> {
        self.binary("xor", other)
    }

    fn __neg__(&self) -> PyResult<Value> {
        self.unary("neg")
    }

    fn __invert__(&self) -> PyResult<Value> {
        self.unary("not")
    }

    fn __repr__(&self) -> String {
        self.inspect(|x| format!("{x:?}")).unwrap_or_else(|_| format!("{:?}", self.node))
    }
}
