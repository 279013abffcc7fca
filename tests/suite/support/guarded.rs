//! Memory between two pages that fault, so that a stray access ends the test.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

/// A multiple of the system's page size.
const PAGE: usize = if cfg!(target_arch = "x86_64") { 4 << 10 } else { 64 << 10 };

/// Most arrays fit in one page, and mapping that takes longer than the call.
const SPARE_PAGES: usize = 64;

thread_local! {
    static SPARE: RefCell<Vec<*mut u8>> = const { RefCell::new(Vec::new()) };
}

/// Zeroed bytes that begin and end at a page boundary. Only Unix has the guards.
pub struct Guarded {
    start: *mut u8,
    length: usize,
}

impl Guarded {
    pub fn with_at_least(bytes: usize) -> Guarded {
        let length = bytes.max(1).next_multiple_of(PAGE);
        let spare = SPARE.with_borrow_mut(|spare| spare.pop_if(|_| length == PAGE));
        Guarded { start: spare.unwrap_or_else(|| system::map(length)), length }
    }
}

impl Deref for Guarded {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: these bytes are mapped, initialised and ours.
        unsafe { std::slice::from_raw_parts(self.start, self.length) }
    }
}

impl DerefMut for Guarded {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.length) }
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        if self.length == PAGE && SPARE.with_borrow(Vec::len) < SPARE_PAGES {
            self.fill(0);
            return SPARE.with_borrow_mut(|spare| spare.push(self.start));
        }
        // SAFETY: `map` gave this range, and no borrow of it is left.
        unsafe { system::unmap(self.start, self.length) }
    }
}

#[cfg(unix)]
mod system {
    use super::PAGE;

    pub fn map(length: usize) -> *mut u8 {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_NORESERVE;
        // SAFETY: the mapping is new, and only its inside is made accessible.
        unsafe {
            let whole = libc::mmap(std::ptr::null_mut(), length + 2 * PAGE, libc::PROT_NONE, flags, -1, 0);
            assert_ne!(whole, libc::MAP_FAILED);
            assert_eq!(libc::mprotect(whole.add(PAGE), length, libc::PROT_READ | libc::PROT_WRITE), 0);
            whole.add(PAGE).cast()
        }
    }

    pub unsafe fn unmap(start: *mut u8, length: usize) {
        // SAFETY: this is the whole of the mapping that `map` made.
        unsafe { libc::munmap(start.sub(PAGE).cast(), length + 2 * PAGE) };
    }
}

#[cfg(not(unix))]
mod system {
    use std::alloc::{Layout, alloc_zeroed, dealloc};

    pub fn map(length: usize) -> *mut u8 {
        // SAFETY: the length is not 0.
        let start = unsafe { alloc_zeroed(Layout::from_size_align(length, super::PAGE).unwrap()) };
        assert!(!start.is_null());
        start
    }

    pub unsafe fn unmap(start: *mut u8, length: usize) {
        // SAFETY: `map` allocated it with this layout.
        unsafe { dealloc(start, Layout::from_size_align(length, super::PAGE).unwrap()) }
    }
}
