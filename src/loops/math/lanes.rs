//! A value together with its builder, so that an expansion reads like its formula.
//!
//! A float literal stands for that number in every lane. An integer literal stands for those bits,
//! in float lanes too. Shifts and the bitwise operators work on the bits of any lane.

use std::borrow::BorrowMut;
use std::cell::RefCell;
use std::ops;

use crate::loops::{BinaryOp, Builder, Condition, Conversion, Fma, Lane, Op, Pass, Shift, Type, UnaryOp, Value};

/// A vector or a mask.
#[derive(Clone, Copy)]
pub struct Lanes<'a> {
    builder: &'a RefCell<dyn BorrowMut<Builder> + 'a>,
    value: Value,
}

/// Builds `formula` of these values.
pub fn expand<const N: usize>(
    b: &mut Builder,
    inputs: [Value; N],
    formula: impl for<'a> FnOnce([Lanes<'a>; N]) -> Lanes<'a>,
) -> Value {
    expand_many(b, inputs, |inputs| [formula(inputs)])[0]
}

fn expand_many<const N: usize, const M: usize>(
    b: &mut Builder,
    inputs: [Value; N],
    formula: impl for<'a> FnOnce([Lanes<'a>; N]) -> [Lanes<'a>; M],
) -> [Value; M] {
    let builder = RefCell::new(b);
    formula(inputs.map(|value| Lanes { builder: &builder, value })).map(|result| result.value)
}

/// `formula(inputs)`, in as many pieces as it needs to have room for `widest` lanes.
pub fn in_pieces<'a, const N: usize>(
    widest: Lane,
    inputs: [Lanes<'a>; N],
    formula: &impl Fn([Lanes<'a>; N]) -> Lanes<'a>,
) -> Lanes<'a> {
    let lanes = inputs[0].count();
    if lanes * widest.bytes() <= inputs[0].with(|b| b.capabilities().vector_bytes) {
        return formula(inputs);
    }
    let low = in_pieces(widest, inputs.map(|input| input.emit(|b, input| b.low(input, lanes / 2))), formula);
    let high = in_pieces(widest, inputs.map(|input| input.emit(Builder::high)), formula);
    low.emit(|b, low| b.join(low, high.value))
}

/// The right side of an operator.
pub trait Operand<'a>: Copy {
    fn like(self, other: Lanes<'a>) -> Lanes<'a>;
}

impl<'a> Operand<'a> for Lanes<'a> {
    fn like(self, _: Lanes<'a>) -> Lanes<'a> {
        self
    }
}

impl<'a> Operand<'a> for f64 {
    fn like(self, other: Lanes<'a>) -> Lanes<'a> {
        other.emit(|b, other| b.float(other, self))
    }
}

impl<'a> Operand<'a> for i64 {
    fn like(self, other: Lanes<'a>) -> Lanes<'a> {
        other.emit(|b, other| b.integer(other, self))
    }
}

macro_rules! operand_methods {
    ($build:ident $table:ident: $($(#[$doc:meta])* $method:ident $op:ident,)*) => {
        $($(#[$doc])* pub fn $method(self, other: impl Operand<'a>) -> Self {
            self.$build($table::$op, other)
        })*
    };
}

/// Primitives.
impl<'a> Lanes<'a> {
    operand_methods! { binary BinaryOp:
        /// `other` if either is NaN.
        min Min,
        /// `other` if either is NaN.
        max Max,
        min_unsigned MinUnsigned,
    }
    operand_methods! { compare Condition:
        equals Equal, differs_from NotEqual, less Less, at_most LessOrEqual, less_unsigned LessUnsigned,
    }

    pub fn greater(self, other: impl Operand<'a>) -> Self {
        other.like(self).less(self)
    }

    pub fn at_least(self, other: impl Operand<'a>) -> Self {
        other.like(self).at_most(self)
    }

    pub fn and_not(self, other: impl Operand<'a>) -> Self {
        self.bitwise(BinaryOp::AndNot, other)
    }

    pub fn unary(self, op: UnaryOp) -> Self {
        self.emit(|b, a| b.unary(op, a))
    }

    pub fn binary(self, op: BinaryOp, other: impl Operand<'a>) -> Self {
        let other = other.like(self);
        self.emit(|b, a| b.binary(op, a, other.value))
    }

    /// A mask counts as all ones or all zeros.
    fn bitwise(self, op: BinaryOp, other: impl Operand<'a>) -> Self {
        let other = other.like(self);
        self.binary(op, if self.ty().is_mask() { other } else { other.bitcast(self.lane()) })
    }

    pub fn compare(self, condition: Condition, other: impl Operand<'a>) -> Self {
        let other = other.like(self);
        self.emit(|b, a| b.compare(condition, a, other.value))
    }

    pub fn shift(self, shift: Shift, count: u32) -> Self {
        if count == 0 { self } else { self.bits().emit(|b, a| b.shift(shift, a, count)).bitcast(self.lane()) }
    }

    /// `replacement` where the mask is true, and else `self`.
    pub fn replace(self, mask: Self, replacement: impl Operand<'a>) -> Self {
        let replacement = replacement.like(self);
        self.emit(|b, kept| b.select(mask.value, replacement.value, kept))
    }

    pub fn convert(self, conversion: Conversion, lane: Lane) -> Self {
        self.emit(|b, a| b.convert(conversion, b.ty(a).with_lane(lane), a))
    }

    /// A mask gives all ones where it is true, in lanes of any size.
    pub fn bitcast(self, lane: Lane) -> Self {
        let mut vector = self;
        if self.ty().is_mask() {
            let mask = self.emit(|b, a| b.convert(Conversion::ResizeMask, b.ty(a).with_lane(lane).mask(), a));
            vector = mask.convert(Conversion::MaskToInt, lane.integer());
        }
        vector.convert(Conversion::Bitcast, lane)
    }

    /// The same bits in integer lanes.
    pub fn bits(self) -> Self {
        self.bitcast(self.lane().integer())
    }

    /// A constant of the same type.
    pub fn constant(self, value: impl Operand<'a>) -> Self {
        value.like(self)
    }

    /// `self * factor + term`, rounded once if the target can.
    pub fn mul_add(self, factor: impl Operand<'a>, term: impl Operand<'a>) -> Self {
        self.fused(Fma::MulAdd, factor.like(self), term.like(self))
    }

    /// `self * factor - term`, rounded once if the target can.
    pub fn mul_sub(self, factor: impl Operand<'a>, term: impl Operand<'a>) -> Self {
        self.fused(Fma::MulSub, factor.like(self), term.like(self))
    }

    /// `self - a * b`, rounded once if the target can.
    pub fn sub_product(self, a: impl Operand<'a>, b: impl Operand<'a>) -> Self {
        a.like(self).fused(Fma::NegMulAdd, b.like(self), self)
    }

    fn fused(self, form: Fma, factor: Self, term: Self) -> Self {
        match form {
            _ if self.has_fma() => self.emit(|b, a| b.pure(b.ty(a), Op::Fma(form, a, factor.value, term.value))),
            Fma::MulAdd => self * factor + term,
            Fma::MulSub => self * factor - term,
            Fma::NegMulAdd => term - self * factor,
        }
    }
}

/// Control flow. A body is built in a block of its own, so it takes all that it reads as inputs.
impl<'a> Lanes<'a> {
    /// `rare(inputs)` if any lane of this mask is true, and else `usual`. The two must agree in the
    /// lanes where the mask is false, or a lane's bits would depend on its neighbours.
    pub fn if_any<const N: usize, const M: usize>(
        self,
        usual: [Self; M],
        inputs: [Self; N],
        rare: impl for<'c> FnOnce([Lanes<'c>; N]) -> [Lanes<'c>; M],
    ) -> [Self; M] {
        let results = self.with(|b| {
            let condition = b.any(self.value);
            b.branch(condition, true, &values(usual), |b| expand_many(b, values(inputs), rare).to_vec())
        });
        std::array::from_fn(|k| Lanes { value: results[k], ..self })
    }

    /// `rare(inputs)` in the lanes where the mask is true, computed only if there are any.
    pub fn replace_rarely<const N: usize>(
        self,
        mask: Self,
        inputs: [Self; N],
        rare: impl for<'c> FnOnce([Lanes<'c>; N]) -> Lanes<'c>,
    ) -> Self {
        self.emit(|b, usual| {
            let condition = b.any(mask.value);
            b.branch(condition, true, &[usual], |b| {
                let replacement = expand(b, values(inputs), rare);
                vec![b.select(mask.value, replacement, usual)]
            })[0]
        })
    }

    /// Steps the state until the mask that `step` also gives is false in every lane, at least once
    /// and at most `limit` times. A further step must not change the result of a lane that is done.
    pub fn iterate<const N: usize, const M: usize>(
        limit: i64,
        state: [Self; M],
        inputs: [Self; N],
        step: impl for<'c> FnOnce([Lanes<'c>; M], [Lanes<'c>; N]) -> ([Lanes<'c>; M], Lanes<'c>),
    ) -> [Self; M] {
        let results = state[0].with(|b| {
            let range = (b.word(0), b.word(limit), 1);
            b.repeat(range, &values(state), |b, _, current| {
                let builder = RefCell::new(b);
                let inside = |value| Lanes { builder: &builder, value };
                let (next, unfinished) = step(std::array::from_fn(|k| inside(current[k])), values(inputs).map(inside));
                Pass { next: values(next).to_vec(), proceed: Some(unfinished.with(|b| b.any(unfinished.value))) }
            })
        });
        std::array::from_fn(|k| Lanes { value: results[k], ..state[0] })
    }
}

fn values<const N: usize>(lanes: [Lanes; N]) -> [Value; N] {
    lanes.map(|lanes| lanes.value)
}

/// What is known while building.
impl Lanes<'_> {
    pub fn lane(self) -> Lane {
        self.ty().lane()
    }

    pub fn count(self) -> usize {
        self.ty().lanes()
    }

    pub fn has_fma(self) -> bool {
        self.with(|b| b.capabilities().fma)
    }

    pub fn has_half_conversion(self) -> bool {
        self.with(|b| b.capabilities().half_conversion)
    }

    /// The bits of every lane, zero-extended.
    pub fn as_constant(self) -> Option<u64> {
        self.with(|b| b.as_constant(self.value))
    }

    /// The op that made it, and that op's first operand.
    pub fn source(self) -> Option<(Op, Self)> {
        let op = self.with(|b| b.op(self.value));
        let mut first = None;
        op.for_each_operand(|value| _ = first.get_or_insert(Lanes { value, ..self }));
        Some((op, first?))
    }

    pub fn is_same_value(self, other: Self) -> bool {
        self.value == other.value
    }

    fn ty(self) -> Type {
        self.with(|b| b.ty(self.value))
    }

    fn emit(self, build: impl FnOnce(&mut Builder, Value) -> Value) -> Self {
        Lanes { value: self.with(|b| build(b, self.value)), ..self }
    }

    fn with<T>(self, action: impl FnOnce(&mut Builder) -> T) -> T {
        action((*RefCell::borrow_mut(self.builder)).borrow_mut())
    }
}

macro_rules! operators {
    ($build:ident: $($operator:ident $method:ident $op:ident,)*) => {
        $(impl<'a, T: Operand<'a>> ops::$operator<T> for Lanes<'a> {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                self.$build(BinaryOp::$op, other)
            }
        })*
    };
}

operators! { binary: Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, }
operators! { bitwise: BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, }

impl<'a> ops::Sub<Lanes<'a>> for f64 {
    type Output = Lanes<'a>;
    fn sub(self, other: Lanes<'a>) -> Lanes<'a> {
        self.like(other) - other
    }
}

impl<'a> ops::Div<Lanes<'a>> for f64 {
    type Output = Lanes<'a>;
    fn div(self, other: Lanes<'a>) -> Lanes<'a> {
        self.like(other) / other
    }
}

impl ops::Neg for Lanes<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        if self.lane().is_float() { self ^ -0.0 } else { self.constant(0) - self }
    }
}

impl ops::Not for Lanes<'_> {
    type Output = Self;
    fn not(self) -> Self {
        self.emit(Builder::not)
    }
}

impl ops::Shl<u32> for Lanes<'_> {
    type Output = Self;
    fn shl(self, count: u32) -> Self {
        self.shift(Shift::Left, count)
    }
}

/// Shifts zeros in.
impl ops::Shr<u32> for Lanes<'_> {
    type Output = Self;
    fn shr(self, count: u32) -> Self {
        self.shift(Shift::RightUnsigned, count)
    }
}
