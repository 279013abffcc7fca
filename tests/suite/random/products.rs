//! The steps of a random graph that are contractions: matrix products and convolutions.

use fuselift::ir::{ConvOptions, DType, Dim, Value};

use super::generate::Generator;

/// The interpreter is slow, so a step has no more terms than this.
const MOST_TERMS: usize = 150_000;

impl<'b> Generator<'b> {
    pub fn product(&mut self, x: Value<'b>) -> Value<'b> {
        let x = if x.dtype() == DType::Bool { x.cast(if self.has_flow { DType::I32 } else { DType::F32 }) } else { x };
        if x.rank() == 0 || self.room(&x.shape()) > MOST_TERMS {
            return x.reshape([-1]);
        }
        match self.random.usize(..8) {
            0..3 if (3..=5).contains(&x.rank()) => self.convolution(x),
            3 if x.rank() < 5 => self.windows(x),
            4 if x.rank() > 1 && self.room(&x.shape()) * self.room(&x.shape()[x.rank() - 2..][..1]) < MOST_TERMS => {
                // As attention does: the second product reads a function of the first.
                let mut swapped = x.axes();
                swapped.swap(x.rank() - 2, x.rank() - 1);
                let scores = x.matmul(x.transpose(&swapped));
                let scores = scores - scores.reduce_max(&[-1], true);
                scores.matmul(self.input(x.dtype(), &x.shape()))
            }
            _ => self.matmul(x),
        }
    }

    fn matmul(&mut self, x: Value<'b>) -> Value<'b> {
        let (shape, is_left) = (x.shape(), x.rank() == 1 || !self.one_in(4));
        let depth = shape[if is_left { x.rank() - 1 } else { x.rank() - 2 }].clone();
        let others = self.outputs(MOST_TERMS / self.room(&shape));
        let mut other = if self.one_in(3) { shape[..x.rank().saturating_sub(2)].to_vec() } else { Vec::new() };
        let is_stored_transposed = self.one_in(3);
        other.extend(if is_left != is_stored_transposed { [depth, others] } else { [others, depth] });
        self.contracted(x, &other, |x, other| {
            let mut axes = other.axes();
            axes.swap(other.rank() - 2, other.rank() - if is_stored_transposed { 1 } else { 2 });
            if is_left { x.matmul(other.transpose(&axes)) } else { other.transpose(&axes).matmul(x) }
        })
    }

    fn convolution(&mut self, x: Value<'b>) -> Value<'b> {
        let (shape, is_transposed) = (x.shape(), self.one_in(4));
        let channels = self.size(&shape[1]);
        let groups = self.one_of(&[1, 1, 2, channels]);
        let groups = if groups > 0 && channels.is_multiple_of(groups) { groups } else { 1 };
        let mut each = |choices: &[i64]| Vec::from_iter(shape[2..].iter().map(|_| self.one_of(choices)));
        let (kernel, strides, dilations) = (each(&[1, 1, 2, 3, 3, 5]), each(&[1, 1, 2, 3]), each(&[1, 1, 1, 2]));
        let spans = kernel.iter().zip(&dilations).map(|(size, dilation)| (size - 1) * dilation);
        let padding = spans.map(|span| if is_transposed { (span / 2, -1) } else { (span / 2, span - span / 2) });
        let options = ConvOptions::new().padding(padding.collect::<Vec<_>>()).strides(strides).dilations(dilations);

        let taps = kernel.iter().product::<i64>() as usize;
        let outputs = if self.one_in(4) { Dim::ONE } else { self.outputs(MOST_TERMS / taps / self.room(&shape)) };
        let first =
            if is_transposed { [channels.into(), outputs] } else { [outputs * groups, (channels / groups).into()] };
        let weights: Vec<Dim> = first.into_iter().chain(kernel.into_iter().map(Dim::from)).collect();
        let weights = weights.iter().map(|size| Dim::from(self.size(size))).collect::<Vec<_>>();
        if shape[2..].iter().any(|size| self.size(size) == 0) {
            return x;
        }
        let convolve = if is_transposed { Value::conv_transpose } else { Value::conv };
        self.contracted(x, &weights, |x, weights| convolve(x, weights, &options.groups(groups)))
    }

    fn windows(&mut self, x: Value<'b>) -> Value<'b> {
        let axis = self.random.usize(..x.rank());
        let (length, dilation) = (self.size(&x.shape()[axis]), self.one_of(&[1, 1, 2]));
        let size = self.one_of(&[1, 2, 3, 7]).min(length.div_ceil(dilation));
        if size == 0 { x } else { x.window(axis as i64, size, self.one_of(&[1, 2, 5]), dilation) }
    }

    /// Makes the other operand, often constant and now and then quantised, and has `apply` multiply.
    fn contracted(
        &mut self,
        x: Value<'b>,
        shape: &[Dim],
        apply: impl FnOnce(Value<'b>, Value<'b>) -> Value<'b>,
    ) -> Value<'b> {
        let stored = if self.one_in(4) { self.one_of(&[DType::I8, DType::U8, DType::F16]) } else { x.dtype() };
        let sizes: Vec<usize> = shape.iter().map(|size| self.size(size)).collect();
        let is_unbound = shape.iter().any(|size| size.as_constant().is_none() && !x.shape().contains(size));
        let is_constant = !is_unbound && self.random.bool();
        let other = if is_constant { self.constant(stored, &sizes) } else { self.input(stored, shape) };
        if stored.size() > 1 || self.random.bool() {
            return apply(x, other.cast(x.dtype()));
        }
        let [x, other] = [x.cast(DType::U8), other].map(|bytes| {
            let zero_point = self.input_or_constant(bytes.dtype(), &[]);
            bytes.cast(DType::I32) - zero_point.cast(DType::I32)
        });
        apply(x, other)
    }

    /// A number of columns, around the widths of vectors, strips and blocks.
    fn outputs(&mut self, most: usize) -> Dim {
        let size = match self.random.usize(..8) {
            0 => self.random.usize(..4),
            1..3 => 1 << self.random.usize(2..8),
            3..6 => self.random.usize(4..40),
            _ => self.random.usize(40..420),
        };
        if self.one_in(3) { self.dim(size.min(most)) } else { size.min(most).into() }
    }
}
