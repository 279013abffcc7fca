//! A compiled function, and the executor of its plan.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;

use fuselift_ir::{Error, ErrorKind, Result, Signature};
use smallvec::SmallVec;

use super::launch::launch;
use super::memory::{Block, Heap};
use super::plan::{Launch, Plan, Step};
use super::threads::Team;
use super::variant::{KernelSource, Variant, Variants};
use super::view::{Layout, byte_size};
use super::{Tensor, View, ViewMut, invalid};
use crate::target::FeatureSet;

/// A compiled function. Any number of threads may call it at once.
///
/// Machine code is made when a call first needs it, for that call's class of sizes and strides. A
/// later call of the same class takes no lock.
#[derive(Clone)]
pub struct Executable {
    function: Arc<Function>,
    context: Arc<Context>,
}

/// What a device runs calls with.
#[derive(Default)]
pub struct Context {
    pub team: Team,
    pub heap: Heap,
}

struct Function {
    features: FeatureSet,
    plan: Plan,
    /// For each kernel.
    variants: Vec<Variants>,
    source: Box<dyn KernelSource>,
    evaluator: Option<Evaluator>,
    threads: Option<usize>,
}

/// Computes the outputs in place of the kernels.
pub type Evaluator = Box<dyn Fn(&[View], &mut [ViewMut]) -> Result<()> + Send + Sync>;

/// What a call works in. Each thread keeps one, so that a warm call allocates nothing.
#[derive(Default)]
struct Frame {
    registers: Vec<i64>,
    arguments: Vec<i64>,
    arena: Block,
    workspace: Block,
}

/// A thread keeps no larger block between calls.
const MAX_KEPT_BYTES: usize = 4 << 20;

thread_local! {
    static FRAME: Cell<Option<Box<Frame>>> = const { Cell::new(None) };
}

impl Executable {
    /// The function's inputs and outputs.
    pub fn signature(&self) -> &Signature {
        &self.function.plan.signature
    }

    /// The feature set that its code is for.
    pub fn features(&self) -> FeatureSet {
        self.function.features
    }

    /// How many kernels a call launches.
    pub fn kernel_count(&self) -> usize {
        if self.function.evaluator.is_some() { 0 } else { self.function.plan.steps.len() }
    }

    /// Runs the function, into new tensors.
    pub fn call(&self, inputs: &[View]) -> Result<Vec<Tensor>> {
        self.with_inputs(inputs, |frame| {
            let mut outputs = Vec::with_capacity(self.function.plan.outputs.len());
            for (port, output) in self.function.plan.outputs.iter().zip(&self.function.plan.signature.outputs) {
                let shape: SmallVec<[usize; 6]> = port.shape(&frame.registers).map(|size| size as usize).collect();
                outputs.push(Tensor::unwritten(output.ty.dtype, &shape, &self.context.heap)?);
            }
            self.function.plan.bind_outputs(outputs.iter().map(Tensor::layout), &mut frame.registers)?;
            match &self.function.evaluator {
                Some(evaluate) => evaluate(inputs, &mut outputs.iter_mut().map(Tensor::view_mut).collect::<Vec<_>>())?,
                None => self.run(frame)?,
            }
            Ok(outputs)
        })
    }

    /// Runs the function, into the caller's memory.
    ///
    /// Wrong arguments are refused before anything is written. If an index of a gather turns out
    /// to be out of range, the outputs hold arbitrary values.
    pub fn call_into(&self, inputs: &[View], outputs: &mut [ViewMut]) -> Result<()> {
        self.with_inputs(inputs, |frame| {
            self.function.plan.bind_outputs(outputs.iter().map(ViewMut::layout), &mut frame.registers)?;
            match &self.function.evaluator {
                Some(evaluate) => evaluate(inputs, outputs),
                None => self.run(frame),
            }
        })
    }

    /// The shape of each output, for these inputs.
    pub fn output_shapes(&self, inputs: &[View]) -> Result<Vec<Vec<usize>>> {
        self.with_inputs(inputs, |frame| Ok(self.shapes(&frame.registers).collect()))
    }

    /// Makes all the machine code that [`call`](Self::call) needs for these inputs, and runs none of it.
    pub fn prepare(&self, inputs: &[View]) -> Result<()> {
        self.rehearse(inputs, |launch, arguments| match self.function.evaluator {
            Some(_) => Ok(()),
            None => self.variant(launch, arguments).map(drop),
        })
    }

    pub(crate) fn new(
        features: FeatureSet,
        plan: Plan,
        source: Box<dyn KernelSource>,
        evaluator: Option<Evaluator>,
        threads: Option<usize>,
    ) -> Executable {
        let variants = plan.steps.iter().map(|_| Variants::default()).collect();
        let function = Arc::new(Function { features, plan, variants, source, evaluator, threads });
        Executable { function, context: Arc::default() }
    }

    /// The same function and code, on a device's threads and memory.
    pub(crate) fn in_context(&self, context: &Arc<Context>) -> Executable {
        Executable { function: self.function.clone(), context: context.clone() }
    }

    pub(crate) fn is_same_function(&self, other: &Executable) -> bool {
        Arc::ptr_eq(&self.function, &other.function)
    }

    pub(crate) fn plan(&self) -> &Plan {
        &self.function.plan
    }

    pub(crate) fn source(&self) -> &dyn KernelSource {
        &*self.function.source
    }

    /// Shows `visit` each launch of a call, with its arguments. Our own memory, which is always
    /// aligned, has the address 0.
    pub(crate) fn rehearse(
        &self,
        inputs: &[View],
        mut visit: impl FnMut(&Launch, &mut Vec<i64>) -> Result<()>,
    ) -> Result<()> {
        self.with_inputs(inputs, |frame| {
            let dense = |(shape, output): (Vec<usize>, &fuselift_ir::Output)| {
                byte_size(output.ty.dtype, &shape).map(|_| Layout::dense(output.ty.dtype, std::ptr::null_mut(), &shape))
            };
            let outputs = self
                .shapes(&frame.registers)
                .zip(&self.function.plan.signature.outputs)
                .map(dense)
                .collect::<Result<Vec<_>>>()?;
            self.function.plan.bind_outputs(outputs.iter(), &mut frame.registers)?;
            self.bind_memory(std::ptr::null_mut(), &mut frame.registers);
            for Step::Launch(launch) in &self.function.plan.steps {
                gather_arguments(launch, &frame.registers, &mut frame.arguments);
                visit(launch, &mut frame.arguments)?;
            }
            Ok(())
        })
    }

    fn shapes<'a>(&'a self, registers: &'a [i64]) -> impl Iterator<Item = Vec<usize>> + 'a {
        self.function.plan.outputs.iter().map(|port| port.shape(registers).map(|size| size as usize).collect())
    }

    #[inline]
    fn with_inputs<T>(&self, inputs: &[View], work: impl FnOnce(&mut Frame) -> Result<T>) -> Result<T> {
        // Taking it out keeps a nested call, or one during the thread's exit, right.
        let mut frame = FRAME.try_with(Cell::take).ok().flatten().unwrap_or_default();
        if frame.registers.len() < self.function.plan.registers() {
            frame.registers.resize(self.function.plan.registers(), 0);
        }
        let result = self.function.plan.bind_inputs(inputs, &mut frame.registers).and_then(|()| work(&mut frame));
        for block in [&mut frame.arena, &mut frame.workspace].into_iter().filter(|block| block.len() > MAX_KEPT_BYTES) {
            *block = Block::default();
        }
        _ = FRAME.try_with(|kept| kept.set(Some(frame)));
        result
    }

    #[inline]
    fn bind_memory(&self, arena: *mut u8, registers: &mut [i64]) {
        for (register, literal) in &self.function.plan.constants {
            registers[*register as usize] = literal.bytes().as_ptr().expose_provenance() as i64;
        }
        for &(register, offset) in &self.function.plan.temporaries {
            registers[register as usize] = arena.expose_provenance() as i64 + offset.get(registers);
        }
    }

    #[inline]
    fn run(&self, frame: &mut Frame) -> Result<()> {
        let arena = frame.arena.reserve(self.function.plan.arena_bytes.get(&frame.registers) as usize, Heap::PLAIN)?;
        self.bind_memory(arena, &mut frame.registers);
        for Step::Launch(step) in &self.function.plan.steps {
            gather_arguments(step, &frame.registers, &mut frame.arguments);
            let variant = self.variant(step, &mut frame.arguments)?;
            // SAFETY: the guards have passed, and binding has checked every tensor against the plan.
            let status = unsafe {
                launch(
                    variant,
                    &mut frame.arguments,
                    &self.context.team,
                    self.function.threads,
                    Heap::PLAIN,
                    &mut frame.workspace,
                )?
            };
            if status != 0 {
                return Err(invalid(step.failures[status as usize - 1].clone()));
            }
        }
        Ok(())
    }

    /// The code for these arguments, to which the values of its operands are appended.
    #[inline]
    fn variant(&self, launch: &Launch, arguments: &mut Vec<i64>) -> Result<&Variant> {
        match self.function.variants[launch.kernel].iter().find(|variant| passes(variant, arguments)) {
            Some(variant) => Ok(variant),
            None => self.new_variant(launch, arguments),
        }
    }

    #[cold]
    fn new_variant(&self, launch: &Launch, arguments: &mut Vec<i64>) -> Result<&Variant> {
        let variant = self.function.source.variant(launch.kernel, &arguments[..launch.arguments.len()])?;
        if !passes(&variant, arguments) {
            return Err(Error::new(
                ErrorKind::OverLimit,
                "a size of this call is over the limit of 64-bit index arithmetic",
            ));
        }
        Ok(self.function.variants[launch.kernel].add(variant))
    }
}

#[inline]
fn gather_arguments(launch: &Launch, registers: &[i64], arguments: &mut Vec<i64>) {
    arguments.clear();
    arguments.extend(launch.arguments.iter().map(|argument| argument.get(registers)));
}

#[inline]
fn passes(variant: &Variant, arguments: &mut Vec<i64>) -> bool {
    if arguments.len() < variant.guards.registers {
        arguments.resize(variant.guards.registers, 0);
    }
    variant.guards.run(arguments).is_ok()
}

impl fmt::Debug for Executable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Executable")
            .field("name", &self.signature().name)
            .field("kernels", &self.kernel_count())
            .finish()
    }
}
