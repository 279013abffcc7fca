//! Borrowed tensors, at any strides.

use std::fmt;
use std::marker::PhantomData;

use fuselift_ir::{DType, Element, Error, ErrorKind, Literal, MAX_RANK, Result};
use smallvec::SmallVec;

use super::invalid;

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
    memory: PhantomData<&'a mut [u8]>,
}

/// Where a tensor's elements are. All of them lie in one allocation.
#[derive(Clone)]
pub struct Layout {
    pub dtype: DType,
    /// The element whose indices are all 0.
    pub first: *mut u8,
    pub shape: SmallVec<[usize; 6]>,
    /// A stride that is never used has its row-major value, so that it picks no variant of its own.
    pub strides: SmallVec<[isize; 6]>,
}

// SAFETY: a layout is only a description; the types that hold one say who may use its memory.
unsafe impl Send for Layout {}
// SAFETY: as above.
unsafe impl Sync for Layout {}

impl<'a> View<'a> {
    /// A row-major tensor that fills `elements`.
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

    /// A row-major copy.
    pub fn to_literal(&self) -> Result<Literal> {
        let (size, count) = (self.dtype().size(), self.layout.elements());
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(count * size).map_err(|_| super::memory::exhausted(count * size))?;
        (0..count).for_each(|position| bytes.extend_from_slice(self.element(position)));
        Literal::from_bytes(self.dtype(), self.shape(), bytes)
    }

    /// The caller sees to it that the memory can be read for `'a`.
    pub(super) fn over(layout: Layout) -> View<'a> {
        View { layout, memory: PhantomData }
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The integer at a row-major position, if there is one and it fits.
    pub(super) fn integer_at(&self, position: usize) -> Option<i64> {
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

impl<'a> ViewMut<'a> {
    /// A row-major tensor that fills `elements`.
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
        Layout::within(T::DTYPE, elements.as_mut_ptr().cast(), elements.len(), shape, strides, offset)?.writable()
    }

    /// As [`strided`](Self::strided), on bytes in the host's order. `offset` counts elements too.
    pub fn from_bytes(
        dtype: DType,
        bytes: &'a mut [u8],
        shape: &[usize],
        strides: &[isize],
        offset: usize,
    ) -> Result<ViewMut<'a>> {
        Layout::within(dtype, bytes.as_mut_ptr(), bytes.len() / dtype.size(), shape, strides, offset)?.writable()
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
        Layout::around(dtype, first, shape, strides)?.writable()
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.layout.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// The caller sees to it that the memory is this view's alone for `'a`.
    pub(super) fn over(layout: Layout) -> ViewMut<'a> {
        ViewMut { layout, memory: PhantomData }
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Takes the elements of a literal with the same dtype and shape.
    pub(crate) fn copy_from(&mut self, literal: &Literal) {
        let (dtype, count) = (self.dtype(), self.layout.elements());
        for (position, bytes) in literal.bytes().chunks_exact(dtype.size()).take(count).enumerate() {
            let truth = [u8::from(bytes[0] != 0)];
            let bytes = if dtype == DType::Bool { &truth } else { bytes };
            // SAFETY: every element lies in the borrowed memory.
            unsafe { self.layout.address(position).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        }
    }
}

impl Layout {
    /// For a shape that [`byte_size`] accepts.
    pub fn dense(dtype: DType, first: *mut u8, shape: &[usize]) -> Layout {
        let mut strides: SmallVec<[isize; 6]> = SmallVec::from_elem(1, shape.len());
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis].wrapping_mul(shape[axis] as isize);
        }
        Layout { dtype, first, shape: SmallVec::from_slice(shape), strides }
    }

    fn filling(dtype: DType, start: *mut u8, available: usize, shape: &[usize]) -> Result<Layout> {
        let needed = byte_size(dtype, shape)? / dtype.size();
        if needed != available {
            return Err(invalid(format!("the shape {shape:?} has {needed} elements, but the slice has {available}")));
        }
        Ok(Layout::dense(dtype, start, shape))
    }

    fn within(
        dtype: DType,
        start: *mut u8,
        available: usize,
        shape: &[usize],
        strides: &[isize],
        offset: usize,
    ) -> Result<Layout> {
        let mut layout = Layout::around(dtype, start, shape, strides)?;
        let Some((lowest, highest)) = layout.reach() else { return Ok(layout) };
        let (lowest, highest) = (offset as i128 + lowest, offset as i128 + highest);
        if lowest < 0 || highest >= available as i128 {
            return Err(invalid(format!(
                "the shape {shape:?} with strides {strides:?} and offset {offset} reaches elements {lowest} to {highest}, \
                 but the slice has {available}"
            )));
        }
        layout.first = start.wrapping_add(offset * dtype.size());
        Ok(layout)
    }

    fn around(dtype: DType, first: *mut u8, shape: &[usize], strides: &[isize]) -> Result<Layout> {
        if strides.len() != shape.len() {
            return Err(invalid(format!("the shape {shape:?} and the strides {strides:?} differ in length")));
        }
        let is_empty = byte_size(dtype, shape)? == 0;
        let mut layout = Layout::dense(dtype, first, shape);
        (0..shape.len())
            .filter(|&axis| !is_empty && shape[axis] > 1)
            .for_each(|axis| layout.strides[axis] = strides[axis]);
        Ok(layout)
    }

    /// How many elements from `first` the lowest and the highest one are, unless it is empty.
    fn reach(&self) -> Option<(i128, i128)> {
        // The shape has fewer than 2^63 elements, so these sums fit.
        self.shape.iter().zip(&self.strides).try_fold((0, 0), |(lowest, highest), (&size, &stride)| {
            let reach = size.checked_sub(1)? as i128 * stride as i128;
            Some((lowest + reach.min(0), highest + reach.max(0)))
        })
    }

    /// Each stride must step over all that the smaller ones reach.
    fn writable<'a>(self) -> Result<ViewMut<'a>> {
        let moving = self.strides.iter().zip(&self.shape).filter(|(_, size)| **size > 1 && self.elements() > 0);
        let mut axes: SmallVec<[(usize, usize); 6]> =
            moving.map(|(stride, &size)| (stride.unsigned_abs(), size)).collect();
        axes.sort_unstable();
        match axes.iter().try_fold(0, |reach, &(stride, size)| (stride > reach).then_some(reach + stride * (size - 1)))
        {
            Some(_) => Ok(ViewMut::over(self)),
            None => Err(invalid(format!(
                "an output of shape {:?} with strides {:?} may overlap itself",
                self.shape, self.strides
            ))),
        }
    }

    fn elements(&self) -> usize {
        self.shape.iter().fold(1, |count, &size| count.wrapping_mul(size))
    }

    /// Of the element at a row-major position.
    fn address(&self, mut position: usize) -> *mut u8 {
        let mut offset = 0;
        for (&size, &stride) in self.shape.iter().zip(&self.strides).rev() {
            offset += (position % size) as isize * stride;
            position /= size;
        }
        self.first.wrapping_offset(offset * self.dtype.size() as isize)
    }
}

/// The bytes of a dense tensor, if the shape is within the limits.
pub fn byte_size(dtype: DType, shape: &[usize]) -> Result<usize> {
    let over_limit =
        |limit: String| Error::new(ErrorKind::OverLimit, format!("{dtype}{shape:?} is over the limit of {limit}"));
    if shape.len() > MAX_RANK {
        return Err(over_limit(format!("{MAX_RANK} axes")));
    }
    let times = |bytes: isize, &size: &usize| bytes.checked_mul(size.max(1).try_into().ok()?);
    let bytes =
        shape.iter().try_fold(dtype.size() as isize, times).ok_or_else(|| over_limit("isize::MAX bytes".into()))?;
    Ok(if shape.contains(&0) { 0 } else { bytes as usize })
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?} with strides {:?}", self.dtype, self.shape, self.strides)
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
