//! Ops that give a vector or a mask. A mask has all bits of each true lane set.
//!
//! Shuffles keep to patterns that CPUs have an instruction for: for any other, V8 builds a table each time.

use wasm_encoder::Instruction::{self, *};

use super::demand::{Part, filling_part};
use super::opcodes;
use super::translator::Translator;
use crate::loops::{BinaryOp, Condition, Conversion, Fma, Lane, Op, Shift, Type, Value};

impl Translator<'_> {
    /// Pushes the result.
    pub fn vector(&mut self, ty: Type, op: Op) {
        let (lane, lane_bytes, half) = (ty.lane(), ty.lane().bytes(), ty.bytes() / 2);
        match op {
            Op::Constant(bits) if ty.is_mask() => self.push_splat(bits.wrapping_neg(), 8),
            Op::Constant(bits) => self.push_splat(bits, lane_bytes),
            Op::LaneNumbers => {
                let numbers = (0..16 / lane_bytes).map(|number| (number as i128) << (8 * lane_bytes * number));
                self.emit([V128Const(numbers.sum())]);
            }
            Op::Load(address) => self.load(ty.bytes(), address),
            Op::LoadSplat(address) => self.load_splat(lane_bytes, address),
            Op::LoadLane(vector, address, number) => self.load_lane(vector, address, number),
            Op::FromWord(word) => {
                self.push(word, filling_part(lane));
                self.emit([opcodes::splat(lane)]);
            }
            Op::Unary(op, a) => self.apply(&[a], opcodes::unary(op, lane)),
            Op::Binary(op, a, b) => self.binary(op, lane, a, b),
            Op::Shift(shift, a, count) => {
                self.apply(&[a], I32Const(count.into()));
                self.emit([opcodes::shift(shift, lane)]);
            }
            Op::Fma(form, a, b, c) => self.fma(form, lane, [a, b, c]),
            Op::DotPairs(a, b, c) => {
                self.apply(&[c, a, b], I32x4DotI16x8S);
                self.emit([I32x4Add]);
            }
            Op::Compare(condition, a, b) => self.compare(condition, a, b),
            Op::Select(mask, a, b) if self.function.op(b) == Op::Constant(0) => self.apply(&[a, mask], V128And),
            Op::Select(mask, a, b) if self.function.op(a) == Op::Constant(0) => self.apply(&[b, mask], V128AndNot),
            Op::Select(mask, a, b) => self.apply(&[a, b, mask], V128Bitselect),
            Op::Convert(conversion, a) => self.convert(conversion, lane, a),
            Op::Splat(a) if ty.lanes() > 1 => self.apply(&[a, a], shuffle(|byte| byte % lane_bytes)),
            Op::Splat(a) | Op::Low(a) => self.push(a, Part::Whole),
            Op::High(a) => self.apply(&[a, a], shuffle(|byte| ty.bytes() + byte % ty.bytes())),
            Op::Join(a, b) => {
                self.apply(&[a, b], shuffle(|byte| byte / half % 2 * 16 + byte / half / 2 * half + byte % half));
            }
            Op::Shuffle(a, b, pattern) => {
                let source = |byte: usize| usize::from(pattern[byte / lane_bytes]) * lane_bytes + byte % lane_bytes;
                self.apply(&[a, b], shuffle(source));
            }
            _ => unreachable!("{op:?} gives no vector"),
        }
    }

    fn binary(&mut self, op: BinaryOp, lane: Lane, a: Value, b: Value) {
        use BinaryOp::{Max, MaxUnsigned, Min, MinUnsigned};
        match (op, lane) {
            (BinaryOp::Shift(shift), _) => self.shift_each_lane(shift, a, b),
            (Min | Max, Lane::F32 | Lane::F64) => self.apply(&[b, a], opcodes::binary(op, lane)),
            (Min | Max | MinUnsigned | MaxUnsigned, Lane::I64) => {
                let picked = if matches!(op, Min | MinUnsigned) { [a, b] } else { [b, a] };
                picked.into_iter().for_each(|value| self.push(value, Part::Whole));
                self.compare(if matches!(op, Min | Max) { Condition::Less } else { Condition::LessUnsigned }, a, b);
                self.emit([V128Bitselect]);
            }
            _ => self.apply(&[a, b], opcodes::binary(op, lane)),
        }
    }

    fn shift_each_lane(&mut self, shift: Shift, a: Value, counts: Value) {
        let ty = self.function.ty(a);
        self.push(a, Part::Whole);
        match self.function.op(counts) {
            Op::Constant(count) => self.emit([I32Const(count as i32)]),
            Op::Splat(_) | Op::LoadSplat(_) | Op::FromWord(_) => self.apply(&[counts], I32x4ExtractLane(0)),
            _ => {
                let is_wide = ty.lane() == Lane::I64;
                let extract = if is_wide { I64x2ExtractLane } else { I32x4ExtractLane };
                let replace = if is_wide { I64x2ReplaceLane } else { I32x4ReplaceLane };
                for lane in 0..ty.lanes() as u8 {
                    [a, counts].into_iter().for_each(|vector| self.apply(&[vector], extract(lane)));
                    self.emit([opcodes::scalar_shift(shift, ty.lane()), replace(lane)]);
                }
                return;
            }
        }
        self.emit([opcodes::shift(shift, ty.lane())]);
    }

    fn fma(&mut self, form: Fma, lane: Lane, operands: [Value; 3]) {
        let [negate, add, subtract_from] = match lane {
            Lane::F32 => [F32x4Neg, F32x4RelaxedMadd, F32x4RelaxedNmadd],
            _ => [F64x2Neg, F64x2RelaxedMadd, F64x2RelaxedNmadd],
        };
        match form {
            Fma::MulAdd => self.apply(&operands, add),
            Fma::NegMulAdd => self.apply(&operands, subtract_from),
            Fma::MulSub => {
                self.apply(&operands, negate);
                self.emit([add]);
            }
        }
    }

    fn compare(&mut self, condition: Condition, a: Value, b: Value) {
        match (condition, self.function.ty(a).lane()) {
            (Condition::Unordered, lane) => {
                [a, b].into_iter().for_each(|x| self.apply(&[x, x], opcodes::compare(Condition::NotEqual, lane)));
                self.emit([V128Or]);
            }
            (Condition::LessUnsigned | Condition::LessOrEqualUnsigned, Lane::I64) => {
                for operand in [a, b] {
                    self.push_splat(1 << 63, 8);
                    self.apply(&[operand], V128Xor);
                }
                self.emit([if condition == Condition::LessUnsigned { I64x2LtS } else { I64x2LeS }]);
            }
            (_, lane) => self.apply(&[a, b], opcodes::compare(condition, lane)),
        }
    }

    fn convert(&mut self, conversion: Conversion, to: Lane, a: Value) {
        let from = self.function.ty(a).lane();
        let between = |least: Lane, most: Lane| {
            [1, 2, 4].into_iter().filter(move |bytes| (least.bytes()..most.bytes()).contains(bytes))
        };
        self.push(a, Part::Whole);
        match (conversion, from, to) {
            (Conversion::Bitcast | Conversion::MaskToInt, ..) => {}
            (Conversion::SignExtend | Conversion::ZeroExtend | Conversion::Truncate | Conversion::ResizeMask, ..) => {
                let is_signed = conversion != Conversion::ZeroExtend;
                between(from, to).for_each(|bytes| self.emit([opcodes::widen(bytes, is_signed)]));
                // The even pieces of two vectors, of which the second fills lanes that do not count.
                let evens = |bytes| shuffle(|byte| byte / bytes * 2 * bytes + byte % bytes);
                between(to, from).rev().for_each(|bytes| self.apply(&[a], evens(bytes)));
            }
            (Conversion::IntToFloat, _, Lane::F32) => self.emit([F32x4ConvertI32x4S]),
            (Conversion::IntToFloat, ..) => self.emit([F64x2ConvertLowI32x4S]),
            (Conversion::FloatToInt, Lane::F32, _) => self.emit([I32x4TruncSatF32x4S]),
            (Conversion::FloatToInt, ..) => self.emit([I32x4TruncSatF64x2SZero]),
            (Conversion::ResizeFloat, Lane::F32, _) => self.emit([F64x2PromoteLowF32x4]),
            (Conversion::ResizeFloat, ..) => self.emit([F32x4DemoteF64x2Zero]),
            (Conversion::HalfToFloat | Conversion::FloatToHalf, ..) => unreachable!("SIMD128 converts no f16"),
        }
    }
}

/// `source(k)` names the byte of the first operand, or from 16 on of the second, that becomes byte `k`.
fn shuffle(source: impl Fn(usize) -> usize) -> Instruction<'static> {
    I8x16Shuffle(std::array::from_fn(|byte| source(byte) as u8))
}
