//! Expands reductions to those that combine elements with one binary op.

use fuselift_ir::{BinaryOp, CompareOp, DType, Dim, NodeId, Op, ReduceOp, Result, Shape, UnaryOp};

use super::Simplifier;
use crate::scalar::is_half;

impl Simplifier<'_> {
    pub(super) fn expand_reduction(&mut self, op: ReduceOp, axes: &[usize], x: NodeId) -> Result<Option<NodeId>> {
        let ty = self.ty(x);
        let count: Dim = axes.iter().map(|&axis| &ty.shape[axis]).product();
        let expanded = match op {
            ReduceOp::ArgMin => self.position_of(ReduceOp::Min, axes, x, &count)?,
            ReduceOp::ArgMax => self.position_of(ReduceOp::Max, axes, x, &count)?,
            _ if count == 1 => x,
            ReduceOp::Sum | ReduceOp::Mean | ReduceOp::Product if is_half(ty.dtype) => {
                let wide = self.add(Op::Cast(DType::F32), &[x])?;
                let reduced = self.reduce(op, axes, wide)?;
                self.add(Op::Cast(ty.dtype), &[reduced])?
            }
            ReduceOp::Mean => {
                let sum = self.reduce(ReduceOp::Sum, axes, x)?;
                let count = self.add(Op::Size(count), &[])?;
                let count = self.add(Op::Cast(ty.dtype), &[count])?;
                let count = self.add(Op::Broadcast(self.ty(sum).shape), &[count])?;
                self.add(Op::Binary(BinaryOp::Div), &[sum, count])?
            }
            _ => return Ok(None),
        };
        Ok(Some(expanded))
    }

    /// Leaves the contractions that have a depth, in dtypes that registers hold.
    pub(super) fn expand_contraction(&mut self, axes: &[usize], operands: &[NodeId]) -> Result<Option<NodeId>> {
        let (a, b) = (self.ty(operands[0]), self.ty(operands[1]));
        let mut factors = [operands[0], operands[1]];
        if is_half(a.dtype) {
            for factor in &mut factors {
                *factor = self.add(Op::Cast(DType::F32), &[*factor])?;
            }
            let sums = self.add(Op::Contract(axes.into()), &factors)?;
            return self.add(Op::Cast(a.dtype), &[sums]).map(Some);
        }
        let is_shared = |&axis: &usize| a.shape[axis] == b.shape[axis];
        if axes.iter().all(is_shared) && axes.iter().any(|&axis| a.shape[axis] != 1) {
            return Ok(None);
        }
        let common = a.terms_with(&b);
        for factor in &mut factors {
            *factor = self.add(Op::Broadcast(common.clone()), &[*factor])?;
        }
        let products = self.add(Op::Binary(BinaryOp::Mul), &factors)?;
        self.reduce(ReduceOp::Sum, axes, products).map(Some)
    }

    /// The least position that holds the extreme or a NaN. Two plain passes vectorise better than
    /// one that carries pairs.
    fn position_of(&mut self, extreme: ReduceOp, axes: &[usize], x: NodeId, count: &Dim) -> Result<NodeId> {
        let ty = self.ty(x);
        let extreme = self.reduce(extreme, axes, x)?;
        let extreme = self.add(Op::Broadcast(ty.shape.clone()), &[extreme])?;
        let mut is_wanted = self.add(Op::Compare(CompareOp::Eq), &[x, extreme])?;
        if ty.dtype.is_float() {
            let is_nan = self.add(Op::Unary(UnaryOp::IsNan), &[x])?;
            is_wanted = self.add(Op::Binary(BinaryOp::Or), &[is_wanted, is_nan])?;
        }
        let (dtype, never) = match count.as_constant().map(i32::try_from) {
            Some(Ok(_)) => (DType::I32, i32::MAX as u64),
            _ => (DType::I64, i64::MAX as u64),
        };
        let reduced_axes: Shape = ty
            .shape
            .iter()
            .enumerate()
            .map(|(axis, size)| if axes.contains(&axis) { size.clone() } else { Dim::ONE })
            .collect();
        let mut positions = self.add(Op::Iota(count.clone()), &[])?;
        for op in [Op::Cast(dtype), Op::Reshape(reduced_axes), Op::Broadcast(ty.shape.clone())] {
            positions = self.add(op, &[positions])?;
        }
        let never = self.add(Op::Scalar(dtype, never), &[])?;
        let never = self.add(Op::Broadcast(ty.shape), &[never])?;
        let candidates = self.add(Op::Select, &[is_wanted, positions, never])?;
        let first = self.reduce(ReduceOp::Min, axes, candidates)?;
        self.add(Op::Cast(DType::I64), &[first])
    }

    fn reduce(&mut self, op: ReduceOp, axes: &[usize], x: NodeId) -> Result<NodeId> {
        self.add(Op::Reduce(op, axes.into()), &[x])
    }
}
