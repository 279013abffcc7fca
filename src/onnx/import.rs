//! The walk over a model: its inputs, its nodes in order, and its outputs.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

use fuselift_ir::{Builder, Dim, Graph, Origin, Result, Value};

use super::node::{Context, Label, Node};
use super::ops::{self, Translation};
use super::proto::{DimensionProto, GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto};
use super::sizes::Sizes;
use super::weights::{self, Weights};
use super::{Importer, order};

/// The versions of the standard operator set whose meanings the translations follow.
const OPSETS: RangeInclusive<i64> = 7..=29;
/// How many nodes an error names for each unsupported op.
const NODES_SHOWN: usize = 5;

pub fn model(model: &ModelProto, importer: &Importer, weights: &Weights) -> Result<Graph> {
    let graph = model.graph.as_ref().ok_or_else(|| invalid!("not an ONNX model: it has no graph"))?;
    let opsets = model.opset_import.iter().map(|set| (domain(&set.domain), set.version)).collect();
    let steps = find_translations(order::dependencies_first(&graph.node)?, &opsets)?;

    let builder = Builder::new(if graph.name.is_empty() { "main" } else { &graph.name });
    let context = Context { builder: &builder, sizes: Sizes::new(&builder), weights };
    let mut scope = Scope::new(graph, &context)?;
    for input in &graph.input {
        scope.add_input(input, importer).map_err(|error| error.context(format_args!("input '{}'", input.name)))?;
    }
    for step in &steps {
        scope.add_node(step).map_err(|error| error.context(Label(step.node)))?;
    }
    ensure!(!graph.output.is_empty(), "the model has no outputs");
    for output in &graph.output {
        scope.add_output(output).map_err(|error| error.context(format_args!("output '{}'", output.name)))?;
    }
    builder.finish()
}

struct Step<'m> {
    node: &'m NodeProto,
    opset: i64,
    translation: Translation,
}

/// Fails with every op that has no translation, so that the user learns of them all at once.
fn find_translations<'m>(nodes: Vec<&'m NodeProto>, opsets: &HashMap<&str, i64>) -> Result<Vec<Step<'m>>> {
    let mut steps = Vec::new();
    let mut missing: BTreeMap<String, Vec<&NodeProto>> = BTreeMap::new();
    for node in nodes {
        let domain = domain(&node.domain);
        let &opset = opsets.get(domain).ok_or_else(|| invalid!("{}: no opset of {domain} is imported", Label(node)))?;
        if domain == ops::STANDARD && !OPSETS.contains(&opset) {
            let (first, last) = OPSETS.into_inner();
            return Err(unsupported!("opset {opset} is not supported, only {first} to {last}; convert the model"));
        }
        match ops::find(domain, &node.op_type, opset) {
            Some(translation) => steps.push(Step { node, opset, translation }),
            None => missing.entry(format!("{} ({domain} opset {opset})", node.op_type)).or_default().push(node),
        }
    }
    if missing.is_empty() {
        return Ok(steps);
    }
    let mut message = "the model has ops that are not supported:".to_owned();
    for (op, nodes) in missing {
        let names: Vec<_> = nodes.iter().take(NODES_SHOWN).map(|node| format!("'{}'", Label(node).name())).collect();
        message += &format!("\n  {op} at {}", names.join(", "));
        if nodes.len() > NODES_SHOWN {
            message += &format!(" and {} more", nodes.len() - NODES_SHOWN);
        }
    }
    Err(unsupported!("{message}"))
}

fn domain(name: &str) -> &str {
    if name.is_empty() { ops::STANDARD } else { name }
}

/// The values that a graph's names stand for.
struct Scope<'m, 'b> {
    context: &'m Context<'b>,
    values: HashMap<&'m str, Value<'b>>,
    /// Each becomes a value when it is first read, so an unused one can be of any type.
    initializers: HashMap<&'m str, &'m TensorProto>,
}

impl<'m, 'b> Scope<'m, 'b> {
    fn new(graph: &'m GraphProto, context: &'m Context<'b>) -> Result<Self> {
        if !graph.sparse_initializer.is_empty() {
            return Err(unsupported!("sparse initializers are not supported"));
        }
        let mut initializers = HashMap::new();
        for tensor in &graph.initializer {
            ensure!(initializers.insert(&*tensor.name, tensor).is_none(), "two initializers are '{}'", tensor.name);
        }
        Ok(Scope { context, values: HashMap::new(), initializers })
    }

    fn add_input(&mut self, input: &'m ValueInfoProto, importer: &Importer) -> Result<()> {
        let (name, builder) = (&*input.name, self.context.builder);
        let example = importer.shapes.get(name);
        if example.is_none() && self.initializers.contains_key(name) {
            return Ok(());
        }
        self.initializers.remove(name);

        let ty = input.r#type.as_ref().and_then(|ty| ty.tensor_type.as_ref());
        let ty = ty.ok_or_else(|| unsupported!("only tensors are supported, and it is not declared as one"))?;
        let shape: Vec<Dim> = match (&ty.shape, example) {
            (Some(shape), _) => (0..).zip(&shape.dim).map(|(axis, dim)| declared_size(name, axis, dim)).collect(),
            (None, Some(example)) => (0..example.len()).map(|axis| unknown_size(name, axis)).collect(),
            (None, None) => return Err(needs_inputs!("its rank is not declared, so it must be fed at import")),
        };
        builder.set_origin(Origin::Node(name.into()));
        let value = builder.input(name, weights::dtype(ty.elem_type.into())?, &shape);
        builder.take_error()?;
        self.context.sizes.expect(value, example.map(Vec::as_slice), importer.values.get(name).map(Vec::as_slice));
        self.define(name, value)
    }

    fn add_node(&mut self, step: &Step<'m>) -> Result<()> {
        let (proto, builder) = (step.node, self.context.builder);
        builder.set_origin(Origin::Node(Label(proto).name().into()));
        // An empty name leaves out an optional input or output.
        let inputs = proto.input.iter().map(|name| (!name.is_empty()).then(|| self.value(name)).transpose());
        let node = Node::new(proto, step.opset, inputs.collect::<Result<_>>()?, self.context);
        let results = step.translation.apply(&node);
        // A translation goes on after an op has failed, so its own error may be a mere consequence.
        builder.take_error()?;
        let results = results?;
        node.check_that_all_was_read()?;
        for (position, name) in proto.output.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            let result = results.get(position).ok_or_else(|| invalid!("the op has no output {position}"))?;
            self.define(name, result.named(name))?;
        }
        Ok(())
    }

    /// The declared shape is not checked: exporters often leave a stale one.
    fn add_output(&mut self, output: &'m ValueInfoProto) -> Result<()> {
        let value = self.value(&output.name)?;
        let declared = output.r#type.as_ref().and_then(|ty| ty.tensor_type.as_ref()).map_or(0, |ty| ty.elem_type);
        if declared != 0 {
            let declared = weights::dtype(declared.into())?;
            ensure!(declared == value.dtype(), "it is declared as {declared}, but computed as {}", value.ty());
        }
        self.context.builder.output(&output.name, value);
        self.context.builder.take_error()
    }

    fn define(&mut self, name: &'m str, value: Value<'b>) -> Result<()> {
        let is_new = !self.initializers.contains_key(name) && self.values.insert(name, value).is_none();
        ensure!(is_new, "'{name}' is defined twice");
        Ok(())
    }

    fn value(&mut self, name: &'m str) -> Result<Value<'b>> {
        if let Some(tensor) = self.initializers.remove(name) {
            let literal = self.context.weights.literal(tensor);
            let literal = literal.map_err(|error| error.context(format_args!("initializer '{name}'")))?;
            self.define(name, self.context.builder.constant(literal).named(name))?;
        }
        self.values.get(name).copied().ok_or_else(|| invalid!("no input, initializer or node defines '{name}'"))
    }
}

/// Axes with the same name have the same size. Exporters also write formulas and placeholders
/// there, which promise nothing.
fn declared_size(input: &str, axis: usize, dim: &DimensionProto) -> Dim {
    let name = &*dim.dim_param;
    let is_name = name.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && name.chars().all(|letter| letter.is_alphanumeric() || "_.: ".contains(letter))
        && name != "None";
    match dim.dim_value {
        Some(size @ 0..) => size.into(),
        _ if is_name => Dim::named(name),
        _ => unknown_size(input, axis),
    }
}

fn unknown_size(input: &str, axis: usize) -> Dim {
    Dim::named(&format!("{input}.dim{axis}"))
}
