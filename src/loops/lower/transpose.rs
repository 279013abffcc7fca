//! Transposes a tile through registers.

use fuselift_ir::Dim;

use super::Lowering;
use super::indices::Point;
use super::shuffles::{joined, transposed};
use crate::indexing::{Linear, as_axis};
use crate::kernel::Place;
use crate::loops::{Builder, Op, Store, Type, WordOp, elementwise};
use crate::schedule::{Range, Transpose};

impl Lowering<'_> {
    pub(super) fn transpose(&mut self, b: &mut Builder, tile: &Transpose) {
        let dtype = self.exprs.dtype(tile.value);
        let (size, block) = (dtype.size(), 16 / dtype.size());
        let ty = Type::Vector(elementwise::memory_lane(dtype), block as u8);
        self.in_steps(b, &tile.along, tile.lanes, |this, b| {
            this.in_steps(b, &tile.across, block, |this, b| {
                let address = |b: &mut Builder, place: &Place, range: &Range, ahead: usize| {
                    let stride = as_axis(&range.counter).and_then(|axis| Linear::of(&place.offset).stride(axis));
                    let offset = &place.offset + stride.unwrap_or(Dim::ZERO) * ahead;
                    this.address_at(b, place.memory, &offset, size, Point::default())
                };
                b.work_for(this.exprs.nodes_of_store(&tile.to, tile.value));
                let mut rows = Vec::new();
                for row in 0..block {
                    let load = |line: usize| {
                        let address = address(b, &tile.from, &tile.along, line);
                        b.pure(ty, Op::Load(address))
                    };
                    let blocks: Vec<_> = (row..tile.lanes).step_by(block).map(load).collect();
                    rows.push(joined(b, &blocks));
                }
                for (column, vector) in transposed(b, rows).into_iter().enumerate() {
                    let address = address(b, &tile.to, &tile.across, column);
                    b.store(Store::Whole, address, vector);
                }
            });
        });
    }

    /// A loop in steps of several points, whose last step moves back to end with the range.
    fn in_steps(&mut self, b: &mut Builder, range: &Range, step: usize, body: impl FnOnce(&mut Self, &mut Builder)) {
        let (start, end) = (self.word(b, &range.start), self.word(b, &range.end));
        let last = b.word_op_with(WordOp::Sub, end, step as i64);
        let ends_on_a_step = (&range.end - &range.start).exact_div(&step.into()).is_some();
        self.repeat(b, (start, end, step as i32), |this, b, counter| {
            let counter = if ends_on_a_step { counter } else { b.word_op(WordOp::Min, counter, last) };
            this.symbols.insert(range.counter.clone(), counter);
            body(this, b);
        });
    }
}
