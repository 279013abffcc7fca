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
mod homes;
mod operands;
mod print;
mod reasons;

use fuselift_ir::{Graph, NodeId, Op, Shape};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::indexing::Index;
use crate::layout::Layouts;
pub use apart::{is_routine, memory_owner, operands_in_memory, writes_its_own_output};
use cost::Estimate;
pub use cost::{is_reduction, is_too_complex, is_view};
pub use group::{Group, Root};
pub use print::{node_line, node_name};
pub use reasons::Reason;

pub struct Fusion {
    /// In an order in which they can run.
    pub groups: Vec<Group>,
    /// Each node that is set apart, in running order, with the number of groups that run before it.
    pub apart: Vec<(usize, NodeId)>,
    pub layouts: Layouts,
    /// For each node, the group that stores it for others to load.
    homes: Vec<Option<u32>>,
    outputs: FxHashMap<NodeId, SmallVec<[usize; 1]>>,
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
        families: homes::families(graph),
        uses: vec![Uses::new(); graph.len()],
        frames: FxHashMap::default(),
        pieces: 0,
        links: FxHashMap::default(),
        next_binder: 0,
        fusion: Fusion {
            groups: Vec::new(),
            apart: Vec::new(),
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
        uses.iter().any(|used| self.fusion.groups[used.group].apart.is_some())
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
}

fn in_running_order(mut fusion: Fusion) -> Fusion {
    let mut numbered: Vec<(usize, Group)> = std::mem::take(&mut fusion.groups).into_iter().enumerate().collect();
    numbered.sort_by_key(|(number, group)| std::cmp::Reverse((group.level, *number)));
    for (_, group) in numbered {
        match group.apart {
            Some(node) => fusion.apart.push((fusion.groups.len(), node)),
            // It has joined a chain.
            None if group.roots.is_empty() => {}
            None => fusion.groups.push(group.finished()),
        }
    }
    fusion
}
