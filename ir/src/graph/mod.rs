//! A function as a directed acyclic graph of ops.

mod binders;
mod infer;
mod module;
mod nesting;
mod ordered;
mod proof;
mod requirement;
mod source;
mod verify;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::error::{ensure, over_limit};
use crate::text::unknown;
use crate::{Literal, Op, Output, Result, Signature, TensorType};

pub use binders::Binders;
pub(crate) use infer::{check_dim, check_limits};
pub use module::Module;
pub(crate) use proof::{at_least_zero, is_positive, magnitude, proves_non_negative};
pub(crate) use requirement::{Condition, Verdict};
pub use source::{Origin, Source, SourceId};

/// The most nodes that a graph may have.
pub const MAX_NODES: usize = 1_000_000;

/// A function from tensors to tensors, made by a [`Builder`](crate::Builder).
///
/// Two are equal when their signatures, nodes and constants are, wherever they came from.
#[derive(Clone, Default)]
pub struct Graph {
    /// An edge runs from each operand to its user.
    dag: DiGraph<Node, ()>,
    outputs: Vec<NodeId>,
    signature: Arc<Signature>,
    constants: Vec<Literal>,
    sources: Arc<Vec<Source>>,
    /// The further sources of nodes that a pass has made one of several, in the nodes' order.
    merged: Vec<(NodeId, SourceId)>,
}

#[derive(Clone)]
struct Node {
    op: Op,
    ty: TensorType,
    operands: SmallVec<[NodeId; 4]>,
    source: SourceId,
}

/// A node of one [`Graph`], and the value that it computes.
///
/// Ids are dense, and an operand's is smaller than its user's, so their order is dependency order.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(u32);

impl NodeId {
    /// Its position in the graph, for side tables.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Debug for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.0)
    }
}

impl Graph {
    /// The number of nodes.
    pub fn len(&self) -> usize {
        self.dag.node_count()
    }

    /// Whether it has no node.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Every node, each after its operands.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = NodeId> + ExactSizeIterator + Clone + use<> {
        (0..self.len() as u32).map(NodeId)
    }

    /// What the node computes.
    pub fn op(&self, node: NodeId) -> &Op {
        &self.node(node).op
    }

    /// The type of the node's result.
    pub fn ty(&self, node: NodeId) -> &TensorType {
        &self.node(node).ty
    }

    /// The nodes that it reads, in the op's order.
    pub fn operands(&self, node: NodeId) -> &[NodeId] {
        &self.node(node).operands
    }

    /// The nodes that read it, the last first, once for each use. Being an output is not a use.
    pub fn users(&self, node: NodeId) -> impl Iterator<Item = NodeId> + Clone {
        self.dag.neighbors(NodeIndex::new(node.index())).map(|user| NodeId(user.index() as u32))
    }

    /// The node of each of the signature's outputs. It may be any node, and may repeat.
    pub fn outputs(&self) -> &[NodeId] {
        &self.outputs
    }

    /// The function's name, inputs, outputs and constraints.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// The tensor that [`Op::Constant`] names.
    pub fn constant(&self, position: usize) -> &Literal {
        &self.constants[position]
    }

    /// All the tensors that it holds.
    pub fn constants(&self) -> &[Literal] {
        &self.constants
    }

    /// Where the node came from.
    pub fn source(&self, node: NodeId) -> SourceId {
        self.node(node).source
    }

    /// Its [source](Self::source), and then those of any nodes that simplifying has merged with it.
    #[doc(hidden)]
    pub fn sources(&self, node: NodeId) -> impl Iterator<Item = &Source> + Clone {
        let from_node = &self.merged[self.merged.partition_point(|(merged, _)| *merged < node)..];
        let further = from_node.iter().take_while(move |(merged, _)| *merged == node).map(|(_, source)| *source);
        [self.source(node)].into_iter().chain(further).map(|source| self.describe_source(source))
    }

    /// The same function with the values of these names as its outputs. A name is an output's, or
    /// else one of the [`value_names`](Self::value_names). Those in a branch or a loop cannot be had.
    pub fn select_outputs(&self, names: &[&str]) -> Result<Graph> {
        let own_names = self.value_names();
        let mut nodes: FxHashMap<&str, NodeId> = own_names.iter().map(String::as_str).zip(self.nodes()).collect();
        nodes.extend(self.signature.outputs.iter().map(|output| &*output.name).zip(self.outputs.iter().copied()));
        let node_of =
            |&name: &&str| nodes.get(name).copied().ok_or_else(|| unknown("value", name, nodes.keys().copied()));
        let mut graph = self.clone();
        graph.outputs = names.iter().map(node_of).collect::<Result<_>>()?;
        let output = |(&name, &node): (&&str, _)| Output { name: name.into(), ty: self.ty(node).clone() };
        graph.signature_mut().outputs = names.iter().zip(&graph.outputs).map(output).collect();
        graph.verify_outputs().map(|()| graph)
    }

    /// The entry of the source table.
    pub fn describe_source(&self, source: SourceId) -> &Source {
        &self.sources[source.0 as usize]
    }

    fn node(&self, node: NodeId) -> &Node {
        &self.dag[NodeIndex::new(node.index())]
    }
}

/// For passes, which copy a graph node by node. Nothing here adds a constraint, so only
/// [`verify`](Graph::verify) tells whether a graph of unknown origin is safe to compile.
#[doc(hidden)]
impl Graph {
    /// A graph with the same signature, constants and source table, but no nodes or outputs.
    pub fn without_nodes(&self) -> Graph {
        Graph {
            dag: DiGraph::with_capacity(self.len(), self.dag.edge_count()),
            outputs: Vec::new(),
            signature: self.signature.clone(),
            constants: self.constants.clone(),
            sources: self.sources.clone(),
            merged: Vec::new(),
        }
    }

    /// Appends a node, after inferring and checking its type.
    pub fn push(&mut self, op: Op, operands: &[NodeId], source: SourceId) -> Result<NodeId> {
        let ty = self.infer(&op, operands)?;
        ensure!((source.0 as usize) < self.sources.len(), "{source:?} is not in this graph's table");
        self.push_typed(op, ty, operands, source)
    }

    /// Gives the last node a further source.
    pub fn merge_source(&mut self, source: SourceId) {
        self.merged.extend(self.nodes().next_back().map(|last| (last, source)));
    }

    /// Adds a tensor for [`Op::Constant`] to name.
    pub fn add_constant(&mut self, literal: Literal) -> usize {
        self.constants.push(literal);
        self.constants.len() - 1
    }

    /// The same function with only the outputs at these positions.
    pub fn with_outputs(&self, positions: &[usize]) -> Graph {
        let mut graph = self.clone();
        graph.outputs = positions.iter().map(|&position| self.outputs[position]).collect();
        graph.signature_mut().outputs = positions.iter().map(|&at| self.signature.outputs[at].clone()).collect();
        graph
    }

    /// Sets the node of each of the signature's outputs.
    pub fn set_outputs(&mut self, outputs: Vec<NodeId>) {
        self.outputs = outputs;
    }
}

impl Graph {
    pub(crate) fn push_typed(
        &mut self,
        op: Op,
        ty: TensorType,
        operands: &[NodeId],
        source: SourceId,
    ) -> Result<NodeId> {
        if self.len() == MAX_NODES {
            return Err(over_limit!("the graph is over the limit of {MAX_NODES} nodes"));
        }
        let user = self.dag.add_node(Node { op, ty, operands: SmallVec::from_slice(operands), source });
        for operand in operands {
            self.dag.add_edge(NodeIndex::new(operand.index()), user, ());
        }
        Ok(NodeId(user.index() as u32))
    }

    pub(crate) fn signature_mut(&mut self) -> &mut Signature {
        Arc::make_mut(&mut self.signature)
    }

    pub(crate) fn add_source(&mut self, origin: Origin, is_gradient: bool) -> SourceId {
        Arc::make_mut(&mut self.sources).push(Source { origin, name: None, is_gradient });
        SourceId(self.sources.len() as u32 - 1)
    }

    pub(crate) fn source_mut(&mut self, node: NodeId) -> &mut Source {
        let source = self.source(node);
        &mut Arc::make_mut(&mut self.sources)[source.0 as usize]
    }

    /// The same function with its inputs as its first nodes, where the text form has them.
    pub(crate) fn with_inputs_first(self) -> Result<Graph> {
        let is_input = |node: &NodeId| matches!(self.op(*node), Op::Input(_));
        if self.nodes().take(self.signature.inputs.len()).all(|node| is_input(&node)) {
            return Ok(self);
        }
        self.reordered(self.nodes().filter(is_input).chain(self.nodes().filter(|node| !is_input(node))))
    }

    pub(crate) fn nodes_from(&self, first: usize) -> impl Iterator<Item = NodeId> + use<> {
        (first as u32..self.len() as u32).map(NodeId)
    }

    /// The same function with just these nodes, each of which follows its operands.
    pub(crate) fn reordered(&self, order: impl Iterator<Item = NodeId>) -> Result<Graph> {
        let mut sorted = self.without_nodes();
        let mut moved: Vec<NodeId> = self.nodes().collect();
        for node in order {
            let Node { op, ty, mut operands, source } = self.node(node).clone();
            operands.iter_mut().for_each(|operand| *operand = moved[operand.index()]);
            moved[node.index()] = sorted.push_typed(op, ty, &operands, source)?;
        }
        sorted.outputs = self.outputs.iter().map(|output| moved[output.index()]).collect();
        Ok(sorted)
    }
}

impl PartialEq for Graph {
    fn eq(&self, other: &Graph) -> bool {
        let same_op = |node| match (self.op(node), other.op(node)) {
            (Op::Constant(own), Op::Constant(theirs)) => self.constant(*own) == other.constant(*theirs),
            (own, theirs) => own == theirs,
        };
        self.signature == other.signature
            && self.outputs == other.outputs
            && self.len() == other.len()
            && self.nodes().all(|node| same_op(node) && self.operands(node) == other.operands(node))
    }
}

impl Eq for Graph {}

impl Hash for Graph {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.signature, &self.outputs).hash(state);
        for node in self.nodes() {
            match self.op(node) {
                Op::Constant(position) => self.constant(*position).hash(state),
                op => (op, self.operands(node)).hash(state),
            }
        }
    }
}
