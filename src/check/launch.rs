//! Judges one launch: the interpreter computes what it stored from the operands that it really had.

use std::collections::BTreeSet;
use std::rc::Rc;

use fuselift_ir::{Graph, Literal, NodeId, Op, Result, Symbol};
use rustc_hash::FxHashMap;

use super::blame::{Blame, Ledger, Place};
use super::estimate::{Application, Estimate};
use super::findings::Findings;

pub type Sizes = FxHashMap<Symbol, i64>;

/// A tensor as a step has left it in memory.
#[derive(Clone)]
pub struct Stored<'a> {
    pub value: Literal,
    pub blame: Option<Rc<Blame<'a>>>,
}

/// What a launch was to compute, and from what.
pub struct Launched<'a> {
    pub kernel: usize,
    pub graph: &'a Graph,
    pub sizes: Sizes,
    pub loaded: Vec<(NodeId, Literal)>,
    /// The constants that it reads in a packed form.
    pub packed: Vec<NodeId>,
    /// Each after its operands.
    pub computed: Vec<NodeId>,
    pub roots: Vec<NodeId>,
}

/// Follows the values of one call.
pub struct Judge<'a> {
    pub findings: Findings,
    /// Of each loop that the call is in.
    pub trips: Vec<usize>,
    fast_math: bool,
    ledger: Ledger,
    /// By the address of their graph, so that a loop looks through its weights once.
    constants: FxHashMap<(*const Graph, NodeId), Stored<'a>>,
}

/// The nodes that the roots need, as those that are loaded and those that are computed.
pub fn nodes_behind(graph: &Graph, roots: &[NodeId], is_loaded: impl Fn(NodeId) -> bool) -> (Vec<NodeId>, Vec<NodeId>) {
    let (mut pending, mut seen) = (roots.to_vec(), BTreeSet::new());
    while let Some(node) = pending.pop() {
        if seen.insert(node) && !is_loaded(node) {
            pending.extend(graph.operands(node));
        }
    }
    seen.into_iter().partition(|&node| is_loaded(node))
}

impl<'a> Judge<'a> {
    pub fn new(fast_math: bool) -> Judge<'a> {
        let (findings, ledger, constants) = Default::default();
        Judge { findings, trips: Vec::new(), fast_math, ledger, constants }
    }

    /// `loaded` is in the launch's order. `stores` has what it wrote, for each root in one place or
    /// more. Returns the blame for each root.
    pub fn launch(
        &mut self,
        launch: Launched<'a>,
        loaded: Vec<Stored<'a>>,
        stores: &[(NodeId, Literal)],
    ) -> Result<FxHashMap<NodeId, Option<Rc<Blame<'a>>>>> {
        let (graph, launch) = (launch.graph, Rc::new(launch));
        let size_of = |symbol: &Symbol| launch.sizes.get(symbol).copied();
        let mut known: FxHashMap<NodeId, (Estimate, Option<Rc<Blame>>)> = FxHashMap::default();
        let mut root_blames = FxHashMap::default();
        for (&(node, _), Stored { value, blame }) in launch.loaded.iter().zip(loaded) {
            stores.iter().filter(|(root, _)| *root == node).for_each(|(_, actual)| {
                self.findings.compare(&self.place(graph, node, Some(&launch)), &Estimate::exact(value.clone()), actual);
                root_blames.insert(node, blame.clone());
            });
            known.insert(node, (Estimate::exact(value), blame));
        }
        let uses = launch.computed.iter().flat_map(|&user| graph.operands(user).iter().map(move |&used| (used, user)));
        let last_users: FxHashMap<NodeId, NodeId> = uses.collect();

        for &node in &launch.computed {
            let (operands, blames): (Vec<&Estimate>, Vec<_>) =
                graph.operands(node).iter().map(|operand| (&known[operand].0, known[operand].1.as_deref())).unzip();
            let application =
                Application { op: graph.op(node), operands: &operands, size_of: &size_of, fast_math: self.fast_math };
            let at_source = |error: fuselift_ir::Error| error.context(graph.describe_source(graph.source(node)));
            let mut estimate = application.estimate(graph.ty(node)).map_err(at_source)?;
            let mut real = None;
            for (_, actual) in stores.iter().filter(|(root, _)| *root == node) {
                self.findings.compare(&self.place(graph, node, Some(&launch)), &estimate, actual);
                real.get_or_insert(actual);
            }
            let blame =
                self.blame(graph, node, Some(&launch), application, &blames, real.unwrap_or(&estimate.value))?;
            if let Some(real) = real {
                root_blames.insert(node, blame.clone());
                // With `fast_math`, its users in this kernel may have had it unrounded.
                if !self.fast_math {
                    estimate = Estimate::exact(real.clone());
                }
            }
            graph.operands(node).iter().filter(|used| last_users[used] == node).for_each(|used| _ = known.remove(used));
            known.insert(node, (estimate, blame));
        }
        self.findings.end_launch();
        Ok(root_blames)
    }

    /// A value that no kernel made: an input, or a result of a callback on these operands.
    pub fn given(&mut self, graph: &'a Graph, node: NodeId, from: &[Stored<'a>], value: Literal) -> Result<Stored<'a>> {
        let estimates: Vec<Estimate> = from.iter().map(|operand| Estimate::exact(operand.value.clone())).collect();
        let (operands, blames) =
            (Vec::from_iter(&estimates), Vec::from_iter(from.iter().map(|operand| operand.blame.as_deref())));
        let application = Application { op: graph.op(node), operands: &operands, size_of: &|_| None, fast_math: false };
        Ok(Stored { blame: self.blame(graph, node, None, application, &blames, &value)?, value })
    }

    /// `None` if the node is no tensor constant.
    pub fn constant(&mut self, graph: &'a Graph, node: NodeId) -> Result<Option<Stored<'a>>> {
        let (&Op::Constant(position), key) = (graph.op(node), (std::ptr::from_ref(graph), node)) else {
            return Ok(None);
        };
        if !self.constants.contains_key(&key) {
            let stored = self.given(graph, node, &[], graph.constant(position).clone())?;
            self.constants.insert(key, stored);
        }
        Ok(self.constants.get(&key).cloned())
    }

    fn blame(
        &mut self,
        graph: &'a Graph,
        node: NodeId,
        launch: Option<&Rc<Launched<'a>>>,
        application: Application,
        operands: &[Option<&Blame<'a>>],
        result: &Literal,
    ) -> Result<Option<Rc<Blame<'a>>>> {
        let place = || Place { graph, node, launch: launch.cloned(), trips: self.trips.clone() };
        self.ledger.blame(place, application, operands, result, |site| self.findings.note(site))
    }

    fn place(&self, graph: &'a Graph, node: NodeId, launch: Option<&Rc<Launched<'a>>>) -> Place<'a> {
        Place { graph, node, launch: launch.cloned(), trips: self.trips.clone() }
    }
}
