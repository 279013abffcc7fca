//! Sessions of functions that are already compiled.

use fuselift_ir::Result;

use super::ports::{Ports, Request};
use super::programs::Program;
use super::source::Source;
use super::{Session, SessionOptions};
use crate::client::{Client, DeviceOptions};
use crate::compile::CompileOptions;
use crate::module::Module;
use crate::onnx::Metadata;
use crate::runtime::{Executable, Threads, View, invalid};
use crate::target::FeatureSet;

impl Session {
    /// A session for a compiled function, which keeps its device. Each run must feed all of its
    /// inputs, and computes all of its outputs.
    pub fn from_executable(executable: Executable) -> Result<Session> {
        let ports = Ports::of(executable.signature());
        let metadata = Metadata { graph_name: executable.signature().name.clone(), ..Metadata::default() };
        let usual = Program::compiled(executable, &ports, &ports.request(&[], std::iter::empty())?)?;
        Ok(Session::assemble(Source::Compiled, ports, metadata, Some(usual), &CompileOptions::new()))
    }

    /// As [`from_executable`](Self::from_executable), for a function of a module. The options may
    /// limit the threads and the features, and any other is an error.
    #[doc(hidden)]
    pub fn from_module(module: &Module, function: &str, options: &SessionOptions) -> Result<Session> {
        let CompileOptions { features, threads, .. } = options.compile;
        let mut plain = CompileOptions::new();
        (plain.features, plain.threads) = (features, threads);
        if options.compile != plain || !options.supplies.is_empty() {
            let cause = "a module is already compiled, with its weights: only its threads and features can be chosen";
            return Err(invalid(cause.into()));
        }
        let function = match features.filter(|&features| features != FeatureSet::host()) {
            Some(features) => module.limited_to(features)?.function(function)?,
            None => module.function(function)?,
        };
        let device = DeviceOptions::new().threads(threads.map_or(Threads::Shared, Threads::Own));
        Session::from_executable(Client::builder().device(device).build()?.load(&function)?.executable()?)
    }

    /// A compiled function has no smaller form, so the outputs that are asked for are picked from all.
    pub(super) fn request<'a>(&self, feeds: &'a [(&str, View<'a>)], outputs: &[&str]) -> Result<Request<'a>> {
        let mut request = self.ports.request(feeds, outputs.iter().copied())?;
        if matches!(self.source, Source::Compiled) && request.intermediates.is_empty() {
            request.order.iter_mut().for_each(|place| *place = request.outputs[*place]);
            request.outputs = (0..self.ports.outputs.len()).collect();
        }
        Ok(request)
    }
}
