//! Owned tensors.

use std::fmt;

use fuselift_ir::{DType, Dense, Element, Literal, Result};

use super::layout::{Layout, byte_size};
use super::memory::{Block, Heap};
use super::view::{View, ViewMut};

/// A row-major tensor that owns its memory, which starts on a cache line.
pub struct Tensor {
    layout: Layout,
    bytes: usize,
    _memory: Block,
}

impl Tensor {
    /// A tensor whose bytes are all 0.
    pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let tensor = Tensor::unwritten(dtype, shape, Heap::PLAIN)?;
        // SAFETY: the block has this many bytes.
        unsafe { tensor.layout.first.write_bytes(0, tensor.bytes) };
        Ok(tensor)
    }

    /// Nothing may read it before a kernel has written all of it.
    #[inline]
    pub(super) fn unwritten(dtype: DType, shape: &[usize], heap: &Heap) -> Result<Tensor> {
        let bytes = byte_size(dtype, shape)?;
        let memory = Block::new(bytes, heap)?;
        Ok(Tensor { layout: Layout::dense(dtype, memory.start(), shape), bytes, _memory: memory })
    }

    /// The block holds all of its elements.
    pub(super) fn in_block(dtype: DType, shape: &[usize], memory: Block) -> Result<Tensor> {
        Ok(Tensor {
            bytes: byte_size(dtype, shape)?,
            layout: Layout::dense(dtype, memory.start(), shape),
            _memory: memory,
        })
    }

    /// The elements of `source` can be read.
    pub(crate) fn copy_of(source: &Layout, heap: &Heap) -> Result<Tensor> {
        let tensor = Tensor::unwritten(source.dtype, &source.shape, heap)?;
        // SAFETY: the tensor is new, and has the same type.
        unsafe { source.copy_to(&tensor.layout) };
        Ok(tensor)
    }

    pub(super) fn can_become(&self, dtype: DType, shape: &[usize]) -> bool {
        byte_size(dtype, shape).is_ok_and(|bytes| bytes == self.bytes)
    }

    /// Its memory as a tensor that it [can become](Self::can_become).
    pub(super) fn reused(self, dtype: DType, shape: &[usize]) -> Tensor {
        Tensor { layout: Layout::dense(dtype, self.layout.first, shape), ..self }
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.layout.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// The elements, in the host's byte order.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the tensor owns these bytes, and they have been written.
        unsafe { std::slice::from_raw_parts(self.layout.first, self.bytes) }
    }

    /// The elements, in the host's byte order.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: the tensor owns these bytes, and they have been written.
        unsafe { std::slice::from_raw_parts_mut(self.layout.first, self.bytes) }
    }

    /// The elements, if they are of type `T`.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        Dense::new(self.dtype(), self.shape(), self.bytes())?.as_slice()
    }

    /// The elements, if they are of type `T`.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        let count = self.as_slice::<T>()?.len();
        // SAFETY: the bytes are aligned and valid as this many `T`s, and the tensor owns them.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.bytes_mut().as_mut_ptr().cast(), count) })
    }

    /// The tensor as an input of a call.
    pub fn view(&self) -> View<'_> {
        View::over(self.layout.clone())
    }

    /// The tensor as an output of a call.
    pub fn view_mut(&mut self) -> ViewMut<'_> {
        ViewMut::over(self.layout.clone())
    }

    /// A copy that a graph can hold as a constant.
    pub fn to_literal(&self) -> Result<Literal> {
        self.view().to_literal()
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({}{:?})", self.dtype(), self.shape())
    }
}
