//! The files of a model: its own, and those that hold its external data.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fuselift_ir::{Error, ErrorKind, Literal, Result};
use prost::bytes::Bytes;

use crate::files::refuse_lfs_pointer;
use crate::runtime::mapping::Mapping;

/// A smaller file is read. That is quicker, and it may then be overwritten while the model is in use.
const MAPPED_FROM: u64 = 1 << 20;

/// All the bytes of a file.
#[derive(Clone)]
pub struct Contents {
    pub bytes: Literal,
    pub mapping: Option<Mapping>,
}

impl Contents {
    pub fn open(path: &Path) -> Result<Contents> {
        let contents = Contents::map_or_read(path).map_err(read_failure)?;
        refuse_lfs_pointer(contents.bytes.bytes()).map(|()| contents)
    }

    pub fn of(buffer: impl AsRef<[u8]> + Send + 'static) -> Contents {
        // `Bytes` asks the buffer for its slice only once.
        let shared: Arc<dyn AsRef<[u8]> + Send + Sync> = Arc::new(Bytes::from_owner(buffer));
        Contents { bytes: Literal::from_storage(shared), mapping: None }
    }

    fn map_or_read(path: &Path) -> io::Result<Contents> {
        let mut file = File::open(path)?;
        // Some file systems cannot map.
        if file.metadata()?.len() >= MAPPED_FROM
            && let Ok(mapping) = Mapping::new(&file, path)
        {
            return Ok(Contents { bytes: Literal::from_storage(mapping.clone()), mapping: Some(mapping) });
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        Ok(Contents { bytes: Literal::from_storage(bytes), mapping: None })
    }
}

/// Finds external data by its location. Each file is opened once, however many tensors it holds.
#[derive(Default)]
pub struct Files {
    folder: Option<PathBuf>,
    /// The folder that the model's own link leads to.
    linked_folder: Option<PathBuf>,
    opened: Mutex<BTreeMap<String, Contents>>,
}

impl Files {
    /// `given` files are taken in place of those in the folder, which is the model's by default.
    pub fn new(model: Option<&Path>, folder: Option<&Path>, given: BTreeMap<String, Contents>) -> Result<Files> {
        let folder = folder.map(Path::to_owned).or_else(|| Some(model?.with_file_name(".")));
        let resolve = |folder: PathBuf| resolved(&folder).map_err(|error| error.context(folder.display()));
        let linked_folder = model.and_then(|model| Some(model.canonicalize().ok()?.parent()?.to_owned()));
        Ok(Files { folder: folder.map(resolve).transpose()?, linked_folder, opened: Mutex::new(given) })
    }

    pub fn get(&self, location: &str) -> Result<Literal> {
        if let Some(contents) = self.opened().get(location) {
            return refuse_lfs_pointer(contents.bytes.bytes()).map(|()| contents.bytes.clone());
        }
        let contents = Contents::open(&self.find(Path::new(location))?)?;
        Ok(self.opened().entry(location.to_owned()).or_insert(contents).bytes.clone())
    }

    pub fn opened(&self) -> MutexGuard<'_, BTreeMap<String, Contents>> {
        self.opened.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn find(&self, location: &Path) -> Result<PathBuf> {
        let folder = self.folder.as_ref();
        let folder = folder.ok_or_else(|| invalid!("it was not given, and the model was not loaded from a path"))?;
        let stays_inside = location.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        ensure!(stays_inside, "it lies outside the model's folder");

        // A link may also lead to where the model's own link does, as both do in a Hugging Face cache.
        let path = resolved(&folder.join(location))?;
        let is_beside = path.starts_with(folder) || path.parent() == self.linked_folder.as_deref();
        ensure!(is_beside, "it is a link to {}, outside the model's folder", path.display());
        ensure!(path.is_file(), "it is not a regular file");
        Ok(path)
    }
}

fn resolved(path: &Path) -> Result<PathBuf> {
    path.canonicalize().map_err(read_failure)
}

fn read_failure(error: io::Error) -> Error {
    let kind = if error.kind() == io::ErrorKind::OutOfMemory { ErrorKind::OverLimit } else { ErrorKind::InvalidInput };
    Error::new(kind, error.to_string())
}
