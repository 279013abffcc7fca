//! Copies a constant into its packed order.

use std::ops::Range;

use fuselift_ir::{DType, Graph, Literal, Op, Result};

use super::weights::{Axis, PANEL, Packing};
use crate::runtime::memory::lasting_bytes;

/// So many rows of the source are read side by side.
const ROWS_AT_A_TIME: usize = 32;
/// The source is released in parts of this size, so that a mapped file and its copy are never both resident.
const RELEASED_BYTES: usize = 4 << 20;

impl Packing {
    /// The packed constant, as a vector. If it is deferred, the packing waits until it is loaded.
    pub fn literal(&self, graph: &Graph, is_deferred: bool) -> Result<Literal> {
        let Op::Constant(position) = *graph.op(self.constant) else { unreachable!("only constants are packed") };
        let source = graph.constant(position);
        let steps = |axes: &[Axis]| Vec::from_iter(axes.iter().map(|axis| (axis.size, axis.stride)));
        let recipe = (self.has_panels, self.first, steps(&self.batch), steps(&self.depth), steps(&[self.column]));
        let packed = match is_deferred {
            false => source.derive(&format!("packed {recipe:?}"), || self.pack(source)),
            true => source.derive(&format!("deferred {recipe:?}"), || {
                let (packing, own) = (self.clone(), source.clone());
                Literal::deferred(source.dtype(), &[self.elements()], move || packing.pack(&own))
            }),
        };
        // Anyone can derive a form under this recipe, and kernels rely on its length.
        packed?.reinterpret(source.dtype(), &[self.elements()])
    }

    fn pack(&self, source: &Literal) -> Result<Literal> {
        let (source, dtype, elements) = (&source.loaded()?, source.dtype(), self.elements());
        let packed = lasting_bytes(elements.saturating_mul(dtype.size()), |packed| match dtype.size() {
            1 => self.copy::<1>(source, packed),
            2 => self.copy::<2>(source, packed),
            4 => self.copy::<4>(source, packed),
            _ => self.copy::<8>(source, packed),
        })?;
        packed.reinterpret(dtype, &[elements])
    }

    pub fn elements(&self) -> usize {
        self.batch.iter().chain(&self.depth).map(|axis| axis.size).product::<usize>() * self.padded_columns()
    }

    /// `packed` starts as zeros.
    fn copy<const SIZE: usize>(&self, source: &Literal, packed: &mut [u8]) {
        let (elements, rows) = (source.bytes().as_chunks::<SIZE>().0, offsets(0, &self.depth));
        let Axis { size: columns, stride, .. } = self.column;
        let width = if self.has_panels { PANEL } else { columns };
        // Following the source's order keeps its reads in few streams, and lets its parts go early.
        let (row_step, column_step) = if stride == 1 { (ROWS_AT_A_TIME, columns) } else { (rows.len(), PANEL) };
        let mut read = Released { source, bytes: None };
        let matrices = packed.as_chunks_mut::<SIZE>().0.chunks_mut(rows.len() * self.padded_columns());
        for (matrix, first) in matrices.zip(offsets(self.first, &self.batch)) {
            for (row_range, column_range) in parts(0..rows.len(), row_step)
                .flat_map(|rows| parts(0..columns, column_step).map(move |columns| (rows.clone(), columns)))
            {
                let at = |row: usize, column: usize| (first + rows[row] + column as i64 * stride) as usize;
                for panel in parts(column_range.clone(), PANEL) {
                    let start = panel.start / width * width * rows.len() + panel.start % width;
                    let (to, first) =
                        (&mut matrix[start + row_range.start * width..], first + panel.start as i64 * stride);
                    copy_panel(to, width, panel.len(), elements, (first, &rows[row_range.clone()], stride));
                }
                read.note(
                    at(row_range.start, column_range.start) * SIZE,
                    at(row_range.end - 1, column_range.end - 1) * SIZE,
                );
            }
        }
    }
}

/// Copies `lanes` elements, `stride` apart, from each of the rows, to rows that are `width` apart.
fn copy_panel<T: Copy>(
    to: &mut [T],
    width: usize,
    lanes: usize,
    source: &[T],
    (first, rows, stride): (i64, &[i64], i64),
) {
    let at = |row: i64, lane: usize| (first + row + lane as i64 * stride) as usize;
    let lines = to.chunks_mut(width).zip(rows);
    if lanes < PANEL {
        return lines.for_each(|(to, &row)| (0..lanes).for_each(|lane| to[lane] = source[at(row, lane)]));
    }
    if stride == 1 {
        return lines.for_each(|(to, &row)| to[..PANEL].copy_from_slice(&source[at(row, 0)..][..PANEL]));
    }
    // With slices of one length, a row needs one check of its bounds, not one for each lane.
    let (lowest, highest) = rows.iter().fold((i64::MAX, i64::MIN), |(low, high), &row| (low.min(row), high.max(row)));
    let length = (highest - lowest + 1) as usize;
    let columns: [&[T]; PANEL] = std::array::from_fn(|lane| &source[at(lowest, lane)..][..length]);
    for (to, &row) in lines {
        let position = (row - lowest) as usize;
        to[..PANEL].iter_mut().zip(&columns).for_each(|(to, column)| *to = column[..length][position]);
    }
}

/// The offset of each point of the axes, in row-major order.
fn offsets(first: i64, axes: &[Axis]) -> Vec<i64> {
    axes.iter().fold(vec![first], |outer, axis| {
        outer.iter().flat_map(|outer| (0..axis.size as i64).map(move |point| outer + point * axis.stride)).collect()
    })
}

fn parts(range: Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(step).map(move |start| start..range.end.min(start + step))
}

/// The bytes of a source that have been read and not yet released.
struct Released<'a> {
    source: &'a Literal,
    bytes: Option<Range<usize>>,
}

impl Released<'_> {
    /// A part that does not follow on the last one is out of order, and may be read again.
    fn note(&mut self, first: usize, last: usize) {
        let bytes = match self.bytes.take() {
            Some(earlier) if earlier.end > first => return self.bytes = Some(earlier.start..usize::MAX),
            earlier => earlier.map_or(first, |earlier| earlier.start)..last,
        };
        if bytes.len() >= RELEASED_BYTES
            && let Ok(part) = self.source.part(DType::U8, &[bytes.len()], bytes.clone())
        {
            part.release();
            return self.bytes = Some(last..last);
        }
        self.bytes = Some(bytes);
    }
}
