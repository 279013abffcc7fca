//! Takes the steps of a call whose tensors are bound.

use fuselift_ir::{DType, Error, Result};

use super::executor::{Function, Room};
use super::launch::Crew;
use super::memory::{Block, Heap};
use super::step::{Launch, Step};
use super::twin::Twin;
use super::watch::{Activity, Watch};
use super::{callback, invalid};

/// Is shown a launch, with its arguments.
pub type Visitor<'v> = dyn FnMut(&Launch, &mut Vec<i64>) -> Result<()> + 'v;

/// Takes a call's steps in the executor's place, to look on between them.
pub type Driver<'d> = dyn FnMut(&mut Stepper) -> Result<()> + 'd;

pub struct Stepper<'a, 'v> {
    pub function: &'a Function,
    pub heap: &'a Heap,
    pub crew: Crew<'a>,
    pub watch: &'a Watch,
    pub twin: Option<&'a Twin>,
    pub registers: &'a mut [i64],
    pub arguments: &'a mut Vec<i64>,
    pub scratch: Room<'a>,
    pub blocks: &'a mut [Block],
    pub visitor: Option<&'a mut Visitor<'v>>,
}

impl Stepper<'_, '_> {
    /// `in_place` has the positions of the launches that write an output over an input.
    ///
    /// # Safety
    /// The steps are the plan's, and the call's inputs, outputs and memory are bound to the registers.
    #[inline(always)]
    pub unsafe fn take(&mut self, steps: &[Step], in_place: &[usize]) -> Result<()> {
        for (position, step) in steps.iter().enumerate() {
            let Step::Launch(launch) = step else {
                // SAFETY: passed on to the caller.
                unsafe { self.take_other(step)? };
                continue;
            };
            launch.gather_arguments(self.registers, self.arguments);
            if let Some(visit) = &mut self.visitor {
                visit(launch, self.arguments)?;
            }
            let variant = self.function.variant(launch, self.arguments, in_place.contains(&position), self.watch)?;
            // SAFETY: the guards have passed, and binding has checked every tensor against the plan.
            let run = || unsafe { self.crew.launch(variant, self.arguments, &mut self.scratch) };
            let status = self.watch.over(|| Activity::Kernel(launch.kernel, launch.nodes.clone()), run)?;
            if status != 0 {
                return Err(self.failure(step, launch, status));
            }
        }
        Ok(())
    }

    /// # Safety
    /// As for [`take`](Self::take), which has taken the steps before this one.
    #[inline(never)]
    unsafe fn take_other(&mut self, step: &Step) -> Result<()> {
        match step {
            // SAFETY: passed on to the caller.
            Step::Launch(_) => unsafe { self.take_nested(std::slice::from_ref(step))? },
            Step::Callback(own) => {
                let source = || match self.counterpart(step) {
                    Some(Step::Callback(twins)) => &*twins.source,
                    _ => &*own.source,
                };
                // SAFETY: every tensor of the plan is bound, and earlier steps have written the operands.
                let run = || unsafe { callback::run(own, self.registers, self.heap, source) };
                self.watch.over(|| Activity::Callback(own.number, own.source.clone()), run)?
            }
            Step::Compute(program) => {
                program.run(self.registers).map_err(|stop| self.function.plan.stopped(stop, self.registers))?
            }
            Step::Read { dtype, address, into } => {
                let address = std::ptr::with_exposed_provenance(address.get(self.registers) as usize);
                // SAFETY: it is an element of a tensor that is an input, or that earlier steps have written.
                self.registers[*into as usize] = unsafe { read_integer(*dtype, address) };
            }
            Step::Allocate { block, bytes, kept, into } => {
                let [block, bytes, kept] = [block, bytes, kept].map(|operand| operand.get(self.registers) as usize);
                self.registers[*into as usize] =
                    self.blocks[block].grow(bytes, kept, self.heap)?.expose_provenance() as i64;
            }
            // SAFETY: passed on to the caller.
            Step::Branch { condition, arms } => unsafe {
                self.take_nested(&arms[usize::from(condition.get(self.registers) == 0)])?;
            },
            Step::Loop { condition, body } => {
                while self.registers[*condition as usize] != 0 {
                    self.watch.check()?;
                    // SAFETY: passed on to the caller.
                    unsafe { self.take_nested(body)? };
                }
            }
        }
        Ok(())
    }

    #[cold]
    fn failure(&self, step: &Step, launch: &Launch, status: i64) -> Error {
        let worded = if let Some(Step::Launch(twins)) = self.counterpart(step) { twins } else { launch };
        invalid(worded.failures[status as usize - 1].clone())
    }

    fn counterpart(&self, step: &Step) -> Option<&Step> {
        self.twin?.counterpart(&self.function.plan.steps, step)
    }

    /// # Safety
    /// As for [`take`](Self::take).
    pub unsafe fn take_nested(&mut self, steps: &[Step]) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { self.take(steps, &[]) }
    }
}

/// # Safety
/// An element of this dtype can be read there.
unsafe fn read_integer(dtype: DType, address: *const u8) -> i64 {
    let mut bytes = [0; 8];
    // SAFETY: passed on to the caller; no dtype has more than 8 bytes.
    unsafe { address.copy_to_nonoverlapping(bytes.as_mut_ptr(), dtype.size()) };
    let (bits, spare) = (u64::from_le_bytes(bytes), 64 - 8 * dtype.size());
    match dtype {
        DType::Bool => (bits != 0).into(),
        _ if dtype.is_signed_integer() => (bits << spare).cast_signed() >> spare,
        _ => bits.try_into().unwrap_or(i64::MAX),
    }
}
