//! Files of arrays: .npy with one, and .npz or safetensors with several. The first bytes tell which it is.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use fuselift::View;
use fuselift::ir::Literal;
use fuselift::onnx::quoted;
use zip::ZipArchive;

use crate::npy::{self, Array};
use crate::{Result, tell};

/// No stream inflates to more than this many times its length.
const MOST_INFLATION: u64 = 1032;

/// The arrays that the arguments of `--input` give, by name. `inputs` are the model's.
pub fn read(arguments: &[String], inputs: &[&str]) -> Result<Vec<(String, Array)>> {
    let mut arrays = Vec::new();
    for argument in arguments {
        match split(argument, inputs) {
            (Some(name), path) => {
                let array = one(&path, name).map_err(|error| format!("input '{name}': {}: {error}", path.display()))?;
                arrays.push((name.to_owned(), array));
            }
            (None, path) => arrays.extend(all(&path, inputs).map_err(|error| format!("{argument}: {error}"))?),
        }
    }
    Ok(arrays)
}

/// An input's name, if there is one, and a path. Either may hold a `=` of its own.
fn split<'a>(argument: &'a str, inputs: &[&str]) -> (Option<&'a str>, PathBuf) {
    let mut splits = argument.match_indices('=').map(|(at, _)| (&argument[..at], &argument[at + 1..]));
    let longest_name = splits.clone().rfind(|(name, _)| inputs.contains(name));
    match longest_name.or_else(|| splits.next().filter(|_| !Path::new(argument).exists())) {
        Some((name, path)) => (Some(name), path.into()),
        None => (None, argument.into()),
    }
}

/// The file's array of this name, or its only one.
fn one(path: &Path, name: &str) -> Result<Array> {
    let Some(mut archive) = Archive::open(path)? else { return npy::read(path) };
    match &archive.names()[..] {
        [only] => archive.read(only),
        names if names.iter().any(|own| own == name) => archive.read(name),
        names => Err(format!("it has no array of that name, only {}", quoted(names.iter().map(|own| &**own))).into()),
    }
}

/// Those of the file's arrays that have an input's name.
fn all(path: &Path, inputs: &[&str]) -> Result<Vec<(String, Array)>> {
    let Some(mut archive) = Archive::open(path)? else {
        npy::read(path)?;
        return Err("its array has no name; give it one, as in --input NAME=FILE".into());
    };
    let inputs_by_name = BTreeSet::from_iter(inputs.iter().copied());
    let (wanted, others): (Vec<_>, Vec<_>) =
        archive.names().into_iter().partition(|own| inputs_by_name.contains(&**own));
    let unused = quoted(others.iter().map(|name| &**name));
    if wanted.is_empty() {
        return Err(format!("its arrays are {unused}, but the model's inputs are: {}", quoted(inputs.to_vec())).into());
    }
    if !others.is_empty() {
        tell("note", &format!("{}: leaving out {unused}, which the model does not take", path.display()));
    }
    wanted.into_iter().map(|name| archive.read(&name).map(|array| (name, array))).collect()
}

/// Only the arrays that are asked for are read, so the others may be of any size and dtype.
enum Archive {
    /// With the position of each array, and the length of the file.
    Npz(ZipArchive<BufReader<File>>, BTreeMap<String, usize>, u64),
    Safetensors(BTreeMap<String, fuselift::Result<Literal>>),
}

impl Archive {
    /// `None` for any other file. A pipe is left unread.
    fn open(path: &Path) -> Result<Option<Archive>> {
        let (metadata, mut start) = (path.metadata()?, Vec::new());
        if metadata.is_file() {
            File::open(path)?.take(9).read_to_end(&mut start)?;
        }
        Ok(match start[..] {
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Some(Archive::npz(path, metadata.len())?),
            [_, _, _, _, 0, 0, 0, 0, b'{'] => Some(Archive::Safetensors(fuselift::onnx::load_safetensors(path)?)),
            _ => None,
        })
    }

    fn npz(path: &Path, length: u64) -> Result<Archive> {
        let zip = ZipArchive::new(BufReader::new(File::open(path)?));
        let zip = zip.map_err(|error| format!("the zip archive is damaged or cut short: {error}"))?;
        let array = |position| {
            let member = zip.name_for_index(position)?.ok()?;
            let (name, extension) = member.rsplit_once('.')?;
            // The Finder adds a twin of each file that it compresses.
            let is_array = extension.eq_ignore_ascii_case("npy") && !name.starts_with("__MACOSX/");
            is_array.then(|| (name.to_owned(), position))
        };
        let positions: BTreeMap<String, usize> = (0..zip.len()).filter_map(array).collect();
        if positions.is_empty() {
            return Err("this zip archive holds no .npy file, so it is not one that numpy.savez has written".into());
        }
        Ok(Archive::Npz(zip, positions, length))
    }

    fn names(&self) -> Vec<String> {
        match self {
            Archive::Npz(_, positions, _) => positions.keys().cloned().collect(),
            Archive::Safetensors(tensors) => tensors.keys().cloned().collect(),
        }
    }

    /// One of its [`names`](Self::names).
    fn read(&mut self, name: &str) -> Result<Array> {
        match self {
            Archive::Npz(zip, positions, length) => {
                inflate(zip, positions[name], *length).map_err(|error| format!("array '{name}': {error}").into())
            }
            Archive::Safetensors(tensors) => Ok(Array::dense(View::from(&tensors[name].clone()?).to_tensor()?)),
        }
    }
}

fn inflate(zip: &mut ZipArchive<BufReader<File>>, position: usize, zip_length: u64) -> Result<Array> {
    let mut member = zip.by_index(position)?;
    let length = member.size();
    if length > zip_length.saturating_mul(MOST_INFLATION) {
        return Err(format!("it claims {length} bytes, which an archive of {zip_length} cannot hold").into());
    }
    let array = npy::read_sized(&mut member, length)?;
    // Only a read at the end compares the checksum.
    match member.read(&mut [0])? {
        0 => Ok(array),
        _ => Err("it is longer than the archive says".into()),
    }
}
