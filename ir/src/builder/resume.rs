//! For transforms that read a graph while they add to it.

use std::cell::{Ref, RefCell};

use super::State;
use super::region::Regions;
use crate::graph::Condition;
use crate::{Builder, Graph, NodeId, Result, Value};

impl Builder {
    /// A builder that already has the graph's inputs, nodes and constraints, but none of its outputs.
    pub(crate) fn resume(graph: &Graph, name: &str) -> Builder {
        let (settled, regions, mut graph) = (Condition::all_of(graph), Regions::of(graph), graph.clone());
        graph.signature_mut().name = name.into();
        graph.signature_mut().outputs.clear();
        Builder { state: RefCell::new(State { graph, settled, regions, ..State::default() }) }
    }

    /// The nodes so far. No op can be added while this is held.
    pub(crate) fn graph(&self) -> Ref<'_, Graph> {
        Ref::map(self.state.borrow(), |state| &state.graph)
    }

    /// The value of one of this builder's [nodes](Value::node), for a front end that cannot hold a borrow.
    pub fn value(&self, node: NodeId) -> Value<'_> {
        if node.index() >= self.graph().len() {
            return self.fail(crate::error::invalid!("{node:?} belongs to another builder"));
        }
        Value { builder: self, node: Some(node) }
    }

    /// Runs `build`, whose nodes and errors are for the gradient of what became `node`.
    pub(crate) fn on_behalf_of<T>(&self, node: NodeId, build: impl FnOnce() -> Result<T>) -> Result<T> {
        let source = self.graph().source(node);
        let origin = self.graph().describe_source(source).origin.clone();
        let outer = self.state.borrow_mut().origin.replace(origin);
        let earlier = self.state.borrow_mut().error.take();
        self.state.borrow_mut().is_gradient = true;
        let built = build();
        let built = self.take_error().and(built);
        let mut state = self.state.borrow_mut();
        (state.origin, state.error, state.is_gradient) = (outer, earlier, false);
        built.map_err(|error| error.context(state.graph.describe_source(source)))
    }
}
