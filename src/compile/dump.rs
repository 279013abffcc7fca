//! Every stage of a compile as text.

use std::any::Any;
use std::fmt::Write;

use fuselift_ir::{Error, ErrorKind, Graph, Result};
use rustc_hash::FxHashSet;

use super::{Jit, labels};
use crate::backend::Emitter;
use crate::fuse::{Fusion, fuse};
use crate::runtime::{Executable, View};

/// A level of the compiler that can be shown as text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Stage {
    /// The graph as it was given.
    Graph,
    /// The graph after exact rewrites.
    Simplified,
    /// The ops of each kernel, and why each stored value is stored.
    Fused,
    /// Each kernel as expressions over loop axes.
    Kernel,
    /// Each kernel's loop nests, and the guards that say which calls they are for.
    Schedule,
    /// Each kernel as vector primitives.
    Loops,
    /// Each kernel in Cranelift's IR, whichever back end runs it.
    Clif,
    /// Each kernel's machine code.
    Asm,
    /// The size arithmetic, the arena and the launches of a call.
    Plan,
    /// The simplified graph with its kernels, for Graphviz.
    Dot,
}

impl Stage {
    /// Every stage.
    pub const ALL: &[Stage] = {
        use Stage::*;
        &[Graph, Simplified, Fused, Kernel, Schedule, Loops, Clif, Asm, Plan, Dot]
    };

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Stage::Graph => "graph",
            Stage::Simplified => "simplified",
            Stage::Fused => "fused",
            Stage::Kernel => "kernel",
            Stage::Schedule => "schedule",
            Stage::Loops => "loops",
            Stage::Clif => "clif",
            Stage::Asm => "asm",
            Stage::Plan => "plan",
            Stage::Dot => "dot",
        }
    }

    /// Whether it depends on the sizes and strides of a call.
    pub fn needs_inputs(self) -> bool {
        matches!(self, Stage::Schedule | Stage::Loops | Stage::Clif | Stage::Asm)
    }
}

impl Executable {
    /// A stage as text, which is the same on every run. `inputs` are those of a call, and matter
    /// only if the stage [needs them](Stage::needs_inputs). Such a stage makes the call if the
    /// function has branches, loops or sizes that depend on data, and shows the kernels that ran.
    pub fn dump(&self, stage: Stage, inputs: &[View]) -> Result<String> {
        let jit = match self.jit() {
            Err(_) if stage == Stage::Plan => return Ok(self.plan().listing(&[])),
            jit => jit?,
        };
        Ok(match stage {
            Stage::Graph => format!("{:#}", jit.graph),
            Stage::Simplified => jit.for_each_graph(|_, graph, _, _| format!("{graph:#}")),
            Stage::Fused => {
                jit.for_each_graph(|_, graph, fusion, first| labels::beside(&fusion.lines(graph, first), graph))
            }
            Stage::Dot => jit.for_each_graph(|number, graph, fusion, first| {
                let mut kernels = Vec::from_iter(fusion.group_of_each_node().into_iter().map(|own| Some(first + own?)));
                for (kernel, routine) in (jit.kernels.len()..).zip(&jit.routines) {
                    if routine.graph_number == number {
                        kernels[routine.node.index()] = Some(kernel);
                    }
                }
                graph.to_dot(|node| kernels[node.index()])
            }),
            Stage::Kernel => {
                let mut text = String::new();
                for kernel in 0..jit.kernels.len() + jit.routines.len() {
                    let own = self.inspect(kernel, &[])?;
                    _ = write!(text, "kernel {kernel}:\n{}", labels::beside(&own.lines(stage)?, own.graph()));
                }
                text
            }
            Stage::Plan => {
                self.plan().listing(&Vec::from_iter(jit.descriptions().iter().map(|kernel| &*kernel.contents)))
            }
            Stage::Schedule | Stage::Loops | Stage::Clif | Stage::Asm => {
                let (mut text, mut shown) = (String::new(), FxHashSet::default());
                self.trace(inputs, &mut |launch, arguments| {
                    if shown.insert(launch.kernel) {
                        text += &jit.variant_text(stage, launch.kernel, arguments, false)?;
                    }
                    Ok(())
                })?;
                text
            }
        })
    }

    pub(super) fn jit(&self) -> Result<&Jit> {
        let source: &dyn Any = self.source()?;
        let cause = "a function from a module has no graph; use the model that it was compiled from";
        source.downcast_ref().ok_or_else(|| Error::new(ErrorKind::Unsupported, cause))
    }
}

impl Jit {
    /// The text of the simplified function, and then that of each subgraph, under a comment. `show`
    /// gets the graph's number, the graph, its groups, and the number of the first among all kernels.
    fn for_each_graph(&self, show: impl Fn(usize, &Graph, &Fusion, usize) -> String) -> String {
        let (mut text, mut first) = (String::new(), 0);
        for (number, graph) in self.simplified.iter().enumerate() {
            if number > 0 {
                _ = write!(text, "\n# subgraph {number}\n");
            }
            let fusion = fuse(graph, self.options.fuse);
            text += &show(number, graph, &fusion, first);
            first += fusion.groups.len();
        }
        text
    }

    pub(super) fn variant_text(
        &self,
        stage: Stage,
        kernel: usize,
        arguments: &[i64],
        in_place: bool,
    ) -> Result<String> {
        let emitter = if stage == Stage::Clif { Emitter::Cranelift } else { self.emitter };
        let own = self.inspect(kernel, arguments, in_place)?;
        let with_sources = if stage == Stage::Schedule { labels::beside } else { labels::above };
        Ok(format!(
            "; kernel {kernel}{}: {} on {}\n{}",
            if in_place { ", in place" } else { "" },
            emitter.name(),
            self.features,
            with_sources(&own.lines(stage)?, own.graph())
        ))
    }
}
