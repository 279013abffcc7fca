//! Finds the executable of a graph that has been compiled before.

use std::hash::BuildHasher;

use fuselift_ir::{Graph, Result};
use rustc_hash::FxBuildHasher;

use super::{Backend, CompileOptions};
use crate::cache::table::Table;
use crate::runtime::Executable;
use crate::runtime::twin::Twin;

/// Roughly what an executable holds, apart from its tensor constants: once, and for each node.
const BASE_BYTES: usize = 16 << 10;
const NODE_BYTES: usize = 1 << 10;

/// The key is a hash, so that a lookup need not copy its graph. The hash sees only a sample of each
/// tensor constant, so a hit is compared in full, which is instant for constants that share their bytes.
pub struct ExecutableCache(Table<u64, (CompileOptions, Executable)>);

impl ExecutableCache {
    pub fn new(capacity: usize) -> ExecutableCache {
        ExecutableCache(Table::new(capacity))
    }

    /// Passes the executable to `then`, which saves a clone of it.
    pub fn get_or_compile<T>(
        &self,
        graph: &Graph,
        options: &CompileOptions,
        then: impl FnOnce(&Executable) -> T,
    ) -> Result<T> {
        let compile = || Ok(((options.clone(), Executable::compile(graph, options)?), self.cost(graph)));
        let mut key = FxBuildHasher.hash_one((graph, options));
        loop {
            let (its_options, executable) = &*self.0.get_or_make(key, compile)?;
            let known = &executable.jit()?.graph;
            if its_options == options && known == graph {
                return Ok(match known.has_sources_of(graph) {
                    true => then(executable),
                    false => then(&with_other_sources(executable, known.with_sources_of(graph), options.clone())?),
                });
            }
            key = key.wrapping_add(1);
        }
    }

    /// Drops the entry whose function this is.
    pub fn forget(&self, executable: &Executable) {
        self.0.remove_where(|(_, cached)| cached.is_same_function(executable));
    }

    /// One graph counts for at most half of the capacity, or large weights would never be found again.
    fn cost(&self, graph: &Graph) -> usize {
        let constants = graph.constants().iter().map(|constant| constant.byte_count());
        constants.fold(BASE_BYTES + NODE_BYTES * graph.len(), usize::saturating_add).min(self.0.capacity() / 2 + 1)
    }
}

fn with_other_sources(executable: &Executable, graph: Graph, options: CompileOptions) -> Result<Executable> {
    match options.backend {
        // It reads the sources as it runs, and has no code to share.
        Backend::Interpreter => Executable::compile(&graph, &options),
        _ => Ok(executable.with_twin(Twin::new(Box::new(move || Executable::compile(&graph, &options))))),
    }
}
