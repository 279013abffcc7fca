//! Borrowed tensors, at any strides.

use std::fmt;
use std::marker::PhantomData;

use fuselift_ir::{DType, Dense, DenseMut, Element, Literal, Result};

use super::layout::Layout;
use super::memory::Heap;
use super::{Tensor, invalid};

/// A tensor in the caller's memory, to be read.
///
/// Strides count elements, and may be zero or negative. The memory need not be aligned.
#[derive(Clone)]
pub struct View<'a> {
    layout: Layout,
    memory: PhantomData<&'a [u8]>,
}

/// A tensor in the caller's memory, to be written. No two of its elements share an address.
pub struct ViewMut<'a> {
    layout: Layout,
    may_overlap_inputs: bool,
    memory: PhantomData<&'a mut [u8]>,
}

impl<'a> View<'a> {
    /// A row-major tensor that fills `elements`.
    #[inline]
    pub fn new<T: Element>(elements: &'a [T], shape: &[usize]) -> Result<View<'a>> {
        Layout::filling(T::DTYPE, elements.as_ptr().cast_mut().cast(), elements.len(), shape).map(View::over)
    }

    /// A tensor whose element at index `i` is `elements[offset + i[0]*strides[0] + …]`.
    pub fn strided<T: Element>(
        elements: &'a [T],
        shape: &[usize],
        strides: &[isize],
        offset: usize,
    ) -> Result<View<'a>> {
        Layout::within(T::DTYPE, elements.as_ptr().cast_mut().cast(), elements.len(), shape, strides, offset)
            .map(View::over)
    }

    /// As [`strided`](Self::strided), on bytes in the host's order. `offset` counts elements too.
    pub fn from_bytes(
        dtype: DType,
        bytes: &'a [u8],
        shape: &[usize],
        strides: &[isize],
        offset: usize,
    ) -> Result<View<'a>> {
        Layout::within(dtype, bytes.as_ptr().cast_mut(), bytes.len() / dtype.size(), shape, strides, offset)
            .map(View::over)
    }

    /// A tensor whose element at index `i` is `i[0]*strides[0] + …` elements from `first`.
    ///
    /// # Safety
    /// All elements lie in one allocation, are initialised, and can be read for `'a`. Meanwhile
    /// nothing writes them, except a call that has this view as an input, through an output from
    /// [`ViewMut::from_raw_parts`].
    pub unsafe fn from_raw_parts(
        dtype: DType,
        first: *const u8,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<View<'a>> {
        Layout::around(dtype, first.cast_mut(), shape, strides).map(View::over)
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.layout.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// The distance between neighbours along each axis, in elements.
    pub fn strides(&self) -> &[isize] {
        &self.layout.strides
    }

    /// The address of the element whose indices are all 0.
    pub fn as_ptr(&self) -> *const u8 {
        self.layout.first
    }

    /// A row-major copy.
    pub fn to_tensor(&self) -> Result<Tensor> {
        Tensor::copy_of(&self.layout, Heap::PLAIN)
    }

    /// A row-major copy that a graph can hold as a constant.
    pub fn to_literal(&self) -> Result<Literal> {
        let length = self.layout.elements() * self.dtype().size();
        let mut bytes: Vec<u8> = Vec::new();
        bytes.try_reserve_exact(length).map_err(|_| super::memory::exhausted(length))?;
        // SAFETY: the new vector has room for all elements, which the copy initialises.
        unsafe {
            self.layout.copy_to(&Layout::dense(self.dtype(), bytes.as_mut_ptr(), self.shape()));
            bytes.set_len(length);
        }
        Literal::from_bytes(self.dtype(), self.shape(), bytes)
    }

    /// The caller sees to it that the memory can be read for `'a`.
    #[inline]
    pub(crate) fn over(layout: Layout) -> View<'a> {
        View { layout, memory: PhantomData }
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The integer at a row-major position, if there is one and it fits.
    pub(crate) fn integer_at(&self, position: usize) -> Option<i64> {
        let bytes = (position < self.layout.elements() && self.dtype().is_integer()).then(|| self.element(position))?;
        let is_negative = self.dtype().is_signed_integer() && bytes[bytes.len() - 1] >= 0x80;
        let mut wide = [if is_negative { 0xff } else { 0 }; 16];
        wide[..bytes.len()].copy_from_slice(bytes);
        i128::from_le_bytes(wide).try_into().ok()
    }

    fn element(&self, position: usize) -> &[u8] {
        // SAFETY: every element lies in the borrowed memory.
        unsafe { std::slice::from_raw_parts(self.layout.address(position), self.dtype().size()) }
    }
}

impl<'a> From<&'a Literal> for View<'a> {
    fn from(literal: &'a Literal) -> View<'a> {
        View::over(Layout::dense(literal.dtype(), literal.bytes().as_ptr().cast_mut(), literal.shape()))
    }
}

impl<'a> From<Dense<'a>> for View<'a> {
    fn from(dense: Dense<'a>) -> View<'a> {
        View::over(Layout::dense(dense.dtype(), dense.bytes().as_ptr().cast_mut(), dense.shape()))
    }
}

impl<'a> From<&'a mut DenseMut<'_>> for ViewMut<'a> {
    fn from(dense: &'a mut DenseMut) -> ViewMut<'a> {
        ViewMut::over(Layout::dense(dense.dtype(), dense.bytes_mut().as_mut_ptr(), dense.shape()))
    }
}

impl<'a> ViewMut<'a> {
    /// A row-major tensor that fills `elements`.
    #[inline]
    pub fn new<T: Element>(elements: &'a mut [T], shape: &[usize]) -> Result<ViewMut<'a>> {
        Layout::filling(T::DTYPE, elements.as_mut_ptr().cast(), elements.len(), shape).map(ViewMut::over)
    }

    /// A tensor whose element at index `i` is `elements[offset + i[0]*strides[0] + …]`.
    pub fn strided<T: Element>(
        elements: &'a mut [T],
        shape: &[usize],
        strides: &[isize],
        offset: usize,
    ) -> Result<ViewMut<'a>> {
        Layout::within(T::DTYPE, elements.as_mut_ptr().cast(), elements.len(), shape, strides, offset)?
            .writable()
            .map(ViewMut::over)
    }

    /// As [`strided`](Self::strided), on bytes in the host's order. `offset` counts elements too.
    pub fn from_bytes(
        dtype: DType,
        bytes: &'a mut [u8],
        shape: &[usize],
        strides: &[isize],
        offset: usize,
    ) -> Result<ViewMut<'a>> {
        Layout::within(dtype, bytes.as_mut_ptr(), bytes.len() / dtype.size(), shape, strides, offset)?
            .writable()
            .map(ViewMut::over)
    }

    /// A tensor whose element at index `i` is `i[0]*strides[0] + …` elements from `first`. The
    /// elements need not be initialised if it is only used as an output of a call.
    ///
    /// It may overlap the inputs of a call in any way: the result is what copies of those would give.
    ///
    /// # Safety
    /// All elements lie in one allocation, and can be read and written for `'a`. Meanwhile nothing
    /// else uses them, except views from [`View::from_raw_parts`] as inputs of the same call.
    pub unsafe fn from_raw_parts(
        dtype: DType,
        first: *mut u8,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<ViewMut<'a>> {
        let layout = Layout::around(dtype, first, shape, strides)?.writable()?;
        Ok(ViewMut { may_overlap_inputs: true, ..ViewMut::over(layout) })
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.layout.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// Takes the elements of a view with the same dtype and shape.
    pub fn copy_from(&mut self, source: &View) -> Result<()> {
        if (source.dtype(), source.shape()) != (self.dtype(), self.shape()) {
            let (from, to) = (source.layout(), self.layout());
            return Err(invalid(format!(
                "{}{:?} cannot be copied to {}{:?}",
                from.dtype, from.shape, to.dtype, to.shape
            )));
        }
        // SAFETY: the types agree, and outside a call nothing else uses this view's memory.
        unsafe { source.layout.copy_to(&self.layout) };
        Ok(())
    }

    /// The caller sees to it that the memory is this view's alone for `'a`.
    #[inline]
    pub(super) fn over(layout: Layout) -> ViewMut<'a> {
        ViewMut { layout, may_overlap_inputs: false, memory: PhantomData }
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    pub(crate) fn reborrow(&mut self) -> ViewMut<'_> {
        ViewMut { may_overlap_inputs: self.may_overlap_inputs, ..ViewMut::over(self.layout.clone()) }
    }

    pub(super) fn may_overlap_inputs(&self) -> bool {
        self.may_overlap_inputs
    }
}

impl fmt::Debug for View<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("View").field(&self.layout).finish()
    }
}

impl fmt::Debug for ViewMut<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ViewMut").field(&self.layout).finish()
    }
}
