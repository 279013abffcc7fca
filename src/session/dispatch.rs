//! Finds or makes the executable for a request, and calls it.

use std::sync::Arc;

use fuselift_ir::{ErrorKind, Result};

use super::ports::Request;
use super::programs::Program;
use super::source::{Feeds, Source};
use super::{RunOptions, Session};
use crate::runtime::watch::{Activity, Watch};
use crate::runtime::{Executable, View};

impl Session {
    /// `call` must fail without any effect if the executable refuses its inputs.
    pub(super) fn dispatch<T>(
        &self,
        request: &Request,
        options: &RunOptions,
        mut call: impl FnMut(&Executable, &[View]) -> Result<T>,
    ) -> Result<T> {
        self.check_files()?;
        let watch = Watch { cancellation: options.cancellation.clone(), spans: self.profiler.spans() };
        let mut call = |program: &Program, executable: &Executable, arguments: &[View]| {
            let watched = (!watch.is_idle()).then(|| executable.watched(&watch));
            let executable = watched.as_ref().unwrap_or(executable);
            let run = || {
                if program.note_first_use() {
                    executable.compile_ahead(arguments);
                }
                call(executable, arguments)
            };
            watch.over(|| Activity::Run, run)
        };
        // Most runs are of the usual program. They take no lock, and bind their inputs only once.
        if let Some(usual) = self.programs.usual.as_ref().filter(|usual| usual.is_for(request))
            && let (Some(executable), Some(arguments)) = (usual.executable.get(), usual.arguments(request))
        {
            match call(usual, executable, &arguments) {
                Err(error) if error.kind() != ErrorKind::Cancelled && !takes(executable, &arguments) => {}
                result => return result,
            }
        }
        let (program, executable) = self.find(request, Feeds::All, &watch)?;
        self.ports.check_fed(request, &program.inputs)?;
        call(&program, &executable, &program.arguments(request).unwrap_or_default())
    }

    /// The program that takes the request's feeds. If none can, it is one that says what is wrong with them.
    pub(super) fn find(&self, request: &Request, feeds: Feeds, watch: &Watch) -> Result<(Arc<Program>, Executable)> {
        let suits = |program: &Program, executable: &Executable| {
            program.arguments(request).is_none_or(|arguments| takes(executable, &arguments))
        };
        let compiled = |program: Arc<Program>| {
            let executable = program.executable.get().filter(|executable| suits(&program, executable))?.clone();
            self.programs.note_use(&program);
            Some((program, executable))
        };
        if let Some(found) = self.programs.candidates(request).into_iter().find_map(compiled) {
            return Ok(found);
        }
        let make = || {
            let _making = self.programs.lock_for_making();
            for program in self.programs.candidates(request) {
                let executable = self.compile(&program)?;
                if suits(&program, &executable) {
                    return Ok((program, executable));
                }
            }
            // There is no other program to make, so this one says what is wrong.
            if let (Source::Compiled, Some(only)) = (&self.source, self.programs.candidates(request).pop()) {
                return self.compile(&only).map(|executable| (only, executable));
            }
            let (graph, constants) = self.source.graph(&self.ports, request, feeds)?;
            let mut program = Program::new(graph, constants, &self.ports, request)?;
            program.reason = self.why_another_graph(request);
            let program = self.programs.add(program, request);
            let executable = self.compile(&program)?;
            Ok((program, executable))
        };
        watch.over(|| Activity::Compile, make)
    }

    pub(super) fn check_files(&self) -> Result<()> {
        self.source.model().map_or(Ok(()), |model| model.check_files())
    }

    fn compile(&self, program: &Program) -> Result<Executable> {
        if let Some(executable) = program.executable.get() {
            return Ok(executable.clone());
        }
        program.reason.iter().for_each(|reason| tracing::info!("recompiling the graph: {reason}"));
        let graph = program.graph.as_ref().expect("it has a graph or an executable");
        let executable = Executable::compile(graph, &self.compile_options)?.in_context(&self.context);
        self.source.model().inspect(|model| model.release_files());
        Ok(program.executable.get_or_init(|| executable).clone())
    }
}

fn takes(executable: &Executable, arguments: &[View]) -> bool {
    executable.arena_bytes(arguments).is_ok()
}
