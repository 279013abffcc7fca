//! What runs compiled code. It builds without the compiler, and knows nothing of graphs.

pub(crate) mod arithmetic;
pub(crate) mod code;
mod executable;
mod launch;
mod memory;
pub(crate) mod plan;
mod pool;
mod tensor;
pub(crate) mod variant;
mod view;

pub(crate) use executable::Evaluator;
pub use executable::Executable;
pub use tensor::Tensor;
pub use view::{View, ViewMut};

use fuselift_ir::{Error, ErrorKind};

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}
