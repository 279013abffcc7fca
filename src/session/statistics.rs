//! A session's counters, and why it compiles another graph.

use super::Session;
use super::ports::Request;
use crate::compile::{Recompile, Statistics};

impl Session {
    /// The sum of the [counters](crate::Executable::statistics) of the graphs that it holds, which are the last 64.
    pub fn statistics(&self) -> Statistics {
        let mut sum = Statistics::default();
        for program in self.programs.all() {
            let Some(own) = program.executable.get().map(|executable| executable.statistics()) else { continue };
            sum.misses += own.misses;
            sum.cache_hits += own.cache_hits;
            sum.compiles += own.compiles;
            sum.recompiles.extend(program.reason.clone().map(|reason| Recompile { kernel: None, reason }));
            sum.recompiles.extend(own.recompiles);
        }
        sum
    }

    /// Why the graphs that are compiled do not do, if there are any.
    pub(super) fn why_another_graph(&self, request: &Request) -> Option<String> {
        let refusal = self
            .programs
            .candidates(request)
            .into_iter()
            .find_map(|program| program.executable.get()?.arena_bytes(&program.arguments(request)?).err());
        if let Some(refusal) = refusal {
            return Some(format!("the earlier one refuses the feeds: {}", refusal.message()));
        }
        let compiled = self.programs.all().into_iter().filter(|program| program.executable.get().is_some());
        let with_these_outputs = compiled.max_by_key(|program| program.has_outputs_of(request))?;
        Some(match with_these_outputs.other_constant(request) {
            _ if !with_these_outputs.has_outputs_of(request) => "other outputs are asked for".into(),
            Some(input) => format!("it depends on the values of `{}`", self.ports.inputs[input].name.escape_debug()),
            None => "other initializers are overridden".into(),
        })
    }
}
