//! The tensor graph IR of fuselift.

#[cfg(feature = "graph")]
mod builder;
mod dim;
mod dtype;
mod error;
#[cfg(feature = "graph")]
mod graph;
#[cfg(feature = "graph")]
mod interpret;
mod literal;
#[cfg(feature = "graph")]
mod number;
#[cfg(feature = "graph")]
mod op;
mod signature;
#[cfg(feature = "graph")]
mod text;

#[cfg(feature = "graph")]
pub use builder::{Builder, Operand, Slice, Value};
pub use dim::{Atom, Dim, Symbol, Term};
pub use dtype::{DType, DTypeKind, Element};
pub use error::{Error, ErrorKind, Result};
#[cfg(feature = "graph")]
pub use graph::{Graph, MAX_NODES, Module, NodeId, Origin, Source, SourceId};
#[cfg(feature = "graph")]
pub use interpret::{evaluate_op, interpret};
pub use literal::Literal;
#[cfg(feature = "graph")]
pub use op::{BinaryOp, CompareOp, Op, PadAxis, ReduceOp, SliceAxis, UnaryOp};
pub use signature::{Constraint, Input, MAX_RANK, Output, Relation, Shape, Signature, TensorType};
#[cfg(feature = "graph")]
pub use text::parse;
