//! What to call nodes and kernels, in the user's terms.

use fuselift_ir::{Graph, NodeId, Op, Origin};
use rustc_hash::FxHashMap;

use super::outline::{Outline, Unit};
use super::words::{listed, printable};
use crate::fuse::{is_reduction, is_view};
use crate::scalar::scalar_text;

pub struct Names<'a> {
    outline: &'a Outline<'a>,
    /// For the nodes of all scopes.
    labels: Vec<Label>,
}

#[derive(Clone)]
enum Label {
    Given(String),
    /// Such as "exp at line 3".
    Described(String),
}

impl<'a> Names<'a> {
    pub fn of(outline: &'a Outline) -> Names<'a> {
        let mut labels: Vec<Label> = Vec::new();
        for scope in &outline.scopes {
            let (graph, first) = (&scope.part.graph, labels.len());
            let last_of_source: FxHashMap<_, _> = graph.nodes().map(|node| (graph.source(node), node)).collect();
            for node in graph.nodes() {
                let source = graph.describe_source(graph.source(node));
                // A rewrite gives all of its nodes one source, whose name is for the last.
                let name = source.name.as_ref().filter(|_| last_of_source[&graph.source(node)] == node);
                labels.push(match (graph.op(node), name, scope.parent) {
                    (Op::Input(position), _, None) => Label::Given(graph.signature().inputs[*position].name.clone()),
                    (Op::Scalar(dtype, bits), ..) => Label::Given(scalar_text(*bits, *dtype)),
                    (_, Some(name), _) => Label::Given(name.to_string()),
                    (Op::Input(position), _, Some((holder, inputs))) => {
                        labels[outline.number(holder.scope, inputs[*position])].clone()
                    }
                    _ => by_origin(graph, node, &source.origin),
                });
            }
            // An output that is only numbered, as a traced function's is, says less than its line.
            for (node, output) in graph.outputs().iter().zip(&graph.signature().outputs) {
                let is_traced = matches!(graph.describe_source(graph.source(*node)).origin, Origin::Line { .. });
                if let (label @ Label::Described(_), None, false) =
                    (&mut labels[first + node.index()], scope.parent, is_traced)
                {
                    *label = Label::Given(output.name.clone());
                }
            }
        }
        Names { outline, labels }
    }

    /// As it stands alone.
    pub fn label(&self, scope: usize, node: NodeId) -> &str {
        let (Label::Given(text) | Label::Described(text)) = &self.labels[self.outline.number(scope, node)];
        text
    }

    /// As it stands in a sentence.
    pub fn mention(&self, scope: usize, node: NodeId) -> String {
        match &self.labels[self.outline.number(scope, node)] {
            Label::Given(name) => format!("`{}`", printable(name)),
            Label::Described(text) => format!("the {}", printable(text)),
        }
    }

    /// The nodes that a user would know the unit by: in a model its product, and else what it stores.
    pub fn principals(&self, unit: &Unit) -> Vec<NodeId> {
        let graph = self.outline.graph(unit.scope);
        let is_of_model = |node: &NodeId| matches!(graph.describe_source(graph.source(*node)).origin, Origin::Node(_));
        let product = unit.nodes.iter().copied().rfind(|&node| matches!(graph.op(node), Op::Contract(_)));
        match (product.filter(is_of_model), &unit.fused) {
            (Some(product), _) => vec![product],
            (None, Some(_)) => unit.stores.iter().map(|&(node, _)| node).collect(),
            (None, None) => unit.nodes.clone(),
        }
    }

    pub fn title(&self, unit: &Unit) -> String {
        let mut labels: Vec<&str> =
            self.principals(unit).into_iter().map(|node| self.label(unit.scope, node)).collect();
        labels.dedup();
        labels.join(", ")
    }

    pub fn mention_unit(&self, unit: &Unit) -> String {
        let mut mentions: Vec<String> =
            self.principals(unit).into_iter().map(|node| self.mention(unit.scope, node)).collect();
        mentions.dedup();
        listed(&mentions, 2)
    }

    /// Such as `sum, add*2, mul`: the reductions first, and views only if there is nothing else.
    pub fn ops(&self, unit: &Unit) -> String {
        let graph = self.outline.graph(unit.scope);
        let mut nodes: Vec<NodeId> = unit.nodes.iter().copied().filter(|&node| !is_view(graph.op(node))).collect();
        nodes.sort_by_key(|&node| !is_reduction(graph.op(node)));
        let mut counts: Vec<(&str, usize)> = Vec::new();
        for &node in if nodes.is_empty() { &unit.nodes } else { &nodes } {
            let name = if nodes.is_empty() { "copy" } else { op_name(graph.op(node)) };
            match counts.iter_mut().find(|(own, _)| *own == name) {
                Some((_, count)) => *count += usize::from(!nodes.is_empty()),
                None => counts.push((name, 1)),
            }
        }
        let text = |(name, count): (&str, usize)| if count > 1 { format!("{name}*{count}") } else { name.to_owned() };
        Vec::from_iter(counts.into_iter().map(text)).join(" ")
    }

    /// The line or the model's node that a node came from.
    pub fn place(&self, scope: usize, node: NodeId) -> String {
        let graph = self.outline.graph(scope);
        place(&graph.describe_source(graph.source(node)).origin)
    }

    /// Each line or model node that the unit's nodes came from, once.
    pub fn sources(&self, unit: &Unit) -> Vec<String> {
        let mut sources = Vec::new();
        for source in unit.nodes.iter().map(|&node| self.place(unit.scope, node)) {
            if !sources.contains(&source) {
                sources.push(source);
            }
        }
        sources
    }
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

fn by_origin(graph: &Graph, node: NodeId, origin: &Origin) -> Label {
    let op = match graph.op(node) {
        Op::Result(_) => format!("result of {}", op_name(graph.op(graph.operands(node)[0]))),
        op => op_name(op).to_owned(),
    };
    match (origin, graph.op(node)) {
        (Origin::Node(name), Op::Constant(_)) => Label::Described(format!("weights of {name}")),
        (Origin::Node(name), _) => Label::Given(name.to_string()),
        _ => Label::Described(format!("{op} at {}", place(origin))),
    }
}

/// An origin without its column or its folders.
fn place(origin: &Origin) -> String {
    let in_file = |path: &str, line| format!("{}:{line}", path.rsplit(['/', '\\']).next().unwrap_or(path));
    match origin {
        Origin::Text { line, .. } => format!("line {line}"),
        Origin::Node(name) => name.to_string(),
        Origin::Line { file, line } => in_file(file, *line),
        Origin::Rust(location) => in_file(location.file(), location.line()),
        other => other.to_string(),
    }
}
