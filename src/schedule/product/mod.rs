//! The loops of a contraction that is a matrix product, in the wide sense that includes convolutions.
//!
//! One operand gives *vectors* along the columns, and the other one *scalar* for each row. A task
//! is a block of rows and columns. It goes through the depth in blocks that fit the caches, and
//! through each of those in tiles of sums that fill the registers. The sums collect in scratch,
//! from where the rest of the kernel, its epilogue, reads them.
//!
//! Each row has an address of its own, so scalars are read where they are, also through the
//! windows of a convolution. Vectors are read from packed weights, or copied to scratch first.

mod axes;
mod operands;
mod tiles;

use fuselift_ir::{DType, Dim};

use super::inline::{Cut, Part, Positions};
use super::tasks::as_one_factor;
use super::{Phase, Range, Scheduler, Statement, tuning};
use crate::indexing::Domain;
use crate::kernel::{Memory, Nest, Place};
use crate::target::CACHE_LINE;
pub use axes::Product;
use tiles::Shape;

/// What one pass of the tiles covers.
struct Block<'a> {
    product: &'a Product,
    shape: Shape,
    /// Of the batch axes, and of the depth axes outside the block.
    positions: Positions,
    rows: Span,
    columns: Span,
    /// The depth axes that lie in the block, wholly but for the first.
    depth: Vec<(usize, Span)>,
    /// How many points of the depth come before the block.
    depth_before: Dim,
    /// The first sum, and the distance from one row's to the next.
    sums: (Place, i64),
}

#[derive(Clone)]
struct Span {
    part: Part,
    room: i64,
}

impl Scheduler<'_> {
    pub(super) fn product(&mut self, product: &Product) -> Phase {
        let (domain, shape) = (&product.nest.domain, self.tile_shape(product));
        let (rows, columns) = (domain.volume(&product.rows), domain.extent(product.column));
        let copies_scalars = !self.reads_scalars_in_place(product);
        let (row_target, column_target) = tuning::product_block(copies_scalars, shape.columns());
        let row_cut = Cut::new(&if shape.rows == 1 { Dim::ONE } else { rows.clone() }, shape.row_unit(), row_target);
        let column_cut = Cut::new(columns, shape.columns(), column_target);

        let mut body = Vec::new();
        let mut extents: Vec<Dim> = product.batch.iter().map(|&axis| domain.extent(axis).clone()).collect();
        extents.extend([row_cut.count.clone(), column_cut.count.clone()]);
        let coordinates = self.coordinates(&extents, &mut body);
        let mut positions = Positions::new(domain);
        product.batch.iter().zip(&coordinates).for_each(|(&axis, position)| positions.set(axis, position.clone()));
        let [rows_span, columns_span] = [(&row_cut, 2), (&column_cut, 1)].map(|(cut, from_end)| Span {
            part: self.part_of(cut, &coordinates[coordinates.len() - from_end], &mut body),
            room: cut.room,
        });
        let pitch = odd_lines(shape.whole_strips(column_cut.room), product.dtype);
        let sums = self.allocate(Memory::Scratch, product.dtype, &((row_cut.room + tiles::ROWS) * pitch).into());
        let mut block = Block {
            product,
            shape,
            positions,
            rows: rows_span,
            columns: columns_span,
            depth: Vec::new(),
            depth_before: Dim::ZERO,
            sums: (sums, pitch),
        };

        let used = self.scratch.used.clone();
        let (around, mut each_block) = self.depth_blocks(&mut block);
        let scalars = self.scalars(&block, copies_scalars, &mut each_block);
        let vectors = self.vectors(&block, &mut each_block);
        each_block.push(self.tiles(&block, &scalars, &vectors));
        body.extend(Statement::nested(&around, each_block));
        self.scratch.release_to(used);
        body.extend(self.epilogue(&block));

        let points: Dim = domain.axes().into_iter().map(|axis| as_one_factor(domain.extent(axis))).product();
        // One row takes as long as several, since it waits for memory.
        let work = (points * if shape.rows == 1 { 4 } else { 1 }).floor_div(&shape.lanes.into());
        Phase { tasks: extents.iter().map(as_one_factor).product(), work: work.minimum(&(1_i64 << 40).into()), body }
    }

    /// The loops around a block of the depth, and the statements that name its part.
    fn depth_blocks(&mut self, block: &mut Block) -> (Vec<Range>, Vec<Statement>) {
        let (domain, mut outside) = (&block.product.nest.domain, block.product.depth.clone());
        let target = tuning::product_depth(block.shape.rows, block.product.dtype);
        let (mut inside, mut names, mut around) = (1, Vec::new(), Vec::new());
        while let Some(axis) = outside.pop() {
            let (extent, unit) = (domain.extent(axis), if inside == 1 { tuning::DEPTH_UNIT } else { 1 });
            let cut = Cut::new(extent, unit, (target / inside / unit).max(1) * unit);
            let number = self.block_counter();
            let part = self.part_of(&cut, &number.clone().into(), &mut names);
            block.depth_before = &part.start * inside;
            block.depth.insert(0, (axis, Span { part, room: cut.room }));
            if cut.count != 1 || extent.as_constant().is_none() {
                around.push(Range::new(number, Dim::ZERO, cut.count));
                break;
            }
            inside *= cut.room;
        }
        let mut stride: Dim = block.depth.iter().map(|(axis, _)| domain.extent(*axis)).product();
        for &axis in outside.iter().rev() {
            let counter = self.block_counter();
            block.positions.set(axis, counter.clone().into());
            block.depth_before = &block.depth_before + &stride * counter.clone();
            stride = stride * domain.extent(axis);
            around.insert(0, Range::new(counter, Dim::ZERO, domain.extent(axis)));
        }
        (around, names)
    }

    fn epilogue(&mut self, block: &Block) -> Vec<Statement> {
        let (product, mut domain, mut positions) = (block.product, Domain::default(), block.positions.clone());
        let [row, column] = [&block.rows, &block.columns].map(|span| domain.add(&span.part.length, false));
        block.set_row(&mut positions, &row);
        positions.set(product.column, &block.columns.part.start + &column);
        let sum = self.exprs.load_copy(product.sum, block.sum_at(&row, &column));
        let mut rewriter = positions.rewriter();
        rewriter.done.insert(product.sum, sum);
        let mut stores: Vec<_> =
            product.nest.stores.iter().map(|store| store.rewritten(&mut self.exprs, &mut rewriter)).collect();
        stores.iter_mut().for_each(|store| store.per_row = false);
        self.inline(Nest { domain, stores })
    }
}

impl Block<'_> {
    /// `row` counts from the block's first.
    fn set_row(&self, positions: &mut Positions, row: &Dim) {
        positions.set_flat(&self.product.nest.domain, &self.product.rows, &self.rows.part.start + row);
    }

    /// Each counter counts from the start of its axis's part.
    fn set_depth(&self, positions: &mut Positions, counters: &[Dim]) {
        for ((axis, span), counter) in self.depth.iter().zip(counters) {
            positions.set(*axis, &span.part.start + counter);
        }
    }

    fn sum_at(&self, row: &Dim, column: &Dim) -> Place {
        self.sums.0.clone().plus(row * self.sums.1 + column)
    }
}

/// Room for a row of at least this many elements. An odd count of cache lines spreads the rows over the cache.
fn odd_lines(elements: i64, dtype: DType) -> i64 {
    let per_line = (CACHE_LINE / dtype.size()) as i64;
    (((elements + per_line - 1) / per_line) | 1) * per_line
}
