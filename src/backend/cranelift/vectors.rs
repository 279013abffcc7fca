//! The ops that give a vector or a mask, in the forms that Cranelift makes single instructions of.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{self as clif, InstBuilder, types};

use super::translator::{Translator, vector_type};
use crate::loops::{BinaryOp, Condition, Conversion, Fma, Lane, Op, Shift, Type, UnaryOp, Value};

impl Translator<'_> {
    pub fn vector_op(&mut self, ty: Type, op: Op) -> clif::Value {
        let (lane_bytes, half) = (ty.lane().bytes(), ty.bytes() / 2);
        match op {
            Op::Load(address) => self.load(ty, address),
            Op::LoadSplat(address) => self.load_splat(ty, address),
            Op::LoadLane(vector, address, lane) => self.load_lane(vector, address, lane),
            Op::FromWord(word) => {
                let (vector, mut element) = (vector_type(ty.lane()), self.get(word));
                if ty.lane() != Lane::I64 {
                    element = self.builder.ins().ireduce(vector.lane_type(), element);
                }
                self.builder.ins().splat(vector, element)
            }
            Op::Unary(op, a) => self.unary(op, a),
            Op::Binary(BinaryOp::Shift(shift), a, counts) => self.shift_each_lane(shift, a, counts),
            Op::Binary(op, a, b) => self.binary(op, ty.lane(), a, b),
            Op::Shift(shift, a, count) => {
                let (a, count) = (self.get(a), self.word(count.into()));
                self.shift(shift, a, count)
            }
            Op::Fma(form, a, b, c) => self.fma(form, a, b, c),
            Op::DotPairs(a, b, c) => self.dot_pairs(a, b, c),
            Op::Compare(condition, a, b) => self.compare(condition, a, b),
            Op::Select(mask, a, b) => self.select(ty.lane(), mask, a, b),
            Op::Convert(conversion, a) => self.convert(conversion, ty.lane(), a),
            Op::Splat(a) if ty.lanes() > 1 => self.shuffle(a, a, |byte| byte % lane_bytes),
            Op::Splat(a) | Op::Low(a) => self.get(a),
            Op::High(a) => self.shuffle(a, a, |byte| ty.bytes() + byte % ty.bytes()),
            // Interleaving the two in pieces of their own size is one instruction.
            Op::Join(a, b) => self.shuffle(a, b, |byte| byte / half % 2 * 16 + byte / half / 2 * half + byte % half),
            Op::Shuffle(a, b, pattern) => {
                self.shuffle(a, b, |byte| usize::from(pattern[byte / lane_bytes]) * lane_bytes + byte % lane_bytes)
            }
            _ => unreachable!("{op:?} gives no vector"),
        }
    }

    fn unary(&mut self, op: UnaryOp, a: Value) -> clif::Value {
        let a = self.get(a);
        let build = self.builder.ins();
        match op {
            UnaryOp::Abs => build.iabs(a),
            UnaryOp::Sqrt => build.sqrt(a),
            UnaryOp::Floor => build.floor(a),
            UnaryOp::Ceil => build.ceil(a),
            UnaryOp::Trunc => build.trunc(a),
            UnaryOp::RoundEven => build.nearest(a),
        }
    }

    fn binary(&mut self, op: BinaryOp, lane: Lane, a: Value, b: Value) -> clif::Value {
        let (a, b) = (self.get(a), self.get(b));
        let build = self.builder.ins();
        match (op, lane.is_float()) {
            (BinaryOp::Add, true) => build.fadd(a, b),
            (BinaryOp::Add, false) => build.iadd(a, b),
            (BinaryOp::Sub, true) => build.fsub(a, b),
            (BinaryOp::Sub, false) => build.isub(a, b),
            (BinaryOp::Mul, true) => build.fmul(a, b),
            (BinaryOp::Mul, false) => build.imul(a, b),
            (BinaryOp::Div, _) => build.fdiv(a, b),
            // Exactly this shape is `minps` or `maxps`.
            (BinaryOp::Min | BinaryOp::Max, true) => {
                let (left, right) = if op == BinaryOp::Min { (a, b) } else { (b, a) };
                let first_wins = build.fcmp(FloatCC::LessThan, left, right);
                let first_wins = self.bitcast(vector_type(lane), first_wins);
                self.builder.ins().bitselect(first_wins, a, b)
            }
            (BinaryOp::Min, false) => build.smin(a, b),
            (BinaryOp::Max, false) => build.smax(a, b),
            (BinaryOp::MinUnsigned, _) => build.umin(a, b),
            (BinaryOp::MaxUnsigned, _) => build.umax(a, b),
            (BinaryOp::And, _) => build.band(a, b),
            (BinaryOp::Or, _) => build.bor(a, b),
            (BinaryOp::Xor, _) => build.bxor(a, b),
            (BinaryOp::AndNot, _) => build.band_not(a, b),
            (BinaryOp::Shift(_), _) => unreachable!("shifts by a vector are made lane by lane"),
        }
    }

    fn shift(&mut self, shift: Shift, a: clif::Value, count: clif::Value) -> clif::Value {
        let build = self.builder.ins();
        match shift {
            Shift::Left => build.ishl(a, count),
            Shift::RightUnsigned => build.ushr(a, count),
            Shift::RightSigned => build.sshr(a, count),
        }
    }

    /// Cranelift shifts all lanes by one count, so this shifts once for each lane and blends.
    fn shift_each_lane(&mut self, shift: Shift, a: Value, counts: Value) -> clif::Value {
        let ty = self.function.ty(a);
        let a = self.get(a);
        let distinct_counts = match self.function.op(counts) {
            Op::Constant(count) => {
                let count = self.word(count as i64);
                return self.shift(shift, a, count);
            }
            Op::Splat(_) | Op::LoadSplat(_) | Op::FromWord(_) => 1,
            _ => ty.lanes(),
        };
        let (counts, lane_bytes) = (self.get(counts), ty.lane().bytes());
        let mut result = a;
        for lane in 0..distinct_counts {
            let count = self.builder.ins().extractlane(counts, lane as u8);
            let shifted = self.shift(shift, a, count);
            let source = |byte| if byte / lane_bytes == lane { 16 + byte } else { byte };
            result = if lane == 0 { shifted } else { self.shuffle_bytes(result, shifted, source) };
        }
        result
    }

    /// The negations fold into the instruction.
    fn fma(&mut self, form: Fma, a: Value, b: Value, c: Value) -> clif::Value {
        let (mut a, b, mut c) = (self.get(a), self.get(b), self.get(c));
        match form {
            Fma::MulAdd => {}
            Fma::MulSub => c = self.builder.ins().fneg(c),
            Fma::NegMulAdd => a = self.builder.ins().fneg(a),
        }
        self.builder.ins().fma(a, b, c)
    }

    /// Cranelift knows this pattern, and makes one instruction of the products and their sum.
    fn dot_pairs(&mut self, a: Value, b: Value, c: Value) -> clif::Value {
        let [a, b] = [a, b].map(|pairs| self.get_as(pairs, types::I16X8));
        let [low_a, low_b] = [a, b].map(|halves| self.builder.ins().swiden_low(halves));
        let [high_a, high_b] = [a, b].map(|halves| self.builder.ins().swiden_high(halves));
        let (low, high) = (self.builder.ins().imul(low_a, low_b), self.builder.ins().imul(high_a, high_b));
        let (products, c) = (self.builder.ins().iadd_pairwise(low, high), self.get(c));
        self.builder.ins().iadd(products, c)
    }

    fn compare(&mut self, condition: Condition, a: Value, b: Value) -> clif::Value {
        let is_float = self.function.ty(a).lane().is_float();
        let (a, b) = (self.get(a), self.get(b));
        let build = self.builder.ins();
        match (condition, is_float) {
            (Condition::Equal, true) => build.fcmp(FloatCC::Equal, a, b),
            (Condition::Equal, false) => build.icmp(IntCC::Equal, a, b),
            (Condition::NotEqual, true) => build.fcmp(FloatCC::NotEqual, a, b),
            (Condition::NotEqual, false) => build.icmp(IntCC::NotEqual, a, b),
            (Condition::Less, true) => build.fcmp(FloatCC::LessThan, a, b),
            (Condition::Less, false) => build.icmp(IntCC::SignedLessThan, a, b),
            (Condition::LessOrEqual, true) => build.fcmp(FloatCC::LessThanOrEqual, a, b),
            (Condition::LessOrEqual, false) => build.icmp(IntCC::SignedLessThanOrEqual, a, b),
            (Condition::LessUnsigned, _) => build.icmp(IntCC::UnsignedLessThan, a, b),
            (Condition::LessOrEqualUnsigned, _) => build.icmp(IntCC::UnsignedLessThanOrEqual, a, b),
            (Condition::Unordered, _) => build.fcmp(FloatCC::Unordered, a, b),
        }
    }

    fn select(&mut self, lane: Lane, mask: Value, a: Value, b: Value) -> clif::Value {
        // x86 has no blend of 16-bit lanes by a mask; one of bytes does the same.
        let ty = vector_type(if lane == Lane::I16 { Lane::I8 } else { lane.integer() });
        let mask = self.get_as(mask, ty);
        if self.function.op(b) == Op::Constant(0) {
            let a = self.get_as(a, ty);
            return self.builder.ins().band(a, mask);
        }
        let b = self.get_as(b, ty);
        if self.function.op(a) == Op::Constant(0) {
            return self.builder.ins().band_not(b, mask);
        }
        let a = self.get_as(a, ty);
        if self.is_x86() { self.builder.ins().blendv(mask, a, b) } else { self.builder.ins().bitselect(mask, a, b) }
    }

    fn convert(&mut self, conversion: Conversion, to: Lane, source: Value) -> clif::Value {
        let from = self.function.ty(source).lane();
        if matches!(conversion, Conversion::Truncate | Conversion::ResizeMask) && to.bytes() < from.bytes() {
            return self.shuffle(source, source, |byte| (byte / to.bytes() * from.bytes() + byte % to.bytes()) % 16);
        }
        let a = self.get(source);
        let doublings = (to.bytes() / from.bytes()).checked_ilog2().unwrap_or(0);
        match conversion {
            Conversion::Bitcast | Conversion::MaskToInt | Conversion::Truncate => a,
            Conversion::SignExtend | Conversion::ResizeMask => {
                (0..doublings).fold(a, |a, _| self.builder.ins().swiden_low(a))
            }
            Conversion::ZeroExtend => (0..doublings).fold(a, |a, _| self.builder.ins().uwiden_low(a)),
            Conversion::IntToFloat => {
                let a = if to == Lane::F64 { self.builder.ins().swiden_low(a) } else { a };
                self.builder.ins().fcvt_from_sint(vector_type(to), a)
            }
            Conversion::FloatToInt => self.float_to_int(from, a),
            Conversion::ResizeFloat if to == Lane::F64 => self.builder.ins().fvpromote_low(a),
            Conversion::ResizeFloat => self.builder.ins().fvdemote(a),
            Conversion::HalfToFloat | Conversion::FloatToHalf => unreachable!("Cranelift converts no f16"),
        }
    }

    /// On x86 a bare `cvttps2dq` or `cvttpd2dq`, without the fix-ups that saturating would need.
    fn float_to_int(&mut self, from: Lane, a: clif::Value) -> clif::Value {
        let (ty, is_x86, build) = (vector_type(from.integer()), self.is_x86(), self.builder.ins());
        let integers = if is_x86 { build.x86_cvtt2dq(ty, a) } else { build.fcvt_to_sint_sat(ty, a) };
        if from == Lane::F32 {
            return integers;
        }
        let zero = self.fresh_constant(types::I64X2, 0);
        self.builder.ins().snarrow(integers, zero)
    }

    /// `source(k)` names the byte of `a`, or from 16 on of `b`, that becomes byte `k`.
    fn shuffle(&mut self, a: Value, b: Value, source: impl Fn(usize) -> usize) -> clif::Value {
        let sole = match (0..16).filter(|&byte| source(byte) < 16).count() {
            0 => Some(b),
            16 => Some(a),
            _ => None,
        };
        // Cranelift has cheaper forms for a shuffle whose two operands are one value.
        if let Some(sole) = sole {
            let sole = self.get_as(sole, types::I8X16);
            return self.shuffle_bytes(sole, sole, |byte| source(byte) % 16);
        }
        let first = self.get_as(a, types::I8X16);
        let second = if a == b { first } else { self.get_as(b, types::I8X16) };
        self.shuffle_bytes(first, second, source)
    }

    fn shuffle_bytes(&mut self, a: clif::Value, b: clif::Value, source: impl Fn(usize) -> usize) -> clif::Value {
        let (a, b) = (self.bitcast(types::I8X16, a), self.bitcast(types::I8X16, b));
        let pattern: [u8; 16] = std::array::from_fn(|byte| source(byte) as u8);
        let pattern = self.builder.func.dfg.immediates.push(pattern.as_slice().into());
        self.builder.ins().shuffle(a, b, pattern)
    }
}
