//! Builds the plan: the registers of a call, its size arithmetic and its steps.
//!
//! `part` plans one graph, `launches` its kernels and callbacks, and `flow` its branches, loops and reads.

mod flow;
mod launches;
mod part;
mod work;

use fuselift_ir::{Binders, Constraint, Dim, Graph, Literal, NodeId, Relation, Result, Signature, Symbol, TensorType};
use rustc_hash::{FxHashMap, FxHashSet};

use super::sizes::Sizes;
use crate::fuse::Fusion;
use crate::kernel::{Bindings, Kernel};
use crate::loops::routine::Routine;
use crate::runtime::arithmetic::{Comparison, Operand, Program};
use crate::runtime::plan::{Binding, Bound, Plan, Slot};
use part::{Destination, PartPlanner};
pub use work::{Work, type_of};

/// The function's graph or one of its subgraphs, after the passes.
pub struct Part {
    /// 0 for the function, and the subgraphs count up in the order of their kernels.
    pub number: usize,
    pub graph: Graph,
    pub abbreviations: Vec<(Symbol, Dim)>,
    pub fusion: Fusion,
    /// The number of its first group among all kernels.
    pub first_kernel: usize,
    /// For each group.
    pub bindings: Vec<Bindings>,
    /// The subgraphs of each node that has some.
    pub inner: FxHashMap<NodeId, Vec<Part>>,
}

pub struct PlannedRoutine {
    pub routine: Routine,
    /// The [number](Part::number) of the graph that has the node.
    pub graph_number: usize,
    pub node: NodeId,
}

/// What all parts share.
#[derive(Default)]
struct Planner<'a> {
    kernels: &'a [Kernel],
    /// They are numbered after the kernels.
    routines: Vec<PlannedRoutine>,
    callbacks: usize,
    sizes: Sizes,
    /// The arithmetic that runs before any step, once it has ended.
    prologue: Option<Program>,
    checks: Vec<Constraint>,
    constants: Vec<(u32, Literal)>,
    defers_weights: bool,
    /// Those of the arena that the call starts with.
    temporaries: Vec<(Slot, Operand)>,
    arena_bytes: Option<Operand>,
    blocks: usize,
    free_blocks: Vec<usize>,
}

pub fn plan(part: &Part, kernels: &[Kernel], defers_weights: bool) -> Result<(Plan, Vec<PlannedRoutine>)> {
    let (signature, mut planner) = (part.graph.signature(), Planner { kernels, defers_weights, ..Planner::default() });
    let bind = |(symbol, input, from)| Binding { register: planner.sizes.declare(symbol), input, from };
    let bindings = bound_symbols(signature).into_iter().map(bind).collect();
    let inputs = signature.inputs.iter().map(|input| planner.slot(&input.ty, true)).collect::<Result<Vec<_>>>()?;
    let input_sizes = planner.sizes.take_program();

    let binders = Binders::of(&part.graph);
    let is_late = |ty: &TensorType| binders.last(&ty.shape).is_some();
    let output_blocks: Vec<_> =
        signature.outputs.iter().map(|output| is_late(&output.ty).then(|| planner.new_blocks(1))).collect();
    let mut root = PartPlanner::new(&mut planner, part, inputs.clone(), true);
    root.check_what_is_known(None)?;
    for (output, block) in signature.outputs.iter().zip(&output_blocks) {
        let destination = match *block {
            Some(block) => root.planner.in_block(Operand::Constant(block as i64)),
            None => Destination::Given(root.planner.slot(&output.ty, true)?),
        };
        root.destinations.push(destination);
    }
    let outputs = root.plan_steps()?;
    let (last_reads, mut writes) = (std::mem::take(&mut root.last_reads), std::mem::take(&mut root.writes));
    writes.iter_mut().zip(&output_blocks).filter(|(_, block)| block.is_some()).for_each(|(step, _)| *step = usize::MAX);
    let steps = root.finish();

    let rest = planner.sizes.take_program();
    let plan = Plan {
        signature: signature.clone().into(),
        inputs,
        outputs,
        output_blocks,
        bindings,
        input_sizes,
        sizes: Program { registers: rest.registers, ..planner.prologue.unwrap_or(rest) },
        checks: planner.checks,
        constants: planner.constants,
        temporaries: planner.temporaries,
        arena_bytes: planner.arena_bytes.unwrap_or(Operand::Constant(0)),
        blocks: planner.blocks,
        steps,
        last_reads,
        writes,
    };
    Ok((plan, planner.routines))
}

impl Planner<'_> {
    fn slot(&mut self, ty: &TensorType, is_strided: bool) -> Result<Slot> {
        let address = self.sizes.reserve(if is_strided { 1 + ty.rank() } else { 1 });
        Ok(Slot { is_strided, ..self.dense_at(address, ty)? })
    }

    fn dense_at(&mut self, address: u32, ty: &TensorType) -> Result<Slot> {
        let shape = ty.shape.iter().map(|size| self.sizes.operand(size)).collect::<Result<_>>()?;
        Ok(Slot { dtype: ty.dtype, shape, address, is_strided: false })
    }

    fn in_block(&mut self, block: Operand) -> Destination {
        Destination::Block { block, address: self.sizes.reserve(1) }
    }

    fn require(&mut self, constraint: &Constraint) -> Result<()> {
        let (left, right) = (self.sizes.operand(&constraint.left)?, self.sizes.operand(&constraint.right)?);
        self.check(left, right, constraint.clone());
        Ok(())
    }

    /// The constraint words the failure.
    fn check(&mut self, left: Operand, right: Operand, constraint: Constraint) {
        let comparison = if constraint.relation == Relation::Equal { Comparison::Equal } else { Comparison::AtMost };
        self.sizes.compare(left, comparison, right, self.checks.len() as u32);
        self.checks.push(constraint);
    }

    /// A block that holds nothing that is still needed.
    fn free_block(&mut self) -> usize {
        self.free_blocks.pop().unwrap_or_else(|| self.new_blocks(1))
    }

    /// The first of consecutive blocks.
    fn new_blocks(&mut self, count: usize) -> usize {
        self.blocks += count;
        self.blocks - count
    }
}

/// The symbols that the inputs bind, in the order of the plan's bindings. Each takes its value from the first
/// input that has it.
pub fn bound_symbols(signature: &Signature) -> Vec<(&Symbol, usize, Bound)> {
    let (mut bound, mut seen) = (Vec::new(), FxHashSet::default());
    for (input, declared) in signature.inputs.iter().enumerate() {
        let axes = declared
            .ty
            .shape
            .iter()
            .enumerate()
            .filter_map(|(axis, size)| Some((size.as_symbol()?, Bound::Axis(axis))));
        let elements =
            declared.host_values.iter().enumerate().map(|(position, symbol)| (symbol, Bound::Element(position)));
        for (symbol, from) in elements.chain(axes) {
            if seen.insert(symbol) {
                bound.push((symbol, input, from));
            }
        }
    }
    bound
}
