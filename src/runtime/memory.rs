//! Memory for tensors: aligned to cache lines, on huge pages when it is large, and recycled.
//!
//! Faulting in fresh pages takes longer than most kernels do, and `malloc` hands large blocks back
//! to the system, so a bounded amount of freed memory is kept for the next call.

use std::alloc::{Layout, alloc, dealloc};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use fuselift_ir::{Error, ErrorKind, Literal, Result, Storage};

use super::invalid;
use super::pages::{self, HUGE_PAGE};
pub use crate::target::CACHE_LINE;

/// Asking for more takes `malloc`'s slow path, so small blocks are padded and aligned here.
const MALLOC_ALIGNMENT: usize = 16;
/// Smaller blocks are quick to get from the allocator.
const RECYCLED_FROM: usize = 64 << 10;
/// Of the usual pages, on any system.
const LARGEST_PAGE: usize = 64 << 10;
const MAX_RECYCLED_BYTES: usize = 256 << 20;
const MAX_RECYCLED_BLOCKS: usize = 64;

/// The oldest first. Nobody waits for this lock, so it cannot hang a forked child.
static RECYCLED: Mutex<Vec<Allocation>> = Mutex::new(Vec::new());

/// The host's memory allocator, which a [`Device`](crate::Device) then takes all of its tensors
/// and temporaries from.
///
/// # Safety
/// A block that `allocate` returns has the layout's size and alignment, and nothing else uses it
/// until it is passed to `deallocate`.
pub unsafe trait Allocator: Send + Sync + 'static {
    /// A block whose contents are arbitrary, or `None` if there is no memory. The size is never 0.
    fn allocate(&self, layout: Layout) -> Option<NonNull<u8>>;

    /// Frees a block, on any thread.
    ///
    /// # Safety
    /// `start` came from `allocate` with this layout, and is not used again.
    unsafe fn deallocate(&self, start: NonNull<u8>, layout: Layout);
}

/// Where blocks come from, and what they count against.
#[derive(Clone, Default)]
pub struct Heap {
    pub allocator: Option<Arc<dyn Allocator>>,
    pub budget: Option<Arc<Budget>>,
}

pub struct Budget {
    pub limit: usize,
    pub used: AtomicUsize,
}

/// Bytes whose contents are arbitrary at first.
#[derive(Default)]
pub struct Block {
    allocation: Option<Allocation>,
    charge: Option<Charge>,
}

struct Allocation {
    start: NonNull<u8>,
    layout: Layout,
    allocator: Option<Arc<dyn Allocator>>,
}

// SAFETY: an allocation is plain bytes with one owner.
unsafe impl Send for Allocation {}
// SAFETY: a shared one only tells its address.
unsafe impl Sync for Allocation {}

/// Bytes that count against a budget until this is dropped.
struct Charge {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Heap {
    pub const PLAIN: &Heap = &Heap { allocator: None, budget: None };

    /// Whether a host watches it, so that its blocks must not outstay their use.
    #[inline]
    pub fn is_managed(&self) -> bool {
        self.allocator.is_some() || self.budget.is_some()
    }
}

impl Block {
    #[inline]
    pub fn new(bytes: usize, heap: &Heap) -> Result<Block> {
        let charge = heap.budget.as_ref().map(|budget| Charge::new(budget, bytes)).transpose()?;
        let allocation = match &heap.allocator {
            Some(allocator) => Allocation::hosted(bytes, allocator).map(Allocation::if_aligned).transpose()?,
            None => recycled(bytes).or_else(|| Allocation::new(bytes)).or_else(|| {
                free_recycled();
                Allocation::new(bytes)
            }),
        };
        Ok(Block { allocation: Some(allocation.ok_or_else(|| exhausted(bytes))?), charge })
    }

    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.allocation.as_ref().map_or(std::ptr::null_mut(), |allocation| {
            allocation.start.as_ptr().map_addr(|address| (address + CACHE_LINE - 1) & !(CACHE_LINE - 1))
        })
    }

    #[inline]
    pub fn len(&self) -> usize {
        let allocated = self.allocation.as_ref().map_or(0, Allocation::len);
        self.charge.as_ref().map_or(allocated, |charge| charge.bytes)
    }

    /// Makes it at least this long. Its contents are not kept.
    #[inline]
    pub fn reserve(&mut self, bytes: usize, heap: &Heap) -> Result<*mut u8> {
        if bytes > self.len() {
            self.replace(bytes, heap)?;
        }
        Ok(self.start())
    }

    /// Empties it, and gives its memory to the system in place of keeping it for another block.
    pub fn free(&mut self) {
        (self.allocation, self.charge) = (None, None);
    }

    /// Makes it at least this long, with its first `kept` bytes. One that has to grow again gets room to spare.
    pub fn grow(&mut self, bytes: usize, kept: usize, heap: &Heap) -> Result<*mut u8> {
        let (length, kept) = (self.len(), kept.min(self.len()).min(bytes));
        if bytes > length || self.allocation.is_none() {
            if kept == 0 {
                *self = Block::default();
            }
            let larger = Block::new(bytes.max(length + length / 2), heap).or_else(|_| Block::new(bytes, heap))?;
            if kept > 0 {
                // SAFETY: both blocks have this many bytes.
                unsafe { larger.start().copy_from_nonoverlapping(self.start(), kept) };
            }
            *self = larger;
        }
        Ok(self.start())
    }

    #[cold]
    fn replace(&mut self, bytes: usize, heap: &Heap) -> Result<()> {
        self.free();
        *self = Block::new(bytes, heap)?;
        Ok(())
    }
}

impl Drop for Block {
    #[inline]
    fn drop(&mut self) {
        let is_worth_keeping = |allocation: &mut Allocation| {
            allocation.allocator.is_none() && (RECYCLED_FROM..=MAX_RECYCLED_BYTES).contains(&allocation.layout.size())
        };
        if let Some(allocation) = self.allocation.take_if(is_worth_keeping) {
            recycle(allocation);
        }
    }
}

impl Charge {
    fn new(budget: &Arc<Budget>, bytes: usize) -> Result<Charge> {
        let limit = budget.limit;
        match budget.used.fetch_update(Relaxed, Relaxed, |used| used.checked_add(bytes).filter(|&sum| sum <= limit)) {
            Ok(_) => Ok(Charge { budget: budget.clone(), bytes }),
            Err(used) => Err(Error::new(
                ErrorKind::OverLimit,
                format!(
                    "{bytes} more bytes are over the client's memory budget of {limit}, of which {used} are in use"
                ),
            )),
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Relaxed);
    }
}

/// Bytes that stay for as long as an executable does, so they get no spare room and are not recycled.
/// They are zeros when `fill` gets them.
pub fn lasting_bytes(bytes: usize, fill: impl FnOnce(&mut [u8])) -> Result<Literal> {
    let is_mapped = bytes >= LARGEST_PAGE * 4;
    let allocation = if is_mapped { Allocation::mapped(bytes, LARGEST_PAGE) } else { Allocation::new(bytes) };
    let block = Lasting(Block { allocation: Some(allocation.ok_or_else(|| exhausted(bytes))?), charge: None }, bytes);
    // SAFETY: the block is new and this long, and it is all zeros before the slice is made.
    fill(unsafe {
        match is_mapped && pages::MAPS_ZEROS {
            // The whole huge pages come as they are written, which keeps the peak low.
            true => pages::populate(
                NonNull::new_unchecked(block.0.start().add(bytes - bytes % HUGE_PAGE)),
                bytes % HUGE_PAGE,
            ),
            false => block.0.start().write_bytes(0, bytes),
        }
        std::slice::from_raw_parts_mut(block.0.start(), bytes)
    });
    Ok(Literal::from_storage(block))
}

struct Lasting(Block, usize);

impl Storage for Lasting {
    fn bytes(&self) -> &[u8] {
        // SAFETY: `lasting_bytes` has written this many, and nothing writes them again.
        unsafe { std::slice::from_raw_parts(self.0.start(), self.1) }
    }
}

impl Drop for Lasting {
    fn drop(&mut self) {
        self.0.free();
    }
}

pub fn free_recycled() {
    if let Ok(mut recycled) = RECYCLED.try_lock() {
        recycled.clear();
    }
}

fn recycle(allocation: Allocation) {
    let Ok(mut recycled) = RECYCLED.try_lock() else { return };
    recycled.push(allocation);
    let total = |blocks: &[Allocation]| blocks.iter().map(|block| block.layout.size()).sum::<usize>();
    while recycled.len() > MAX_RECYCLED_BLOCKS || total(&recycled) > MAX_RECYCLED_BYTES {
        recycled.remove(0);
    }
}

/// The latest block that is large enough and at most twice that: it may still be in the cache.
#[inline]
fn recycled(bytes: usize) -> Option<Allocation> {
    let mut recycled = (bytes >= RECYCLED_FROM).then(|| RECYCLED.try_lock().ok())??;
    if let Some(position) = recycled.iter().rposition(|block| (bytes..=bytes.saturating_mul(2)).contains(&block.len()))
    {
        return Some(recycled.remove(position));
    }
    // A tensor that grows from call to call would else leave a block of each size behind.
    let outgrown = recycled.iter().position(|block| (bytes / 2..bytes).contains(&block.len()))?;
    recycled.remove(outgrown);
    None
}

impl Allocation {
    #[inline]
    fn new(bytes: usize) -> Option<Allocation> {
        if bytes >= HUGE_PAGE / 2 {
            return Allocation::mapped(bytes, HUGE_PAGE);
        }
        // A tensor that grows a little with each call, as a decoder's past does, then still fits.
        let bytes = if bytes >= RECYCLED_FROM { bytes.next_multiple_of(bytes.next_power_of_two() / 8) } else { bytes };
        let layout = Layout::from_size_align(bytes + CACHE_LINE - MALLOC_ALIGNMENT, MALLOC_ALIGNMENT).ok()?;
        // SAFETY: the size is not 0.
        let start = NonNull::new(unsafe { alloc(layout) })?;
        if bytes >= RECYCLED_FROM {
            pages::populate(start, layout.size());
        }
        Some(Allocation { start, layout, allocator: None })
    }

    fn mapped(bytes: usize, unit: usize) -> Option<Allocation> {
        let layout = Layout::from_size_align(bytes.checked_next_multiple_of(unit)?, HUGE_PAGE).ok()?;
        Some(Allocation { start: pages::map(layout)?, layout, allocator: None })
    }

    /// How many bytes are sure to follow the start of the first cache line.
    #[inline]
    fn len(&self) -> usize {
        self.layout.size() - CACHE_LINE.saturating_sub(self.layout.align())
    }

    fn hosted(bytes: usize, allocator: &Arc<dyn Allocator>) -> Option<Allocation> {
        let layout = Layout::from_size_align(bytes.max(1), CACHE_LINE).ok()?;
        Some(Allocation { start: allocator.allocate(layout)?, layout, allocator: Some(allocator.clone()) })
    }

    /// A host in C may well pass on what `malloc` gives, and a block would then end beyond its allocation.
    fn if_aligned(self) -> Result<Allocation> {
        match self.start.addr().get().is_multiple_of(CACHE_LINE) {
            true => Ok(self),
            false => {
                Err(invalid(format!("the host's allocator gave a block that is not aligned to {CACHE_LINE} bytes")))
            }
        }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: it came from this allocator, with this layout.
        unsafe {
            match &self.allocator {
                Some(allocator) => allocator.deallocate(self.start, self.layout),
                None if self.layout.align() == HUGE_PAGE => pages::unmap(self.start, self.layout),
                None => dealloc(self.start.as_ptr(), self.layout),
            }
        }
    }
}

#[cold]
pub fn exhausted(bytes: usize) -> Error {
    Error::new(ErrorKind::OverLimit, format!("out of memory: {bytes} bytes could not be allocated"))
}
