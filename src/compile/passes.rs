//! Runs passes again for a report on an executable, which keeps only what its calls need.

use fuselift_ir::{Error, ErrorKind, Result};

pub use super::inspect::CodeFacts;
pub use super::plan::{Part, Work};
use super::{Backend, CompileOptions};
use crate::kernel::Kernel;
use crate::runtime::Executable;
use crate::schedule::Schedule;

/// All that depends only on the graph.
pub struct Passes {
    pub root: Part,
    pub kernels: Vec<Kernel>,
    pub fuses: bool,
    pub vectorizes: bool,
}

/// How one launch's work is laid out.
pub enum Layout {
    Fused(Schedule),
    Routine { lanes: usize },
}

impl Executable {
    pub(crate) fn passes(&self) -> Result<Passes> {
        let (jit, mut kernels) = (self.jit()?, Vec::new());
        let CompileOptions { backend, fuse, vectorize, .. } = jit.options;
        if backend == Backend::Interpreter {
            return Err(Error::new(ErrorKind::Unsupported, "the interpreter has no kernels; choose another back end"));
        }
        let root = super::run_passes(&jit.graph, &jit.options, &mut kernels, &mut Vec::new())?;
        Ok(Passes { root, kernels, fuses: fuse, vectorizes: vectorize })
    }

    /// Does all the work of making a launch's code, without the cache. `None` if it needs none.
    #[cfg(feature = "explain")]
    pub(crate) fn compile_again(&self, kernel: usize, arguments: &[i64]) -> Result<Option<Layout>> {
        let jit = self.jit()?;
        let (function, layout) = match jit.routine(kernel) {
            Some(routine) => match jit.specialise_routine(routine, arguments, jit.emitter).0 {
                Some(own) => (jit.lower_routine(&own, jit.emitter)?, Layout::Routine { lanes: own.lanes() }),
                None => return Ok(None),
            },
            None => match jit.specialise(&jit.kernels[kernel], arguments, false, jit.emitter).0 {
                schedule if schedule.phases.is_empty() => return Ok(None),
                schedule => (jit.lower(&schedule, jit.emitter)?, Layout::Fused(schedule)),
            },
        };
        jit.emit(&function).map(|_| Some(layout))
    }
}
