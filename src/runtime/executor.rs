//! Runs a plan: binds a call's tensors, finds each launch's variant, and takes the steps in order.

use std::cell::Cell;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::sync::Arc;

use fuselift_ir::{Error, Literal, Result};
use smallvec::SmallVec;

use super::launch::Crew;
use super::layout::{Layout, Sizes};
use super::memory::{Block, CACHE_LINE, Heap};
use super::plan::{Plan, Slot};
use super::step::{Launch, Step};
use super::stepper::{Driver, Stepper, Visitor};
use super::twin::Twin;
use super::variant::{KernelSource, Variant, Variants, too_large_to_index};
use super::watch::{Activity, Watch};
use super::{Context, Tensor, View, ViewMut, invalid};
use crate::target::FeatureSet;

/// All of an executable that is the same on every device.
pub struct Function {
    pub plan: Plan,
    pub features: FeatureSet,
    pub source: Box<dyn KernelSource>,
    pub evaluator: Option<Evaluator>,
    /// The most that one call may use.
    pub threads: Option<usize>,
    /// For each kernel, its usual variants and those that run in place.
    pub variants: Vec<[Variants; 2]>,
}

/// Computes the outputs in place of the kernels.
pub type Evaluator = Box<dyn Fn(&[View]) -> Result<Vec<Literal>> + Send + Sync>;

/// One call, from when its inputs are bound.
pub struct Call<'a> {
    pub function: &'a Function,
    pub context: &'a Context,
    pub watch: &'a Watch,
    twin: &'a Option<Arc<Twin>>,
    pub workspace: Option<&'a mut [MaybeUninit<u8>]>,
    /// The steps that write an output over an input that they read.
    pub steps_in_place: SmallVec<[usize; 2]>,
    pub driver: Option<&'a mut Driver<'a>>,
    frame: ManuallyDrop<Box<Frame>>,
}

/// What a call works in. Each thread keeps one, so that a warm call allocates nothing.
#[derive(Default)]
struct Frame {
    registers: Vec<i64>,
    arguments: Vec<i64>,
    arena: Block,
    scratch: Block,
}

/// A thread keeps no larger block between calls.
const MAX_KEPT_BYTES: usize = 4 << 20;

thread_local! {
    static FRAME: Cell<Option<Box<Frame>>> = const { Cell::new(None) };
}

impl<'a> Call<'a> {
    #[inline]
    pub fn new(
        function: &'a Function,
        context: &'a Context,
        watch: &'a Watch,
        twin: &'a Option<Arc<Twin>>,
    ) -> Call<'a> {
        // Taking it out keeps a nested call, or one during the thread's exit, right.
        let mut frame = FRAME.try_with(Cell::take).ok().flatten().unwrap_or_default();
        if frame.registers.len() < function.plan.registers() {
            frame.registers.resize(function.plan.registers(), 0);
        }
        if let Some(arenas) = &context.arenas {
            frame.arena = arenas.take();
        }
        let frame = ManuallyDrop::new(frame);
        Call { function, context, watch, twin, workspace: None, steps_in_place: SmallVec::new(), driver: None, frame }
    }

    #[inline]
    pub fn bind_inputs(&mut self, inputs: &[View]) -> Result<()> {
        self.function.plan.bind_inputs(inputs, &mut self.frame.registers)
    }

    pub fn registers(&self) -> &[i64] {
        &self.frame.registers
    }

    #[inline]
    pub fn arena_bytes(&self) -> usize {
        self.function.plan.arena_bytes.get(&self.frame.registers) as usize
    }

    #[inline]
    pub fn output_shape(&self, position: usize) -> Sizes {
        self.function.plan.outputs[position].shape(&self.frame.registers)
    }

    /// It is empty for an output whose shape is not known yet.
    pub fn output_shapes(&self) -> SmallVec<[Sizes; 2]> {
        let shape = |output: &Slot| if output.is_strided { output.shape(&self.frame.registers) } else { Sizes::new() };
        self.function.plan.outputs.iter().map(shape).collect()
    }

    #[inline]
    pub fn new_output(&self, position: usize) -> Result<Tensor> {
        Tensor::unwritten(self.function.plan.outputs[position].dtype, &self.output_shape(position), &self.context.heap)
    }

    /// The outputs are the caller's to write. They overlap the inputs only as
    /// [`Plan::overwriting`] and `steps_in_place` allow.
    #[inline]
    pub fn run<'o>(&mut self, inputs: &[View], outputs: impl Layouts<'o>) -> Result<()> {
        let plan = &self.function.plan;
        plan.bind_outputs(outputs.clone(), &mut self.frame.registers)?;
        if plan.blocks == 0 && self.function.evaluator.is_none() {
            return self.take_steps(&mut [], None);
        }
        for (position, (made, given)) in self.run_with_blocks(inputs, None)?.into_iter().zip(outputs).enumerate() {
            let Some(made) = made else { continue };
            if (made.dtype(), made.shape()) != (given.dtype, &given.shape[..]) {
                return Err(plan.wrong_output(position, given, made.shape().iter().map(|&size| size as i64)));
            }
            ViewMut::over(given.clone()).copy_from(&made.view())?;
        }
        Ok(())
    }

    /// Runs into new tensors, some of whose shapes may be known only afterwards.
    pub fn run_into_new(&mut self, inputs: &[View], visitor: Option<&mut Visitor>) -> Result<Vec<Tensor>> {
        let plan = &self.function.plan;
        let new = |(position, slot): (usize, &Slot)| match slot.is_strided {
            true => self.new_output(position),
            false => Tensor::unwritten(slot.dtype, &[0], Heap::PLAIN),
        };
        let outputs = plan.outputs.iter().enumerate().map(new).collect::<Result<Vec<_>>>()?;
        plan.bind_outputs(outputs.iter().map(Tensor::layout), &mut self.frame.registers)?;
        let made = self.run_with_blocks(inputs, visitor)?;
        Ok(made.into_iter().zip(outputs).map(|(made, given)| made.unwrap_or(given)).collect())
    }

    /// Returns the outputs that it has not written to where they are bound.
    #[inline(never)]
    fn run_with_blocks(&mut self, inputs: &[View], visitor: Option<&mut Visitor>) -> Result<Vec<Option<Tensor>>> {
        let (plan, heap) = (&self.function.plan, &self.context.heap);
        if let Some(evaluate) = &self.function.evaluator {
            let copy = |value: &Literal| Tensor::copy_of(View::from(value).layout(), heap).map(Some);
            return evaluate(inputs)?.iter().map(copy).collect();
        }
        let mut blocks: Vec<Block> = (0..plan.blocks).map(|_| Block::default()).collect();
        self.take_steps(&mut blocks, visitor)?;
        let late = |(slot, block): (&Slot, &Option<usize>)| {
            let block = block.map(|block| std::mem::take(&mut blocks[block]));
            block.map(|block| Tensor::in_block(slot.dtype, &slot.shape(self.registers()), block)).transpose()
        };
        plan.outputs.iter().zip(&plan.output_blocks).map(late).collect()
    }

    /// Shows `visit` each launch, with its arguments, up to the first that depends on another step.
    /// Our own memory, which is always aligned, has the address 0.
    pub fn rehearse<'o>(
        &mut self,
        outputs: impl Layouts<'o>,
        mut visit: impl FnMut(&Launch, &mut Vec<i64>) -> Result<()>,
    ) -> Result<()> {
        let (plan, Frame { registers, arguments, .. }) = (&self.function.plan, &mut **self.frame);
        plan.bind_outputs(outputs, registers)?;
        plan.bind_memory(std::ptr::null_mut(), registers);
        for step in plan.steps.iter().take_while(|step| step.is_foreseen()) {
            if let Step::Launch(launch) = step {
                launch.gather_arguments(registers, arguments);
                visit(launch, arguments)?;
            }
        }
        Ok(())
    }

    pub fn workspace_bytes<'o>(&mut self, outputs: impl Layouts<'o>) -> Result<usize> {
        let (function, watch, crew, mut scratch) = (self.function, self.watch, self.crew(), 0);
        self.rehearse(outputs, |launch, arguments| {
            if function.evaluator.is_none() {
                let variant = function.variant(launch, arguments, false, watch)?;
                scratch = crew.scratch_bytes(variant, arguments).max(scratch);
            }
            Ok(())
        })?;
        Ok(match self.arena_bytes().saturating_add(scratch) {
            0 => 0,
            bytes => bytes.saturating_add(CACHE_LINE - 1),
        })
    }

    #[inline]
    fn crew(&self) -> Crew<'a> {
        Crew { team: &self.context.team, limit: self.function.threads, cancellation: self.watch.cancellation.as_ref() }
    }

    fn take_steps(&mut self, blocks: &mut [Block], visitor: Option<&mut Visitor>) -> Result<()> {
        let (function, heap, crew, arena_bytes) = (self.function, &self.context.heap, self.crew(), self.arena_bytes());
        let Frame { registers, arguments, arena, scratch } = &mut **self.frame;
        let (mut arena, scratch) = match &mut self.workspace {
            Some(workspace) => Room::split(workspace, arena_bytes),
            None if heap.is_managed() => (Room::Managed(Block::default(), heap), Room::Managed(Block::default(), heap)),
            None => (Room::Kept(arena), Room::Kept(scratch)),
        };
        function.plan.bind_memory(arena.reserve(arena_bytes)?, registers);
        let (watch, twin) = (self.watch, self.twin.as_deref());
        let mut stepper = Stepper { function, heap, crew, watch, twin, registers, arguments, scratch, blocks, visitor };
        match &mut self.driver {
            Some(drive) => drive(&mut stepper),
            // SAFETY: binding has checked every tensor against the plan.
            None => unsafe { stepper.take(&function.plan.steps, &self.steps_in_place) },
        }
    }
}

impl Drop for Call<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this is its last use.
        let mut frame = unsafe { ManuallyDrop::take(&mut self.frame) };
        if let Some(arenas) = &self.context.arenas {
            arenas.put_back(std::mem::take(&mut frame.arena));
        }
        for block in [&mut frame.arena, &mut frame.scratch] {
            if block.len() > MAX_KEPT_BYTES {
                *block = Block::default();
            }
        }
        _ = FRAME.try_with(|kept| kept.set(Some(frame)));
    }
}

/// The outputs of a call.
pub trait Layouts<'a>: ExactSizeIterator<Item = &'a Layout> + Clone {}
impl<'a, I: ExactSizeIterator<Item = &'a Layout> + Clone> Layouts<'a> for I {}

/// Where a call's arena or scratch comes from.
pub enum Room<'a> {
    Kept(&'a mut Block),
    /// A host watches the heap, so the block goes back with the call.
    Managed(Block, &'a Heap),
    Given(&'a mut [MaybeUninit<u8>]),
}

impl<'a> Room<'a> {
    /// Memory that starts on a cache line. What an earlier request got is no longer valid.
    #[inline]
    pub fn reserve(&mut self, bytes: usize) -> Result<*mut u8> {
        match self {
            Room::Kept(block) => block.reserve(bytes, Heap::PLAIN),
            Room::Managed(block, heap) => block.reserve(bytes, heap),
            Room::Given(memory) if bytes <= memory.len() => Ok(memory.as_mut_ptr().cast()),
            Room::Given(memory) => Err(workspace_too_small(bytes - memory.len())),
        }
    }

    /// `first_bytes` is a number of cache lines.
    fn split(workspace: &'a mut [MaybeUninit<u8>], first_bytes: usize) -> (Room<'a>, Room<'a>) {
        let skipped = (workspace.as_ptr().addr().wrapping_neg() % CACHE_LINE).min(workspace.len());
        let aligned = &mut workspace[skipped..];
        let (first, second) = aligned.split_at_mut(first_bytes.min(aligned.len()));
        (Room::Given(first), Room::Given(second))
    }
}

#[cold]
fn workspace_too_small(missing: usize) -> Error {
    invalid(format!("the workspace is too small, by at least {missing} bytes"))
}

impl Function {
    /// The code for these arguments, to which the values of its operands are appended.
    #[inline]
    pub fn variant(
        &self,
        launch: &Launch,
        arguments: &mut Vec<i64>,
        in_place: bool,
        watch: &Watch,
    ) -> Result<&Variant> {
        match self.variants[launch.kernel][usize::from(in_place)].iter().find(|variant| variant.admits(arguments)) {
            Some(variant) => Ok(variant),
            None => {
                watch.over(|| Activity::Emit(launch.nodes.clone()), || self.new_variant(launch, arguments, in_place))
            }
        }
    }

    #[cold]
    fn new_variant(&self, launch: &Launch, arguments: &mut Vec<i64>, in_place: bool) -> Result<&Variant> {
        let variant = self.source.variant(launch.kernel, &arguments[..launch.arguments.len()], in_place)?;
        if !variant.admits(arguments) {
            return Err(too_large_to_index());
        }
        Ok(self.variants[launch.kernel][usize::from(in_place)].add(variant))
    }
}
