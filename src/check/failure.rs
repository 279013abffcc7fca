//! Finds the index that made a launch fail. A kernel only tells which of its ops met one.

use fuselift_ir::{Error, NodeId, Op, Scatter};
use rustc_hash::FxHashMap;

use super::estimate::{Application, Estimate};
use super::findings::operand_element;
use super::launch::Launched;
use super::report::{Element, Number};

/// The failure with the first index that is out of range, if the interpreter finds one for that op.
pub fn with_bad_index(failure: Error, launch: &Launched) -> Error {
    let Some((Element { source, op, index, value, .. }, length)) = bad_index(&failure, launch) else { return failure };
    let (name, place) = (source.name.as_deref().unwrap_or(op).escape_debug(), source.place());
    let at = if index.is_empty() { String::new() } else { format!("{index:?}") };
    let detail = format!("the index is `{name}`{at} = {value} ({place}), and the axis has length {length}");
    Error::new(failure.kind(), format!("{}\n  {detail}", failure.message()))
}

/// Also the length of the axis.
fn bad_index(failure: &Error, launch: &Launched) -> Option<(Element, usize)> {
    let (graph, size_of) = (launch.graph, |symbol: &_| launch.sizes.get(symbol).copied());
    let mut known: FxHashMap<NodeId, Estimate> =
        launch.loaded.iter().map(|(node, value)| (*node, Estimate::exact(value.clone()))).collect();
    for &node in &launch.computed {
        let (op, operands) = (graph.op(node), Vec::from_iter(graph.operands(node).iter().map(|own| &known[own])));
        if let Op::Gather(axis) | Op::Scatter(Scatter { axis, .. }) = *op
            && failure.message().contains(&format!("{}:", graph.describe_source(graph.source(node))))
        {
            let (length, indices) = (operands[0].value.shape()[axis], &operands[1].value);
            let allowed = -(length as f64)..length as f64;
            if let Some(at) = (0..indices.elements()).find(|&at| !allowed.contains(&Number::at(indices, at).to_f64())) {
                return Some((operand_element(launch, graph.operands(node)[1], indices, at), length));
            }
        }
        let application = Application { op, operands: &operands, size_of: &size_of, fast_math: false };
        let value = application.estimate(graph.ty(node)).ok()?.value;
        known.insert(node, Estimate::exact(value));
    }
    None
}
