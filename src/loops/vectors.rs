//! Vector and mask primitives by name.

use super::Builder;
use super::ir::*;

macro_rules! binary_methods {
    ($($method:ident $op:ident,)*) => {
        $(pub fn $method(&mut self, a: Value, b: Value) -> Value {
            self.binary(BinaryOp::$op, a, b)
        })*
    };
}

impl Builder {
    binary_methods! {
        add Add, mul Mul, and And, or Or, xor Xor, and_not AndNot,
    }

    #[cfg(test)]
    binary_methods! { div Div, min Min, max Max, }

    /// These bits in every lane. Bits beyond the lane's width are dropped.
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        let kept = if ty.is_mask() { 1 } else { u64::MAX >> (64 - ty.lane().bits()) };
        self.pure(ty, Op::Constant(bits & kept))
    }

    /// This integer in every lane of `like`'s type.
    pub fn integer(&mut self, like: Value, value: i64) -> Value {
        self.constant(self.ty(like), value as u64)
    }

    /// This number, rounded, in every lane of `like`'s float type.
    pub fn float(&mut self, like: Value, value: f64) -> Value {
        let ty = self.ty(like);
        self.constant(ty, if ty.lane() == Lane::F32 { (value as f32).to_bits().into() } else { value.to_bits() })
    }

    pub fn unary(&mut self, op: UnaryOp, a: Value) -> Value {
        self.pure(self.ty(a), Op::Unary(op, a))
    }

    /// Of two masks for different lane sizes, the second is resized.
    pub fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        let ty = self.ty(a);
        let b = if ty.is_mask() { self.convert(Conversion::ResizeMask, ty, b) } else { b };
        self.pure(ty, Op::Binary(op, a, b))
    }

    pub fn not(&mut self, a: Value) -> Value {
        let ones = self.integer(a, -1);
        self.xor(a, ones)
    }

    pub fn shift(&mut self, shift: Shift, a: Value, count: u32) -> Value {
        self.pure(self.ty(a), Op::Shift(shift, a, count as u8))
    }

    pub fn compare(&mut self, condition: Condition, a: Value, b: Value) -> Value {
        self.pure(self.ty(a).mask(), Op::Compare(condition, a, b))
    }

    /// Picks between two vectors or two masks, by a mask for any lane size.
    pub fn select(&mut self, mask: Value, if_true: Value, if_false: Value) -> Value {
        let ty = self.ty(if_true);
        if ty.is_mask() {
            let (kept, others) = (self.and(if_true, mask), self.and_not(if_false, mask));
            return self.or(kept, others);
        }
        let mask = self.convert(Conversion::ResizeMask, ty.mask(), mask);
        self.pure(ty, Op::Select(mask, if_true, if_false))
    }

    /// Does nothing to a value that has the type already.
    pub fn convert(&mut self, conversion: Conversion, to: Type, a: Value) -> Value {
        match (conversion, self.op(a)) {
            _ if self.ty(a) == to => a,
            (Conversion::Bitcast | Conversion::ResizeMask, Op::Constant(bits)) => self.constant(to, bits),
            (Conversion::Bitcast | Conversion::ResizeMask, Op::Convert(earlier, source)) if earlier == conversion => {
                self.convert(conversion, to, source)
            }
            _ => self.pure(to, Op::Convert(conversion, a)),
        }
    }

    pub fn bitcast(&mut self, lane: Lane, a: Value) -> Value {
        self.convert(Conversion::Bitcast, self.ty(a).with_lane(lane), a)
    }

    pub fn any(&mut self, mask: Value) -> Value {
        self.pure(Type::Word, Op::Any(mask))
    }

    /// Lane 0 of a vector or a mask, in each of `lanes` lanes. A mask that would not fit a register
    /// comes back for narrower lanes.
    pub fn splat(&mut self, a: Value, lanes: usize) -> Value {
        let from = self.ty(a);
        if from.is_mask() {
            let fits = from.with_lanes(lanes).bytes() <= self.capabilities().vector_bytes;
            let lane = if fits { from.lane() } else { Lane::I8 };
            let a = self.convert(Conversion::ResizeMask, from.with_lane(lane).mask(), a);
            let integers = self.convert(Conversion::MaskToInt, from.with_lane(lane), a);
            let integers = self.splat(integers, lanes);
            let zero = self.integer(integers, 0);
            return self.compare(Condition::Less, integers, zero);
        }
        let ty = from.with_lanes(lanes);
        match self.op(a) {
            _ if lanes == 1 => self.low(a, 1),
            op @ (Op::Constant(_) | Op::FromWord(_) | Op::Splat(_)) => self.pure(ty, op),
            _ => self.pure(ty, Op::Splat(a)),
        }
    }

    /// The first `lanes` lanes.
    pub fn low(&mut self, a: Value, lanes: usize) -> Value {
        let ty = self.ty(a).with_lanes(lanes);
        match self.op(a) {
            _ if self.ty(a) == ty => a,
            Op::Constant(bits) => self.constant(ty, bits),
            Op::Join(low, _) | Op::Low(low) => self.low(low, lanes),
            _ => self.pure(ty, Op::Low(a)),
        }
    }

    pub fn high(&mut self, a: Value) -> Value {
        let lanes = self.ty(a).lanes() / 2;
        match self.op(a) {
            Op::Constant(_) | Op::Splat(_) | Op::FromWord(_) => self.low(a, lanes),
            Op::Join(_, high) => high,
            _ => self.pure(self.ty(a).with_lanes(lanes), Op::High(a)),
        }
    }

    pub fn join(&mut self, low: Value, high: Value) -> Value {
        let ty = self.ty(low);
        self.pure(ty.with_lanes(ty.lanes() * 2), Op::Join(low, high))
    }

    /// `source(k)` gives entry `k` of the pattern of [`Op::Shuffle`].
    pub fn shuffle(&mut self, a: Value, b: Value, source: impl Fn(usize) -> usize) -> Value {
        let ty = self.ty(a);
        let lanes = 16 / ty.lane().bytes();
        let pattern = std::array::from_fn(|k| if k < lanes { source(k) as u8 } else { 0 });
        self.pure(ty, Op::Shuffle(a, b, pattern))
    }
}
