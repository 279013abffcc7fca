//! Plans one graph: where each of its tensors lives, and its steps in order.
//!
//! A node that binds symbols starts a *stage*. What can only then be known is done at its start:
//! constraints are checked, and the temporaries whose sizes waited for it get an arena.

use fuselift_ir::{Binders, Constraint, Dim, Literal, NodeId, Op, Result, Symbol};
use rustc_hash::FxHashMap;

use super::work::{Work, type_of};
use super::{Part, Planner};
use crate::compile::arena;
use crate::kernel::Storage;
use crate::runtime::arithmetic::{Operand, Operation};
use crate::runtime::plan::Slot;
use crate::runtime::step::Step;

/// The node that starts it, unless it is the first.
type Stage = Option<NodeId>;

/// Where an output of a graph goes.
#[derive(Clone)]
pub enum Destination {
    Given(Slot),
    /// Dense, in a block that is allocated once its size is known.
    Block {
        block: Operand,
        address: u32,
    },
    /// Dense, after `row` others of its size, in a block for `rows` of them that starts at `first`.
    Stack {
        block: Operand,
        first: u32,
        row: Operand,
        rows: Operand,
        address: u32,
    },
}

pub struct PartPlanner<'p, 'a> {
    pub planner: &'p mut Planner<'a>,
    pub part: &'p Part,
    pub is_root: bool,
    pub destinations: Vec<Destination>,
    pub slots: FxHashMap<Storage, Slot>,
    pub last_reads: Vec<Option<usize>>,
    pub writes: Vec<usize>,
    steps: Vec<Step>,
    binders: Binders,
    constraints: FxHashMap<Stage, Vec<&'p Constraint>>,
    abbreviations: FxHashMap<Stage, Vec<&'p (Symbol, Dim)>>,
    /// For each stage's arena, its tensors that each piece of work touches.
    arenas: FxHashMap<Stage, Vec<Vec<Storage>>>,
    /// The last piece of work that touches each tensor, and the blocks that are free after each piece.
    last_touches: FxHashMap<Storage, usize>,
    releases: Vec<Vec<usize>>,
}

impl<'p, 'a> PartPlanner<'p, 'a> {
    pub fn new(planner: &'p mut Planner<'a>, part: &'p Part, inputs: Vec<Slot>, is_root: bool) -> Self {
        let (signature, mut binders) = (part.graph.signature(), Binders::of(&part.graph));
        let mut abbreviations: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for abbreviation @ (symbol, meaning) in &part.abbreviations {
            let stage = binders.last([meaning]);
            stage.into_iter().for_each(|node| binders.add(symbol.clone(), node));
            abbreviations.entry(stage).or_default().push(abbreviation);
        }
        PartPlanner {
            planner,
            part,
            is_root,
            destinations: Vec::new(),
            last_reads: vec![None; inputs.len()],
            writes: vec![usize::MAX; signature.outputs.len()],
            slots: (0..).map(Storage::Input).zip(inputs).collect(),
            steps: Vec::new(),
            constraints: binders.due(&signature.constraints),
            binders,
            abbreviations,
            arenas: FxHashMap::default(),
            last_touches: FxHashMap::default(),
            releases: Vec::new(),
        }
    }

    /// Checks the constraints of a stage, and computes its long sizes.
    pub fn check_what_is_known(&mut self, stage: Stage) -> Result<()> {
        self.constraints.remove(&stage).into_iter().flatten().try_for_each(|given| self.planner.require(given))?;
        let mut abbreviations = self.abbreviations.remove(&stage).into_iter().flatten();
        abbreviations.try_for_each(|(symbol, meaning)| self.planner.sizes.define(symbol, meaning))
    }

    /// Plans all that follows the first stage's checks. Returns where the outputs are.
    pub fn plan_steps(&mut self) -> Result<Vec<Slot>> {
        let order = self.part.in_running_order();
        let touched: Vec<Vec<Storage>> = order.iter().map(|&work| self.part.tensors_of(work)).collect();
        self.find_lifetimes(&touched);
        self.lay_out_arena(None)?;
        for (number, (work, tensors)) in order.into_iter().zip(touched).enumerate() {
            self.plan_work(work, &tensors)?;
            let step = self.steps.len().saturating_sub(1);
            for tensor in tensors {
                match tensor {
                    Storage::Input(input) => self.last_reads[input] = Some(step),
                    Storage::Output(output) => self.writes[output] = self.writes[output].min(step),
                    _ => {}
                }
            }
            self.planner.free_blocks.append(&mut self.releases[number]);
            if let Work::Node(node) = work
                && !self.part.graph.op(node).binds().is_empty()
            {
                self.check_what_is_known(Some(node))?;
                self.lay_out_arena(Some(node))?;
            }
        }
        Ok((0..self.destinations.len()).map(|output| self.slots[&Storage::Output(output)].clone()).collect())
    }

    pub fn finish(mut self) -> Vec<Step> {
        self.flush();
        self.steps
    }

    /// Adds a step, after the arithmetic that it may need.
    pub fn push(&mut self, step: Step) {
        if !step.is_foreseen() {
            self.end_prologue();
        }
        self.flush();
        self.steps.push(step);
    }

    /// Makes the arithmetic from here on a step of its own.
    pub fn end_prologue(&mut self) {
        if self.planner.prologue.is_none() {
            self.planner.prologue = Some(self.planner.sizes.take_program());
        }
    }

    pub fn flush(&mut self) {
        if self.planner.prologue.is_some() {
            let program = self.planner.sizes.take_program();
            self.steps.extend((!program.instructions.is_empty()).then_some(Step::Compute(program)));
        }
    }

    /// Frees a block after the last use of a tensor.
    pub fn release_after(&mut self, tensor: Storage, block: usize) {
        self.releases[self.last_touches[&tensor]].push(block);
    }

    fn plan_work(&mut self, work: Work, tensors: &[Storage]) -> Result<()> {
        let graph = &self.part.graph;
        // The arms of a branch open the outputs that it writes.
        let is_branch = matches!(work, Work::Node(node) if matches!(graph.op(node), Op::Branch(_)));
        for &tensor in tensors {
            let slot = match tensor {
                _ if self.slots.contains_key(&tensor) => continue,
                Storage::Output(output) if !is_branch => self.open(output)?,
                Storage::Constant(position) => self.constant(graph.constant(position).clone())?,
                Storage::Packed(node) if let Some(packing) = self.part.fusion.layouts.packing(node) => {
                    self.constant(packing.literal(graph, self.planner.defers_weights)?)?
                }
                _ => continue,
            };
            self.slots.insert(tensor, slot);
        }
        match work {
            Work::Kernel(group) => self.kernel(group),
            Work::Node(node) => match graph.op(node) {
                Op::Opaque(opaque) => self.callback(node, opaque),
                Op::Read(symbols) => self.read(node, symbols),
                Op::Branch(branch) => self.branch(node, branch),
                Op::Loop(repeat) => self.repeat(node, repeat),
                _ => self.routine(node),
            },
        }
    }

    fn constant(&mut self, literal: Literal) -> Result<Slot> {
        let slot = self.planner.slot(&literal.ty(), false)?;
        let literal = if self.planner.defers_weights { literal } else { literal.loaded()? };
        self.planner.constants.push((slot.address, literal));
        Ok(slot)
    }

    /// Where an output is, once it has been opened.
    pub fn output_slot(&mut self, output: usize) -> Result<Slot> {
        match &self.destinations[output] {
            Destination::Given(slot) => Ok(slot.clone()),
            Destination::Block { address, .. } | Destination::Stack { address, .. } => {
                self.planner.dense_at(*address, &self.part.graph.signature().outputs[output].ty)
            }
        }
    }

    /// Finds memory for an output, whose sizes are known by now.
    fn open(&mut self, output: usize) -> Result<Slot> {
        let slot = self.output_slot(output)?;
        match self.destinations[output] {
            Destination::Given(_) => {}
            Destination::Block { block, address } => {
                let bytes = self.planner.sizes.bytes_of(&slot);
                self.push(Step::Allocate { block, bytes, kept: Operand::Constant(0), into: address });
            }
            Destination::Stack { block, first, row, rows, address } => {
                let sizes = &mut self.planner.sizes;
                let row_bytes = sizes.bytes_of(&slot);
                let [kept, bytes] = [row, rows].map(|count| sizes.compute(Operation::Mul, count, row_bytes));
                self.push(Step::Allocate { block, bytes, kept, into: first });
                self.planner.sizes.compute_into(address, Operation::Add, Operand::Register(first), kept);
            }
        }
        Ok(slot)
    }

    fn find_lifetimes(&mut self, touched: &[Vec<Storage>]) {
        self.releases.resize(touched.len(), Vec::new());
        for (number, tensors) in touched.iter().enumerate() {
            let mut by_stage: FxHashMap<Stage, Vec<Storage>> = FxHashMap::default();
            for &tensor in tensors.iter().filter(|tensor| matches!(tensor, Storage::Temporary(_) | Storage::Result(..)))
            {
                self.last_touches.insert(tensor, number);
                if !self.part.is_placed_by_its_step(tensor) {
                    by_stage
                        .entry(self.binders.last(&type_of(&self.part.graph, tensor).shape))
                        .or_default()
                        .push(tensor);
                }
            }
            by_stage.into_iter().for_each(|(stage, tensors)| self.arenas.entry(stage).or_default().push(tensors));
        }
    }

    fn lay_out_arena(&mut self, stage: Stage) -> Result<()> {
        let (graph, Some(touched)) = (&self.part.graph, self.arenas.remove(&stage)) else { return Ok(()) };
        let arena = arena::lay_out(graph, &touched, &mut self.planner.sizes)?;
        let mut start = None;
        if self.is_root && stage.is_none() {
            self.planner.arena_bytes = Some(arena.bytes);
        } else {
            let (block, into) = (self.planner.free_block(), self.planner.sizes.reserve(1));
            let (number, kept) = (Operand::Constant(block as i64), Operand::Constant(0));
            self.push(Step::Allocate { block: number, bytes: arena.bytes, kept, into });
            self.release_after(touched[touched.len() - 1][0], block);
            start = Some(Operand::Register(into));
        }
        for (tensor, offset) in arena.offsets {
            let slot = self.planner.slot(&type_of(graph, tensor), false)?;
            match start {
                Some(start) => self.planner.sizes.compute_into(slot.address, Operation::Add, start, offset),
                None => self.planner.temporaries.push((slot.clone(), offset)),
            }
            self.slots.insert(tensor, slot);
        }
        Ok(())
    }
}
