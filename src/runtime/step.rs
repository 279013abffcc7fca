//! The steps of a plan. They are plain data over the call's registers, so a plan can be stored, or made into code.

use std::sync::Arc;

use fuselift_ir::{Callback, DType};

use super::arithmetic::{Operand, Program};
use super::plan::Slot;
use super::watch::NodeNames;

pub enum Step {
    Launch(Launch),
    Callback(CallbackStep),
    /// Size arithmetic and checks that had to wait for an earlier step. Its labels are positions in
    /// the plan's `checks`. Only these steps set a register more than once.
    Compute(Program),
    /// Loads an integer, or a bool as 0 or 1, from any alignment. A u64 saturates.
    Read {
        dtype: DType,
        address: Operand,
        into: u32,
    },
    /// Makes one of the call's blocks at least `bytes` long, and gives its address, which is a
    /// multiple of the cache line. If the block moves, its first `kept` bytes move with it, as far as it
    /// had them. A block is empty at first, and lasts until the call ends.
    Allocate {
        block: Operand,
        bytes: Operand,
        kept: Operand,
        into: u32,
    },
    /// Takes the first arm unless the condition is 0, and else the second.
    Branch {
        condition: Operand,
        arms: [Vec<Step>; 2],
    },
    /// Takes the steps of the body for as long as the register is not 0 before them.
    Loop {
        condition: u32,
        body: Vec<Step>,
    },
}

pub struct Launch {
    /// Which of the executable's kernels.
    pub kernel: usize,
    pub arguments: Vec<Operand>,
    /// What each status from 1 up means.
    pub failures: Vec<String>,
    /// The pairs of an input and an output that may be the same elements in memory. None in a branch or a loop.
    pub in_place: Vec<(usize, usize)>,
    /// For profiles.
    pub nodes: NodeNames,
}

pub struct CallbackStep {
    /// Its position among the plan's callbacks.
    pub number: usize,
    pub callback: Callback,
    pub operands: Vec<Slot>,
    /// All of them are temporaries.
    pub results: Vec<Slot>,
    /// Where the node came from, for errors.
    pub source: Arc<str>,
}

impl Step {
    /// Whether all that it needs is known before the call runs.
    pub fn is_foreseen(&self) -> bool {
        matches!(self, Step::Launch(_) | Step::Callback(_))
    }

    /// How many launches it is or holds.
    pub fn launches(&self) -> usize {
        match self {
            Step::Launch(_) => 1,
            Step::Branch { arms, .. } => arms.iter().flatten().map(Step::launches).sum(),
            Step::Loop { body, .. } => body.iter().map(Step::launches).sum(),
            _ => 0,
        }
    }
}

impl Launch {
    #[inline]
    pub fn gather_arguments(&self, registers: &[i64], arguments: &mut Vec<i64>) {
        arguments.clear();
        arguments.extend(self.arguments.iter().map(|argument| argument.get(registers)));
    }
}
