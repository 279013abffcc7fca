//! An order of the nodes in which each follows those that it reads. Not every exporter writes one.

use std::collections::HashMap;

use fuselift_ir::Result;

use super::node::Label;
use super::proto::NodeProto;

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
            stack.push((root, nodes[root].input.iter()));
        }
        while let Some((position, inputs)) = stack.last_mut() {
            states[*position] = State::WaitingForInputs;
            let Some(name) = inputs.next() else {
                states[*position] = State::Placed;
                order.push(&nodes[*position]);
                stack.pop();
                continue;
            };
            match producers.get(&**name).map(|&producer| (producer, states[producer])) {
                Some((producer, State::Unseen)) => stack.push((producer, nodes[producer].input.iter())),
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
