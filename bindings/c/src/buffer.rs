//! Typed views of the caller's memory or of ours.

use std::ffi::c_void;

use fuselift::ir::MAX_RANK;
use fuselift::{DType, Error, ErrorKind, Result, Tensor, View, ViewMut};

use crate::arguments::{array, check_array, give, give_handle, given, invalid, release};
use crate::dtype::{self, Dtype};
use crate::instance::Device;
use crate::status::{Status, status_of};

/// A tensor: a layout, and the memory that it describes.
pub struct Buffer {
    dtype: DType,
    shape: Vec<usize>,
    strides: Vec<isize>,
    first: *mut u8,
    is_writable: bool,
    _owned: Option<Tensor>,
}

/// How a tensor lies in memory. The element at the index `i` is the one numbered
/// `offset + i[0]*strides[0] + i[1]*strides[1] + ...`. No alignment is needed.
#[repr(C)]
pub struct Layout {
    /// The type of the elements.
    pub dtype: Dtype,
    /// The number of axes, up to 16.
    pub rank: usize,
    /// The size of each axis.
    pub shape: *const usize,
    /// In elements, for each axis; they may be 0 or negative. NULL is dense and row-major.
    pub strides: *const isize,
    /// In elements.
    pub offset: usize,
}

/// Makes a view of the caller's `size` bytes, which must hold every element and outlive the buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuselift_buffer_wrap(
    layout: *const Layout,
    data: *mut c_void,
    size: usize,
    buffer: *mut *mut Buffer,
) -> *mut Status {
    status_of(|| give_handle(buffer, "buffer", || given(layout, "layout")?.over(data.cast(), size, true)))
}

/// As `fuselift_buffer_wrap`, for memory that must not be written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuselift_buffer_wrap_const(
    layout: *const Layout,
    data: *const c_void,
    size: usize,
    buffer: *mut *mut Buffer,
) -> *mut Status {
    status_of(|| give_handle(buffer, "buffer", || given(layout, "layout")?.over(data.cast_mut().cast(), size, false)))
}

/// Makes a dense buffer of zeros, in memory of its own. The layout has no strides and no offset.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuselift_buffer_allocate(
    device: *const Device,
    layout: *const Layout,
    buffer: *mut *mut Buffer,
) -> *mut Status {
    let make = || {
        let (device, layout) = (given(device, "device")?, given(layout, "layout")?);
        if !layout.strides.is_null() || layout.offset != 0 {
            return Err(invalid(
                "a buffer that is allocated is dense: its layout can have no strides or offset".into(),
            ));
        }
        let (dtype, shape) = layout.ty()?;
        Ok(Buffer::owning(device.copy(&View::from_bytes(dtype, &[0; 8], shape, &[0; MAX_RANK][..shape.len()], 0)?)?))
    };
    status_of(|| give_handle(buffer, "buffer", make))
}

/// The layout of a buffer, from the address that `fuselift_buffer_data` gives. It always has
/// strides, and its arrays live as long as the buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuselift_buffer_layout(buffer: *const Buffer, layout: *mut Layout) -> *mut Status {
    status_of(|| {
        let Buffer { dtype, shape, strides, .. } = given(buffer, "buffer")?;
        let (dtype, rank) = (dtype::number_of(*dtype)?, shape.len());
        give(layout, "layout", Layout { dtype, rank, shape: shape.as_ptr(), strides: strides.as_ptr(), offset: 0 })
    })
}

/// The address of the element whose indices are all 0. In memory of ours, it is a multiple of 64.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuselift_buffer_data(buffer: *const Buffer, data: *mut *mut c_void) -> *mut Status {
    status_of(|| give(data, "data", given(buffer, "buffer")?.first.cast()))
}

/// Copies the elements out, in row-major order. `size` must be their size in bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuselift_buffer_read(buffer: *const Buffer, data: *mut c_void, size: usize) -> *mut Status {
    status_of(|| {
        let buffer = given(buffer, "buffer")?;
        buffer.like_it(data.cast(), size)?.copy_from(buffer)
    })
}

/// Copies elements in, from row-major order. `size` must be their size in bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuselift_buffer_write(buffer: *mut Buffer, data: *const c_void, size: usize) -> *mut Status {
    status_of(|| {
        let buffer = given(buffer, "buffer")?;
        buffer.copy_from(&buffer.like_it(data.cast_mut().cast(), size)?)
    })
}

/// Releases a buffer, and its memory if that is ours.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuselift_buffer_release(buffer: *mut Buffer) {
    release(buffer);
}

impl Layout {
    unsafe fn ty(&self) -> Result<(DType, &[usize])> {
        if self.rank > MAX_RANK {
            return Err(Error::new(
                ErrorKind::OverLimit,
                format!("the rank {} is over the limit of {MAX_RANK}", self.rank),
            ));
        }
        Ok((dtype::from_number(self.dtype)?, array(self.shape, self.rank, "shape")?))
    }

    unsafe fn over(&self, data: *mut u8, size: usize, is_writable: bool) -> Result<Buffer> {
        let (dtype, shape) = self.ty()?;
        let strides =
            if self.strides.is_null() { dense(shape) } else { array(self.strides, self.rank, "strides")?.to_vec() };
        // This only checks the layout against the size: it reads nothing.
        View::from_bytes(dtype, array(data, size, "data")?, shape, &strides, self.offset)?;
        let first = data.wrapping_add(self.offset.wrapping_mul(dtype.size()));
        Ok(Buffer { dtype, shape: shape.to_vec(), strides, first, is_writable, _owned: None })
    }
}

impl Buffer {
    pub fn owning(mut tensor: Tensor) -> Buffer {
        let (dtype, shape, first) = (tensor.dtype(), tensor.shape().to_vec(), tensor.bytes_mut().as_mut_ptr());
        Buffer { dtype, strides: dense(&shape), shape, first, is_writable: true, _owned: Some(tensor) }
    }

    pub fn view(&self) -> Result<View<'_>> {
        // SAFETY: the layout was checked against memory that outlives the buffer.
        unsafe { View::from_raw_parts(self.dtype, self.first, &self.shape, &self.strides) }
    }

    pub fn view_mut(&self) -> Result<ViewMut<'_>> {
        if !self.is_writable {
            return Err(invalid("the buffer is over constant memory, and cannot be written".into()));
        }
        // SAFETY: as above; and the header lets nobody use a buffer that is being written.
        unsafe { ViewMut::from_raw_parts(self.dtype, self.first, &self.shape, &self.strides) }
    }

    /// True only if they surely share an element: the columns of one matrix do not.
    pub fn collides_with(&self, other: &Buffer) -> bool {
        let (own, others) = (self.span(), other.span());
        let are_dense = || self.strides == dense(&self.shape) && other.strides == dense(&other.shape);
        own.start.max(others.start) < own.end.min(others.end) && (self.first == other.first || are_dense())
    }

    /// The addresses from its lowest byte to its highest.
    fn span(&self) -> std::ops::Range<usize> {
        if self.shape.contains(&0) {
            return 0..0;
        }
        let reaches = self.shape.iter().zip(&self.strides).map(|(&size, &stride)| (size as isize - 1) * stride);
        let (back, forth) = reaches.fold((0, 1), |(back, forth), reach| (back + reach.min(0), forth + reach.max(0)));
        let address = |elements: isize| self.first.addr().wrapping_add_signed(elements * self.dtype.size() as isize);
        address(back)..address(forth)
    }

    /// A dense buffer of the same type, which takes all of the caller's memory.
    fn like_it(&self, first: *mut u8, size: usize) -> Result<Buffer> {
        let (dtype, shape) = (self.dtype, self.shape.clone());
        let needed = shape.iter().fold(dtype.size(), |bytes, &extent| bytes.saturating_mul(extent));
        if size != needed {
            return Err(invalid(format!("{dtype}{shape:?} takes {needed} bytes, but `size` is {size}")));
        }
        check_array(first, size, "data")?;
        Ok(Buffer { dtype, strides: dense(&shape), shape, first, is_writable: true, _owned: None })
    }

    fn copy_from(&self, source: &Buffer) -> Result<()> {
        let (own, other) = (self.span(), source.span());
        if own.start < other.end && other.start < own.end {
            let copy = source.view()?.to_tensor()?;
            return self.view_mut()?.copy_from(&copy.view());
        }
        self.view_mut()?.copy_from(&source.view()?)
    }
}

/// A shape that overflows is refused where the strides are used.
fn dense(shape: &[usize]) -> Vec<isize> {
    let elements = |sizes: &[usize]| sizes.iter().fold(1, |count: isize, &size| count.wrapping_mul(size as isize));
    (1..=shape.len()).map(|axis| elements(&shape[axis..])).collect()
}
