//! The weights as one run of bytes, the same in a file and in memory.
//!
//! It ends with a stamp of its length and checksum. Each call compares that word with the module's
//! own, so a file that is missing, cut short or from another model is an error and not a wrong result.

use fuselift_ir::{Literal, Result};

use crate::target::CACHE_LINE;

pub const STAMP_BYTES: u64 = 8;
const PADDING: [u8; CACHE_LINE] = [0; CACHE_LINE];

pub struct Weights {
    /// Each at its offset, in order. The last is the stamp.
    pub placed: Vec<(u64, Literal)>,
    pub stamp: i64,
    pub bytes: u64,
}

impl Weights {
    /// Deferred constants are not read, so their stamp has only the length.
    pub fn new(mut placed: Vec<(u64, Literal)>, are_deferred: bool) -> Weights {
        let (end, mut checksum) = (placed.last().map_or(0, end_of), crc32fast::Hasher::new());
        placed.iter().filter(|_| !are_deferred).for_each(|(_, literal)| checksum.update(literal.bytes()));
        let bytes = end + STAMP_BYTES;
        let stamp = (bytes << 32 | u64::from(checksum.finalize())) as i64;
        placed.push((end, Literal::from_storage(stamp.to_le_bytes().to_vec())));
        Weights { placed, stamp, bytes }
    }

    pub fn loaded(&self) -> Result<Weights> {
        let placed = self.placed.iter().map(|(offset, literal)| Ok((*offset, literal.loaded()?)));
        Ok(Weights { placed: placed.collect::<Result<_>>()?, ..*self })
    }

    /// All of the bytes, with the padding.
    pub fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        let ends = [0].into_iter().chain(self.placed.iter().map(end_of));
        let padded = self.placed.iter().zip(ends);
        padded.flat_map(|((offset, literal), end)| [&PADDING[..(offset - end) as usize], literal.bytes()])
    }
}

fn end_of((offset, literal): &(u64, Literal)) -> u64 {
    offset + literal.byte_count() as u64
}
