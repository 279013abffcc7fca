//! The tiles of one block. They go down a strip of columns, whose vectors stay in the nearest
//! cache, while the next strip's weights are fetched.

use fuselift_ir::Dim;

use super::operands::{Scalars, Vectors};
use super::{Block, Product};
use crate::layout::PANEL;
use crate::schedule::tasks::is_last;
use crate::schedule::{Multiply, Range, Scheduler, Statement, Sweep, Tile, Width};

/// Six rows of two vectors fill 16 registers, and six of four fill 32.
pub(super) const ROWS: i64 = 6;
/// With two tiles of this height at most, the tiles overrun any number of rows by one at most.
/// A lower one would be no faster: it would wait for its own results.
const FEWER_ROWS: i64 = 4;
/// How many steps of the depth one pass of the innermost loop takes.
const UNROLL: i64 = 4;

#[derive(Clone, Copy)]
pub(super) struct Shape {
    /// Of the highest tile: [`ROWS`] or [`FEWER_ROWS`], or 1 for a product of a vector and a matrix.
    pub rows: i64,
    pub lanes: usize,
    vectors: usize,
    pub has_pairs: bool,
}

impl Shape {
    /// The width of a strip.
    pub fn columns(self) -> i64 {
        (self.lanes * self.vectors) as i64
    }

    /// What the rows of a block should be a multiple of.
    pub fn row_unit(self) -> i64 {
        if self.rows == 1 { ROWS } else { self.rows }
    }

    pub fn whole_strips(self, columns: i64) -> i64 {
        (columns + self.columns() - 1) / self.columns() * self.columns()
    }

    pub fn points_in_a_step(self) -> i64 {
        if self.has_pairs { 2 } else { 1 }
    }
}

/// One strip of a block.
struct Strip {
    /// Its first column, from the block's first.
    column: Dim,
    /// The column and the point of the depth where the next strip starts.
    next: [Dim; 2],
}

impl Scheduler<'_> {
    pub(super) fn tile_shape(&self, product: &Product) -> Shape {
        let domain = &product.nest.domain;
        let lanes = (self.capabilities.vector_bytes / product.dtype.size()).min(self.max_lanes);
        // Where all loads of a step come first, the registers must hold them beside the sums.
        let (highest, widest) = if self.capabilities.keeps_order { (ROWS, 8) } else { (FEWER_ROWS, 4) };
        let rows = if self.facts.at_most(&domain.volume(&product.rows), 1) { 1 } else { highest };
        let most = if rows == 1 { widest.min(4 * PANEL / lanes) } else { self.capabilities.vector_registers / 8 };
        let vectors = match domain.extent(product.column).as_constant() {
            // As few strips as can be, and those no wider than they must be.
            Some(columns) => {
                let needed = (columns as usize).div_ceil(lanes);
                needed.div_ceil(needed.div_ceil(most))
            }
            None => most,
        };
        Shape { rows, lanes, vectors, has_pairs: self.has_pairs(product) }
    }

    pub(super) fn tiles(&mut self, block: &Block, scalars: &Scalars, vectors: &Vectors) -> Statement {
        let (number, mut body) = (self.block_counter(), Vec::new());
        let strips = block.columns.part.length.ceil_div(&block.shape.columns().into());
        let strip = self.strip(block, &number.clone().into(), &strips, &mut body);
        let (length, mut first) = (&block.rows.part.length, Dim::ZERO);
        let counts = if block.shape.rows == 1 {
            vec![(1, Dim::ONE)]
        } else if block.shape.rows == FEWER_ROWS {
            vec![(FEWER_ROWS, self.fixed(length.ceil_div(&FEWER_ROWS.into()), &mut body))]
        } else {
            let pairs = self.fixed(length.ceil_div(&2.into()), &mut body);
            let low = self.fixed((-&pairs).modulo(&3.into()).minimum(&pairs), &mut body);
            let high = self.fixed((&pairs - &low * 2).floor_div(&3.into()).maximum(&Dim::ZERO), &mut body);
            vec![(ROWS, high), (FEWER_ROWS, low)]
        };
        let overruns = counts.iter().map(|(height, count)| count * *height).sum::<Dim>() != *length;
        let (mut tiles_before, last) = (Dim::ZERO, counts.iter().rposition(|(_, count)| *count != 0));
        for (position, (height, count)) in counts.into_iter().enumerate().filter(|(_, (_, count))| *count != 0) {
            let (counter, mut each_tile) = (self.block_counter(), Vec::new());
            let top = &first + Dim::from(counter.clone()) * height;
            let is_final = overruns && (Some(position) == last || length.as_constant().is_none());
            let rows: Vec<Dim> = (0..height)
                .map(|row| match is_final && (row == height - 1 || row > 0 && height == FEWER_ROWS) {
                    true => self.fixed((&top + row).minimum(&(length - 1)), &mut each_tile),
                    false => &top + row,
                })
                .collect();
            let place = (&top, &(&tiles_before + counter.clone()));
            each_tile.push(self.tile_at(block, (scalars, vectors), &strip, &rows, place));
            body.push(Statement::Loop { range: Range::new(counter, Dim::ZERO, count.clone()), body: each_tile });
            (first, tiles_before) = (first + &count * height, tiles_before + count);
        }
        Statement::Loop { range: Range::new(number, Dim::ZERO, strips), body }
    }

    /// After the last strip comes the next block of the depth, and after the last of those the next task.
    fn strip(&mut self, block: &Block, number: &Dim, count: &Dim, statements: &mut Vec<Statement>) -> Strip {
        let (width, columns) = (block.shape.columns(), &block.columns.part);
        let whole_depth = block.product.nest.domain.volume(&block.product.depth);
        let depth: Dim = block.depth.iter().map(|(_, span)| &span.part.length).product();
        let is_last_strip = self.fixed(is_last(number, count), statements);
        let ends_task = self.fixed(is_last(&(&block.depth_before + &depth - 1), &whole_depth), statements);
        let back = (number + 1) * width - &ends_task * &columns.length;
        let next_column = &columns.start + (number + 1) * width - &is_last_strip * back;
        let next_depth = &block.depth_before + is_last_strip * (depth - ends_task * whole_depth);
        Strip { column: number * width, next: [next_column, next_depth].map(|index| self.fixed(index, statements)) }
    }

    /// `rows` are read; the sums go to the rows from `top` on. `number` counts the tiles of the strip.
    fn tile_at(
        &mut self,
        block: &Block,
        (scalars, vectors): (&Scalars, &Vectors),
        strip: &Strip,
        rows: &[Dim],
        (top, number): (&Dim, &Dim),
    ) -> Statement {
        let Shape { lanes, has_pairs, .. } = block.shape;
        let mut ranges: Vec<Range> =
            block.depth.iter().map(|(_, span)| Range::new(self.counter(), Dim::ZERO, &span.part.length)).collect();
        let steps: Vec<Dim> = ranges.iter().map(|range| range.counter.clone().into()).collect();
        let columns = (0..block.shape.vectors).map(|vector| &strip.column + vector * lanes);
        let (places, stored_as, prefetches) = match vectors {
            Vectors::Copied(first, pitch) => {
                let places = columns.map(|column| first.clone().plus(block.step(&steps) * *pitch + column));
                (places.collect(), block.product.dtype, Vec::new())
            }
            Vectors::Panels(panels, dtype) => {
                let padded = block.product.nest.domain.extent(block.product.column).ceil_div(&PANEL.into()) * PANEL;
                let is_whole = padded.exact_div(&block.shape.columns().into()).is_some();
                let at = |column: Dim| {
                    let column = &block.columns.part.start + column;
                    let column = if is_whole { column } else { column.minimum(&(&padded - lanes)) };
                    block.in_panels(panels, &column, &(&block.depth_before + block.step(&steps)))
                };
                // A strip within one panel needs only one address.
                let places = match PANEL as i64 % block.shape.columns() {
                    0 => columns.map(|column| at(strip.column.clone()).plus(column - &strip.column)).collect(),
                    _ => columns.map(at).collect(),
                };
                // Each of the first tiles asks for a part of the next strip, a line at each pass of its loop.
                let length: Dim = block.depth.iter().map(|(_, span)| &span.part.length).product();
                let ahead =
                    (number.minimum(&(UNROLL - 1).into()) * length + block.step(&steps)) * (PANEL as i64 / UNROLL);
                let next =
                    |column| block.in_panels(panels, &(&strip.next[0] + column), &strip.next[1]).plus(ahead.clone());
                let fetched = (0..block.shape.columns()).step_by(PANEL).filter(|_| block.shape.rows > 1);
                (places, *dtype, fetched.map(next).collect())
            }
        };
        let scalars = rows.iter().map(|row| block.scalar_at(scalars, row, &steps)).collect();
        let multiply = Multiply { scalars, vectors: places, stored_as, has_pairs, prefetches };

        let mut range = ranges.pop().expect("a product has a depth");
        range.end = range.end.ceil_div(&block.shape.points_in_a_step().into());
        let width = Width { lanes: 1, unroll: if self.capabilities.keeps_order { UNROLL as usize } else { 1 } };
        let sweep = Sweep { range, slot: self.counter(), width, body: vec![Statement::Multiply(multiply)] };
        Statement::Tile(Tile {
            result: block.product.sum,
            lanes,
            vectors: block.shape.vectors,
            sums: (0..rows.len()).map(|row| block.sum_at(&(top + row), &strip.column)).collect(),
            terms_before: block.depth_before.clone(),
            body: Statement::nested(&ranges, vec![Statement::Sweep(sweep)]),
        })
    }
}
