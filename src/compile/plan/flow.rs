//! The steps of a branch, a loop, and a read of sizes.
//!
//! A subgraph reads its operands where they are, and writes its outputs where its node's results
//! will be read. So nothing is copied on the way in or out, but for a loop's initial values.

use std::iter::zip;

use fuselift_ir::{Branch, Constraint, Dim, Loop, NodeId, Op, Relation, Result, Symbol};

use super::Part;
use super::part::{Destination, PartPlanner};
use super::work::type_of;
use crate::kernel::Storage;
use crate::runtime::arithmetic::Operand::{self, Constant, Register};
use crate::runtime::arithmetic::Operation::{Add, FloorDiv, Max, Min, Mul};
use crate::runtime::plan::Slot;
use crate::runtime::step::Step;

impl PartPlanner<'_, '_> {
    pub fn read(&mut self, node: NodeId, symbols: &[Symbol]) -> Result<()> {
        self.end_prologue();
        let (graph, tensor) = (&self.part.graph, self.slots_of(self.part.operands_of(node)).remove(0));
        let shape = graph.ty(graph.operands(node)[0]).static_shape().unwrap_or_default();
        for (mut position, symbol) in symbols.iter().enumerate() {
            let (sizes, mut address) = (&mut self.planner.sizes, Register(tensor.address));
            for (axis, size) in shape.iter().enumerate().rev() {
                let stride = sizes.stride_of(&tensor, axis);
                let distance = sizes.compute(Mul, stride, Constant((position % size * tensor.dtype.size()) as i64));
                (address, position) = (sizes.compute(Add, address, distance), position / size);
            }
            let into = sizes.declare(symbol);
            self.push(Step::Read { dtype: tensor.dtype, address, into });
        }
        for symbol in symbols.iter().filter(|symbol| !symbol.is_signed() && tensor.dtype.is_signed_integer()) {
            let reason = format!("{}: a size must not be negative", graph.describe_source(graph.source(node)));
            self.planner.require(&Constraint::new(Dim::ZERO, Relation::AtMost, symbol.clone().into(), reason))?;
        }
        Ok(())
    }

    pub fn branch(&mut self, node: NodeId, branch: &Branch) -> Result<()> {
        self.end_prologue();
        let (part, condition) = (self.part, self.planner.sizes.operand(&branch.condition)?);
        branch.binds.iter().for_each(|symbol| _ = self.planner.sizes.declare(symbol));
        let (results, mut destinations) = (part.results_of(node), Vec::new());
        for &result in &results {
            destinations.push(match (result, self.slots.get(&result)) {
                (Storage::Output(output), _) => self.destinations[output].clone(),
                (_, Some(slot)) => Destination::Given(slot.clone()),
                (_, None) => {
                    let block = self.planner.free_block();
                    self.release_after(result, block);
                    self.planner.in_block(Constant(block as i64))
                }
            });
        }
        let (mut operands, mut arms) = (self.slots_of(part.operands_of(node)), [Vec::new(), Vec::new()]);
        for (steps, arm) in zip(&mut arms, &part.inner[&node]) {
            let inputs = operands.drain(..arm.graph.signature().inputs.len()).collect();
            *steps = self.nested(
                arm,
                inputs,
                |_| Ok(destinations.clone()),
                |inner, outputs| {
                    for (ty, output) in zip(&branch.results, outputs) {
                        let bound = inner.bound_axes(part.graph.op(node), &ty.shape, &output)?;
                        bound.into_iter().for_each(|(_, register, size)| inner.planner.sizes.assign(register, size));
                    }
                    Ok(())
                },
            )?;
        }
        self.push(Step::Branch { condition, arms });
        for (result, destination) in zip(results, destinations) {
            let slot = match destination {
                Destination::Given(slot) => slot,
                Destination::Block { address, .. } | Destination::Stack { address, .. } => {
                    self.planner.dense_at(address, &type_of(&part.graph, result))?
                }
            };
            self.slots.insert(result, slot);
        }
        Ok(())
    }

    /// A carried value has two blocks, which the trips write in turn.
    pub fn repeat(&mut self, node: NodeId, repeat: &Loop) -> Result<()> {
        self.end_prologue();
        let (part, op, carried) = (self.part, self.part.graph.op(node), repeat.carried);
        let mut inputs = self.slots_of(part.operands_of(node));
        let sizes = &mut self.planner.sizes;
        let (trips, condition) = (sizes.operand(&repeat.trips)?, sizes.reserve(1));
        let outside = sizes.open_scope();
        for symbol in repeat.binds.iter().chain((repeat.proceed == 1).then_some(&repeat.counter)) {
            let register = sizes.declare(symbol);
            sizes.assign(register, Constant(0));
        }
        let counter = sizes.register_of(&repeat.counter)?;
        let any_trips = sizes.compute(Max, trips, Constant(0));
        sizes.assign(condition, any_trips);

        // The register of each result's address, and its first block.
        let mut places = Vec::new();
        for (position, ty) in repeat.results.iter().enumerate() {
            let (address, blocks) = (self.planner.sizes.reserve(1), if position < carried { 2 } else { 1 });
            let first = if position < carried { self.planner.new_blocks(2) } else { self.planner.free_block() };
            (first..first + blocks).for_each(|block| self.release_after(Storage::Result(node, position), block));
            places.push((address, Constant(first as i64)));
            let Some(initial) = inputs[..carried].get_mut(position) else {
                self.planner.sizes.assign(address, Constant(0));
                continue;
            };
            let bound = self.bound_axes(op, &ty.shape, initial)?;
            bound.into_iter().for_each(|(_, register, size)| self.planner.sizes.assign(register, size));
            self.planner.sizes.assign(address, Register(initial.address));
            *initial = self.planner.dense_at(address, ty)?;
        }
        let destinations = |inner: &mut PartPlanner| {
            let sizes = &mut inner.planner.sizes;
            let pairs = sizes.compute(FloorDiv, Register(counter), Constant(2));
            let even = sizes.compute(Mul, pairs, Constant(-2));
            let parity = sizes.compute(Add, Register(counter), even);
            let rows = if repeat.proceed == 1 { trips } else { sizes.compute(Add, Register(counter), Constant(1)) };
            let destination = |(position, &(first, block)): (usize, &(u32, Operand))| match position < carried {
                true => Destination::Block { block: sizes.compute(Add, block, parity), address: sizes.reserve(1) },
                false => Destination::Stack { block, first, row: Register(counter), rows, address: sizes.reserve(1) },
            };
            Ok(places.iter().enumerate().map(destination).collect())
        };
        let source = part.graph.describe_source(part.graph.source(node)).to_string();
        let body = self.nested(&part.inner[&node][0], inputs, destinations, |inner, outputs| {
            let mut moves = inner.next_values(op, repeat, &source, &outputs)?;
            moves.extend(zip(&places, &outputs[..carried]).map(|(place, next)| (place.0, Register(next.address))));
            let sizes = &mut inner.planner.sizes;
            let (made, proceed) = (sizes.compute(Add, Register(counter), Constant(1)), sizes.operand(&repeat.proceed)?);
            let (taken, at_most_one) =
                (sizes.compute(Mul, made, Constant(-1)), sizes.compute(Min, proceed, Constant(1)));
            let (left, sign) = (sizes.compute(Add, trips, taken), sizes.compute(Max, at_most_one, Constant(-1)));
            moves.extend([(condition, sizes.compute(Mul, left, sign)), (counter, made)]);
            sizes.assign_at_once(moves);
            Ok(())
        })?;
        self.push(Step::Loop { condition, body });

        // What was computed from the loop's registers is stale now.
        let registers = repeat.binds.iter().map(|symbol| self.planner.sizes.register_of(symbol));
        let registers = registers.collect::<Result<Vec<_>>>()?;
        self.planner.sizes.close_scope(outside);
        zip(&repeat.binds, registers).for_each(|(symbol, register)| self.planner.sizes.name(symbol, register));
        for (position, (ty, (address, _))) in zip(&repeat.results, places).enumerate() {
            self.slots.insert(Storage::Result(node, position), self.planner.dense_at(address, ty)?);
        }
        Ok(())
    }

    /// The sizes that a trip hands on, with their registers. Those of a stacked value are checked against the last trip's.
    fn next_values(&mut self, op: &Op, repeat: &Loop, source: &str, outputs: &[Slot]) -> Result<Vec<(u32, Operand)>> {
        let mut moves = Vec::new();
        for (position, (ty, output)) in zip(&repeat.results, outputs).enumerate() {
            let is_stacked = position >= repeat.carried;
            for (axis, register, size) in self.bound_axes(op, &ty.shape[usize::from(is_stacked)..], output)? {
                if is_stacked {
                    let sizes = &mut self.planner.sizes;
                    let is_later = sizes.operand(&Dim::from(repeat.counter.clone()).minimum(&Dim::ONE))?;
                    let now = sizes.compute(Mul, size, is_later);
                    let own = self.part.graph.signature().outputs[position].ty.shape[axis].clone();
                    let reason = format!("{source}: a stacked value must keep its shape");
                    let wording = Constraint::new(ty.shape[axis + 1].clone(), Relation::Equal, own, reason);
                    self.planner.check(Register(register), now, wording);
                }
                moves.push((register, size));
            }
        }
        Ok(moves)
    }

    /// Each axis whose size the op binds, with that symbol's register and the size that the tensor has.
    fn bound_axes(&self, op: &Op, declared: &[Dim], tensor: &Slot) -> Result<Vec<(usize, u32, Operand)>> {
        let bound = declared.iter().enumerate().filter(|(_, size)| op.binds_size(size));
        let symbols = bound.filter_map(|(axis, size)| Some((axis, size.as_symbol()?)));
        symbols.map(|(axis, symbol)| Ok((axis, self.planner.sizes.register_of(symbol)?, tensor.shape[axis]))).collect()
    }

    /// The steps of a subgraph. `start` says where its outputs go, and `end` is told where they are.
    fn nested(
        &mut self,
        part: &Part,
        inputs: Vec<Slot>,
        start: impl FnOnce(&mut PartPlanner) -> Result<Vec<Destination>>,
        end: impl FnOnce(&mut PartPlanner, Vec<Slot>) -> Result<()>,
    ) -> Result<Vec<Step>> {
        self.flush();
        let outside = self.planner.sizes.open_scope();
        let mut inner = Box::new(PartPlanner::new(self.planner, part, inputs, false));
        inner.check_what_is_known(None)?;
        inner.destinations = start(&mut inner)?;
        let outputs = inner.plan_steps()?;
        end(&mut inner, outputs)?;
        let steps = inner.finish();
        self.planner.sizes.close_scope(outside);
        Ok(steps)
    }
}
