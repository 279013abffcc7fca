//! `fuselift._native`: the private module under the Python package.

mod arrays;
mod builder;
mod check;
mod dim;
mod dlpack;
mod dtypes;
mod error;
mod executable;
mod explain;
mod graph;
mod jit;
mod session;
mod settings;
mod torch;
mod value;

use pyo3::prelude::*;

#[pymodule(gil_used = true)]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.py().import("numpy")?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<builder::Builder>()?;
    module.add_class::<check::Report>()?;
    module.add_class::<dim::Dim>()?;
    module.add_class::<executable::Executable>()?;
    module.add_class::<explain::Explanation>()?;
    module.add_class::<graph::Graph>()?;
    module.add_class::<session::Cancellation>()?;
    module.add_class::<session::Session>()?;
    module.add_class::<jit::Dispatcher>()?;
    module.add_class::<jit::Steps>()?;
    module.add_class::<jit::Variant>()?;
    module.add_class::<torch::TorchHost>()?;
    module.add_class::<torch::TorchKernel>()?;
    module.add_class::<value::Value>()?;
    module.add_function(wrap_pyfunction!(jit::describe_array, module)?)?;
    module.add_function(wrap_pyfunction!(dtypes::dtype_name, module)?)?;
    module.add_function(wrap_pyfunction!(dtypes::numpy_dtype, module)?)?;
    module.add_function(wrap_pyfunction!(explain::explain_torch_kernels, module)?)?;
    module.add_function(wrap_pyfunction!(check::log_retrace, module)?)?;
    check::start_logging(module.py())
}
