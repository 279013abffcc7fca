//! The part of a model that some of its outputs need.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use fuselift_ir::{Graph, Literal, Result};

use super::proto::{GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto};
use super::weights::{self, Weights};
use super::{Importer, import, order};

pub struct Subset<'m> {
    model: Cow<'m, ModelProto>,
    weights: &'m Weights,
}

impl<'m> Subset<'m> {
    pub(super) fn new(model: &'m ModelProto, weights: &'m Weights, outputs: &[usize], others: &[String]) -> Subset<'m> {
        let mut model = Cow::Borrowed(model);
        if !others.is_empty() || model.graph.as_ref().is_some_and(|graph| graph.output.len() != outputs.len()) {
            model.to_mut().graph.iter_mut().for_each(|graph| keep_only(graph, outputs, others));
        }
        Subset { model, weights }
    }

    pub fn input_names(&self) -> impl Iterator<Item = &str> {
        self.model.graph.iter().flat_map(|graph| &graph.input).map(|input| &*input.name)
    }

    /// Each of the `constants` takes the place of the input with its name.
    pub fn import(&self, importer: &Importer, constants: &[(&str, &Literal)]) -> Result<Graph> {
        let mut model = Cow::Borrowed(&*self.model);
        for &(name, literal) in constants {
            let Some(graph) = &mut model.to_mut().graph else { break };
            graph.input.retain(|input| input.name != name);
            graph.initializer.retain(|tensor| tensor.name != name);
            graph.initializer.push(TensorProto { name: name.into(), ..weights::stored(literal) });
        }
        import::model(&model, importer, self.weights)
    }
}

fn keep_only(graph: &mut GraphProto, outputs: &[usize], others: &[String]) {
    graph.output = outputs.iter().map(|&position| graph.output[position].clone()).collect();
    graph.output.extend(others.iter().map(|name| ValueInfoProto { name: name.clone(), ..Default::default() }));
    let needed = needed_names(graph);
    graph.node.retain(|node| node.output.iter().any(|name| needed.contains(name)));
    graph.input.retain(|input| needed.contains(&input.name));
}

fn needed_names(graph: &GraphProto) -> HashSet<String> {
    let producers: HashMap<&str, &NodeProto> =
        graph.node.iter().flat_map(|node| node.output.iter().map(move |name| (&**name, node))).collect();
    let mut pending: Vec<&str> = graph.output.iter().map(|output| &*output.name).collect();
    let mut needed = HashSet::new();
    while let Some(name) = pending.pop() {
        if !name.is_empty() && needed.insert(name.to_owned()) {
            pending.extend(producers.get(name).into_iter().flat_map(|node| order::names_read(node)));
        }
    }
    needed
}
