//! The tensor graph IR of fuselift.

mod dim;
mod dtype;
#[cfg(feature = "graph")]
mod op;
mod signature;

pub use dim::{Atom, Dim, Symbol, Term};
pub use dtype::{DType, DTypeKind, Element};
#[cfg(feature = "graph")]
pub use op::{BinaryOp, CompareOp, Op, PadAxis, ReduceOp, SliceAxis, UnaryOp};
pub use signature::{Constraint, Input, MAX_RANK, Output, Relation, Shape, Signature, TensorType};
