//! The end of a sweep in a kernel that overwrites its input, where the last vector must not move back.

use super::{Copy, Lowering, Position};
use crate::loops::{Builder, Value, WordOp};
use crate::schedule::{Sweep, Width};

impl Lowering<'_> {
    /// Runs the elements from `done` up to `length`: whole vectors, and then one at a time.
    pub(super) fn finish_without_overlap(
        &mut self,
        b: &mut Builder,
        sweep: &Sweep,
        start: Value,
        done: Value,
        length: Value,
    ) {
        let Width { lanes, unroll } = sweep.width;
        let in_vectors = b.word_op_with(WordOp::And, length, -(lanes as i64));
        for (is_needed, from, to, lanes) in [(unroll > 1, done, in_vectors, lanes), (lanes > 1, in_vectors, length, 1)]
        {
            if is_needed {
                let narrow = Sweep { width: Width { lanes, unroll: 1 }, ..sweep.clone() };
                let [from, to] = [from, to].map(|offset| b.word_op(WordOp::Add, start, offset));
                self.repeat(b, (from, to, lanes as i32), |this, b, counter| {
                    let at = Position(counter, 0);
                    this.step(b, &narrow, vec![Copy { counter: at, slot: at, may_overlap: false }]);
                });
            }
        }
    }
}
