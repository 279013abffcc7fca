//! The groups as text: what each computes, and why each stored value is stored.

use std::fmt::{self, Display, Formatter};

use fuselift_ir::{Graph, NodeId, Op};

use super::{Fusion, Reason};

impl Fusion {
    pub fn display<'a>(&'a self, graph: &'a Graph) -> impl Display + 'a {
        fmt::from_fn(move |f| {
            for (number, group) in self.groups.iter().enumerate() {
                writeln!(f, "kernel {number}:")?;
                for &node in &group.members {
                    let operands: Vec<String> =
                        graph.operands(node).iter().map(|&operand| name(graph, operand)).collect();
                    let (op, source) = (graph.op(node).name(), graph.describe_source(graph.source(node)));
                    writeln!(
                        f,
                        "  {}: {} = {op}({})  # {source}",
                        name(graph, node),
                        graph.ty(node),
                        operands.join(", ")
                    )?;
                }
                group
                    .roots
                    .iter()
                    .try_for_each(|root| writeln!(f, "  store {}: {}", name(graph, root.node), root.reason))?;
            }
            Ok(())
        })
    }

    /// For each node, the first group that computes it.
    pub fn group_of_each_node(&self) -> Vec<Option<usize>> {
        let mut numbers = vec![None; self.homes.len()];
        for (number, group) in self.groups.iter().enumerate().rev() {
            group.members.iter().for_each(|member| numbers[member.index()] = Some(number));
        }
        numbers
    }
}

fn name(graph: &Graph, node: NodeId) -> String {
    match (graph.op(node), graph.operands(node)) {
        (Op::Input(position), _) => graph.signature().inputs[*position].name.escape_debug().to_string(),
        (Op::Scalar(dtype, bits), _) => crate::scalar::scalar_text(*bits, *dtype),
        (Op::Broadcast(_), &[source]) if graph.operands(source).is_empty() => name(graph, source),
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
            Reason::IndexTooComplex => "the views after it need too much index arithmetic",
        })
    }
}
