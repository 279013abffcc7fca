//! Building a graph from Rust. The other front ends go through here too.

mod broadcast;
mod composite;
mod convolution;
mod elementwise;
mod flow;
mod indexing;
mod joining;
mod operand;
mod ordered;
mod product;
mod reduce;
mod region;
mod resume;
mod slice;
mod state;
mod value;

use std::cell::RefCell;
use std::fmt;
use std::panic::Location;

use smallvec::SmallVec;

use crate::error::{ensure, invalid};
use crate::graph::{Condition, check_limits};
use crate::{
    Callback, DType, Dim, Error, Graph, Input, Literal, NodeId, Op, Opaque, Origin, Output, Relation, Result,
    TensorType,
};

pub use convolution::ConvOptions;
pub use flow::Trip;
pub(crate) use joining::Naming;
pub(crate) use operand::Argument;
pub use operand::Operand;
pub use slice::Slice;
use state::State;
pub use value::Value;

/// Builds one function.
///
/// Ops do not return a `Result`, because operators cannot. The builder keeps the first error, with
/// the place of the call that caused it, and [`finish`](Self::finish) returns it.
///
/// ```
/// use fuselift_ir::{Builder, DType, shape};
///
/// let builder = Builder::new("bias_gelu");
/// let x = builder.input("x", DType::F32, shape!["n", 3072]);
/// let h = x + builder.input("bias", DType::F32, [3072]);
/// builder.output("y", 0.5 * h * (1.0 + (h / 2f64.sqrt()).erf()));
/// let graph = builder.finish()?;
/// assert_eq!(graph.signature().outputs[0].ty.to_string(), "f32[n, 3072]");
/// # Ok::<(), fuselift_ir::Error>(())
/// ```
pub struct Builder {
    state: RefCell<State>,
}

/// A shape from a mix of numbers, names and [`Dim`]s: `shape!["n", 3072]`.
#[macro_export]
macro_rules! shape {
    ($($size:expr),* $(,)?) => {{
        let sizes: [$crate::Dim; _] = [$($crate::Dim::from($size)),*];
        sizes
    }};
}

impl Builder {
    /// Starts a function with this name.
    pub fn new(name: &str) -> Builder {
        let mut state = State::default();
        state.graph.signature_mut().name = name.into();
        Builder { state: RefCell::new(state) }
    }

    /// Adds the next input. An axis whose size is a bare symbol binds that symbol.
    #[track_caller]
    pub fn input(&self, name: &str, dtype: DType, shape: impl IntoIterator<Item = impl Into<Dim>>) -> Value<'_> {
        let ty = TensorType::new(dtype, shape);
        if let Err(error) = check_limits(&ty) {
            return self.fail(error.context(format_args!("input `{name}`")));
        }
        let position = {
            let mut state = self.state.borrow_mut();
            let inputs = &mut state.graph.signature_mut().inputs;
            inputs.push(Input { name: name.into(), ty, host_values: Vec::new() });
            inputs.len() - 1
        };
        self.apply(Op::Input(position), &[]).named(name)
    }

    /// Adds the next output.
    #[track_caller]
    pub fn output(&self, name: &str, value: Value<'_>) {
        let Some(node) = self.check(self.node_of(value)) else { return };
        let mut state = self.state.borrow_mut();
        let ty = state.graph.ty(node).clone();
        state.graph.signature_mut().outputs.push(Output { name: name.into(), ty });
        state.outputs.push(node);
    }

    /// The graph, or the first error.
    pub fn finish(self) -> Result<Graph> {
        self.finish_in_order()?.with_inputs_first()
    }

    /// As [`finish`](Self::finish), with every node keeping its id if no subgraph was built.
    pub(crate) fn finish_in_order(self) -> Result<Graph> {
        self.take_error()?;
        // An output may have been added while its arm or body was still open.
        self.state.borrow().outputs.iter().try_for_each(|&output| self.node_of(self.value(output)).map(drop))?;
        let mut state = self.state.into_inner();
        state.graph.set_outputs(std::mem::take(&mut state.outputs));
        let graph = state.into_open_nodes()?;
        graph.verify_structure()?;
        Ok(graph)
    }

    /// A constant tensor.
    #[track_caller]
    pub fn constant(&self, literal: Literal) -> Value<'_> {
        let op = match literal.shape() {
            [] => Op::Scalar(literal.dtype(), literal.bits_at(0)),
            _ => Op::Constant(self.state.borrow_mut().graph.add_constant(literal)),
        };
        self.apply(op, &[])
    }

    /// A number as a 0-d constant of this dtype, which it must fit. A [`Value`] is passed through.
    #[track_caller]
    pub fn scalar<'b>(&'b self, dtype: DType, number: impl Operand<'b>) -> Value<'b> {
        match number.into_argument() {
            Argument::Value(value) => value,
            Argument::Number(number) => match number.fit(dtype) {
                Ok(bits) => self.apply(Op::Scalar(dtype, bits), &[]),
                Err(error) => self.fail(error),
            },
        }
    }

    /// A size as a 0-d i64.
    #[track_caller]
    pub fn size(&self, size: impl Into<Dim>) -> Value<'_> {
        let size = size.into();
        match size.as_constant() {
            Some(number) => self.scalar(DType::I64, number),
            None => self.apply(Op::Size(size), &[]),
        }
    }

    /// The i64 vector 0, 1, 2, … of this length.
    #[track_caller]
    pub fn iota(&self, length: impl Into<Dim>) -> Value<'_> {
        self.apply(Op::Iota(length.into()), &[])
    }

    /// The results, of these types, of an op that the host computes.
    ///
    /// Nothing is fused across it, folded or merged: each call of the function runs the callback
    /// once, unless no output depends on it.
    ///
    /// ```
    /// use fuselift_ir::{Builder, Callback, DType, Literal, interpret, shape};
    ///
    /// let sort = Callback::new("sort", |operands, results| {
    ///     let sorted = results[0].as_mut_slice::<i32>()?;
    ///     sorted.copy_from_slice(operands[0].as_slice()?);
    ///     sorted.sort();
    ///     Ok(())
    /// });
    /// let builder = Builder::new("sorted_squares");
    /// let x = builder.input("x", DType::I32, shape!["n"]);
    /// builder.output("y", builder.opaque(&sort, &[x * x], &[x.ty()])[0]);
    /// let outputs = interpret(&builder.finish()?, &[Literal::from_slice(&[-3, 1, 2], &[3])?])?;
    /// assert_eq!(outputs[0].to_vec::<i32>()?, [1, 4, 9]);
    /// # Ok::<(), fuselift_ir::Error>(())
    /// ```
    #[track_caller]
    pub fn opaque(&self, callback: &Callback, operands: &[Value<'_>], results: &[TensorType]) -> Vec<Value<'_>> {
        let opaque = Opaque { callback: callback.clone(), results: results.to_vec() };
        self.results_of(self.apply(Op::Opaque(Box::new(opaque)), operands), results.len())
    }

    #[track_caller]
    fn results_of(&self, call: Value<'_>, count: usize) -> Vec<Value<'_>> {
        // A closure would hide the caller's place.
        let mut values = Vec::with_capacity(count);
        for position in 0..count {
            values.push(self.apply(Op::Result(position), &[call]));
        }
        values
    }

    /// Makes every call check a relation between two sizes, unless it can be decided now.
    #[track_caller]
    pub fn require(&self, left: impl Into<Dim>, relation: Relation, right: impl Into<Dim>, reason: &str) {
        let condition = Condition { left: left.into(), relation, right: right.into() };
        let outcome = self.state.borrow_mut().require(vec![(condition, reason.into())]);
        self.check(outcome);
    }

    /// Adds one basic op, with the constraints that it needs. Nothing is broadcast, and a
    /// conversion to the operand's own type gives the operand.
    #[track_caller]
    #[doc(hidden)]
    pub fn apply(&self, op: Op, operands: &[Value<'_>]) -> Value<'_> {
        let caller = Location::caller();
        let operands: Result<SmallVec<[NodeId; 4]>> = operands.iter().map(|&operand| self.node_of(operand)).collect();
        let node = operands.and_then(|operands| self.state.borrow_mut().push(op, &operands, caller));
        Value { builder: self, node: self.check(node) }
    }

    /// Sets where the nodes from now on come from, in place of the Rust caller. Errors then name
    /// no place: the front end adds its own to what [`take_error`](Self::take_error) returns.
    pub fn set_origin(&self, origin: Origin) {
        self.state.borrow_mut().origin = Some(origin);
    }

    /// Removes the first error, if there is one. Using the result of the op that failed is a new one.
    pub fn take_error(&self) -> Result<()> {
        self.state.borrow_mut().error.take().map_or(Ok(()), Err)
    }

    /// Keeps the error of `result`, if it is the first.
    #[track_caller]
    fn check<T>(&self, result: Result<T>) -> Option<T> {
        let error = match result {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        let mut state = self.state.borrow_mut();
        if state.error.is_none() {
            state.error = Some(if state.origin.is_some() { error } else { error.context(Location::caller()) });
        }
        None
    }

    #[track_caller]
    pub(crate) fn fail(&self, error: Error) -> Value<'_> {
        Value { builder: self, node: self.check(Err(error)) }
    }

    pub(crate) fn node_of(&self, value: Value<'_>) -> Result<NodeId> {
        ensure!(std::ptr::eq(self, value.builder), "a value belongs to another builder");
        let node = value.node.ok_or_else(|| invalid!("a value is the result of an op that failed"))?;
        let state = self.state.borrow();
        let is_hidden =
            state.regions.is_closed(node) && !matches!(state.graph.op(node), Op::Scalar(..) | Op::Constant(_));
        ensure!(!is_hidden, "a value of a branch's arm or a loop's body is used outside it");
        Ok(node)
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("name", &self.state.borrow().graph.signature().name).finish_non_exhaustive()
    }
}
