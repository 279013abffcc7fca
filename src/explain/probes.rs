//! Loops that do nothing but one kind of arithmetic or of memory access. They are generated code, as
//! kernels are, so they measure the same in a debug build.
//!
//! The arguments of each are an address, a length in bytes, and a count of passes.

use super::arithmetic::Class;
use crate::loops::{Address, BinaryOp, Builder, Function, Lane, Op, Store, Type, Value, WordOp, elementwise};
use crate::target::Capabilities;

/// How many vectors a step of a memory probe takes. Its length is a multiple of twice that many.
const VECTORS_IN_A_STEP: usize = 8;

#[derive(Clone, Copy)]
pub enum Transfer {
    /// Several streams get more from far memory than one. Their number is a power of two.
    Read {
        streams: usize,
    },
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
    let (ty, zero, base, whole) = (vector(Lane::I32, capabilities), b.word(0), b.argument(0), b.argument(1));
    let (parts, streams) = match transfer {
        Transfer::Read { streams } => (streams, streams),
        Transfer::Copy(_) => (2, 1),
        Transfer::Write(_) => (1, 1),
    };
    let length = b.word_op_with(WordOp::ShiftRight, whole, parts.ilog2().into());
    let next_start = |&start: &Value| Some(b.word_op(WordOp::Add, start, length));
    let starts = Vec::from_iter(std::iter::successors(Some(base), next_start).take(parts));
    let (first, passes) = (Address { base, index: None, offset: 0 }, (zero, b.argument(2), 1));
    let (initial, run) = ([b.pinned(ty, Op::Load(first)); VECTORS_IN_A_STEP], VECTORS_IN_A_STEP / streams);
    let totals = b.repeat(passes, &initial, |b, _, totals| {
        b.repeat((zero, length, (run * ty.bytes()) as i32), totals, |b, position, totals| {
            let next = |(vector, &total): (usize, &Value)| {
                let offset = (vector % run * ty.bytes()) as i32;
                let place = |part: usize| Address { base: starts[part], index: Some((position, 1)), offset };
                let mut load = || b.pinned(ty, Op::Load(place(vector / run)));
                let value = if let Transfer::Write(_) = transfer { total } else { load() };
                match transfer {
                    Transfer::Read { .. } => return b.add(total, value),
                    Transfer::Copy(store) | Transfer::Write(store) => b.store(store, place(parts - 1), value),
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
