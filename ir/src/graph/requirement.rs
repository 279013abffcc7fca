//! What each op needs of its sizes in order to stay inside its operands.
//!
//! Compiled code checks no index but a gather's or a scatter's, so this list must be complete. The builder turns
//! what it cannot prove into constraints, and the verifier checks that none is missing.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::infer::{Application, check_dim};
use super::proof::{at_least_zero, is_positive, magnitude, proves_non_negative};
use crate::{Dim, Graph, NodeId, Op, ReduceOp, Relation, Result, SliceAxis, TensorType, WindowAxis};

/// A [`Constraint`](crate::Constraint) without its reason.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Condition {
    pub left: Dim,
    pub relation: Relation,
    pub right: Dim,
}

/// What is known of a [`Condition`] before any symbol has a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Holds,
    Fails,
    Open,
}

impl Condition {
    /// Those that the graph's calls check.
    pub fn all_of(graph: &Graph) -> FxHashSet<Condition> {
        (graph.signature().constraints.iter())
            .map(|given| Condition { left: given.left.clone(), relation: given.relation, right: given.right.clone() })
            .collect()
    }

    fn equal(left: impl Into<Dim>, right: impl Into<Dim>) -> Condition {
        Condition { left: left.into(), relation: Relation::Equal, right: right.into() }
    }

    fn at_most(left: impl Into<Dim>, right: impl Into<Dim>) -> Condition {
        Condition { left: left.into(), relation: Relation::AtMost, right: right.into() }
    }

    pub fn verdict(&self) -> Result<Verdict> {
        if let (Some(left), Some(right)) = (self.left.as_constant(), self.right.as_constant()) {
            return Ok(if self.relation.holds(left, right) { Verdict::Holds } else { Verdict::Fails });
        }
        check_dim(&self.left)?;
        check_dim(&self.right)?;
        let slack = &self.right - &self.left;
        Ok(match self.relation {
            Relation::AtMost if proves_non_negative(&slack) => Verdict::Holds,
            Relation::Equal if slack == 0 => Verdict::Holds,
            Relation::Equal if (&slack - 1).is_non_negative() => Verdict::Fails,
            _ if (-slack - 1).is_non_negative() => Verdict::Fails,
            _ => Verdict::Open,
        })
    }
}

/// Takes a condition, and a function that words its reason.
type Require<'a> = &'a mut dyn FnMut(Condition, &dyn Fn() -> String) -> Result<()>;

impl Graph {
    /// Calls `require` on everything that a node of this op, operands and result type needs.
    pub(crate) fn requirements(
        &self,
        op: &Op,
        operands: &[NodeId],
        result: &TensorType,
        require: Require<'_>,
    ) -> Result<()> {
        let types: SmallVec<[&TensorType; 4]> = operands.iter().map(|&operand| self.ty(operand)).collect();
        requirements(op, &types, result, &mut |condition, reason| {
            require(condition, &|| format!("{}: {}", Application(op, &types), reason()))
        })
    }
}

fn requirements(op: &Op, operands: &[&TensorType], result: &TensorType, require: Require<'_>) -> Result<()> {
    let declared = match op {
        Op::Iota(_) | Op::Broadcast(_) | Op::Reshape(_) | Op::Slice(_) => std::slice::from_ref(result),
        Op::ArgSort(_) => std::slice::from_ref(result),
        _ => op.results().unwrap_or_default(),
    };
    for size in declared.iter().flat_map(|ty| &ty.shape).filter(|size| !size.is_non_negative()) {
        require(Condition::at_most(0, size), &|| format!("the size {size} must not be negative"))?;
    }
    match op {
        Op::Input(_) | Op::Scalar(..) | Op::Constant(_) | Op::Size(_) | Op::Iota(_) => {}
        Op::Unary(_) | Op::Binary(_) | Op::Compare(_) | Op::Select | Op::Cast(_) | Op::Bitcast(_) => {}
        Op::Transpose(_) | Op::Gather(_) | Op::Opaque(_) | Op::Result(_) => {}
        Op::Cumulative(_) | Op::Read(_) | Op::Branch(_) | Op::Loop(_) => {}
        Op::Scatter(scatter) => {
            for axis in (0..result.rank()).filter(|&axis| axis != scatter.axis) {
                let reason = || format!("the updates must not be longer than the data in axis {axis}");
                require(Condition::at_most(&operands[2].shape[axis], &result.shape[axis]), &reason)?;
            }
        }
        Op::ArgSort(sort) => {
            let reason = || format!("axis {} must have at least {} elements", sort.axis, sort.count);
            require(Condition::at_most(&sort.count, &operands[0].shape[sort.axis]), &reason)?;
        }
        Op::Reduce(ReduceOp::ArgMin | ReduceOp::ArgMax, axes) => {
            for &axis in axes {
                require(Condition::at_most(1, &operands[0].shape[axis]), &|| format!("axis {axis} must not be empty"))?;
            }
        }
        Op::Reduce(..) | Op::Contract(_) => {}
        Op::Window(window) => {
            let WindowAxis { axis, count, size, step, dilation } = &**window;
            for (name, amount) in [("size", size), ("step", step), ("dilation", dilation)] {
                require(Condition::at_most(1, amount), &|| format!("the {name} of a window must be positive"))?;
            }
            let available = (&operands[0].shape[*axis] - (size - 1) * dilation - 1).floor_div(step) + 1;
            let reason = || format!("the windows must lie within axis {axis}");
            require(Condition::at_most(0, count), &reason)?;
            require(Condition::at_most(count, available), &reason)?;
        }
        Op::Broadcast(target) => {
            let aligned = operands[0].shape.iter().rev().zip(target.iter().rev());
            for (size, wanted) in aligned.filter(|(size, wanted)| size != wanted && **size != 1) {
                let distance = magnitude(&(size - 1)).minimum(&magnitude(&(size - wanted)));
                let reason = || format!("to broadcast to {target:?}, the size {size} must be 1 or {wanted}");
                require(Condition::equal(distance, 0), &reason)?;
            }
        }
        Op::Reshape(target) => {
            let reason = || format!("the shape {target:?} must have the same number of elements");
            require(Condition::equal(operands[0].elements(), result.elements()), &reason)?;
        }
        Op::Slice(axes) => {
            for (axis, (slice, size)) in axes.iter().zip(&operands[0].shape).enumerate() {
                slice_requirements(axis, slice, size, require)?;
            }
        }
        Op::Concat(joined) => {
            for operand in operands {
                for axis in (0..result.rank()).filter(|axis| axis != joined) {
                    let (size, wanted) = (&operand.shape[axis], &result.shape[axis]);
                    let reason = || format!("the sizes {wanted} and {size} of axis {axis} must be equal");
                    require(Condition::equal(wanted, size), &reason)?;
                }
            }
        }
        Op::Pad(axes) => {
            for amount in axes.iter().flat_map(|axis| [&axis.before, &axis.after]) {
                require(Condition::at_most(0, amount), &|| format!("the padding {amount} must not be negative"))?;
            }
        }
    }
    Ok(())
}

/// A slice must not start before the end that it moves away from, nor take more than lies ahead.
/// An empty one may start beyond the other end.
fn slice_requirements(axis: usize, slice: &SliceAxis, size: &Dim, require: Require<'_>) -> Result<()> {
    let SliceAxis { start, step, count } = slice;
    if *start == 0 && *step == 1 && count == size {
        return Ok(());
    }
    let (stride, forwards) = (magnitude(step), is_positive(step));
    require(Condition::at_most(1, &stride), &|| format!("the step of axis {axis} must not be 0"))?;
    let skipped = &forwards * start + (Dim::ONE - &forwards) * (size - 1 - start);
    let available = at_least_zero(&((size - &skipped - 1).floor_div(&stride) + 1));
    let reason = || format!("the elements taken must lie within axis {axis}");
    require(Condition::at_most(0, skipped), &reason)?;
    require(Condition::at_most(count, available), &reason)
}
