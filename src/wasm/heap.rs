//! The module's allocator: blocks end to end, each after a header, taken by first fit.
//!
//! No two free blocks are neighbours, and the last block is never free. Every address that a caller
//! gives is looked up by a walk, so a wrong one cannot damage a header.

use fuselift_ir::Result;
use wasm_encoder::Instruction::*;

use super::add;
use super::image::Image;
use crate::backend::wasm::{Code, PAGE_BYTES};
use crate::loops::{Builder, Function, Pass, Value};
use crate::standalone::words::function;
use crate::target::CACHE_LINE;

/// One page short of 4 GB, so that the end of any block fits 32 bits.
pub const END: i64 = (1 << 32) - PAGE_BYTES as i64;

/// The byte offsets in a block's header.
mod header {
    /// With the header.
    pub const SIZE: i32 = 0;
    pub const IS_FREE: i32 = 8;
    pub const BYTES: i64 = super::CACHE_LINE as i64;
}

/// The numbers of its functions.
#[derive(Clone, Copy)]
pub struct Heap {
    /// `fn(bytes) -> address`, or 0.
    pub allocate: u32,
    /// `fn(address)`, which ignores any address that is not allocated.
    pub free: u32,
    /// `fn(address, bytes) -> 1` if one allocation has all of those bytes, or there are none.
    pub holds: u32,
    /// `fn(to, from, bytes)`
    pub copy: u32,
}

impl Heap {
    pub fn add(code: &mut Code, image: &Image) -> Result<Heap> {
        let low = |parameter| [LocalGet(parameter), I32WrapI64];
        let copy = [&low(0)[..], &low(1), &low(2), &[MemoryCopy { src_mem: 0, dst_mem: 0 }, I64Const(0)]].concat();
        // `fn(pages) -> 1` if the memory has that many, or can grow to them.
        let is_short = [MemorySize(0), I32GtU, If(wasm_encoder::BlockType::Empty)];
        let grow = [MemorySize(0), I32Sub, MemoryGrow(0), Drop, End];
        let reach = [&low(0)[..], &is_short, &low(0), &grow, &low(0), &[MemorySize(0), I32LeU, I64ExtendI32U]];
        let reach = code.add_instructions("reach", &reach.concat());
        Ok(Heap {
            allocate: add(code, "allocate", &allocate(image, reach))?,
            free: add(code, "free", &free(image))?,
            holds: add(code, "holds", &holds(image))?,
            copy: code.add_instructions("copy", &copy),
        })
    }
}

fn allocate(image: &Image, reach: u32) -> Function {
    function(|b, [bytes, ..]| {
        let is_possible = is_between(b, bytes, END);
        b.when(is_possible, |b| {
            let wanted = b.plus(bytes, header::BYTES);
            let wanted = b.round_up(wanted, CACHE_LINE);
            walk(b, image, |b, block, size, _| {
                let (is_free, is_small) = (b.load_word(block, header::IS_FREE), b.is_less(size, wanted));
                let fits = b.is_less(is_small, is_free);
                b.when(fits, |b| {
                    let (rest, rest_size) = (b.plus(block, wanted), b.minus(size, wanted));
                    b.when(rest_size, |b| mark(b, rest, rest_size, true));
                    hand_out(b, block, wanted);
                });
                b.word(1)
            });

            let block = top(b, image);
            let end = b.plus(block, wanted);
            let is_possible = is_between(b, end, END);
            b.when(is_possible, |b| {
                let rounded = b.round_up(end, PAGE_BYTES);
                let pages = b.shifted_right(rounded, i64::from(PAGE_BYTES.ilog2()));
                let has_room = b.call(reach, &[pages]);
                b.when(has_room, |b| {
                    set_top(b, image, end);
                    hand_out(b, block, wanted);
                });
            });
        });
    })
}

fn free(image: &Image) -> Function {
    function(|b, [address, ..]| {
        let wanted = b.minus(address, header::BYTES);
        walk(b, image, |b, block, size, free_start| {
            let (is_wanted, is_free) = (b.is_equal(block, wanted), b.load_word(block, header::IS_FREE));
            let frees = b.is_less(is_free, is_wanted);
            b.when(frees, |b| {
                let (next, top) = (b.plus(block, size), top(b, image));
                let is_last = b.is_equal(next, top);
                b.when(is_last, |b| set_top(b, image, free_start));
                b.unless(is_last, |b| {
                    let [next_size, is_free] = [header::SIZE, header::IS_FREE].map(|field| b.load_word(next, field));
                    let joined = b.times(next_size, is_free);
                    let end = b.plus(next, joined);
                    let size = b.minus(end, free_start);
                    mark(b, free_start, size, true);
                });
            });
            b.is_less(block, wanted)
        });
    })
}

fn holds(image: &Image) -> Function {
    function(|b, [address, bytes, ..]| {
        let is_empty = b.is_equal(bytes, 0);
        b.return_unless_zero(is_empty);
        walk(b, image, |b, block, size, _| {
            let (start, end) = (b.plus(block, header::BYTES - 1), b.plus(block, size));
            let (is_free, last) = (b.load_word(block, header::IS_FREE), b.minus(end, bytes));
            let (starts_inside, ends_outside) = (b.is_less(start, address), b.is_less(last, address));
            let is_refused = b.either(is_free, ends_outside);
            let is_held = b.is_less(is_refused, starts_inside);
            b.return_unless_zero(is_held);
            b.is_less(end, address)
        });
    })
}

/// Visits blocks for as long as `visit` gives a word that is not 0. It gets the block, its size, and
/// the block before it if that one is free, or else the block itself again.
fn walk(b: &mut Builder, image: &Image, visit: impl FnOnce(&mut Builder, Value, Value, Value) -> Value) {
    let (first, top) = (b.word(image.heap), top(b, image));
    // Blocks differ in size, so the counter only skips an empty heap.
    b.repeat((first, top, 1), &[first, first], |b, _, current| {
        let (block, free_start) = (current[0], current[1]);
        let [size, is_free] = [header::SIZE, header::IS_FREE].map(|field| b.load_word(block, field));
        let (goes_on, next) = (visit(b, block, size, free_start), b.plus(block, size));
        let has_next = b.is_less(next, top);
        Pass { next: vec![next, b.choose_word(is_free, block, next)], proceed: Some(b.both(goes_on, has_next)) }
    });
}

fn hand_out(b: &mut Builder, block: Value, size: Value) {
    mark(b, block, size, false);
    let address = b.plus(block, header::BYTES);
    b.return_unless_zero(address);
}

fn mark(b: &mut Builder, block: Value, size: Value, is_free: bool) {
    b.store_word(block, header::SIZE, size);
    b.store_word(block, header::IS_FREE, i64::from(is_free));
}

/// The end of the last block.
fn top(b: &mut Builder, image: &Image) -> Value {
    let place = b.word(image.heap_bytes);
    let bytes = b.load_word(place, 0);
    b.plus(bytes, image.heap)
}

fn set_top(b: &mut Builder, image: &Image, top: Value) {
    let (place, bytes) = (b.word(image.heap_bytes), b.minus(top, image.heap));
    b.store_word(place, 0, bytes);
}

/// Whether the word is from 0 up to and including `most`.
fn is_between(b: &mut Builder, word: Value, most: i64) -> Value {
    let (is_not_below, is_not_above) = (b.is_less(-1, word), b.is_less(word, most + 1));
    b.both(is_not_below, is_not_above)
}
