//! The steps of a random graph that hold subgraphs, or whose sizes depend on data.

use std::cell::RefCell;

use fuselift::ir::{DType, Dim, Trip, Value};

use super::generate::Generator;

impl<'b> Generator<'b> {
    /// A result whose size only the call finds becomes an output, since later steps could not pick their sizes.
    pub fn flow(&mut self, x: Value<'b>) -> Value<'b> {
        match self.random.usize(..7) {
            0..3 => self.branch(x),
            3..6 => self.repeat(x),
            _ => {
                self.keep_late(x.reshape([-1]).gather(x.flat_nonzero(), 0));
                self.step(x)
            }
        }
    }

    fn branch(&mut self, x: Value<'b>) -> Value<'b> {
        let (builder, condition, has_late) = (self.builder, self.condition(x), self.one_in(3));
        let this = RefCell::new(&mut *self);
        let arm = || {
            let y = this.borrow_mut().apart(x);
            [shaped_as(x, y)].into_iter().chain(has_late.then(|| y.cast(x.dtype()).reshape([-1]))).collect()
        };
        let results = builder.branch(condition, arm, arm);
        results[1..].iter().for_each(|&late| self.keep_late(late));
        results[0]
    }

    fn repeat(&mut self, x: Value<'b>) -> Value<'b> {
        let (builder, trips, may_end_early) = (self.builder, self.random.i64(0..4), self.one_in(3));
        let results = builder.repeat(self.number(trips), &[x, x], |counter, carried| {
            let y = self.apart(carried[0]);
            let next = shaped_as(carried[0], y) ^ builder.size(counter).cast(x.dtype());
            // The two trade places, so one is read after the other is written.
            let trip = Trip::new([carried[1], next]).stack([y]);
            if may_end_early { trip.proceed_if(self.condition(y)) } else { trip }
        });
        self.keep_late(results[2]);
        results[0] ^ results[1]
    }

    fn condition(&mut self, x: Value<'b>) -> Dim {
        let truth = self.random.i64(0..2);
        if self.one_in(3) { self.number(truth) } else { (digest(x) & 1).read_sizes().remove(0) }
    }
}

/// A value that depends on all of `y`.
fn shaped_as<'b>(x: Value<'b>, y: Value<'b>) -> Value<'b> {
    if y.shape() == x.shape() { y.cast(x.dtype()) } else { x ^ digest(y).cast(x.dtype()) }
}

fn digest(x: Value<'_>) -> Value<'_> {
    x.cast(DType::I64).sum(&x.axes(), false)
}
