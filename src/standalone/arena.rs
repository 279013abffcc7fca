//! The caller's arena: the plan's temporaries, then the blocks that steps allocate, then one launch's scratch.
//!
//! Nothing is freed. A block that moves at least doubles, so what it leaves behind is less than its size.

use super::interface::{frame, status};
use super::words::function;
use crate::loops::{Address, Builder, Function, Lane, Op, Store, Type, Value};
use crate::target::CACHE_LINE;

/// The byte offsets in the record of a block, which starts as zeros.
pub mod block {
    pub const START: i32 = 0;
    pub const CAPACITY: i32 = 8;
    pub const BYTES: i32 = 16;
}

/// No arena has this many bytes, and sums of a few smaller amounts cannot overflow.
pub const MAX_BYTES: i64 = 1 << 60;

/// Takes the temporaries' bytes from the start. A query has all the room that it asks for, at address 0.
pub fn open(b: &mut Builder, frame: Value, bytes: Value) {
    let is_too_large = b.is_less(MAX_BYTES, bytes);
    b.fail_if(is_too_large, status::OVERFLOW);
    let [given, length, is_query] =
        [frame::ARENA, frame::ARENA_BYTES, frame::IS_QUERY].map(|at| b.load_word(frame, at));
    let (given, length) = (b.choose_word(is_query, 0, given), b.least(length, MAX_BYTES));
    let is_missing = b.is_equal(given, 0);
    let length = b.choose_word(is_missing, 0, length);
    let (start, end) = (b.round_up(given, CACHE_LINE), b.plus(given, length));
    let (end, top) = (b.most(start, end), b.plus(start, bytes));
    b.unless(is_query, |b| {
        let is_short = b.is_less(end, top);
        b.fail_if(is_short, status::ARENA_TOO_SMALL);
    });
    b.store_word(frame, frame::ARENA, start);
    b.store_word(frame, frame::TOP, top);
    b.store_word(frame, frame::END, end);
    b.store_word(frame, frame::SCRATCH_BYTES, 0);
}

/// Ends a query with what the temporaries and the largest scratch need, at the worst alignment.
pub fn report(b: &mut Builder, frame: Value) {
    let (top, scratch) = (b.load_word(frame, frame::TOP), b.load_word(frame, frame::SCRATCH_BYTES));
    let bytes = b.plus(top, scratch);
    let (is_any, padded) = (b.is_less(0, bytes), b.plus(bytes, CACHE_LINE as i64 - 1));
    let bytes = b.times(is_any, padded);
    b.store_word(frame, frame::ARENA_BYTES, bytes);
}

/// Fails unless the arena has this many bytes from `start` on.
pub fn require_room(b: &mut Builder, frame: Value, start: Value, bytes: Value) {
    let end = b.load_word(frame, frame::END);
    let room = b.minus(end, start);
    let is_short = b.is_less(room, bytes);
    b.fail_if(is_short, status::ARENA_TOO_SMALL);
}

/// `fn(frame, block, bytes, kept)`, as the step `Allocate`.
pub fn grow() -> Function {
    function(|b, [frame, block, bytes, kept]| {
        let [start, capacity] = [block::START, block::CAPACITY].map(|field| b.load_word(block, field));
        // An empty block needs an address too.
        let bytes = b.most(bytes, 1);
        let must_grow = b.is_less(capacity, bytes);
        b.when(must_grow, |b| {
            let (top, end) = (b.load_word(frame, frame::TOP), b.plus(start, capacity));
            let (is_last, doubled) = (b.is_equal(end, top), b.times(capacity, 2));
            let (bytes, least) = (b.least(bytes, MAX_BYTES), b.choose_word(is_last, 0, doubled));
            let bytes = b.round_up(bytes, CACHE_LINE);
            let (new_start, new_capacity) = (b.choose_word(is_last, start, top), b.most(bytes, least));
            require_room(b, frame, new_start, new_capacity);
            b.unless(is_last, |b| {
                let kept = b.least(kept, capacity);
                copy(b, start, new_start, kept);
            });
            let top = b.plus(new_start, new_capacity);
            b.store_word(frame, frame::TOP, top);
            b.store_word(block, block::START, new_start);
            b.store_word(block, block::CAPACITY, new_capacity);
        });
    })
}

/// In whole vectors, which blocks are made of.
fn copy(b: &mut Builder, from: Value, to: Value, bytes: Value) {
    b.count_to((bytes, 16), [], |b, done, []| {
        let at = |base| Address { base, index: Some((done, 1)), offset: 0 };
        let vector = b.pinned(Type::Vector(Lane::I32, 4), Op::Load(at(from)));
        b.store(Store::Whole, at(to), vector);
        []
    });
}
