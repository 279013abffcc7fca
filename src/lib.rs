//! A tensor graph compiler that fuses ops into native CPU kernels, in about a millisecond.
//!
//! Make a [`Graph`] with a [`Builder`] or with [`parse`], [compile](Executable::compile) it, and
//! [call](Executable::call) it on [`View`]s of your own memory.
//!
//! ```
//! use fuselift::{Builder, CompileOptions, DType, Executable, View, shape};
//!
//! let builder = Builder::new("scaled_softmax");
//! let x = builder.input("x", DType::F32, shape!["rows", 2]);
//! builder.output("y", (x * 0.5).softmax(&[1]));
//! let executable = Executable::compile(&builder.finish()?, &CompileOptions::new())?;
//! assert_eq!(executable.kernel_count(), 1);
//!
//! let outputs = executable.call(&[View::new(&[3.0_f32, 3.0, -1e9, 0.0], &[2, 2])?])?;
//! assert_eq!(outputs[0].as_slice::<f32>()?, [0.5, 0.5, 0.0, 1.0]);
//! # Ok::<(), fuselift::Error>(())
//! ```
//!
//! A whole ONNX model runs in a `Session`, and a precompiled [`Module`] runs without the compiler.
//! A framework starts from a [`Client`], which adds devices, buffers, asynchronous calls and a cache
//! of compiled graphs.

// Only the compiler writes plans, only sessions watch their calls, and only explanations read all of that.
#![cfg_attr(not(all(feature = "onnx", feature = "explain")), allow(dead_code, unused_imports))]

// In the order of the pipeline: each module imports only from those before it.
mod target;

mod runtime;

#[cfg(feature = "compiler")]
mod scalar;

#[cfg(feature = "compiler")]
mod indexing;

#[cfg(feature = "compiler")]
mod lines;

#[cfg(feature = "compiler")]
mod simplify;

#[cfg(feature = "compiler")]
mod layout;

#[cfg(feature = "compiler")]
mod fuse;

#[cfg(feature = "compiler")]
mod words;

#[cfg(feature = "compiler")]
mod kernel;

#[cfg(feature = "compiler")]
mod schedule;

#[cfg(feature = "compiler")]
mod loops;

#[cfg(feature = "compiler")]
mod backend;

#[cfg(feature = "compiler")]
mod cache;

#[cfg(feature = "compiler")]
mod compile;

#[cfg(feature = "compiler")]
#[doc(hidden)]
pub mod check;

#[cfg(feature = "compiler")]
#[cfg_attr(not(feature = "object"), allow(dead_code))]
mod standalone;

mod files;

#[cfg(feature = "object")]
mod object;

#[cfg(feature = "wasm")]
mod wasm;

#[cfg(feature = "explain")]
mod explain;

#[cfg(feature = "wasmtime")]
mod wasm_host;

mod module;

mod client;

#[cfg(feature = "compiler")]
pub mod partition;

#[cfg(feature = "ndarray")]
mod ndarray;

#[cfg(feature = "onnx")]
pub mod onnx;

#[cfg(feature = "onnx")]
mod session;

#[cfg(feature = "compiler")]
pub use cache::{CacheStatistics, KernelCache};
#[cfg(feature = "compiler")]
pub use check::{CheckOptions, CheckReport, Reproducer};
pub use client::{
    Buffer, BufferGuard, Client, ClientBuilder, Device, DeviceOptions, Event, ExecuteOptions, Execution,
    LoadedExecutable, Loader, Started,
};
#[cfg(feature = "compiler")]
pub use compile::{Backend, CompileOptions, ExportOptions, Recompile, Stage, Statistics};
#[cfg(feature = "explain")]
pub use explain::{ExplainOptions, Explanation};
#[doc(hidden)]
pub use files::{refuse_lfs_pointer, replace as replace_files};
pub use fuselift_ir as ir;
#[cfg(feature = "compiler")]
pub use fuselift_ir::{Builder, Graph, parse, shape};
pub use fuselift_ir::{Callback, DType, Error, ErrorKind, Result};
pub use module::Module;
#[cfg(feature = "object")]
pub use object::{ObjectFile, ObjectFormat};
#[cfg(feature = "onnx")]
pub use runtime::watch::Cancellation;
pub use runtime::{Allocator, Argument, Executable, Tensor, ThreadPool, Threads, View, ViewMut};
#[cfg(feature = "onnx")]
pub use session::{Profile, RunOptions, Session, SessionOptions};
pub use target::FeatureSet;
#[cfg(feature = "wasm")]
pub use wasm::{WasmModule, WasmOptions};
#[cfg(feature = "wasmtime")]
pub use wasm_host::{GraphExecutor, GraphExecutorOptions};

#[cfg(all(doctest, feature = "compiler"))]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(all(doctest, feature = "compiler"))]
#[doc = include_str!("../docs/embedding.md")]
struct EmbeddingManual;

#[cfg(all(doctest, feature = "compiler"))]
#[doc = include_str!("../docs/modules.md")]
struct ModulesManual;

#[cfg(all(doctest, feature = "wasm", feature = "wasmtime"))]
#[doc = include_str!("../docs/webassembly.md")]
struct WebAssemblyManual;
