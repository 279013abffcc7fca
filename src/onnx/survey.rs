//! A look at every node that a model can reach, before any is translated.
//!
//! It finds all unsupported ops, so that the user learns of them at once. It also bounds the
//! expansion of functions, which it sees once each, however often they are called.

use std::collections::{BTreeMap, HashMap};

use fuselift_ir::{Error, ErrorKind, MAX_NODES, Result};

use super::functions::{Callee, Frame};
use super::names::quoted_up_to;
use super::nested::MAX_NESTING;
use super::node::Label;
use super::proto::{FunctionProto, GraphProto, NodeProto};

/// How many nodes an error names for each unsupported op.
const NODES_SHOWN: usize = 5;

pub fn check<'m>(graph: &'m GraphProto, frame: &Frame<'m>) -> Result<()> {
    let mut survey = Survey::default();
    survey.body(&graph.node, frame, 0)?;
    if survey.unsupported.is_empty() {
        return Ok(());
    }
    let mut message = "the model has ops that are not supported:".to_owned();
    for (op, nodes) in survey.unsupported {
        let names = quoted_up_to(NODES_SHOWN, nodes.iter().map(|node| Label(node).name()));
        message += &format!("\n  {op} at {names}");
    }
    Err(unsupported!("{message}"))
}

#[derive(Default)]
struct Survey<'m> {
    unsupported: BTreeMap<String, Vec<&'m NodeProto>>,
    /// `None` while its body is being surveyed.
    functions: HashMap<*const FunctionProto, Option<Extent>>,
}

/// What a body expands to.
#[derive(Clone, Copy, Default)]
struct Extent {
    nodes: usize,
    nesting: usize,
}

impl<'m> Survey<'m> {
    fn body(&mut self, nodes: &'m [NodeProto], frame: &Frame<'m>, depth: usize) -> Result<Extent> {
        let mut extent = Extent { nodes: nodes.len(), nesting: 0 };
        extent.check(depth)?;
        for node in nodes {
            let mut bodies = Vec::new();
            match frame.callee(node)? {
                Callee::Op(..) => {}
                Callee::Function(function) => bodies.push(self.function(function, frame, depth + 1)?),
                Callee::Unsupported(op) => self.unsupported.entry(op).or_default().push(node),
            }
            for graph in node.attribute.iter().filter_map(|attribute| attribute.g.as_deref()) {
                bodies.push(self.body(&graph.node, frame, depth + 1)?);
            }
            for body in bodies {
                extent = Extent { nodes: extent.nodes + body.nodes, nesting: extent.nesting.max(body.nesting + 1) };
                extent.check(depth)?;
            }
        }
        Ok(extent)
    }

    fn function(&mut self, function: &'m FunctionProto, caller: &Frame<'m>, depth: usize) -> Result<Extent> {
        if let Some(known) = self.functions.get(&(function as _)) {
            return known.ok_or_else(|| invalid!("the function '{}' calls itself", function.name));
        }
        self.functions.insert(function, None);
        let extent = self.body(&function.node, &caller.of_function(function), depth)?;
        self.functions.insert(function, Some(extent));
        Ok(extent)
    }
}

impl Extent {
    fn check(self, depth: usize) -> Result<()> {
        let limit = match self {
            _ if self.nodes > MAX_NODES => format!("{MAX_NODES} nodes"),
            _ if depth + self.nesting > MAX_NESTING => format!("{MAX_NESTING} levels of nesting"),
            _ => return Ok(()),
        };
        Err(Error::new(
            ErrorKind::OverLimit,
            format!("with its functions expanded, the model is over the limit of {limit}"),
        ))
    }
}
