//! Writing a call's outputs to a folder: all of them, or none.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use fuselift::Tensor;
use tempfile::NamedTempFile;

use crate::{Result, npy};

/// Leaves room for a suffix and the extension in the 255 bytes that file systems allow.
const LONGEST_STEM: usize = 230;

pub fn write(folder: &Path, names: &[&str], tensors: &[Tensor]) -> Result<()> {
    let files = file_names(names);
    // The one cause of a failed rename that can be seen before any file is replaced.
    if let Some(path) = files.iter().map(|file| folder.join(file)).find(|path| path.is_dir()) {
        return Err(failure(&path, io::ErrorKind::IsADirectory.into()).into());
    }
    let staging = fs::create_dir_all(folder)
        .and_then(|()| tempfile::Builder::new().prefix(".fuselift").tempdir_in(folder))
        .map_err(|error| failure(folder, error))?;
    for (file, tensor) in files.iter().zip(tensors) {
        File::create(staging.path().join(file))
            .and_then(|mut writer| npy::write(&mut writer, tensor))
            .map_err(|error| failure(&folder.join(file), error))?;
    }
    for file in &files {
        let path = folder.join(file);
        fs::rename(staging.path().join(file), &path).map_err(|error| failure(&path, error))?;
    }
    Ok(())
}

/// Replaces the file only once all of the text is written.
pub fn write_text(path: &Path, text: &str) -> Result<()> {
    let write = || {
        let mut draft = draft_of(path)?;
        draft.as_file_mut().write_all(text.as_bytes())?;
        draft.persist(path).map(drop).map_err(io::Error::from)
    };
    Ok(write().map_err(|error| failure(path, error))?)
}

/// Fails as [`write_text`] would, before long work is spent on the text.
pub fn check_writable(path: &Path) -> Result<()> {
    Ok(draft_of(path).map(drop).map_err(|error| failure(path, error))?)
}

/// An empty file beside the path. Made this way, it has the usual permissions, and no error shows its name.
fn draft_of(path: &Path) -> io::Result<NamedTempFile> {
    if path.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    tempfile::Builder::new().prefix(".fuselift").make_in(path.with_file_name("."), |draft| File::create_new(draft))
}

fn failure(path: &Path, error: io::Error) -> String {
    format!("cannot write {}: {error}", path.display())
}

/// A distinct file for each name. A name that needs no change keeps its own; others get `_2`, `_3`, ….
fn file_names(names: &[&str]) -> Vec<PathBuf> {
    let ignores_case = cfg!(any(windows, target_os = "macos"));
    let mut taken = HashSet::new();
    let mut claim = |stem: &str| taken.insert(if ignores_case { stem.to_lowercase() } else { stem.to_owned() });

    let mut stems: Vec<String> = names.iter().map(|name| safe_stem(name)).collect();
    let settled: Vec<bool> = stems.iter().zip(names).map(|(stem, name)| stem == name && claim(stem)).collect();
    for (stem, _) in stems.iter_mut().zip(settled).filter(|(_, settled)| !settled) {
        let (base, mut number) = (stem.clone(), 1);
        while !claim(stem) {
            number += 1;
            *stem = format!("{base}_{number}");
        }
    }
    stems.into_iter().map(|stem| (stem + ".npy").into()).collect()
}

fn safe_stem(name: &str) -> String {
    let mut stem = name.replace(|letter: char| !letter.is_alphanumeric() && letter != '-', "_");
    stem.truncate(stem.floor_char_boundary(LONGEST_STEM));
    if stem.is_empty() { "_".to_owned() } else { stem }
}
