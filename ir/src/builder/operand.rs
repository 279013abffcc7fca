//! Values and Rust numbers as operands, and the operators on them.

use std::ops;

use crate::number::Number;
use crate::{BinaryOp, UnaryOp, Value};

/// A [`Value`], or a Rust number or bool, which takes the dtype of the other operand and must fit it.
///
/// On the left of an operator a number is an `f64` or an `i64`, so that its type can be inferred.
pub trait Operand<'b>: Copy {
    #[doc(hidden)]
    fn into_argument(self) -> Argument<'b>;
}

/// Not nameable from outside, which seals [`Operand`].
#[derive(Clone, Copy, Debug)]
pub enum Argument<'b> {
    Value(Value<'b>),
    Number(Number),
}

impl<'b> Operand<'b> for Argument<'b> {
    fn into_argument(self) -> Argument<'b> {
        self
    }
}

impl<'b> Operand<'b> for Value<'b> {
    fn into_argument(self) -> Argument<'b> {
        Argument::Value(self)
    }
}

macro_rules! numbers {
    ($($variant:ident: $($rust:ty)*;)*) => {$($(
        impl<'b> Operand<'b> for $rust {
            fn into_argument(self) -> Argument<'b> {
                Argument::Number(Number::$variant(self.into()))
            }
        }
    )*)*};
}

numbers! {
    Float: half::f16 half::bf16 f32 f64;
    Integer: i8 i16 i32 i64 u8 u16 u32 u64;
    Bool: bool;
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident: $($left:ty)*;)*) => {$(
        impl<'b, T: Operand<'b>> ops::$trait<T> for Value<'b> {
            type Output = Value<'b>;

            #[track_caller]
            fn $method(self, right: T) -> Value<'b> {
                self.binary(BinaryOp::$op, right)
            }
        }

        $(impl<'b> ops::$trait<Value<'b>> for $left {
            type Output = Value<'b>;

            #[track_caller]
            fn $method(self, right: Value<'b>) -> Value<'b> {
                right.builder.scalar(right.dtype(), self).binary(BinaryOp::$op, right)
            }
        })*
    )*};
}

operators! {
    Add add Add: f64 i64;
    Sub sub Sub: f64 i64;
    Mul mul Mul: f64 i64;
    Div div Div: f64 i64;
    Rem rem Rem: f64 i64;
    BitAnd bitand And: i64 bool;
    BitOr bitor Or: i64 bool;
    BitXor bitxor Xor: i64 bool;
    Shl shl ShiftLeft: i64;
    Shr shr ShiftRight: i64;
}

impl<'b> ops::Neg for Value<'b> {
    type Output = Value<'b>;

    #[track_caller]
    fn neg(self) -> Value<'b> {
        self.unary(UnaryOp::Neg)
    }
}

impl<'b> ops::Not for Value<'b> {
    type Output = Value<'b>;

    #[track_caller]
    fn not(self) -> Value<'b> {
        self.unary(UnaryOp::Not)
    }
}
