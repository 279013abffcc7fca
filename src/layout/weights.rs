//! Finds the constant behind an operand of a contraction, and the order in which to pack it.

use fuselift_ir::{DType, Dim, Graph, NodeId, Op};

use crate::indexing::{Domain, Index, Linear, as_axis, flatten, operand_index};

/// How many columns lie side by side in a panel: a cache line of f32. It is the same on every
/// target, so that all of a module's targets share its weights.
pub const PANEL: usize = 16;
/// With fewer columns, vectors would be mostly empty.
const FEWEST_COLUMNS: usize = 8;
/// How far behind an operand its constant is looked for.
const MAX_STEPS: usize = 16;

/// A constant, copied once so that a contraction reads it in the order of memory.
#[derive(Clone, Debug)]
pub struct Packing {
    /// The position of the operand that reads it.
    pub operand: usize,
    pub constant: NodeId,
    /// With panels the order is batch, panel, depth, column in the panel, and the last panel is
    /// filled with zeros. Without, it is batch, depth, column.
    pub has_panels: bool,
    /// Where the operand's first element is in the constant.
    pub(super) first: i64,
    pub(super) batch: Vec<Axis>,
    pub(super) depth: Vec<Axis>,
    pub(super) column: Axis,
}

/// An axis of the contraction, and how it moves through the constant.
#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    number: usize,
    pub size: usize,
    pub stride: i64,
}

impl Packing {
    /// `others_innermost` is the axis along which the other operand is dense, if that is known.
    pub(super) fn of(
        graph: &Graph,
        contraction: NodeId,
        operand: usize,
        others_innermost: Option<usize>,
    ) -> Option<Packing> {
        let Op::Contract(summed) = graph.op(contraction) else { return None };
        let (own, other) = (graph.operands(contraction)[operand], graph.operands(contraction)[1 - operand]);
        let Source { constant, first, axes, is_plain } = Source::of(graph, own)?;
        let (mut depth, mut batch): (Vec<Axis>, Vec<Axis>) =
            axes.into_iter().partition(|axis| summed.contains(&axis.number));
        depth.sort_by_key(|axis| Some(axis.number) == others_innermost);

        let is_wide = |&position: &usize| batch[position].size >= FEWEST_COLUMNS;
        let is_own = |&position: &usize| graph.ty(other).shape[batch[position].number] == 1;
        let widest_own = (0..batch.len()).filter(is_wide).filter(is_own).max_by_key(|&position| batch[position].size);
        // A depthwise convolution has no columns of its own, and puts its vectors along the channels.
        let shared =
            || (0..batch.len()).filter(is_wide).find(|&position| Some(batch[position].number) == others_innermost);
        let position = widest_own.or_else(shared)?;
        let column = batch.remove(position);
        let is_float = matches!(graph.ty(own).dtype, DType::F32 | DType::F64);
        let has_panels = widest_own.is_some() && is_plain && is_float;
        let is_worth_it = !depth.is_empty() && (has_panels || column.stride != 1);
        is_worth_it.then_some(Packing { operand, constant, has_panels, first, batch, depth, column })
    }

    pub fn column_axis(&self) -> usize {
        self.column.number
    }

    /// The offset of the operand's element at this index. With panels it is as for
    /// [`Memory::Panels`](crate::kernel::Memory::Panels).
    pub fn offset(&self, index: &[Dim]) -> Dim {
        let column = Axis { size: self.padded_columns(), ..self.column };
        let mut axes = [&self.batch[..], &self.depth[..]].concat();
        axes.insert(if self.has_panels { self.batch.len() } else { axes.len() }, column);
        axes.iter().fold(Dim::ZERO, |outer, axis| outer * axis.size + &index[axis.number])
    }

    pub(super) fn padded_columns(&self) -> usize {
        self.column.size.next_multiple_of(if self.has_panels { PANEL } else { 1 })
    }
}

/// The large constant that an operand is a function of, element by element.
struct Source {
    constant: NodeId,
    first: i64,
    /// Those of more than one element.
    axes: Vec<Axis>,
    /// Whether the operand is no more than a view of it, perhaps as a wider float.
    is_plain: bool,
}

impl Source {
    fn of(graph: &Graph, operand: NodeId) -> Option<Source> {
        let sizes = graph.ty(operand).static_shape()?;
        let mut domain = Domain::default();
        let counters: Index = sizes.iter().map(|&size| domain.add(&size.into(), false)).collect();
        let (mut node, mut index, mut is_plain) = (operand, counters.clone(), true);
        for _ in 0..MAX_STEPS {
            let (ty, operands) = (graph.ty(node), graph.operands(node));
            match graph.op(node) {
                Op::Constant(_) => break,
                Op::Broadcast(_) | Op::Transpose(_) | Op::Reshape(_) | Op::Slice(_) => {
                    index = operand_index(graph, node, &index, &domain);
                }
                Op::Cast(_) => {
                    is_plain &= ty.dtype == DType::F32 && crate::scalar::is_half(graph.ty(operands[0]).dtype)
                }
                // A scale or a zero point is small, so it is not the constant that is being packed.
                Op::Binary(_) if matches!(graph.op(operands[1]), Op::Broadcast(_)) => is_plain = false,
                _ => return None,
            }
            node = operands[0];
        }
        let Op::Constant(position) = graph.op(node) else { return None };
        let offset = Linear::of(&flatten(&index, &graph.ty(node).shape));
        let axis = |(number, counter): (usize, &Dim)| {
            let stride = offset.stride(as_axis(counter.as_symbol()?)?)?.as_constant()?;
            Some(Axis { number, size: sizes[number], stride })
        };
        let moving = counters.iter().enumerate().filter(|(_, counter)| **counter != 0);
        let axes: Vec<Axis> = moving.map(axis).collect::<Option<_>>()?;
        let repeats = axes.iter().any(|axis| axis.stride == 0 || axis.size == 0);
        let source = Source { constant: node, first: offset.rest.as_constant()?, axes, is_plain };
        (!repeats && graph.constant(*position).elements() > 0).then_some(source)
    }
}
