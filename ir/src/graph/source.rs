//! Where nodes came from.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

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
            Some(name) => write!(f, "`{}` at {}", name.escape_debug(), self.origin),
            None => self.origin.fmt(f),
        }
    }
}
