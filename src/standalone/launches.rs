//! Launches as rows of words in the unit's tables, and the function that takes them.
//!
//! A row has the kernel's number and the offset of its statuses, then the count of its arguments and its own
//! number, and then each argument as a word of the frame plus a constant.

use super::Parts;
use super::interface::frame;
use super::registers::{InFrame, Place};
use super::words::function;
use crate::loops::{Builder, Value};
use crate::runtime::step::Launch;

/// Of an argument, the low bits number the frame's word, and the rest are the constant.
const WORD_BITS: i64 = 28;
const HEAD_BYTES: i32 = 16;

/// `fn(frame, first_row, count) -> status`, given the dispatcher of each kernel.
pub fn launcher(parts: &mut Parts, dispatchers: &[u32], hook: Option<u32>) -> u32 {
    parts.linked(function(|b, [frame, first_row, count, _]| {
        let arguments = b.plus(frame, i64::from(frame::ARGUMENTS));
        b.count_to((count, 1), [first_row], |b, _, [row]| {
            let [(kernel, status_offset), (argument_count, number)] = [0, 8].map(|offset| halves(b, row, offset));
            b.count_to((argument_count, 1), [], |b, position, []| {
                let (from, to) = (b.nth_word(row, position), b.nth_word(arguments, position));
                let packed = b.load_word(from, HEAD_BYTES);
                let (word, constant) = (b.both(packed, (1 << WORD_BITS) - 1), b.shifted_right(packed, WORD_BITS));
                let place = b.nth_word(frame, word);
                let base = b.load_word(place, 0);
                let argument = b.plus(base, constant);
                b.store_word(to, 0, argument);
                []
            });
            let (is_query, ended) = (b.load_word(frame, frame::IS_QUERY), b.word(-1));
            hook.inspect(|&hook| b.unless(is_query, |b| _ = b.call(hook, &[number])));
            let status = call_one_of(b, kernel, 0, dispatchers, &[arguments, frame, status_offset]);
            b.unless(is_query, |b| {
                hook.inspect(|&hook| _ = b.call(hook, &[ended]));
                b.return_unless_zero(status);
            });
            let past_count = b.nth_word(row, argument_count);
            [b.plus(past_count, i64::from(HEAD_BYTES))]
        });
    }))
}

/// The low and the high half of a word of the row.
fn halves(b: &mut Builder, row: Value, offset: i32) -> (Value, Value) {
    let word = b.load_word(row, offset);
    (b.both(word, i64::from(u32::MAX)), b.shifted_right(word, 32))
}

/// By a binary search among callees that are numbered from `first`.
fn call_one_of(b: &mut Builder, number: Value, first: usize, callees: &[u32], words: &[Value]) -> Value {
    let (low, high) = match callees {
        [] => return b.word(0),
        [callee] => return b.call(*callee, words),
        _ => callees.split_at(callees.len() / 2),
    };
    let middle = first + low.len();
    let (is_low, nothing) = (b.is_less(number, middle as i64), b.word(0));
    let status = b.branch(is_low, false, &[nothing], |b| vec![call_one_of(b, number, first, low, words)]);
    let is_high = b.is_less(middle as i64 - 1, number);
    b.branch(is_high, false, &status, |b| vec![call_one_of(b, number, middle, high, words)])[0]
}

/// Adds the rows of launches that follow each other, and the call that takes them.
pub fn take(b: &mut Builder, parts: &mut Parts, launcher: u32, registers: &mut InFrame, launches: &[&Launch]) {
    if launches.is_empty() {
        return;
    }
    let start = parts.tables.len();
    for launch in launches {
        let status_offset = parts.statuses(launch.failures.clone()) - 1;
        let head = [(launch.kernel, status_offset as usize), (launch.arguments.len(), parts.launches.len())];
        let head = head.map(|(low, high)| low as i64 | (high as i64) << 32);
        parts.launches.push(launch.nodes.clone());
        let arguments = launch.arguments.iter().map(|&argument| {
            let mut place = registers.place_of(argument);
            if place.addend << WORD_BITS >> WORD_BITS != place.addend {
                let value = registers.load(b, place);
                place = Place { offset: registers.reserve(8), addend: 0 };
                b.store_word(registers.frame, place.offset, value);
            }
            i64::from(place.offset / 8) | place.addend << WORD_BITS
        });
        parts.tables.extend(head.into_iter().chain(arguments).flat_map(i64::to_le_bytes));
    }
    let tables = b.load_word(registers.frame, frame::TABLES);
    let (first_row, count) = (b.plus(tables, start as i64), b.word(launches.len() as i64));
    b.try_call(launcher, &[registers.frame, first_row, count]);
}
