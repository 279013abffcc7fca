//! Subgraphs, while they are built.
//!
//! Their nodes go into the one graph, like any others, so that they can use every value so far.
//! When a region closes they are copied into a graph of their own. The originals keep their ids,
//! and are dropped when the function is finished.

use rustc_hash::{FxHashMap, FxHashSet};

use super::State;
use crate::error::ensure;
use crate::flow::check_nesting;
use crate::graph::Condition;
use crate::{Constraint, Dim, Graph, Input, NodeId, Op, Output, Result, Symbol, TensorType};

/// A view of a constant is made again in a subgraph, if it is at most this many ops.
const MAX_REMADE_VIEWS: usize = 8;

#[derive(Default)]
pub(super) struct Regions {
    depth: usize,
    /// For each node so far, whether it lies in a closed region.
    closed: Vec<bool>,
    /// The names of the symbols that ops bind.
    names: FxHashSet<String>,
    /// Those that inputs bind, which may be the `?0` of another function's output.
    input_names: FxHashSet<String>,
}

/// An open region, and what it has put aside of the one around it.
pub(crate) struct Region {
    first_node: usize,
    outer_constraints: Vec<Constraint>,
    outer_settled: FxHashSet<Condition>,
    /// What stands for each carried value.
    pub(super) parameters: Vec<NodeId>,
}

pub(crate) struct Subgraph {
    pub graph: Graph,
    /// The values outside that are its inputs, after the parameters.
    pub captures: Vec<NodeId>,
}

impl Regions {
    pub fn is_closed(&self, node: NodeId) -> bool {
        self.closed.get(node.index()) == Some(&true)
    }

    /// A symbol that nothing binds yet.
    pub fn fresh(&mut self, make: fn(&str) -> Symbol) -> Symbol {
        let mut names = (self.names.len()..).map(|number| format!("?{number}"));
        let symbol = make(
            &names.find(|name| !self.names.contains(name) && !self.input_names.contains(name)).unwrap_or_default(),
        );
        self.reserve(&symbol);
        symbol
    }

    pub fn has(&self, symbol: &Symbol) -> bool {
        self.names.contains(&symbol.to_string())
    }

    pub fn reserve(&mut self, symbol: &Symbol) {
        self.names.insert(symbol.to_string());
    }

    pub fn reserve_those_of(&mut self, op: &Op, ty: &TensorType) {
        op.binds().iter().for_each(|symbol| self.reserve(symbol));
        match op {
            Op::Loop(repeat) => self.reserve(&repeat.counter),
            Op::Input(_) => self.input_names.extend(ty.shape.iter().filter_map(Dim::as_symbol).map(Symbol::to_string)),
            _ => {}
        }
    }

    /// Those of its subgraphs too.
    pub fn of(graph: &Graph) -> Regions {
        let (mut regions, mut pending) = (Regions::default(), vec![graph]);
        while let Some(graph) = pending.pop() {
            for node in graph.nodes() {
                regions.reserve_those_of(graph.op(node), graph.ty(node));
                pending.extend(graph.op(node).subgraphs().iter().map(|inner| &**inner));
            }
        }
        regions
    }
}

impl State {
    pub(super) fn open_region(&mut self) -> Result<Region> {
        check_nesting(self.regions.depth)?;
        self.regions.depth += 1;
        Ok(Region {
            first_node: self.graph.len(),
            outer_constraints: std::mem::take(&mut self.graph.signature_mut().constraints),
            outer_settled: std::mem::take(&mut self.settled),
            parameters: Vec::new(),
        })
    }

    /// It is closed even if there is an error among the outputs.
    pub(super) fn close_region(&mut self, region: Region, outputs: Result<Vec<NodeId>>) -> Result<Subgraph> {
        let mut inner =
            State { settled: std::mem::replace(&mut self.settled, region.outer_settled), ..State::default() };
        inner.graph.signature_mut().constraints =
            std::mem::replace(&mut self.graph.signature_mut().constraints, region.outer_constraints);
        let is_own = |node: &NodeId| !self.regions.is_closed(*node) && !matches!(self.graph.op(*node), Op::Input(_));
        let own: Vec<NodeId> = self.graph.nodes_from(region.first_node).filter(is_own).collect();
        self.regions.depth -= 1;
        self.regions.closed.resize(self.graph.len(), false);
        own.iter().for_each(|node| self.regions.closed[node.index()] = true);

        let mut copier = Copier { from: &self.graph, to: inner, copies: FxHashMap::default(), captures: Vec::new() };
        region.parameters.iter().try_for_each(|&parameter| copier.input(parameter).map(drop))?;
        own[region.parameters.len()..].iter().try_for_each(|&node| copier.copy(node).map(drop))?;
        let outputs = outputs?.into_iter().map(|output| copier.operand(output)).collect::<Result<Vec<_>>>()?;
        let (mut graph, captures) = (copier.to.graph, copier.captures);
        let declared =
            |(position, &node): (usize, _)| Output { name: position.to_string(), ty: graph.ty(node).clone() };
        graph.signature_mut().outputs = outputs.iter().enumerate().map(declared).collect();
        graph.set_outputs(outputs);
        graph.order_constraints();
        Ok(Subgraph { graph: graph.with_inputs_first()?, captures })
    }

    /// A value that the next trip replaces. It comes before the region's other nodes.
    pub(super) fn add_parameter(&mut self, region: &mut Region, ty: TensorType, like: NodeId) -> Result<NodeId> {
        let like = self.graph.describe_source(self.graph.source(like));
        let source = self.graph.add_source(like.origin.clone(), like.is_gradient);
        let node = self.graph.push_typed(Op::Result(region.parameters.len()), ty, &[], source)?;
        region.parameters.push(node);
        Ok(node)
    }

    /// The graph without its closed regions, but for the constants that were used outside them.
    pub(super) fn into_open_nodes(mut self) -> Result<Graph> {
        ensure!(self.regions.depth == 0, "a branch's arm or a loop's body was left unfinished");
        self.graph.order_constraints();
        if self.regions.closed.is_empty() {
            return Ok(self.graph);
        }
        let mut is_kept: Vec<bool> = self.graph.nodes().map(|node| !self.regions.is_closed(node)).collect();
        let used = self.graph.nodes().filter(|&node| !self.regions.is_closed(node));
        for node in used.flat_map(|node| self.graph.operands(node)).chain(self.graph.outputs()) {
            is_kept[node.index()] = true;
        }
        self.graph.reordered(self.graph.nodes().filter(|node| is_kept[node.index()]))
    }
}

struct Copier<'a> {
    from: &'a Graph,
    to: State,
    copies: FxHashMap<NodeId, NodeId>,
    captures: Vec<NodeId>,
}

impl Copier<'_> {
    fn operand(&mut self, node: NodeId) -> Result<NodeId> {
        match self.copies.get(&node) {
            Some(&copy) => Ok(copy),
            None if self.is_free_to_remake(node) => self.copy(node),
            None => {
                self.captures.push(node);
                self.input(node)
            }
        }
    }

    /// A constant shares its bytes with its copies, and a subgraph that knows it for one compiles better.
    fn is_free_to_remake(&self, mut node: NodeId) -> bool {
        for _ in 0..=MAX_REMADE_VIEWS {
            match self.from.op(node) {
                Op::Scalar(..) | Op::Constant(_) | Op::Size(_) | Op::Iota(_) => return true,
                Op::Broadcast(_) | Op::Transpose(_) | Op::Reshape(_) | Op::Slice(_) => {
                    node = self.from.operands(node)[0];
                }
                _ => break,
            }
        }
        false
    }

    fn copy(&mut self, node: NodeId) -> Result<NodeId> {
        let operands = self.from.operands(node).iter().map(|&operand| self.operand(operand));
        let operands = operands.collect::<Result<Vec<_>>>()?;
        let op = match self.from.op(node) {
            Op::Constant(position) => Op::Constant(self.to.graph.add_constant(self.from.constant(*position).clone())),
            op => op.clone(),
        };
        self.add(node, op, &operands)
    }

    fn input(&mut self, node: NodeId) -> Result<NodeId> {
        let inputs = &mut self.to.graph.signature_mut().inputs;
        let position = inputs.len();
        inputs.push(Input { name: position.to_string(), ty: self.from.ty(node).clone(), host_values: Vec::new() });
        self.add(node, Op::Input(position), &[])
    }

    fn add(&mut self, node: NodeId, op: Op, operands: &[NodeId]) -> Result<NodeId> {
        let source = self.from.describe_source(self.from.source(node));
        self.to.origin = Some(source.origin.clone());
        let copy = self.to.push(op, operands, std::panic::Location::caller())?;
        *self.to.graph.source_mut(copy) = source.clone();
        self.copies.insert(node, copy);
        Ok(copy)
    }
}
