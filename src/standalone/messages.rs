//! What each status means, as C strings.

use super::words::function;
use crate::loops::{Builder, Function, Value};

/// The offset of each, and then each as a C string. The last is for all other statuses.
pub fn table(messages: &[String]) -> Vec<u8> {
    let (mut offsets, mut strings) = (Vec::new(), Vec::new());
    for message in messages.iter().map(String::as_str).chain(["no such status"]) {
        offsets.extend((8 * (messages.len() as u64 + 1) + strings.len() as u64).to_le_bytes());
        strings.extend(message.replace('\0', "\\0").bytes().chain([0]));
    }
    [offsets, strings].concat()
}

/// `fn(status) -> address`, in a [`table`] of this many messages.
pub fn lookup(count: usize, table: impl FnOnce(&mut Builder) -> Value) -> Function {
    function(|b, [status, ..]| {
        // It is an `int`, so the rest of the register is not ours.
        let status = b.both(status, i64::from(u32::MAX));
        let (known, table) = (b.least(status, count as i64), table(b));
        let place = b.nth_word(table, known);
        let offset = b.load_word(place, 0);
        let address = b.plus(table, offset);
        b.return_unless_zero(address);
    })
}
