//! Where a tensor's elements are, and copies from one layout to another.

use std::fmt;
use std::ops::Range;

use fuselift_ir::{DType, Error, ErrorKind, MAX_RANK, Result};
use smallvec::SmallVec;

use super::invalid;

const INLINE_RANK: usize = 6;

pub type Sizes = SmallVec<[usize; INLINE_RANK]>;

/// A value for each axis. At the usual ranks it is several times as quick as collecting them.
#[inline]
pub fn for_each_axis<T: Default>(rank: usize, value: impl Fn(usize) -> T) -> SmallVec<[T; INLINE_RANK]> {
    if rank > INLINE_RANK {
        return (0..rank).map(value).collect();
    }
    SmallVec::from_buf_and_len(std::array::from_fn(|axis| if axis < rank { value(axis) } else { T::default() }), rank)
}

/// Where a tensor's elements are. All of them lie in one allocation.
pub struct Layout {
    pub dtype: DType,
    /// The element whose indices are all 0.
    pub first: *mut u8,
    pub shape: Sizes,
    /// A stride that is never used has its row-major value, so that it picks no variant of its own.
    pub strides: SmallVec<[isize; INLINE_RANK]>,
}

// SAFETY: a layout is only a description; the types that hold one say who may use its memory.
unsafe impl Send for Layout {}
// SAFETY: as above.
unsafe impl Sync for Layout {}

impl Layout {
    /// For a shape that [`byte_size`] accepts.
    #[inline]
    pub fn dense(dtype: DType, first: *mut u8, shape: &[usize]) -> Layout {
        let stride =
            |axis: usize| shape[axis + 1..].iter().fold(1, |stride: isize, &size| stride.wrapping_mul(size as isize));
        Layout {
            dtype,
            first,
            shape: for_each_axis(shape.len(), |axis| shape[axis]),
            strides: for_each_axis(shape.len(), stride),
        }
    }

    /// A dense tensor at address 0, for questions that read no element.
    pub fn nowhere(dtype: DType, shape: &[usize]) -> Result<Layout> {
        byte_size(dtype, shape).map(|_| Layout::dense(dtype, std::ptr::null_mut(), shape))
    }

    #[inline]
    pub fn filling(dtype: DType, start: *mut u8, available: usize, shape: &[usize]) -> Result<Layout> {
        let needed = byte_size(dtype, shape)? / dtype.size();
        if needed != available {
            return Err(invalid(format!("the shape {shape:?} has {needed} elements, but the slice has {available}")));
        }
        Ok(Layout::dense(dtype, start, shape))
    }

    pub fn within(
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

    pub fn around(dtype: DType, first: *mut u8, shape: &[usize], strides: &[isize]) -> Result<Layout> {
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
    pub fn writable(self) -> Result<Layout> {
        let moving = self.strides.iter().zip(&self.shape).filter(|(_, size)| **size > 1 && self.elements() > 0);
        let mut axes: SmallVec<[(usize, usize); 6]> =
            moving.map(|(stride, &size)| (stride.unsigned_abs(), size)).collect();
        axes.sort_unstable();
        match axes.iter().try_fold(0, |reach, &(stride, size)| (stride > reach).then_some(reach + stride * (size - 1)))
        {
            Some(_) => Ok(self),
            None => Err(invalid(format!(
                "an output of shape {:?} with strides {:?} may overlap itself",
                self.shape, self.strides
            ))),
        }
    }

    pub fn elements(&self) -> usize {
        self.shape.iter().fold(1, |count, &size| count.wrapping_mul(size))
    }

    /// Of the element at a row-major position.
    pub fn address(&self, mut position: usize) -> *mut u8 {
        let mut offset = 0;
        for (&size, &stride) in self.shape.iter().zip(&self.strides).rev() {
            offset += (position % size) as isize * stride;
            position /= size;
        }
        self.first.wrapping_offset(offset * self.dtype.size() as isize)
    }

    /// The addresses from its lowest byte to its highest.
    pub fn span(&self) -> Range<usize> {
        let address = |element: i128| (self.first.addr() as i128 + element * self.dtype.size() as i128) as usize;
        self.reach().map_or(0..0, |(lowest, highest)| address(lowest)..address(highest + 1))
    }

    /// Whether each of its elements has the same bytes as the other's at that index.
    pub fn coincides_with(&self, other: &Layout) -> bool {
        (self.first, self.dtype.size()) == (other.first, other.dtype.size())
            && self.shape.iter().eq(&other.shape)
            && self.strides.iter().eq(&other.strides)
    }

    pub fn is_dense_and_aligned(&self) -> bool {
        self.first.addr().is_multiple_of(self.dtype.size())
            && self.coincides_with(&Layout::dense(self.dtype, self.first, &self.shape))
    }

    /// With size 1 along each axis whose stride is 0.
    pub fn without_repeats(&self) -> Layout {
        let size = |(&size, &stride): (&usize, &isize)| if stride == 0 { size.min(1) } else { size };
        Layout { shape: self.shape.iter().zip(&self.strides).map(size).collect(), ..self.clone() }
    }

    /// Undoes [`without_repeats`](Self::without_repeats).
    pub fn repeated_to(&self, shape: &[usize]) -> Layout {
        let mut repeated = Layout { shape: shape.into(), ..self.clone() };
        (0..shape.len()).filter(|&axis| shape[axis] != self.shape[axis]).for_each(|axis| repeated.strides[axis] = 0);
        repeated
    }

    /// Copies the elements, and turns a bool's byte into 0 or 1.
    ///
    /// # Safety
    /// `to` has the same dtype and shape, can be written, and does not overlap `self`, which can be read.
    pub unsafe fn copy_to(&self, to: &Layout) {
        let (size, mut outer, mut run) = (self.dtype.size(), self.shape.len(), 1);
        while outer > 0 && [self, to].iter().all(|layout| layout.strides[outer - 1] == run as isize) {
            outer -= 1;
            run *= self.shape[outer];
        }
        let (mut index, mut pointers) = (Sizes::from_elem(0, outer), [self.first, to.first]);
        for _ in 0..self.elements().checked_div(run).unwrap_or(0) {
            let [from, into] = pointers;
            // SAFETY: both point to `run` elements in a row.
            unsafe {
                match (self.dtype, run * size) {
                    (DType::Bool, _) => (0..run).for_each(|at| into.add(at).write((from.add(at).read() != 0).into())),
                    // A length that is known here makes a move, and any other a call.
                    (_, 2) => into.copy_from_nonoverlapping(from, 2),
                    (_, 4) => into.copy_from_nonoverlapping(from, 4),
                    (_, 8) => into.copy_from_nonoverlapping(from, 8),
                    (_, bytes) => into.copy_from_nonoverlapping(from, bytes),
                }
            }
            for axis in (0..outer).rev() {
                let wraps = index[axis] + 1 == self.shape[axis];
                let steps = if wraps { -(index[axis] as isize) } else { 1 };
                index[axis] = index[axis].wrapping_add_signed(steps);
                for (pointer, layout) in pointers.iter_mut().zip([self, to]) {
                    *pointer = pointer.wrapping_offset(steps * layout.strides[axis] * size as isize);
                }
                if !wraps {
                    break;
                }
            }
        }
    }
}

/// The bytes of a dense tensor, if the shape is within the limits.
#[inline]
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

impl Clone for Layout {
    #[inline]
    fn clone(&self) -> Layout {
        let (shape, strides) = (&self.shape[..], &self.strides[..]);
        let (shape, strides) =
            (for_each_axis(shape.len(), |axis| shape[axis]), for_each_axis(strides.len(), |axis| strides[axis]));
        Layout { dtype: self.dtype, first: self.first, shape, strides }
    }
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?} with strides {:?}", self.dtype, self.shape, self.strides)
    }
}
