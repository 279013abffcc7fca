//! What runs compiled code. It builds without the compiler, and knows nothing of graphs.

mod ahead;
pub(crate) mod arenas;
pub(crate) mod arithmetic;
mod callback;
pub(crate) mod code;
pub(crate) mod code_memory;
mod executable;
mod executor;
pub(crate) mod fork;
mod guest;
mod launch;
pub(crate) mod layout;
pub(crate) mod mapping;
pub(crate) mod memory;
mod overlap;
mod pages;
pub(crate) mod perf;
pub(crate) mod plan;
mod pool;
mod print;
pub(crate) mod step;
pub(crate) mod stepper;
mod tensor;
pub(crate) mod threads;
pub(crate) mod twin;
pub(crate) mod variant;
mod view;
pub(crate) mod watch;

pub(crate) use executable::Context;
pub use executable::{Argument, Executable};
pub(crate) use executor::{Evaluator, Function};
pub use memory::Allocator;
pub use tensor::Tensor;
pub use threads::{ThreadPool, Threads};
pub use view::{View, ViewMut};

use fuselift_ir::{Error, ErrorKind};

pub(crate) fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}
