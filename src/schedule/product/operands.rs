//! Where the tiles of a block find their factors, and the nests that copy those to scratch.

use fuselift_ir::{BinaryOp, DType, Dim};

use super::axes::panels;
use super::{Block, Product, odd_lines};
use crate::indexing::{Domain, Linear};
use crate::kernel::{Expr, ExprId, Expressions, Memory, Nest, Place, Store};
use crate::layout::PANEL;
use crate::schedule::{Scheduler, Statement, tuning};

pub(super) enum Scalars {
    InPlace(Place),
    /// The first one, and the distances between rows and between steps of the depth.
    Copied(Place, [i64; 2]),
}

pub(super) enum Vectors {
    Panels(Place, DType),
    /// The first one, and the distance between steps of the depth.
    Copied(Place, i64),
}

impl Scheduler<'_> {
    pub(super) fn reads_scalars_in_place(&self, product: &Product) -> bool {
        let (expr, innermost) = (self.exprs.get(product.scalars), product.depth[product.depth.len() - 1]);
        let Expr::Load { place, .. } = expr else { return false };
        let is_near = |stride: Dim| self.facts.small(&stride, tuning::SMALL).is_some();
        let Some(stride) = Linear::of(&place.offset).stride(innermost) else { return false };
        expr.operands().is_empty()
            && !self.has_pairs(product)
            && (is_near(stride) || !self.is_dense_along_rows(product))
    }

    /// Whether the scalars come from memory that is dense from row to row.
    fn is_dense_along_rows(&self, product: &Product) -> bool {
        let Some(&row) = product.rows.last() else { return false };
        let read = self.exprs.reachable([product.scalars], |_| false);
        let mut offsets = read.into_iter().filter_map(|id| match self.exprs.get(id) {
            Expr::Load { place, .. } => Some(Linear::of(&place.offset)),
            _ => None,
        });
        let moves = |offset: &Linear, axis| offset.stride(axis).is_none_or(|stride| stride != 0);
        let main = offsets.find(|offset| moves(offset, row) && product.depth.iter().any(|&axis| moves(offset, axis)));
        product.depth.len() == 1 && main.is_some_and(|offset| offset.stride(row).is_some_and(|stride| stride == 1))
    }

    /// Whether both factors fit 16 bits, so that one instruction takes two steps of the depth.
    pub(super) fn has_pairs(&self, product: &Product) -> bool {
        let innermost = product.nest.domain.extent(product.depth[product.depth.len() - 1]);
        let is_short = |factor| magnitude(&self.exprs, factor).is_some_and(|largest| largest <= i16::MAX.into());
        product.dtype == DType::I32
            && is_short(product.scalars)
            && is_short(product.vectors)
            && self.facts.at_least(innermost, 2)
    }

    pub(super) fn scalars(&mut self, block: &Block, copies: bool, statements: &mut Vec<Statement>) -> Scalars {
        let (product, has_pairs) = (block.product, block.shape.has_pairs);
        if let (Expr::Load { place, .. }, false) = (self.exprs.get(product.scalars), copies) {
            return Scalars::InPlace(place.clone());
        }
        let (steps, dtype) = (block.step_rooms().iter().product::<i64>(), product.dtype);
        let (room, distances) = match self.is_dense_along_rows(product) && !has_pairs {
            true => (steps * odd_lines(block.rows.room, dtype), [1, odd_lines(block.rows.room, dtype)]),
            false => (block.rows.room * odd_lines(steps, dtype), [odd_lines(steps, dtype), 1]),
        };
        let first = self.allocate(Memory::Scratch, dtype, &room.into());

        let (mut domain, mut positions) = (Domain::default(), block.positions.clone());
        let row = domain.add(&block.rows.part.length, false);
        let mut counters: Vec<Dim> = block.depth.iter().map(|(_, span)| domain.add(&span.part.length, false)).collect();
        block.set_row(&mut positions, &row);
        block.set_depth(&mut positions, &counters);
        let mut value = positions.rewriter().expr(&mut self.exprs, product.scalars);
        // The two halves of a pair are neighbours in memory.
        let in_pairs = if has_pairs {
            std::mem::replace(counters.last_mut().expect("it has a depth"), Dim::ZERO)
        } else {
            Dim::ZERO
        };
        let mut place = first.clone().plus(row * distances[0] + block.step(&counters) * distances[1]);
        if has_pairs {
            place.offset = place.offset * 2 + in_pairs;
            value = self.exprs.in_place_of(product.sum, |exprs| exprs.push(Expr::Cast(value), DType::I16));
        }
        statements.extend(self.inline(Nest { domain, stores: vec![Store { place, value, per_row: false }] }));
        Scalars::Copied(first, distances)
    }

    pub(super) fn vectors(&mut self, block: &Block, statements: &mut Vec<Statement>) -> Vectors {
        let (product, has_pairs) = (block.product, block.shape.has_pairs);
        if let Some((place, dtype)) = panels(&self.exprs, product.vectors) {
            return Vectors::Panels(place, dtype);
        }
        let pitch = odd_lines(block.shape.whole_strips(block.columns.room), product.dtype);
        let first =
            self.allocate(Memory::Scratch, product.dtype, &(block.step_rooms().iter().product::<i64>() * pitch).into());
        let length = &block.depth[block.depth.len() - 1].1.part.length;
        if !has_pairs {
            statements.extend(self.copy_vectors(block, (&first, pitch), (&Dim::ZERO, length), 1));
            return Vectors::Copied(first, pitch);
        }
        let (pairs, left_over) = (length.floor_div(&2.into()), length.modulo(&2.into()));
        statements.extend(self.copy_vectors(block, (&first, pitch), (&Dim::ZERO, &pairs), 2));
        if left_over != 0 {
            let pairs = self.fixed(pairs, statements);
            let body = self.copy_vectors(block, (&first, pitch), (&pairs, &Dim::ONE), 1);
            statements.push(Statement::When { condition: left_over, body });
        }
        Vectors::Copied(first, pitch)
    }

    /// Copies `count` steps of the innermost depth axis from `start` on, each with `halves` of its points.
    fn copy_vectors(
        &mut self,
        block: &Block,
        (first, pitch): (&Place, i64),
        (start, count): (&Dim, &Dim),
        halves: i64,
    ) -> Vec<Statement> {
        let (mut domain, outer) = (Domain::default(), &block.depth[..block.depth.len() - 1]);
        let mut steps: Vec<Dim> = outer.iter().map(|(_, span)| domain.add(&span.part.length, false)).collect();
        steps.push(start + domain.add(count, false));
        let column = domain.add(&block.columns.part.length, false);
        let mut parts = Vec::new();
        for half in 0..halves {
            let (mut positions, mut counters) = (block.positions.clone(), steps.clone());
            counters[outer.len()] = &steps[outer.len()] * block.shape.points_in_a_step() + half;
            block.set_depth(&mut positions, &counters);
            positions.set(block.product.column, &block.columns.part.start + &column);
            parts.push(positions.rewriter().expr(&mut self.exprs, block.product.vectors));
        }
        let value = match block.shape.has_pairs {
            true => self.exprs.in_place_of(block.product.sum, |exprs| paired(exprs, &parts)),
            false => parts[0],
        };
        let place = first.clone().plus(block.step(&steps) * pitch + column);
        self.inline(Nest { domain, stores: vec![Store { place, value, per_row: false }] })
    }
}

impl Block<'_> {
    /// `steps` has a counter for each depth axis, and `row` counts from the block's first.
    pub(super) fn scalar_at(&self, scalars: &Scalars, row: &Dim, steps: &[Dim]) -> Place {
        match scalars {
            Scalars::Copied(first, [to_row, to_step]) => {
                first.clone().plus(row * *to_row + self.step(steps) * *to_step)
            }
            Scalars::InPlace(place) => {
                let mut positions = self.positions.clone();
                self.set_row(&mut positions, row);
                self.set_depth(&mut positions, steps);
                Place { memory: place.memory, offset: positions.apply(&place.offset) }
            }
        }
    }

    /// The place of the vector at this column of all, and at this point of the whole depth.
    pub(super) fn in_panels(&self, panels: &Place, column: &Dim, depth: &Dim) -> Place {
        let (Memory::Panels(argument), product) = (panels.memory, self.product) else {
            unreachable!("it lies in panels")
        };
        let panel = column.floor_div(&PANEL.into());
        let mut positions = self.positions.clone();
        product.depth.iter().for_each(|&axis| positions.set(axis, Dim::ZERO));
        positions.set(product.column, &panel * PANEL);
        let start = positions.apply(&panels.offset);
        Place { memory: Memory::Tensor(argument), offset: start + (depth - panel) * PANEL + column }
    }

    /// For each depth axis, the most steps that a block has along it.
    fn step_rooms(&self) -> Vec<i64> {
        let mut rooms: Vec<i64> = self.depth.iter().map(|(_, span)| span.room).collect();
        let points = self.shape.points_in_a_step();
        rooms.last_mut().into_iter().for_each(|room| *room = (*room + points - 1) / points);
        rooms
    }

    /// The row-major number of a step in the block.
    pub(super) fn step(&self, counters: &[Dim]) -> Dim {
        counters.iter().zip(self.step_rooms()).fold(Dim::ZERO, |outer, (counter, room)| outer * room + counter)
    }
}

/// One or two i32 values as the halves of one. A missing half is 0, so its partner may be anything.
fn paired(exprs: &mut Expressions, halves: &[ExprId]) -> ExprId {
    let [mask, bits] = [0xffff, 16].map(|number| exprs.push(Expr::Scalar(number), DType::I32));
    let low = exprs.binary(BinaryOp::And, halves[0], mask);
    halves.get(1).map_or(low, |&high| {
        let high = exprs.binary(BinaryOp::ShiftLeft, high, bits);
        exprs.binary(BinaryOp::Or, low, high)
    })
}

/// A bound on the size of an i32 that is made from bytes.
fn magnitude(exprs: &Expressions, id: ExprId) -> Option<i64> {
    match *exprs.get(id) {
        Expr::Scalar(bits) => Some(i64::from(bits as i32).abs()),
        Expr::Cast(from) if exprs.dtype(from).size() == 1 => Some(255),
        Expr::Binary(BinaryOp::Add | BinaryOp::Sub, a, b) if !matches!(exprs.get(b), Expr::Binary(..)) => {
            Some(magnitude(exprs, a)? + magnitude(exprs, b)?)
        }
        _ => None,
    }
}
