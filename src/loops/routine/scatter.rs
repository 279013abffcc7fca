//! Puts updates into a tensor. Lines share no element, and each is done in order, so threads change no bit.

use fuselift_ir::{BinaryOp, DType};

use super::walk::{Lines, Task, count};
use crate::loops::{Builder, Op, Store, Type, Value, WordOp, elementwise};

pub fn lower(b: &mut Builder, task: &Task, combine: Option<BinaryOp>) {
    let (result, indices, updates, zero) = (task.tensors[0], task.tensors[1], task.tensors[2], b.word(0));
    count(b, zero, task.length, 1, |b, position| {
        let shared = indices.is_one_line(b).then(|| checked_index(b, indices, position, zero, task.result_length));
        task.across(b, |b, column, lanes| {
            let place = shared.unwrap_or_else(|| checked_index(b, indices, position, column, task.result_length));
            if combine.is_none() && result.dtype != DType::Bool {
                let (raw, address) = (updates.load_raw(b, position, column, lanes), result.address(b, place, column));
                return b.store(Store::Whole, address, raw);
            }
            let mut value = updates.load(b, position, column, lanes);
            if let Some(op) = combine {
                let present = result.load(b, place, column, lanes);
                value = elementwise::binary(b, op, result.dtype, present, value);
            }
            result.store(b, place, column, value);
        });
    });
}

fn checked_index(b: &mut Builder, indices: Lines, position: Value, column: Value, length: Value) -> Value {
    let mut loaded = indices.load(b, position, column, 1);
    if !matches!(indices.dtype, DType::I32 | DType::I64 | DType::U64) {
        loaded = elementwise::cast(b, indices.dtype, DType::I64, loaded);
    }
    let mut index = b.pure(Type::Word, Op::ToWord(loaded, 0));
    if indices.dtype.is_signed_integer() {
        let is_negative = b.word_op_with(WordOp::ShiftRight, index, 63);
        let wrap = b.word_op(WordOp::And, is_negative, length);
        index = b.word_op(WordOp::Add, index, wrap);
    }
    let last = b.word_op_with(WordOp::Sub, length, 1);
    let room = b.word_op(WordOp::Sub, last, index);
    let either = b.word_op(WordOp::Or, index, room);
    let is_outside = b.word_op_with(WordOp::Less, either, 0);
    b.fail_if(is_outside, 1);
    index
}
