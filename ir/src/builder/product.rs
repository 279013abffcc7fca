//! Sums of products: the contraction, and the matrix product that is one.

use crate::error::invalid;
use crate::{BinaryOp, Dim, Op, Relation, Shape, SliceAxis, Value};

impl<'b> Value<'b> {
    /// The sum over `axes` of the product with `other`, which is broadcast as for `*`.
    ///
    /// Unlike that sum, it may fuse each multiplication with its addition, and f16 and bf16 are
    /// multiplied in f32. Integers wrap. The axes stay with size 1 if `keepdims`.
    #[track_caller]
    pub fn contract(self, other: Value<'b>, axes: &[i64], keepdims: bool) -> Value<'b> {
        let rank = self.rank().max(other.rank());
        let Some(sorted) = self.builder.check(self.sorted_axes(axes, rank)) else { return self.failed() };
        let [a, b] = [self.with_rank(rank), other.with_rank(rank)];
        let Some(common) = self.builder.common_shape(&a.shape(), &b.shape()) else {
            return self.builder.fail(invalid!("contract({}, {}): the shapes do not broadcast", self.ty(), other.ty()));
        };
        if sorted.is_empty() {
            return a.binary(BinaryOp::Mul, b);
        }
        // A size of 1 stays, since it tells the compiler which operand an axis belongs to.
        let stretched = |own: Shape| -> Shape {
            own.into_iter().zip(&common).map(|(own, size)| if own == 1 { own } else { size.clone() }).collect()
        };
        let operands = [a.broadcast_to(stretched(a.shape())), b.broadcast_to(stretched(b.shape()))];
        self.builder.apply(Op::Contract(sorted), &operands).keep_axes_if(keepdims, axes)
    }

    /// The matrix product, as NumPy's `matmul`: all axes but the last two are broadcast, and a
    /// vector is a row on the left and a column on the right.
    ///
    /// ```
    /// use fuselift_ir::{Builder, DType, shape};
    ///
    /// let builder = Builder::new("dense");
    /// let x = builder.input("x", DType::F32, shape!["batch", "tokens", 384]);
    /// builder.output("y", x.matmul(builder.input("w", DType::F32, [384, 10])).relu());
    /// assert_eq!(builder.finish()?.signature().outputs[0].ty.to_string(), "f32[batch, tokens, 10]");
    /// # Ok::<(), fuselift_ir::Error>(())
    /// ```
    #[track_caller]
    pub fn matmul(self, other: Value<'b>) -> Value<'b> {
        let (left, right) = (self.ty(), other.ty());
        let name = format!("matmul({left}, {right})");
        if left.rank() == 0 || right.rank() == 0 {
            return self.builder.fail(invalid!("{name}: an operand has no axis"));
        }
        if left.dtype != right.dtype {
            return self.builder.fail(invalid!("{name}: the dtypes differ; cast one"));
        }
        // The axes become: batch, rows, depth, columns.
        let (mut a, mut b) = (left.shape.clone(), right.shape.clone());
        let mut dropped = vec![-2];
        if a.len() == 1 {
            a.insert(0, Dim::ONE);
            dropped.push(-3);
        }
        if b.len() == 1 {
            b.push(Dim::ONE);
            dropped.push(-1);
        }
        if self.builder.common_shape(&a[..a.len() - 2], &b[..b.len() - 2]).is_none() {
            return self.builder.fail(invalid!("{name}: the batch axes do not broadcast"));
        }
        let (last, first) = (a.len() - 1, b.len() - 2);
        let depth = self.builder.equal_size(&a[last], &b[first], &format!("{name}: the inner sizes must be equal"));
        // A slice changes what a size is called and nothing else, where a reshape would divide indices by it.
        let whole = SliceAxis::first(depth.clone());
        let left = self.take_along(left.rank() - 1, whole.clone());
        let right = other.take_along(right.rank().saturating_sub(2), whole);
        (a[last], b[first]) = (depth.clone(), depth);
        a.push(Dim::ONE);
        b.insert(first, Dim::ONE);
        left.reshape(a).contract(right.reshape(b), &[-2], true).squeeze(&dropped)
    }

    /// With axes of size 1 in front.
    #[track_caller]
    fn with_rank(self, rank: usize) -> Value<'b> {
        self.reshape(std::iter::repeat_n(Dim::ONE, rank - self.rank()).chain(self.shape()))
    }
}

impl crate::Builder {
    /// Requires two sizes to be equal, and returns the one that says more.
    #[track_caller]
    pub(super) fn equal_size(&self, a: &Dim, b: &Dim, reason: &str) -> Dim {
        self.require(a, Relation::Equal, b, reason);
        if a.as_constant().is_some() { a.clone() } else { b.clone() }
    }
}
