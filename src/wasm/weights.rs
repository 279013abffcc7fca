//! The weights as one run of bytes, the same in a file and in memory.
//!
//! It ends with a stamp of its length and checksum. Each call compares that word with the module's
//! own, so a file that is missing, cut short or from another model is an error and not a wrong result.

use fuselift_ir::Literal;

use crate::target::CACHE_LINE;

pub const STAMP_BYTES: usize = 8;
const PADDING: [u8; CACHE_LINE] = [0; CACHE_LINE];

pub struct Weights {
    /// Each after this much padding.
    constants: Vec<(usize, Literal)>,
    pub stamp: [u8; STAMP_BYTES],
}

impl Weights {
    /// Takes each constant with its offset, in order.
    pub fn new(mut constants: Vec<(usize, Literal)>) -> Weights {
        let (mut end, mut checksum) = (0, crc32fast::Hasher::new());
        for (offset, literal) in &mut constants {
            (*offset, end) = (*offset - end, *offset + literal.bytes().len());
            checksum.update(literal.bytes());
        }
        let stamp = ((end + STAMP_BYTES) as u64) << 32 | u64::from(checksum.finalize());
        Weights { constants, stamp: stamp.to_le_bytes() }
    }

    pub fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        let constants = self.constants.iter().flat_map(|(padding, literal)| [&PADDING[..*padding], literal.bytes()]);
        constants.chain([&self.stamp[..]])
    }

    pub fn len(&self) -> usize {
        self.pieces().map(<[u8]>::len).sum()
    }
}
