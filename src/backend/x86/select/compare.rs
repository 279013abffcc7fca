//! Comparisons, and the blends that they steer.

use super::{Selector, by_size};
use crate::backend::x86::opcodes::*;
use crate::backend::x86::program::*;
use crate::loops::{BinaryOp, Condition, Lane, Type};

impl Selector<'_> {
    /// `ty` is the type of the operands.
    pub(super) fn compare(&mut self, condition: Condition, ty: Type, a: Variable, b: Variable) -> Option<Variable> {
        let has_avx512 = self.program.has_avx512();
        let is_unsigned = matches!(condition, Condition::LessUnsigned | Condition::LessOrEqualUnsigned);
        // Each predicate is given with the one for swapped operands.
        let (opcode, predicates): (_, [u8; 2]) = if ty.lane().is_float() {
            let predicates = match condition {
                Condition::Equal => [0x00, 0x00],
                Condition::NotEqual => [0x04, 0x04],
                Condition::Less => [0x11, 0x1E],
                Condition::LessOrEqual => [0x12, 0x1D],
                Condition::Unordered => [0x03, 0x03],
                Condition::LessUnsigned | Condition::LessOrEqualUnsigned => return None,
            };
            (if has_avx512 { VCMPPS_MASK } else { VCMPPS }.for_floats(ty.lane() == Lane::F64, false), predicates)
        } else if has_avx512 {
            let predicates = match condition {
                Condition::Equal => [0, 0],
                Condition::NotEqual => [4, 4],
                Condition::Less | Condition::LessUnsigned => [1, 6],
                Condition::LessOrEqual | Condition::LessOrEqualUnsigned => [2, 5],
                Condition::Unordered => return None,
            };
            let opcodes =
                if is_unsigned { [VPCMPUB, VPCMPUW, VPCMPUD, VPCMPUQ] } else { [VPCMPB, VPCMPW, VPCMPD, VPCMPQ] };
            (by_size(ty.lane().bytes(), opcodes), predicates)
        } else {
            return self.compare_avx2_integers(condition, ty, a, b);
        };
        // Only the second operand can be in memory, where an invariant may well be.
        let swaps = !self.is_local(a) && self.is_local(b);
        let (a, b) = if swaps { (b, a) } else { (a, b) };
        let compare = Instruction::new(opcode, ty.bytes(), a, b).immediate(predicates[usize::from(swaps)]);
        Some(self.produce(self.class(ty.mask()), ty.bytes(), compare))
    }

    /// AVX2 has only "equal" and the signed "greater".
    fn compare_avx2_integers(&mut self, condition: Condition, ty: Type, a: Variable, b: Variable) -> Option<Variable> {
        let size = ty.lane().bytes();
        let sign = 1 << (ty.lane().bits() - 1);
        let (opposite, min) = match condition {
            Condition::Equal => {
                return Some(self.apply(by_size(size, [VPCMPEQB, VPCMPEQW, VPCMPEQD, VPCMPEQQ]), ty, a, b));
            }
            Condition::Less => {
                return Some(self.apply(by_size(size, [VPCMPGTB, VPCMPGTW, VPCMPGTD, VPCMPGTQ]), ty, b, a));
            }
            Condition::LessUnsigned => {
                let sign = self.constant(ty, sign);
                let [a, b] = [a, b].map(|operand| self.xor(ty, operand, sign));
                return self.compare(Condition::Less, ty, a, b);
            }
            Condition::NotEqual => (Condition::Equal, None),
            Condition::LessOrEqual => match (self.lane_constant(ty, a), self.lane_constant(ty, b)) {
                (Some(bound), _) if bound != sign => {
                    let below = self.constant(ty, bound.wrapping_sub(1));
                    return self.compare(Condition::Less, ty, below, b);
                }
                _ => (Condition::Less, None),
            },
            Condition::LessOrEqualUnsigned => (Condition::LessUnsigned, (size < 8).then_some(BinaryOp::MinUnsigned)),
            Condition::Unordered => return None,
        };
        if let Some(min) = min {
            let least = self.binary(min, ty, a, b)?;
            return self.compare(Condition::Equal, ty, least, a);
        }
        let fails = self.compare(opposite, ty, b, a)?;
        Some(self.not(ty, fails))
    }

    pub(super) fn blend(&mut self, ty: Type, mask: Variable, if_true: Variable, if_false: Variable) -> Variable {
        let (mut mask, if_true, if_false) = match self.complement_of(mask) {
            Some(opposite) => (opposite, if_false, if_true),
            None => (mask, if_true, if_false),
        };
        let size = ty.lane().bytes();
        let opcodes = if self.program.has_avx512() {
            [VPBLENDMB, VPBLENDMW, VBLENDMPS, VBLENDMPD]
        } else {
            match (self.program.repeated_bits(if_true), self.program.repeated_bits(if_false)) {
                (_, Some(0)) => return self.and(ty, mask, if_true),
                (Some(0), _) => return self.and_not(ty, if_false, mask),
                (Some(u64::MAX), _) => return self.or(ty, mask, if_false),
                _ => {}
            }
            // These blends read only the sign of each lane.
            if let Some(&Instruction { opcode, operands: [zero, signed, _], .. }) = self.program.definition(mask)
                && [(1, VPCMPGTB), (4, VPCMPGTD), (8, VPCMPGTQ)].contains(&(size, opcode))
                && self.program.repeated_bits(zero) == Some(0)
            {
                mask = signed;
            }
            [VPBLENDVB, VPBLENDVB, VBLENDVPS, VBLENDVPD]
        };
        self.vector(Instruction::new(by_size(size, opcodes), ty.bytes(), if_false, if_true).third(mask))
    }
}
