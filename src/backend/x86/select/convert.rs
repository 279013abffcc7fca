//! Conversions between lane types, and the halving and joining of vectors and masks.

use super::{NONE, Selector, by_size};
use crate::backend::x86::opcodes::*;
use crate::backend::x86::program::*;
use crate::backend::x86::registers::Class;
use crate::loops::{Conversion, Lane, Type};

const SIGN_EXTENSIONS: [Opcode; 6] = [VPMOVSXBW, VPMOVSXBD, VPMOVSXBQ, VPMOVSXWD, VPMOVSXWQ, VPMOVSXDQ];
const ZERO_EXTENSIONS: [Opcode; 6] = [VPMOVZXBW, VPMOVZXBD, VPMOVZXBQ, VPMOVZXWD, VPMOVZXWQ, VPMOVZXDQ];
const TRUNCATIONS: [Opcode; 6] = [VPMOVWB, VPMOVDB, VPMOVQB, VPMOVDW, VPMOVQW, VPMOVQD];

fn by_sizes(narrow: Type, wide: Type, opcodes: [Opcode; 6]) -> Option<Opcode> {
    let sizes = (narrow.lane().bytes(), wide.lane().bytes());
    Some(opcodes[[(1, 2), (1, 4), (1, 8), (2, 4), (2, 8), (4, 8)].iter().position(|&pair| pair == sizes)?])
}

impl Selector<'_> {
    pub(super) fn convert(&mut self, conversion: Conversion, from: Type, to: Type, a: Variable) -> Option<Variable> {
        let has_avx512 = self.program.has_avx512();
        let widens = to.bytes() > from.bytes();
        let opcode = match conversion {
            Conversion::Bitcast => return Some(a),
            Conversion::SignExtend => by_sizes(from, to, SIGN_EXTENSIONS)?,
            Conversion::ZeroExtend => by_sizes(from, to, ZERO_EXTENSIONS)?,
            Conversion::Truncate if has_avx512 && from.bytes() > 16 => by_sizes(to, from, TRUNCATIONS)?,
            Conversion::Truncate => return Some(self.truncate_by_shuffling(from, to, a)),
            Conversion::IntToFloat if widens => VCVTDQ2PD,
            Conversion::IntToFloat => VCVTDQ2PS,
            Conversion::FloatToInt if from.lane() == Lane::F64 => VCVTTPD2DQ,
            Conversion::FloatToInt => VCVTTPS2DQ,
            Conversion::ResizeFloat if widens => VCVTPS2PD,
            Conversion::ResizeFloat => VCVTPD2PS,
            Conversion::HalfToFloat => VCVTPH2PS,
            // The immediate of 0 rounds to even.
            Conversion::FloatToHalf => VCVTPS2PH,
            Conversion::ResizeMask if has_avx512 => return Some(a),
            Conversion::ResizeMask if widens => by_sizes(from, to, SIGN_EXTENSIONS)?,
            Conversion::ResizeMask => return Some(self.narrow_mask(from.bytes(), to.bytes(), a)),
            Conversion::MaskToInt if has_avx512 => by_size(to.lane().bytes(), [VPMOVM2B, VPMOVM2W, VPMOVM2D, VPMOVM2Q]),
            Conversion::MaskToInt => return Some(a),
        };
        let (first, second) = if opcode.layout == Layout::IntoRm { (a, NONE) } else { (NONE, a) };
        Some(self.produce(
            Class::Vector,
            to.bytes(),
            Instruction::new(opcode, from.bytes().max(to.bytes()), first, second),
        ))
    }

    /// For a source of at most 32 bytes.
    fn truncate_by_shuffling(&mut self, from: Type, to: Type, a: Variable) -> Variable {
        const EVEN_ELEMENTS: u8 = 0b10_00_10_00;
        let (wide, narrow) = (from.lane().bytes(), to.lane().bytes());
        let has_halves = from.bytes() == 32;
        if narrow == 4 {
            let high = if has_halves { self.upper_half(16, a) } else { a };
            return self.vector(Instruction::new(VSHUFPS, 16, a, high).immediate(EVEN_ELEMENTS));
        }
        // Each half gathers its bytes where they will be in the result, and zeros the others.
        let bytes_per_half = 16 / wide * narrow;
        let picks = self.table(from.bytes(), |byte| match byte % 16 {
            place if place / bytes_per_half == byte / 16 => (place / narrow * wide % 16 + place % narrow) as u8,
            _ => 0x80,
        });
        let gathered = self.apply(VPSHUFB, from, a, picks);
        if !has_halves {
            return gathered;
        }
        if bytes_per_half == 8 {
            return self.produce(Class::Vector, 16, Instruction::new(VPERMQ, 32, NONE, gathered).immediate(0b11_00));
        }
        let high = self.upper_half(16, gathered);
        self.or(to, gathered, high)
    }

    /// Saturation keeps all ones and all zeros, so one instruction halves lanes of any size.
    fn narrow_mask(&mut self, mut bytes: usize, to_bytes: usize, mut mask: Variable) -> Variable {
        while bytes > to_bytes {
            let high = if bytes == 32 { self.upper_half(16, mask) } else { mask };
            mask = self.vector(Instruction::new(VPACKSSWB, 16, mask, high));
            bytes /= 2;
        }
        mask
    }

    pub(super) fn shift_mask(&mut self, opcode: Opcode, mask: Variable, count: usize) -> Variable {
        self.produce(Class::Mask, 8, Instruction::new(opcode, 8, NONE, mask).immediate(count as i32))
    }

    fn upper_half(&mut self, half_bytes: usize, a: Variable) -> Variable {
        let extract = match half_bytes {
            32 => Instruction::new(VEXTRACTF64X4, 64, a, NONE).immediate(1),
            16 => Instruction::new(VEXTRACTF128, 32, a, NONE).immediate(1),
            _ => Instruction::new(VPSRLDQ, 16, NONE, a).immediate(half_bytes as i32),
        };
        self.produce(Class::Vector, half_bytes, extract)
    }

    /// `ty` is the type of the half.
    pub(super) fn high(&mut self, ty: Type, a: Variable) -> Variable {
        match self.class(ty) {
            Class::Mask => self.shift_mask(KSHIFTRQ, a, ty.lanes()),
            _ => self.upper_half(ty.bytes(), a),
        }
    }

    /// `ty` is the type of the whole.
    pub(super) fn join(&mut self, ty: Type, low: Variable, high: Variable) -> Variable {
        let half_lanes = ty.lanes() / 2;
        match (self.class(ty), ty.bytes()) {
            (Class::Mask, _) if half_lanes >= 8 => {
                self.on_masks([KUNPCKBW, KUNPCKWD, KUNPCKDQ][half_lanes.ilog2() as usize - 3], high, low)
            }
            (Class::Mask, _) => {
                // The halves meet in the middle of two bytes, which shifts out the garbage above the low one.
                let low = self.shift_mask(KSHIFTLQ, low, 8 - half_lanes);
                let both = self.on_masks(KUNPCKBW, high, low);
                self.shift_mask(KSHIFTRQ, both, 8 - half_lanes)
            }
            (_, 64) => self.vector(Instruction::new(VINSERTF64X4, 64, low, high).immediate(1)),
            (_, 32) => self.vector(Instruction::new(VINSERTF128, 32, low, high).immediate(1)),
            (_, bytes) => self.apply(by_size(bytes / 2, super::shuffle::UNPACK_LOW), ty, low, high),
        }
    }
}
