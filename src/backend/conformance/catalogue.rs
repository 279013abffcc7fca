//! Every op that computes, on every type that a target allows.

use std::rc::Rc;

use fastrand::Rng;

use crate::loops::{BinaryOp, Builder, Condition, Conversion, Fma, Lane, Op, Shift, Type, UnaryOp, Value, WordOp};
use crate::target::Capabilities;

const LANES: [Lane; 6] = [Lane::I8, Lane::I16, Lane::I32, Lane::I64, Lane::F32, Lane::F64];
const SHIFTS: [Shift; 3] = [Shift::Left, Shift::RightUnsigned, Shift::RightSigned];

type Make = dyn Fn(&mut Builder, &[Value]) -> Op;

#[derive(Clone)]
pub struct Primitive {
    pub result: Type,
    pub operands: Vec<Type>,
    make: Rc<Make>,
}

impl Primitive {
    fn new(result: Type, operands: &[Type], make: impl Fn(&mut Builder, &[Value]) -> Op + 'static) -> Primitive {
        Primitive { result, operands: operands.to_vec(), make: Rc::new(make) }
    }

    /// The op as it is, without the builder's folding.
    pub fn op(&self, builder: &mut Builder, operands: &[Value]) -> Op {
        (self.make)(builder, operands)
    }
}

pub fn vector_types(capabilities: Capabilities) -> Vec<Type> {
    let all = LANES.into_iter().flat_map(|lane| (0..7).map(move |log| Type::Vector(lane, 1 << log)));
    all.filter(|ty| ty.bytes() <= capabilities.vector_bytes).collect()
}

pub fn vector_and_mask_types(capabilities: Capabilities) -> Vec<Type> {
    let vectors = vector_types(capabilities);
    let masks = vectors.iter().filter(|ty| !ty.lane().is_float()).map(|ty| ty.mask());
    vectors.iter().copied().chain(masks).collect()
}

pub fn primitives(capabilities: Capabilities) -> Vec<Primitive> {
    let types = vector_and_mask_types(capabilities);
    let mut all = on_words();
    for &ty in &types {
        all.extend(within_type(ty, capabilities));
        all.extend(with_words(ty));
        all.extend(types.iter().flat_map(|&to| between_types(ty, to, capabilities)));
    }
    all
}

/// Patterns that instructions exist for, and `random_count` others, for each type that has shuffles.
pub fn shuffles(capabilities: Capabilities, random_count: usize) -> Vec<Primitive> {
    let mut random = Rng::with_seed(1);
    let mut all = Vec::new();
    for ty in vector_types(capabilities).into_iter().filter(|ty| ty.bytes() >= 16) {
        let n = 16 / ty.lane().bytes();
        let mut patterns: Vec<[u8; 16]> = Vec::new();
        let mut add = |source: &mut dyn FnMut(usize) -> usize| {
            let pattern = std::array::from_fn(|k| if k < n { (source(k) % (2 * n)) as u8 } else { 0 });
            // And the same with the operands exchanged.
            let exchanged = std::array::from_fn(|k| if k < n { pattern[k] ^ n as u8 } else { 0 });
            patterns.extend([pattern, exchanged]);
        };
        for step in 0..n {
            add(&mut |k| k + step);
            add(&mut |k| (k + step) % n);
            add(&mut |k| k ^ step);
            add(&mut |k| if k == step { n + k } else { k });
            add(&mut |_| step);
        }
        for (piece, half) in (0..n.ilog2()).flat_map(|log| [(1 << log, 0), (1 << log, 1)]) {
            add(&mut |k| k / piece % 2 * n + half * n / 2 + k / piece / 2 * piece + k % piece);
            add(&mut |k| (k / piece * 2 + half) * piece + k % piece);
        }
        for _ in 0..random_count.div_ceil(4) {
            add(&mut |_| random.usize(..2 * n));
            add(&mut |_| random.usize(..n));
            add(&mut |k| k + n * random.usize(..2));
            add(&mut |k| random.usize(..n) + k / (n / 2) * n);
        }
        patterns.sort();
        patterns.dedup();
        let shuffle = |pattern| Primitive::new(ty, &[ty, ty], move |_, x| Op::Shuffle(x[0], x[1], pattern));
        all.extend(patterns.into_iter().map(shuffle));
    }
    all
}

fn on_words() -> Vec<Primitive> {
    use WordOp::*;
    let word = Type::Word;
    let plain = |op| Primitive::new(word, &[word, word], move |_, x| Op::Word(op, x[0], x[1]));
    let shift =
        |count| Primitive::new(word, &[word], move |builder, x| Op::Word(ShiftRight, x[0], builder.word(count)));
    let divide = Primitive::new(word, &[word, word], |builder, x| {
        let is_zero = builder.word_op_with(Equal, x[1], 0);
        Op::Word(DivUnsigned, x[0], builder.word_op(Or, x[1], is_zero))
    });
    let mut all = Vec::from([Add, Sub, Mul, Min, Max, And, Or, Xor, Less, Equal].map(plain));
    all.extend([0, 1, 31, 32, 63].map(shift));
    all.push(divide);
    all
}

fn within_type(ty: Type, capabilities: Capabilities) -> Vec<Primitive> {
    use {BinaryOp::*, Condition::*, UnaryOp::*};
    let mut all = Vec::new();
    for op in [Abs, Sqrt, Floor, Ceil, Trunc, RoundEven].into_iter().filter(|op| op.accepts(ty)) {
        all.push(Primitive::new(ty, &[ty], move |_, x| Op::Unary(op, x[0])));
    }
    let binary = [Add, Sub, Mul, Div, Min, Max, MinUnsigned, MaxUnsigned, And, Or, Xor, AndNot];
    for op in binary.into_iter().chain(SHIFTS.map(BinaryOp::Shift)).filter(|op| op.accepts(ty)) {
        all.push(Primitive::new(ty, &[ty, ty], move |_, x| Op::Binary(op, x[0], x[1])));
    }
    let conditions = [Equal, NotEqual, Less, LessOrEqual, LessUnsigned, LessOrEqualUnsigned, Unordered];
    for condition in conditions.into_iter().filter(|condition| condition.accepts(ty)) {
        all.push(Primitive::new(ty.mask(), &[ty, ty], move |_, x| Op::Compare(condition, x[0], x[1])));
    }
    if !ty.is_mask() {
        all.push(Primitive::new(ty, &[ty.mask(), ty, ty], |_, x| Op::Select(x[0], x[1], x[2])));
    }
    if let Type::Vector(Lane::I16 | Lane::I32 | Lane::I64, _) = ty {
        let width = ty.lane().bits() as u8;
        for count in [0, 1, width / 2 - 1, width / 2, width / 2 + 1, width - 1] {
            all.extend(SHIFTS.map(|shift| Primitive::new(ty, &[ty], move |_, x| Op::Shift(shift, x[0], count))));
        }
    }
    if let Type::Vector(Lane::I32, _) = ty {
        all.push(Primitive::new(ty, &[ty; 3], |_, x| Op::DotPairs(x[0], x[1], x[2])));
    }
    if ty.lane().is_float() && capabilities.fma {
        let fma = |form| Primitive::new(ty, &[ty; 3], move |_, x| Op::Fma(form, x[0], x[1], x[2]));
        all.extend([Fma::MulAdd, Fma::MulSub, Fma::NegMulAdd].map(fma));
    }
    all
}

fn with_words(ty: Type) -> Vec<Primitive> {
    if ty.is_mask() {
        return vec![Primitive::new(Type::Word, &[ty], |_, x| Op::Any(x[0]))];
    }
    let mut all = Vec::new();
    if !ty.lane().is_float() {
        all.push(Primitive::new(ty, &[Type::Word], |_, x| Op::FromWord(x[0])));
        all.push(Primitive::new(ty, &[], |_, _| Op::LaneNumbers));
    }
    if matches!(ty.lane(), Lane::I32 | Lane::I64) && ty.bytes() <= 16 {
        let to_word = |lane| Primitive::new(Type::Word, &[ty], move |_, x| Op::ToWord(x[0], lane));
        all.extend((0..ty.lanes() as u8).map(to_word));
    }
    all
}

fn between_types(from: Type, to: Type, capabilities: Capabilities) -> Vec<Primitive> {
    use Conversion::*;
    let mut conversions = vec![Bitcast, SignExtend, ZeroExtend, Truncate, IntToFloat, FloatToInt, ResizeFloat];
    conversions.extend([ResizeMask, MaskToInt]);
    if capabilities.half_conversion {
        conversions.extend([HalfToFloat, FloatToHalf]);
    }
    conversions.retain(|conversion| conversion.accepts(from, to));
    let convert = |conversion| Primitive::new(to, &[from], move |_, x| Op::Convert(conversion, x[0]));
    let mut all: Vec<Primitive> = conversions.into_iter().map(convert).collect();
    if to != from.with_lanes(to.lanes()) {
        return all;
    }
    if !to.is_mask() {
        all.push(Primitive::new(to, &[from], |_, x| Op::Splat(x[0])));
    }
    if to.lanes() < from.lanes() {
        all.push(Primitive::new(to, &[from], |_, x| Op::Low(x[0])));
    }
    if to.lanes() * 2 == from.lanes() {
        all.push(Primitive::new(to, &[from], |_, x| Op::High(x[0])));
        all.push(Primitive::new(from, &[to, to], |_, x| Op::Join(x[0], x[1])));
    }
    all
}
