//! Chooses variants before any call is seen, for what has no compiler at hand when it runs.
//!
//! `examples` imagines calls, `rehearsal` finds the launches that they would make, and `variants`
//! schedules a kernel for those and then for everything else. Nothing here asks what the host is.

mod examples;
mod options;
mod rehearsal;
mod variants;

use fuselift_ir::{Error, ErrorKind, Graph, Result};
use rustc_hash::FxHashMap;

use super::{CompileOptions, is_model, plan, run_passes};
use crate::cache::Subject;
use crate::runtime::plan::Plan;
use crate::runtime::step::Step;
use crate::target::Capabilities;
use examples::Example;
pub use options::ExportOptions;
pub use variants::KernelVariants;

/// Which calls get fast code. All others get code too.
#[derive(Clone, Debug)]
pub struct Coverage {
    /// The sizes of some symbols, for each call that must get the code that it would get on demand.
    pub examples: Vec<Vec<(String, i64)>>,
    /// The most functions that a kernel gets for the sizes that we pick.
    pub most_variants: usize,
    /// A promise that every input and output is dense.
    pub dense_only: bool,
}

impl Default for Coverage {
    fn default() -> Coverage {
        Coverage { examples: Vec::new(), most_variants: 32, dense_only: false }
    }
}

/// A function as far as it is the same for all targets.
pub struct Ahead {
    /// It has no callback and no launch that runs in place. Equal kernels have one number.
    pub plan: Plan,
    kernels: Vec<Launched>,
    examples: Vec<Example>,
    coverage: Coverage,
    max_lanes: usize,
    is_steady: bool,
}

/// A kernel, and the arguments that the examples launch it with.
struct Launched {
    subject: Subject,
    argument_count: usize,
    /// Each with the position of its example.
    calls: Vec<(usize, Vec<i64>)>,
}

impl Ahead {
    /// Of the options, the back end and the feature set do not count.
    pub fn new(graph: &Graph, options: &CompileOptions, coverage: &Coverage) -> Result<Ahead> {
        graph.verify()?;
        let mut fused = Vec::new();
        let root = run_passes(graph, options, &mut fused, &mut Vec::new())?;
        let (mut plan, routines) = plan::plan(&root, &fused, options.defers_weights)?;
        let is_steady = is_model(graph, &fused);

        let fused = fused.into_iter().map(|kernel| Subject::Fused(kernel.into()));
        let subjects: Vec<Subject> =
            fused.chain(routines.iter().map(|planned| Subject::Routine(planned.routine))).collect();
        let examples = examples::imagine(&plan.signature, coverage);
        let (mut kernels, mut numbers) = (Vec::new(), FxHashMap::default());
        renumber(&mut plan.steps, &mut |kernel, argument_count| {
            *numbers.entry((&subjects[kernel], argument_count)).or_insert_with(|| {
                kernels.push(Launched { subject: subjects[kernel].clone(), argument_count, calls: Vec::new() });
                kernels.len() - 1
            })
        })?;
        rehearsal::collect_calls(&plan, &examples, &mut kernels);
        Ok(Ahead { plan, kernels, examples, coverage: coverage.clone(), max_lanes: options.max_lanes(), is_steady })
    }

    /// For each kernel number of the plan's launches, in turn.
    pub fn variants(&self, capabilities: Capabilities) -> impl Iterator<Item = Result<KernelVariants>> {
        self.kernels.iter().map(move |kernel| variants::choose(self, kernel, capabilities))
    }
}

/// Gives each launch the number that `new` makes of its kernel and its count of arguments.
fn renumber(steps: &mut [Step], new: &mut impl FnMut(usize, usize) -> usize) -> Result<()> {
    for step in steps {
        match step {
            Step::Launch(launch) => {
                launch.kernel = new(launch.kernel, launch.arguments.len());
                launch.in_place.clear();
            }
            Step::Callback(step) => {
                let (source, name) = (&step.source, step.callback.name());
                let cause = format!("{source}: the callback `{name}` cannot be compiled ahead of time");
                return Err(Error::new(ErrorKind::Unsupported, cause));
            }
            Step::Branch { arms, .. } => arms.iter_mut().try_for_each(|arm| renumber(arm, new))?,
            Step::Loop { body, .. } => renumber(body, new)?,
            Step::Compute(_) | Step::Read { .. } | Step::Allocate { .. } => {}
        }
    }
    Ok(())
}
