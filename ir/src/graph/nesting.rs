//! The verifier's part for the ops that hold subgraphs or bind symbols. Their invariants:
//!
//! 1. A symbol is bound once, and is used only after that, in the same graph or in those inside it.
//! 2. A subgraph's inputs have the types of its node's operands, and none is a host input.
//! 3. Each axis of a result is a symbol that the node binds for it alone, or else the size that
//!    the subgraph gives it, and known before the node runs.

use std::iter::zip;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::error::{ensure, invalid};
use crate::flow::check_nesting;
use crate::{Branch, Dim, Graph, Loop, NodeId, Op, Result, Symbol, TensorType};

/// The symbols that have values at some point of a function.
#[derive(Default)]
pub(super) struct Visible {
    by_name: FxHashMap<String, Symbol>,
    in_order: Vec<String>,
    pub depth: usize,
}

impl Visible {
    /// For a symbol that several inputs may give.
    pub fn share(&mut self, symbol: &Symbol) -> Result<()> {
        match self.by_name.get(&symbol.to_string()) {
            Some(earlier) => ensure!(earlier == symbol, "`{symbol}` names both a size and a host value"),
            None => self.bind(symbol)?,
        }
        Ok(())
    }

    pub fn check(&self, size: &Dim) -> Result<()> {
        let mut result = Ok(());
        size.for_each_symbol(|symbol| {
            let bound = match symbol.name() {
                Some(name) => self.by_name.get(name),
                None => self.by_name.get(&symbol.to_string()),
            };
            if bound != Some(symbol) {
                result = Err(invalid!("no input gives the size `{symbol}`: it must be a whole axis or a host value"));
            }
        });
        result
    }

    fn bind(&mut self, symbol: &Symbol) -> Result<()> {
        let is_new = self.by_name.insert(symbol.to_string(), symbol.clone()).is_none();
        ensure!(is_new, "the size `{symbol}` has a value already");
        self.in_order.push(symbol.to_string());
        Ok(())
    }

    /// Verifies a subgraph that also sees `given`, and then `last` among the subgraph's own symbols.
    fn enter<'a>(&mut self, graph: &Graph, given: impl IntoIterator<Item = &'a Symbol>, last: &Dim) -> Result<()> {
        check_nesting(self.depth)?;
        let outside = self.in_order.len();
        given.into_iter().try_for_each(|symbol| self.bind(symbol))?;
        self.depth += 1;
        graph.verify_among(self)?;
        self.check(last)?;
        self.depth -= 1;
        self.in_order.drain(outside..).for_each(|name| _ = self.by_name.remove(&name));
        Ok(())
    }
}

/// The symbols of a node that no axis of a result has claimed yet.
struct Unclaimed<'a>(FxHashSet<&'a Symbol>);

impl Unclaimed<'_> {
    /// Checks the axes of a result against those of the values that it may be.
    fn check(&mut self, result: &TensorType, sources: &[&TensorType], visible: &Visible) -> Result<()> {
        let differs = |source: &TensorType| invalid!("a result is {result}, but is given {source}");
        if let Some(other) = sources.iter().find(|other| (other.dtype, other.rank()) != (result.dtype, result.rank())) {
            return Err(differs(other));
        }
        for (axis, size) in result.shape.iter().enumerate() {
            if !size.as_symbol().is_some_and(|symbol| !symbol.is_signed() && self.0.remove(symbol)) {
                visible.check(size)?;
                sources.iter().find(|other| other.shape[axis] != *size).map_or(Ok(()), |other| Err(differs(other)))?;
            }
        }
        Ok(())
    }

    fn finish(self) -> Result<()> {
        self.0.into_iter().min().map_or(Ok(()), |symbol| Err(invalid!("`{symbol}` is the size of no result")))
    }
}

impl Graph {
    /// Checks the node's subgraphs, and makes the symbols that it binds visible.
    pub(super) fn verify_flow(&self, node: NodeId, visible: &mut Visible) -> Result<()> {
        let operands = || self.operands(node).iter().map(|&operand| self.ty(operand)).collect::<Vec<_>>();
        match self.op(node) {
            Op::Branch(branch) => verify_branch(branch, &operands(), visible)?,
            Op::Loop(repeat) => verify_loop(repeat, &operands(), visible)?,
            _ => {}
        }
        self.op(node).binds().iter().try_for_each(|symbol| {
            ensure!(symbol.name().is_some(), "the size `{symbol}` needs a name");
            visible.bind(symbol)
        })
    }
}

fn verify_branch(branch: &Branch, operands: &[&TensorType], visible: &mut Visible) -> Result<()> {
    visible.check(&branch.condition)?;
    let inputs: Vec<_> = branch.arms.iter().flat_map(|arm| &arm.signature.inputs).map(|input| &input.ty).collect();
    ensure!(inputs == operands, "the operands of a branch are not the inputs of its arms");
    for arm in &branch.arms {
        ensure!(arm.signature.outputs.len() == branch.results.len(), "an arm has the wrong number of outputs");
        visible.enter(arm, [], &Dim::ONE)?;
    }
    let mut unclaimed = Unclaimed(branch.binds.iter().collect());
    for (position, result) in branch.results.iter().enumerate() {
        unclaimed.check(result, &branch.arms.each_ref().map(|arm| &arm.signature.outputs[position].ty), visible)?;
    }
    unclaimed.finish()
}

fn verify_loop(repeat: &Loop, operands: &[&TensorType], visible: &mut Visible) -> Result<()> {
    let (inputs, outputs, carried) = (&repeat.body.signature.inputs, &repeat.body.signature.outputs, repeat.carried);
    let fits = inputs.len() == operands.len() && outputs.len() == repeat.results.len();
    ensure!(fits && carried <= inputs.len().min(outputs.len()), "a loop's body has the wrong number of values");
    let declared = repeat.results[..carried].iter().chain(operands[carried..].iter().copied());
    ensure!(declared.eq(inputs.iter().map(|input| &input.ty)), "the operands of a loop are not the inputs of its body");
    visible.check(&repeat.trips)?;

    let mut unclaimed = Unclaimed(repeat.binds.iter().collect());
    let is_bound = unclaimed.0.remove(&repeat.counter);
    ensure!(is_bound == (repeat.proceed != 1), "a loop binds its counter just if it may end early");
    ensure!(!repeat.counter.is_signed() && repeat.counter.name().is_some(), "a loop's counter must be a named size");
    let before = unclaimed.0.clone();
    for ((result, output), initial) in zip(&repeat.results[..carried], outputs).zip(operands) {
        unclaimed.check(result, &[initial, &output.ty], visible)?;
    }
    let varying = before.difference(&unclaimed.0).copied().chain([&repeat.counter]);
    visible.enter(&repeat.body, varying, &repeat.proceed)?;
    for (result, output) in zip(&repeat.results, outputs).skip(carried) {
        ensure!(result.shape.first() == Some(&repeat.trips_made()), "{result} has no axis for a loop's trips");
        unclaimed.check(&TensorType::new(result.dtype, &result.shape[1..]), &[&output.ty], visible)?;
    }
    unclaimed.finish()
}
