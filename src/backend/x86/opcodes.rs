//! The instructions that the back end uses, as data for the encoder and the register allocator.
//!
//! A row is the prefix, the opcode map, the opcode byte with any `/digit`, the layout, the size of
//! a memory operand, and the traits. A name is the mnemonic, then perhaps `_` and which form it is.

use Layout::*;
use MemorySize::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Opcode {
    /// None, 66, F3 or F2, as 0 to 3.
    pub prefix: u8,
    /// None, 0F, 0F38 or 0F3A, as 0 to 3.
    pub map: u8,
    pub byte: u8,
    /// What stands in the reg field in place of a register.
    pub digit: Option<u8>,
    pub layout: Layout,
    pub memory: MemorySize,
    traits: u16,
}

/// Which fields of the encoding hold the result and the first two operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// reg = vvvv, r/m. A third operand is a k mask, or the selector of a variable blend.
    Plain,
    /// vvvv = r/m, the second operand.
    IntoVvvv,
    /// r/m = reg, the first operand. With an address it is a store.
    IntoRm,
    /// The result overwrites the first operand. A third is in vvvv.
    Tied,
    /// The result overwrites any of the three operands, and any other may be in memory.
    Fma,
    /// Flags = reg, r/m.
    Test,
    /// rdx:rax = rax, r/m.
    Double,
}

/// How many bytes r/m covers if it is memory. The fractions are of the vector length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemorySize {
    /// It must be a register.
    No,
    /// An address that is not read.
    Address,
    Fixed(u8),
    Full,
    Half,
    Quarter,
    Eighth,
}

pub const VEX: u16 = 1 << 0;
pub const EVEX: u16 = 1 << 1;
const AVX: u16 = VEX | EVEX;
pub const W: u16 = 1 << 2;
/// W is set in the EVEX form alone.
pub const EVEX_W: u16 = 1 << 3;
/// VEX.L is set whatever the length.
pub const LONG: u16 = 1 << 4;
pub const IMM8: u16 = 1 << 5;
pub const IMM32: u16 = 1 << 6;
/// The opcode byte plus 2 takes a signed 8-bit immediate.
pub const SHORTENS: u16 = 1 << 7;
/// The EVEX form can repeat one element from memory.
pub const BROADCASTS: u16 = 1 << 8;
pub const COMMUTES: u16 = 1 << 9;
pub const READS_FLAGS: u16 = 1 << 10;
/// A plain load or store of the low bytes.
pub const MOVES: u16 = 1 << 11;
/// Repeats one element in every lane.
pub const SPLATS: u16 = 1 << 12;

/// A condition code, by its number in the opcodes that test it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flags(pub u8);

impl Flags {
    pub const EQUAL: Flags = Flags(4);
    pub const NOT_EQUAL: Flags = Flags(5);
    pub const LESS: Flags = Flags(12);
    pub const GREATER: Flags = Flags(15);

    pub fn negated(self) -> Flags {
        Flags(self.0 ^ 1)
    }
}

/// The order in which an FMA takes its fields, as in its mnemonic.
#[derive(Clone, Copy, Debug)]
pub enum FmaOrder {
    /// reg * r/m + vvvv
    Order132 = 0x00,
    /// reg * vvvv + r/m
    Order213 = 0x10,
    /// vvvv * r/m + reg
    Order231 = 0x20,
}

impl Opcode {
    /// Whether it has any of these traits.
    pub fn has(self, traits: u16) -> bool {
        self.traits & traits != 0
    }

    /// The size of a memory operand at this vector length, if it reads or writes one.
    pub fn memory_bytes(self, length: u8) -> Option<u8> {
        match self.memory {
            No | Address => None,
            Fixed(bytes) => Some(bytes),
            Full => Some(length),
            Half => Some(length / 2),
            Quarter => Some(length / 4),
            Eighth => Some(length / 8),
        }
    }

    /// The size of the element that the EVEX form can repeat.
    pub fn broadcast_bytes(self) -> Option<u8> {
        self.has(BROADCASTS).then_some(if self.has(W | EVEX_W) { 8 } else { 4 })
    }

    /// From an instruction on packed f32, the one for f64, for lane 0 alone, or both.
    pub fn for_floats(mut self, double: bool, scalar: bool) -> Opcode {
        if self.layout == Fma {
            self.byte += u8::from(scalar);
            self.traits |= if double { W } else { 0 };
        } else {
            self.prefix = u8::from(double) + 2 * u8::from(scalar);
            self.traits |= if double { EVEX_W } else { 0 };
        }
        if scalar {
            self.memory = Fixed(if double { 8 } else { 4 });
            self.traits &= !BROADCASTS;
        }
        self
    }

    /// From an FMA of the order 132.
    pub fn in_order(self, order: FmaOrder) -> Opcode {
        Opcode { byte: self.byte + order as u8, ..self }
    }

    /// From `CMOVO` or `SETO`, the one for another condition.
    pub fn when(self, flags: Flags) -> Opcode {
        Opcode { byte: self.byte + flags.0, ..self }
    }
}

const NP: u8 = 0;
const P66: u8 = 1;
const PF3: u8 = 2;
const ONE: u8 = 0;
const X0F: u8 = 1;
const X38: u8 = 2;
const X3A: u8 = 3;

macro_rules! opcodes {
    (@digit) => { None };
    (@digit $digit:literal) => { Some($digit) };
    ($($name:ident: $prefix:ident $map:ident $byte:literal $(/ $digit:literal)?, $layout:ident, $memory:expr, $traits:expr;)*) => {
        $(pub const $name: Opcode = Opcode {
            prefix: $prefix,
            map: $map,
            byte: $byte,
            digit: opcodes!(@digit $($digit)?),
            layout: $layout,
            memory: $memory,
            traits: $traits,
        };)*

        #[cfg(test)]
        pub const TABLE: &[(&str, Opcode)] = &[$((stringify!($name), $name)),*];
    };
}

opcodes! {
    // General registers, 64 bits wide unless W is missing.
    MOV: NP ONE 0x8B, Plain, Fixed(8), W | MOVES;
    MOV_STORE: NP ONE 0x89, IntoRm, Fixed(8), W | MOVES;
    MOV_SIGNED: NP ONE 0xC7 / 0, IntoRm, No, W | IMM32;
    MOV_UNSIGNED: NP ONE 0xC7 / 0, IntoRm, No, IMM32;
    MOVSXD: NP ONE 0x63, Plain, Fixed(4), W;
    MOVZX: NP X0F 0xB6, Plain, Fixed(1), W;
    XCHG: NP ONE 0x87, Tied, No, W;
    LEA: NP ONE 0x8D, Plain, Address, W;
    ADD: NP ONE 0x03, Tied, Fixed(8), W | COMMUTES;
    SUB: NP ONE 0x2B, Tied, Fixed(8), W;
    AND: NP ONE 0x23, Tied, Fixed(8), W | COMMUTES;
    OR: NP ONE 0x0B, Tied, Fixed(8), W | COMMUTES;
    XOR: NP ONE 0x33, Tied, Fixed(8), W | COMMUTES;
    IMUL: NP X0F 0xAF, Tied, Fixed(8), W | COMMUTES;
    ADD_IMMEDIATE: NP ONE 0x81 / 0, Tied, No, W | IMM32 | SHORTENS;
    OR_IMMEDIATE: NP ONE 0x81 / 1, Tied, No, W | IMM32 | SHORTENS;
    AND_IMMEDIATE: NP ONE 0x81 / 4, Tied, No, W | IMM32 | SHORTENS;
    SUB_IMMEDIATE: NP ONE 0x81 / 5, Tied, No, W | IMM32 | SHORTENS;
    XOR_IMMEDIATE: NP ONE 0x81 / 6, Tied, No, W | IMM32 | SHORTENS;
    IMUL_IMMEDIATE: NP ONE 0x69, Plain, Fixed(8), W | IMM32 | SHORTENS;
    SHL: NP ONE 0xC1 / 4, Tied, No, W | IMM8;
    SHR: NP ONE 0xC1 / 5, Tied, No, W | IMM8;
    SAR: NP ONE 0xC1 / 7, Tied, No, W | IMM8;
    MUL: NP ONE 0xF7 / 4, Double, Fixed(8), W;
    DIV: NP ONE 0xF7 / 6, Double, Fixed(8), W;
    CMP: NP ONE 0x3B, Test, Fixed(8), W;
    CMP_IMMEDIATE: NP ONE 0x81 / 7, Test, Fixed(8), W | IMM32 | SHORTENS;
    TEST: NP ONE 0x85, Test, Fixed(8), W | COMMUTES;
    TEST_IMMEDIATE: NP ONE 0xF7 / 0, Test, Fixed(4), IMM32;
    CMOVO: NP X0F 0x40, Tied, Fixed(8), W | READS_FLAGS;
    SETO: NP X0F 0x90 / 0, IntoRm, No, W | READS_FLAGS;
    PREFETCHT0: NP X0F 0x18 / 1, Plain, Address, 0;

    // Moves.
    VMOVAPS: NP X0F 0x28, Plain, Full, AVX;
    VMOVUPS: NP X0F 0x10, Plain, Full, AVX | MOVES;
    VMOVUPS_STORE: NP X0F 0x11, IntoRm, Full, AVX | MOVES;
    VMOVNTPS: NP X0F 0x2B, IntoRm, Full, AVX;
    VMOVD: P66 X0F 0x6E, Plain, Fixed(4), AVX | MOVES;
    VMOVD_STORE: P66 X0F 0x7E, IntoRm, Fixed(4), AVX | MOVES;
    VMOVQ: PF3 X0F 0x7E, Plain, Fixed(8), AVX | EVEX_W | MOVES;
    VMOVQ_STORE: P66 X0F 0xD6, IntoRm, Fixed(8), AVX | EVEX_W | MOVES;
    VMOVQ_FROM_WORD: P66 X0F 0x6E, Plain, Fixed(8), AVX | W;
    VMOVQ_TO_WORD: P66 X0F 0x7E, IntoRm, No, AVX | W;
    VPBROADCASTB: P66 X38 0x78, Plain, Fixed(1), AVX | SPLATS;
    VPBROADCASTW: P66 X38 0x79, Plain, Fixed(2), AVX | SPLATS;
    VBROADCASTSS: P66 X38 0x18, Plain, Fixed(4), AVX | SPLATS;
    VPBROADCASTQ: P66 X38 0x59, Plain, Fixed(8), AVX | EVEX_W | SPLATS;
    VPBROADCASTB_WORD: P66 X38 0x7A, Plain, No, EVEX;
    VPBROADCASTW_WORD: P66 X38 0x7B, Plain, No, EVEX;
    VPBROADCASTD_WORD: P66 X38 0x7C, Plain, No, EVEX;
    VPBROADCASTQ_WORD: P66 X38 0x7C, Plain, No, EVEX | W;
    VPINSRB: P66 X3A 0x20, Plain, Fixed(1), AVX | IMM8;
    VPINSRW: P66 X0F 0xC4, Plain, Fixed(2), AVX | IMM8;
    VINSERTPS: P66 X3A 0x21, Plain, Fixed(4), AVX | IMM8;
    VPINSRQ: P66 X3A 0x22, Plain, Fixed(8), AVX | W | IMM8;
    VPEXTRB: P66 X3A 0x14, IntoRm, Fixed(1), AVX | IMM8;
    VPEXTRW: P66 X3A 0x15, IntoRm, Fixed(2), AVX | IMM8;
    VPEXTRD: P66 X3A 0x16, IntoRm, Fixed(4), AVX | IMM8;
    VPEXTRQ: P66 X3A 0x16, IntoRm, Fixed(8), AVX | W | IMM8;
    VINSERTF128: P66 X3A 0x18, Plain, Fixed(16), AVX | IMM8;
    VINSERTF64X4: P66 X3A 0x1A, Plain, Fixed(32), EVEX | W | IMM8;
    VEXTRACTF128: P66 X3A 0x19, IntoRm, Fixed(16), AVX | IMM8;
    VEXTRACTF64X4: P66 X3A 0x1B, IntoRm, Fixed(32), EVEX | W | IMM8;
    VPMOVMSKB: P66 X0F 0xD7, Plain, No, VEX;

    // Floats. `Opcode::for_floats` gives the forms for f64 and for one lane.
    VADDPS: NP X0F 0x58, Plain, Full, AVX | BROADCASTS | COMMUTES;
    VSUBPS: NP X0F 0x5C, Plain, Full, AVX | BROADCASTS;
    VMULPS: NP X0F 0x59, Plain, Full, AVX | BROADCASTS | COMMUTES;
    VDIVPS: NP X0F 0x5E, Plain, Full, AVX | BROADCASTS;
    VMINPS: NP X0F 0x5D, Plain, Full, AVX | BROADCASTS;
    VMAXPS: NP X0F 0x5F, Plain, Full, AVX | BROADCASTS;
    VSQRTPS: NP X0F 0x51, Plain, Full, AVX | BROADCASTS;
    VANDPS: NP X0F 0x54, Plain, Full, AVX | BROADCASTS | COMMUTES;
    VANDNPS: NP X0F 0x55, Plain, Full, AVX | BROADCASTS;
    VORPS: NP X0F 0x56, Plain, Full, AVX | BROADCASTS | COMMUTES;
    VXORPS: NP X0F 0x57, Plain, Full, AVX | BROADCASTS | COMMUTES;
    VCMPPS: NP X0F 0xC2, Plain, Full, VEX | IMM8;
    VCMPPS_MASK: NP X0F 0xC2, Plain, Full, EVEX | BROADCASTS | IMM8;
    VFMADD132PS: P66 X38 0x98, Fma, Full, AVX | BROADCASTS;
    VFMSUB132PS: P66 X38 0x9A, Fma, Full, AVX | BROADCASTS;
    VFNMADD132PS: P66 X38 0x9C, Fma, Full, AVX | BROADCASTS;
    VROUNDPS: P66 X3A 0x08, Plain, Full, AVX | BROADCASTS | IMM8;
    VROUNDPD: P66 X3A 0x09, Plain, Full, AVX | EVEX_W | BROADCASTS | IMM8;

    // Integers.
    VPADDB: P66 X0F 0xFC, Plain, Full, AVX | COMMUTES;
    VPADDW: P66 X0F 0xFD, Plain, Full, AVX | COMMUTES;
    VPADDD: P66 X0F 0xFE, Plain, Full, AVX | BROADCASTS | COMMUTES;
    VPADDQ: P66 X0F 0xD4, Plain, Full, AVX | EVEX_W | BROADCASTS | COMMUTES;
    VPSUBB: P66 X0F 0xF8, Plain, Full, AVX;
    VPSUBW: P66 X0F 0xF9, Plain, Full, AVX;
    VPSUBD: P66 X0F 0xFA, Plain, Full, AVX | BROADCASTS;
    VPSUBQ: P66 X0F 0xFB, Plain, Full, AVX | EVEX_W | BROADCASTS;
    VPMULLW: P66 X0F 0xD5, Plain, Full, AVX | COMMUTES;
    VPMADDWD: P66 X0F 0xF5, Plain, Full, AVX | COMMUTES;
    VPDPWSSD: P66 X38 0x52, Tied, Full, VEX;
    VPDPWSSD_EVEX: P66 X38 0x52, Tied, Full, EVEX | BROADCASTS;
    VPMULLD: P66 X38 0x40, Plain, Full, AVX | BROADCASTS | COMMUTES;
    VPMULLQ: P66 X38 0x40, Plain, Full, EVEX | W | BROADCASTS | COMMUTES;
    VPMULUDQ: P66 X0F 0xF4, Plain, Full, VEX | COMMUTES;
    VPMINSB: P66 X38 0x38, Plain, Full, AVX | COMMUTES;
    VPMINSW: P66 X0F 0xEA, Plain, Full, AVX | COMMUTES;
    VPMINSD: P66 X38 0x39, Plain, Full, AVX | BROADCASTS | COMMUTES;
    VPMINSQ: P66 X38 0x39, Plain, Full, EVEX | W | BROADCASTS | COMMUTES;
    VPMAXSB: P66 X38 0x3C, Plain, Full, AVX | COMMUTES;
    VPMAXSW: P66 X0F 0xEE, Plain, Full, AVX | COMMUTES;
    VPMAXSD: P66 X38 0x3D, Plain, Full, AVX | BROADCASTS | COMMUTES;
    VPMAXSQ: P66 X38 0x3D, Plain, Full, EVEX | W | BROADCASTS | COMMUTES;
    VPMINUB: P66 X0F 0xDA, Plain, Full, AVX | COMMUTES;
    VPMINUW: P66 X38 0x3A, Plain, Full, AVX | COMMUTES;
    VPMINUD: P66 X38 0x3B, Plain, Full, AVX | BROADCASTS | COMMUTES;
    VPMINUQ: P66 X38 0x3B, Plain, Full, EVEX | W | BROADCASTS | COMMUTES;
    VPMAXUB: P66 X0F 0xDE, Plain, Full, AVX | COMMUTES;
    VPMAXUW: P66 X38 0x3E, Plain, Full, AVX | COMMUTES;
    VPMAXUD: P66 X38 0x3F, Plain, Full, AVX | BROADCASTS | COMMUTES;
    VPMAXUQ: P66 X38 0x3F, Plain, Full, EVEX | W | BROADCASTS | COMMUTES;
    VPABSB: P66 X38 0x1C, Plain, Full, AVX;
    VPABSW: P66 X38 0x1D, Plain, Full, AVX;
    VPABSD: P66 X38 0x1E, Plain, Full, AVX | BROADCASTS;
    VPANDD: P66 X0F 0xDB, Plain, Full, AVX | BROADCASTS | COMMUTES;
    VPANDQ: P66 X0F 0xDB, Plain, Full, AVX | EVEX_W | BROADCASTS | COMMUTES;
    VPANDND: P66 X0F 0xDF, Plain, Full, AVX | BROADCASTS;
    VPANDNQ: P66 X0F 0xDF, Plain, Full, AVX | EVEX_W | BROADCASTS;
    VPORD: P66 X0F 0xEB, Plain, Full, AVX | BROADCASTS | COMMUTES;
    VPORQ: P66 X0F 0xEB, Plain, Full, AVX | EVEX_W | BROADCASTS | COMMUTES;
    VPXORD: P66 X0F 0xEF, Plain, Full, AVX | BROADCASTS | COMMUTES;
    VPXORQ: P66 X0F 0xEF, Plain, Full, AVX | EVEX_W | BROADCASTS | COMMUTES;
    VPSLLW: P66 X0F 0x71 / 6, IntoVvvv, No, AVX | IMM8;
    VPSLLD: P66 X0F 0x72 / 6, IntoVvvv, No, AVX | IMM8;
    VPSLLQ: P66 X0F 0x73 / 6, IntoVvvv, No, AVX | EVEX_W | IMM8;
    VPSRLW: P66 X0F 0x71 / 2, IntoVvvv, No, AVX | IMM8;
    VPSRLD: P66 X0F 0x72 / 2, IntoVvvv, No, AVX | IMM8;
    VPSRLQ: P66 X0F 0x73 / 2, IntoVvvv, No, AVX | EVEX_W | IMM8;
    VPSRAW: P66 X0F 0x71 / 4, IntoVvvv, No, AVX | IMM8;
    VPSRAD: P66 X0F 0x72 / 4, IntoVvvv, No, AVX | IMM8;
    VPSRAQ: P66 X0F 0x72 / 4, IntoVvvv, No, EVEX | W | IMM8;
    VPSLLVD: P66 X38 0x47, Plain, Full, AVX | BROADCASTS;
    VPSLLVQ: P66 X38 0x47, Plain, Full, AVX | W | BROADCASTS;
    VPSRLVD: P66 X38 0x45, Plain, Full, AVX | BROADCASTS;
    VPSRLVQ: P66 X38 0x45, Plain, Full, AVX | W | BROADCASTS;
    VPSRAVD: P66 X38 0x46, Plain, Full, AVX | BROADCASTS;
    VPSRAVQ: P66 X38 0x46, Plain, Full, EVEX | W | BROADCASTS;

    // Comparing and selecting.
    VPCMPEQB: P66 X0F 0x74, Plain, Full, VEX | COMMUTES;
    VPCMPEQW: P66 X0F 0x75, Plain, Full, VEX | COMMUTES;
    VPCMPEQD: P66 X0F 0x76, Plain, Full, VEX | COMMUTES;
    VPCMPEQQ: P66 X38 0x29, Plain, Full, VEX | COMMUTES;
    VPCMPGTB: P66 X0F 0x64, Plain, Full, VEX;
    VPCMPGTW: P66 X0F 0x65, Plain, Full, VEX;
    VPCMPGTD: P66 X0F 0x66, Plain, Full, VEX;
    VPCMPGTQ: P66 X38 0x37, Plain, Full, VEX;
    VPCMPB: P66 X3A 0x3F, Plain, Full, EVEX | IMM8;
    VPCMPW: P66 X3A 0x3F, Plain, Full, EVEX | W | IMM8;
    VPCMPD: P66 X3A 0x1F, Plain, Full, EVEX | BROADCASTS | IMM8;
    VPCMPQ: P66 X3A 0x1F, Plain, Full, EVEX | W | BROADCASTS | IMM8;
    VPCMPUB: P66 X3A 0x3E, Plain, Full, EVEX | IMM8;
    VPCMPUW: P66 X3A 0x3E, Plain, Full, EVEX | W | IMM8;
    VPCMPUD: P66 X3A 0x1E, Plain, Full, EVEX | BROADCASTS | IMM8;
    VPCMPUQ: P66 X3A 0x1E, Plain, Full, EVEX | W | BROADCASTS | IMM8;
    VPBLENDVB: P66 X3A 0x4C, Plain, Full, VEX | IMM8;
    VBLENDVPS: P66 X3A 0x4A, Plain, Full, VEX | IMM8;
    VBLENDVPD: P66 X3A 0x4B, Plain, Full, VEX | IMM8;
    VPBLENDMB: P66 X38 0x66, Plain, Full, EVEX;
    VPBLENDMW: P66 X38 0x66, Plain, Full, EVEX | W;
    VBLENDMPS: P66 X38 0x65, Plain, Full, EVEX | BROADCASTS;
    VBLENDMPD: P66 X38 0x65, Plain, Full, EVEX | W | BROADCASTS;

    // Conversions.
    VPMOVSXBW: P66 X38 0x20, Plain, Half, AVX;
    VPMOVSXBD: P66 X38 0x21, Plain, Quarter, AVX;
    VPMOVSXBQ: P66 X38 0x22, Plain, Eighth, AVX;
    VPMOVSXWD: P66 X38 0x23, Plain, Half, AVX;
    VPMOVSXWQ: P66 X38 0x24, Plain, Quarter, AVX;
    VPMOVSXDQ: P66 X38 0x25, Plain, Half, AVX;
    VPMOVZXBW: P66 X38 0x30, Plain, Half, AVX;
    VPMOVZXBD: P66 X38 0x31, Plain, Quarter, AVX;
    VPMOVZXBQ: P66 X38 0x32, Plain, Eighth, AVX;
    VPMOVZXWD: P66 X38 0x33, Plain, Half, AVX;
    VPMOVZXWQ: P66 X38 0x34, Plain, Quarter, AVX;
    VPMOVZXDQ: P66 X38 0x35, Plain, Half, AVX;
    VPMOVWB: PF3 X38 0x30, IntoRm, Half, EVEX;
    VPMOVDB: PF3 X38 0x31, IntoRm, Quarter, EVEX;
    VPMOVQB: PF3 X38 0x32, IntoRm, Eighth, EVEX;
    VPMOVDW: PF3 X38 0x33, IntoRm, Half, EVEX;
    VPMOVQW: PF3 X38 0x34, IntoRm, Quarter, EVEX;
    VPMOVQD: PF3 X38 0x35, IntoRm, Half, EVEX;
    VPACKSSWB: P66 X0F 0x63, Plain, Full, VEX;
    VCVTDQ2PS: NP X0F 0x5B, Plain, Full, AVX | BROADCASTS;
    VCVTDQ2PD: PF3 X0F 0xE6, Plain, Half, AVX;
    VCVTTPS2DQ: PF3 X0F 0x5B, Plain, Full, AVX | BROADCASTS;
    VCVTTPD2DQ: P66 X0F 0xE6, Plain, Full, AVX | EVEX_W | BROADCASTS;
    VCVTPS2PD: NP X0F 0x5A, Plain, Half, AVX;
    VCVTPD2PS: P66 X0F 0x5A, Plain, Full, AVX | EVEX_W | BROADCASTS;
    VCVTPH2PS: P66 X38 0x13, Plain, Half, AVX;
    VCVTPS2PH: P66 X3A 0x1D, IntoRm, Half, AVX | IMM8;
    VPMOVM2B: PF3 X38 0x28, Plain, No, EVEX;
    VPMOVM2W: PF3 X38 0x28, Plain, No, EVEX | W;
    VPMOVM2D: PF3 X38 0x38, Plain, No, EVEX;
    VPMOVM2Q: PF3 X38 0x38, Plain, No, EVEX | W;

    // Shuffles.
    VPUNPCKLBW: P66 X0F 0x60, Plain, Full, AVX;
    VPUNPCKLWD: P66 X0F 0x61, Plain, Full, AVX;
    VPUNPCKLDQ: P66 X0F 0x62, Plain, Full, AVX | BROADCASTS;
    VPUNPCKLQDQ: P66 X0F 0x6C, Plain, Full, AVX | EVEX_W | BROADCASTS;
    VPUNPCKHBW: P66 X0F 0x68, Plain, Full, AVX;
    VPUNPCKHWD: P66 X0F 0x69, Plain, Full, AVX;
    VPUNPCKHDQ: P66 X0F 0x6A, Plain, Full, AVX | BROADCASTS;
    VPUNPCKHQDQ: P66 X0F 0x6D, Plain, Full, AVX | EVEX_W | BROADCASTS;
    VPSHUFB: P66 X38 0x00, Plain, Full, AVX;
    VPSHUFD: P66 X0F 0x70, Plain, Full, AVX | BROADCASTS | IMM8;
    VSHUFPS: NP X0F 0xC6, Plain, Full, AVX | BROADCASTS | IMM8;
    VBLENDPS: P66 X3A 0x0C, Plain, Full, VEX | IMM8;
    VPBLENDW: P66 X3A 0x0E, Plain, Full, VEX | IMM8;
    VPALIGNR: P66 X3A 0x0F, Plain, Full, AVX | IMM8;
    VPSRLDQ: P66 X0F 0x73 / 3, IntoVvvv, No, AVX | IMM8;
    VPERMQ: P66 X3A 0x00, Plain, Full, VEX | W | IMM8;
    VPERMT2W: P66 X38 0x7D, Tied, Full, EVEX | W;
    VPERMT2D: P66 X38 0x7E, Tied, Full, EVEX | BROADCASTS;

    // The k registers.
    KMOVQ: NP X0F 0x90, Plain, Fixed(8), VEX | W;
    KMOVQ_STORE: NP X0F 0x91, IntoRm, Fixed(8), VEX | W;
    KANDQ: NP X0F 0x41, Plain, No, VEX | W | LONG;
    KANDNQ: NP X0F 0x42, Plain, No, VEX | W | LONG;
    KORQ: NP X0F 0x45, Plain, No, VEX | W | LONG;
    KXNORQ: NP X0F 0x46, Plain, No, VEX | W | LONG;
    KXORQ: NP X0F 0x47, Plain, No, VEX | W | LONG;
    KUNPCKBW: P66 X0F 0x4B, Plain, No, VEX | LONG;
    KUNPCKWD: NP X0F 0x4B, Plain, No, VEX | LONG;
    KUNPCKDQ: NP X0F 0x4B, Plain, No, VEX | W | LONG;
    KSHIFTLQ: P66 X3A 0x33, Plain, No, VEX | W | IMM8;
    KSHIFTRQ: P66 X3A 0x31, Plain, No, VEX | W | IMM8;
    KORTESTB: P66 X0F 0x98, Test, No, VEX;
    KORTESTW: NP X0F 0x98, Test, No, VEX;
    KORTESTD: P66 X0F 0x98, Test, No, VEX | W;
    KORTESTQ: NP X0F 0x98, Test, No, VEX | W;
}
