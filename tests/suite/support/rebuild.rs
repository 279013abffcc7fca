//! Copies a graph with changes, for checks that need its intermediates and for shrinking.

use std::collections::HashMap;

use fuselift::ir::{Builder, Dim, Graph, NodeId, Op, Symbol, Value};

use super::Outcome;

#[derive(Default)]
pub struct Changes {
    pub outputs: Vec<(String, NodeId)>,
    /// These nodes become further inputs, in this order, with these names.
    pub cuts: Vec<(String, NodeId)>,
    /// The users of the first node read the second.
    pub bypass: Option<(NodeId, NodeId)>,
    pub dropped_input: Option<usize>,
    pub substitutions: HashMap<Symbol, Dim>,
}

impl Changes {
    pub fn none(graph: &Graph) -> Changes {
        let names = graph.signature().outputs.iter().map(|output| output.name.clone());
        Changes { outputs: names.zip(graph.outputs().iter().copied()).collect(), ..Changes::default() }
    }

    /// The copy, without the nodes that no output needs.
    pub fn apply(mut self, graph: &Graph) -> Outcome<Graph> {
        let builder = Builder::new(&graph.signature().name);
        let mut copies: Vec<Option<Value>> = vec![None; graph.len()];
        let inputs = graph.signature().inputs.iter().zip(graph.nodes());
        for (input, node) in inputs.filter(|(_, node)| Some(node.index()) != self.dropped_input) {
            let copy = builder.input(&input.name, input.ty.dtype, input.ty.shape.iter().map(|dim| self.dim(dim)));
            if !input.host_values.is_empty() {
                self.substitutions.extend(input.host_values.iter().cloned().zip(copy.host_values()));
            }
            copies[node.index()] = Some(copy);
        }
        for (name, node) in &self.cuts {
            let ty = graph.ty(*node);
            copies[node.index()] = Some(builder.input(name, ty.dtype, ty.shape.iter().map(|dim| self.dim(dim))));
        }

        let resolve =
            |node: NodeId| self.bypass.filter(|bypass| bypass.0 == node).map_or(node, |bypass| bypass.1).index();
        let mut is_needed = vec![false; graph.len()];
        self.outputs.iter().for_each(|&(_, node)| is_needed[resolve(node)] = true);
        for node in graph.nodes().rev() {
            is_needed[node.index()] |= !graph.op(node).binds().is_empty();
            is_needed[node.index()] &= copies[node.index()].is_none();
            if is_needed[node.index()] {
                graph.operands(node).iter().for_each(|&operand| is_needed[resolve(operand)] = true);
            }
        }
        for node in graph.nodes().filter(|node| is_needed[node.index()]) {
            let operands: Vec<Value> =
                graph.operands(node).iter().filter_map(|&operand| copies[resolve(operand)]).collect();
            copies[node.index()] = Some(match graph.op(node) {
                Op::Input(_) => return Err("an input that is needed was dropped".into()),
                Op::Constant(position) => builder.constant(graph.constant(*position).clone()),
                op => builder.apply(self.op(op), &operands),
            });
        }
        self.outputs.iter().for_each(|(name, node)| builder.output(name, copies[resolve(*node)].unwrap()));
        Ok(builder.finish()?)
    }

    fn dim(&self, dim: &Dim) -> Dim {
        dim.substitute(&mut |symbol| self.substitutions.get(symbol).cloned())
    }

    fn op(&self, op: &Op) -> Op {
        let mut op = op.clone();
        op.sizes_mut().into_iter().for_each(|dim| *dim = self.dim(dim));
        op
    }
}
