//! Gets large blocks with as few page faults as can be: on a first call they cost more than compiling.

pub use system::*;

pub const HUGE_PAGE: usize = 2 << 20;
/// Whether a block from [`map`] starts as zeros.
pub const MAPS_ZEROS: bool = cfg!(target_os = "linux");

#[cfg(target_os = "linux")]
mod system {
    use std::alloc::Layout;
    use std::ptr::{NonNull, null_mut};

    /// Huge pages, as far as the size goes. `malloc` would write its own records around them, and so fault in one more.
    pub fn map(layout: Layout) -> Option<NonNull<u8>> {
        let (size, spare) = (layout.size(), layout.align());
        let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the mapping is new, and only its own parts are unmapped. Refused advice costs only speed.
        unsafe {
            let mapping = libc::mmap(null_mut(), size.checked_add(spare)?, access, kind, -1, 0);
            if mapping == libc::MAP_FAILED {
                return None;
            }
            let before = mapping.addr().next_multiple_of(spare) - mapping.addr();
            let start = mapping.byte_add(before);
            for (unused, length) in [(mapping, before), (start.byte_add(size), spare - before)] {
                if length > 0 {
                    libc::munmap(unused, length);
                }
            }
            libc::madvise(start, size, libc::MADV_HUGEPAGE);
            NonNull::new(start.cast())
        }
    }

    /// # Safety
    /// The block came from [`map`] with this layout, and is not used again.
    pub unsafe fn unmap(start: NonNull<u8>, layout: Layout) {
        // SAFETY: passed on to the caller.
        unsafe { libc::munmap(start.as_ptr().cast(), layout.size()) };
    }

    /// Faults in, at one go, the whole pages of a block that is about to be written.
    pub fn populate(start: NonNull<u8>, bytes: usize) {
        const PAGE: usize = 4096;
        let before = start.addr().get().next_multiple_of(PAGE) - start.addr().get();
        let (first, length) = (start.as_ptr().wrapping_add(before), bytes.saturating_sub(before) / PAGE * PAGE);
        // SAFETY: the advice changes no contents. An older kernel refuses it, which costs only speed.
        unsafe { libc::madvise(first.cast(), length, libc::MADV_POPULATE_WRITE) };
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::alloc::{Layout, alloc, dealloc};
    use std::ptr::NonNull;

    pub fn map(layout: Layout) -> Option<NonNull<u8>> {
        // SAFETY: the size is not 0.
        NonNull::new(unsafe { alloc(layout) })
    }

    /// # Safety
    /// The block came from [`map`] with this layout, and is not used again.
    pub unsafe fn unmap(start: NonNull<u8>, layout: Layout) {
        // SAFETY: passed on to the caller.
        unsafe { dealloc(start.as_ptr(), layout) }
    }

    pub fn populate(_start: NonNull<u8>, _bytes: usize) {}
}
