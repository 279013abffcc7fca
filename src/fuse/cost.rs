//! The cost model: whether to compute a value again or to store it, and how large a kernel may grow.
//!
//! Costs count vector instructions for one element.

use fuselift_ir::{Dim, Graph, Op};

use crate::indexing::Index;

const LOAD: f64 = 3.0;
const STORE: f64 = 6.0;
/// Repeated work up to this much hides behind the memory traffic.
const UNNOTICED: f64 = 2.0;
/// One more launch, in the same unit times elements.
const LAUNCH: f64 = 4096.0;
/// What a symbol is taken to be.
const TYPICAL_SIZE: i64 = 512;

/// These caps keep compile time linear, a kernel's loop within the instruction cache, and its
/// streams within what prefetchers follow. They also bound the recursion of later passes.
const MAX_OPS: usize = 256;
const MAX_INSTRUCTIONS: u32 = 1500;
const MAX_LOADS: usize = 64;
pub const MAX_STORES: usize = 16;
const MAX_COPIES: usize = 16;
const MAX_COPIES_OF_A_VIEW: usize = 64;
const MAX_INDEX_WEIGHT: u32 = 120;
/// So many views in a row over an input or a constant are never worth storing.
const MAX_TRIVIAL_VIEWS: u8 = 4;

/// What the walk from the outputs needs to know of all that lies before a node.
pub struct Estimate {
    elements: f64,
    /// Of one element, if nothing before it is stored but reductions.
    cost: f64,
    /// For an input, a constant or a callback's result, and for views of one, how many views.
    views_of_leaf: Option<u8>,
    /// For a reduction, and for elementwise functions of one, how many elements it combines.
    pub row_length: Option<Dim>,
}

/// How often one use computes a node.
pub struct Evaluations {
    pub total: f64,
    /// At how many different indices.
    pub distinct: f64,
    pub partial: bool,
}

pub fn estimate(graph: &Graph) -> Vec<Estimate> {
    let mut estimates: Vec<Estimate> = Vec::with_capacity(graph.len());
    for node in graph.nodes() {
        let (op, ids) = (graph.op(node), graph.operands(node));
        let operands = || ids.iter().map(|operand| &estimates[operand.index()]);
        let costs = operands().map(|operand| operand.cost);
        let cost = match op {
            Op::Input(_) | Op::Constant(_) | Op::Result(_) | Op::Reduce(..) => LOAD,
            _ if super::is_routine(op) => LOAD,
            Op::Concat(_) => costs.fold(0.0, f64::max),
            _ if matches!(ids, [a, b] if a == b) => costs.take(1).sum::<f64>() + f64::from(instructions(op)),
            _ => (costs.sum::<f64>() + f64::from(instructions(op))).min(1e9),
        };
        let views_of_leaf = match operands().next().filter(|_| !matches!(op, Op::Result(_)) && !super::is_routine(op)) {
            None => Some(0),
            Some(operand) => {
                operand.views_of_leaf.map(|views| views + 1).filter(|&views| is_view(op) && views <= MAX_TRIVIAL_VIEWS)
            }
        };
        let row_length = match op {
            Op::Reduce(_, axes) => Some(axes.iter().map(|&axis| &graph.ty(ids[0]).shape[axis]).product()),
            Op::Broadcast(_) | Op::Slice(_) | Op::Window(_) | Op::Concat(_) | Op::Pad(_) | Op::Gather(_) => None,
            _ if op.results().is_some() || super::is_routine(op) => None,
            _ => operands().find_map(|operand| operand.row_length.clone()),
        };
        let elements = graph.ty(node).shape.iter().map(guess).product();
        estimates.push(Estimate { elements, cost, views_of_leaf, row_length });
    }
    estimates
}

impl Estimate {
    /// Whether it is as cheap to use in place as it would be to load.
    pub fn is_trivial(&self) -> bool {
        self.views_of_leaf.is_some()
    }

    pub fn is_plain_load(&self) -> bool {
        self.is_trivial() && self.cost >= LOAD
    }

    /// Whether each use should compute it, instead of loading it.
    pub fn is_worth_repeating(&self, op: &Op, copies: usize, uses: impl Iterator<Item = Evaluations>) -> bool {
        if is_view(op) {
            // Its operand gets the same uses, and decides.
            return copies <= MAX_COPIES_OF_A_VIEW;
        }
        let inside = |used: &Evaluations| if used.partial { (self.elements / used.distinct).min(1.0) } else { 1.0 };
        let repeats = uses.map(|used| used.total * inside(&used)).sum::<f64>() - self.elements;
        let beyond_a_load = self.cost - LOAD;
        let is_cheap = beyond_a_load <= UNNOTICED || repeats * beyond_a_load <= self.elements * STORE + LAUNCH;
        copies <= MAX_COPIES && is_cheap
    }
}

/// How large a kernel has grown.
#[derive(Default)]
pub struct Size {
    ops: usize,
    instructions: u32,
    loads: usize,
}

impl Size {
    pub fn add(&mut self, op: &Op, loads: usize) {
        self.ops += 1;
        self.instructions += instructions(op);
        // Each piece of a concat has its own loop.
        self.loads += if matches!(op, Op::Concat(_)) { loads.min(1) } else { loads };
    }

    pub fn add_load(&mut self) {
        self.loads += 1;
    }

    pub fn is_full(&self) -> bool {
        self.ops >= MAX_OPS || self.instructions >= MAX_INSTRUCTIONS || self.loads >= MAX_LOADS
    }
}

pub fn is_view(op: &Op) -> bool {
    matches!(op, Op::Broadcast(_) | Op::Transpose(_) | Op::Reshape(_) | Op::Slice(_) | Op::Window(_))
}

pub fn is_too_complex(index: &Index) -> bool {
    index.iter().map(Dim::weight).sum::<u32>() > MAX_INDEX_WEIGHT
}

pub fn guess(size: &Dim) -> f64 {
    size.evaluate(&|_| Some(TYPICAL_SIZE)).map_or(i64::MAX as f64, |size| size.max(1) as f64)
}

fn instructions(op: &Op) -> u32 {
    match op {
        Op::Unary(op) => op.cost(),
        Op::Binary(op) => op.cost(),
        Op::Reduce(..) => 16,
        Op::Gather(_) => 8,
        Op::Compare(_) | Op::Select | Op::Cast(_) | Op::Iota(_) | Op::Pad(_) => 1,
        _ => 0,
    }
}
