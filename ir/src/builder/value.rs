//! The handle to a tensor, and what it tells. The files beside this one give it its ops.

use std::fmt;

use crate::{Builder, DType, Dim, Literal, NodeId, Op, Result, Shape, Symbol, TensorType};

/// A tensor in the function that a [`Builder`] is building.
#[derive(Clone, Copy)]
pub struct Value<'b> {
    pub(super) builder: &'b Builder,
    /// `None` for the result of an op that failed.
    pub(super) node: Option<NodeId>,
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
    /// [host input](crate::Input::host_values), which a call reads before it runs anything.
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

    /// It then claims to be 0-d, so its shape must not be indexed.
    pub(crate) fn has_failed(self) -> bool {
        self.node.is_none()
    }

    pub(super) fn failed(self) -> Value<'b> {
        Value { node: None, ..self }
    }

    fn inspect<T>(self, read: impl FnOnce(&TensorType) -> T) -> T {
        match self.node {
            Some(node) => read(self.builder.state.borrow().graph.ty(node)),
            None => read(&TensorType { dtype: DType::F32, shape: Shape::new() }),
        }
    }

    /// Applies an op of one operand, or keeps the error from making it.
    #[track_caller]
    pub(super) fn then(self, op: Result<Op>) -> Value<'b> {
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
