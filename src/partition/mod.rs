//! Splits a framework's own graph into fused subgraphs and the nodes that the framework keeps.
//!
//! Implement [`HostGraph`], call [`partition`], and run the [`Step`]s in order.
//!
//! ```
//! use fuselift::ir::{TensorType, Value};
//! use fuselift::partition::{HostGraph, Scope, Step, partition};
//! use fuselift::{Client, CompileOptions, DType, View};
//!
//! enum Node { Input, Sort(usize), Scale(usize, f32), Add(usize, usize) }
//! struct Tape(Vec<Node>);
//!
//! impl HostGraph for Tape {
//!     fn node_count(&self) -> usize { self.0.len() }
//!     fn is_output(&self, node: usize) -> bool { node + 1 == self.0.len() }
//!     fn ty(&self, _: usize) -> Option<TensorType> { Some(TensorType::new(DType::F32, ["n"])) }
//!
//!     fn operands(&self, node: usize) -> impl IntoIterator<Item = usize> {
//!         match self.0[node] {
//!             Node::Input => vec![],
//!             Node::Sort(x) | Node::Scale(x, _) => vec![x],
//!             Node::Add(a, b) => vec![a, b],
//!         }
//!     }
//!
//!     fn translate<'b>(&self, node: usize, operands: &[Value<'b>], scope: &mut Scope<'b>) -> Option<Value<'b>> {
//!         match self.0[node] {
//!             Node::Scale(_, factor) => Some(operands[0] * scope.scalar(factor)),
//!             Node::Add(..) => Some(operands[0] + operands[1]),
//!             Node::Input | Node::Sort(_) => None,
//!         }
//!     }
//! }
//!
//! let tape = Tape(vec![Node::Input, Node::Sort(0), Node::Scale(1, 10.0), Node::Add(2, 0)]);
//! let steps = partition(&tape, &Client::new(), &CompileOptions::new())?.steps;
//! let [Step::Host(0), Step::Host(1), Step::Fused(fused)] = &steps[..] else { panic!("{steps:?}") };
//! assert_eq!((fused.inputs(), fused.outputs()), (&[1, 0][..], &[3][..]));
//!
//! let outputs = fused.call(&[View::new(&[1.0_f32, 2.0], &[2])?, View::new(&[2.0_f32, 1.0], &[2])?])?;
//! assert_eq!(outputs[0].as_slice::<f32>()?, [12.0, 21.0]);
//! # Ok::<(), fuselift::Error>(())
//! ```

mod cluster;
mod translate;

use fuselift_ir::{Error, Literal, Result, TensorType, Value};
use smallvec::SmallVec;

use crate::runtime::invalid;
use crate::{Client, CompileOptions, LoadedExecutable, Tensor, View};
pub use translate::Scope;
use translate::{Translation, Translator};

/// A framework's graph. Its nodes are numbered from 0, each after its operands, and each has one result.
pub trait HostGraph {
    /// The number of nodes.
    fn node_count(&self) -> usize;

    /// The nodes that it reads. Nothing else orders the steps.
    fn operands(&self, node: usize) -> impl IntoIterator<Item = usize>;

    /// The type of its result, or `None` if that is no tensor that fuselift can hold. Such a node
    /// stays with the host, and so do those that read it.
    ///
    /// Give a name to each size that changes between calls, and one executable serves them all.
    fn ty(&self, node: usize) -> Option<TensorType>;

    /// Whether the host wants its value, apart from its use by other nodes.
    fn is_output(&self, node: usize) -> bool;

    /// Computes the node from its operands' values, or returns `None` to keep it, as for an input.
    /// It is called more than once for a node.
    fn translate<'b>(&self, node: usize, operands: &[Value<'b>], scope: &mut Scope<'b>) -> Option<Value<'b>>;
}

/// Finds and compiles the largest connected subgraphs that can each run as one call.
///
/// Two subgraphs that meet at an edge are apart only if joining them would make a cycle. On a
/// graph with thousands of nodes the search for such cycles is limited, to keep the time near
/// linear; what it cannot clear stays apart. A subgraph whose results nothing wants is left out.
///
/// A subgraph that the client has compiled before is only looked up, whatever its nodes' numbers
/// and its [scalars](Scope::scalar) are.
pub fn partition(host: &impl HostGraph, client: &Client, options: &CompileOptions) -> Result<Partition> {
    let operands = read_operands(host)?;
    let translator = Translator::new(host, &operands);
    let mut partition = Partition { steps: Vec::new(), rejected: Vec::new() };
    let mut is_accepted = |node: usize| match translator.translate(&[node]) {
        Ok(offered) => offered.is_some(),
        Err(error) => {
            partition.rejected.push((node, error));
            false
        }
    };
    let is_fusible: Vec<bool> = (0..operands.len()).map(&mut is_accepted).collect();

    let clusters = cluster::clusters(&operands, &is_fusible);
    let mut pending: Vec<&[usize]> = clusters.iter().rev().map(Vec::as_slice).collect();
    while let Some(nodes) = pending.pop() {
        let translation = if is_fusible[nodes[0]] { translator.translate(nodes) } else { Ok(None) };
        match (translation, nodes) {
            (Ok(Some(Translation { outputs, .. })), _) if outputs.is_empty() => {}
            (Ok(Some(Translation { graph, inputs, scalars, outputs })), _) => {
                let executable = client.compile_with(&graph).options(options).finish()?;
                let subgraph = Subgraph { nodes: nodes.to_vec(), inputs, scalars, outputs, executable };
                partition.steps.push(Step::Fused(subgraph));
            }
            (_, &[node]) => partition.steps.push(Step::Host(node)),
            // Nodes that are right alone can be over a limit together, or lose the input that gave a size.
            _ => {
                let (first, second) = nodes.split_at(nodes.len() / 2);
                pending.extend([second, first]);
            }
        }
    }
    Ok(partition)
}

/// What [`partition`] makes of a graph.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Partition {
    /// Each comes after those whose results it reads.
    pub steps: Vec<Step>,
    /// The nodes that the host translated but has to keep, each with the reason.
    pub rejected: Vec<(usize, Error)>,
}

/// One piece of a [`Partition`].
#[derive(Clone, Debug)]
pub enum Step {
    /// The host computes this node.
    Host(usize),
    /// One call computes several.
    Fused(Subgraph),
}

/// Some of a host's nodes, compiled as one function.
#[derive(Clone, Debug)]
pub struct Subgraph {
    nodes: Vec<usize>,
    inputs: Vec<usize>,
    scalars: Vec<Literal>,
    outputs: Vec<usize>,
    executable: LoadedExecutable,
}

impl Subgraph {
    /// The nodes that it stands for, in ascending order.
    pub fn nodes(&self) -> &[usize] {
        &self.nodes
    }

    /// The nodes of earlier steps that it reads.
    pub fn inputs(&self) -> &[usize] {
        &self.inputs
    }

    /// The values that were given to [`Scope::scalar`].
    pub fn scalars(&self) -> &[Literal] {
        &self.scalars
    }

    /// Those of its nodes that other steps or the host read.
    pub fn outputs(&self) -> &[usize] {
        &self.outputs
    }

    /// Takes the [`inputs`](Self::inputs) and then the [`scalars`](Self::scalars), and gives the
    /// [`outputs`](Self::outputs).
    pub fn executable(&self) -> &LoadedExecutable {
        &self.executable
    }

    /// Runs it on the client's first device, with the values of its [`inputs`](Self::inputs).
    pub fn call(&self, inputs: &[View]) -> Result<Vec<Tensor>> {
        if inputs.len() != self.inputs.len() {
            let message = format!("the subgraph reads the nodes {:?}, but got {} inputs", self.inputs, inputs.len());
            return Err(invalid(message));
        }
        let arguments: Vec<View> = inputs.iter().cloned().chain(self.scalars.iter().map(View::from)).collect();
        self.executable.executable()?.call(&arguments)
    }
}

type Operands = SmallVec<[usize; 3]>;

fn read_operands(host: &impl HostGraph) -> Result<Vec<Operands>> {
    let read = |node: usize| {
        let operands: Operands = host.operands(node).into_iter().collect();
        match operands.iter().find(|&&operand| operand >= node) {
            Some(late) => Err(invalid(format!("node {node} reads node {late}, which does not come before it"))),
            None => Ok(operands),
        }
    };
    (0..host.node_count()).map(read).collect()
}
