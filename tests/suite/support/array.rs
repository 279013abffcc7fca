//! Arrays with any strides and alignment, hard against an unmapped page.

use std::ops::Range;

use fuselift::ir::{DType, Literal};
use fuselift::{View, ViewMut};

use super::Outcome;
use super::guarded::Guarded;

/// Fills whatever is not an element.
const FILLER: u8 = 0xa5;

/// How to lay out an array of any size. The default is dense and row-major.
#[derive(Clone, Default, PartialEq)]
pub struct Layout {
    /// The axes, the outermost first.
    pub order: Option<Vec<usize>>,
    /// For each axis: 1 is dense, 2 leaves gaps, -1 runs backwards, 0 repeats one element.
    pub steps: Option<Vec<isize>>,
    pub unaligned: bool,
}

/// Which end of an array touches the unmapped page.
#[derive(Clone, Copy)]
pub enum Edge {
    Start,
    End,
}

pub struct Array {
    dtype: DType,
    shape: Vec<usize>,
    strides: Vec<isize>,
    offset: usize,
    memory: Guarded,
    span: Range<usize>,
}

impl Array {
    /// An array of filler.
    pub fn blank(dtype: DType, shape: &[usize], layout: &Layout, edge: Edge) -> Array {
        let (mut strides, mut inner, mut offset, mut last) = (vec![0; shape.len()], 1, 0, 0);
        for axis in layout.order.clone().unwrap_or((0..shape.len()).collect()).into_iter().rev() {
            let step = layout.steps.as_ref().map_or(1, |steps| steps[axis]);
            strides[axis] = step * inner as isize;
            let reach = shape[axis].saturating_sub(1) * strides[axis].unsigned_abs();
            offset += if step < 0 { reach } else { 0 };
            last += reach;
            inner *= (shape[axis] * step.unsigned_abs()).max(1);
        }
        let (offset, bytes) = if shape.contains(&0) { (0, 0) } else { (offset, (last + 1) * dtype.size()) };
        let mut memory = Guarded::with_at_least(bytes + 1);
        memory.fill(FILLER);
        let start = match edge {
            Edge::Start => usize::from(layout.unaligned),
            Edge::End => memory.len() - bytes - usize::from(layout.unaligned),
        };
        Array { dtype, shape: shape.to_vec(), strides, offset, memory, span: start..start + bytes }
    }

    /// Along a step of 0, the last element wins.
    pub fn holding(literal: &Literal, layout: &Layout, edge: Edge) -> Array {
        let mut array = Array::blank(literal.dtype(), literal.shape(), layout, edge);
        let mut rest = literal.bytes();
        for run in array.runs() {
            let taken = rest.split_off(..run.len()).unwrap();
            array.memory[run].copy_from_slice(taken);
        }
        array
    }

    pub fn view(&self) -> Outcome<View<'_>> {
        Ok(View::from_bytes(self.dtype, &self.memory[self.span.clone()], &self.shape, &self.strides, self.offset)?)
    }

    pub fn view_mut(&mut self) -> Outcome<ViewMut<'_>> {
        let bytes = &mut self.memory[self.span.clone()];
        Ok(ViewMut::from_bytes(self.dtype, bytes, &self.shape, &self.strides, self.offset)?)
    }

    /// The position of its first element, and all bytes from its lowest element to its highest.
    #[cfg(feature = "object")]
    pub fn span_mut(&mut self) -> (usize, &mut [u8]) {
        (self.offset, &mut self.memory[self.span.clone()])
    }

    /// Its elements, or an error if anything between or around them was written.
    pub fn into_literal(mut self) -> Outcome<Literal> {
        let (runs, mut bytes) = (self.runs(), Vec::new());
        runs.iter().for_each(|run| bytes.extend_from_slice(&self.memory[run.clone()]));
        runs.into_iter().for_each(|run| self.memory[run].fill(FILLER));
        if *self.memory != *vec![FILLER; self.memory.len()] {
            return Err("bytes that are no element of an output were written".into());
        }
        Ok(Literal::from_bytes(self.dtype, &self.shape, bytes)?)
    }

    /// The bytes of the elements in row-major order, in as few pieces as a dense tail allows.
    fn runs(&self) -> Vec<Range<usize>> {
        let (mut outer, mut length) = (self.shape.len(), 1);
        while outer > 0 && self.strides[outer - 1] == length as isize {
            outer -= 1;
            length *= self.shape[outer];
        }
        let mut starts = if self.span.is_empty() { Vec::new() } else { vec![self.offset as isize] };
        for (&size, &stride) in self.shape[..outer].iter().zip(&self.strides) {
            starts = starts.into_iter().flat_map(|start| (0..size as isize).map(move |k| start + k * stride)).collect();
        }
        let byte = |element: usize| self.span.start + element * self.dtype.size();
        starts.into_iter().map(|start| byte(start as usize)..byte(start as usize + length)).collect()
    }
}
