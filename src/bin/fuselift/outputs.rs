//! Writing files: all of a call's outputs or none, and never in place of what the command reads.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use fuselift::{Tensor, replace_files};

use crate::{Result, npy};

/// Leaves room for a suffix and the extension in the 255 bytes that file systems allow.
const LONGEST_STEM: usize = 230;

pub fn write(folder: &Path, names: &[&str], tensors: &[Tensor]) -> Result<()> {
    fs::create_dir_all(folder).map_err(|error| failure(folder, error))?;
    let paths = Vec::from_iter(file_names(names).iter().map(|file| folder.join(file)));
    let headers = Vec::from_iter(tensors.iter().map(npy::header));
    let contents = Vec::from_iter(headers.iter().zip(tensors).map(|(header, tensor)| [&header[..], tensor.bytes()]));
    let files = Vec::from_iter(paths.iter().zip(&contents).map(|(path, pieces)| (path.as_path(), &pieces[..])));
    Ok(replace_files(&files)?)
}

/// Replaces the file only once all of the text is written.
pub fn write_text(path: &Path, text: &str) -> Result<()> {
    Ok(replace_files(&[(path, &[text.as_bytes()])])?)
}

/// Finds the usual mistakes in the path that an option gives, before long work is spent on its file.
pub fn check_path(read: &[&Path], option: &str, path: &Path) -> Result<()> {
    if path.is_dir() {
        return Err(failure(path, io::ErrorKind::IsADirectory.into()).into());
    }
    path.with_file_name(".").metadata().map_err(|error| failure(path, error))?;
    spare(read, option, path)
}

/// Refuses a path that leads to one of the files that are read.
pub fn spare(read: &[&Path], option: &str, path: &Path) -> Result<()> {
    let is_read = |written: PathBuf| read.iter().any(|own| own.canonicalize().is_ok_and(|own| own == written));
    match path.is_file() && path.canonicalize().is_ok_and(is_read) {
        true => Err(format!("{option} would replace {}, which this command reads", path.display()).into()),
        false => Ok(()),
    }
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
