//! What runs compiled code. It builds without the compiler, and knows nothing of graphs.

pub(crate) mod arithmetic;
pub(crate) mod code;
mod executable;
pub(crate) mod fork;
mod guest;
mod launch;
pub(crate) mod memory;
pub(crate) mod plan;
mod pool;
mod tensor;
pub(crate) mod threads;
pub(crate) mod variant;
mod view;

pub use executable::Executable;
pub(crate) use executable::{Context, Evaluator};
pub use memory::Allocator;
pub use tensor::Tensor;
pub use threads::{ThreadPool, Threads};
pub use view::{View, ViewMut};

use fuselift_ir::{Error, ErrorKind};

pub(crate) fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}
