//! Constant folding. The interpreter's `exp` has other bits than ours, so only ops that are
//! specified to the bit are folded. One that makes a NaN or an infinity stays, so that a check can name it.

use std::num::FpCategory;

use fuselift_ir::{DType, Literal, NodeId, Op, Result, evaluate_element, evaluate_op};

use super::Simplifier;

/// Larger constants are left to the kernels, which are faster than the interpreter.
const MAX_FOLDED_ELEMENTS: usize = 1024;

impl Simplifier<'_> {
    /// A constant with the node's value, if it has one that is not in its simplest form.
    pub(super) fn fold(&mut self, node: NodeId) -> Result<Option<NodeId>> {
        let (graph, ty) = (&*self.graph, self.graph.ty(node));
        let is_foldable = match graph.op(node) {
            Op::Constant(position) => return self.as_uniform(&graph.constant(*position).clone()),
            Op::Size(size) => size.as_constant().is_some(),
            Op::Unary(op) => op.is_exact(graph.ty(graph.operands(node)[0]).dtype),
            Op::Binary(op) => op.is_exact(ty.dtype),
            Op::Compare(_) | Op::Select | Op::Cast(_) | Op::Bitcast(_) => true,
            Op::Transpose(_) | Op::Reshape(_) | Op::Concat(_) | Op::Gather(_) => true,
            _ => false,
        };
        let is_small = |node: NodeId| {
            graph.ty(node).elements().as_constant().is_some_and(|count| count <= MAX_FOLDED_ELEMENTS as i64)
        };
        let is_known = |&operand: &NodeId| is_small(operand) && self.has_literal(operand);
        if !is_foldable || !graph.operands(node).iter().all(is_known) || !is_small(node) {
            return Ok(None);
        }
        let operands: Option<Vec<Literal>> =
            graph.operands(node).iter().map(|&operand| self.literal(operand)).collect();
        let Some(operands) = operands else { return Ok(None) };
        // A gather that is out of range stays, to fail when it runs.
        let Some(value) = self.evaluate(node, &operands) else { return Ok(None) };
        if makes_non_finite(graph.op(node), &operands, &value) {
            return Ok(None);
        }
        let position = self.graph.add_constant(value);
        self.add(Op::Constant(position), &[]).map(Some)
    }

    /// The bits of each element of a scalar, or of a broadcast of one.
    pub(super) fn uniform_bits(&self, node: NodeId) -> Option<u64> {
        match (self.graph.op(node), self.graph.operands(node)) {
            (Op::Scalar(_, bits), _) => Some(*bits),
            (Op::Broadcast(_), &[source]) if let Op::Scalar(_, bits) = self.graph.op(source) => Some(*bits),
            _ => None,
        }
    }

    fn has_literal(&self, node: NodeId) -> bool {
        matches!(self.graph.op(node), Op::Constant(_)) || self.uniform_bits(node).is_some()
    }

    fn literal(&self, node: NodeId) -> Option<Literal> {
        match (self.graph.op(node), self.graph.operands(node)) {
            (Op::Constant(position), _) => self.graph.constant(*position).loaded().ok(),
            (_, &[scalar]) => self.evaluate(node, &[self.evaluate(scalar, &[])?]),
            _ => self.evaluate(node, &[]),
        }
    }

    fn evaluate(&self, node: NodeId, operands: &[Literal]) -> Option<Literal> {
        evaluate_op(self.graph.op(node), operands, self.graph.ty(node), &|_| None).ok()
    }

    /// A constant whose elements are all equal, as a broadcast scalar: a kernel then needs no load.
    fn as_uniform(&mut self, literal: &Literal) -> Result<Option<NodeId>> {
        if literal.elements() > MAX_FOLDED_ELEMENTS {
            return Ok(None);
        }
        let literal = literal.loaded()?;
        let mut elements = literal.bits();
        let Some(bits) = elements.next().filter(|&first| elements.all(|other| other == first)) else {
            return Ok(None);
        };
        let scalar = self.add(Op::Scalar(literal.dtype(), bits), &[])?;
        self.add(Op::Broadcast(literal.ty().shape), &[scalar]).map(Some)
    }
}

/// Whether some element is a NaN or an infinity that the op has not merely passed on.
fn makes_non_finite(op: &Op, operands: &[Literal], result: &Literal) -> bool {
    let class = |tensor: &Literal, at: usize| {
        f64::from_bits(evaluate_element(&Op::Cast(DType::F64), tensor.dtype(), DType::F64, &[tensor.bits_at(at)]))
            .classify()
    };
    let is_new = |at: usize| match class(result, at) {
        own @ (FpCategory::Nan | FpCategory::Infinite) => operands.iter().all(|operand| class(operand, at) != own),
        _ => false,
    };
    let is_arithmetic = matches!(op, Op::Unary(_) | Op::Binary(_) | Op::Cast(_)) && result.dtype().is_float();
    is_arithmetic && (0..result.elements()).any(is_new)
}

#[cfg(test)]
mod tests {
    use fuselift_ir::{Builder, DType, Error, ErrorKind, Literal};

    #[test]
    fn a_small_constant_that_cannot_be_loaded_is_an_error() {
        let lost = Literal::deferred(DType::F32, &[4], || Err(Error::new(ErrorKind::InvalidInput, "it is gone")));
        let builder = Builder::new("lost");
        builder.output("y", builder.constant(lost.unwrap()));
        let result = super::super::simplify(&builder.finish().unwrap(), false);
        assert!(result.is_err_and(|error| error.to_string().contains("it is gone")));
    }
}
