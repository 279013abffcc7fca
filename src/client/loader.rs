//! Compiles or loads a function for some of a client's devices.

use std::fmt;

#[cfg(feature = "compiler")]
use fuselift_ir::Graph;
use fuselift_ir::Result;

use super::{Client, Device, LoadedExecutable};
#[cfg(feature = "compiler")]
use crate::compile::CompileOptions;
use crate::runtime::{Executable, invalid};

/// Makes a [`LoadedExecutable`]; from [`Client::compile_with`] or [`Client::load_with`].
#[must_use]
pub struct Loader<'a> {
    client: &'a Client,
    source: Source<'a>,
    #[cfg(feature = "compiler")]
    options: CompileOptions,
    devices: &'a [Device],
    donated: Vec<usize>,
}

pub(super) enum Source<'a> {
    #[cfg(feature = "compiler")]
    Graph(&'a Graph),
    Executable(&'a Executable),
}

impl<'a> Loader<'a> {
    /// How to compile the graph. A feature set in them narrows each device's own. So does a number
    /// of threads, except on the shared pool, which grows to it.
    #[cfg(feature = "compiler")]
    pub fn options(self, options: &CompileOptions) -> Loader<'a> {
        Loader { options: options.clone(), ..self }
    }

    /// The devices that it is for, in place of all.
    pub fn devices(self, devices: &'a [Device]) -> Loader<'a> {
        Loader { devices, ..self }
    }

    /// Has each execution use up the buffer of the input at this position, so that an output can
    /// take over its memory.
    pub fn donate(mut self, input: usize) -> Loader<'a> {
        self.donated.push(input);
        self
    }

    /// Compiles or loads it. Devices with equal feature sets share the work and the code.
    pub fn finish(self) -> Result<LoadedExecutable> {
        let executables: Vec<Executable> =
            self.devices.iter().map(|device| self.executable_for(device)).collect::<Result<_>>()?;
        let first = executables.first().ok_or_else(|| invalid("an executable needs at least one device".into()))?;
        let signature = first.plan().signature.clone();
        if let Some(input) = self.donated.iter().find(|&&input| input >= signature.inputs.len()) {
            let (name, count) = (&signature.name, signature.inputs.len());
            return Err(invalid(format!("input {input} cannot be donated: `{name}` has {count} inputs")));
        }
        Ok(LoadedExecutable::new(self.client.clone(), self.devices.to_vec(), signature, self.donated, executables))
    }

    pub(super) fn new(client: &'a Client, source: Source<'a>) -> Loader<'a> {
        Loader {
            client,
            source,
            #[cfg(feature = "compiler")]
            options: CompileOptions::new(),
            devices: client.devices(),
            donated: Vec::new(),
        }
    }

    fn executable_for(&self, device: &Device) -> Result<Executable> {
        if self.client.devices().get(device.id()) != Some(device) {
            return Err(invalid(format!("device {} belongs to another client", device.id())));
        }
        let placed = match self.source {
            #[cfg(feature = "compiler")]
            Source::Graph(graph) => {
                let mut options = self.options.clone();
                options.features.get_or_insert(device.features());
                options.cache.get_or_insert_with(|| self.client.kernel_cache().clone());
                let executables = &self.client.0.executables;
                executables.get_or_compile(graph, &options, |executable| executable.in_context(&device.context))?
            }
            Source::Executable(executable) => executable.in_context(&device.context),
        };
        let (id, own, needed) = (device.id(), device.features(), placed.features());
        match own.admits(needed) {
            true => Ok(placed),
            false => Err(invalid(format!("device {id} has the feature set {own}, and cannot run code for {needed}"))),
        }
    }
}

impl fmt::Debug for Loader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader").field("devices", &self.devices).field("donated", &self.donated).finish_non_exhaustive()
    }
}
