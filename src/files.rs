//! What the readers and the writers of all formats share.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use fuselift_ir::Result;

use crate::runtime::invalid;

/// Refuses the small text file that Git leaves in place of a large one until that is fetched.
pub fn refuse_lfs_pointer(start: &[u8]) -> Result<()> {
    match start.starts_with(b"version https://git-lfs") {
        true => Err(invalid("this is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`".into())),
        false => Ok(()),
    }
}

/// Writes the pieces of each file beside it, and renames once all are whole, so a failure leaves
/// none half written. A process that has an old file mapped goes on with that.
pub fn replace(files: &[(&Path, &[&[u8]])]) -> Result<()> {
    let failure = |path: &Path, cause| invalid(format!("cannot write {}: {cause}", path.display()));
    let mut drafts = Vec::new();
    for &(path, pieces) in files {
        drafts.extend(Draft::write(path, pieces).map_err(|cause| failure(path, cause))?);
    }
    drafts.iter().try_for_each(|draft| fs::rename(&draft.own, &draft.of).map_err(|cause| failure(&draft.of, cause)))
}

/// The file that a path leads to, which need not exist yet.
fn behind_links(path: &Path) -> io::Result<PathBuf> {
    const MOST_LINKS: usize = 40;
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        match path.read_link() {
            Ok(target) => path = path.parent().unwrap_or(Path::new("")).join(target),
            Err(_) => return Ok(path),
        }
    }
    Err(io::Error::other("its symbolic links go round in a circle"))
}

struct Draft {
    own: PathBuf,
    of: PathBuf,
}

impl Draft {
    fn write(path: &Path, pieces: &[&[u8]]) -> io::Result<Option<Draft>> {
        static DRAFTS: AtomicUsize = AtomicUsize::new(0);
        let write = |file: &File| {
            let mut writer = BufWriter::with_capacity(1 << 16, file);
            pieces.iter().try_for_each(|piece| writer.write_all(piece)).and_then(|()| writer.flush())
        };
        // A pipe or a device is no file to replace, and a link should go on leading to the file.
        if path.metadata().is_ok_and(|existing| !existing.is_file()) {
            return write(&File::options().write(true).open(path)?).map(|()| None);
        }
        let of = behind_links(path)?;
        // A process that was killed may have left a draft, and in a container it had our number.
        let (own, file) = loop {
            let own = of.with_file_name(format!(
                ".fuselift-{}-{}",
                std::process::id(),
                DRAFTS.fetch_add(1, Ordering::Relaxed)
            ));
            match File::create_new(&own) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                file => break (own, file?),
            }
        };
        let draft = Draft { own, of };
        // A private file stays private. Some file systems have no permissions to set.
        #[cfg(unix)]
        if let Ok(old) = draft.of.metadata() {
            _ = file.set_permissions(old.permissions());
        }
        // The file is closed before a failed draft is removed, as Windows needs.
        write(&file).and_then(move |()| file.sync_all())?;
        Ok(Some(draft))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // After a rename there is nothing to remove.
        _ = fs::remove_file(&self.own);
    }
}
