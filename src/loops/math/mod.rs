//! Approximations of the elementary functions on f32 and f64 lanes.

mod format;
mod lanes;

pub use format::power_of_two;
pub use lanes::{Lanes, expand, in_pieces};

use crate::ir::{BinaryOp, UnaryOp};

pub fn unary(op: UnaryOp, x: Lanes) -> Lanes {
    match op {
        UnaryOp::Rsqrt => 1.0 / x.sqrt(),
        _ => todo!("{op:?}"),
    }
}

pub fn binary<'a>(op: BinaryOp, _x: Lanes<'a>, _y: Lanes<'a>) -> Lanes<'a> {
    todo!("{op:?}")
}
