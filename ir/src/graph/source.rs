//! Where nodes came from.

use std::fmt;
use std::iter::zip;
use std::panic::Location;
use std::sync::Arc;

use super::{Graph, NodeId, NodeIndex};
use crate::Op;

/// A handle to a [`Source`] in a graph's table. Passes copy it to the nodes that they derive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SourceId(pub(super) u32);

/// What the user wrote that became a node. It plays no part in a graph's equality.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Source {
    /// Where it was written.
    pub origin: Origin,
    /// The user's name for the value.
    pub name: Option<Arc<str>>,
    /// Whether the node is a part of the gradient of what was written there.
    pub is_gradient: bool,
}

/// A place in a front end's input.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// A place in the text form.
    Text {
        /// The line, from 1.
        line: u32,
        /// The character in that line, from 1.
        column: u32,
    },
    /// A node of an imported model, by name.
    Node(Arc<str>),
    /// A line of a program that was traced.
    Line {
        /// The source file.
        file: Arc<str>,
        /// The line, from 1.
        line: u32,
    },
    /// A call of the builder.
    Rust(&'static Location<'static>),
}

/// For caches, which take equal graphs for one.
#[doc(hidden)]
impl Graph {
    /// Whether each node came from where that of an equal graph did.
    pub fn has_sources_of(&self, equal: &Graph) -> bool {
        let is_alike = |node: NodeId| {
            let [own, other] = [self, equal].map(|graph| graph.describe_source(graph.source(node)));
            let mut subgraphs = zip(self.op(node).subgraphs(), equal.op(node).subgraphs());
            own == other && subgraphs.all(|(own, other)| own.has_sources_of(other))
        };
        self.nodes().all(is_alike)
    }

    /// A copy that shares its constants, with the sources of an equal graph.
    pub fn with_sources_of(&self, equal: &Graph) -> Graph {
        let mut copy = Graph { sources: equal.sources.clone(), merged: equal.merged.clone(), ..self.clone() };
        for node in self.nodes() {
            let own = &mut copy.dag[NodeIndex::new(node.index())];
            own.source = equal.source(node);
            let subgraphs = match &mut own.op {
                Op::Branch(branch) => &mut branch.arms,
                Op::Loop(repeat) => std::slice::from_mut(&mut repeat.body),
                _ => continue,
            };
            zip(subgraphs, equal.op(node).subgraphs())
                .for_each(|(own, other)| *own = own.with_sources_of(other).into());
        }
        copy
    }
}

impl Source {
    /// Where it was written, and whether it is for the gradient.
    #[doc(hidden)]
    pub fn place(&self) -> impl fmt::Display {
        fmt::from_fn(|f| write!(f, "{}{}", self.origin, if self.is_gradient { " (gradient)" } else { "" }))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Origin::Text { line, column } => write!(f, "line {line}, column {column}"),
            Origin::Node(name) => write!(f, "node {name:?}"),
            Origin::Line { file, line } => write!(f, "{}:{line}", file.escape_debug()),
            Origin::Rust(location) => location.fmt(f),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "`{}` at {}", name.escape_debug(), self.place()),
            None => self.place().fmt(f),
        }
    }
}
