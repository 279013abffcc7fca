//! A stage as lines of text, each with the nodes of the simplified graph that it derives from.

use std::fmt::{self, Formatter};

use fuselift_ir::NodeId;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    /// Indented, and without a line break.
    pub text: String,
    /// In order. What only counts loops or keeps to the calling convention has none.
    pub nodes: Vec<NodeId>,
}

impl Line {
    /// `depth` counts steps of two spaces.
    pub fn new(depth: usize, text: impl fmt::Display, nodes: &[NodeId]) -> Line {
        Line { text: format!("{:1$}{text}", "", 2 * depth), nodes: nodes.to_vec() }
    }
}

/// Writes the text alone.
pub fn write_plain(lines: &[Line], f: &mut Formatter<'_>) -> fmt::Result {
    lines.iter().try_for_each(|line| writeln!(f, "{}", line.text))
}

/// Adds to a set of nodes that is kept in order.
pub fn merge(nodes: &mut Vec<NodeId>, more: &[NodeId]) {
    for &node in more {
        if let Err(position) = nodes.binary_search(&node) {
            nodes.insert(position, node);
        }
    }
}
