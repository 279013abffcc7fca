//! Ops on integers, and the bitwise ones on bools too.

use super::cast::resize;
use super::division;
use crate::ir::{BinaryOp, DType, UnaryOp};
use crate::loops::math::{Lanes, in_pieces};
use crate::loops::{self, Lane, Shift};

pub fn unary(op: UnaryOp, dtype: DType, x: Lanes) -> Lanes {
    match (op, dtype.is_signed_integer()) {
        (UnaryOp::Not, _) => !x,
        (UnaryOp::Neg, _) => -x,
        (UnaryOp::Abs, true) => magnitude(x),
        (UnaryOp::Abs, false) => x,
        (UnaryOp::Sign, true) => x.max(-1).min(1),
        (UnaryOp::Sign, false) => x.min_unsigned(1),
        _ => unreachable!("{} does not accept {dtype}", op.name()),
    }
}

pub fn binary<'a>(op: BinaryOp, dtype: DType, x: Lanes<'a>, y: Lanes<'a>) -> Lanes<'a> {
    let signed = dtype.is_signed_integer();
    match op {
        BinaryOp::Add => x + y,
        BinaryOp::Sub => x - y,
        BinaryOp::Mul => multiply(x, y),
        BinaryOp::Div | BinaryOp::FloorDiv | BinaryOp::Rem | BinaryOp::Mod => division::divide(op, signed, x, y),
        BinaryOp::Pow => power(signed, x, y),
        BinaryOp::Min if signed => x.min(y),
        BinaryOp::Max if signed => x.max(y),
        BinaryOp::Min => x.min_unsigned(y),
        BinaryOp::Max => x.binary(loops::BinaryOp::MaxUnsigned, y),
        BinaryOp::And => x & y,
        BinaryOp::Or => x | y,
        BinaryOp::Xor => x ^ y,
        BinaryOp::ShiftLeft => shift(Shift::Left, x, y),
        BinaryOp::ShiftRight => shift(if signed { Shift::RightSigned } else { Shift::RightUnsigned }, x, y),
        _ => unreachable!("{} does not accept {dtype}", op.name()),
    }
}

/// `|x|`, to be read as unsigned.
pub fn magnitude(x: Lanes) -> Lanes {
    if x.lane() == Lane::I64 { negate_where(x.less(0), x) } else { x.unary(loops::UnaryOp::Abs) }
}

pub fn negate_where<'a>(mask: Lanes<'a>, x: Lanes<'a>) -> Lanes<'a> {
    (x ^ mask) - mask.bitcast(x.lane())
}

pub fn multiply<'a>(x: Lanes<'a>, y: Lanes<'a>) -> Lanes<'a> {
    let by_shift = |x: Lanes<'a>, y: Lanes| {
        y.as_constant().filter(|factor| factor.is_power_of_two()).map(|factor| shift_by(Shift::Left, x, factor.ilog2()))
    };
    by_shift(x, y).or_else(|| by_shift(y, x)).unwrap_or_else(|| widened(Lane::I16, false, [x, y], |[x, y]| x * y))
}

/// `formula` in lanes at least as wide as `lane`, wrapped to the operands' width.
pub fn widened<'a, const N: usize>(
    lane: Lane,
    signed: bool,
    operands: [Lanes<'a>; N],
    formula: impl Fn([Lanes<'a>; N]) -> Lanes<'a>,
) -> Lanes<'a> {
    let own = operands[0].lane();
    if own.bytes() >= lane.bytes() {
        return formula(operands);
    }
    in_pieces(lane, operands, &|operands| resize(formula(operands.map(|x| resize(x, signed, lane))), signed, own))
}

fn shift<'a>(kind: Shift, x: Lanes<'a>, count: Lanes<'a>) -> Lanes<'a> {
    let width = i64::from(x.lane().bits());
    let signed = kind == Shift::RightSigned;
    let by_lane =
        |count| widened(Lane::I32, signed, [x, count], |[x, count]| x.binary(loops::BinaryOp::Shift(kind), count));
    match count.as_constant() {
        Some(count) if signed || count < width as u64 => shift_by(kind, x, count.min(width as u64 - 1) as u32),
        Some(_) => x.constant(0),
        None if signed => by_lane(count.min_unsigned(width - 1)),
        None => by_lane(count) & (count & -width).equals(0),
    }
}

/// The count is below the width.
pub fn shift_by(kind: Shift, x: Lanes, count: u32) -> Lanes {
    if kind == Shift::Left && x.lane() == Lane::I8 {
        return (0..count).fold(x, |x, _| x + x);
    }
    widened(Lane::I16, kind == Shift::RightSigned, [x], |[x]| x.shift(kind, count))
}

/// Squares and multiplies.
fn power<'a>(signed: bool, base: Lanes<'a>, exponent: Lanes<'a>) -> Lanes<'a> {
    let width = base.lane().bits();
    if let Some(exponent) = exponent.as_constant().filter(|exponent| exponent >> (width - 1) == 0) {
        return widened(Lane::I16, false, [base], |[base]| match exponent.checked_ilog2() {
            None => base.constant(1),
            Some(top) => {
                (0..top).rev().fold(base, |x, bit| if exponent >> bit & 1 == 1 { x * x * base } else { x * x })
            }
        });
    }
    let wrapped = widened(Lane::I16, false, [base, exponent], |[base, exponent]| {
        Lanes::iterate(width.into(), [base.constant(1), base, exponent], [], |[product, square, exponent], []| {
            let product = (product * square).replace((exponent & 1).equals(0), product);
            ([product, square * square, exponent >> 1], (exponent >> 1).differs_from(0))
        })[0]
    });
    // Read as unsigned, a negative exponent keeps its parity, which is all that 1 and -1 see.
    if signed { wrapped.and_not(exponent.less(0).and_not(magnitude(base).equals(1))) } else { wrapped }
}
