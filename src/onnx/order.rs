//! An order of the nodes in which each follows those that it reads. Not every exporter writes one.

use std::collections::{HashMap, HashSet};

use fuselift_ir::Result;

use super::node::Label;
use super::proto::{GraphProto, NodeProto};

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unseen,
    WaitingForInputs,
    Placed,
}

/// Keeps the file's order as far as that is valid.
pub fn dependencies_first(nodes: &[NodeProto]) -> Result<Vec<&NodeProto>> {
    let outputs = (0..).zip(nodes).flat_map(|(position, node)| node.output.iter().map(move |name| (&**name, position)));
    let producers: HashMap<&str, usize> = outputs.filter(|(name, _)| !name.is_empty()).collect();

    let mut states = vec![State::Unseen; nodes.len()];
    let mut order = Vec::with_capacity(nodes.len());
    let mut stack = Vec::new();
    for root in 0..nodes.len() {
        if states[root] == State::Unseen {
            stack.push((root, names_read(&nodes[root]).into_iter()));
        }
        while let Some((position, inputs)) = stack.last_mut() {
            states[*position] = State::WaitingForInputs;
            let Some(name) = inputs.next() else {
                states[*position] = State::Placed;
                order.push(&nodes[*position]);
                stack.pop();
                continue;
            };
            match producers.get(name).map(|&producer| (producer, states[producer])) {
                Some((producer, State::Unseen)) => stack.push((producer, names_read(&nodes[producer]).into_iter())),
                Some((producer, State::WaitingForInputs)) => {
                    return Err(invalid!(
                        "{}: the graph has a cycle: '{name}' depends on itself",
                        Label(&nodes[producer])
                    ));
                }
                Some((_, State::Placed)) | None => {}
            }
        }
    }
    Ok(order)
}

/// A node's inputs, and what its subgraphs take from around it.
pub fn names_read(node: &NodeProto) -> Vec<&str> {
    let subgraphs = node.attribute.iter().filter_map(|attribute| attribute.g.as_deref());
    node.input.iter().map(String::as_str).chain(subgraphs.flat_map(captured_names)).collect()
}

/// The names that a graph reads but does not define, once each.
pub fn captured_names(graph: &GraphProto) -> Vec<&str> {
    let mut known: HashSet<&str> = graph.node.iter().flat_map(|node| &node.output).map(String::as_str).collect();
    known.extend(graph.input.iter().map(|input| &*input.name));
    known.extend(graph.initializer.iter().map(|tensor| &*tensor.name));
    known.insert("");
    let read = graph.node.iter().flat_map(names_read).chain(graph.output.iter().map(|output| &*output.name));
    read.filter(|name| known.insert(name)).collect()
}
