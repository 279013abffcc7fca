//! Turns a kernel into loop nests for one class of sizes and strides.
//!
//! `layout` brings the axes into their best form, `pieces` cuts the domain where a concat or a pad
//! changes sides, and `split` spreads a long reduction over phases. Each nest that is left becomes
//! loops in `pointwise` or `reduction`. A matrix product has its own in `product`, and
//! a kernel of several nests in `chain`. The numbers that steer them are in `tuning`.

mod chain;
mod division;
mod inline;
mod layout;
mod pieces;
mod pointwise;
mod prefetch;
mod print;
mod product;
mod reduction;
mod rows;
mod short_rows;
mod split;
mod stages;
mod staging;
mod statement;
mod tasks;
mod tuning;

use fuselift_ir::{DType, Dim, Symbol};

pub use statement::*;

use crate::indexing::{Facts, axis_symbol};
use crate::kernel::{Expressions, Kernel, Memory, Nest, Place};
use crate::target::{CACHE_LINE, Capabilities};
use layout::Layout;

/// Task numbers of phase `k` start at `k << PHASE_SHIFT`.
pub use crate::runtime::variant::PHASE_SHIFT;

pub struct Schedule {
    pub exprs: Expressions,
    /// Each phase starts when the one before it has ended. There is none if nothing is stored.
    pub phases: Vec<Phase>,
    /// For each thread.
    pub scratch_bytes: Dim,
    pub shared_bytes: Dim,
    /// Whether a store may overwrite the element that it was computed from, so that none may be made twice.
    pub in_place: bool,
}

/// Tasks that may run in any order, on any threads.
pub struct Phase {
    pub tasks: Dim,
    /// Roughly how many vector instructions all of them take.
    pub work: Dim,
    /// Runs the task whose number within the phase is [`task_symbol`].
    pub body: Vec<Statement>,
}

pub fn task_symbol() -> Symbol {
    Symbol::numbered('t', 0, false)
}

/// `max_lanes` narrows the vectors below what the target has.
pub fn schedule(kernel: &Kernel, facts: &Facts, capabilities: Capabilities, max_lanes: usize) -> Schedule {
    let mut scheduler = Scheduler {
        exprs: kernel.exprs.clone(),
        facts,
        capabilities,
        max_lanes,
        scratch: Region::default(),
        shared: Region::default(),
        counters: FIRST_COUNTER,
        is_inline: false,
    };
    let mut nest = kernel.nest.clone();
    let mut phases = Vec::new();
    if !kernel.earlier.is_empty() {
        phases.extend(scheduler.chain(kernel));
    } else if scheduler.resolve_sizes(&mut nest, &kernel.strided) {
        scheduler.replace_divisions(&mut nest);
        phases = scheduler.phases_of(nest);
    }
    Schedule {
        phases,
        scratch_bytes: scheduler.scratch.bytes(),
        shared_bytes: scheduler.shared.bytes(),
        exprs: scheduler.exprs,
        in_place: false,
    }
}

/// The scheduler's own loop counters are numbered from here, clear of every domain's axes.
const FIRST_COUNTER: usize = 100;

struct Scheduler<'a> {
    exprs: Expressions,
    facts: &'a Facts<'a>,
    capabilities: Capabilities,
    max_lanes: usize,
    scratch: Region,
    shared: Region,
    counters: usize,
    /// Whether the present nest runs inside a task of another.
    is_inline: bool,
}

impl Scheduler<'_> {
    fn phases_of(&mut self, nest: Nest) -> Vec<Phase> {
        if let Some(product) = self.as_product(&nest) {
            return vec![self.product(&product)];
        }
        let mut phases: Vec<Vec<Phase>> = Vec::new();
        for (piece, layout) in self.pieces(nest) {
            for (position, (nest, layout)) in self.split_long_reductions(piece, layout).into_iter().enumerate() {
                phases.resize_with(phases.len().max(position + 1), Vec::new);
                phases[position].push(self.loops(nest, &layout));
            }
        }
        phases.into_iter().flat_map(|parts| self.in_few_phases(parts)).collect()
    }

    fn loops(&mut self, nest: Nest, layout: &Layout) -> Phase {
        let used = self.scratch.used.clone();
        let phase = if layout.inner.is_empty() { self.pointwise(nest, layout) } else { self.reduction(nest, layout) };
        // Nests run one after another, so they reuse the scratch.
        self.scratch.release_to(used);
        phase
    }

    fn counter(&mut self) -> Symbol {
        self.counters += 1;
        axis_symbol(self.counters - 1)
    }

    /// Room for `count` elements; the place of the first.
    fn allocate(&mut self, memory: Memory, dtype: DType, count: &Dim) -> Place {
        let region = if memory == Memory::Shared { &mut self.shared } else { &mut self.scratch };
        let per_line = Dim::from(CACHE_LINE / dtype.size());
        let offset = &region.used * &per_line;
        region.used = &region.used + count.ceil_div(&per_line);
        Place { memory, offset }
    }
}

/// Memory that is handed out in cache lines.
struct Region {
    used: Dim,
    most: Dim,
}

impl Default for Region {
    fn default() -> Region {
        Region { used: Dim::ZERO, most: Dim::ZERO }
    }
}

impl Region {
    fn release_to(&mut self, used: Dim) {
        self.most = self.most.maximum(&self.used);
        self.used = used;
    }

    fn bytes(&self) -> Dim {
        self.most.maximum(&self.used) * CACHE_LINE
    }
}
