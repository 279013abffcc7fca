//! The order of the passes.
//!
//! What depends only on the graph happens in [`Executable::compile`]. What depends on a call's
//! sizes and strides happens when a call first needs it, in [`Jit::specialise`].

mod arena;
mod cached;
mod dump;
mod in_place;
mod options;
mod plan;
mod sizes;

use std::sync::Arc;

use fuselift_ir::{Error, ErrorKind, Graph, Result, interpret};

pub(crate) use cached::ExecutableCache;
pub use dump::Stage;
pub use options::{Backend, CompileOptions};

use crate::backend::{Emitter, MachineCode};
use crate::cache::{KernelCache, Key};
use crate::fuse::fuse;
use crate::indexing::{Facts, Guard};
use crate::kernel::{self, Kernel};
use crate::loops::{self, Function};
use crate::runtime::variant::{KernelSource, Variant};
use crate::runtime::{self, Evaluator, Executable, View};
use crate::schedule::{Schedule, schedule};
use crate::simplify::simplify;
use crate::target::FeatureSet;

impl Executable {
    /// Compiles a function.
    pub fn compile(graph: &Graph, options: &CompileOptions) -> Result<Executable> {
        let (emitter, features) = options.target()?;
        // Kernels rely on the graph's constraints for their memory safety.
        graph.verify()?;
        // Simplifying comes first, so that fusion sees shared values as shared, and only plain reductions.
        let (simplified, abbreviations) = simplify(graph, options.fast_math)?;
        let fusion = fuse(&simplified, options.fuse);
        let built = (0..fusion.groups.len()).map(|group| kernel::build(&simplified, &fusion, group, options.fast_math));
        let (kernels, bindings): (Vec<Kernel>, Vec<_>) = built.collect::<Result<_>>()?;
        // The plan comes last: what is live at each launch is known only from the kernels' arguments.
        let plan = plan::plan(&simplified, &abbreviations, &fusion, &kernels, &bindings)?;

        let evaluator = (options.backend == Backend::Interpreter).then(|| interpreting(graph.clone()));
        let jit = Jit {
            kernels: kernels.into_iter().map(Arc::new).collect(),
            emitter,
            features,
            max_lanes: if options.vectorize { usize::MAX } else { 1 },
            cache: options.cache.clone().unwrap_or_else(KernelCache::global),
            dump_folder: dump::Folder::from_environment(&graph.signature().name),
            fuse: options.fuse,
            graph: graph.clone(),
            simplified,
        };
        let (variants, threads) = (bindings.iter().map(|_| Default::default()).collect(), options.threads);
        let function = runtime::Function { plan, features, source: Box::new(jit), evaluator, threads, variants };
        let executable = Executable::new(function);
        dump::write_function(&executable)?;
        Ok(executable)
    }
}

/// Makes an executable's machine code on demand.
struct Jit {
    kernels: Vec<Arc<Kernel>>,
    emitter: Emitter,
    features: FeatureSet,
    max_lanes: usize,
    cache: KernelCache,
    dump_folder: Option<dump::Folder>,
    // The rest is kept for dumps.
    fuse: bool,
    graph: Graph,
    simplified: Graph,
}

impl KernelSource for Jit {
    fn variant(&self, kernel: usize, arguments: &[i64], in_place: bool) -> Result<Variant> {
        let (schedule, guards) = self.specialise(kernel, arguments, in_place, self.emitter);
        let mut variant = sizes::variant(&schedule, &guards, arguments.len())?;
        if !schedule.phases.is_empty() {
            let (emitter, features, max_lanes) = (self.emitter, self.features, self.max_lanes);
            let key = Key { kernel: self.kernels[kernel].clone(), guards, in_place, emitter, features, max_lanes };
            variant.code = Some(self.cache.get_or_compile(key, || self.emit(&self.lower(&schedule, emitter)?))?);
        }
        dump::write_variant(self, kernel, arguments, in_place)?;
        Ok(variant)
    }
}

impl Jit {
    /// The loop nests for these arguments, and the guards that tell which others they are right for.
    fn specialise(&self, kernel: usize, arguments: &[i64], in_place: bool, emitter: Emitter) -> (Schedule, Vec<Guard>) {
        let facts = Facts::from_example(arguments);
        let schedule = schedule(&self.kernels[kernel], &facts, emitter.capabilities(self.features), self.max_lanes);
        (Schedule { in_place, ..schedule }, facts.into_guards())
    }

    fn lower(&self, schedule: &Schedule, emitter: Emitter) -> Result<Function> {
        let capabilities = emitter.capabilities(self.features);
        let function = loops::lower(schedule, capabilities)?;
        if cfg!(debug_assertions) {
            loops::verify(&function, capabilities)
                .map_err(|cause| internal(format!("{cause}\n{schedule}\n{function}")))?;
        }
        Ok(function)
    }

    fn emit(&self, function: &Function) -> Result<MachineCode> {
        self.emitter.compile(function, self.features).map_err(internal)
    }
}

fn interpreting(graph: Graph) -> Evaluator {
    Box::new(move |inputs, outputs| {
        let inputs = inputs.iter().map(View::to_literal).collect::<Result<Vec<_>>>()?;
        let values = interpret(&graph, &inputs)?;
        outputs.iter_mut().zip(&values).try_for_each(|(output, value)| output.copy_from(&value.into()))
    })
}

fn internal(cause: String) -> Error {
    Error::new(ErrorKind::Internal, format!("a bug in fuselift stopped a kernel from compiling: {cause}"))
}
