//! Wording that several reports share.

use fuselift_ir::{Graph, NodeId, Op};

use crate::fuse::{is_reduction, is_view};

pub fn counted(count: u64, noun: &str) -> String {
    let ending = if noun.ends_with("ch") { "es" } else { "s" };
    format!("{count} {noun}{}", if count == 1 { "" } else { ending })
}

/// Whether a kernel that has the node only moves its elements.
pub fn is_copy(graph: &Graph, node: NodeId) -> bool {
    is_view(graph.op(node)) || matches!(graph.op(node), Op::Input(_) | Op::Constant(_) | Op::Result(_))
}

/// An op as users say it.
pub fn op_name(op: &Op) -> &str {
    match op {
        Op::Contract(_) => "product",
        Op::Loop(_) => "loop",
        Op::Branch(_) => "branch",
        Op::Opaque(opaque) => opaque.callback.name(),
        _ => op.name(),
    }
}

/// What a kernel of these nodes does, such as `sum`, `add*2` and `mul`, with the reductions first.
pub fn tallied_ops(graph: &Graph, nodes: impl Iterator<Item = NodeId>) -> Vec<String> {
    let mut ops = Vec::from_iter(nodes.filter(|&node| !is_copy(graph, node)).map(|node| graph.op(node)));
    if ops.is_empty() {
        return vec!["copy".to_owned()];
    }
    ops.sort_by_key(|op| !is_reduction(op));
    let mut counts: Vec<(&str, usize)> = Vec::new();
    for name in ops.into_iter().map(op_name) {
        match counts.iter_mut().find(|(own, _)| *own == name) {
            Some((_, count)) => *count += 1,
            None => counts.push((name, 1)),
        }
    }
    let text = |(name, count): (&str, usize)| if count > 1 { format!("{name}*{count}") } else { name.to_owned() };
    counts.into_iter().map(text).collect()
}
