//! A kernel and its guards, in the user's terms.

use std::collections::BTreeSet;

use fuselift_ir::{Dim, Graph, NodeId, Op, Symbol};

use super::plan::{Part, PlannedRoutine};
use crate::indexing::{Guard, Test, as_argument};
use crate::kernel::{Argument, Storage};
use crate::words::tallied_ops;

const MOST_OPS_NAMED: usize = 6;

/// How a launch differs from those that its kernel has code for.
#[derive(Clone)]
pub enum Change {
    /// It fails on these arguments.
    Guard(Guard, Vec<i64>),
    InPlace(bool),
}

pub struct Description {
    /// The kernel's ops, and the source of its last result.
    pub contents: String,
    arguments: Vec<Meaning>,
}

/// Of one argument of a launch. Tensors go by name.
enum Meaning {
    Size(Dim),
    Address(String),
    Stride(String, usize),
}

/// Of each kernel, by its number.
pub fn describe(root: &Part, routines: &[PlannedRoutine]) -> Vec<Description> {
    let (mut parts, mut pending, mut all) = (Vec::new(), vec![root], Vec::new());
    while let Some(part) = pending.pop() {
        pending.extend(part.inner.values().flatten());
        parts.push(part);
    }
    parts.sort_by_key(|part| part.number);
    for part in &parts {
        for (group, bindings) in part.fusion.groups.iter().zip(&part.bindings) {
            let members = Vec::from_iter(group.parts().flat_map(|own| own.members.iter().copied()));
            all.push(Description::new(part, &members, group.roots[group.roots.len() - 1].node, &bindings.arguments));
        }
    }
    for &PlannedRoutine { routine, graph_number, node } in routines {
        let part = parts[graph_number];
        all.push(Description::new(part, &[node], node, &routine_arguments(part, node, routine.axis)));
    }
    all
}

impl Description {
    fn new(part: &Part, members: &[NodeId], last: NodeId, arguments: &[Argument]) -> Description {
        let graph = &part.graph;
        let mut ops = tallied_ops(graph, members.iter().copied());
        if ops.len() > MOST_OPS_NAMED {
            ops.splice(MOST_OPS_NAMED.., ["...".to_owned()]);
        }
        let in_full = |symbol: &Symbol| Some(part.abbreviations.iter().find(|(own, _)| own == symbol)?.1.clone());
        let meaning = |argument: &Argument| match argument {
            Argument::Shared => Meaning::Size(Dim::ZERO),
            Argument::Size(size) => Meaning::Size(size.substitute(&mut |symbol| in_full(symbol))),
            Argument::Address(tensor) => Meaning::Address(name(graph, *tensor)),
            Argument::Stride(tensor, axis) => Meaning::Stride(name(graph, *tensor), *axis),
        };
        let contents = format!("{} -> {}", ops.join(" "), graph.describe_source(graph.source(last)));
        Description { contents, arguments: arguments.iter().map(meaning).collect() }
    }

    pub fn reason(&self, change: &Change) -> String {
        let (guard, values) = match change {
            Change::Guard(guard, values) => (guard, values),
            Change::InPlace(true) => return "an output now overwrites an input".into(),
            Change::InPlace(false) => return "no output overwrites an input any more".into(),
        };
        let mut used = BTreeSet::new();
        guard.value.for_each_symbol(|symbol| used.extend(as_argument(symbol)));
        let summary = match used.iter().map(|&at| &self.arguments[at]).find(|own| !matches!(own, Meaning::Size(_))) {
            Some(Meaning::Address(tensor)) => return format!("the alignment of `{tensor}` has changed"),
            Some(Meaning::Stride(tensor, axis)) => {
                // A dense stride is 1, or the extent of the axes within.
                let is_one = used.len() == 1 && guard.value.constant_term() == -guard.value.terms()[0].coefficient();
                let is_dense = is_one || guard.value.terms().len() == 2 && guard.value.constant_term() == 0;
                match guard.test {
                    Test::Zero if is_dense => format!("`{tensor}` is no longer dense along axis {axis}"),
                    Test::NotZero if is_dense => format!("`{tensor}` is now dense along axis {axis}"),
                    _ => format!("`{tensor}` has another stride along axis {axis}"),
                }
            }
            _ => "a size has changed".into(),
        };
        let terms = used.iter().map(|&at| (self.term(at), values[at])).filter(|(term, _)| term.as_constant().is_none());
        let now = Vec::from_iter(terms.map(|(term, value)| format!("{term} is {value}"))).join(", ");
        let value = guard.value.substitute(&mut |symbol| Some(self.term(as_argument(symbol)?)));
        format!("{summary} ({now}, and the code was for {})", Guard { value, test: guard.test })
    }

    /// An argument as it stands in a formula.
    fn term(&self, argument: usize) -> Dim {
        match &self.arguments[argument] {
            Meaning::Size(size) => size.clone(),
            Meaning::Address(tensor) => Dim::named(tensor),
            Meaning::Stride(tensor, axis) => Symbol::value(&format!("stride({tensor}, {axis})")).into(),
        }
    }
}

fn routine_arguments(part: &Part, node: NodeId, axis: usize) -> Vec<Argument> {
    let (graph, operands) = (&part.graph, part.graph.operands(node));
    let shape = &graph.ty(operands[operands.len() - 1]).shape;
    let sizes = [&graph.ty(node).shape[axis]].into_iter().chain(shape).cloned().map(Argument::Size);
    // A scatter's data is its result.
    let read = part.operands_of(node).skip(usize::from(matches!(graph.op(node), Op::Scatter(_))));
    let strides = |own| (0..shape.len()).map(move |axis| Argument::Stride(own, axis));
    let tensors = part.results_of(node).into_iter().chain(read);
    let tensors = tensors.flat_map(|own| [Argument::Address(own)].into_iter().chain(strides(own)));
    [Argument::Shared].into_iter().chain(sizes).chain(tensors).collect()
}

fn name(graph: &Graph, tensor: Storage) -> String {
    let name = match tensor {
        Storage::Input(position) => &graph.signature().inputs[position].name,
        Storage::Output(position) => &graph.signature().outputs[position].name,
        Storage::Temporary(node) | Storage::Packed(node) | Storage::Result(node, _) => {
            graph.describe_source(graph.source(node)).name.as_deref().unwrap_or(graph.op(node).name())
        }
        Storage::Constant(_) => "constant",
    };
    name.escape_debug().to_string()
}
