//! Finds the cheapest instructions for a shuffle, by looking at where each of 16 bytes comes from.

use super::{NONE, Selector, by_size};
use crate::backend::x86::opcodes::*;
use crate::backend::x86::program::*;
use crate::loops::Type;

pub const UNPACK_LOW: [Opcode; 4] = [VPUNPCKLBW, VPUNPCKLWD, VPUNPCKLDQ, VPUNPCKLQDQ];
const UNPACK_HIGH: [Opcode; 4] = [VPUNPCKHBW, VPUNPCKHWD, VPUNPCKHDQ, VPUNPCKHQDQ];

/// The source of each byte: below 16 in the first vector, and else in the second.
#[derive(Clone, Copy)]
struct Pattern([u8; 16]);

impl Pattern {
    fn source(self, byte: usize) -> usize {
        self.0[byte] as usize
    }

    /// The source of an element of `size` bytes, counted in such elements.
    fn element(self, size: usize, element: usize) -> usize {
        self.source(element * size) / size
    }

    /// Whether it moves whole elements of `size` bytes, each from a source that `accepts` its place.
    fn moves(self, size: usize, accepts: impl Fn(usize, usize) -> bool) -> bool {
        (0..16).all(|byte| self.source(byte) == self.element(size, byte / size) * size + byte % size)
            && (0..16 / size).all(|place| accepts(place, self.element(size, place)))
    }

    fn has_elements_of(self, size: usize) -> bool {
        self.moves(size, |_, _| true)
    }

    fn within_one_vector(self) -> Pattern {
        Pattern(self.0.map(|source| source % 16))
    }

    /// The immediate of `vpshufd` and `vshufps`.
    fn selectors(self) -> u8 {
        (0..4).map(|place| (self.element(4, place) as u8 % 4) << (2 * place)).sum()
    }

    /// The immediate of a blend of elements of `size` bytes.
    fn blend_bits(self, size: usize) -> u8 {
        (0..8).map(|place| u8::from(self.source(place * size % 16) >= 16) << place).sum()
    }
}

impl Selector<'_> {
    pub(super) fn shuffle(&mut self, ty: Type, a: Variable, b: Variable, lanes: [u8; 16]) -> Variable {
        let size = ty.lane().bytes();
        let pattern = Pattern(std::array::from_fn(|byte| lanes[byte / size] * size as u8 + (byte % size) as u8));
        if a == b || pattern.0.iter().all(|&source| source < 16) {
            return self.permute(ty, a, pattern.within_one_vector());
        }
        if pattern.0.iter().all(|&source| source >= 16) {
            return self.permute(ty, b, pattern.within_one_vector());
        }
        let swapped = Pattern(pattern.0.map(|source| source ^ 16));
        match self.single_instruction(ty, a, b, pattern).or_else(|| self.single_instruction(ty, b, a, swapped)) {
            Some(instruction) => self.vector(instruction),
            None => self.general_shuffle(ty, a, b, pattern),
        }
    }

    fn permute(&mut self, ty: Type, a: Variable, pattern: Pattern) -> Variable {
        if pattern.moves(1, |place, source| place == source) {
            return a;
        }
        if pattern.has_elements_of(4) {
            return self.vector(Instruction::new(VPSHUFD, ty.bytes(), NONE, a).immediate(pattern.selectors()));
        }
        let picks = self.table(ty.bytes(), |byte| pattern.0[byte % 16]);
        self.apply(VPSHUFB, ty, a, picks)
    }

    fn single_instruction(&self, ty: Type, a: Variable, b: Variable, pattern: Pattern) -> Option<Instruction> {
        let on_both = |opcode| Instruction::new(opcode, ty.bytes(), a, b);
        for (size, opcode) in [(4, VBLENDPS), (2, VPBLENDW)] {
            if !self.program.has_avx512() && pattern.moves(size, |place, source| source % (16 / size) == place) {
                return Some(on_both(opcode).immediate(pattern.blend_bits(size)));
            }
        }
        if pattern.moves(4, |place, source| place / 2 == source / 4) {
            return Some(on_both(VSHUFPS).immediate(pattern.selectors()));
        }
        for size in [4, 2, 1] {
            let count = 16 / size;
            for (first, opcodes) in [(0, UNPACK_LOW), (count / 2, UNPACK_HIGH)] {
                if pattern.moves(size, |place, source| source == first + place / 2 + place % 2 * count) {
                    return Some(on_both(by_size(size, opcodes)));
                }
            }
        }
        let is_window = pattern.moves(1, |place, source| source == pattern.source(0) + place);
        is_window.then(|| Instruction::new(VPALIGNR, ty.bytes(), b, a).immediate(pattern.0[0]))
    }

    fn general_shuffle(&mut self, ty: Type, a: Variable, b: Variable, pattern: Pattern) -> Variable {
        let size = [4, 2].into_iter().find(|&size| pattern.has_elements_of(size));
        match size {
            Some(size) if self.program.has_avx512() => {
                let (count, total) = (16 / size, ty.bytes() / size);
                let picks = self.table(ty.bytes(), |byte| {
                    let source = pattern.element(size, byte % 16 / size);
                    if byte % size == 0 {
                        (source / count * total + byte / 16 * count + source % count) as u8
                    } else {
                        0
                    }
                });
                self.vector(
                    Instruction::new(if size == 4 { VPERMT2D } else { VPERMT2W }, ty.bytes(), a, b).third(picks),
                )
            }
            Some(4) => {
                // Bytes that the blend drops stay in place, which may spare one vector its permutation.
                let [a, b] = [(a, 0), (b, 1)].map(|(vector, side)| {
                    let place = |byte| if pattern.0[byte] / 16 == side { pattern.0[byte] % 16 } else { byte as u8 };
                    self.permute(ty, vector, Pattern(std::array::from_fn(place)))
                });
                self.vector(Instruction::new(VBLENDPS, ty.bytes(), a, b).immediate(pattern.blend_bits(4)))
            }
            _ => {
                let [a, b] = [(a, 0), (b, 1)].map(|(vector, side)| {
                    let pick = |source: u8| if source / 16 == side { source % 16 } else { 0x80 };
                    let picks = self.table(ty.bytes(), |byte| pick(pattern.0[byte % 16]));
                    self.apply(VPSHUFB, ty, vector, picks)
                });
                self.or(ty, a, b)
            }
        }
    }
}
