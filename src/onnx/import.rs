//! The walk over a model: its inputs, its nodes in order, and its outputs.

use fuselift_ir::{Builder, Dim, Graph, Origin, Result};

use super::budget::Budget;
use super::functions::{self, Frame};
use super::node::Context;
use super::proto::{DimensionProto, ModelProto, ValueInfoProto};
use super::scope::{Item, Scope};
use super::sizes::Sizes;
use super::weights::{self, Weights};
use super::{Importer, survey};

pub fn model(model: &ModelProto, importer: &Importer, weights: &Weights) -> Result<Graph> {
    let graph = model.graph.as_ref().ok_or_else(|| invalid!("not an ONNX model: it has no graph"))?;
    let functions = functions::of_model(model)?;
    let frame = Frame::of_model(model, &functions);
    survey::check(graph, &frame)?;

    let builder = Builder::new(if graph.name.is_empty() { "main" } else { &graph.name });
    let context = Context { builder: &builder, sizes: Sizes::new(&builder), weights, budget: Budget::default() };
    let mut scope = Scope::new(&context, &frame, None);
    scope.add_initializers(graph)?;
    let placeholders = contradicted_names(&graph.input, importer);
    for input in &graph.input {
        let name = &input.name;
        add_input(&mut scope, input, importer, &placeholders)
            .map_err(|error| error.context(format_args!("input '{name}'")))?;
    }
    scope.add_nodes(&graph.node)?;
    ensure!(!graph.output.is_empty(), "the model has no outputs");
    for output in &graph.output {
        add_output(&scope, output).map_err(|error| error.context(format_args!("output '{}'", output.name)))?;
    }
    drop(scope);
    builder.finish()
}

fn add_input<'m>(
    scope: &mut Scope<'m, '_>,
    input: &'m ValueInfoProto,
    importer: &Importer,
    placeholders: &[&str],
) -> Result<()> {
    let (name, builder) = (&*input.name, scope.context.builder);
    let example = importer.shapes.get(name);
    if example.is_none() && scope.has_initializer(name) {
        return Ok(());
    }
    let ty = input.r#type.as_ref().and_then(|ty| ty.tensor_type.as_ref());
    let ty = ty.ok_or_else(|| unsupported!("only tensors are supported, and it is not declared as one"))?;
    let shape: Vec<Dim> = match (&ty.shape, example) {
        (Some(shape), _) => {
            (0..).zip(&shape.dim).map(|(axis, dim)| declared_size(name, axis, dim, placeholders)).collect()
        }
        (None, Some(example)) => (0..example.len()).map(|axis| unknown_size(name, axis)).collect(),
        (None, None) => return Err(needs_inputs!("its rank is not declared, so it must be fed at import")),
    };
    builder.set_origin(Origin::Node(name.into()));
    let value = builder.input(name, weights::dtype(ty.elem_type.into())?, &shape);
    builder.take_error()?;
    scope.context.sizes.expect(value, example.map(Vec::as_slice), importer.values.get(name).map(Vec::as_slice));
    scope.add_input(name, Some(Item::Tensor(value)))
}

/// The declared shape is not checked: exporters often leave a stale one.
fn add_output(scope: &Scope<'_, '_>, output: &ValueInfoProto) -> Result<()> {
    let value = scope.item(&output.name)?.tensor()?;
    let declared = output.r#type.as_ref().and_then(|ty| ty.tensor_type.as_ref()).map_or(0, |ty| ty.elem_type);
    if declared != 0 {
        let declared = weights::dtype(declared.into())?;
        ensure!(declared == value.dtype(), "it is declared as {declared}, but computed as {}", value.ty());
    }
    scope.context.builder.output(&output.name, value);
    scope.context.builder.take_error()
}

/// The names of axes that are fed with different sizes, as when an export calls every free axis "dynamic".
fn contradicted_names<'m>(inputs: &'m [ValueInfoProto], importer: &Importer) -> Vec<&'m str> {
    let fed_axes = |input: &'m ValueInfoProto| {
        let declared = input.r#type.as_ref()?.tensor_type.as_ref()?.shape.as_ref()?;
        Some(declared.dim.iter().map(|dim| &*dim.dim_param).zip(importer.shapes.get(&input.name)?))
    };
    let mut sizes = std::collections::BTreeMap::new();
    let differs = |&(name, size): &(&'m str, &usize)| *sizes.entry(name).or_insert(*size) != *size;
    inputs.iter().filter_map(fed_axes).flatten().filter(differs).map(|(name, _)| name).collect()
}

/// Axes with the same name have the same size. Exporters also write formulas and placeholders
/// there, which promise nothing.
fn declared_size(input: &str, axis: usize, dim: &DimensionProto, placeholders: &[&str]) -> Dim {
    let name = &*dim.dim_param;
    let is_name = name.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && name.chars().all(|letter| letter.is_alphanumeric() || "_.: ".contains(letter))
        && name != "None"
        && !placeholders.contains(&name);
    match dim.dim_value {
        Some(size @ 0..) => size.into(),
        _ if is_name => Dim::named(name),
        _ => unknown_size(input, axis),
    }
}

fn unknown_size(input: &str, axis: usize) -> Dim {
    Dim::named(&format!("{input}.dim{axis}"))
}
