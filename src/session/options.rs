//! What a caller can choose about a session, and about one run.

use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};

use fuselift_ir::Literal;

use crate::compile::CompileOptions;
use crate::onnx::{Contents, Reader, Supplies};
use crate::runtime::watch::Cancellation;

/// Options for loading a [`Session`](crate::Session).
#[derive(Clone, Default)]
#[must_use]
pub struct SessionOptions {
    pub(super) compile: CompileOptions,
    pub(super) supplies: Supplies,
}

/// Options for one run of a [`Session`](crate::Session).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RunOptions {
    pub(super) cancellation: Option<Cancellation>,
}

impl SessionOptions {
    /// The default [`CompileOptions`], with external data from the model's folder.
    pub fn new() -> SessionOptions {
        SessionOptions::default()
    }

    /// How to compile the model, and on how many threads to run it. Unless they name a kernel
    /// cache, the session has its own.
    pub fn compile_options(self, compile: CompileOptions) -> SessionOptions {
        SessionOptions { compile, ..self }
    }

    /// Looks for external data in this folder, in place of the model's.
    pub fn external_folder(mut self, folder: impl Into<PathBuf>) -> SessionOptions {
        self.supplies.folder = Some(folder.into());
        self
    }

    /// Gives the contents of the file of external data that the model calls `location`. They are not copied.
    pub fn external_file(mut self, location: &str, contents: impl AsRef<[u8]> + Send + 'static) -> SessionOptions {
        self.supplies.files.insert(location.to_owned(), Contents::of(contents));
        self
    }

    /// Gives a file of external data of this many bytes, which need not fit in memory. `read` fills a
    /// buffer from an offset. Large tensors are read when they are compiled.
    #[doc(hidden)]
    pub fn external_reader(
        mut self,
        location: &str,
        bytes: u64,
        read: impl Fn(u64, &mut [u8]) -> io::Result<()> + Send + Sync + 'static,
    ) -> SessionOptions {
        self.supplies.readers.insert(location.to_owned(), Arc::new(Reader::new(bytes, Arc::new(read))));
        self
    }

    /// Maps a safetensors file, each of whose tensors replaces the initializer of its name.
    pub fn safetensors(mut self, path: impl Into<PathBuf>) -> SessionOptions {
        self.supplies.safetensors.push(path.into());
        self
    }

    /// Replaces an initializer, external or not, with a tensor of the same type.
    pub fn initializer(mut self, name: &str, value: Literal) -> SessionOptions {
        self.supplies.initializers.insert(name.to_owned(), value);
        self
    }

    /// Fixes the size of the symbolic dimensions that have this name or denotation, if there are any.
    pub fn dimension(mut self, name: &str, size: usize) -> SessionOptions {
        self.supplies.sizes.insert(name.to_owned(), size);
        self
    }
}

impl RunOptions {
    /// A run that nothing stops.
    pub fn new() -> RunOptions {
        RunOptions::default()
    }

    /// Lets this switch stop the run.
    pub fn cancellation(self, cancellation: &Cancellation) -> RunOptions {
        RunOptions { cancellation: Some(cancellation.clone()) }
    }
}

impl fmt::Debug for SessionOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SessionOptions").field("compile", &self.compile).finish_non_exhaustive()
    }
}
