//! Makes a tree of a long concat, so that no kernel has all of its pieces and no index all of their sizes.

use fuselift_ir::{Dim, Graph, NodeId, Op, Result, SourceId};
use rustc_hash::FxHashSet;

use super::abbreviate::{Abbreviations, whole};

/// The pieces of one kernel. Each is a loop nest.
pub const MAX_PIECES: usize = 512;
/// The different symbolic sizes among them. Each has a few classes, and each combination of those is a variant.
pub const MAX_PIECE_SIZES: usize = 6;
const SYMBOLIC_PARTS: usize = 4;

/// Appends the concat. The symbolic size of each inner one gets a symbol of its own.
pub(super) fn push(
    graph: &mut Graph,
    axis: usize,
    operands: &[NodeId],
    source: SourceId,
    abbreviations: &mut Abbreviations,
) -> Result<NodeId> {
    let sizes = || operands.iter().map(|&operand| &graph.ty(operand).shape[axis]);
    let (total, symbolic): (Dim, FxHashSet<&Dim>) = (sizes().sum(), sizes().filter(|size| size.weight() > 0).collect());
    let most = if symbolic.len() > MAX_PIECE_SIZES { SYMBOLIC_PARTS } else { MAX_PIECES };
    let mut join = |parts: &[NodeId], rename: &mut dyn FnMut(&Dim) -> Dim| {
        let joined = graph.push(Op::Concat(axis), parts, source)?;
        let mut shape = graph.ty(joined).shape.clone();
        shape[axis] = rename(&shape[axis]);
        if shape == graph.ty(joined).shape { Ok(joined) } else { graph.push(whole(&shape), &[joined], source) }
    };
    let mut short =
        |size: &Dim| if size.weight() > 1 { abbreviations.symbol_of(size.clone()).into() } else { size.clone() };
    let mut parts = operands.to_vec();
    while parts.len() > most {
        parts = parts.chunks(most).map(|chunk| join(chunk, &mut short)).collect::<Result<_>>()?;
    }
    join(&parts, &mut |_| total.clone())
}
