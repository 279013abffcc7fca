//! Loops that do nothing but one kind of arithmetic or of memory access. They are generated code, as
//! kernels are, so they measure the same in a debug build.
//!
//! The arguments of each are an address, a length in bytes, and a count of passes.

use super::arithmetic::Class;
use crate::loops::{Address, BinaryOp, Builder, Function, Lane, Op, Store, Type, Value, WordOp, elementwise};
use crate::target::Capabilities;

/// How many vectors a step of a memory probe takes. Its length is a multiple of twice that many.
pub const VECTORS_IN_A_STEP: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Transfer {
    Read,
    /// From the first half to the second.
    Copy(Store),
    Write(Store),
}

/// How many instructions one pass of an arithmetic probe has. None waits for another.
pub fn chains(capabilities: Capabilities) -> usize {
    capabilities.vector_registers - 4
}

/// The memory is a vector for each chain, all of f32 ones.
pub fn arithmetic(class: Class, capabilities: Capabilities) -> Function {
    let mut b = Builder::new(capabilities);
    let ty = vector(if let Class::Any = class { Lane::I32 } else { Lane::F32 }, capabilities);
    let base = b.argument(0);
    let place = |chain: usize| Address { base, index: None, offset: (chain * ty.bytes()) as i32 };
    let initial: Vec<Value> = (0..chains(capabilities)).map(|chain| b.pinned(ty, Op::Load(place(chain)))).collect();
    let (one, passes) = (b.pinned(ty, Op::Load(place(0))), (b.word(0), b.argument(2), 1));
    let results = b.repeat(passes, &initial, |b, _, chains| {
        let next = |&so_far: &Value| match class {
            Class::Any | Class::Add => b.add(so_far, one),
            Class::Multiply if capabilities.fma => elementwise::multiply_add(b, one, one, so_far),
            Class::Multiply => b.mul(so_far, one),
            Class::Divide => b.binary(BinaryOp::Div, so_far, one),
        };
        Vec::from_iter(chains.iter().map(next))
    });
    results.into_iter().enumerate().for_each(|(chain, result)| b.store(Store::Whole, place(chain), result));
    b.finish()
}

/// Each pass goes once over the memory.
pub fn memory(transfer: Transfer, capabilities: Capabilities) -> Function {
    let mut b = Builder::new(capabilities);
    let (ty, zero, base, mut length) = (vector(Lane::I32, capabilities), b.word(0), b.argument(0), b.argument(1));
    let mut target = base;
    if let Transfer::Copy(_) = transfer {
        length = b.word_op_with(WordOp::ShiftRight, length, 1);
        target = b.word_op(WordOp::Add, base, length);
    }
    let (first, passes) = (Address { base, index: None, offset: 0 }, (zero, b.argument(2), 1));
    let initial = [b.pinned(ty, Op::Load(first)); VECTORS_IN_A_STEP];
    let totals = b.repeat(passes, &initial, |b, _, totals| {
        b.repeat((zero, length, (VECTORS_IN_A_STEP * ty.bytes()) as i32), totals, |b, position, totals| {
            let next = |(vector, &total): (usize, &Value)| {
                let place = |base| Address { base, index: Some((position, 1)), offset: (vector * ty.bytes()) as i32 };
                let value = if let Transfer::Write(_) = transfer { total } else { b.pinned(ty, Op::Load(place(base))) };
                match transfer {
                    Transfer::Read => return b.add(total, value),
                    Transfer::Copy(store) | Transfer::Write(store) => b.store(store, place(target), value),
                }
                total
            };
            Vec::from_iter(totals.iter().enumerate().map(next))
        })
    });
    let sum = totals[1..].iter().fold(totals[0], |sum, &total| b.add(sum, total));
    b.store(Store::Whole, first, sum);
    b.finish()
}

fn vector(lane: Lane, capabilities: Capabilities) -> Type {
    Type::Vector(lane, (capabilities.vector_bytes / lane.bytes()) as u8)
}
