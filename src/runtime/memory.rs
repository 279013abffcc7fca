//! Memory for tensors: aligned to cache lines, on huge pages when it is large, and recycled.
//!
//! Faulting in fresh pages takes longer than most kernels do, and `malloc` hands large blocks back
//! to the system, so a bounded amount of freed memory is kept for the next call.

use std::alloc::{Layout, alloc, dealloc};
use std::ptr::NonNull;
use std::sync::Mutex;

use fuselift_ir::{Error, ErrorKind, Result};

const CACHE_LINE: usize = 64;
const HUGE_PAGE: usize = 2 << 20;
/// Smaller blocks are quick to get from the allocator.
const RECYCLED_FROM: usize = 64 << 10;
const MAX_RECYCLED_BYTES: usize = 256 << 20;
const MAX_RECYCLED_BLOCKS: usize = 64;

/// The oldest first. Nobody waits for this lock, so it cannot hang a forked child.
static RECYCLED: Mutex<Vec<Allocation>> = Mutex::new(Vec::new());

/// Bytes whose contents are arbitrary at first.
#[derive(Default)]
pub struct Block(Option<Allocation>);

struct Allocation {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: an allocation is plain bytes with one owner.
unsafe impl Send for Allocation {}
// SAFETY: a shared one only tells its address.
unsafe impl Sync for Allocation {}

impl Block {
    pub fn new(bytes: usize) -> Result<Block> {
        if let Some(recycled) = recycled(bytes) {
            return Ok(Block(Some(recycled)));
        }
        let allocation = Allocation::new(bytes).or_else(|| {
            RECYCLED.try_lock().ok()?.clear();
            Allocation::new(bytes)
        });
        allocation.map(|allocation| Block(Some(allocation))).ok_or_else(|| exhausted(bytes))
    }

    pub fn start(&self) -> *mut u8 {
        self.0.as_ref().map_or(std::ptr::null_mut(), |allocation| allocation.start.as_ptr())
    }

    pub fn len(&self) -> usize {
        self.0.as_ref().map_or(0, |allocation| allocation.layout.size())
    }

    /// Makes it at least this long. Its contents are not kept.
    #[inline]
    pub fn reserve(&mut self, bytes: usize) -> Result<*mut u8> {
        if bytes > self.len() {
            *self = Block::default();
            *self = Block::new(bytes)?;
        }
        Ok(self.start())
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if !(RECYCLED_FROM..=MAX_RECYCLED_BYTES).contains(&self.len()) {
            return;
        }
        if let Ok(mut recycled) = RECYCLED.try_lock() {
            recycled.extend(self.0.take());
            let total = |blocks: &[Allocation]| blocks.iter().map(|block| block.layout.size()).sum::<usize>();
            while recycled.len() > MAX_RECYCLED_BLOCKS || total(&recycled) > MAX_RECYCLED_BYTES {
                recycled.remove(0);
            }
        }
    }
}

/// The latest block that is large enough and at most twice that: it may still be in the cache.
fn recycled(bytes: usize) -> Option<Allocation> {
    let mut recycled = (bytes >= RECYCLED_FROM).then(|| RECYCLED.try_lock().ok())??;
    let position =
        recycled.iter().rposition(|block| (bytes..=bytes.saturating_mul(2)).contains(&block.layout.size()))?;
    Some(recycled.remove(position))
}

impl Allocation {
    fn new(bytes: usize) -> Option<Allocation> {
        let alignment = if bytes >= HUGE_PAGE { HUGE_PAGE } else { CACHE_LINE };
        let layout = Layout::from_size_align(bytes.max(1), alignment).ok()?.pad_to_align();
        // SAFETY: the size is not 0.
        let start = NonNull::new(unsafe { alloc(layout) })?;
        #[cfg(target_os = "linux")]
        if alignment == HUGE_PAGE {
            // SAFETY: the range is ours, and the advice changes no contents. A refusal costs only speed.
            unsafe { libc::madvise(start.as_ptr().cast(), layout.size(), libc::MADV_HUGEPAGE) };
        }
        Some(Allocation { start, layout })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout.
        unsafe { dealloc(self.start.as_ptr(), self.layout) }
    }
}

#[cold]
pub fn exhausted(bytes: usize) -> Error {
    Error::new(ErrorKind::OverLimit, format!("out of memory: {bytes} bytes could not be allocated"))
}
