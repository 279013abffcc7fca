//! Running totals. One line keeps its total in a register, and adjacent lines keep theirs in scratch.

use fuselift_ir::{BinaryOp, DType};

use super::walk::{Task, count, element};
use crate::loops::{Builder, Op, Store, Type, Value, WordOp, elementwise};
use crate::scalar::{float_bits, is_half};

pub fn lower(b: &mut Builder, task: &Task, op: BinaryOp, exclusive: bool, reverse: bool) {
    let (result, x, zero) = (task.tensors[0], task.tensors[1], b.word(0));
    let wide = if is_half(x.dtype) { DType::F32 } else { x.dtype };
    // Only -0 changes no element that it is added to, but a sum of nothing is +0.
    let start = match op {
        BinaryOp::Add if exclusive => 0.0,
        BinaryOp::Add => -0.0,
        _ => 1.0,
    };
    let start = if wide.is_float() { float_bits(wide, start) } else { start as u64 };
    let advance = |b: &mut Builder, step: Value, column: Value, total: Value| {
        let last = b.word_op_with(WordOp::Sub, task.length, 1);
        let position = if reverse { b.word_op(WordOp::Sub, last, step) } else { step };
        let element = x.load(b, position, column, b.ty(total).lanes());
        let next = elementwise::binary(b, op, wide, total, element);
        let shown = if exclusive { total } else { next };
        let shown = if wide == x.dtype { shown } else { elementwise::cast(b, wide, x.dtype, shown) };
        result.store(b, position, column, shown);
        next
    };
    if task.width.is_none() {
        let start = elementwise::scalar(b, wide, start, 1);
        b.repeat((zero, task.length, 1), &[start], |b, step, total| vec![advance(b, step, zero, total[0])]);
        return;
    }
    let (scratch, size) = (b.pure(Type::Word, Op::Scratch), b.word(wide.size() as i64));
    task.across(b, |b, column, lanes| {
        let (address, start) = (element(b, scratch, column, size), elementwise::scalar(b, wide, start, lanes));
        b.store(Store::Whole, address, start);
    });
    count(b, zero, task.length, 1, |b, step| {
        task.across(b, |b, column, lanes| {
            let address = element(b, scratch, column, size);
            let total = b.pinned(Type::Vector(elementwise::register_lane(wide), lanes as u8), Op::Load(address));
            let next = advance(b, step, column, total);
            b.store(Store::Whole, address, next);
        });
    });
}
