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

use std::cell::RefCell;
use std::fmt;
use std::panic::Location;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::error::{ensure, invalid, over_limit};
use crate::graph::{Condition, Verdict, check_limits};
use crate::{
    Callback, Constraint, DType, Dim, Error, Graph, Input, Literal, NodeId, Op, Opaque, Origin, Output, Relation,
    Result, Shape, Symbol, TensorType,
};

pub use convolution::ConvOptions;
pub use flow::Trip;
pub(crate) use joining::Naming;
pub(crate) use operand::Argument;
pub use operand::Operand;
pub use slice::Slice;

/// The most elements that a host input may have.
const MAX_HOST_VALUES: usize = 1024;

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

#[derive(Default)]
struct State {
    graph: Graph,
    outputs: Vec<NodeId>,
    /// The conditions that are among the constraints, or are proved.
    settled: FxHashSet<Condition>,
    broadcasts: broadcast::Broadcasts,
    regions: region::Regions,
    origin: Option<Origin>,
    /// Whether the next nodes are for the gradient of what is at their origin.
    is_gradient: bool,
    error: Option<Error>,
}

/// A tensor in the function that a [`Builder`] is building.
#[derive(Clone, Copy)]
pub struct Value<'b> {
    builder: &'b Builder,
    /// `None` for the result of an op that failed.
    node: Option<NodeId>,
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
        let call = self.apply(Op::Opaque(Box::new(opaque)), operands);
        // A closure would hide the caller's place.
        let mut values = Vec::with_capacity(results.len());
        for position in 0..results.len() {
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

impl State {
    fn push(&mut self, op: Op, operands: &[NodeId], caller: &'static Location<'static>) -> Result<NodeId> {
        let ty = self.graph.infer(&op, operands)?;
        if let (Op::Cast(_) | Op::Bitcast(_) | Op::Broadcast(_) | Op::Reshape(_) | Op::Concat(_), &[operand]) =
            (&op, operands)
            && *self.graph.ty(operand) == ty
        {
            return Ok(operand);
        }
        let mut unproved = Vec::new();
        self.graph.requirements(&op, operands, &ty, &mut |condition, reason| {
            if !self.settled.contains(&condition) && condition.verdict()? != Verdict::Holds {
                unproved.push((condition, reason()));
            }
            Ok(())
        })?;
        self.require(unproved)?;
        self.regions.reserve_those_of(&op);
        let source = self.graph.add_source(self.origin.clone().unwrap_or(Origin::Rust(caller)), self.is_gradient);
        self.graph.push_typed(op, ty, operands, source)
    }

    fn require(&mut self, conditions: Vec<(Condition, String)>) -> Result<()> {
        for (condition, reason) in conditions {
            let verdict = condition.verdict()?;
            ensure!(verdict != Verdict::Fails, "{reason}");
            if self.settled.insert(condition.clone()) && verdict == Verdict::Open {
                let Condition { left, relation, right } = condition;
                let reason = match &self.origin {
                    Some(Origin::Node(node)) => format!("node '{node}': {reason}"),
                    _ => reason,
                };
                self.graph.signature_mut().constraints.push(Constraint { left, relation, right, reason });
            }
        }
        Ok(())
    }

    /// Gives a host input the symbols that `name` makes from its name and length, unless it has some.
    fn bind_host_values(&mut self, node: NodeId, name: impl FnOnce(&str, usize) -> Vec<Symbol>) -> Result<Vec<Dim>> {
        let Op::Input(position) = *self.graph.op(node) else {
            return Err(invalid!("only an input can give sizes, not the result of {}", self.graph.op(node).name()));
        };
        let input = &mut self.graph.signature_mut().inputs[position];
        let count = match input.ty.static_shape() {
            Some(shape) if input.ty.dtype.is_integer() => shape.iter().product(),
            _ => {
                return Err(invalid!(
                    "`{}` is {}, but only integers of a static shape can give sizes",
                    input.name,
                    input.ty
                ));
            }
        };
        if count > MAX_HOST_VALUES {
            return Err(over_limit!("`{}` is over the limit of {MAX_HOST_VALUES} values in a host input", input.name));
        }
        if input.host_values.is_empty() {
            input.host_values = name(&input.name, count);
        }
        Ok(input.host_values.iter().cloned().map(Dim::from).collect())
    }
}

impl<'b> Value<'b> {
    /// The builder that it belongs to.
    pub fn builder(self) -> &'b Builder {
        self.builder
    }

    /// Its node while the graph is being built. `None` for the result of an op that failed.
    pub fn node(self) -> Option<NodeId> {
        self.node
    }

    /// Its type. The result of an op that failed claims to be a 0-d f32.
    pub fn ty(self) -> TensorType {
        self.inspect(TensorType::clone)
    }

    /// The type of its elements.
    pub fn dtype(self) -> DType {
        self.inspect(|ty| ty.dtype)
    }

    /// The size of each axis.
    pub fn shape(self) -> Shape {
        self.inspect(|ty| ty.shape.clone())
    }

    /// The number of axes.
    pub fn rank(self) -> usize {
        self.inspect(TensorType::rank)
    }

    /// Its elements, if it is a constant or a scalar. Nothing is folded.
    pub fn as_constant(self) -> Option<Literal> {
        let graph = &self.builder.state.borrow().graph;
        match *graph.op(self.node?) {
            Op::Scalar(dtype, bits) => Some(Literal::from_bits(dtype, bits)),
            Op::Constant(position) => Some(graph.constant(position).clone()),
            _ => None,
        }
    }

    /// Its node so far, that node's op and its operands, for a front end that looks behind a value.
    /// `None` for the result of an op that failed.
    #[doc(hidden)]
    pub fn definition(self) -> Option<(NodeId, Op, Vec<Value<'b>>)> {
        let (node, graph) = (self.node?, &self.builder.state.borrow().graph);
        let operands = graph.operands(node).iter().map(|&operand| Value { node: Some(operand), ..self });
        Some((node, graph.op(node).clone(), operands.collect()))
    }

    /// The elements of an integer input of static shape, as sizes. This makes it a
    /// [host input](Input::host_values), which a call reads before it runs anything.
    #[track_caller]
    pub fn host_values(self) -> Vec<Dim> {
        self.bind_host_values(|name, count| (0..count).map(|at| Symbol::value(&format!("{name}[{at}]"))).collect())
    }

    #[track_caller]
    pub(crate) fn bind_host_values(self, name: impl FnOnce(&str, usize) -> Vec<Symbol>) -> Vec<Dim> {
        let builder = self.builder;
        let values = builder.node_of(self).and_then(|node| builder.state.borrow_mut().bind_host_values(node, name));
        builder.check(values).unwrap_or_default()
    }

    /// Gives it a name for dumps, unless it has one.
    pub fn named(self, name: &str) -> Value<'b> {
        if let Some(node) = self.node {
            self.builder.state.borrow_mut().graph.source_mut(node).name.get_or_insert_with(|| name.into());
        }
        self
    }

    fn inspect<T>(self, read: impl FnOnce(&TensorType) -> T) -> T {
        match self.node {
            Some(node) => read(self.builder.state.borrow().graph.ty(node)),
            None => read(&TensorType { dtype: DType::F32, shape: Shape::new() }),
        }
    }

    /// Applies an op of one operand, or keeps the error from making it.
    #[track_caller]
    fn then(self, op: Result<Op>) -> Value<'b> {
        match op {
            Ok(op) => self.builder.apply(op, &[self]),
            Err(error) => self.builder.fail(error),
        }
    }
}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.node {
            Some(node) => write!(f, "{node:?}: {}", self.ty()),
            None => f.write_str("<failed>"),
        }
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("name", &self.state.borrow().graph.signature().name).finish_non_exhaustive()
    }
}
