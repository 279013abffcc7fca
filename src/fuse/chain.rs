//! Makes one kernel of two contractions and what lies between them, as in attention.
//!
//! Each group of such a chain reads only the same rows of what the one before it stores. So the
//! kernel can take a block of rows through all of them, and the values between never reach memory.

use fuselift_ir::{Dim, Graph, NodeId};
use rustc_hash::FxHashMap;

use super::group::{Axes, Group, Root, enumerating_axes};
use super::{Fusion, Reason, Use};
use crate::indexing::{Index, axis_symbol, mentions};

/// A softmax takes one group between the two contractions; a dropout or a second norm may add one.
const MAX_GROUPS: usize = 4;

/// A group's only stored value, and the one use of it.
pub(super) type Links = FxHashMap<NodeId, Use>;

pub(super) fn join_chains(graph: &Graph, fusion: &mut Fusion, links: &Links) {
    let mut feeding: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
    for (number, group) in fusion.groups.iter().enumerate() {
        if let [root] = &group.roots[..]
            && let Some(used) =
                links.get(&root.node).filter(|used| used.group != number && root.reason != Reason::Output)
        {
            feeding.entry(used.group).or_default().push(number);
        }
    }
    for last in 0..fusion.groups.len() {
        let finder = Finder { graph, fusion, links, feeding: &feeding };
        let Some(chain) = finder.ends_a_chain(last).then(|| finder.chain_to(last, None, MAX_GROUPS)).flatten() else {
            continue;
        };
        for (number, row_axes) in chain {
            fusion.groups[number].row_axes = row_axes;
            if number != last {
                let mut earlier = std::mem::take(&mut fusion.groups[number]).finished();
                earlier.roots[0].reason = Reason::Chained;
                fusion.layouts.keep_row_major(earlier.roots[0].node);
                fusion.groups[last].earlier.push(earlier);
            }
        }
    }
}

struct Finder<'a> {
    graph: &'a Graph,
    fusion: &'a Fusion,
    links: &'a Links,
    /// For each group, those that store nothing but one value for it.
    feeding: &'a FxHashMap<usize, Vec<usize>>,
}

impl Finder<'_> {
    /// Packed weights would be read again for each block of rows, with nothing gained.
    fn ends_a_chain(&self, number: usize) -> bool {
        let group = &self.fusion.groups[number];
        let is_packed = |&node: &NodeId| self.fusion.layouts.packing(node).is_some();
        group.has_contraction && group.earlier.is_empty() && !group.members.iter().any(is_packed)
    }

    /// The groups from the first contraction to this one, each with its row axes. `row_axes` are
    /// this one's, unless it is the last.
    fn chain_to(&self, number: usize, row_axes: Option<&Axes>, most: usize) -> Option<Vec<(usize, Axes)>> {
        let group = &self.fusion.groups[number];
        if let Some(row_axes) = row_axes.filter(|_| group.has_contraction) {
            return self.ends_a_chain(number).then(|| vec![(number, row_axes.clone())]);
        }
        self.feeding.get(&number).filter(|_| most > 1)?.iter().find_map(|&before| {
            let earlier = &self.fusion.groups[before];
            let Root { node, index, .. } = earlier.roots.first()?;
            let (shape, used) = (&self.graph.ty(*node).shape, &self.links[node]);
            let own =
                axes_of_rows(group, &used.index, shape).filter(|own| row_axes.is_none_or(|known| known == own))?;
            let others = axes_of_rows(earlier, index, shape)?;
            if group.domain.extent(*own.last()?) != earlier.domain.extent(*others.last()?) {
                return None;
            }
            let mut chain = self.chain_to(before, Some(&others), most - 1)?;
            chain.push((number, own));
            Some(chain)
        })
    }
}

/// The outer axes that count the rows of a value, the slowest first. A row is its last axis, within
/// which the index may be anything, such as a broadcast that only the call decides.
fn axes_of_rows(group: &Group, index: &Index, shape: &[Dim]) -> Option<Axes> {
    let (index, leading) = (group.updated(index), shape.len().checked_sub(1)?);
    let axes = enumerating_axes(&index[..leading].into(), &shape[..leading], &group.domain)?;
    let is_across_rows = |&axis: &usize| !group.domain.is_inner(axis) && !mentions(&index[leading], &axis_symbol(axis));
    axes.iter().all(is_across_rows).then_some(axes)
}
