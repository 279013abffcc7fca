//! Takes the steps of a real call one at a time, beside the graph that they were planned from, and
//! copies out what each has written.

use std::iter::zip;

use fuselift_ir::{Branch, Dim, Error, ErrorKind, Literal, Loop, NodeId, Op, Result, TensorType};
use rustc_hash::FxHashMap;

use super::CheckOptions;
use super::blame::Blame;
use super::failure::with_bad_index;
use super::launch::{Judge, Launched, Sizes, Stored, nodes_behind};
use crate::compile::passes::{Part, Work};
use crate::fuse::operands_in_memory;
use crate::kernel::{Argument, Storage};
use crate::runtime::View;
use crate::runtime::layout::Layout;
use crate::runtime::step::{Launch, Step};
use crate::runtime::stepper::Stepper;

pub struct Walk<'w, 'a, 's, 'v> {
    pub stepper: &'w mut Stepper<'s, 'v>,
    pub judge: &'w mut Judge<'a>,
    pub options: &'w CheckOptions,
}

/// A launch that has run, and what it loaded.
type Taken<'a> = (Launched<'a>, Vec<Stored<'a>>);

/// One run of the function's graph or of a subgraph.
struct Frame<'a, 'p> {
    part: &'a Part,
    /// Those that are still to be taken.
    steps: std::slice::Iter<'p, Step>,
    sizes: Sizes,
    /// Kept apart from the call's memory, so that a tensor that is overwritten too soon shows in its user.
    memory: FxHashMap<Storage, Stored<'a>>,
}

impl<'a> Walk<'_, 'a, '_, '_> {
    /// Returns the outputs. The steps must be the part's, and next in the stepper's call.
    pub fn part(
        &mut self,
        part: &'a Part,
        steps: &[Step],
        sizes: Sizes,
        inputs: Vec<Stored<'a>>,
    ) -> Result<Vec<Stored<'a>>> {
        let memory = (0..).map(Storage::Input).zip(inputs).collect();
        let (order, mut frame) = (part.in_running_order(), Frame { part, steps: steps.iter(), sizes, memory });
        let touches =
            order.iter().enumerate().map(|(at, &work)| part.tensors_of(work).into_iter().zip(std::iter::repeat(at)));
        let last_touches: FxHashMap<Storage, usize> = touches.flatten().collect();
        frame.abbreviate();
        for (at, work) in order.into_iter().enumerate() {
            match work {
                Work::Kernel(group) => self.kernel(&mut frame, group)?,
                Work::Node(node) => {
                    let results = self.node(&mut frame, node)?;
                    frame.memory.extend(zip(part.results_of(node), results));
                    frame.abbreviate();
                }
            }
            for tensor in part.tensors_of(work).into_iter().filter(|tensor| last_touches[tensor] == at) {
                if !matches!(tensor, Storage::Output(_)) {
                    frame.memory.remove(&tensor);
                }
            }
        }
        frame.steps.try_for_each(|step| self.take(step))?;
        (0..part.graph.outputs().len()).map(|at| frame.memory.remove(&Storage::Output(at)).ok_or_else(astray)).collect()
    }

    fn kernel(&mut self, frame: &mut Frame<'a, '_>, number: usize) -> Result<()> {
        let part = frame.part;
        let (graph, fusion, group) = (&part.graph, &part.fusion, &part.fusion.groups[number]);
        let is_chained = |node| group.earlier.iter().any(|earlier| earlier.roots[0].node == node);
        let is_loaded = |node| fusion.is_in_memory_for(graph, node, group) && !is_chained(node);
        let taken = self.launch(frame, group.roots.iter().map(|root| root.node).collect(), is_loaded)?;
        let (mut storages, mut stores) = (Vec::new(), Vec::new());
        for node in group.roots.iter().map(|root| root.node) {
            let (outputs, shape) = (fusion.outputs_of(node), frame.shape(graph.ty(node))?);
            let temporary = outputs.is_empty().then_some(Storage::Temporary(node));
            for storage in outputs.iter().map(|&output| Storage::Output(output)).chain(temporary) {
                let address = part.bindings[number].arguments.iter().position(|own| *own == Argument::Address(storage));
                let strides = temporary.map(|_| fusion.layouts.strides(node, &shape));
                stores.push((node, self.read(graph.ty(node), &shape, address.ok_or_else(astray)?, strides)?));
                storages.push(storage);
            }
        }
        let stored = self.judge(taken, stores)?;
        frame.memory.extend(zip(storages, stored));
        Ok(())
    }

    /// The results of a node that is a step by itself.
    fn node(&mut self, frame: &mut Frame<'a, '_>, node: NodeId) -> Result<Vec<Stored<'a>>> {
        let graph = &frame.part.graph;
        let in_memory: Vec<NodeId> = operands_in_memory(graph, node).collect();
        let operands = in_memory.iter().map(|&operand| self.load(frame, operand)).collect::<Result<Vec<_>>>()?;
        match graph.op(node) {
            Op::Branch(branch) => self.branch(frame, graph.op(node), node, branch, operands),
            Op::Loop(repeat) => self.repeat(frame, graph.op(node), node, repeat, operands),
            Op::Read(symbols) => {
                for symbol in symbols {
                    let step @ Step::Read { into, .. } = self.next(frame)? else { return Err(astray()) };
                    self.take(step)?;
                    frame.sizes.insert(symbol.clone(), self.stepper.registers[*into as usize]);
                }
                Ok(Vec::new())
            }
            Op::Opaque(_) => {
                let step @ Step::Callback(callback) = self.next(frame)? else { return Err(astray()) };
                self.take(step)?;
                let values =
                    callback.results.iter().map(|slot| View::over(slot.layout(self.stepper.registers)?).to_literal());
                values.map(|value| self.judge.given(graph, node, &operands, value?)).collect()
            }
            _ => {
                let (taken, ty) = (self.launch(frame, vec![node], |own| in_memory.contains(&own))?, graph.ty(node));
                // Before a routine's result come the shared memory, the length of its axis, and the shape.
                let value = self.read(ty, &frame.shape(ty)?, 2 + ty.rank(), None)?;
                self.judge(taken, vec![(node, value)])
            }
        }
    }

    fn branch(
        &mut self,
        frame: &mut Frame<'a, '_>,
        op: &Op,
        node: NodeId,
        branch: &Branch,
        mut operands: Vec<Stored<'a>>,
    ) -> Result<Vec<Stored<'a>>> {
        let Step::Branch { condition, arms } = self.next(frame)? else { return Err(astray()) };
        let arm = usize::from(condition.get(self.stepper.registers) == 0);
        let of_second = operands.split_off(branch.arms[0].signature().inputs.len());
        let inputs = if arm == 0 { operands } else { of_second };
        let results = self.part(&frame.part.inner[&node][arm], &arms[arm], frame.sizes.clone(), inputs)?;
        zip(&branch.results, &results).for_each(|(ty, result)| frame.bind(op, &ty.shape, result.value.shape()));
        Ok(results)
    }

    fn repeat(
        &mut self,
        frame: &mut Frame<'a, '_>,
        op: &Op,
        node: NodeId,
        repeat: &Loop,
        mut values: Vec<Stored<'a>>,
    ) -> Result<Vec<Stored<'a>>> {
        let Step::Loop { condition, body } = self.next(frame)? else { return Err(astray()) };
        let (carried, stacked) = repeat.results.split_at(repeat.carried);
        let mut stacks = vec![Vec::new(); stacked.len()];
        for trip in 0.. {
            frame.sizes.insert(repeat.counter.clone(), trip as i64);
            zip(carried, &values).for_each(|(ty, value)| frame.bind(op, &ty.shape, value.value.shape()));
            if self.stepper.registers[*condition as usize] == 0 {
                break;
            }
            self.stepper.watch.check()?;
            self.judge.trips.push(trip);
            let mut outputs = self.part(&frame.part.inner[&node][0], body, frame.sizes.clone(), values.clone())?;
            self.judge.trips.pop();
            zip(&mut stacks, outputs.split_off(repeat.carried)).for_each(|(stack, row)| stack.push(row));
            values.splice(..repeat.carried, outputs);
        }
        values.truncate(repeat.carried);
        for (ty, rows) in zip(stacked, stacks) {
            frame.bind(op, &ty.shape[1..], rows.first().map_or(&vec![0; ty.rank()], |row| row.value.shape()));
            frame.abbreviate();
            let bytes = rows.iter().flat_map(|row| row.value.bytes()).copied().collect();
            let blames = Vec::from_iter(rows.iter().map(|row| (row.value.elements(), row.blame.as_deref())));
            let value = Literal::from_bytes(ty.dtype, &frame.shape(ty)?, bytes)?;
            values.push(Stored { value, blame: Blame::stacked(&blames) });
        }
        Ok(values)
    }

    /// Returns the stores, each with its blame.
    fn judge(&mut self, (launch, operands): Taken<'a>, stores: Vec<(NodeId, Literal)>) -> Result<Vec<Stored<'a>>> {
        let blames = self.judge.launch(launch, operands, &stores)?;
        Ok(stores.into_iter().map(|(root, value)| Stored { value, blame: blames[&root].clone() }).collect())
    }

    fn load(&mut self, frame: &Frame<'a, '_>, node: NodeId) -> Result<Stored<'a>> {
        let Part { graph, fusion, .. } = frame.part;
        let constant = self.judge.constant(graph, node)?;
        constant.or_else(|| frame.memory.get(&Storage::of(graph, fusion, node)).cloned()).ok_or_else(astray)
    }

    /// Takes the next launch, which stores the roots.
    fn launch(
        &mut self,
        frame: &mut Frame<'a, '_>,
        roots: Vec<NodeId>,
        is_loaded: impl Fn(NodeId) -> bool,
    ) -> Result<Taken<'a>> {
        let step @ &Step::Launch(Launch { kernel, .. }) = self.next(frame)? else { return Err(astray()) };
        let graph = &frame.part.graph;
        let (loaded, computed) = nodes_behind(graph, &roots, is_loaded);
        let operands = loaded.iter().map(|&node| self.load(frame, node)).collect::<Result<Vec<_>>>()?;
        let packings = computed.iter().filter_map(|&node| frame.part.fusion.layouts.packing(node));
        let launch = Launched {
            kernel,
            graph,
            sizes: frame.sizes.clone(),
            loaded: zip(loaded, &operands).map(|(node, operand)| (node, operand.value.clone())).collect(),
            packed: packings.map(|packing| packing.constant).collect(),
            computed,
            roots,
        };
        self.options.tell_of(kernel);
        self.take(step).map_err(|failure| with_bad_index(failure, &launch))?;
        Ok((launch, operands))
    }

    /// A tensor that the last launch has written, at one of its arguments. The strides follow that, unless given.
    fn read(&self, ty: &TensorType, shape: &[usize], address: usize, strides: Option<Vec<isize>>) -> Result<Literal> {
        let arguments = &self.stepper.arguments[address..];
        let strides = strides.unwrap_or_else(|| arguments[1..=shape.len()].iter().map(|&own| own as isize).collect());
        let first = std::ptr::with_exposed_provenance_mut(arguments[0] as usize);
        View::over(Layout::around(ty.dtype, first, shape, &strides)?).to_literal()
    }

    /// Takes the steps that only prepare the next one that does work, and returns that.
    fn next<'p>(&mut self, frame: &mut Frame<'_, 'p>) -> Result<&'p Step> {
        loop {
            match frame.steps.next().ok_or_else(astray)? {
                step @ (Step::Compute(_) | Step::Allocate { .. }) => self.take(step)?,
                step => return Ok(step),
            }
        }
    }

    fn take(&mut self, step: &Step) -> Result<()> {
        // SAFETY: the walk takes every step of the bound call, in the stepper's own order.
        unsafe { self.stepper.take_nested(std::slice::from_ref(step)) }
    }
}

impl Frame<'_, '_> {
    fn size(&self, size: &Dim) -> Option<i64> {
        size.evaluate(&|symbol| self.sizes.get(symbol).copied())
    }

    fn shape(&self, ty: &TensorType) -> Result<Vec<usize>> {
        ty.shape.iter().map(|size| self.size(size).and_then(|size| size.try_into().ok()).ok_or_else(astray)).collect()
    }

    /// Gives a value to each of the part's long sizes that has one by now.
    fn abbreviate(&mut self) {
        for (symbol, meaning) in &self.part.abbreviations {
            self.sizes.extend(self.size(meaning).map(|size| (symbol.clone(), size)));
        }
    }

    fn bind(&mut self, op: &Op, declared: &[Dim], given: &[usize]) {
        for (size, &value) in zip(declared, given).filter(|(size, _)| op.binds_size(size)) {
            self.sizes.extend(size.as_symbol().map(|symbol| (symbol.clone(), value as i64)));
        }
    }
}

fn astray() -> Error {
    Error::new(ErrorKind::Internal, "a bug in fuselift: the check lost its place in the plan")
}
