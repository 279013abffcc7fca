//! Makes freshly compiled bytes executable. No page is ever writable and executable at once.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use cranelift_jit::{ArenaMemoryProvider, BranchProtection, JITMemoryKind, JITMemoryProvider};

use crate::backend::MachineCode;
use crate::runtime::code::{Code, Entry};

/// A mapping for one kernel, so that each is freed on its own. A `JITModule` frees all or nothing.
struct Mapping(ArenaMemoryProvider);

// SAFETY: nothing is done through a shared reference.
unsafe impl Sync for Mapping {}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the only pointer into it is in the `Code` that owns it.
        unsafe { self.0.free_memory() }
    }
}

pub(crate) fn load(code: &MachineCode) -> io::Result<Code> {
    let bytes = &code.bytes;
    let mut mapping = Mapping(ArenaMemoryProvider::new_with_size(bytes.len()).map_err(io::Error::other)?);
    // The provider panics where the system refuses to change a page's protection.
    let start = catch_unwind(AssertUnwindSafe(|| {
        let start = mapping.0.allocate(bytes.len(), 64, JITMemoryKind::Executable)?;
        // SAFETY: the allocation is writable and has this length.
        unsafe { start.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        mapping.0.finalize(BranchProtection::None).map_err(io::Error::other)?;
        Ok(start)
    }))
    .unwrap_or_else(|_| Err(io::Error::other("the system refused to make the pages executable")))?;
    // SAFETY: a kernel starts at its first byte, has this signature, and lives as long as the mapping.
    Ok(unsafe { Code::new(std::mem::transmute::<*mut u8, Entry>(start), Box::new(mapping)) })
}
