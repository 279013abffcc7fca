//! The basic reductions.

use crate::{DType, Op, ReduceOp, Value};

impl<'b> Value<'b> {
    /// Reduces over these axes, which stay with size 1 if `keepdims`. A negative axis counts from the end.
    #[track_caller]
    pub fn reduce(self, op: ReduceOp, axes: &[i64], keepdims: bool) -> Value<'b> {
        let reduced = match self.sorted_axes(axes, self.rank()) {
            // A reduction over no axis sees one element at a time.
            Ok(sorted) if sorted.is_empty() && op.accepts(self.dtype()) => match op {
                ReduceOp::ArgMin | ReduceOp::ArgMax => self.builder.scalar(DType::I64, 0).broadcast_to(self.shape()),
                _ => self,
            },
            sorted => self.then(sorted.map(|sorted| Op::Reduce(op, sorted))),
        };
        reduced.keep_axes_if(keepdims, axes)
    }

    /// The numbers of all its axes, to reduce over.
    pub fn axes(self) -> Vec<i64> {
        (0..self.rank() as i64).collect()
    }

    #[track_caller]
    pub(super) fn keep_axes_if(self, keepdims: bool, axes: &[i64]) -> Value<'b> {
        if keepdims { self } else { self.squeeze(axes) }
    }
}

macro_rules! reductions {
    ($($method:ident $op:ident),*) => {
        impl<'b> Value<'b> {$(
            #[doc = concat!("[Reduces](Self::reduce) with [`ReduceOp::", stringify!($op), "`].")]
            #[track_caller]
            pub fn $method(self, axes: &[i64], keepdims: bool) -> Value<'b> {
                self.reduce(ReduceOp::$op, axes, keepdims)
            }
        )*}
    };
}

reductions!(sum Sum, mean Mean, prod Product, reduce_min Min, reduce_max Max, argmin ArgMin, argmax ArgMax, any Any, all All);
