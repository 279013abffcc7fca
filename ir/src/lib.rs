//! The tensor graph IR of fuselift.
//!
//! A [`Builder`] or [`parse`] makes a [`Graph`], whose nodes are [`Op`]s over tensors with symbolic
//! sizes ([`Dim`]). Its [`Signature`] says what a call must satisfy, and [`interpret()`] says what it
//! computes. Without the `graph` feature, only the types that a runtime needs are left.
//!
//! What is hidden from this documentation is for fuselift's own crates, and may change in any release.
//!
//! ```
//! use fuselift_ir::{Literal, interpret, parse};
//!
//! let module = parse("func steps(x: i32[n]) -> (y) { y = x[1:] - x[:-1] }")?;
//! let outputs = interpret(&module.functions()[0], &[Literal::from_slice(&[1, 4, 9], &[3])?])?;
//! assert_eq!(outputs[0].to_vec::<i32>()?, [3, 5]);
//! # Ok::<(), fuselift_ir::Error>(())
//! ```

#[cfg(feature = "graph")]
mod builder;
mod callback;
mod dim;
mod dtype;
mod error;
#[cfg(feature = "graph")]
mod flow;
#[cfg(feature = "graph")]
mod gradient;
#[cfg(feature = "graph")]
mod graph;
#[cfg(feature = "graph")]
mod interpret;
mod list;
mod literal;
#[cfg(feature = "graph")]
mod number;
#[cfg(feature = "graph")]
mod op;
mod signature;
mod storage;
#[cfg(feature = "graph")]
mod text;

#[cfg(feature = "graph")]
pub use builder::{Builder, ConvOptions, Operand, Slice, Trip, Value};
pub use callback::{Callback, CallbackError, Dense, DenseMut};
pub use dim::{Atom, Dim, Symbol, Term};
pub use dtype::{DType, DTypeKind, Element};
pub use error::{Error, ErrorKind, Result};
#[cfg(feature = "graph")]
pub use flow::{Branch, Loop};
#[cfg(feature = "graph")]
pub use gradient::GradientOptions;
#[cfg(feature = "graph")]
pub use graph::{Binders, Graph, MAX_NODES, Module, NodeId, Origin, Source, SourceId};
#[cfg(feature = "graph")]
pub use interpret::{evaluate_element, evaluate_op, interpret};
pub use list::{List, ListIntoIter};
pub use literal::Literal;
#[cfg(feature = "graph")]
pub use number::Number;
#[cfg(feature = "graph")]
pub use op::{
    BinaryOp, CompareOp, Cumulative, Op, Opaque, PadAxis, ReduceOp, Scatter, SliceAxis, Sort, UnaryOp, WindowAxis,
};
pub use signature::{Constraint, Input, MAX_RANK, Output, Relation, Shape, Signature, TensorType};
pub use storage::Storage;
#[cfg(feature = "graph")]
pub use text::parse;
