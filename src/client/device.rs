//! A feature set, with the threads and the memory that calls use.

use std::fmt;
use std::sync::Arc;

use fuselift_ir::Result;

use crate::runtime::memory::{Budget, Heap};
use crate::runtime::threads::Team;
use crate::runtime::{Allocator, Context, Threads};
use crate::target::FeatureSet;

/// A feature set, its threads and its allocator. Clones are handles to one device.
///
/// It lives, and its own threads with it, while its client or any of its buffers, executables or
/// running calls does.
#[derive(Clone)]
pub struct Device {
    id: usize,
    features: FeatureSet,
    pub(super) context: Arc<Context>,
}

/// What to make a [`Device`] of.
#[derive(Clone, Default)]
#[must_use]
pub struct DeviceOptions {
    features: Option<FeatureSet>,
    threads: Threads,
    allocator: Option<Arc<dyn Allocator>>,
}

impl Device {
    /// Its position among its client's devices.
    pub fn id(&self) -> usize {
        self.id
    }

    /// The feature set that its code may use.
    pub fn features(&self) -> FeatureSet {
        self.features
    }

    /// How many threads one call may use, the caller's included.
    pub fn threads(&self) -> usize {
        self.context.team.threads(None)
    }

    pub(super) fn new(id: usize, options: DeviceOptions, budget: Option<Arc<Budget>>) -> Device {
        let heap = Heap { allocator: options.allocator, budget };
        let context = Context { team: Team::new(options.threads), heap, ..Context::default() };
        Device { id, features: options.features.unwrap_or_else(FeatureSet::host), context: Arc::new(context) }
    }
}

impl DeviceOptions {
    /// All of this CPU's features, the [shared](Threads::Shared) pool, and our own allocator.
    pub fn new() -> DeviceOptions {
        DeviceOptions::default()
    }

    /// Limits its code to a feature set, which this CPU must have.
    pub fn features(self, features: FeatureSet) -> DeviceOptions {
        DeviceOptions { features: Some(features), ..self }
    }

    /// Chooses whose threads it runs on.
    pub fn threads(self, threads: Threads) -> DeviceOptions {
        DeviceOptions { threads, ..self }
    }

    /// Takes its memory from the host.
    pub fn allocator(self, allocator: Arc<dyn Allocator>) -> DeviceOptions {
        DeviceOptions { allocator: Some(allocator), ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        self.features.map_or(Ok(()), FeatureSet::check_available)
    }
}

/// Handles are equal when they are to one device.
impl PartialEq for Device {
    fn eq(&self, other: &Device) -> bool {
        Arc::ptr_eq(&self.context, &other.context)
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Device").field("id", &self.id).field("features", &self.features).finish_non_exhaustive()
    }
}

impl fmt::Debug for DeviceOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut options = f.debug_struct("DeviceOptions");
        options.field("features", &self.features).field("threads", &self.threads).finish_non_exhaustive()
    }
}
