//! One kernel at each stage, with the nodes behind each line.
//!
//! A compile keeps no sources below the graph, and equal kernels share their code. So this builds the
//! kernel again from the executable's own graph, with each pass filling a side table.

use fuselift_ir::{Error, Graph, NodeId, Result};

use super::{Backend, Jit, Stage, internal};
use crate::backend::{Emitter, Role, assembly_lines, cranelift};
use crate::fuse::{fuse, node_line};
use crate::indexing::Guard;
use crate::kernel::{self, Kernel};
use crate::lines::Line;
use crate::loops::routine::Routine;
use crate::loops::{self, Function, Sources, Type};
use crate::runtime::Executable;
use crate::target::FeatureSet;

/// A kernel, and the arguments of one launch of it.
pub struct Inspection<'a> {
    jit: &'a Jit,
    graph_number: usize,
    subject: Subject<'a>,
    arguments: Vec<i64>,
    in_place: bool,
}

enum Subject<'a> {
    Fused(&'a SourcedKernel),
    Routine(Routine, NodeId),
}

/// Equal to the kernel that runs.
pub(super) struct SourcedKernel {
    graph_number: usize,
    group: Vec<Line>,
    kernel: Kernel,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CodeFacts {
    pub backend: &'static str,
    /// Of the widest vector, or 0 if the kernel has nothing to do.
    pub vector_bits: usize,
    /// Instructions and constants.
    pub code_bytes: usize,
    /// How many instructions store a value to the stack for want of a register.
    pub spills: usize,
    pub why_cranelift: Option<&'static str>,
}

impl Executable {
    /// `kernel` and `arguments` are those of a launch.
    pub(crate) fn inspect(&self, kernel: usize, arguments: &[i64]) -> Result<Inspection<'_>> {
        self.jit()?.inspect(kernel, arguments, false)
    }
}

impl Jit {
    pub(super) fn inspect(&self, kernel: usize, arguments: &[i64], in_place: bool) -> Result<Inspection<'_>> {
        let (graph_number, subject) = match kernel.checked_sub(self.kernels.len()) {
            Some(position) => {
                let own = &self.routines[position];
                (own.graph_number, Subject::Routine(own.routine, own.node))
            }
            None => {
                let own =
                    &self.sourced.get_or_init(|| self.build_with_sources()).as_ref().map_err(Error::clone)?[kernel];
                debug_assert!(own.kernel == *self.kernels[kernel], "sources have changed a kernel");
                (own.graph_number, Subject::Fused(own))
            }
        };
        Ok(Inspection { jit: self, graph_number, subject, arguments: arguments.to_vec(), in_place })
    }

    fn build_with_sources(&self) -> Result<Vec<SourcedKernel>> {
        let mut kernels = Vec::with_capacity(self.kernels.len());
        for (graph_number, graph) in self.simplified.iter().enumerate() {
            let fusion = fuse(graph, self.options.fuse);
            for (number, group) in fusion.groups.iter().enumerate() {
                let kernel = kernel::build_with_sources(graph, &fusion, number, self.options.fast_math)?;
                kernels.push(SourcedKernel { graph_number, group: group.lines(graph), kernel });
            }
        }
        Ok(kernels)
    }
}

impl<'a> Inspection<'a> {
    /// Which simplified graph the nodes belong to: 0 is the function, and the rest are its subgraphs.
    pub fn graph_number(&self) -> usize {
        self.graph_number
    }

    pub fn graph(&self) -> &'a Graph {
        &self.jit.simplified[self.graph_number()]
    }

    /// Of a stage from [`Stage::Fused`] to [`Stage::Asm`].
    pub fn lines(&self, stage: Stage) -> Result<Vec<Line>> {
        let mut lines = match (stage, &self.subject) {
            (Stage::Fused, Subject::Fused(own)) => own.group.clone(),
            (Stage::Fused, Subject::Routine(_, node)) => vec![node_line(self.graph(), *node)],
            (Stage::Kernel, Subject::Fused(own)) => own.kernel.lines(),
            (Stage::Kernel, Subject::Routine(routine, _)) => plain_lines(&routine.to_string()),
            (Stage::Schedule, _) => self.schedule_lines(),
            (Stage::Loops, _) => self.lowered(self.jit.emitter).map(|(function, sources)| function.lines(&sources))?,
            (Stage::Clif, _) => self.clif_lines()?,
            (Stage::Asm, _) => self.assembly_lines()?,
            _ => return Err(internal(format!("a kernel has no stage `{}`", stage.name()))),
        };
        if let Subject::Routine(_, node) = self.subject {
            lines.iter_mut().filter(|line| line.text.starts_with(' ')).for_each(|line| line.nodes = vec![node]);
        }
        Ok(lines)
    }

    pub fn facts(&self) -> Result<CodeFacts> {
        let Jit { emitter, features, .. } = *self.jit;
        let (function, _) = self.lowered(emitter)?;
        let (code, spans) = emitter.compile_with_spans(&function, features).map_err(internal)?;
        let mut widest = 0;
        for statement in &function.body {
            statement.for_each_use(&function.values, &mut |value| {
                if let ty @ Type::Vector(..) = function.ty(value) {
                    widest = widest.max(ty.bytes());
                }
            });
        }
        Ok(CodeFacts {
            backend: emitter.name(),
            vector_bits: 8 * widest,
            code_bytes: if function.body.is_empty() { 0 } else { code.bytes.len() },
            spills: spans.purposes().filter(|purpose| purpose.role == Role::Spill).count(),
            why_cranelift: (emitter == Emitter::Cranelift).then(|| why_cranelift(self.jit.options.backend, features)),
        })
    }

    fn schedule_lines(&self) -> Vec<Line> {
        let (jit, arguments) = (self.jit, &self.arguments);
        let (lines, guards) = match &self.subject {
            Subject::Fused(own) => {
                let (schedule, guards) = jit.specialise(&own.kernel, arguments, self.in_place, jit.emitter);
                (schedule.lines(), guards)
            }
            Subject::Routine(routine, _) => {
                let (own, guards) = jit.specialise_routine(*routine, arguments, jit.emitter);
                (own.map(|own| plain_lines(&own.to_string())).unwrap_or_default(), guards)
            }
        };
        let guards: Vec<String> = guards.iter().map(Guard::to_string).collect();
        let when = if guards.is_empty() { "always".into() } else { guards.join(", ") };
        [Line::new(1, format_args!("when: {when}"), &[])].into_iter().chain(lines).collect()
    }

    fn lowered(&self, emitter: Emitter) -> Result<(Function, Sources)> {
        let (jit, arguments) = (self.jit, &self.arguments);
        match &self.subject {
            Subject::Fused(own) => {
                let (schedule, _) = jit.specialise(&own.kernel, arguments, self.in_place, emitter);
                loops::lower_with_sources(&schedule, emitter.capabilities(jit.features))
            }
            Subject::Routine(routine, _) => {
                let own = jit.specialise_routine(*routine, arguments, emitter).0;
                let function = own.map(|own| jit.lower_routine(&own, emitter)).transpose()?;
                Ok((function.unwrap_or_default(), Sources::default()))
            }
        }
    }

    fn clif_lines(&self) -> Result<Vec<Line>> {
        let (function, sources) = self.lowered(Emitter::Cranelift)?;
        let lines = cranelift::clif_lines(&function, self.jit.features).map_err(internal)?;
        Ok(lines
            .into_iter()
            .map(|(site, text)| Line::new(0, text, site.map_or(&[], |site| sources.of(site))))
            .collect())
    }

    fn assembly_lines(&self) -> Result<Vec<Line>> {
        let Jit { emitter, features, .. } = *self.jit;
        let (function, sources) = self.lowered(emitter)?;
        let (code, spans) = emitter.compile_with_spans(&function, features).map_err(internal)?;
        debug_assert!(self.jit.emit(&function)? == code, "sources have changed the code");
        let sources = sources.after_folding(&function, &spans.purposes().filter_map(|purpose| purpose.site).collect());
        let line = |(offset, text): (Option<usize>, String)| {
            let purpose = offset.map(|offset| spans.at(offset)).unwrap_or_default();
            let text = match purpose.role {
                Role::Plain => text,
                Role::Spill => format!("{text:<56} ; spill"),
                Role::Reload => format!("{text:<56} ; reload"),
            };
            Line::new(0, text, purpose.site.map_or(&[], |site| sources.of(site)))
        };
        Ok(assembly_lines(&code, features).into_iter().map(line).collect())
    }
}

fn plain_lines(text: &str) -> Vec<Line> {
    text.lines().map(|line| Line::new(0, line, &[])).collect()
}

/// The x86 back end takes every kernel or none.
fn why_cranelift(asked: Backend, features: FeatureSet) -> &'static str {
    match (asked, features) {
        (Backend::Cranelift, _) => "the options ask for Cranelift",
        (_, FeatureSet::Neon) => "the x86 back end has no code for aarch64",
        (_, FeatureSet::Sse42) => "the x86 back end needs AVX2, which the feature set lacks",
        _ => "this build lacks the cargo feature `x86`",
    }
}
