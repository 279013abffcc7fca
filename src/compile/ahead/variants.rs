//! The variants of one kernel that together take every call, in three tiers.
//!
//! 1. For each example, what a call would get on demand, with the same guards.
//! 2. The same code again, guarded only by what it relies on, for the calls between the examples.
//! 3. Code that relies on nothing but whether the domain is empty.

use fuselift_ir::{Dim, Result};

use super::{Ahead, Launched};
use crate::cache::Subject;
use crate::compile::{sizes, verified};
use crate::indexing::{Facts, Guard, Test, argument_symbol, as_argument};
use crate::loops::{self, Function};
use crate::runtime::variant::Variant;
use crate::schedule::schedule;
use crate::target::Capabilities;

/// All the code of one kernel.
#[derive(Default)]
pub struct KernelVariants {
    /// No two are equal.
    pub functions: Vec<Function>,
    /// A launch takes the first that admits it. If none does, one of its sizes overflows. None has
    /// code: it runs the function at this position, if it has anything to do.
    pub variants: Vec<(Variant, Option<usize>)>,
}

/// A kernel for one class of calls.
#[derive(Clone)]
struct Outline {
    /// The tasks and the work of each.
    phases: Vec<(Dim, Dim)>,
    /// Of scratch and of shared memory.
    bytes: [Dim; 2],
    function: Option<usize>,
}

struct Chooser<'a> {
    ahead: &'a Ahead,
    kernel: &'a Launched,
    capabilities: Capabilities,
    /// What the caller has promised.
    promised: Vec<Guard>,
    chosen: KernelVariants,
    /// Of each variant.
    guards: Vec<Vec<Guard>>,
}

pub fn choose(ahead: &Ahead, kernel: &Launched, capabilities: Capabilities) -> Result<KernelVariants> {
    let promised = if ahead.coverage.dense_only { dense_strides(&kernel.subject) } else { Vec::new() };
    let mut chooser = Chooser { ahead, kernel, capabilities, promised, chosen: Default::default(), guards: Vec::new() };
    let [outer, inner] = extents(&kernel.subject);

    let mut widened = Vec::new();
    for (example, arguments) in &kernel.calls {
        let example = &ahead.examples[*example];
        let value = |extent: &Dim| extent.evaluate(&|symbol| arguments.get(as_argument(symbol)?).copied());
        let is_empty = outer.iter().chain(&inner).any(|extent| value(extent).is_none_or(|extent| extent < 1));
        let has_enough = !example.is_required && widened.len() >= ahead.coverage.most_variants;
        if is_empty || has_enough || chooser.admits(arguments) {
            continue;
        }
        let facts = Facts::from_example(arguments).steady(ahead.is_steady).noting_premises();
        let outline = chooser.outline(&facts)?;
        widened.push((example.magnitude(), facts.premises(), outline.clone()));
        chooser.add(facts.into_guards(), &outline)?;
    }
    widened.sort_by(|a, b| b.0.cmp(&a.0));
    widened.into_iter().try_for_each(|(_, guards, outline)| chooser.add(guards, &outline))?;

    // The scheduler takes an axis for empty unless it knows better.
    chooser.add_general(&[&outer[..], &inner].concat(), None)?;
    for (filled, empty) in [(&outer[..], &inner), (&[], &outer)] {
        if let Some(shortest) = empty.iter().cloned().reduce(|a, b| a.minimum(&b)) {
            chooser.add_general(filled, Some(Guard { value: -shortest, test: Test::NotNegative }))?;
        }
    }
    Ok(chooser.chosen)
}

impl Chooser<'_> {
    fn admits(&self, arguments: &[i64]) -> bool {
        let mut registers = arguments.to_vec();
        self.chosen.variants.iter().any(|(variant, _)| variant.admits(&mut registers))
    }

    /// Whether an earlier variant takes all that pass these guards.
    fn covers(&self, guards: &[Guard]) -> bool {
        let facts = Facts::given(guards);
        self.guards.iter().any(|earlier| earlier.iter().all(|guard| facts.proves(guard)))
    }

    fn add(&mut self, mut guards: Vec<Guard>, outline: &Outline) -> Result<()> {
        guards.retain(|guard| !self.promised.contains(guard));
        if !self.covers(&guards) {
            let phases: Vec<_> = outline.phases.iter().map(|(tasks, work)| (tasks, work)).collect();
            let variant = sizes::variant_of(&phases, outline.bytes.each_ref(), &guards, self.kernel.argument_count)?;
            self.chosen.variants.push((variant, outline.function));
            self.guards.push(guards);
        }
        Ok(())
    }

    fn add_general(&mut self, filled: &[Dim], condition: Option<Guard>) -> Result<()> {
        let is_filled = |extent: &Dim| Guard { value: extent - 1, test: Test::NotNegative };
        let guards: Vec<Guard> = filled.iter().map(is_filled).chain(condition).collect();
        if self.covers(&guards) {
            return Ok(());
        }
        let outline = self.outline(&Facts::given(&[&guards[..], &self.promised].concat()))?;
        self.add(guards, &outline)
    }

    fn outline(&mut self, facts: &Facts) -> Result<Outline> {
        let (capabilities, max_lanes) = (self.capabilities, self.ahead.max_lanes);
        let nothing = Outline { phases: Vec::new(), bytes: [Dim::ZERO; 2], function: None };
        let (phases, bytes, function) = match &self.kernel.subject {
            Subject::Fused(kernel) => {
                let own = schedule(kernel, facts, capabilities, max_lanes);
                if own.phases.is_empty() {
                    return Ok(nothing);
                }
                let function = verified(loops::lower(&own, capabilities)?, capabilities, &own)?;
                let phases = own.phases.into_iter().map(|phase| (phase.tasks, phase.work)).collect();
                (phases, [own.scratch_bytes, own.shared_bytes], function)
            }
            Subject::Routine(routine) => {
                let Some(own) = routine.specialise(facts, capabilities, max_lanes) else { return Ok(nothing) };
                let function = verified(own.lower(capabilities), capabilities, &own)?;
                (vec![(own.tasks, own.work)], [own.scratch_bytes, Dim::ZERO], function)
            }
        };
        let functions = &mut self.chosen.functions;
        let position = functions.iter().position(|known| *known == function).unwrap_or_else(|| {
            functions.push(function);
            functions.len() - 1
        });
        Ok(Outline { phases, bytes, function: Some(position) })
    }
}

/// The outer and the inner extents that may or may not be 0.
fn extents(subject: &Subject) -> [Vec<Dim>; 2] {
    match subject {
        Subject::Routine(routine) => [routine.extents(), Vec::new()],
        Subject::Fused(kernel) => {
            let domain = &kernel.nest.domain;
            [domain.outer_axes(), domain.inner_axes()].map(|axes| {
                let extents = axes.into_iter().map(|axis| domain.extent(axis).clone());
                extents.filter(|extent| extent.as_constant().is_none() && !(extent - 1).is_non_negative()).collect()
            })
        }
    }
}

fn dense_strides(subject: &Subject) -> Vec<Guard> {
    let Subject::Fused(kernel) = subject else { return Vec::new() };
    let mut guards = Vec::new();
    for tensor in &kernel.strided {
        let mut dense = Dim::ONE;
        for (axis, size) in tensor.shape.iter().enumerate().rev() {
            let stride = Dim::from(argument_symbol(tensor.first_stride + axis, true));
            guards.push(Guard { value: stride - &dense, test: Test::Zero });
            dense = dense * size;
        }
    }
    guards
}
