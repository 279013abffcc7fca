//! Why kernels are apart, in sentences that name the user's values.

use fuselift_ir::{Graph, NodeId, Op};
use rustc_hash::FxHashMap;

use super::names::Names;
use super::outline::{Kind, Outline, Step, Unit};
use super::tally::Tally;
use super::words::{capitalised, listed};
use crate::fuse::{Group, Reason, is_view};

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
                format!("{value} is stored because it is made of pieces, and the loops of {users} reduce across them"),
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
        let (value, is_reduced) = (self.mention(node), self.is_reduced(unit, node));
        let (code, rest) = match loaders {
            [only] if only.multiplies() && unit.multiplies() => (
                "two_products",
                format!("passes from one product to another, {users}. Only attention's share a kernel"),
            ),
            [only] if only.multiplies() && is_reduced || unit.multiplies() && only.kind == Kind::Reduction => (
                "product_and_reduction",
                format!("is stored for {users}, since a product shares its kernel with no other reduction"),
            ),
            [only] if only.multiplies() => (
                "reused_by_product",
                format!("is computed once and stored, since {users} uses each element many times"),
            ),
            [_] if is_reduced && reason != Reason::SharedReduction => (
                "misaligned_reduction",
                format!("must be complete first: the loops of {users} do not run along the axes that it reduces"),
            ),
            _ if reason == Reason::Output => ("output", format!("is an output, and is read from there for {users}")),
            _ if is_reduced => ("shared_reduction", format!("is a reduction that is used in several ways, by {users}")),
            [_] if self.is_used_within(unit, node) => (
                "several_users",
                format!("is used in its own kernel too, so it is stored for {users}, not computed again"),
            ),
            [_] if unit.multiplies() => (
                "product_rearranged",
                format!("is stored: a product gives each element once, and {users} takes them in pieces or repeatedly"),
            ),
            [_] => (
                "costly_to_repeat",
                format!("is computed once and stored, since {users} may use each element repeatedly"),
            ),
            _ => ("several_users", format!("is computed once and stored, not again for each of {users}")),
        };
        (code, format!("{value} {rest}"))
    }

    /// Whether it has one element for each row of a reduction that is no product.
    fn is_reduced(&self, unit: &Unit, node: NodeId) -> bool {
        let group = unit.fused.as_ref().map(|fused| fused.group).filter(|_| unit.kind == Kind::Reduction);
        group.is_some_and(|Group { roots, domain, .. }| {
            roots.iter().any(|root| root.node == node && !root.index.iter().any(|dim| domain.reaches_inside(dim)))
        })
    }

    fn is_used_within(&self, unit: &Unit, node: NodeId) -> bool {
        self.graph.users(node).any(|user| !is_view(self.graph.op(user)) && unit.nodes.binary_search(&user).is_ok())
    }

    /// The rest of a sentence that starts with the node's name.
    fn why_alone(&self, node: NodeId) -> Cause {
        match self.graph.op(node) {
            Op::Opaque(_) => ("callback", "is a callback".to_owned()),
            Op::Read(_) => ("sizes_from_data", "takes a size or a condition from it".to_owned()),
            Op::Loop(_) | Op::Branch(_) => ("control_flow", "has kernels of its own".to_owned()),
            op => (
                "routine",
                format!(
                    "runs by itself, since each step of a {} depends on others",
                    op.name().trim_start_matches("arg")
                ),
            ),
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
                let loops = |group: &Group| {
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
                        "a value joins only the latest kernel of its shape, if that runs in time".to_owned(),
                    ),
                }
            }
        };
        let [first, second] = [first, second].map(|unit| self.names.mention_unit(unit));
        let both = shared.map(|&node| format!(", though both read {}", self.mention(node))).unwrap_or_default();
        Some((code, format!("{second} does not share the kernel of {first}{both}: {cause}")))
    }
}
