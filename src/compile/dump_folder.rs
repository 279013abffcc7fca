//! Writes every stage of a compile into the folder that `FUSELIFT_DUMP` names.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use fuselift_ir::{Error, ErrorKind, Result};

use super::{Jit, Stage};
use crate::runtime::Executable;

/// Where one executable's stages go: `FUSELIFT_DUMP/NNN-function/`.
pub struct Folder {
    path: PathBuf,
    variants: AtomicUsize,
}

impl Folder {
    pub fn from_environment(function: &str) -> Option<Folder> {
        static COMPILED: AtomicUsize = AtomicUsize::new(0);
        let root = PathBuf::from(std::env::var_os("FUSELIFT_DUMP").filter(|root| !root.is_empty())?);
        let plain = |letter: char| if letter.is_alphanumeric() || letter == '-' { letter } else { '_' };
        let name: String = function.chars().take(40).map(plain).collect();
        Some(Folder {
            path: root.join(format!("{:03}-{name}", COMPILED.fetch_add(1, Ordering::Relaxed))),
            variants: 0.into(),
        })
    }

    /// A file appears whole or not at all.
    fn write(&self, name: &str, text: &str) -> Result<()> {
        let (path, draft) = (self.path.join(name), self.path.join(format!(".{name}.{}", std::process::id())));
        let written = std::fs::create_dir_all(&self.path)
            .and_then(|()| std::fs::write(&draft, text))
            .and_then(|()| std::fs::rename(&draft, &path));
        written.map_err(|cause| {
            _ = std::fs::remove_file(&draft);
            Error::new(ErrorKind::InvalidInput, format!("FUSELIFT_DUMP: cannot write {}: {cause}", path.display()))
        })
    }
}

pub fn write_function(executable: &Executable) -> Result<()> {
    let Some(folder) = &executable.jit()?.dump_folder else { return Ok(()) };
    Stage::ALL.iter().filter(|stage| !stage.needs_inputs()).try_for_each(|&stage| {
        let extension = match stage {
            Stage::Graph | Stage::Simplified => "fl",
            Stage::Dot => "dot",
            _ => "txt",
        };
        folder.write(&format!("{}.{extension}", stage.name()), &executable.dump(stage, &[])?)
    })
}

pub(super) fn write_variant(jit: &Jit, kernel: usize, arguments: &[i64], in_place: bool) -> Result<()> {
    let Some(folder) = &jit.dump_folder else { return Ok(()) };
    let variant = folder.variants.fetch_add(1, Ordering::Relaxed);
    Stage::ALL.iter().filter(|stage| stage.needs_inputs()).try_for_each(|&stage| {
        folder.write(
            &format!("kernel{kernel}-variant{variant}.{}.txt", stage.name()),
            &jit.variant_text(stage, kernel, arguments, in_place)?,
        )
    })
}
