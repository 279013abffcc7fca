//! Runs the callback of an opaque node.

use fuselift_ir::{DType, Dense, DenseMut, Result};
use smallvec::SmallVec;

use super::Tensor;
use super::layout::Layout;
use super::memory::Heap;
use super::plan::Slot;
use super::step::CallbackStep;

/// `source` says where the node came from, if the callback fails.
///
/// # Safety
/// The registers hold the addresses of all of the step's tensors, and its operands have been written.
#[inline(never)]
pub unsafe fn run<'s>(
    step: &CallbackStep,
    registers: &[i64],
    heap: &Heap,
    source: impl FnOnce() -> &'s str,
) -> Result<()> {
    let layouts =
        |slots: &[Slot]| slots.iter().map(|slot| slot.layout(registers)).collect::<Result<SmallVec<[_; 4]>>>();
    let (mut operands, results) = (layouts(&step.operands)?, layouts(&step.results)?);
    let mut copies = Vec::new();
    // SAFETY: only a dense operand is read.
    let has_odd_bools =
        |operand: &Layout| operand.dtype == DType::Bool && unsafe { &*bytes_of(operand) }.iter().any(|&byte| byte > 1);
    for operand in operands.iter_mut().filter(|operand| !operand.is_dense_and_aligned() || has_odd_bools(operand)) {
        copies.push(Tensor::copy_of(operand, heap)?);
        *operand = copies[copies.len() - 1].layout().clone();
    }
    let (mut read, mut written): (SmallVec<[_; 4]>, SmallVec<[_; 4]>) = Default::default();
    for operand in &operands {
        // SAFETY: it is dense, and nothing writes it during this step.
        read.push(Dense::new(operand.dtype, &operand.shape, unsafe { &*bytes_of(operand) })?);
    }
    for result in &results {
        let bytes = bytes_of(result);
        // SAFETY: a result has a part of the arena to itself, which is initialised before it is borrowed.
        written.push(DenseMut::new(result.dtype, &result.shape, unsafe {
            bytes.cast::<u8>().write_bytes(0, bytes.len());
            &mut *bytes
        })?);
    }
    step.callback.call(&read, &mut written).map_err(|error| error.context(source()))
}

/// Of a dense tensor. An empty one may have no address.
fn bytes_of(layout: &Layout) -> *mut [u8] {
    match layout.elements() * layout.dtype.size() {
        0 => &mut [],
        length => std::ptr::slice_from_raw_parts_mut(layout.first, length),
    }
}
