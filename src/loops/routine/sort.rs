//! The first `k` positions of a line in sorted order, in time linear in its length.
//!
//! Each element becomes an integer key, and an *entry* of its key and position. A buffer in scratch
//! takes `2k` entries, and is sorted stably. If the line has more, the best `k` stay, elements that
//! beat the last of those fill the buffer again, and so on. Most are turned down a vector at a time.

use fuselift_ir::{DType, Dim};

use super::walk::{Task, count, element};
use crate::loops::{Address, Builder, Condition, Conversion, Lane, Op, Pass, Shift, Store, Type, Value, WordOp};

/// A larger buffer is sorted a byte at a time, from the lowest.
pub const MOST_INSERTED: i64 = 64;
const BUCKETS: i64 = 256;
/// The vector that fills the buffer may run over by this many entries.
const SPARE_ENTRIES: i64 = 16;
const WORD: Type = Type::Vector(Lane::I64, 1);

pub fn capacity(length: &Dim, wanted: &Dim) -> Dim {
    length.minimum(&(wanted * 2))
}

/// The buckets, and two buffers.
pub fn scratch_bytes(capacity: &Dim, is_packed: bool) -> Dim {
    let bytes = (capacity + SPARE_ENTRIES) * if is_packed { 16 } else { 32 } + BUCKETS * 8;
    bytes.ceil_div(&64.into()) * 64
}

#[derive(Clone, Copy)]
pub struct Sorter {
    pub dtype: DType,
    pub descending: bool,
    pub is_short: bool,
    /// Whether an entry is one word, with its key in the high half. Else it is two.
    pub is_packed: bool,
}

impl Sorter {
    pub fn lower(self, b: &mut Builder, task: &Task) {
        let (length, wanted, zero, scratch) =
            (task.length, task.result_length, b.word(0), b.pure(Type::Word, Op::Scratch));
        let twice = b.word_op(WordOp::Add, wanted, wanted);
        let capacity = b.word_op(WordOp::Min, twice, length);
        let buffer = b.word_op_with(WordOp::Add, scratch, BUCKETS * 8);
        count(b, zero, capacity, 1, |b, position| _ = self.enter(b, task, position, buffer, position));
        let unbounded = b.word(i64::MAX);
        b.repeat((zero, unbounded, 1), &[capacity, capacity], |b, _, state| {
            let (seen, filled) = (state[0], state[1]);
            match self.is_short {
                true => self.insertion_sort(b, buffer, filled),
                false => self.radix_sort(b, buffer, capacity, filled),
            }
            let proceed = Some(b.word_op(WordOp::Less, seen, length));
            Pass { next: self.refill(b, task, buffer, capacity, seen), proceed }
        });
        count(b, zero, wanted, 1, |b, rank| {
            let mut address = self.address(b, buffer, rank);
            address.offset = if self.is_packed { 0 } else { 8 };
            let mut position = b.pinned(WORD, Op::Load(address));
            if self.is_packed {
                let low_half = b.integer(position, u32::MAX.into());
                position = b.and(position, low_half);
            }
            task.tensors[0].store(b, rank, zero, position);
        });
    }

    /// Returns how many elements have then been seen, and how many entries there are.
    fn refill(self, b: &mut Builder, task: &Task, buffer: Value, capacity: Value, seen: Value) -> Vec<Value> {
        let (length, lanes) = (task.length, task.lanes);
        let last = b.word_op_with(WordOp::Sub, task.result_length, 1);
        let bar = self.order_of(b, buffer, last);
        let bar_key = if self.is_packed { b.word_op_with(WordOp::ShiftRight, bar, 32) } else { bar };
        let last_start = b.word_op_with(WordOp::Sub, length, lanes as i64);
        b.repeat((seen, length, lanes as i32), &[seen, task.result_length], |b, start, state| {
            let inside = b.word_op(WordOp::Min, start, last_start);
            let keys = self.keys(b, task, inside, lanes);
            let bar_keys = b.pure(b.ty(keys), Op::FromWord(bar_key));
            let beats = b.compare(Condition::Less, keys, bar_keys);
            let (any_beats, end) = (b.any(beats), b.word_op_with(WordOp::Add, inside, lanes as i64));
            let filled = b.branch(any_beats, true, &state[1..], |b| {
                b.repeat((start, end, 1), &state[1..], |b, position, filled| {
                    let order = self.enter(b, task, position, buffer, filled[0]);
                    let stays = b.word_op(WordOp::Less, order, bar);
                    vec![b.word_op(WordOp::Add, filled[0], stays)]
                })
            });
            Pass { next: vec![end, filled[0]], proceed: Some(b.word_op(WordOp::Less, filled[0], capacity)) }
        })
    }

    fn insertion_sort(self, b: &mut Builder, buffer: Value, filled: Value) {
        let (zero, one) = (b.word(0), b.word(1));
        count(b, one, filled, 1, |b, next| {
            let (entry, order) = (self.load(b, buffer, next), self.order_of(b, buffer, next));
            let hole = b.repeat((zero, next, 1), &[next], |b, step, _| {
                // Copying an entry that stays does no harm: the new one replaces the copy.
                let hole = b.word_op(WordOp::Sub, next, step);
                let before = b.word_op_with(WordOp::Sub, hole, 1);
                let (other, others_order) = (self.load(b, buffer, before), self.order_of(b, buffer, before));
                self.store(b, buffer, hole, other);
                let moves = b.word_op(WordOp::Less, order, others_order);
                Pass { next: vec![b.word_op(WordOp::Sub, hole, moves)], proceed: Some(moves) }
            });
            self.store(b, buffer, hole[0], entry);
        });
    }

    /// An even number of passes, so that it ends in the buffer where it began.
    fn radix_sort(self, b: &mut Builder, buffer: Value, capacity: Value, filled: Value) {
        let (zero, buckets, eight, scratch) = (b.word(0), b.word(BUCKETS), b.word(8), b.pure(Type::Word, Op::Scratch));
        let (none, one) = (b.constant(WORD, 0), b.constant(WORD, 1));
        let entries = b.word_op_with(WordOp::Add, capacity, SPARE_ENTRIES);
        let bytes = b.word_op_with(WordOp::Mul, entries, self.entry().bytes() as i64);
        let (mut from, mut to) = (buffer, b.word_op(WordOp::Add, buffer, bytes));
        let passes = if self.dtype.is_float() { self.dtype.size().max(4) } else { self.dtype.size().max(2) } as i64;
        for pass in 0..passes {
            // Counts the entry in its bucket, and returns the count before that.
            let tally = |b: &mut Builder, at: Value| {
                let order = self.order_of(b, from, at);
                let shifted = b.word_op_with(WordOp::ShiftRight, order, 8 * pass + if self.is_packed { 32 } else { 0 });
                let digit = b.word_op_with(WordOp::And, shifted, BUCKETS - 1);
                let digit = b.word_op_with(WordOp::Xor, digit, if pass == passes - 1 { BUCKETS / 2 } else { 0 });
                let bucket = element(b, scratch, digit, eight);
                let so_far = b.pinned(WORD, Op::Load(bucket));
                let more = b.add(so_far, one);
                b.store(Store::Whole, bucket, more);
                so_far
            };
            count(b, zero, buckets, 2, |b, digit| {
                let (bucket, two_zeros) = (element(b, scratch, digit, eight), b.constant(WORD.with_lanes(2), 0));
                b.store(Store::Whole, bucket, two_zeros);
            });
            count(b, zero, filled, 1, |b, at| _ = tally(b, at));
            b.repeat((zero, buckets, 1), &[none], |b, digit, start| {
                let bucket = element(b, scratch, digit, eight);
                let members = b.pinned(WORD, Op::Load(bucket));
                b.store(Store::Whole, bucket, start[0]);
                vec![b.add(start[0], members)]
            });
            count(b, zero, filled, 1, |b, at| {
                let (entry, place) = (self.load(b, from, at), tally(b, at));
                let place = b.pure(Type::Word, Op::ToWord(place, 0));
                self.store(b, to, place, entry);
            });
            (from, to) = (to, from);
        }
    }

    /// Signed I32 or I64 lanes that ascend in the wanted order.
    fn keys(self, b: &mut Builder, task: &Task, position: Value, lanes: usize) -> Value {
        let (x, zero) = (task.tensors[1], b.word(0));
        let mut keys = x.load(b, position, zero, lanes);
        let (ty, lane) = (b.ty(keys), b.ty(keys).lane().integer());
        if self.dtype.is_float() {
            // Adding +0 turns -0 into it.
            let plus_zero = b.float(keys, 0.0);
            let (is_nan, plain) = (b.compare(Condition::Unordered, keys, keys), b.add(keys, plus_zero));
            let bits = b.bitcast(lane, plain);
            let (signs, highest) =
                (b.shift(Shift::RightSigned, bits, lane.bits() - 1), b.integer(bits, i64::MAX >> (64 - lane.bits())));
            let flips = b.and(signs, highest);
            let ordered = b.xor(bits, flips);
            keys = b.select(is_nan, highest, ordered);
        } else if self.dtype == DType::Bool {
            keys = crate::loops::elementwise::to_memory(b, DType::Bool, keys);
        } else if !self.dtype.is_signed_integer() {
            let sign = b.integer(keys, 1 << (lane.bits() - 1));
            keys = b.xor(keys, sign);
        }
        if ty.lane().bytes() < 4 || self.dtype == DType::Bool {
            keys = b.convert(Conversion::SignExtend, ty.with_lane(Lane::I32), keys);
        }
        if self.descending { b.not(keys) } else { keys }
    }

    /// Writes the entry of an element, and returns its first word.
    fn enter(self, b: &mut Builder, task: &Task, position: Value, buffer: Value, at: Value) -> Value {
        let key = self.keys(b, task, position, 1);
        let mut order = b.pure(Type::Word, Op::ToWord(key, 0));
        let address = self.address(b, buffer, at);
        if self.is_packed {
            let high = b.word_op_with(WordOp::Mul, order, 1 << 32);
            order = b.word_op(WordOp::Or, high, position);
        } else {
            let position = b.pure(WORD, Op::FromWord(position));
            b.store(Store::Whole, Address { offset: 8, ..address }, position);
        }
        let first = b.pure(WORD, Op::FromWord(order));
        b.store(Store::Whole, address, first);
        order
    }

    /// The first word of an entry, by which entries compare.
    fn order_of(self, b: &mut Builder, buffer: Value, at: Value) -> Value {
        let address = self.address(b, buffer, at);
        let first = b.pinned(WORD, Op::Load(address));
        b.pure(Type::Word, Op::ToWord(first, 0))
    }

    fn load(self, b: &mut Builder, buffer: Value, at: Value) -> Value {
        let address = self.address(b, buffer, at);
        b.pinned(self.entry(), Op::Load(address))
    }

    fn store(self, b: &mut Builder, buffer: Value, at: Value, entry: Value) {
        let address = self.address(b, buffer, at);
        b.store(Store::Whole, address, entry);
    }

    fn address(self, b: &mut Builder, buffer: Value, at: Value) -> Address {
        let bytes = b.word(self.entry().bytes() as i64);
        element(b, buffer, at, bytes)
    }

    fn entry(self) -> Type {
        WORD.with_lanes(if self.is_packed { 1 } else { 2 })
    }
}
