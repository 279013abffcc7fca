//! A compiled function on a client's devices.

use std::fmt;
use std::sync::{Arc, PoisonError, RwLock};

use fuselift_ir::{Result, Signature};

use super::{Client, Device};
use crate::runtime::{Executable, invalid};

/// A compiled function, ready to run on some of a client's devices. Clones are handles to one.
#[derive(Clone)]
pub struct LoadedExecutable(Arc<Shared>);

struct Shared {
    client: Client,
    devices: Vec<Device>,
    signature: Arc<Signature>,
    donated: Vec<usize>,
    /// One for each device, or none once it is deleted.
    executables: RwLock<Vec<Executable>>,
}

impl LoadedExecutable {
    /// The client that made it.
    pub fn client(&self) -> &Client {
        &self.0.client
    }

    /// The devices that it can run on, of which there is at least one.
    pub fn addressable_devices(&self) -> &[Device] {
        &self.0.devices
    }

    /// The function's inputs and outputs.
    pub fn signature(&self) -> &Signature {
        &self.0.signature
    }

    /// The function on the first addressable device. It shows the stages and the costs, and runs
    /// on plain views, with that device's threads and memory.
    pub fn executable(&self) -> Result<Executable> {
        self.executable_on(&self.0.devices[0])
    }

    /// As [`executable`](Self::executable), on this device.
    pub fn executable_on(&self, device: &Device) -> Result<Executable> {
        let name = &self.signature().name;
        let position = self.0.devices.iter().position(|own| own == device);
        let position = position.ok_or_else(|| invalid(format!("`{name}` is not loaded on device {}", device.id())))?;
        let executables = self.0.executables.read().unwrap_or_else(PoisonError::into_inner);
        executables.get(position).cloned().ok_or_else(|| invalid(format!("the executable `{name}` has been deleted")))
    }

    /// Lets go of the function, in this handle, its clones and the client's cache. Executions that
    /// have begun finish; later ones fail.
    pub fn delete(&self) {
        let _executables = std::mem::take(&mut *self.0.executables.write().unwrap_or_else(PoisonError::into_inner));
        #[cfg(feature = "compiler")]
        _executables.iter().for_each(|executable| self.client().0.executables.forget(executable));
    }

    /// Whether it has been [deleted](Self::delete).
    pub fn is_deleted(&self) -> bool {
        self.0.executables.read().unwrap_or_else(PoisonError::into_inner).is_empty()
    }

    /// The positions of the inputs that an execution uses up.
    pub(super) fn donated_inputs(&self) -> &[usize] {
        &self.0.donated
    }

    pub(super) fn new(
        client: Client,
        devices: Vec<Device>,
        signature: Arc<Signature>,
        donated: Vec<usize>,
        executables: Vec<Executable>,
    ) -> LoadedExecutable {
        LoadedExecutable(Arc::new(Shared { client, devices, signature, donated, executables: executables.into() }))
    }
}

impl fmt::Debug for LoadedExecutable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut loaded = f.debug_struct("LoadedExecutable");
        loaded.field("name", &self.signature().name).field("devices", &self.0.devices).finish_non_exhaustive()
    }
}
