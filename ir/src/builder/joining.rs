//! Makes the node of a branch or a loop from its closed regions. The text form uses these steps too.

use std::iter::zip;
use std::sync::Arc;

use super::Trip;
use super::region::{Region, Subgraph};
use crate::error::ensure;
use crate::graph::Binders;
use crate::{Branch, Builder, Dim, Loop, NodeId, Op, Relation, Result, SliceAxis, Symbol, TensorType, Value};

/// A loop whose body is being built.
pub(crate) struct OpenLoop {
    pub(super) region: Region,
    counter: Symbol,
    initial: Vec<NodeId>,
    types: Vec<TensorType>,
    varying: Vec<Symbol>,
}

/// Names the size that is known only afterwards at this axis of this result, or leaves that to the builder.
pub(crate) type Naming<'a> = &'a dyn Fn(usize, usize) -> Option<Symbol>;

impl Builder {
    pub(crate) fn open_region(&self) -> Result<Region> {
        self.state.borrow_mut().open_region()
    }

    pub(crate) fn close_region(&self, region: Region, outputs: &[Value<'_>]) -> Result<Subgraph> {
        let outputs = outputs.iter().map(|&output| self.node_of(output)).collect();
        self.state.borrow_mut().close_region(region, outputs)
    }

    pub(crate) fn discard_region(&self, region: Region) {
        _ = self.close_region(region, &[]);
    }

    pub(crate) fn join_arms(&self, condition: Dim, arms: [Subgraph; 2], naming: Naming) -> Result<(Op, Vec<NodeId>)> {
        let [first, second] = arms.each_ref().map(|arm| &arm.graph.signature().outputs);
        ensure!(first.len() == second.len(), "the arms give {} and {} values", first.len(), second.len());
        let binders = arms.each_ref().map(|arm| Binders::of(&arm.graph));
        let (mut results, mut binds) = (Vec::new(), Vec::new());
        for (position, (a, b)) in zip(first, second).map(|(a, b)| (&a.ty, &b.ty)).enumerate() {
            let are_alike = a.dtype == b.dtype && a.rank() == b.rank();
            ensure!(are_alike, "the arms give {a} and {b}, but must agree in dtype and rank");
            let mut result = a.clone();
            for (axis, size) in result.shape.iter_mut().enumerate() {
                let is_open = *size != b.shape[axis] || binders.iter().any(|own| own.last([&*size]).is_some());
                if let Some(symbol) = naming(position, axis).or_else(|| is_open.then(|| self.fresh_size())) {
                    *size = symbol.clone().into();
                    binds.push(symbol);
                }
            }
            results.push(result);
        }
        let operands = arms.iter().flat_map(|arm| &arm.captures).copied().collect();
        let arms = arms.map(|arm| Arc::new(arm.graph));
        Ok((Op::Branch(Box::new(Branch { condition, arms, results, binds })), operands))
    }

    /// `types` are those of the carried values, in which each of `varying` is one whole axis.
    #[track_caller]
    pub(crate) fn open_loop<'b>(
        &'b self,
        counter: Symbol,
        initial: &[Value<'b>],
        types: Vec<TensorType>,
        varying: Vec<Symbol>,
    ) -> Result<(OpenLoop, Vec<Value<'b>>)> {
        let initial = self.conformed_nodes(initial, &types, &varying)?;
        let mut state = self.state.borrow_mut();
        varying.iter().chain([&counter]).for_each(|symbol| state.regions.reserve(symbol));
        let mut region = state.open_region()?;
        let current = zip(&types, &initial).map(|(ty, &like)| state.add_parameter(&mut region, ty.clone(), like));
        let current = current.map(|node| Ok(Value { builder: self, node: Some(node?) })).collect::<Result<_>>()?;
        Ok((OpenLoop { region, counter, initial, types, varying }, current))
    }

    #[track_caller]
    pub(crate) fn close_loop(
        &self,
        open: OpenLoop,
        trips: Dim,
        trip: Trip,
        naming: Naming,
    ) -> Result<(Op, Vec<NodeId>)> {
        let OpenLoop { region, counter, initial, types, varying } = open;
        let (carried, given) = (types.len(), trip.carried.len());
        let outputs = self.conformed_nodes(&trip.carried, &types, &varying).and_then(|next| {
            next.into_iter().map(Ok).chain(trip.stacked.iter().map(|&output| self.node_of(output))).collect()
        });
        let Subgraph { graph, captures } = self.state.borrow_mut().close_region(region, outputs)?;
        ensure!(given == carried, "the loop carries {carried} values, but its body gives {given}");

        let proceed = if trip.proceed.as_constant().is_some_and(|known| known != 0) { Dim::ONE } else { trip.proceed };
        let binds = varying.iter().cloned().chain((proceed != 1).then(|| counter.clone())).collect();
        let (own, body) = (Binders::of(&graph), Arc::new(graph));
        let mut repeat = Loop { trips, counter, proceed, carried, body: body.clone(), results: types, binds };
        for (position, output) in body.signature().outputs.iter().enumerate().skip(carried) {
            let mut result = output.ty.clone();
            for (axis, size) in (1..).zip(&mut result.shape) {
                let changes = size.any_symbol(&mut |symbol| *symbol == repeat.counter || varying.contains(symbol));
                let is_open = changes || own.last([&*size]).is_some();
                if let Some(symbol) = naming(position, axis).or_else(|| is_open.then(|| self.fresh_size())) {
                    *size = symbol.clone().into();
                    repeat.binds.push(symbol);
                }
            }
            result.shape.insert(0, repeat.trips_made());
            repeat.results.push(result);
        }
        Ok((Op::Loop(Box::new(repeat)), [initial, captures].concat()))
    }

    #[track_caller]
    fn conformed_nodes(&self, values: &[Value<'_>], types: &[TensorType], varying: &[Symbol]) -> Result<Vec<NodeId>> {
        let mut nodes = Vec::with_capacity(values.len());
        for (value, ty) in zip(values, types) {
            nodes.push(self.node_of(value.conformed(ty, varying)?)?);
        }
        Ok(nodes)
    }

    /// Adds a node and its results, or gives `count` values that have failed.
    #[track_caller]
    pub(crate) fn add_results(&self, node: Result<(Op, Vec<NodeId>)>, count: usize) -> Vec<Value<'_>> {
        let call = match node {
            Ok((op, operands)) => self.apply(op, &Vec::from_iter(operands.into_iter().map(|node| self.value(node)))),
            Err(error) => self.fail(error),
        };
        self.results_of(call, count)
    }
}

impl<'b> Value<'b> {
    /// The same tensor, with the sizes of a carried value where those do not vary.
    #[track_caller]
    fn conformed(self, ty: &TensorType, varying: &[Symbol]) -> Result<Value<'b>> {
        self.builder.node_of(self)?;
        let own = self.ty();
        let reason = format!("the loop carries {ty}, but is given {own}");
        ensure!(own.dtype == ty.dtype && own.rank() == ty.rank(), "{reason}");
        let mut shape = own.shape.clone();
        for (size, wanted) in zip(&mut shape, &ty.shape) {
            if !wanted.as_symbol().is_some_and(|symbol| varying.contains(symbol)) {
                self.builder.require(&*size, Relation::Equal, wanted, &reason);
                *size = wanted.clone();
            }
        }
        if shape == own.shape {
            return Ok(self);
        }
        Ok(self.builder.apply(Op::Slice(shape.into_iter().map(SliceAxis::first).collect()), &[self]))
    }
}
