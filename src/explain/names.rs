//! What to call nodes and kernels, in the user's terms.

use fuselift_ir::{Graph, NodeId, Op, Origin, SourceId};
use rustc_hash::FxHashMap;

use super::outline::{Outline, Scope, Unit};
use super::words::{listed, printable, shortened};
use crate::fuse::{is_reduction, is_view};
use crate::scalar::scalar_text;
use crate::words::{is_copy, op_name, tallied_ops};

/// A sentence may have several names, and a model's are long.
const LONGEST_MENTION: usize = 36;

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
        let mut names = Names { outline, labels: Vec::new() };
        for scope in &outline.scopes {
            let labels = names.labels_of(scope);
            names.labels.extend(labels);
        }
        names
    }

    /// The scopes before this one have theirs.
    fn labels_of(&self, scope: &Scope) -> Vec<Label> {
        let (graph, mut labels) = (&scope.part.graph, Vec::new());
        let given = given_names(scope);
        let source_of = |node| graph.describe_source(graph.source(node));
        // A rewrite gives all of its nodes one source, and a model's node becomes several. Names are for the last.
        let last_of_source: FxHashMap<_, _> = graph.nodes().map(|node| (graph.source(node), node)).collect();
        let in_model =
            |node| if let Origin::Node(name) = &source_of(node).origin { Some((&**name, node)) } else { None };
        let last_in_model: FxHashMap<_, _> =
            graph.nodes().filter(|&node| !is_view(graph.op(node))).filter_map(in_model).collect();
        // A mean ends in a division that the user never wrote.
        let reductions = scope.written.nodes().filter(|&node| is_reduction(scope.written.op(node)));
        let written: FxHashMap<_, _> =
            reductions.map(|node| (scope.written.source(node), scope.written.op(node))).collect();
        for node in graph.nodes() {
            let (op, model) = (graph.op(node), in_model(node).map(|(name, _)| name));
            // Exporters name a value after its node, as in `/dense/Add_output_0`.
            let is_own = |name: &&str| model.is_none_or(|model| !name.starts_with(&format!("{model}_output")));
            let name = given.get(&graph.source(node)).copied().filter(|_| last_of_source[&graph.source(node)] == node);
            labels.push(match (op, name.filter(is_own), scope.parent, model) {
                (Op::Input(position), _, None, _) => Label::Given(graph.signature().inputs[*position].name.clone()),
                (Op::Scalar(dtype, bits), ..) => Label::Given(scalar_text(*bits, *dtype)),
                (_, Some(name), ..) => Label::Given(name.to_owned()),
                (Op::Input(position), _, Some((holder, inputs)), _) => {
                    self.labels[self.outline.number(holder.scope, inputs[*position])].clone()
                }
                (.., Some(model)) if is_view(op) || is_reduction(op) || last_in_model[model] == node => {
                    Label::Given(model.to_owned())
                }
                (.., Some(model)) => {
                    Label::Described(format!("{} in {}", op_name(op), shortened(model, LONGEST_MENTION)))
                }
                _ if is_view(op) => of_view(graph, node, &labels[graph.operands(node)[0].index()]),
                (Op::Result(_), ..) => {
                    let maker = op_name(graph.op(graph.operands(node)[0]));
                    Label::Described(format!("result of the {maker} at {}", place(&source_of(node).origin)))
                }
                _ => {
                    let op = written.get(&graph.source(node)).unwrap_or(&op);
                    Label::Described(format!("{} at {}", op_name(op), place(&source_of(node).origin)))
                }
            });
        }
        labels
    }

    /// As it stands alone.
    pub fn label(&self, scope: usize, node: NodeId) -> &str {
        let (Label::Given(text) | Label::Described(text)) = &self.labels[self.outline.number(scope, node)];
        text
    }

    /// As it stands in a sentence.
    pub fn mention(&self, scope: usize, node: NodeId) -> String {
        match &self.labels[self.outline.number(scope, node)] {
            Label::Given(name) => format!("`{}`", shortened(&printable(name), LONGEST_MENTION)),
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

    /// Those that do more than move elements, unless it has no others.
    fn working_nodes(&self, unit: &Unit) -> Vec<NodeId> {
        let graph = self.outline.graph(unit.scope);
        let nodes = Vec::from_iter(unit.nodes.iter().copied().filter(|&node| !is_copy(graph, node)));
        if nodes.is_empty() { unit.nodes.clone() } else { nodes }
    }

    pub fn ops(&self, unit: &Unit) -> String {
        tallied_ops(self.outline.graph(unit.scope), unit.nodes.iter().copied()).join(" ")
    }

    /// The line or the model's node that a node came from.
    pub fn place(&self, scope: usize, node: NodeId) -> String {
        let graph = self.outline.graph(scope);
        place(&graph.describe_source(graph.source(node)).origin)
    }

    /// Each line or model node that the unit's nodes came from, once.
    pub fn sources(&self, unit: &Unit) -> Vec<String> {
        let mut sources = Vec::new();
        for source in self.working_nodes(unit).into_iter().map(|node| self.place(unit.scope, node)) {
            if !sources.contains(&source) {
                sources.push(source);
            }
        }
        sources
    }
}

/// They come from the graph as it was written, since simplifying drops some of the nodes that have them.
fn given_names<'a>(scope: &Scope<'a>) -> FxHashMap<SourceId, &'a str> {
    let graph = scope.written;
    let source_of = |node| graph.describe_source(graph.source(node));
    let named = graph.nodes().filter_map(|node| Some((graph.source(node), source_of(node).name.as_deref()?)));
    let mut names = FxHashMap::from_iter(named);
    for (&node, output) in graph.outputs().iter().zip(&graph.signature().outputs) {
        // The outputs of a subgraph or of a traced function are only numbered.
        if scope.parent.is_none() && !matches!(source_of(node).origin, Origin::Line { .. }) {
            names.entry(graph.source(node)).or_insert(&output.name);
        }
    }
    // The name of a sum or a product is on the reshape that drops its axes.
    for node in graph.nodes().rev().filter(|&node| matches!(graph.op(node), Op::Reshape(_))) {
        if let Some(&name) = names.get(&graph.source(node)) {
            names.entry(graph.source(graph.operands(node)[0])).or_insert(name);
        }
    }
    names
}

/// A view without a name is known by what it is a view of.
fn of_view(graph: &Graph, node: NodeId, operand: &Label) -> Label {
    let is_same = matches!(graph.op(node), Op::Reshape(_)) && graph.ty(node) == graph.ty(graph.operands(node)[0]);
    match operand {
        Label::Given(name) => {
            Label::Described(format!("{} of {name}", if is_same { "copy" } else { graph.op(node).name() }))
        }
        described => described.clone(),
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
