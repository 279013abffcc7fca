//! The cost model: whether to compute a value again or to store it, and how large a kernel may grow.
//!
//! Costs count vector instructions for one element.

use fuselift_ir::{BinaryOp, Dim, Graph, NodeId, Op};

use crate::indexing::Index;
use crate::simplify::{MAX_PIECE_SIZES, MAX_PIECES};

const LOAD: f64 = 3.0;
const STORE: f64 = 6.0;
/// An epilogue is free, so what follows a contraction is stored in its place rather than repeated.
const CONTRACTION: f64 = 1000.0;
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
    /// Of one element, if nothing before it is stored but reductions.
    cost: f64,
    /// For an input, a constant or a callback's result, and for views of one, how many views.
    views_of_leaf: Option<u8>,
    /// For a reduction, and for elementwise functions of one, how many elements it combines.
    pub row_length: Option<Dim>,
    /// Whether it is a function of a contraction with no reduction between, and so may be its epilogue.
    pub follows_contraction: bool,
    /// Whether it is the same in every call.
    is_constant: bool,
    /// Whether it is bytes as a wider integer, perhaps less a zero point.
    widens_bytes: bool,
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
            Op::Contract(_) => CONTRACTION,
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
            Op::Contract(_) => None,
            Op::Broadcast(_) | Op::Slice(_) | Op::Window(_) | Op::Concat(_) | Op::Pad(_) | Op::Gather(_) => None,
            _ if op.results().is_some() || super::is_routine(op) => None,
            _ => operands().find_map(|operand| operand.row_length.clone()),
        };
        let ends_chain = is_reduction(op) || super::is_routine(op) || matches!(op, Op::Input(_) | Op::Result(_));
        let widens_bytes = match op {
            Op::Cast(to) => to.is_integer() && graph.ty(ids[0]).dtype.size() == 1,
            Op::Binary(BinaryOp::Sub) => operands().take(1).all(|operand| operand.widens_bytes),
            _ => is_view(op) && operands().all(|operand| operand.widens_bytes),
        };
        estimates.push(Estimate {
            cost,
            views_of_leaf,
            row_length,
            follows_contraction: matches!(op, Op::Contract(_))
                || !ends_chain && operands().any(|operand| operand.follows_contraction),
            is_constant: !ends_chain && operands().all(|operand| operand.is_constant),
            widens_bytes,
        });
    }
    estimates
}

impl Estimate {
    /// Whether it is as cheap to use in place as it would be to load.
    pub fn is_trivial(&self) -> bool {
        self.views_of_leaf.is_some()
    }

    /// Whether it is likely to be quantised data in a wider form, which a product is better off
    /// computing for each of its blocks than reading from memory.
    pub fn expands(&self) -> bool {
        self.is_constant || self.widens_bytes
    }

    pub fn is_plain_load(&self) -> bool {
        self.is_trivial() && self.cost >= LOAD
    }

    /// Whether each use should compute it, instead of loading it.
    pub fn is_worth_repeating(
        &self,
        op: &Op,
        elements: f64,
        copies: usize,
        uses: impl Iterator<Item = Evaluations>,
    ) -> bool {
        if is_view(op) {
            // Its operand gets the same uses, and decides.
            return copies <= MAX_COPIES_OF_A_VIEW;
        }
        let inside = |used: &Evaluations| if used.partial { (elements / used.distinct).min(1.0) } else { 1.0 };
        let repeats = uses.map(|used| used.total * inside(&used)).sum::<f64>() - elements;
        let beyond_a_load = self.cost - LOAD;
        let is_cheap = beyond_a_load <= UNNOTICED || repeats * beyond_a_load <= elements * STORE + LAUNCH;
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

/// The parts of the concats in a kernel.
#[derive(Clone, Default)]
pub struct Pieces {
    count: usize,
    symbolic_sizes: Vec<Dim>,
}

impl Pieces {
    pub fn add(&mut self, graph: &Graph, node: NodeId) {
        let Op::Concat(axis) = graph.op(node) else { return };
        for size in graph.operands(node).iter().map(|&part| &graph.ty(part).shape[*axis]) {
            self.count += 1;
            if size.weight() > 0 && !self.symbolic_sizes.contains(size) {
                self.symbolic_sizes.push(size.clone());
            }
        }
    }

    pub fn has_room_for(&self, graph: &Graph, node: NodeId) -> bool {
        !matches!(graph.op(node), Op::Concat(_)) || {
            let mut more = self.clone();
            more.add(graph, node);
            more.count <= MAX_PIECES && more.symbolic_sizes.len() <= MAX_PIECE_SIZES
        }
    }
}

pub fn is_reduction(op: &Op) -> bool {
    matches!(op, Op::Reduce(..) | Op::Contract(_))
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
        Op::Reduce(..) | Op::Contract(_) => 16,
        Op::Gather(_) => 8,
        Op::Compare(_) | Op::Select | Op::Cast(_) | Op::Iota(_) | Op::Pad(_) => 1,
        _ => 0,
    }
}
