//! A compiled function: the ways to call it, and what it tells of itself.

use std::fmt;
use std::mem::MaybeUninit;
use std::sync::Arc;

use fuselift_ir::{Error, ErrorKind, Result, Signature};
use smallvec::SmallVec;

use super::arenas::Arenas;
use super::executor::{Call, Function};
use super::layout::{Layout, Sizes};
use super::memory::Heap;
use super::plan::Plan;
use super::step::{Launch, Step};
use super::threads::Team;
use super::twin::Twin;
use super::variant::KernelSource;
use super::watch::Watch;
use super::{Tensor, View, ViewMut, ahead, invalid, overlap};
use crate::target::FeatureSet;

/// A compiled function. Any number of threads may call it at once, and clones share it.
///
/// Machine code is made when a call first needs it, for that call's class of sizes and strides. A
/// later call of the same class takes no lock.
#[derive(Clone)]
pub struct Executable {
    function: Arc<Function>,
    context: Arc<Context>,
    watch: Watch,
    twin: Option<Arc<Twin>>,
}

/// What a device runs calls with.
#[derive(Default)]
pub struct Context {
    pub team: Team,
    pub heap: Heap,
    /// Without them, each thread keeps a small arena of its own.
    pub arenas: Option<Arenas>,
}

/// An input of [`Executable::call_in_place`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Argument<'a> {
    /// A tensor that the call only reads.
    View(View<'a>),
    /// What the output at this position holds before the call.
    Output(usize),
}

impl Executable {
    /// The function's inputs and outputs.
    pub fn signature(&self) -> &Signature {
        &self.plan().signature
    }

    /// The feature set that its code is for.
    pub fn features(&self) -> FeatureSet {
        self.function.features
    }

    /// How many kernels a call launches. Those of a loop count once, and those of both arms of a branch.
    pub fn kernel_count(&self) -> usize {
        self.plan().steps.iter().filter(|_| self.function.evaluator.is_none()).map(Step::launches).sum()
    }

    /// Runs the function, into new tensors.
    pub fn call(&self, inputs: &[View]) -> Result<Vec<Tensor>> {
        self.with_call(inputs, |call| {
            if self.plan().has_late_outputs() {
                return call.run_into_new(inputs, None);
            }
            let mut outputs = Vec::with_capacity(self.plan().outputs.len());
            for position in 0..self.plan().outputs.len() {
                outputs.push(call.new_output(position)?);
            }
            call.run(inputs, outputs.iter().map(Tensor::layout))?;
            Ok(outputs)
        })
    }

    /// Runs the function, into the caller's memory.
    ///
    /// Wrong arguments are refused before anything is written. If a later step fails, as when an
    /// index of a gather is out of range, the outputs hold arbitrary values. A shape that depends on
    /// data is checked last, and that output is copied into place.
    pub fn call_into(&self, inputs: &[View], outputs: &mut [ViewMut]) -> Result<()> {
        self.with_call(inputs, |call| run_into(call, inputs, outputs))
    }

    /// As [`call_into`](Self::call_into), where an output may overwrite an input.
    ///
    /// The result is what a copy of that input would give, and no copy is made if the output is an
    /// elementwise function of it, or a row-wise one such as softmax.
    ///
    /// ```
    /// # #[cfg(feature = "compiler")] {
    /// use fuselift::{Argument, CompileOptions, Executable, View, ViewMut, parse};
    ///
    /// let module = parse("func step(w: f32[n], g: f32[n]) -> (next) { next = w - 0.5 * g }")?;
    /// let step = Executable::compile(&module.functions()[0], &CompileOptions::new())?;
    /// let (mut weights, gradient) = ([1.0_f32, 2.0], View::new(&[2.0_f32, 2.0], &[2])?);
    /// step.call_in_place(&[Argument::Output(0), gradient.into()], &mut [ViewMut::new(&mut weights, &[2])?])?;
    /// assert_eq!(weights, [0.0, 1.0]);
    /// assert!(step.can_overwrite(0, 0) && !step.can_overwrite(2, 0));
    /// # }
    /// # Ok::<(), fuselift::Error>(())
    /// ```
    pub fn call_in_place(&self, inputs: &[Argument], outputs: &mut [ViewMut]) -> Result<()> {
        let mut views: SmallVec<[View; 6]> = SmallVec::new();
        for input in inputs {
            views.push(match *input {
                Argument::View(ref view) => view.clone(),
                Argument::Output(position) => match outputs.get(position) {
                    Some(output) => View::over(output.layout().clone()),
                    None => {
                        return Err(invalid(format!("an input is output {position}, which the call does not have")));
                    }
                },
            });
        }
        self.with_call(&views, |call| overlap::run(call, &views, outputs.iter().map(ViewMut::layout)))
    }

    /// Whether the output at one position can be written over the input at another with no copy of
    /// that input, if both have the same address and strides.
    pub fn can_overwrite(&self, input: usize, output: usize) -> bool {
        let (signature, plan) = (self.signature(), self.plan());
        input < signature.inputs.len() && output < signature.outputs.len() && plan.overwriting(input, output).is_some()
    }

    /// As [`call_into`](Self::call_into), with the temporaries and the threads' scratch in
    /// `workspace`, which needs [`workspace_bytes`](Self::workspace_bytes) and no alignment.
    ///
    /// Memory is then allocated only for a copy of an input that an output overlaps, or of a
    /// callback's operand that is not dense. A function with branches, loops or sizes that depend on
    /// data is refused, since its needs are not known before it runs.
    pub fn call_with_workspace(
        &self,
        inputs: &[View],
        outputs: &mut [ViewMut],
        workspace: &mut [MaybeUninit<u8>],
    ) -> Result<()> {
        self.check_that_it_is_foreseen("workspace")?;
        self.with_call(inputs, |call| {
            call.workspace = Some(workspace);
            run_into(call, inputs, outputs)
        })
    }

    /// The size of the workspace that a call with these arguments needs. It makes the call's
    /// machine code, and touches no output.
    pub fn workspace_bytes(&self, inputs: &[View], outputs: &[ViewMut]) -> Result<usize> {
        self.check_that_it_is_foreseen("workspace")?;
        self.with_call(inputs, |call| call.workspace_bytes(outputs.iter().map(ViewMut::layout)))
    }

    /// The shape of each output, for these inputs. It is an error if one depends on data.
    pub fn output_shapes(&self, inputs: &[View]) -> Result<Vec<Vec<usize>>> {
        let shapes = self.sizes_of_outputs(inputs)?.ok_or_else(|| {
            let late = self.plan().output_blocks.iter().position(Option::is_some).unwrap_or(0);
            let name = &self.signature().outputs[late].name;
            Error::new(ErrorKind::Unsupported, format!("the shape of output `{name}` is known only after the call"))
        })?;
        Ok(shapes.into_iter().map(Sizes::into_vec).collect())
    }

    /// The size of the arena, where the values between kernels live, for these inputs. Those
    /// in branches and loops, and those whose sizes depend on data, are allocated as the call runs.
    pub fn arena_bytes(&self, inputs: &[View]) -> Result<usize> {
        self.with_call(inputs, |call| Ok(call.arena_bytes()))
    }

    /// The memory traffic of a call on these inputs: for each kernel and callback, the whole size
    /// of each tensor that it reads or writes.
    pub fn bytes_moved(&self, inputs: &[View]) -> Result<usize> {
        self.check_that_it_is_foreseen("memory traffic")?;
        self.with_call(inputs, |call| Ok(self.plan().bytes_moved(call.registers())))
    }

    /// Makes all the machine code that [`call`](Self::call) needs for these inputs, and runs none of it.
    /// It stops at the first branch, loop or size that depends on data.
    pub fn prepare(&self, inputs: &[View]) -> Result<()> {
        self.compile_ahead(inputs);
        self.rehearse(inputs, |launch, arguments| match self.function.evaluator {
            Some(_) => Ok(()),
            None => self.function.variant(launch, arguments, false, &self.watch).map(drop),
        })
    }

    /// As [`call`](Self::call), where outputs take over the memory of donors if they can.
    ///
    /// # Safety
    /// Each donor holds the input at its position, and no other input reads its memory.
    pub(crate) unsafe fn call_donating(
        &self,
        inputs: &[View],
        mut donors: Vec<(usize, Tensor)>,
    ) -> Result<Vec<Tensor>> {
        if self.plan().has_late_outputs() {
            return self.call(inputs);
        }
        self.with_call(inputs, |call| {
            // An output that is written early has the fewest donors to choose from, so it chooses first.
            let mut order: SmallVec<[usize; 8]> = (0..self.plan().outputs.len()).collect();
            order.sort_by_key(|&output| self.plan().writes[output]);
            let mut outputs = Vec::with_capacity(order.len());
            for position in order {
                let (dtype, shape) = (self.plan().outputs[position].dtype, call.output_shape(position));
                let suits = |(input, donor): &(usize, Tensor)| {
                    donor.can_become(dtype, &shape) && self.plan().overwriting(*input, position).is_some()
                };
                outputs.push(match donors.iter().position(suits) {
                    Some(donor) => (position, donors.remove(donor).1.reused(dtype, &shape)),
                    None => (position, call.new_output(position)?),
                });
            }
            outputs.sort_by_key(|(position, _)| *position);
            let outputs: Vec<Tensor> = outputs.into_iter().map(|(_, output)| output).collect();
            overlap::run(call, inputs, outputs.iter().map(Tensor::layout))?;
            Ok(outputs)
        })
    }

    /// It reads the elements only of host inputs. `None` if a shape depends on data.
    pub(crate) fn sizes_of_outputs(&self, inputs: &[View]) -> Result<Option<SmallVec<[Sizes; 2]>>> {
        self.with_call(inputs, |call| Ok((!self.plan().has_late_outputs()).then(|| call.output_shapes())))
    }

    /// Has several threads make the code that a call would else make one kernel at a time.
    pub(crate) fn compile_ahead(&self, inputs: &[View]) {
        ahead::compile(self, &self.function, &self.context, &self.watch, inputs);
    }

    pub(crate) fn new(function: Function) -> Executable {
        Executable { function: Arc::new(function), context: Arc::default(), watch: Watch::default(), twin: None }
    }

    /// The same function and code, on a device's threads and memory.
    pub(crate) fn in_context(&self, context: &Arc<Context>) -> Executable {
        let (function, twin) = (self.function.clone(), self.twin.clone());
        Executable { function, context: context.clone(), watch: Watch::default(), twin }
    }

    /// The same function and code, for an equal graph with other sources.
    pub(crate) fn with_twin(&self, twin: Twin) -> Executable {
        Executable { twin: Some(Arc::new(twin)), ..self.clone() }
    }

    /// The same, with calls that can be cancelled and timed.
    pub(crate) fn watched(&self, watch: &Watch) -> Executable {
        Executable { watch: watch.clone(), ..self.clone() }
    }

    pub(crate) fn is_same_function(&self, other: &Executable) -> bool {
        Arc::ptr_eq(&self.function, &other.function)
    }

    pub(crate) fn plan(&self) -> &Plan {
        &self.function.plan
    }

    /// A twin's if it has one, since that has the graph which it was asked for.
    pub(crate) fn source(&self) -> Result<&dyn KernelSource> {
        Ok(&*self.twin.as_ref().map_or(Ok(self), |twin| twin.executable())?.function.source)
    }

    /// Whose threads it runs on, and how many of them one call may use.
    #[cfg(feature = "explain")]
    pub(crate) fn team(&self) -> (&Team, usize) {
        (&self.context.team, self.context.team.threads(self.function.threads))
    }

    /// The variant that a launch with these arguments runs, and how many threads share it.
    #[cfg(feature = "explain")]
    pub(crate) fn variant_of(&self, launch: &Launch, arguments: &[i64]) -> Result<(&super::variant::Variant, usize)> {
        let crew = super::launch::Crew { team: &self.context.team, limit: self.function.threads, cancellation: None };
        let mut arguments = arguments.to_vec();
        let variant = self.function.variant(launch, &mut arguments, false, &self.watch)?;
        Ok((variant, crew.threads(variant, &arguments)))
    }

    /// Shows `visit` each launch of a call into new tensors, with its arguments.
    pub(crate) fn rehearse(
        &self,
        inputs: &[View],
        visit: impl FnMut(&Launch, &mut Vec<i64>) -> Result<()>,
    ) -> Result<()> {
        self.with_call(inputs, |call| {
            let outputs = self.plan().outputs.iter().zip(call.output_shapes());
            let outputs = outputs.map(|(output, shape)| Layout::nowhere(output.dtype, &shape));
            call.rehearse(outputs.collect::<Result<Vec<_>>>()?.iter(), visit)
        })
    }

    /// As [`rehearse`](Self::rehearse), but it makes the call if that is the only way to see every launch.
    #[cfg(feature = "compiler")]
    pub(crate) fn trace(&self, inputs: &[View], visit: &mut super::stepper::Visitor) -> Result<()> {
        match self.plan().is_foreseen() {
            true => self.rehearse(inputs, visit),
            false => self.with_call(inputs, |call| call.run_into_new(inputs, Some(visit)).map(drop)),
        }
    }

    /// As [`call`](Self::call).
    ///
    /// # Safety
    /// The driver takes all steps of the plan, or fails.
    #[cfg(feature = "compiler")]
    pub(crate) unsafe fn call_driven<'a>(
        &'a self,
        inputs: &[View],
        driver: &'a mut super::stepper::Driver<'a>,
    ) -> Result<Vec<Tensor>> {
        self.with_call(inputs, |call| {
            call.driver = Some(driver);
            call.run_into_new(inputs, None)
        })
    }

    fn check_that_it_is_foreseen(&self, what: &str) -> Result<()> {
        if self.plan().is_foreseen() {
            return Ok(());
        }
        let (name, cause) = (&self.signature().name, "has branches, loops or sizes that depend on data");
        Err(Error::new(ErrorKind::Unsupported, format!("`{name}` {cause}, so its {what} is not known before it runs")))
    }

    #[inline]
    fn with_call<'a, T>(&'a self, inputs: &[View], work: impl FnOnce(&mut Call<'a>) -> Result<T>) -> Result<T> {
        let mut call = Call::new(&self.function, &self.context, &self.watch, &self.twin);
        call.bind_inputs(inputs)?;
        work(&mut call)
    }
}

#[inline]
fn run_into(call: &mut Call, inputs: &[View], outputs: &[ViewMut]) -> Result<()> {
    match outputs.iter().any(ViewMut::may_overlap_inputs) {
        true => overlap::run(call, inputs, outputs.iter().map(ViewMut::layout)),
        false => call.run(inputs, outputs.iter().map(ViewMut::layout)),
    }
}

impl<'a> From<View<'a>> for Argument<'a> {
    fn from(view: View<'a>) -> Argument<'a> {
        Argument::View(view)
    }
}

impl fmt::Debug for Executable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Executable")
            .field("name", &self.signature().name)
            .field("kernels", &self.kernel_count())
            .finish()
    }
}
