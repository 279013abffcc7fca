//! The embedding API, after PJRT: clients, devices, buffers, events and loaded executables.

mod buffer;
mod device;
mod event;
mod execution;
mod loaded;
mod loader;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

#[cfg(feature = "compiler")]
use fuselift_ir::Graph;
use fuselift_ir::Result;

pub use buffer::{Buffer, BufferGuard};
pub use device::{Device, DeviceOptions};
pub use event::Event;
pub use execution::{ExecuteOptions, Execution, Started};
pub use loaded::LoadedExecutable;
pub use loader::Loader;

use crate::runtime::Executable;
use crate::runtime::memory::Budget;
#[cfg(feature = "compiler")]
use crate::{cache::KernelCache, compile::ExecutableCache};

#[cfg(feature = "compiler")]
const DEFAULT_EXECUTABLE_BYTES: usize = 256 << 20;

/// Owns devices, the caches and an optional memory budget. Clones are handles to one client.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    devices: Vec<Device>,
    budget: Option<Arc<Budget>>,
    #[cfg(feature = "compiler")]
    kernels: KernelCache,
    #[cfg(feature = "compiler")]
    executables: ExecutableCache,
}

/// Sets up a [`Client`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ClientBuilder {
    devices: Vec<DeviceOptions>,
    budget: Option<usize>,
    #[cfg(feature = "compiler")]
    kernels: Option<KernelCache>,
    #[cfg(feature = "compiler")]
    executable_bytes: Option<usize>,
}

impl Client {
    /// A client with one device, which has all of this CPU's features and threads, and no budget.
    pub fn new() -> Client {
        Client::builder().assemble()
    }

    /// Starts a client with other devices, caches or a budget.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::default()
    }

    /// Its devices, of which there is at least one.
    pub fn devices(&self) -> &[Device] {
        &self.0.devices
    }

    /// The bytes that count against its [budget](ClientBuilder::memory_budget), if it has one.
    pub fn memory_in_use(&self) -> Option<usize> {
        self.0.budget.as_ref().map(|budget| budget.used.load(Ordering::Relaxed))
    }

    /// The cache that its devices share.
    #[cfg(feature = "compiler")]
    pub fn kernel_cache(&self) -> &KernelCache {
        &self.0.kernels
    }

    /// Compiles a function for all devices, with the default options.
    ///
    /// A graph that is equal to one compiled before, constants included, is only looked up.
    #[cfg(feature = "compiler")]
    pub fn compile(&self, graph: &Graph) -> Result<LoadedExecutable> {
        self.compile_with(graph).finish()
    }

    /// As [`compile`](Self::compile), with a choice of options, devices and donated inputs.
    #[cfg(feature = "compiler")]
    pub fn compile_with<'a>(&'a self, graph: &'a Graph) -> Loader<'a> {
        Loader::new(self, loader::Source::Graph(graph))
    }

    /// Puts a function that is already compiled on all devices.
    pub fn load(&self, executable: &Executable) -> Result<LoadedExecutable> {
        self.load_with(executable).finish()
    }

    /// As [`load`](Self::load), with a choice of devices and donated inputs.
    pub fn load_with<'a>(&'a self, executable: &'a Executable) -> Loader<'a> {
        Loader::new(self, loader::Source::Executable(executable))
    }
}

impl ClientBuilder {
    /// Adds a device. A client that is given none gets one with the default options.
    pub fn device(mut self, options: DeviceOptions) -> ClientBuilder {
        self.devices.push(options);
        self
    }

    /// Limits the bytes that the devices hold at once, in outputs, copies and the temporaries of
    /// running calls. What would exceed it fails with [`OverLimit`](crate::ErrorKind::OverLimit).
    pub fn memory_budget(self, bytes: usize) -> ClientBuilder {
        ClientBuilder { budget: Some(bytes), ..self }
    }

    /// Keeps the kernels in this cache, in place of a new one.
    #[cfg(feature = "compiler")]
    pub fn kernel_cache(self, cache: KernelCache) -> ClientBuilder {
        ClientBuilder { kernels: Some(cache), ..self }
    }

    /// Roughly how many bytes of compiled graphs and their constants to remember: 256 MiB by default.
    #[cfg(feature = "compiler")]
    pub fn executable_cache_bytes(self, bytes: usize) -> ClientBuilder {
        ClientBuilder { executable_bytes: Some(bytes), ..self }
    }

    /// The client, unless a device has a feature set that this CPU lacks.
    pub fn build(self) -> Result<Client> {
        self.devices.iter().try_for_each(DeviceOptions::check)?;
        Ok(self.assemble())
    }

    fn assemble(mut self) -> Client {
        if self.devices.is_empty() {
            self.devices.push(DeviceOptions::new());
        }
        let budget = self.budget.map(|limit| Arc::new(Budget { limit, used: 0.into() }));
        let devices = self.devices.into_iter().enumerate();
        Client(Arc::new(Shared {
            devices: devices.map(|(id, options)| Device::new(id, options, budget.clone())).collect(),
            budget,
            #[cfg(feature = "compiler")]
            kernels: self.kernels.unwrap_or_default(),
            #[cfg(feature = "compiler")]
            executables: ExecutableCache::new(self.executable_bytes.unwrap_or(DEFAULT_EXECUTABLE_BYTES)),
        }))
    }
}

impl Default for Client {
    fn default() -> Client {
        Client::new()
    }
}

/// Handles are equal when they are to one client.
impl PartialEq for Client {
    fn eq(&self, other: &Client) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Client {}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("devices", &self.devices()).finish_non_exhaustive()
    }
}
