//! Counts what an executable has compiled, and tells `tracing` and `perf` of it. A warm call never gets here.

use std::cell::Cell;
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use fuselift_ir::Result;
use rustc_hash::FxHashMap;
use tracing::{Level, debug, debug_span, enabled, info};

use super::plan::{Part, PlannedRoutine};
use super::wording::{Change, Description, describe};
use super::{Jit, run_passes};
use crate::cache::Key;
use crate::indexing::Guard;
use crate::loops::Function;
use crate::runtime::code::Code;
use crate::runtime::fork::PerProcess;
use crate::runtime::{Executable, perf};

/// How often an executable or a session has needed new code, and why. Warm calls count nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// Launches that found no code of its own for their sizes and strides.
    pub misses: usize,
    /// The misses whose code was in the [`KernelCache`](crate::KernelCache).
    pub cache_hits: usize,
    /// The misses whose code was compiled. Any others had nothing to compute.
    pub compiles: usize,
    /// Each time that earlier code did not do.
    pub recompiles: Vec<Recompile>,
}

/// Why earlier code did not do for a call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recompile {
    /// The kernel's number in dumps; `None` if a session has compiled another graph.
    pub kernel: Option<usize>,
    /// What is different, such as "`x` is no longer dense along axis 1".
    pub reason: String,
}

pub struct Journal {
    misses: AtomicUsize,
    cache_hits: AtomicUsize,
    compiles: AtomicUsize,
    history: PerProcess<Mutex<History>>,
    /// Of each kernel. Unless a log or `perf` wants them, they are made only when someone asks.
    descriptions: OnceLock<Vec<Description>>,
}

#[derive(Default)]
struct History {
    /// For each kernel, the guards of each variant, and whether it runs in place.
    variants: FxHashMap<usize, Vec<(Vec<Guard>, bool)>>,
    changes: Vec<(usize, Change)>,
}

impl Journal {
    pub fn new(root: &Part, routines: &[PlannedRoutine]) -> Journal {
        let is_wanted = enabled!(Level::INFO) || perf::is_on();
        let descriptions = if is_wanted { describe(root, routines).into() } else { OnceLock::new() };
        Journal { misses: 0.into(), cache_hits: 0.into(), compiles: 0.into(), history: PerProcess::new(), descriptions }
    }

    fn history(&self) -> MutexGuard<'_, History> {
        self.history.get_or_init(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Executable {
    /// Its counters, which its clones share. Those of a function from a module stay 0.
    pub fn statistics(&self) -> Statistics {
        let Ok(jit) = self.jit() else { return Statistics::default() };
        let (journal, changes) = (&jit.journal, jit.journal.history().changes.clone());
        Statistics {
            misses: journal.misses.load(Relaxed),
            cache_hits: journal.cache_hits.load(Relaxed),
            compiles: journal.compiles.load(Relaxed),
            recompiles: changes.iter().map(|(kernel, change)| jit.recompile(*kernel, change)).collect(),
        }
    }
}

impl Jit {
    /// A launch with these arguments gets a new variant, with these guards.
    pub(super) fn note_miss(&self, kernel: usize, arguments: &[i64], guards: &[Guard], in_place: bool) {
        self.journal.misses.fetch_add(1, Relaxed);
        let mut history = self.journal.history();
        let earlier = history.variants.entry(kernel).or_default();
        let change = change(earlier, arguments, in_place);
        earlier.push((guards.to_vec(), in_place));
        history.changes.extend(change.clone().map(|change| (kernel, change)));
        drop(history);
        if let Some(change) = change {
            info!(function = self.graph.signature().name, "recompiling {}", self.recompile(kernel, &change));
        }
    }

    /// From the cache, or else made from what `lower` gives.
    pub(super) fn code(&self, kernel: usize, key: Key, lower: impl FnOnce() -> Result<Function>) -> Result<Arc<Code>> {
        let compiled_bytes = Cell::new(None);
        let code = self.cache.get_or_compile(key, || {
            let function = debug_span!("loops").in_scope(lower)?;
            let code = debug_span!("emit", backend = self.emitter.name()).in_scope(|| self.emit(&function))?;
            compiled_bytes.set(Some(code.bytes.len()));
            Ok(code)
        })?;
        let Some(bytes) = compiled_bytes.get() else {
            self.journal.cache_hits.fetch_add(1, Relaxed);
            debug!("cache hit");
            return Ok(code);
        };
        self.journal.compiles.fetch_add(1, Relaxed);
        debug!(bytes, "cache miss");
        if let Some(own) = perf::is_on().then(|| self.descriptions().get(kernel)).flatten() {
            perf::name(&code, bytes, &self.graph.signature().name, kernel, &own.contents);
        }
        Ok(code)
    }

    fn recompile(&self, kernel: usize, change: &Change) -> Recompile {
        let reason = self.descriptions().get(kernel).map(|own| own.reason(change));
        Recompile { kernel: Some(kernel), reason: reason.unwrap_or_default() }
    }

    /// Of each kernel, by its number.
    pub(super) fn descriptions(&self) -> &[Description] {
        let descriptions = &self.journal.descriptions;
        if descriptions.get().is_none()
            && let Ok(root) = run_passes(&self.graph, &self.options, &mut Vec::new(), &mut Vec::new())
        {
            _ = descriptions.set(describe(&root, &self.routines));
        }
        descriptions.get().map_or(&[], |all| all)
    }
}

/// What keeps the call from the earlier variant that it comes nearest to. `None` if there is no
/// such variant, or if another thread has just made one that does.
fn change(earlier: &[(Vec<Guard>, bool)], arguments: &[i64], in_place: bool) -> Option<Change> {
    let mut nearest = (0, (!earlier.is_empty()).then_some(Change::InPlace(in_place)));
    for (guards, _) in earlier.iter().filter(|(_, own)| *own == in_place) {
        // The scheduler's later questions follow from the answers to its earlier ones.
        let passed = guards.iter().position(|guard| !guard.passes(arguments))?;
        if passed >= nearest.0 {
            nearest = (passed, Some(Change::Guard(guards[passed].clone(), arguments.to_vec())));
        }
    }
    nearest.1
}

impl fmt::Display for Recompile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kernel {
            Some(kernel) => write!(f, "kernel {kernel}: {}", self.reason),
            None => write!(f, "the graph: {}", self.reason),
        }
    }
}
