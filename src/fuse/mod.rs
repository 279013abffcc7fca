//! Decides which values reach memory, and which kernel computes each of them.
//!
//! The graph is walked from its outputs to its inputs, so a node is seen after all of its users.
//! It then knows every [`Use`] of it: which group wants it, at which index. Either each of those
//! groups computes it in place, or one group stores it and the others load it.
//!
//! No cycle can form, because each group has a level, and a group loads only from higher levels.

mod apart;
mod chain;
mod cost;
mod group;
mod print;

use fuselift_ir::{Dim, Graph, NodeId, Op, Shape};
use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::indexing::{
    Facts, Index, contracted_indices, gathered_index, lookup_symbol, operand_index, reduced_index, shifted_index,
    terms_shape,
};
use crate::layout::Layouts;
pub use apart::{is_routine, memory_owner, operands_in_memory, writes_its_own_output};
use cost::Estimate;
pub use cost::{is_reduction, is_view};
pub use group::{Group, Root};
pub use print::node_line;

pub struct Fusion {
    /// In an order in which they can run.
    pub groups: Vec<Group>,
    /// Each node that is set apart, in running order, with the number of groups that run before it.
    pub callbacks: Vec<(usize, NodeId)>,
    pub layouts: Layouts,
    /// For each node, the group that stores it for others to load.
    homes: Vec<Option<u32>>,
    outputs: FxHashMap<NodeId, SmallVec<[usize; 1]>>,
}

/// Why a value is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Output,
    FusionOff,
    CostlyToRepeat,
    SharedReduction,
    MisalignedReduction,
    ReducedAcrossPieces,
    KernelFull,
    IndexTooComplex,
    CallbackOperand,
    Chained,
}

impl Fusion {
    /// The positions among the graph's outputs that the node has.
    pub fn outputs_of(&self, node: NodeId) -> &[usize] {
        self.outputs.get(&node).map_or(&[], |positions| positions)
    }

    /// Whether the group loads the node: it is in memory anyway, or another group has stored it.
    pub fn is_in_memory_for(&self, graph: &Graph, node: NodeId, group: &Group) -> bool {
        matches!(graph.op(node), Op::Input(_) | Op::Constant(_) | Op::Result(_))
            || is_routine(graph.op(node))
            || self.homes[node.index()].is_some_and(|home| home as usize != group.id)
    }
}

/// With `enabled` false, every op but a view gets a kernel of its own.
pub fn fuse(graph: &Graph, enabled: bool) -> Fusion {
    let mut outputs: FxHashMap<NodeId, SmallVec<[usize; 1]>> = FxHashMap::default();
    for (position, &node) in graph.outputs().iter().enumerate() {
        outputs.entry(memory_owner(graph, node)).or_default().push(position);
    }
    let mut fuser = Fuser {
        graph,
        enabled,
        estimates: cost::estimate(graph),
        families: families(graph),
        uses: vec![Uses::new(); graph.len()],
        frames: FxHashMap::default(),
        pieces: 0,
        links: FxHashMap::default(),
        next_binder: 0,
        fusion: Fusion {
            groups: Vec::new(),
            callbacks: Vec::new(),
            layouts: Layouts::of(graph),
            homes: vec![None; graph.len()],
            outputs,
        },
    };
    graph.nodes().rev().for_each(|node| fuser.visit(node));
    if enabled {
        chain::join_chains(graph, &mut fuser.fusion, &fuser.links);
    }
    in_running_order(fuser.fusion)
}

/// One element of a node that a group wants at each of its points.
#[derive(Clone, PartialEq)]
struct Use {
    group: usize,
    index: Index,
    /// If it is wanted only at some points, the number of the piece of a concat or a pad that it lies
    /// under. Each piece has a condition of its own, so the kernel gets a copy of the node for each.
    piece: Option<usize>,
}

impl Use {
    fn is_partial(&self) -> bool {
        self.piece.is_some()
    }
}

type Uses = SmallVec<[Use; 1]>;

struct Fuser<'a> {
    graph: &'a Graph,
    enabled: bool,
    estimates: Vec<Estimate>,
    families: Vec<usize>,
    uses: Vec<Uses>,
    /// The latest group that runs over a shape, in each family: where a sibling can join.
    frames: FxHashMap<(usize, Shape), Use>,
    links: chain::Links,
    /// How many pieces have been numbered.
    pieces: usize,
    /// The group of the next node that binds symbols.
    next_binder: usize,
    fusion: Fusion,
}

impl Fuser<'_> {
    fn visit(&mut self, node: NodeId) {
        let mut uses = self.take_uses(node);
        let is_output = self.fusion.outputs.contains_key(&node) && !writes_its_own_output(self.graph, node);
        if self.graph.op(node).results().is_some() || is_routine(self.graph.op(node)) {
            return self.set_apart(node, &uses);
        }
        if self.estimates[node.index()].is_trivial() && !self.feeds_callback(&uses) {
            // Its users need not wait for a copy of it.
            if is_output {
                uses.push(self.store(node, &[], Reason::Output));
            }
        } else if let Some(reason) = is_output.then_some(Reason::Output).or_else(|| self.reason_to_store(node, &uses)) {
            let home = self.store(node, &uses, reason);
            self.fusion.homes[node.index()] = Some(home.group as u32);
            if let [only] = &uses[..]
                && !only.is_partial()
                && self.estimates[node.index()].follows_contraction
            {
                self.links.insert(node, only.clone());
            }
            uses = Uses::from_buf([home]);
        }
        for used in uses {
            self.compute_in(node, used);
        }
    }

    fn feeds_callback(&self, uses: &[Use]) -> bool {
        uses.iter().any(|used| self.fusion.groups[used.group].opaque.is_some())
    }

    /// The distinct uses, in their groups' present axes.
    fn take_uses(&mut self, node: NodeId) -> Uses {
        let mut uses = std::mem::take(&mut self.uses[node.index()]);
        for used in &mut uses {
            used.index = self.fusion.groups[used.group].updated(&used.index);
        }
        uses.sort_by(|a, b| (a.group, &a.index, a.piece).cmp(&(b.group, &b.index, b.piece)));
        uses.dedup();
        uses
    }

    fn reason_to_store(&mut self, node: NodeId, uses: &[Use]) -> Option<Reason> {
        let (op, groups) = (self.graph.op(node), &self.fusion.groups);
        let estimate = &self.estimates[node.index()];
        if uses.is_empty() {
            None
        } else if self.feeds_callback(uses) {
            Some(Reason::CallbackOperand)
        } else if !self.enabled && !cost::is_view(op) {
            Some(Reason::FusionOff)
        } else if uses
            .iter()
            .map(|used| &groups[used.group])
            .any(|group| group.is_full() || !group.pieces.has_room_for(self.graph, node))
        {
            Some(Reason::KernelFull)
        } else if uses.iter().any(|used| cost::is_too_complex(&used.index)) {
            Some(Reason::IndexTooComplex)
        } else if cost::is_reduction(op) {
            match uses {
                [only] if self.align_rows(node, only) => None,
                [_] => Some(Reason::MisalignedReduction),
                _ => Some(Reason::SharedReduction),
            }
        } else if uses.iter().any(|used| !groups[used.group].can_cut(op, &used.index)) {
            Some(Reason::ReducedAcrossPieces)
        } else if estimate.expands() && uses.iter().all(|used| groups[used.group].is_factor(&used.index))
            || estimate.row_length.is_some() && matches!(uses, [only] if self.align_rows(node, only))
        {
            None
        } else {
            // Pieces that want the same element seldom want it at the same point.
            let alike = |a: &Use, b: &Use| (a.group, &a.index, a.is_partial()) == (b.group, &b.index, b.is_partial());
            let evaluations = uses
                .chunk_by(alike)
                .map(|alike| self.fusion.groups[alike[0].group].evaluations(&alike[0].index, alike[0].is_partial()));
            let (estimate, elements) = (&self.estimates[node.index()], self.guess_elements(node, uses));
            (!estimate.is_worth_repeating(op, elements, uses.len(), evaluations)).then_some(Reason::CostlyToRepeat)
        }
    }

    /// A symbolic size is at least as large as its uses reach, as when the gates of a cell are sliced from it.
    fn guess_elements(&self, node: NodeId, uses: &[Use]) -> f64 {
        let size = |(axis, size): (usize, &Dim)| {
            let whole = uses.iter().filter(|used| size.as_constant().is_none() && !used.is_partial());
            let bounds =
                |used: &Use| self.fusion.groups[used.group].domain.bounds(&used.index[axis], &Facts::default());
            let reaches = whole.filter_map(bounds).filter_map(|(_, greatest)| greatest.as_constant());
            reaches.map(|greatest| greatest as f64 + 1.0).fold(cost::guess(size), f64::max)
        };
        self.graph.ty(node).shape.iter().enumerate().map(size).product()
    }

    /// Makes each element of a reduction, or of a function of one, a row of the group that uses it.
    fn align_rows(&mut self, node: NodeId, used: &Use) -> bool {
        let (op, shape) = (self.graph.op(node), &self.graph.ty(node).shape);
        let reduced: Shape = match op {
            Op::Reduce(_, axes) | Op::Contract(axes) => {
                let terms = terms_shape(self.graph, node);
                axes.iter().map(|&axis| terms[axis].clone()).collect()
            }
            _ => Shape::new(),
        };
        let group = &mut self.fusion.groups[used.group];
        match (op, &self.estimates[node.index()].row_length) {
            _ if used.is_partial() || group.has_contraction => false,
            (Op::Contract(_), _) => {
                let column = self.fusion.layouts.packing(node).map(|packing| packing.column_axis());
                group.align_contraction(&used.index, shape, &reduced, column)
            }
            (_, Some(row_length)) => group.align_rows(&used.index, shape, row_length, &reduced),
            (_, None) => false,
        }
    }

    /// Finds the group that stores the node: one of its users, a sibling, or a new one.
    fn store(&mut self, node: NodeId, uses: &[Use], reason: Reason) -> Use {
        let level_above = |groups: &[Group], skipped: Option<usize>| {
            uses.iter()
                .filter(|used| Some(used.group) != skipped)
                .map(|used| groups[used.group].level + 1)
                .max()
                .unwrap_or(0)
        };
        let earliest_user = uses.iter().max_by_key(|used| self.fusion.groups[used.group].level);
        let user = earliest_user.filter(|user| uses.iter().filter(|used| used.group == user.group).count() == 1);
        let sibling = self.sibling(node).filter(|sibling| uses.iter().all(|used| used.group != sibling.group));
        let may_join = self.enabled && reason != Reason::IndexTooComplex;
        let joined = user.cloned().into_iter().chain(sibling).filter(|_| may_join).find(|candidate| {
            let level = level_above(&self.fusion.groups, Some(candidate.group));
            self.fusion.groups[candidate.group].has_room_at(level) && self.can_store(node, candidate)
        });
        let mut home = joined.unwrap_or_else(|| self.new_group(node));
        let groups = &mut self.fusion.groups;
        let level = level_above(groups, Some(home.group)).max(groups[home.group].level);
        for used in uses.iter().filter(|used| used.group != home.group) {
            groups[used.group].loads_from(level);
        }
        let group = &mut groups[home.group];
        home.index = group.updated(&home.index);
        group.level = level;
        group.roots.push(Root { node, index: home.index.clone(), reason });
        self.remember_frame(node, &home);
        home
    }

    /// Whether the candidate reaches each element of the node exactly once.
    fn can_store(&mut self, node: NodeId, candidate: &Use) -> bool {
        let (op, group) = (self.graph.op(node), &self.fusion.groups[candidate.group]);
        if candidate.is_partial()
            || !group.can_cut(op, &candidate.index)
            || !group.pieces.has_room_for(self.graph, node)
        {
            return false;
        }
        let covers = !cost::is_reduction(op) && group.covers(&candidate.index, &self.graph.ty(node).shape);
        covers || self.align_rows(node, candidate)
    }

    /// A related group that already runs over the node's shape, or for a reduction over its operand's.
    fn sibling(&self, node: NodeId) -> Option<Use> {
        let (framed, reduced): (_, &[usize]) = match self.graph.op(node) {
            Op::Reduce(_, axes) => (self.graph.operands(node)[0], axes),
            _ => (node, &[]),
        };
        let frame = self.frames.get(&(self.families[node.index()], self.graph.ty(framed).shape.clone()))?;
        // A group has room for one contraction, and an epilogue is worth more than a shared loop.
        if self.estimates[node.index()].follows_contraction || self.fusion.groups[frame.group].has_contraction {
            return None;
        }
        let mut index = self.fusion.groups[frame.group].updated(&frame.index).to_vec();
        reduced.iter().for_each(|&axis| index[axis] = Dim::ZERO);
        Some(Use { group: frame.group, index: index.into(), piece: None })
    }

    fn remember_frame(&mut self, node: NodeId, used: &Use) {
        self.frames.insert((self.families[node.index()], self.graph.ty(node).shape.clone()), used.clone());
    }

    fn new_group(&mut self, node: NodeId) -> Use {
        let mut group = Group::default();
        let index = match (self.graph.op(node), self.graph.operands(node)) {
            (Op::Contract(axes), _) => {
                let index = self.graph.ty(node).shape.iter().map(|size| group.domain.add(size, false)).collect();
                let terms = terms_shape(self.graph, node);
                axes.iter().for_each(|&axis| _ = group.domain.add(&terms[axis], true));
                index
            }
            (Op::Reduce(_, axes), &[operand]) => {
                let add = |(axis, size)| {
                    let counter = group.domain.add(size, axes.contains(&axis));
                    if axes.contains(&axis) { Dim::ZERO } else { counter }
                };
                self.graph.ty(operand).shape.iter().enumerate().map(add).collect()
            }
            _ => self.graph.ty(node).shape.iter().map(|size| group.domain.add(size, false)).collect(),
        };
        group.id = self.fusion.groups.len();
        self.fusion.groups.push(group);
        Use { group: self.fusion.groups.len() - 1, index, piece: None }
    }

    /// Has a group compute the node, and so want its operands.
    fn compute_in(&mut self, node: NodeId, used: Use) {
        let graph = self.graph;
        let (op, operands) = (graph.op(node), graph.operands(node));
        let group = &mut self.fusion.groups[used.group];
        let index = group.updated(&used.index);
        if !self.estimates[node.index()].is_trivial() {
            let loads = operands.iter().filter(|operand| self.estimates[operand.index()].is_plain_load()).count();
            group.add(node, op, loads);
            group.pieces.add(graph, node);
        }
        pieces(op, &index).for_each(|dim| group.cut_along(dim));
        let mut want = |operand: NodeId, index: Index, partial: bool| {
            self.pieces += usize::from(partial);
            let wanted = Use { group: used.group, index, piece: if partial { Some(self.pieces) } else { used.piece } };
            self.uses[operand.index()].push(wanted.clone());
            wanted
        };
        match op {
            Op::Reduce(_, axes) => {
                let index = reduced_index(&graph.ty(operands[0]).shape, axes, &index, &group.domain);
                let frame = want(operands[0], index, false);
                self.remember_frame(operands[0], &frame);
            }
            Op::Contract(axes) => {
                group.has_contraction = true;
                let indices = contracted_indices(graph, node, axes, &index, &group.domain);
                operands.iter().zip(indices).for_each(|(&operand, index)| _ = want(operand, index, false));
            }
            Op::Concat(axis) => {
                let mut start = Dim::ZERO;
                for &operand in operands {
                    want(operand, shifted_index(&index, *axis, &start), true);
                    start = start + &graph.ty(operand).shape[*axis];
                }
            }
            Op::Pad(_) => {
                want(operands[0], operand_index(graph, node, &index, &group.domain), true);
                want(operands[1], Index::default(), true);
            }
            Op::Gather(axis) => {
                let rank = graph.ty(operands[1]).rank();
                want(operands[0], gathered_index(&index, *axis, rank, lookup_symbol(node.index()).into()), false);
                want(operands[1], index[*axis..axis + rank].into(), false);
            }
            _ => {
                let index = operand_index(graph, node, &index, &group.domain);
                operands.iter().for_each(|&operand| _ = want(operand, index.clone(), false));
            }
        }
    }
}

/// The parts of an index that choose among the pieces of a concat or a pad.
fn pieces<'a>(op: &'a Op, index: &'a Index) -> impl Iterator<Item = &'a Dim> {
    let is_cut = move |axis: usize| match op {
        Op::Concat(along) => axis == *along,
        Op::Pad(axes) => axes[axis].before != 0 || axes[axis].after != 0,
        _ => false,
    };
    index.iter().enumerate().filter(move |(axis, _)| is_cut(*axis)).map(|(_, dim)| dim)
}

/// Numbers the sets of nodes that are joined by something more than a broadcast. Two results of
/// one family read the same memory, so they gain from sharing a kernel.
fn families(graph: &Graph) -> Vec<usize> {
    let mut sets = UnionFind::new(graph.len());
    let is_broadcast = |node: NodeId| matches!(graph.op(node), Op::Broadcast(_) | Op::Scalar(..));
    for node in graph.nodes().filter(|&node| !is_broadcast(node)) {
        for operand in graph.operands(node).iter().filter(|&&operand| !is_broadcast(operand)) {
            sets.union(node.index(), operand.index());
        }
    }
    sets.into_labeling()
}

fn in_running_order(mut fusion: Fusion) -> Fusion {
    let mut numbered: Vec<(usize, Group)> = std::mem::take(&mut fusion.groups).into_iter().enumerate().collect();
    numbered.sort_by_key(|(number, group)| std::cmp::Reverse((group.level, *number)));
    for (_, group) in numbered {
        match group.opaque {
            Some(node) => fusion.callbacks.push((fusion.groups.len(), node)),
            // It has joined a chain.
            None if group.roots.is_empty() => {}
            None => fusion.groups.push(group.finished()),
        }
    }
    fusion
}
