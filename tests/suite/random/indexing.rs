//! The steps of a random graph that move elements about.

use fuselift::ir::{BinaryOp, DType, Dim, Slice, Value};

use super::generate::Generator;
use crate::support::data::Kind;

const MOST_AXES: usize = 6;

impl<'b> Generator<'b> {
    pub fn indexing(&mut self, x: Value<'b>) -> Value<'b> {
        if x.rank() == 0 {
            return self.broadcast(x);
        }
        let axis = self.random.usize(..x.rank());
        match self.random.usize(..18) {
            0..3 => x.transpose(&self.permutation(x.rank()).into_iter().map(|axis| axis as i64).collect::<Vec<_>>()),
            3..6 => self.reshape(x, axis),
            6..8 => x.slice(x.shape().iter().map(|dim| self.slice(dim)).collect::<Vec<_>>()),
            8 => self.stencil(x, axis),
            9 | 10 => self.concat(x, axis),
            11 => {
                let mut amount = || self.number_among(&[0, 0, 0, 0, 0, 1, 1, 2, 3, 9]);
                let amounts: Vec<(Dim, Dim)> = (0..x.rank()).map(|_| (amount(), amount())).collect();
                x.pad(amounts, self.input_or_constant(x.dtype(), &[]))
            }
            12 | 13 if self.size(&x.shape()[axis]) > 0 => self.gather(x, axis),
            16 if self.size(&x.shape()[axis]) > 0 => self.scatter(x, axis),
            17 => self.ordered(x, axis),
            14 => self.position(x, axis),
            _ => self.broadcast(x),
        }
    }

    fn number_among(&mut self, choices: &[i64]) -> Dim {
        let number = self.one_of(choices);
        self.number(number)
    }

    fn broadcast(&mut self, x: Value<'b>) -> Value<'b> {
        let x = if x.rank() < MOST_AXES { x.expand_dims(&[self.random.i64(0..=x.rank() as i64)]) } else { x };
        let stretched = |dim: Dim| if dim == Dim::from(1) { self.number_among(&[1, 2, 3, 4, 5, 17]) } else { dim };
        x.broadcast_to(x.shape().into_iter().map(stretched).collect::<Vec<_>>())
    }

    fn reshape(&mut self, x: Value<'b>, axis: usize) -> Value<'b> {
        let mut shape = x.shape().to_vec();
        let size = self.size(&shape[axis]);
        match self.random.usize(..6) {
            0 | 1 if axis + 1 < x.rank() => {
                let merged = shape.drain(axis..axis + 2).product();
                shape.insert(axis, merged);
            }
            2 | 3 if x.rank() < MOST_AXES => {
                let factors: Vec<i64> = (1..=40).filter(|&factor| size.is_multiple_of(factor as usize)).collect();
                let factor = self.number_among(&factors);
                shape[axis] = shape[axis].floor_div(&factor);
                shape.insert(axis + self.random.usize(..2), factor);
            }
            4 => shape = vec![shape.into_iter().product()],
            // The same sizes in another order, which no stride can express after a transpose.
            _ => self.random.shuffle(&mut shape),
        }
        x.reshape(shape)
    }

    fn slice(&mut self, dim: &Dim) -> Slice {
        let step = self.one_of(&[1, 1, 1, 1, -1, -1, 2, 2, 3, 4, -2, 7]);
        let mut bound = |sign: i64| match self.random.usize(..8) {
            0 | 1 => Some(self.number_among(if sign > 0 { &[0, 1, 2, 3] } else { &[-1, -2, -3] })),
            2 => Some(dim.floor_div(&Dim::from(2))),
            _ => None,
        };
        Slice::new(bound(step), bound(-step)).step_by(self.number(step))
    }

    /// Combines each element with a neighbour, or the even elements with the odd.
    fn stencil(&mut self, x: Value<'b>, axis: usize) -> Value<'b> {
        let (size, shift) = (x.shape()[axis].clone(), self.random.i64(1..4));
        let slices = if self.one_in(3) {
            let even = size.floor_div(&Dim::from(2)) * 2;
            [0, 1].map(|start| Slice::new(Some(start.into()), Some(even.clone())).step_by(2))
        } else {
            [Slice::from(shift..), Slice::from(..-shift)]
        };
        let [a, b] = slices.map(|slice| x.slice_axis(axis as i64, slice));
        if x.dtype() == DType::Bool { a ^ b } else { a - b }
    }

    fn concat(&mut self, x: Value<'b>, axis: usize) -> Value<'b> {
        let mut parts = vec![x];
        for _ in 0..self.one_of(&[1, 1, 1, 2, 3, 6]) {
            let mut shape = x.shape().to_vec();
            parts.push(match self.random.usize(..4) {
                0 => x.slice_axis(axis as i64, self.slice(&shape[axis])),
                1 => {
                    if x.dtype() == DType::Bool {
                        !x
                    } else {
                        -x
                    }
                }
                _ => {
                    let size = self.one_of(&[0, 1, 1, 2, 3, 8, 21]);
                    shape[axis] = self.dim(size);
                    self.input_or_constant(x.dtype(), &shape)
                }
            });
        }
        self.random.shuffle(&mut parts);
        self.builder.concat(&parts, axis as i64)
    }

    fn gather(&mut self, x: Value<'b>, axis: usize) -> Value<'b> {
        let dim = x.shape()[axis].clone();
        let rank = self.one_of(&[0, 1, 1, 1, 2]).min(MOST_AXES + 1 - x.rank().min(MOST_AXES));
        let sizes: Vec<usize> = (0..rank).map(|_| self.one_of(&[0, 1, 2, 3, 3, 5, 8, 19, 40])).collect();
        let shape: Vec<Dim> = sizes.into_iter().map(|size| self.dim(size)).collect();
        let dtype = self.one_of(&DType::ALL.iter().copied().filter(|dtype| dtype.is_integer()).collect::<Vec<_>>());
        let indices = match self.random.usize(..4) {
            0 | 1 if self.size(&dim) >= 4 => self.input_of(Kind::Small, dtype, &shape),
            // A truncating remainder leaves some negative, to count from the end.
            _ => self
                .input_of(Kind::Random, dtype, &shape)
                .cast(DType::I64)
                .binary(BinaryOp::Rem, self.builder.size(dim)),
        };
        x.gather(indices, axis as i64)
    }

    fn scatter(&mut self, x: Value<'b>, axis: usize) -> Value<'b> {
        let (mut shape, count) = (x.shape().to_vec(), self.one_of(&[0, 1, 2, 3, 8, 19]));
        let length = std::mem::replace(&mut shape[axis], self.dim(count));
        let updates = self.input_or_constant(x.dtype(), &shape);
        if self.random.bool() {
            shape.iter_mut().skip(axis + 1).for_each(|size| *size = Dim::ONE);
        }
        let indices = self.input_of(Kind::Random, DType::I64, &shape).binary(BinaryOp::Rem, self.builder.size(length));
        let combine = self.one_of(&[None, Some(BinaryOp::Add), Some(BinaryOp::Mul), Some(BinaryOp::Max)]);
        x.scatter(indices, updates, axis as i64, combine.filter(|op| op.accepts(x.dtype())))
    }

    fn ordered(&mut self, x: Value<'b>, axis: usize) -> Value<'b> {
        let (op, is_reversed) = (self.one_of(&[BinaryOp::Add, BinaryOp::Mul]), self.random.bool());
        match self.random.usize(..4) {
            0 | 1 if op.accepts(x.dtype()) => x.cumulative(op, axis as i64, self.random.bool(), is_reversed),
            2 => x.sort(axis as i64, is_reversed),
            _ => x.top_k(x.shape()[axis].minimum(&self.number_among(&[1, 2, 5, 40])), axis as i64, is_reversed).0,
        }
    }

    /// Mixes in each element's position along the axis, and the axis's size.
    fn position(&mut self, x: Value<'b>, axis: usize) -> Value<'b> {
        let dim = x.shape()[axis].clone();
        let inner: Vec<i64> = (1..(x.rank() - axis) as i64).collect();
        let from_end = self.builder.iota(dim.clone()).expand_dims(&inner) - self.builder.size(dim);
        if self.random.bool() {
            return from_end.lt(-2).select(x, self.constant(x.dtype(), &[]));
        }
        if x.dtype() == DType::Bool { x & (from_end & 1).cast(DType::Bool) } else { x + from_end.cast(x.dtype()) }
    }
}
