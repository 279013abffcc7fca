//! A bound on the work of one import.
//!
//! The limit on a graph's nodes is not enough. A subgraph may be translated many times, at each level of
//! nesting, and ops on sequences copy their lists, all without adding a node.

use std::cell::Cell;

use fuselift_ir::{Error, ErrorKind, MAX_NODES, Result};

/// Handling one tensor costs 1.
const COST_OF_STEP: usize = 16;
const MAX_STEPS: usize = 3 * MAX_NODES;

#[derive(Default)]
pub struct Budget {
    spent: Cell<usize>,
}

impl Budget {
    /// Pays for translating a node, or entering a body, that handles so many tensors.
    pub fn step(&self, tensors: usize) -> Result<()> {
        self.spent.set(self.spent.get().saturating_add(COST_OF_STEP).saturating_add(tensors));
        if self.spent.get() <= COST_OF_STEP * MAX_STEPS {
            return Ok(());
        }
        let cause =
            format!("with its subgraphs and sequences written out, the model is over the limit of {MAX_STEPS} steps");
        Err(Error::new(ErrorKind::OverLimit, cause))
    }
}
