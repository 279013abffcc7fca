//! Files as read-only memory.

use std::fs::{self, File, Metadata};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fuselift_ir::Storage;
use memmap2::Mmap;

/// Clones are handles to one mapping.
#[derive(Clone)]
pub struct Mapping(Arc<Mapped>);

struct Mapped {
    memory: Mmap,
    path: PathBuf,
    as_mapped: Metadata,
}

impl Mapping {
    pub fn new(file: &File, path: &Path) -> io::Result<Mapping> {
        // SAFETY: the manual asks that a model's files stay as they are while it is in use, and
        // sessions look for a change before each run. No other means would leave the weights uncopied.
        let memory = unsafe { Mmap::map(file)? };
        Ok(Mapping(Arc::new(Mapped { memory, path: std::path::absolute(path)?, as_mapped: file.metadata()? })))
    }

    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// Whether the file has been written to. One that is deleted, or replaced by a rename, stays as it was.
    pub fn has_changed(&self) -> bool {
        let state = |file: &Metadata| (file.len(), file.modified().ok());
        let then = &self.0.as_mapped;
        fs::metadata(self.path()).is_ok_and(|now| is_same_file(&now, then) && state(&now) != state(then))
    }
}

impl Storage for Mapping {
    fn bytes(&self) -> &[u8] {
        &self.0.memory
    }

    #[cfg(unix)]
    fn release(&self, range: Range<usize>) {
        if self.0.memory.get(range.clone()).is_some_and(|bytes| !bytes.is_empty()) {
            let advice = memmap2::UncheckedAdvice::DontNeed;
            // SAFETY: the mapping is read-only, so a dropped page comes back from the file as it was.
            _ = unsafe { self.0.memory.unchecked_advise_range(advice, range.start, range.len()) };
        }
    }

    #[cfg(not(unix))]
    fn release(&self, _range: Range<usize>) {}
}

#[cfg(unix)]
fn is_same_file(a: &Metadata, b: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    (a.dev(), a.ino()) == (b.dev(), b.ino())
}

/// Windows lets nobody replace a mapped file.
#[cfg(not(unix))]
fn is_same_file(_: &Metadata, _: &Metadata) -> bool {
    true
}
