//! Owned tensors.

use std::fmt;

use fuselift_ir::{DType, Element, Literal, Result};

use super::invalid;
use super::memory::{Block, Heap};
use super::view::{Layout, View, ViewMut, byte_size};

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
    pub(crate) fn unwritten(dtype: DType, shape: &[usize], heap: &Heap) -> Result<Tensor> {
        let bytes = byte_size(dtype, shape)?;
        let memory = Block::new(bytes, heap)?;
        Ok(Tensor { layout: Layout::dense(dtype, memory.start(), shape), bytes, _memory: memory })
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
        if T::DTYPE != self.dtype() {
            return Err(invalid(format!("the tensor holds {}, not {}", self.dtype(), T::DTYPE)));
        }
        if T::DTYPE == DType::Bool && self.bytes().iter().any(|&byte| byte > 1) {
            return Err(invalid("the tensor holds bytes other than 0 and 1, which are no Rust bools".into()));
        }
        // SAFETY: the memory is aligned, and any bits are a valid number.
        Ok(unsafe { std::slice::from_raw_parts(self.layout.first.cast(), self.bytes / size_of::<T>()) })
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
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(self.bytes).map_err(|_| super::memory::exhausted(self.bytes))?;
        bytes.extend_from_slice(self.bytes());
        Literal::from_bytes(self.dtype(), self.shape(), bytes)
    }

    pub(super) fn layout(&self) -> &Layout {
        &self.layout
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({}{:?})", self.dtype(), self.shape())
    }
}
