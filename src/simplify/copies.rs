//! Adds the copies that steps which write in place need. A copy is a reshape to the same shape.

use fuselift_ir::{Graph, NodeId, Op, Result, SourceId};
use rustc_hash::FxHashSet;

/// Appends a node, with a copy of its own for a scatter's data and for each initial value of a loop.
pub(super) fn push(graph: &mut Graph, op: Op, operands: &[NodeId], source: SourceId) -> Result<NodeId> {
    let copied = match &op {
        Op::Scatter(_) => 1,
        Op::Loop(repeat) => repeat.carried,
        _ => return graph.push(op, operands, source),
    };
    let mut operands = operands.to_vec();
    for operand in &mut operands[..copied] {
        *operand = copy(graph, *operand, source)?;
    }
    graph.push(op, &operands, source)
}

/// A kernel stores a value to any number of outputs, but other steps write just one.
pub(super) fn separate_outputs(graph: &mut Graph) -> Result<()> {
    let (mut outputs, mut seen) = (graph.outputs().to_vec(), FxHashSet::default());
    for output in &mut outputs {
        let is_apart = matches!(graph.op(*output), Op::Result(_) | Op::Scatter(_) | Op::Cumulative(_) | Op::ArgSort(_));
        if is_apart && !seen.insert(*output) {
            *output = copy(graph, *output, graph.source(*output))?;
        }
    }
    graph.set_outputs(outputs);
    Ok(())
}

fn copy(graph: &mut Graph, node: NodeId, source: SourceId) -> Result<NodeId> {
    graph.push(Op::Reshape(graph.ty(node).shape.clone()), &[node], source)
}
