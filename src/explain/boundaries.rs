//! Why kernels are apart, in sentences that name the user's values.

use fuselift_ir::{Graph, NodeId, Op};
use rustc_hash::FxHashMap;

use super::names::{Names, op_name};
use super::outline::{Kind, Outline, Step, Unit};
use super::tally::Tally;
use super::words::{capitalised, listed};
use crate::fuse::{Reason, is_reduction, is_view};

pub struct Boundary {
    /// The value that passes through memory. Without one, `from` and `to` just run one after the other.
    pub node: Option<usize>,
    pub from: usize,
    /// It is empty if only a branch, a loop or a read of sizes takes the value.
    pub to: Vec<usize>,
    pub bytes: f64,
    pub reason: &'static str,
    pub text: String,
}

type Cause = (&'static str, String);

/// In running order.
pub fn boundaries(outline: &Outline, names: &Names, tallies: &[Tally]) -> Vec<Boundary> {
    let mut boundaries = Vec::new();
    for (scope, own) in outline.scopes.iter().enumerate() {
        let finder = Finder { outline, names, scope, graph: &own.part.graph };
        let numbers =
            own.steps.iter().filter_map(|step| if let Step::Unit(number) = step { Some(*number) } else { None });
        let mut loaders: FxHashMap<NodeId, Vec<usize>> = FxHashMap::default();
        for number in numbers {
            outline.units[number].loads.iter().for_each(|&node| loaders.entry(node).or_default().push(number));
        }
        for (position, step) in own.steps.iter().enumerate() {
            let &Step::Unit(from) = step else { continue };
            let unit = &outline.units[from];
            for (tensor, &(node, reason)) in unit.stores.iter().enumerate() {
                let to: Vec<usize> =
                    loaders.get(&node).into_iter().flatten().copied().filter(|&to| to != from).collect();
                let Some((reason, text)) = finder.why_stored(unit, node, reason, &to) else { continue };
                let bytes = tallies[from].total.writes.get(tensor).copied().unwrap_or(0.0);
                boundaries.push(Boundary { node: Some(outline.number(scope, node)), from, to, bytes, reason, text });
            }
            if let Some(&Step::Unit(next)) = own.steps.get(position + 1)
                && let Some((reason, text)) = finder.why_apart(unit, &outline.units[next])
            {
                boundaries.push(Boundary { node: None, from, to: vec![next], bytes: 0.0, reason, text });
            }
        }
    }
    boundaries.sort_by_key(|boundary| outline.units[boundary.from].order);
    boundaries.iter_mut().for_each(|boundary| boundary.text = capitalised(&boundary.text) + ".");
    boundaries
}

struct Finder<'a> {
    outline: &'a Outline<'a>,
    names: &'a Names<'a>,
    scope: usize,
    graph: &'a Graph,
}

impl Finder<'_> {
    fn mention(&self, node: NodeId) -> String {
        self.names.mention(self.scope, node)
    }

    /// `None` for an output that nothing else takes.
    fn why_stored(&self, unit: &Unit, node: NodeId, reason: Option<Reason>, to: &[usize]) -> Option<Cause> {
        let loaders: Vec<&Unit> = to.iter().map(|&number| &self.outline.units[number]).collect();
        let mut mentions: Vec<String> = loaders.iter().map(|loader| self.names.mention_unit(loader)).collect();
        mentions.dedup();
        let (value, users) = (self.mention(node), listed(&mentions, 3));
        let runs_alone = |&user: &NodeId| self.graph.op(user).results().is_some();
        let taker = loaders.iter().find(|loader| loader.fused.is_none()).map(|loader| loader.nodes[0]);
        if let Some(taker) = taker.or_else(|| self.graph.users(node).find(runs_alone)) {
            let (code, cause) = self.why_alone(taker);
            return Some((code, format!("{value} goes through memory to {}, which {cause}", self.mention(taker))));
        }
        let Some(reason) = reason.filter(|_| !loaders.is_empty()) else {
            let (code, cause) = self.why_alone(unit.nodes[0]);
            let maker = self.mention(unit.nodes[0]);
            return loaders
                .first()
                .map(|_| (code, format!("{maker} {cause}, so its result reaches {users} through memory")));
        };
        Some(match reason {
            _ if !self.outline.passes.fuses => ("fusion_off", format!("{value} is stored because fusion is off")),
            Reason::KernelFull => (
                "kernel_full",
                format!("{value} is stored because the kernel of {users} has reached the cap on a kernel's size"),
            ),
            Reason::IndexTooComplex => (
                "index_too_complex",
                format!("{value} is stored because the views between it and {users} need too much index arithmetic"),
            ),
            Reason::ReducedAcrossPieces => (
                "reduced_across_pieces",
                format!("{value} is made of pieces, and the loops of {users} reduce or multiply across them"),
            ),
            _ => self.why_not_computed_in_place(unit, node, reason, &loaders, &users),
        })
    }

    fn why_not_computed_in_place(
        &self,
        unit: &Unit,
        node: NodeId,
        reason: Reason,
        loaders: &[&Unit],
        users: &str,
    ) -> Cause {
        let value = self.mention(node);
        let reduces = is_reduction(self.graph.op(node));
        match loaders {
            [only] if only.multiplies() && unit.multiplies() => (
                "two_products",
                format!("{value} comes from one product and {users} from another; only attention's two share a kernel"),
            ),
            [only] if only.multiplies() && reduces => (
                "product_and_reduction",
                format!("{value} is a reduction, and the product in {users} shares its kernel with none"),
            ),
            [only] if only.multiplies() => (
                "reused_by_product",
                format!(
                    "{value} is computed once and stored, since the product in {users} uses each element many times"
                ),
            ),
            [only] if unit.multiplies() && only.kind == Kind::Reduction => (
                "product_and_reduction",
                format!(
                    "{value} comes from a product, which shares no kernel with a reduction such as that in {users}"
                ),
            ),
            _ if reason == Reason::Output => (
                "output",
                format!("{value} is an output, so it is in memory anyway, and is read from there for {users}"),
            ),
            [_] if reason == Reason::MisalignedReduction && !unit.multiplies() => (
                "misaligned_reduction",
                format!("{value} reduces along other axes than the loops of {users} can, so it must be complete first"),
            ),
            [_] if unit.multiplies() => (
                "product_rearranged",
                format!("{value} comes from a product, and {users} takes its elements in pieces, or more than once"),
            ),
            _ if reduces && !unit.multiplies() => {
                ("shared_reduction", format!("{value} is a reduction that is used in more than one way, by {users}"))
            }
            [_] if !self.is_used_within(unit, node) => (
                "costly_to_repeat",
                format!("{value} is computed once and stored, since {users} uses each element more than once"),
            ),
            _ => ("several_users", format!("{value} is computed once and stored, not again for {users}")),
        }
    }

    fn is_used_within(&self, unit: &Unit, node: NodeId) -> bool {
        self.graph.users(node).any(|user| !is_view(self.graph.op(user)) && unit.nodes.binary_search(&user).is_ok())
    }

    /// The rest of a sentence that starts with the node's name.
    fn why_alone(&self, node: NodeId) -> Cause {
        match self.graph.op(node) {
            Op::Opaque(_) => ("callback", "is a callback".to_owned()),
            Op::Read(_) => ("sizes_from_data", "takes sizes from it".to_owned()),
            Op::Loop(_) | Op::Branch(_) => ("control_flow", "has kernels of its own".to_owned()),
            op => ("routine", format!("runs by itself, as every {} does", op_name(op))),
        }
    }

    /// For two that run one after the other. `None` if a value passes between them.
    fn why_apart(&self, first: &Unit, second: &Unit) -> Option<Cause> {
        if first.stores.iter().any(|(node, _)| second.loads.binary_search(node).is_ok()) {
            return None;
        }
        let shared = first.loads.iter().find(|node| second.loads.binary_search(node).is_ok());
        let (code, cause) = match (first.fused.as_ref(), second.fused.as_ref()) {
            _ if !self.outline.passes.fuses => ("fusion_off", "fusion is off".to_owned()),
            (None, _) | (_, None) => {
                let alone = if first.fused.is_none() { first.nodes[0] } else { second.nodes[0] };
                let (code, cause) = self.why_alone(alone);
                (code, format!("{} {cause}", self.mention(alone)))
            }
            _ if first.multiplies() && second.multiplies() => ("two_products", "each has a product".to_owned()),
            _ if shared.is_none() => ("nothing_shared", "they read no tensor in common".to_owned()),
            _ if first.multiplies() || second.multiplies() => {
                ("product", "a product shares its kernel only with what is computed from it".to_owned())
            }
            (Some(one), Some(other)) => {
                let loops = |group: &crate::fuse::Group| {
                    let sizes = |axes: &[usize]| Vec::from_iter(axes.iter().map(|&at| group.domain.extent(at).clone()));
                    let reduced = Vec::from_iter(group.domain.axes().into_iter().map(|at| group.domain.is_inner(at)));
                    (sizes(&group.domain.axes()), reduced)
                };
                let ((sizes, reduced), (others, reduced_by_other)) = (loops(one.group), loops(other.group));
                match () {
                    _ if sizes != others => ("different_shapes", "their loops have different shapes".to_owned()),
                    _ if reduced != reduced_by_other && first.kind == second.kind => {
                        ("different_axes", "they reduce along different axes".to_owned())
                    }
                    _ if !one.group.has_room() || !other.group.has_room() => {
                        ("kernel_full", "one has reached the cap on a kernel's size".to_owned())
                    }
                    _ => (
                        "not_paired",
                        "fusion pairs a value only with the latest kernel of its shape that can run early enough"
                            .to_owned(),
                    ),
                }
            }
        };
        let [first, second] = [first, second].map(|unit| self.names.mention_unit(unit));
        let both = shared.map(|&node| format!(", though both read {}", self.mention(node))).unwrap_or_default();
        Some((code, format!("{second} does not share the kernel of {first}{both}: {cause}")))
    }
}
