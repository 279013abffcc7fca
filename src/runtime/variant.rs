//! A kernel's code for one class of sizes and strides, and the table that a call finds it in.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use fuselift_ir::{Error, ErrorKind, Result};

use super::arithmetic::{Operand, Program};
use super::code::Code;

/// The tasks of phase `k` are numbered from `k << PHASE_SHIFT`.
pub const PHASE_SHIFT: u8 = 48;
/// The argument that gets the address of the memory that phases share.
pub const SHARED_ARGUMENT: usize = 0;

/// Where an executable gets code from when it has none for a call.
pub trait KernelSource: Any + Send + Sync {
    /// A variant of the kernel whose guards these arguments pass. One that runs `in_place` computes
    /// no element twice, since the first result has overwritten its operand.
    fn variant(&self, kernel: usize, arguments: &[i64], in_place: bool) -> Result<Variant>;
}

pub struct Variant {
    /// Runs on a launch's arguments. It stops if the code is not for them, and else computes the operands below.
    pub guards: Program,
    pub phases: Vec<Phase>,
    /// For each thread.
    pub scratch_bytes: Operand,
    pub shared_bytes: Operand,
    /// `None` if there is nothing to do.
    pub code: Option<Arc<Code>>,
}

pub struct Phase {
    pub tasks: Operand,
    /// Roughly how many instructions all tasks take.
    pub work: Operand,
}

impl Variant {
    /// Runs the guards, which append the values of its operands to the arguments.
    #[inline]
    pub fn admits(&self, arguments: &mut Vec<i64>) -> bool {
        if arguments.len() < self.guards.registers {
            arguments.resize(self.guards.registers, 0);
        }
        self.guards.run(arguments).is_ok()
    }
}

/// Why a variant refuses the call that it is for.
#[cold]
pub fn too_large_to_index() -> Error {
    Error::new(ErrorKind::OverLimit, "a size of this call is over the limit of 64-bit index arithmetic")
}

/// An append-only list, which is read without a lock.
#[derive(Default)]
pub struct Variants(OnceLock<Box<(Variant, Variants)>>);

impl Variants {
    pub fn of(variants: impl DoubleEndedIterator<Item = Variant>) -> Variants {
        variants.rfold(Variants::default(), |rest, variant| Variants(Box::new((variant, rest)).into()))
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &Variant> {
        std::iter::successors(self.0.get(), |entry| entry.1.0.get()).map(|entry| &entry.0)
    }

    /// Adds the variant, unless another thread has added its twin meanwhile.
    pub fn add(&self, variant: Variant) -> &Variant {
        // Nothing slow happens inside the cell's lock, which a fork must not find held.
        let (mut list, mut new) = (self, Some(Box::new((variant, Variants::default()))));
        loop {
            let entry = list.0.get_or_init(|| new.take().expect("the loop ends once it is taken"));
            if new.as_ref().is_none_or(|new| new.0.guards == entry.0.guards) {
                return &entry.0;
            }
            list = &entry.1;
        }
    }
}

impl Drop for Variants {
    fn drop(&mut self) {
        // Without the loop, a long list would be dropped by deep recursion.
        let mut next = self.0.take();
        while let Some(mut entry) = next {
            next = entry.1.0.take();
        }
    }
}
