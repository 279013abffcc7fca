//! A tensor graph compiler that fuses ops into native CPU kernels.
#![allow(dead_code, unused_imports)]

#[cfg(feature = "compiler")]
mod backend;
#[cfg(feature = "compiler")]
mod cache;
#[cfg(feature = "compiler")]
mod loops;
#[cfg(feature = "onnx")]
pub mod onnx;
mod runtime;
mod target;

pub use fuselift_ir as ir;
pub use target::FeatureSet;
