//! Import of ONNX models as graphs. To run one, use a [`Session`](crate::Session).
//!
//! ```no_run
//! let graph = fuselift::onnx::load("model.onnx")?;
//! println!("{} inputs", graph.signature().inputs.len());
//! # Ok::<(), fuselift::ir::Error>(())
//! ```

macro_rules! invalid {
    ($($message:tt)*) => { fuselift_ir::Error::new(fuselift_ir::ErrorKind::InvalidInput, format!($($message)*)) };
}

macro_rules! unsupported {
    ($($message:tt)*) => { fuselift_ir::Error::new(fuselift_ir::ErrorKind::Unsupported, format!($($message)*)) };
}

/// For what the import could do if it knew an input's shape or elements. A session then tries again with those.
macro_rules! needs_inputs {
    ($($message:tt)*) => { fuselift_ir::Error::new(fuselift_ir::ErrorKind::NeedsInputs, format!($($message)*)) };
}

/// Returns an invalid-input error unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        match $condition {
            true => {}
            false => return Err(invalid!($($message)*)),
        }
    };
}

mod bounds;
mod budget;
mod constants;
mod files;
mod functions;
mod import;
mod interface;
mod locations;
mod model;
mod names;
mod narrow;
mod nested;
mod node;
mod ops;
mod order;
mod proto;
mod reader;
mod safetensors;
mod scope;
mod sizes;
mod subset;
mod survey;
#[cfg(test)]
mod tests;
mod weights;

use std::collections::BTreeMap;
use std::path::Path;

use fuselift_ir::{Graph, Literal, Result};

pub(crate) use files::Contents;
pub use interface::{Dimension, Metadata, ValueInfo};
#[doc(hidden)]
pub use locations::external_locations;
#[doc(hidden)]
pub use model::Parts;
pub(crate) use model::{Model, Supplies};
#[doc(hidden)]
pub use names::quoted;
pub(crate) use reader::Reader;
pub(crate) use subset::Subset;

/// Imports the model in this file. External data comes from the same folder.
///
/// Large files are mapped, and must not be written to while the graph or an executable of it lives.
pub fn load(path: impl AsRef<Path>) -> Result<Graph> {
    Importer::new().load(path)
}

/// Imports a model that has no external data. A `Vec` is taken over, and the weights stay in it.
pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Result<Graph> {
    Importer::new().decode(bytes)
}

/// The tensors of a safetensors file, by name. One of a dtype that fuselift lacks is an error of its own.
///
/// A large file is mapped, and must not be written to while one of its tensors lives.
#[doc(hidden)]
pub fn load_safetensors(path: impl AsRef<Path>) -> Result<BTreeMap<String, Result<Literal>>> {
    safetensors::tensors(&Contents::open(path.as_ref())?.bytes)
}

/// Imports a model with some knowledge of the inputs that it will get.
///
/// Few models need that. The graph stays as general as the model, except where a graph cannot be:
/// its ranks and axes are fixed. If one of those follows from the knowledge given here, every call
/// checks that it still holds.
#[derive(Clone, Debug, Default)]
pub struct Importer {
    shapes: BTreeMap<String, Vec<usize>>,
    values: BTreeMap<String, Vec<i64>>,
}

impl Importer {
    /// An importer that knows nothing of the inputs.
    pub fn new() -> Importer {
        Importer::default()
    }

    /// Says that calls will feed this input, for example with this shape.
    ///
    /// An input that has an initializer as its default is a constant unless it is fed. An input
    /// without a declared shape gets this rank. A name that the model lacks has no effect.
    #[must_use]
    pub fn feed(mut self, name: &str, shape: &[usize]) -> Importer {
        self.shapes.insert(name.to_owned(), shape.to_vec());
        self
    }

    /// Gives the elements of an integer input, in case the model uses them as axes.
    #[must_use]
    pub fn values(mut self, name: &str, values: &[i64]) -> Importer {
        self.values.insert(name.to_owned(), values.to_vec());
        self
    }

    /// As [`load`].
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Graph> {
        let path = path.as_ref();
        Model::load(path, &Supplies::default())
            .and_then(|model| model.import(self))
            .map_err(|error| error.context(path.display()))
    }

    /// As [`from_bytes`].
    pub fn decode(&self, bytes: impl Into<Vec<u8>>) -> Result<Graph> {
        Model::from_bytes(bytes.into(), &Supplies::default())?.import(self)
    }
}
