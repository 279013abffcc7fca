//! The order of the passes.
//!
//! What depends only on the graph happens in [`Executable::compile`]. What depends on a call's
//! sizes and strides happens when a call first needs it, in [`Jit::specialise`].

pub(crate) mod ahead;
mod arena;
mod cached;
mod dump;
mod dump_folder;
mod in_place;
mod inspect;
mod journal;
mod labels;
mod options;
#[cfg_attr(not(feature = "explain"), allow(dead_code))]
pub(crate) mod passes;
mod plan;
mod routines;
mod sizes;
mod wording;

use std::fmt::Display;
use std::sync::{Arc, OnceLock};

use fuselift_ir::{Error, ErrorKind, Graph, Result, interpret};
use rustc_hash::FxHashMap;
use tracing::{debug_span, info_span};

pub use ahead::ExportOptions;
pub(crate) use cached::ExecutableCache;
pub use dump::Stage;
pub use journal::{Recompile, Statistics};
pub use options::{Backend, CompileOptions};

use crate::backend::{Emitter, MachineCode};
use crate::cache::{KernelCache, Key, Subject};
use crate::fuse::fuse;
use crate::indexing::{Facts, Guard};
use crate::kernel::{self, Kernel};
use crate::loops::{self, Function};
use crate::runtime::variant::{KernelSource, Variant};
use crate::runtime::{self, Evaluator, Executable, View};
use crate::schedule::{Schedule, schedule};
use crate::simplify::simplify;
use crate::target::{Capabilities, FeatureSet};
use plan::{Part, PlannedRoutine};

impl Executable {
    /// Compiles a function.
    pub fn compile(graph: &Graph, options: &CompileOptions) -> Result<Executable> {
        let _span = info_span!("compile", function = graph.signature().name, nodes = graph.len()).entered();
        let (emitter, features) = options.target()?;
        // Kernels rely on the graph's constraints for their memory safety.
        debug_span!("verify").in_scope(|| graph.verify())?;
        let (mut kernels, mut simplified) = (Vec::new(), Vec::new());
        let root = run_passes(graph, options, &mut kernels, &mut simplified)?;
        // The plan comes last: what is live at each launch is known only from the kernels' arguments.
        let (plan, routines) = debug_span!("plan").in_scope(|| plan::plan(&root, &kernels, false))?;
        let variants = (0..kernels.len() + routines.len()).map(|_| Default::default()).collect();

        let evaluator = (options.backend == Backend::Interpreter).then(|| interpreting(graph.clone()));
        let jit = Jit {
            journal: journal::Journal::new(&root, &routines),
            is_model: is_model(graph, &kernels),
            kernels: kernels.into_iter().map(Arc::new).collect(),
            routines,
            emitter,
            features,
            max_lanes: options.max_lanes(),
            cache: options.cache.clone().unwrap_or_else(KernelCache::global),
            dump_folder: dump_folder::Folder::from_environment(&graph.signature().name),
            options: options.clone(),
            graph: graph.clone(),
            simplified,
            sourced: OnceLock::new(),
        };
        let threads = options.threads;
        let function = runtime::Function { plan, features, source: Box::new(jit), evaluator, threads, variants };
        let executable = Executable::new(function);
        dump_folder::write_function(&executable)?;
        Ok(executable)
    }

    /// What it was compiled from.
    pub(crate) fn recipe(&self) -> Result<(&Graph, &CompileOptions)> {
        self.jit().map(|jit| (&jit.graph, &jit.options))
    }
}

/// The passes on a graph and on each of its subgraphs, whose kernels all go into one table.
fn run_passes(
    graph: &Graph,
    options: &CompileOptions,
    kernels: &mut Vec<Kernel>,
    for_dumps: &mut Vec<Graph>,
) -> Result<Part> {
    // Simplifying comes first, so that fusion sees shared values as shared, and only plain reductions.
    let (simplified, abbreviations) = debug_span!("simplify").in_scope(|| simplify(graph, options.fast_math))?;
    let fusion = debug_span!("fuse").in_scope(|| fuse(&simplified, options.fuse));
    let built = (0..fusion.groups.len()).map(|group| kernel::build(&simplified, &fusion, group, options.fast_math));
    let (own, bindings): (Vec<Kernel>, Vec<_>) = debug_span!("kernels").in_scope(|| built.collect::<Result<_>>())?;
    let first_kernel = kernels.len();
    kernels.extend(own);
    let number = for_dumps.len();
    for_dumps.push(simplified.clone());

    let mut inner: FxHashMap<_, Vec<Part>> = FxHashMap::default();
    for node in simplified.nodes() {
        for subgraph in simplified.op(node).subgraphs() {
            inner.entry(node).or_default().push(run_passes(subgraph, options, kernels, for_dumps)?);
        }
    }
    Ok(Part { number, graph: simplified, abbreviations, fusion, first_kernel, bindings, inner })
}

/// Whether it multiplies and has weights. Its sizes then tend to drift, and its kernels are many.
fn is_model(graph: &Graph, kernels: &[Kernel]) -> bool {
    kernels.iter().any(Kernel::has_contraction) && graph.constants().iter().any(|constant| constant.shape().len() > 1)
}

/// Makes an executable's machine code on demand.
struct Jit {
    kernels: Vec<Arc<Kernel>>,
    /// They are numbered after the fused kernels.
    routines: Vec<PlannedRoutine>,
    is_model: bool,
    emitter: Emitter,
    features: FeatureSet,
    max_lanes: usize,
    cache: KernelCache,
    dump_folder: Option<dump_folder::Folder>,
    journal: journal::Journal,
    // The rest is kept for dumps and for `serialize`.
    options: CompileOptions,
    graph: Graph,
    /// The function and then its subgraphs, in the order of their kernels.
    simplified: Vec<Graph>,
    /// Filled by the first dump that needs it.
    sourced: OnceLock<Result<Vec<inspect::SourcedKernel>>>,
}

impl KernelSource for Jit {
    fn variant(&self, kernel: usize, arguments: &[i64], in_place: bool) -> Result<Variant> {
        let _span = debug_span!("variant", function = self.graph.signature().name, kernel).entered();
        if let Some(routine) = self.routine(kernel) {
            dump_folder::write_variant(self, kernel, arguments, false)?;
            return self.routine_variant(kernel, routine, arguments);
        }
        let (schedule, guards) = self.specialise(&self.kernels[kernel], arguments, in_place, self.emitter);
        self.note_miss(kernel, arguments, &guards, in_place);
        let mut variant = sizes::variant(&schedule, &guards, arguments.len())?;
        if !schedule.phases.is_empty() {
            let (emitter, features, max_lanes) = (self.emitter, self.features, self.max_lanes);
            let subject = Subject::Fused(self.kernels[kernel].clone());
            let key = Key { kernel: subject, guards, in_place, emitter, features, max_lanes };
            variant.code = Some(self.code(kernel, key, || self.lower(&schedule, emitter))?);
        }
        dump_folder::write_variant(self, kernel, arguments, in_place)?;
        Ok(variant)
    }
}

impl Jit {
    /// The loop nests for these arguments, and the guards that tell which others they are right for.
    fn specialise(
        &self,
        kernel: &Kernel,
        arguments: &[i64],
        in_place: bool,
        emitter: Emitter,
    ) -> (Schedule, Vec<Guard>) {
        let _span = debug_span!("schedule").entered();
        let facts = Facts::from_example(arguments).steady(self.is_model);
        let schedule = schedule(kernel, &facts, emitter.capabilities(self.features), self.max_lanes);
        (Schedule { in_place, ..schedule }, facts.into_guards())
    }

    fn lower(&self, schedule: &Schedule, emitter: Emitter) -> Result<Function> {
        let capabilities = emitter.capabilities(self.features);
        verified(loops::lower(schedule, capabilities)?, capabilities, schedule)
    }

    fn emit(&self, function: &Function) -> Result<MachineCode> {
        self.emitter.compile(function, self.features).map_err(internal)
    }
}

fn verified(function: Function, capabilities: Capabilities, made_from: &dyn Display) -> Result<Function> {
    if cfg!(debug_assertions) {
        loops::verify(&function, capabilities)
            .map_err(|cause| internal(format!("{cause}\n{made_from}\n{function}")))?;
    }
    Ok(function)
}

fn interpreting(graph: Graph) -> Evaluator {
    Box::new(move |inputs| interpret(&graph, &inputs.iter().map(View::to_literal).collect::<Result<Vec<_>>>()?))
}

pub(crate) fn internal(cause: String) -> Error {
    Error::new(ErrorKind::Internal, format!("a bug in fuselift stopped a kernel from compiling: {cause}"))
}
