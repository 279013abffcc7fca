//! Moves between memory order and lane order. Shuffles stay within blocks of 16 bytes, where every
//! target has fast ones; loads and stores put the blocks in their places.

use crate::loops::{Builder, Type, Value};

/// The vector whose lane `k` is element `k * stride`. `window` loads whole vectors of elements,
/// and is asked for none outside the span of the wanted ones.
pub fn pick(b: &mut Builder, ty: Type, stride: i64, window: impl Fn(&mut Builder, Type, i64) -> Value) -> Value {
    let block = 16 / ty.lane().bytes();
    let wanted = ty.lanes().min(block);
    let element = |lane: usize| lane.min(wanted - 1) as i64 * stride;
    let (lowest, highest) = (element(0).min(element(wanted)), element(0).max(element(wanted)));
    let mut windows: Vec<(i64, Value)> = Vec::new();
    let mut uncovered = lowest;
    while uncovered <= highest {
        let start = uncovered.min(highest + 1 - block as i64);
        let load = |first: usize| window(b, ty.with_lanes(block), start + first as i64 * stride);
        let blocks: Vec<Value> = (0..ty.lanes()).step_by(block).map(load).collect();
        windows.push((start, joined(b, &blocks)));
        uncovered = lowest + (start + block as i64 - lowest + stride.abs() - 1) / stride.abs() * stride.abs();
    }
    let source = |lane: usize| {
        let position = windows.iter().position(|(start, _)| element(lane) < start + block as i64).unwrap_or(0);
        (position, (element(lane) - windows[position].0) as usize)
    };
    let vectors: Vec<Value> = windows.iter().map(|(_, vector)| *vector).collect();
    let picked = gather_lanes(b, &vectors, source);
    b.low(picked, ty.lanes())
}

/// The vectors to store, each with its offset, so that element `k * n + j` is lane `k` of vector `j` of `n`.
pub fn interleave(b: &mut Builder, vectors: &[Value]) -> Vec<(i64, Value)> {
    let (ty, count) = (b.ty(vectors[0]), vectors.len());
    if count == 1 {
        return vec![(0, vectors[0])];
    }
    let (block, total) = (16 / ty.lane().bytes(), ty.lanes() * count);
    let filled: Vec<Value> =
        vectors.iter().map(|&vector| if ty.lanes() < block { b.join(vector, vector) } else { vector }).collect();
    let mut stores = Vec::new();
    for first in (0..total.min(block * count)).step_by(block) {
        let mixed = gather_lanes(b, &filled, |lane| ((first + lane) % count, (first + lane) / count));
        for lane in (0..ty.lanes()).step_by(block) {
            let (part, _) = block_with_lane(b, mixed, lane);
            stores.push(((lane * count + first) as i64, b.low(part, block.min(total - first))));
        }
    }
    stores.sort_by_key(|(element, _)| *element);
    stores
}

/// Swaps rows and lanes within each block. There are as many rows as a block has lanes.
pub fn transposed(b: &mut Builder, mut rows: Vec<Value>) -> Vec<Value> {
    let (count, half) = (rows.len(), rows.len() / 2);
    for _ in 0..count.ilog2() {
        let zip = |row: usize| {
            b.shuffle(rows[row / 2], rows[row / 2 + half], |lane| lane / 2 + row % 2 * half + lane % 2 * count)
        };
        rows = (0..count).map(zip).collect();
    }
    rows
}

/// Within each block, lane `k` from the vector and the lane that `source(k)` names.
fn gather_lanes(b: &mut Builder, vectors: &[Value], source: impl Fn(usize) -> (usize, usize)) -> Value {
    let block = 16 / b.ty(vectors[0]).lane().bytes();
    let second = vectors[1.min(vectors.len() - 1)];
    let mut so_far = b.shuffle(vectors[0], second, |lane| match source(lane) {
        (position @ 0..2, from) => position * block + from,
        _ => lane,
    });
    for (position, &vector) in vectors.iter().enumerate().skip(2) {
        so_far =
            b.shuffle(so_far, vector, |lane| if source(lane).0 == position { block + source(lane).1 } else { lane });
    }
    so_far
}

/// A power of two of vectors, end to end.
pub fn joined(b: &mut Builder, parts: &[Value]) -> Value {
    if let [only] = parts {
        return *only;
    }
    let (low, high) = parts.split_at(parts.len() / 2);
    let (low, high) = (joined(b, low), joined(b, high));
    b.join(low, high)
}

/// The part of at most 16 bytes that holds a lane, and the lane's number in it.
pub fn block_with_lane(b: &mut Builder, mut vector: Value, mut lane: usize) -> (Value, usize) {
    while b.ty(vector).bytes() > 16 {
        let half = b.ty(vector).lanes() / 2;
        vector = if lane < half { b.low(vector, half) } else { b.high(vector) };
        lane %= half;
    }
    (vector, lane)
}
