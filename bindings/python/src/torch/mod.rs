//! What the `torch.compile` back end calls at run time.

mod host;
mod kernel;
mod openmp;

pub use host::TorchHost;
pub use kernel::TorchKernel;
