//! Makes bytes executable, on each system. No page is ever writable and executable at once.

use std::io;
use std::ptr::NonNull;
use std::sync::Arc;

use fuselift_ir::{Error, ErrorKind, Result};

use super::code::{Code, Entry};

/// Pages that hold one or more kernels, and are unmapped with the last of those.
pub struct CodeMemory {
    start: NonNull<u8>,
    bytes: usize,
}

// SAFETY: nothing writes the pages once they can be shared.
unsafe impl Send for CodeMemory {}
// SAFETY: as above.
unsafe impl Sync for CodeMemory {}

/// One kernel, in pages of its own.
///
/// # Safety
/// As for [`CodeMemory::kernel`].
pub unsafe fn load(kernel: &[u8]) -> Result<Code> {
    // SAFETY: passed on to the caller.
    CodeMemory::new(kernel).map(|memory| unsafe { memory.kernel(0) })
}

impl CodeMemory {
    pub fn new(code: &[u8]) -> Result<Arc<CodeMemory>> {
        let failure = |kind, what| move |cause: io::Error| Error::new(kind, format!("{what}: {cause}"));
        let bytes = code.len().max(1);
        let start = system::map(bytes).map_err(failure(ErrorKind::OverLimit, "no memory could be mapped for code"))?;
        let memory = CodeMemory { start, bytes };
        // SAFETY: the pages are new, writable and this long.
        let sealed = unsafe {
            start.as_ptr().copy_from_nonoverlapping(code.as_ptr(), code.len());
            system::seal(start, bytes)
        };
        sealed.map_err(failure(ErrorKind::Unsupported, "the system refuses to make memory executable"))?;
        Ok(Arc::new(memory))
    }

    /// # Safety
    /// A kernel for this CPU starts at the offset.
    pub unsafe fn kernel(self: &Arc<Self>, offset: usize) -> Code {
        // SAFETY: a kernel has this signature, and the `Code` keeps it mapped.
        unsafe {
            let entry = std::mem::transmute::<*mut u8, Entry>(self.start.as_ptr().add(offset));
            Code::new(entry, Box::new(self.clone()))
        }
    }
}

impl Drop for CodeMemory {
    fn drop(&mut self) {
        // SAFETY: each pointer into the pages is in a `Code` that holds this.
        unsafe { system::unmap(self.start, self.bytes) }
    }
}

// Each system has `map` for writable pages, and `seal` and `unmap`, which take what `map` gave.

#[cfg(unix)]
mod system {
    use std::io;
    use std::ptr::{NonNull, null_mut};

    pub fn map(bytes: usize) -> io::Result<NonNull<u8>> {
        let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
        // SAFETY: the mapping is new.
        let start = unsafe { libc::mmap(null_mut(), bytes, access, kind, -1, 0) };
        NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED).ok_or_else(io::Error::last_os_error)
    }

    pub unsafe fn seal(start: NonNull<u8>, bytes: usize) -> io::Result<()> {
        // SAFETY: the pages are the caller's.
        unsafe {
            #[cfg(target_arch = "aarch64")]
            show_to_instruction_cache(start.as_ptr(), bytes);
            match libc::mprotect(start.as_ptr().cast(), bytes, libc::PROT_READ | libc::PROT_EXEC) {
                0 => Ok(()),
                _ => Err(io::Error::last_os_error()),
            }
        }
    }

    pub unsafe fn unmap(start: NonNull<u8>, bytes: usize) {
        // SAFETY: the pages are the caller's.
        unsafe { libc::munmap(start.as_ptr().cast(), bytes) };
    }

    #[cfg(all(target_arch = "aarch64", target_vendor = "apple"))]
    unsafe fn show_to_instruction_cache(start: *mut u8, bytes: usize) {
        unsafe extern "C" {
            fn sys_icache_invalidate(start: *mut u8, bytes: usize);
        }
        // SAFETY: the range is mapped.
        unsafe { sys_icache_invalidate(start, bytes) }
    }

    /// Cleans each line of data and then drops each line of instructions. The range starts on a page.
    #[cfg(all(target_arch = "aarch64", not(target_vendor = "apple")))]
    unsafe fn show_to_instruction_cache(start: *mut u8, bytes: usize) {
        use std::arch::asm;
        let lines = |log_of_words: u64| (0..bytes).step_by(4 << (log_of_words & 15)).map(|at| start.wrapping_add(at));
        // SAFETY: the range is mapped, and none of these instructions changes what it holds.
        unsafe {
            let cache_type: u64;
            asm!("mrs {}, ctr_el0", out(reg) cache_type, options(nomem, nostack));
            lines(cache_type >> 16).for_each(|line| asm!("dc cvau, {}", in(reg) line, options(nostack)));
            asm!("dsb ish", options(nostack));
            lines(cache_type).for_each(|line| asm!("ic ivau, {}", in(reg) line, options(nostack)));
            asm!("dsb ish", "isb", options(nostack));
        }
    }
}

#[cfg(windows)]
mod system {
    use std::io;
    use std::ptr::{NonNull, null_mut};

    const MEM_COMMIT_AND_RESERVE: u32 = 0x3000;
    const MEM_RELEASE: u32 = 0x8000;
    const PAGE_READWRITE: u32 = 0x04;
    const PAGE_EXECUTE_READ: u32 = 0x20;

    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn VirtualAlloc(start: *mut u8, bytes: usize, kind: u32, access: u32) -> *mut u8;
        fn VirtualProtect(start: *mut u8, bytes: usize, access: u32, earlier: *mut u32) -> i32;
        fn VirtualFree(start: *mut u8, bytes: usize, kind: u32) -> i32;
        fn GetCurrentProcess() -> *mut u8;
        fn FlushInstructionCache(process: *mut u8, start: *const u8, bytes: usize) -> i32;
    }

    pub fn map(bytes: usize) -> io::Result<NonNull<u8>> {
        // SAFETY: the pages are new.
        let start = unsafe { VirtualAlloc(null_mut(), bytes, MEM_COMMIT_AND_RESERVE, PAGE_READWRITE) };
        NonNull::new(start).ok_or_else(io::Error::last_os_error)
    }

    pub unsafe fn seal(start: NonNull<u8>, bytes: usize) -> io::Result<()> {
        // SAFETY: the pages are the caller's.
        let is_sealed = unsafe {
            VirtualProtect(start.as_ptr(), bytes, PAGE_EXECUTE_READ, &mut 0) != 0
                && FlushInstructionCache(GetCurrentProcess(), start.as_ptr(), bytes) != 0
        };
        if is_sealed { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    pub unsafe fn unmap(start: NonNull<u8>, _bytes: usize) {
        // SAFETY: the pages are the caller's.
        unsafe { VirtualFree(start.as_ptr(), 0, MEM_RELEASE) };
    }
}

/// WebAssembly has no executable memory.
#[cfg(not(any(unix, windows)))]
mod system {
    use std::io;
    use std::ptr::NonNull;

    pub fn map(_bytes: usize) -> io::Result<NonNull<u8>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub unsafe fn seal(_start: NonNull<u8>, _bytes: usize) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub unsafe fn unmap(_start: NonNull<u8>, _bytes: usize) {}
}
