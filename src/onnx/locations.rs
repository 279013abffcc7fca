//! Finds the files of external data that a model names.

use std::collections::BTreeSet;

use fuselift_ir::Result;

use super::files::Contents;
use super::model::decode;
use super::proto::{AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto};

/// The location of each file that a model's tensors lie in, for a caller who has to fetch them. They are
/// the model's own text, and may lead anywhere.
pub fn external_locations(model: impl AsRef<[u8]> + Send + 'static) -> Result<BTreeSet<String>> {
    Ok(of_model(&decode(&Contents::of(model).bytes)?))
}

pub fn of_model(model: &ModelProto) -> BTreeSet<String> {
    let mut found = Locations::default();
    model.graph.iter().for_each(|graph| found.graph(graph));
    for function in &model.functions {
        found.nodes(&function.node);
        found.attributes(&function.attribute_proto);
    }
    found.0
}

#[derive(Default)]
struct Locations(BTreeSet<String>);

impl Locations {
    fn graph(&mut self, graph: &GraphProto) {
        graph.initializer.iter().for_each(|tensor| self.tensor(tensor));
        self.nodes(&graph.node);
    }

    fn nodes(&mut self, nodes: &[NodeProto]) {
        nodes.iter().for_each(|node| self.attributes(&node.attribute));
    }

    fn attributes(&mut self, attributes: &[AttributeProto]) {
        for attribute in attributes {
            attribute.t.iter().for_each(|tensor| self.tensor(tensor));
            attribute.g.iter().for_each(|graph| self.graph(graph));
        }
    }

    fn tensor(&mut self, tensor: &TensorProto) {
        let location = tensor.external_data.iter().find(|entry| tensor.is_external && entry.key == "location");
        self.0.extend(location.map(|entry| entry.value.clone()));
    }
}
