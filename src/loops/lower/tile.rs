//! The register tiles of a product.

use fuselift_ir::{BinaryOp, DType};

use super::access::displaced;
use super::indices::Point;
use super::{Lowering, OpenFold};
use crate::kernel::Place;
use crate::loops::{Address, Builder, Op, Store, Type, Value, elementwise};
use crate::schedule::{Multiply, Tile};

impl Lowering<'_> {
    pub(super) fn tile(&mut self, b: &mut Builder, tile: &Tile) {
        let Tile { result, lanes, vectors, .. } = *tile;
        let (dtype, nodes) = (self.exprs.dtype(result), self.exprs.nodes_of(result));
        b.work_for(nodes);
        let nothing = super::fold::nothing(b, BinaryOp::Add, dtype, lanes);
        b.work_for(&[]);
        self.fold = OpenFold::of_tile(result, vec![nothing; tile.sums.len() * vectors]);
        self.block(b, &tile.body);
        let mut sums = std::mem::take(&mut self.fold).partials;

        b.work_for(nodes);
        let mut addresses = Vec::new();
        for Place { memory, offset } in &tile.sums {
            let first = self.address_at(b, *memory, offset, dtype.size(), Point::default());
            addresses.extend((0..vectors).map(|vector| displaced(b, first, (vector * lanes * dtype.size()) as i64)));
        }
        if tile.terms_before != 0 {
            let continues = self.word(b, &tile.terms_before);
            sums = b.branch(continues, false, &sums, |b| {
                let joined = |(&sum, &address): (&Value, &Address)| {
                    let before = b.pinned(b.ty(sum), Op::Load(address));
                    elementwise::binary(b, BinaryOp::Add, dtype, sum, before)
                };
                sums.iter().zip(&addresses).map(joined).collect()
            });
        }
        sums.into_iter().zip(addresses).for_each(|(sum, address)| b.store(Store::Whole, address, sum));
    }

    pub(super) fn multiply(&mut self, b: &mut Builder, multiply: &Multiply) {
        let (dtype, ty) = (self.exprs.dtype(self.fold.result()), b.ty(self.fold.partials[0]));
        b.work_for(self.exprs.nodes_of(self.fold.result()));
        for place in &multiply.prefetches {
            let address = self.address_in_step(b, place, multiply.stored_as, 0);
            b.prefetch(address);
        }
        for copy in 0..self.copies() {
            let mut vectors = Vec::new();
            for place in &multiply.vectors {
                let address = self.address_in_step(b, place, multiply.stored_as, copy);
                let raw = b.pinned(ty.with_lane(elementwise::memory_lane(multiply.stored_as)), Op::Load(address));
                vectors.push(elementwise::from_memory(b, multiply.stored_as, raw));
            }
            for (row, place) in multiply.scalars.iter().enumerate() {
                let address = self.address_in_step(b, place, dtype, copy);
                let scalar = b.pinned(ty, Op::LoadSplat(address));
                for (sum, &vector) in self.fold.partials[row * vectors.len()..].iter_mut().zip(&vectors) {
                    *sum = match multiply.has_pairs {
                        true => b.pure(ty, Op::DotPairs(scalar, vector, *sum)),
                        false => plus_product(b, dtype, scalar, vector, *sum),
                    };
                }
            }
        }
    }

    fn address_in_step(&self, b: &mut Builder, place: &Place, dtype: DType, copy: usize) -> Address {
        let stepping = self.stepping(&place.offset).expect("the scheduler copies what does not step evenly");
        self.address_along(b, place.memory, &stepping, dtype.size(), copy, 0)
    }
}

/// With one rounding, where the target can.
pub(super) fn plus_product(b: &mut Builder, dtype: DType, x: Value, y: Value, sum: Value) -> Value {
    if matches!(b.ty(sum), Type::Vector(lane, _) if lane.is_float()) {
        return elementwise::multiply_add(b, x, y, sum);
    }
    let product = elementwise::binary(b, BinaryOp::Mul, dtype, x, y);
    elementwise::binary(b, BinaryOp::Add, dtype, sum, product)
}
