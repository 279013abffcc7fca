//! The kernel cache: machine code by the kernel's structure, its guards and the feature set.

pub(crate) mod table;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use fuselift_ir::Result;

use crate::backend::{Emitter, MachineCode};
use crate::indexing::Guard;
use crate::kernel::Kernel;
use crate::loops::routine::Routine;
use crate::runtime::code::Code;
use crate::runtime::code_memory;
use crate::target::FeatureSet;
use table::Table;

const DEFAULT_BYTES: usize = 64 << 20;
/// Each kernel has pages of its own.
const PAGE: usize = 4096;

/// Compiled kernels, shared by the executables that use it. Clones are handles to one cache.
///
/// It holds a bounded number of bytes, and drops the kernels that were wanted longest ago. A
/// kernel's code is unmapped once neither the cache nor an executable has it.
#[derive(Clone)]
pub struct KernelCache(Arc<Table<Key, Code>>);

/// What a [`KernelCache`] has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheStatistics {
    /// Requests that found their kernel. A warm call makes no request.
    pub hits: usize,
    /// Kernels compiled.
    pub compiles: usize,
    /// The bytes of code that it holds now.
    pub bytes: usize,
}

/// All that a kernel's code depends on. The numeric mode shows in the kernel's expressions, and
/// the classes of its sizes and strides in the guards.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub kernel: Subject,
    pub guards: Vec<Guard>,
    pub in_place: bool,
    pub emitter: Emitter,
    pub features: FeatureSet,
    pub max_lanes: usize,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    Fused(Arc<Kernel>),
    Routine(Routine),
}

impl KernelCache {
    /// An empty cache for 64 MiB of code.
    pub fn new() -> KernelCache {
        KernelCache::with_capacity(DEFAULT_BYTES)
    }

    /// An empty cache for this many bytes of code.
    pub fn with_capacity(bytes: usize) -> KernelCache {
        KernelCache(Arc::new(Table::new(bytes)))
    }

    /// The cache that is used unless the options name another.
    pub fn global() -> KernelCache {
        static GLOBAL: OnceLock<KernelCache> = OnceLock::new();
        GLOBAL.get_or_init(KernelCache::new).clone()
    }

    /// Its counters.
    pub fn statistics(&self) -> CacheStatistics {
        let (hits, compiles, bytes) = self.0.counters();
        CacheStatistics { hits, compiles, bytes }
    }

    pub(crate) fn get_or_compile(&self, key: Key, compile: impl FnOnce() -> Result<MachineCode>) -> Result<Arc<Code>> {
        self.0.get_or_make(key, || {
            let machine_code = compile()?;
            Ok((load(&machine_code)?, machine_code.bytes.len().next_multiple_of(PAGE)))
        })
    }
}

pub(crate) fn load(code: &MachineCode) -> Result<Code> {
    // SAFETY: a back end has made it, and nothing calls it without knowing that this CPU can.
    unsafe { code_memory::load(&code.bytes) }
}

impl Default for KernelCache {
    fn default() -> KernelCache {
        KernelCache::new()
    }
}

/// Handles are equal when they are to one cache.
impl PartialEq for KernelCache {
    fn eq(&self, other: &KernelCache) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for KernelCache {}

impl Hash for KernelCache {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl fmt::Debug for KernelCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KernelCache").field(&self.statistics()).finish()
    }
}
