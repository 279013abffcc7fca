//! The rewrite rules for views and elementwise ops.

use fuselift_ir::{BinaryOp, DType, NodeId, Op, Result, Shape, UnaryOp};

use super::{Operands, Simplifier};
use crate::scalar::{float_bits, is_half};

impl Simplifier<'_> {
    pub(super) fn rewrite(&mut self, op: &Op, operands: &[NodeId]) -> Result<Option<NodeId>> {
        let Some(&first) = operands.first() else { return Ok(None) };
        if let Some(node) = self.existing(op, operands) {
            return Ok(Some(node));
        }
        let graph = &*self.graph;
        let before_first = graph.operands(first).first().copied();
        let (op, operand) = match (op, graph.op(first), before_first) {
            (Op::Contract(axes), ..) => return self.expand_contraction(axes, operands),
            (Op::Reduce(op, axes), ..) => return self.expand_reduction(*op, axes, first),
            (Op::Reshape(_), Op::Reshape(_), Some(source)) | (Op::Bitcast(_), Op::Bitcast(_), Some(source)) => {
                (op.clone(), source)
            }
            (Op::Transpose(outer), Op::Transpose(inner), Some(source)) => {
                (Op::Transpose(outer.iter().map(|&axis| inner[axis]).collect()), source)
            }
            (Op::Broadcast(shape) | Op::Reshape(shape), Op::Broadcast(_), Some(source))
                if graph.ty(source).rank() == 0 =>
            {
                (Op::Broadcast(shape.clone()), source)
            }
            (Op::Cast(_), Op::Cast(middle), Some(source)) if self.may_skip(graph.ty(source).dtype, *middle) => {
                (op.clone(), source)
            }
            (Op::Unary(_) | Op::Binary(_) | Op::Compare(_) | Op::Select | Op::Cast(_) | Op::Bitcast(_), ..) => {
                return self.rewrite_elementwise(op, operands);
            }
            _ => return Ok(None),
        };
        let combined = self.add(op, &[operand])?;
        if combined != operand {
            self.merge(combined, self.graph.source(first));
        }
        Ok(Some(combined))
    }

    /// The node that has the op's value already, if it does nothing.
    fn existing(&self, op: &Op, operands: &[NodeId]) -> Option<NodeId> {
        let (graph, first) = (&*self.graph, operands[0]);
        let ty = graph.ty(first);
        // Adding +0 is not among them: it turns -0 into +0.
        let is = |position: usize, float: f64| {
            let bits = if ty.dtype.is_float() { float_bits(ty.dtype, float) } else { float as u64 };
            self.uniform_bits(operands[position]) == Some(bits)
        };
        let is_unchanged = match op {
            Op::Broadcast(shape) | Op::Reshape(shape) => *shape == ty.shape,
            Op::Transpose(permutation) => permutation.is_sorted(),
            Op::Slice(axes) => {
                axes.iter().zip(&ty.shape).all(|(axis, size)| axis.start == 0 && axis.step == 1 && axis.count == *size)
            }
            Op::Pad(axes) => axes.iter().all(|axis| axis.before == 0 && axis.after == 0),
            Op::Concat(_) => operands.len() == 1,
            Op::Cast(dtype) | Op::Bitcast(dtype) => *dtype == ty.dtype,
            Op::Binary(BinaryOp::Add) if is(0, -0.0) => return Some(operands[1]),
            Op::Binary(BinaryOp::Mul) if is(0, 1.0) => return Some(operands[1]),
            Op::Binary(BinaryOp::Add) => is(1, -0.0),
            Op::Binary(BinaryOp::Sub) => is(1, 0.0),
            Op::Binary(BinaryOp::Mul | BinaryOp::Div) => is(1, 1.0),
            Op::Binary(BinaryOp::Min | BinaryOp::Max | BinaryOp::And | BinaryOp::Or) => operands[1] == first,
            Op::Unary(UnaryOp::Neg | UnaryOp::Not) if graph.op(first) == op => return Some(graph.operands(first)[0]),
            Op::Select if operands[1] == operands[2] => return Some(operands[1]),
            Op::Select => return self.uniform_bits(first).map(|bits| operands[if bits != 0 { 1 } else { 2 }]),
            _ => false,
        };
        is_unchanged.then_some(first)
    }

    /// Whether a cast from `from` to `middle` can be left out before another cast.
    fn may_skip(&self, from: DType, middle: DType) -> bool {
        let loses_nothing = from.is_float() && middle.is_float() && middle.size() > from.size();
        loses_nothing || self.fast_math && from == DType::F32 && is_half(middle)
    }

    fn rewrite_elementwise(&mut self, op: &Op, operands: &[NodeId]) -> Result<Option<NodeId>> {
        let ty = self.ty(operands[operands.len() - 1]);
        if let Some((sources, shape)) = self.broadcast_sources(operands) {
            // Before the broadcast there are fewer elements to compute.
            let mut small = Operands::new();
            for source in sources {
                small.push(self.add(Op::Broadcast(shape.clone()), &[source])?);
            }
            let result = self.add(op.clone(), &small)?;
            return self.add(Op::Broadcast(ty.shape), &[result]).map(Some);
        }
        if self.fast_math && is_half(ty.dtype) && matches!(op, Op::Unary(_) | Op::Binary(_)) {
            // The casts between two such ops then cancel.
            let wide = operands
                .iter()
                .map(|&operand| self.add(Op::Cast(DType::F32), &[operand]))
                .collect::<Result<Operands>>()?;
            let result = self.add(op.clone(), &wide)?;
            return if self.graph.ty(result).dtype == DType::Bool {
                Ok(Some(result))
            } else {
                self.add(Op::Cast(ty.dtype), &[result]).map(Some)
            };
        }
        Ok(None)
    }

    /// If every operand is a broadcast, of a 0-d value or of one other shape: their sources, and that shape.
    fn broadcast_sources(&self, operands: &[NodeId]) -> Option<(Operands, Shape)> {
        let graph = &*self.graph;
        let is_broadcast = |node: NodeId| matches!(graph.op(node), Op::Broadcast(_));
        let source = |&operand: &NodeId| is_broadcast(operand).then(|| graph.operands(operand)[0]);
        let sources: Operands = operands.iter().map(source).collect::<Option<_>>()?;
        let mut shaped = sources.iter().filter(|&&source| graph.ty(source).rank() > 0);
        let shape = shaped.clone().next().map(|&source| graph.ty(source).shape.clone()).unwrap_or_default();
        shaped.all(|&source| graph.ty(source).shape == shape && !is_broadcast(source)).then_some((sources, shape))
    }
}
