//! Chooses how our own tensors lie in memory: weights in the order in which a contraction reads
//! them, and temporaries in the order in which it writes them.
//!
//! A contraction with constant weights has its vectors along the weights' columns, so that axis of
//! its result goes innermost. Each later node inherits the choice. A network of convolutions thus
//! runs with its channels last, and no kernel is there only to transpose.

mod pack;
mod weights;

use fuselift_ir::{Dim, Graph, NodeId, Op};
use rustc_hash::FxHashMap;

use crate::indexing::flatten;
pub use weights::{PANEL, Packing};

pub struct Layouts {
    /// For each node, the axis that should be innermost, if any is preferred.
    innermost: Vec<Option<u8>>,
    /// For each contraction whose weights are packed.
    packings: FxHashMap<NodeId, Packing>,
}

impl Layouts {
    pub fn of(graph: &Graph) -> Layouts {
        let mut layouts = Layouts { innermost: Vec::with_capacity(graph.len()), packings: FxHashMap::default() };
        for node in graph.nodes() {
            let axis = match graph.op(node) {
                Op::Contract(_) => layouts.of_contraction(graph, node),
                _ => layouts.inherited(graph, node),
            };
            let axis = axis.filter(|&axis| graph.ty(node).shape[axis] != 1);
            layouts.innermost.push(axis.map(|axis| axis as u8));
        }
        layouts
    }

    /// For a node that something other than a kernel reads.
    pub fn keep_row_major(&mut self, node: NodeId) {
        self.innermost[node.index()] = None;
    }

    pub fn packing(&self, contraction: NodeId) -> Option<&Packing> {
        self.packings.get(&contraction)
    }

    /// Where an element of the node lies, if the node is a temporary.
    pub fn offset(&self, node: NodeId, index: &[Dim], shape: &[Dim]) -> Dim {
        let (mut index, mut shape) = (index.to_vec(), shape.to_vec());
        if let Some(axis) = self.innermost(node) {
            index[axis..].rotate_left(1);
            shape[axis..].rotate_left(1);
        }
        flatten(&index, &shape)
    }

    /// The strides of the node in this shape, if it is a temporary.
    pub fn strides(&self, node: NodeId, shape: &[usize]) -> Vec<isize> {
        let sizes: Vec<Dim> = shape.iter().map(|&size| size.into()).collect();
        let one_along = |axis| Vec::from_iter((0..shape.len()).map(|own| Dim::from(i64::from(own == axis))));
        let stride = |axis| self.offset(node, &one_along(axis), &sizes).as_constant().unwrap_or(0) as isize;
        (0..shape.len()).map(stride).collect()
    }

    fn innermost(&self, node: NodeId) -> Option<usize> {
        self.innermost[node.index()].map(usize::from)
    }

    fn of_contraction(&mut self, graph: &Graph, node: NodeId) -> Option<usize> {
        let operands = graph.operands(node);
        let packing =
            [1, 0].into_iter().find_map(|own| Packing::of(graph, node, own, self.innermost(operands[1 - own])))?;
        let column = packing.column_axis();
        self.packings.insert(node, packing);
        Some(column)
    }

    fn inherited(&self, graph: &Graph, node: NodeId) -> Option<usize> {
        let preferring = |&operand: &NodeId| Some((operand, self.innermost(operand)?));
        let (operand, axis) = graph.operands(node).iter().find_map(preferring)?;
        let (shape, operand_shape) = (&graph.ty(node).shape, &graph.ty(operand).shape);
        match graph.op(node) {
            Op::Unary(_) | Op::Binary(_) | Op::Compare(_) | Op::Select | Op::Cast(_) | Op::Bitcast(_) => Some(axis),
            Op::Reduce(..) | Op::Slice(_) | Op::Concat(_) | Op::Pad(_) => Some(axis),
            Op::Transpose(permutation) => permutation.iter().position(|&from| from == axis),
            Op::Window(window) => Some(axis + usize::from(window.axis < axis)),
            Op::Gather(gathered) if axis < *gathered && operand == graph.operands(node)[0] => Some(axis),
            Op::Reshape(_) => {
                let stride: Dim = operand_shape[axis + 1..].iter().product();
                (0..shape.len()).find(|&own| shape[own] != 1 && shape[own + 1..].iter().product::<Dim>() == stride)
            }
            _ => None,
        }
    }
}
