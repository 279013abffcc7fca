//! The groups as text: what each computes, and why each stored value is stored.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use fuselift_ir::{Graph, NodeId, Op, Origin};
use rustc_hash::FxHashSet;

use super::group::{Group, Root};
use super::{Fusion, Reason};
use crate::lines::Line;

impl Fusion {
    /// Its groups are the kernels from the number `first` on.
    pub fn lines(&self, graph: &Graph, first: usize) -> Vec<Line> {
        let (mut lines, mut apart) = (Vec::new(), self.apart.iter().peekable());
        for number in 0..=self.groups.len() {
            while let Some(&(_, node)) = apart.next_if(|(before, _)| *before == number) {
                let title = if let Op::Opaque(_) = graph.op(node) { "callback:" } else { "by itself:" };
                lines.extend([Line::new(0, title, &[]), node_line(graph, node)]);
            }
            let Some(group) = self.groups.get(number) else { break };
            lines.push(Line::new(0, format_args!("kernel {}:", first + number), &[]));
            lines.extend(group.lines(graph));
        }
        lines
    }

    /// For each node, the first group that computes it, or else that only copies it.
    pub fn group_of_each_node(&self) -> Vec<Option<usize>> {
        let mut numbers = vec![None; self.homes.len()];
        for (number, group) in self.groups.iter().enumerate().rev() {
            group.roots.iter().for_each(|root| numbers[root.node.index()] = Some(number));
        }
        for (number, group) in self.groups.iter().enumerate().rev() {
            group.parts().flat_map(|part| &part.members).for_each(|member| numbers[member.index()] = Some(number));
        }
        numbers
    }
}

impl Group {
    pub fn lines(&self, graph: &Graph) -> Vec<Line> {
        let mut lines = Vec::new();
        for part in self.parts() {
            lines.extend(part.members.iter().map(|&node| node_line(graph, node)));
            for Root { node, reason, .. } in &part.roots {
                lines.push(Line::new(1, format_args!("store {}: {reason}", name(graph, *node)), &[*node]));
            }
        }
        lines
    }

    /// What the user calls the things that it computes.
    pub fn node_names(&self, graph: &Graph) -> Vec<Arc<str>> {
        let nodes =
            self.parts().flat_map(|part| part.members.iter().copied().chain(part.roots.iter().map(|root| root.node)));
        // One reshape may serve several kernels, under the name of its first user.
        let is_its_own =
            |&node: &NodeId| !matches!(graph.op(node), Op::Reshape(_)) || graph.users(node).nth(1).is_none();
        let names = nodes.filter(is_its_own).filter_map(|node| node_name(graph, node));
        let mut seen = FxHashSet::default();
        names.filter(|&name| seen.insert(name)).cloned().collect()
    }
}

/// The name of a model's node, or else that of the value.
pub fn node_name(graph: &Graph, node: NodeId) -> Option<&Arc<str>> {
    let source = graph.describe_source(graph.source(node));
    match &source.origin {
        Origin::Node(name) => Some(name),
        _ => source.name.as_ref(),
    }
}

pub fn node_line(graph: &Graph, node: NodeId) -> Line {
    let operands: Vec<String> = graph.operands(node).iter().map(|&operand| name(graph, operand)).collect();
    let (own, operands) = (name(graph, node), operands.join(", "));
    let text = match graph.op(node) {
        Op::Opaque(opaque) => format!("{own} = {}({operands})", opaque.callback.name().escape_debug()),
        op => format!("{own}: {} = {}({operands})", graph.ty(node).to_string().escape_debug(), op.name()),
    };
    Line::new(1, text, &[node])
}

fn name(graph: &Graph, node: NodeId) -> String {
    match (graph.op(node), graph.operands(node)) {
        (Op::Input(position), _) => graph.signature().inputs[*position].name.escape_debug().to_string(),
        (Op::Scalar(dtype, bits), _) => crate::scalar::scalar_text(*bits, *dtype),
        (Op::Broadcast(_), &[source]) if graph.operands(source).is_empty() => name(graph, source),
        (Op::Result(position), &[call]) => format!("{}.{position}", name(graph, call)),
        _ => format!("%{}", node.index()),
    }
}

impl Display for Reason {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Reason::Output => "it is an output",
            Reason::FusionOff => "fusion is off",
            Reason::CostlyToRepeat => "computing it at each use would cost more than storing it",
            Reason::SharedReduction => "it is a reduction that is used in more than one way",
            Reason::MisalignedReduction => "it is a reduction whose rows are not its user's rows",
            Reason::ReducedAcrossPieces => "a reduction runs across its pieces",
            Reason::KernelFull => "its user's kernel has reached the size cap",
            Reason::CallbackOperand => "it is an operand of a callback, or of another op that runs by itself",
            Reason::Chained => "only a block of its rows at a time, in scratch, for the kernel's next stage",
            Reason::IndexTooComplex => "the views after it need too much index arithmetic",
        })
    }
}
