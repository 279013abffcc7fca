//! Arithmetic, logic and shifts on vectors and masks.

use super::{NONE, Selector, by_size};
use crate::backend::x86::opcodes::*;
use crate::backend::x86::program::*;
use crate::backend::x86::registers::Class;
use crate::loops::{BinaryOp, Condition, Fma, Lane, Shift, Type, UnaryOp};

/// One lane takes the scalar instruction, which is never slowed by what the other lanes hold.
fn for_type(packed_f32: Opcode, ty: Type) -> Opcode {
    packed_f32.for_floats(ty.lane() == Lane::F64, ty.lanes() == 1)
}

impl Selector<'_> {
    pub(super) fn unary(&mut self, op: UnaryOp, ty: Type, a: Variable) -> Option<Variable> {
        const NO_EXCEPTION: u8 = 8;
        let rounding = match op {
            UnaryOp::Abs => {
                let opcode = *[VPABSB, VPABSW, VPABSD].get(ty.lane() as usize)?;
                return Some(self.apply(opcode, ty, NONE, a));
            }
            _ if !ty.lane().is_float() => return None,
            UnaryOp::Sqrt => {
                return Some(self.apply(for_type(VSQRTPS, ty), ty, if ty.lanes() == 1 { a } else { NONE }, a));
            }
            UnaryOp::RoundEven => 0,
            UnaryOp::Floor => 1,
            UnaryOp::Ceil => 2,
            UnaryOp::Trunc => 3,
        };
        let opcode = if ty.lane() == Lane::F32 { VROUNDPS } else { VROUNDPD };
        Some(self.vector(Instruction::new(opcode, ty.bytes(), NONE, a).immediate(rounding | NO_EXCEPTION)))
    }

    pub(super) fn binary(&mut self, op: BinaryOp, ty: Type, a: Variable, b: Variable) -> Option<Variable> {
        match op {
            BinaryOp::And => Some(self.and(ty, a, b)),
            BinaryOp::Or => Some(self.or(ty, a, b)),
            BinaryOp::Xor => Some(self.xor(ty, a, b)),
            BinaryOp::AndNot => Some(self.and_not(ty, a, b)),
            _ if ty.is_mask() => None,
            _ if ty.lane().is_float() => {
                let opcode = match op {
                    BinaryOp::Add => VADDPS,
                    BinaryOp::Sub => VSUBPS,
                    BinaryOp::Mul => VMULPS,
                    BinaryOp::Div => VDIVPS,
                    BinaryOp::Min => VMINPS,
                    BinaryOp::Max => VMAXPS,
                    _ => return None,
                };
                Some(self.apply(for_type(opcode, ty), ty, a, b))
            }
            _ => self.integer_binary(op, ty, a, b),
        }
    }

    /// Whether these are the 64-bit integers for which AVX2 has few instructions.
    pub(super) fn lacks_quadwords(&self, ty: Type) -> bool {
        ty.lane() == Lane::I64 && !self.program.has_avx512()
    }

    fn integer_binary(&mut self, op: BinaryOp, ty: Type, a: Variable, b: Variable) -> Option<Variable> {
        let (opcodes, less) = match op {
            BinaryOp::Add => ([VPADDB, VPADDW, VPADDD, VPADDQ], None),
            BinaryOp::Sub => ([VPSUBB, VPSUBW, VPSUBD, VPSUBQ], None),
            BinaryOp::Min => ([VPMINSB, VPMINSW, VPMINSD, VPMINSQ], Some((Condition::Less, a, b))),
            BinaryOp::Max => ([VPMAXSB, VPMAXSW, VPMAXSD, VPMAXSQ], Some((Condition::Less, b, a))),
            BinaryOp::MinUnsigned => ([VPMINUB, VPMINUW, VPMINUD, VPMINUQ], Some((Condition::LessUnsigned, a, b))),
            BinaryOp::MaxUnsigned => ([VPMAXUB, VPMAXUW, VPMAXUD, VPMAXUQ], Some((Condition::LessUnsigned, b, a))),
            BinaryOp::Mul => return self.multiply(ty, a, b),
            BinaryOp::Shift(shift) => return self.shift_by_lanes(shift, ty, a, b),
            _ => return None,
        };
        Some(match less {
            Some((condition, left, right)) if self.lacks_quadwords(ty) => {
                let takes_first = self.compare(condition, ty, left, right)?;
                self.blend(ty, takes_first, a, b)
            }
            _ => self.apply(by_size(ty.lane().bytes(), opcodes), ty, a, b),
        })
    }

    /// The bits of each lane, zero-extended, if they are known and the same.
    pub(super) fn lane_constant(&self, ty: Type, a: Variable) -> Option<u64> {
        let bits = self.program.repeated_bits(a)?;
        (bits == super::repeat_lane(ty.lane(), bits)).then_some(bits >> (64 - ty.lane().bits()))
    }

    fn multiply(&mut self, ty: Type, a: Variable, b: Variable) -> Option<Variable> {
        let (a, b) = if self.lane_constant(ty, a).is_some() { (b, a) } else { (a, b) };
        if let Some(power) = self.lane_constant(ty, b).filter(|factor| factor.is_power_of_two()) {
            return self.shift(Shift::Left, ty, a, power.ilog2() as u8);
        }
        if !self.lacks_quadwords(ty) {
            let opcode = [None, Some(VPMULLW), Some(VPMULLD), Some(VPMULLQ)][ty.lane() as usize]?;
            return Some(self.apply(opcode, ty, a, b));
        }
        let a_high = self.shift(Shift::RightUnsigned, ty, a, 32)?;
        let mut middle = self.apply(VPMULUDQ, ty, a_high, b);
        let b_high = match self.lane_constant(ty, b) {
            Some(factor) => (factor >> 32 != 0).then(|| self.constant(ty, factor >> 32)),
            None => self.shift(Shift::RightUnsigned, ty, b, 32),
        };
        if let Some(b_high) = b_high {
            let product = self.apply(VPMULUDQ, ty, a, b_high);
            middle = self.apply(VPADDQ, ty, middle, product);
        }
        let high = self.shift(Shift::Left, ty, middle, 32)?;
        let low = self.apply(VPMULUDQ, ty, a, b);
        Some(self.apply(VPADDQ, ty, low, high))
    }

    pub(super) fn shift(&mut self, shift: Shift, ty: Type, a: Variable, count: u8) -> Option<Variable> {
        if count == 0 {
            return Some(a);
        }
        let opcodes = match shift {
            Shift::RightSigned if self.lacks_quadwords(ty) => {
                let shifted = self.shift(Shift::RightUnsigned, ty, a, count)?;
                let sign = self.constant(ty, 1 << 63 >> count);
                return Some(self.extend_sign(ty, shifted, sign));
            }
            Shift::Left => [VPSLLW, VPSLLD, VPSLLQ],
            Shift::RightUnsigned => [VPSRLW, VPSRLD, VPSRLQ],
            Shift::RightSigned => [VPSRAW, VPSRAD, VPSRAQ],
        };
        let opcode = *opcodes.get((ty.lane() as usize).checked_sub(1)?)?;
        Some(self.vector(Instruction::new(opcode, ty.bytes(), NONE, a).immediate(count)))
    }

    fn shift_by_lanes(&mut self, shift: Shift, ty: Type, a: Variable, counts: Variable) -> Option<Variable> {
        let opcodes = match shift {
            Shift::RightSigned if self.lacks_quadwords(ty) => {
                let sign = self.constant(ty, 1 << 63);
                let [shifted, sign] = [a, sign].map(|operand| self.apply(VPSRLVQ, ty, operand, counts));
                return Some(self.extend_sign(ty, shifted, sign));
            }
            Shift::Left => [VPSLLVD, VPSLLVQ],
            Shift::RightUnsigned => [VPSRLVD, VPSRLVQ],
            Shift::RightSigned => [VPSRAVD, VPSRAVQ],
        };
        Some(self.apply(*opcodes.get((ty.lane() as usize).checked_sub(2)?)?, ty, a, counts))
    }

    /// Copies the bit that `sign` marks into the zeros above it.
    fn extend_sign(&mut self, ty: Type, a: Variable, sign: Variable) -> Variable {
        let flipped = self.xor(ty, a, sign);
        self.apply(VPSUBQ, ty, flipped, sign)
    }

    pub(super) fn fma(&mut self, kind: Fma, ty: Type, [a, b, c]: [Variable; 3]) -> Variable {
        let opcode = match kind {
            Fma::MulAdd => VFMADD132PS,
            Fma::MulSub => VFMSUB132PS,
            Fma::NegMulAdd => VFNMADD132PS,
        };
        self.vector(Instruction::new(for_type(opcode, ty), ty.bytes(), a, b).third(c))
    }

    pub(super) fn dot_pairs(&mut self, ty: Type, [a, b, c]: [Variable; 3]) -> Variable {
        if self.has_vnni {
            // The two encodings are separate extensions.
            let opcode = if self.program.has_avx512() { VPDPWSSD_EVEX } else { VPDPWSSD };
            return self.vector(Instruction::new(opcode, ty.bytes(), c, a).third(b));
        }
        let products = self.apply(VPMADDWD, ty, a, b);
        self.apply(VPADDD, ty, c, products)
    }

    /// The opcodes are for k masks, floats, and integers with elements of 4 and of 8 bytes.
    fn bitwise(&mut self, opcodes: [Opcode; 4], ty: Type, a: Variable, b: Variable) -> Variable {
        let is_wide = ty.lane().bytes() == 8;
        match self.class(ty) {
            Class::Mask => self.on_masks(opcodes[0], a, b),
            _ if ty.lane().is_float() => self.apply(opcodes[1].for_floats(is_wide, false), ty, a, b),
            _ => self.apply(opcodes[2 + usize::from(is_wide)], ty, a, b),
        }
    }

    pub(super) fn and(&mut self, ty: Type, a: Variable, b: Variable) -> Variable {
        match (self.complement_of(a), self.complement_of(b)) {
            (_, Some(not_b)) => self.and_not(ty, a, not_b),
            (Some(not_a), _) => self.and_not(ty, b, not_a),
            _ => self.bitwise([KANDQ, VANDPS, VPANDD, VPANDQ], ty, a, b),
        }
    }

    pub(super) fn and_not(&mut self, ty: Type, a: Variable, b: Variable) -> Variable {
        // The instruction inverts the operand that cannot be in memory.
        let not_b = self.lane_constant(ty, b).map(|bits| self.constant(ty, !bits)).or(self.complement_of(b));
        match not_b {
            Some(not_b) => self.bitwise([KANDQ, VANDPS, VPANDD, VPANDQ], ty, a, not_b),
            None => self.bitwise([KANDNQ, VANDNPS, VPANDND, VPANDNQ], ty, b, a),
        }
    }

    pub(super) fn or(&mut self, ty: Type, a: Variable, b: Variable) -> Variable {
        self.bitwise([KORQ, VORPS, VPORD, VPORQ], ty, a, b)
    }

    pub(super) fn xor(&mut self, ty: Type, a: Variable, b: Variable) -> Variable {
        match (self.lane_constant(ty, a), self.lane_constant(ty, b)) {
            (Some(a), Some(b)) => self.constant(ty, a ^ b),
            _ => self.bitwise([KXORQ, VXORPS, VPXORD, VPXORQ], ty, a, b),
        }
    }

    pub(super) fn not(&mut self, ty: Type, a: Variable) -> Variable {
        let ones = self.constant(ty, u64::MAX);
        self.xor(ty, a, ones)
    }

    /// What a variable is the bitwise complement of.
    pub(super) fn complement_of(&self, variable: Variable) -> Option<Variable> {
        let &Instruction { opcode, operands: [a, b, _], .. } = self.program.definition(variable)?;
        ([KXORQ, VPXORD, VPXORQ].contains(&opcode) && self.program.repeated_bits(b) == Some(u64::MAX)).then_some(a)
    }
}
