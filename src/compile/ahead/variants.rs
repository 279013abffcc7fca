//! The variants of one kernel that together take every call, in three tiers.
//!
//! 1. For each example, what a call would get on demand, with the same guards.
//! 2. The same code again, guarded only by what it relies on, for the calls between the examples.
//! 3. Code that relies on nothing but whether the domain is empty.

use fuselift_ir::{Dim, Result};
use rustc_hash::FxHashMap;

use super::{Ahead, Launched};
use crate::cache::Subject;
use crate::compile::{sizes, verified};
use crate::indexing::{Domain, Facts, Guard, Test, argument_symbol, value_in};
use crate::loops::{self, Function};
use crate::runtime::variant::Variant;
use crate::schedule::schedule;
use crate::target::Capabilities;

/// The likeliest, which decide the order of the guards.
const SAMPLED_CALLS: usize = 48;

/// All the code of one kernel.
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
    functions: Vec<Function>,
    chosen: Vec<(Vec<Guard>, Outline)>,
}

pub fn choose(ahead: &Ahead, kernel: &Launched, capabilities: Capabilities) -> Result<KernelVariants> {
    let promised = if ahead.coverage.dense_only { dense_strides(&kernel.subject) } else { Vec::new() };
    let mut chooser = Chooser { ahead, kernel, capabilities, promised, functions: Vec::new(), chosen: Vec::new() };
    let groups = extents(&kernel.subject);

    let mut widened = Vec::new();
    for (example, arguments) in &kernel.calls {
        let example = &ahead.examples[*example];
        let is_empty =
            groups.iter().flatten().any(|extent| value_in(extent, arguments).is_none_or(|extent| extent < 1));
        let has_enough = !example.is_required && widened.len() >= ahead.coverage.most_variants;
        if is_empty || has_enough || chooser.admits(arguments) {
            continue;
        }
        let facts = Facts::from_example(arguments).steady(ahead.is_steady).noting_premises();
        let outline = chooser.outline(&facts)?;
        widened.push((example.magnitude(), facts.premises(), outline.clone()));
        chooser.add(facts.into_guards(), outline);
    }
    widened.sort_by(|a, b| b.0.cmp(&a.0));
    widened.into_iter().for_each(|(_, guards, outline)| chooser.add(guards, outline));

    chooser.add_general(&groups, &[], &[])?;
    chooser.finish()
}

impl Chooser<'_> {
    fn admits(&self, arguments: &[i64]) -> bool {
        self.chosen.iter().any(|(guards, _)| guards.iter().all(|guard| guard.passes(arguments)))
    }

    /// Whether an earlier variant takes all that pass these guards.
    fn covers(&self, guards: &[Guard]) -> bool {
        let facts = Facts::given(guards);
        self.chosen.iter().any(|(earlier, _)| earlier.iter().all(|guard| facts.proves(guard)))
    }

    fn add(&mut self, mut guards: Vec<Guard>, outline: Outline) {
        guards.retain(|guard| !self.promised.contains(guard));
        if !self.covers(&guards) {
            self.chosen.push((guards, outline));
        }
    }

    /// A call tries one variant after another, so each starts with the guards that turn most examples away.
    fn finish(self) -> Result<KernelVariants> {
        let mut passed: FxHashMap<Guard, usize> = FxHashMap::default();
        let sample = &self.kernel.calls[..self.kernel.calls.len().min(SAMPLED_CALLS)];
        let count = |guard: &Guard| sample.iter().filter(|(_, arguments)| guard.passes(arguments)).count();
        let variant = |(mut guards, outline): (Vec<Guard>, Outline)| {
            guards.sort_by_cached_key(|guard| *passed.entry(guard.clone()).or_insert_with_key(count));
            let phases: Vec<_> = outline.phases.iter().map(|(tasks, work)| (tasks, work)).collect();
            let variant = sizes::variant_of(&phases, outline.bytes.each_ref(), &guards, self.kernel.argument_count)?;
            Ok((variant, outline.function))
        };
        Ok(KernelVariants {
            variants: self.chosen.into_iter().map(variant).collect::<Result<_>>()?,
            functions: self.functions,
        })
    }

    /// A variant for each way in which the groups of extents may or may not have a 0, since the
    /// scheduler takes a group for empty unless it knows better. `guards` say what is decided so
    /// far, and `empty` has the groups with a 0.
    fn add_general(&mut self, groups: &[Vec<Dim>], guards: &[Guard], empty: &[&[Dim]]) -> Result<()> {
        let (facts, is_filled) =
            (Facts::given(guards), |extent: &Dim| Guard { value: extent - 1, test: Test::NotNegative });
        let open =
            |group: &[Dim]| Vec::from_iter(group.iter().filter(|extent| !facts.proves(&is_filled(extent))).cloned());
        if self.covers(guards) || empty.iter().any(|group| open(group).is_empty()) {
            return Ok(());
        }
        let Some((group, rest)) = groups.split_first() else {
            let outline = self.outline(&Facts::given(&[guards, &self.promised].concat()))?;
            self.add(guards.to_vec(), outline);
            return Ok(());
        };
        let group = open(group);
        self.add_general(rest, &[guards, &Vec::from_iter(group.iter().map(is_filled))].concat(), empty)?;
        let Some(shortest) = group.iter().cloned().reduce(|a, b| a.minimum(&b)) else { return Ok(()) };
        // Without the first group there is nothing to store, whatever the others are.
        let rest = if groups.len() == extents(&self.kernel.subject).len() { &[] } else { rest };
        let is_empty = Guard { value: -shortest, test: Test::NotNegative };
        self.add_general(rest, &[guards, &[is_empty]].concat(), &[empty, &[&group]].concat())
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
        let functions = &mut self.functions;
        let position = functions.iter().position(|known| *known == function).unwrap_or_else(|| {
            functions.push(function);
            functions.len() - 1
        });
        Ok(Outline { phases, bytes, function: Some(position) })
    }
}

/// The extents that may or may not be 0: the outer and then the inner ones of each nest, from the last nest back.
fn extents(subject: &Subject) -> Vec<Vec<Dim>> {
    let kernel = match subject {
        Subject::Routine(routine) => return vec![routine.extents()],
        Subject::Fused(kernel) => kernel,
    };
    let is_open = |extent: &Dim| extent.as_constant().is_none() && !(extent - 1).is_non_negative();
    let of_domain = |domain: &Domain| {
        let of_axes = |axes: &[usize]| axes.iter().map(|&axis| domain.extent(axis).clone()).filter(is_open).collect();
        [of_axes(&domain.outer_axes()), of_axes(&domain.inner_axes())]
    };
    [&kernel.nest].into_iter().chain(kernel.earlier.iter().rev()).flat_map(|nest| of_domain(&nest.domain)).collect()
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
