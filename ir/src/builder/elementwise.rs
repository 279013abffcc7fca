//! The basic elementwise ops.

use super::Argument;
use crate::number::Number;
use crate::{BinaryOp, Builder, CompareOp, DType, Op, Operand, UnaryOp, Value};

impl<'b> Value<'b> {
    /// Applies a function of one operand.
    #[track_caller]
    pub fn unary(self, op: UnaryOp) -> Value<'b> {
        self.then(Ok(Op::Unary(op)))
    }

    /// Applies a function of two operands of one dtype, broadcasting them.
    #[track_caller]
    pub fn binary(self, op: BinaryOp, other: impl Operand<'b>) -> Value<'b> {
        self.builder.elementwise(Op::Binary(op), [self, self.builder.scalar(self.dtype(), other)])
    }

    /// Compares two operands of one dtype, broadcasting them.
    #[track_caller]
    pub fn compare(self, op: CompareOp, other: impl Operand<'b>) -> Value<'b> {
        self.builder.elementwise(Op::Compare(op), [self, self.builder.scalar(self.dtype(), other)])
    }

    /// `if_true` where this bool tensor is true, and else `if_false`. Two numbers become f32, i64 or bool.
    #[track_caller]
    pub fn select(self, if_true: impl Operand<'b>, if_false: impl Operand<'b>) -> Value<'b> {
        let dtype = Argument::common_dtype(if_true.into_argument(), if_false.into_argument());
        let builder = self.builder;
        builder.elementwise(Op::Select, [self, builder.scalar(dtype, if_true), builder.scalar(dtype, if_false)])
    }

    /// Converts it to another dtype.
    #[track_caller]
    pub fn cast(self, dtype: DType) -> Value<'b> {
        self.then(Ok(Op::Cast(dtype)))
    }

    /// Reads its bits as another dtype of the same size.
    #[track_caller]
    pub fn bitcast(self, dtype: DType) -> Value<'b> {
        self.then(Ok(Op::Bitcast(dtype)))
    }

    /// `min(max(x, low), high)`.
    #[track_caller]
    pub fn clamp(self, low: impl Operand<'b>, high: impl Operand<'b>) -> Value<'b> {
        self.maximum(low).minimum(high)
    }

    /// `x` to a power. A literal exponent of 1, 2, 3 or 4 becomes products.
    #[track_caller]
    pub fn pow(self, exponent: impl Operand<'b>) -> Value<'b> {
        let literal = match exponent.into_argument() {
            Argument::Number(number) if BinaryOp::Pow.accepts(self.dtype()) => Some(number),
            _ => None,
        };
        match literal.filter(|number| !matches!(number, Number::Bool(_))).map(Number::to_f64) {
            Some(1.0) => self,
            Some(2.0) => self * self,
            Some(3.0) => self * self * self,
            Some(4.0) => self.pow(2).pow(2),
            _ => self.binary(BinaryOp::Pow, exponent),
        }
    }
}

impl<'b> Argument<'b> {
    /// A tensor even if it is a number, which then takes its default dtype.
    #[track_caller]
    pub(crate) fn into_value(self, builder: &'b Builder) -> Value<'b> {
        builder.scalar(self.common_dtype(self), self)
    }

    /// The dtype that numbers take when these two meet.
    pub(crate) fn common_dtype(self, other: Self) -> DType {
        match (self, other) {
            (Argument::Value(value), _) | (_, Argument::Value(value)) => value.dtype(),
            (_, Argument::Number(number @ Number::Float(_))) | (Argument::Number(number), _) => number.default_dtype(),
        }
    }
}

macro_rules! methods {
    ($apply:ident $table:ident: $($method:ident $op:ident),*) => {
        impl<'b> Value<'b> {$(
            methods!(@$apply $method $table $op);
        )*}
    };
    (@unary $method:ident $table:ident $op:ident) => {
        #[doc = concat!("Applies [`UnaryOp::", stringify!($op), "`].")]
        #[track_caller]
        pub fn $method(self) -> Value<'b> {
            self.unary($table::$op)
        }
    };
    (@$apply:ident $method:ident $table:ident $op:ident) => {
        #[doc = concat!("Applies [`", stringify!($table), "::", stringify!($op), "`].")]
        #[track_caller]
        pub fn $method(self, other: impl Operand<'b>) -> Value<'b> {
            self.$apply($table::$op, other)
        }
    };
}

methods!(unary UnaryOp:
    abs Abs, sign Sign, floor Floor, ceil Ceil, trunc Trunc, round Round, is_nan IsNan, is_inf IsInf,
    sqrt Sqrt, rsqrt Rsqrt, exp Exp, expm1 Expm1, log Log, log1p Log1p,
    sin Sin, cos Cos, tan Tan, asin Asin, acos Acos, atan Atan,
    sinh Sinh, cosh Cosh, tanh Tanh, asinh Asinh, acosh Acosh, atanh Atanh, erf Erf, erfc Erfc, sigmoid Sigmoid
);
methods!(binary BinaryOp: floor_div FloorDiv, modulo Mod, minimum Min, maximum Max, atan2 Atan2);
methods!(compare CompareOp: eq Eq, ne Ne, lt Lt, le Le, gt Gt, ge Ge);
