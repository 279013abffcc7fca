//! Makes an equal graph with fewer nodes, and with only the reductions that kernels have.
//!
//! Every rewrite here is exact for all inputs, NaN, the infinities and -0 included; those of
//! `fast_math` aside. Each node is rewritten as it is copied, so one pass is enough.

mod abbreviate;
mod concats;
mod constants;
mod copies;
mod reductions;
mod rules;

use fuselift_ir::{Dim, Graph, NodeId, Op, Result, SourceId, Symbol, TensorType};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use abbreviate::Abbreviations;
pub use concats::{MAX_PIECE_SIZES, MAX_PIECES};

/// The simpler graph, and the meaning of each size symbol that it has beyond those of the signature.
pub fn simplify(graph: &Graph, fast_math: bool) -> Result<(Graph, Vec<(Symbol, Dim)>)> {
    #[allow(clippy::mutable_key_type, reason = "an op that holds a subgraph is never a key")]
    let known = &mut FxHashMap::default();
    let mut merged = Vec::new();
    let rewritten = copy_live_nodes(graph, |copy, node, operands| {
        let mut simplifier =
            Simplifier { graph: copy, known, merged: &mut merged, source: graph.source(node), fast_math };
        simplifier.add(graph.op(node).clone(), operands)
    })?;
    merged.sort_unstable();
    merged.dedup();
    let mut merged = merged.into_iter().peekable();
    let mut abbreviations = Abbreviations::default();
    let mut simplified = copy_live_nodes(&rewritten, |copy, node, operands| {
        let (op, source) = (rewritten.op(node), rewritten.source(node));
        let added = match op {
            Op::Concat(axis) => concats::push(copy, *axis, operands, source, &mut abbreviations)?,
            _ => copies::push(copy, abbreviations.shorten(op.clone()), operands, source)?,
        };
        while let Some((into, further)) = merged.next_if(|(into, _)| *into <= node) {
            if into == node {
                copy.merge_source(further);
            }
        }
        match matches!(op, Op::Input(_)).then(|| abbreviations.view_of(&rewritten.ty(node).shape)).flatten() {
            Some(view) => copy.push(view, &[added], source),
            None => Ok(added),
        }
    })?;
    copies::separate_outputs(&mut simplified)?;
    Ok((simplified, abbreviations.definitions))
}

/// A graph of what `add` makes of each input, and of each node that an output needs or that binds symbols.
fn copy_live_nodes(
    graph: &Graph,
    mut add: impl FnMut(&mut Graph, NodeId, &[NodeId]) -> Result<NodeId>,
) -> Result<Graph> {
    let mut is_live: Vec<bool> = graph.nodes().map(|node| matches!(graph.op(node), Op::Input(_))).collect();
    graph.outputs().iter().for_each(|output| is_live[output.index()] = true);
    for node in graph.nodes().rev() {
        is_live[node.index()] |= !graph.op(node).binds().is_empty();
        if is_live[node.index()] {
            graph.operands(node).iter().for_each(|operand| is_live[operand.index()] = true);
        }
    }
    let mut copy = graph.without_nodes();
    let mut moved: Vec<NodeId> = graph.nodes().collect();
    for node in graph.nodes().filter(|node| is_live[node.index()]) {
        let operands: Operands = graph.operands(node).iter().map(|operand| moved[operand.index()]).collect();
        moved[node.index()] = add(&mut copy, node, &operands)?;
    }
    copy.set_outputs(graph.outputs().iter().map(|output| moved[output.index()]).collect());
    Ok(copy)
}

type Operands = SmallVec<[NodeId; 3]>;

struct Simplifier<'a> {
    graph: &'a mut Graph,
    /// What each op on given operands has become.
    known: &'a mut FxHashMap<(Op, Operands), NodeId>,
    /// Each node that also does the work of another, with that one's source.
    merged: &'a mut Vec<(NodeId, SourceId)>,
    source: SourceId,
    fast_math: bool,
}

impl Simplifier<'_> {
    /// A node with the value of `op`. Rules call this for their parts, to a fixed depth.
    fn add(&mut self, op: Op, operands: &[NodeId]) -> Result<NodeId> {
        if op.results().is_some() {
            // A callback may give other results each time, so equal calls stay apart.
            return self.graph.push(op, operands, self.source);
        }
        let key = (op, Operands::from_slice(operands));
        if let Some(&node) = self.known.get(&key) {
            self.merge(node, self.source);
            return Ok(node);
        }
        let node = match self.rewrite(&key.0, operands)? {
            Some(node) => node,
            None => {
                let node = self.graph.push(key.0.clone(), operands, self.source)?;
                self.fold(node)?.unwrap_or(node)
            }
        };
        self.known.insert(key, node);
        Ok(node)
    }

    /// Constants and broadcasts are shared all over a graph, and their sources would be noise.
    fn merge(&mut self, node: NodeId, source: SourceId) {
        let is_noise = self.graph.operands(node).is_empty() || matches!(self.graph.op(node), Op::Broadcast(_));
        if !is_noise && self.graph.source(node) != source {
            self.merged.push((node, source));
        }
    }

    fn ty(&self, node: NodeId) -> TensorType {
        self.graph.ty(node).clone()
    }
}
