//! Loads and stores, by how the offset moves from lane to lane: by one element, by a few (whole
//! blocks, then shuffles), or in any other way (lane by lane).

use fuselift_ir::Dim;

use super::indices::{Point, Stepping, lane_as_word};
use super::shuffles::{block_with_lane, interleave, joined, pick};
use super::{Lowering, Position};
use crate::kernel::{ExprId, Memory, Place};
use crate::loops::{Address, Builder, Conversion, Lane, Op, Store, Type, Value, WordOp, elementwise};
use crate::runtime::variant::SHARED_ARGUMENT;
use crate::schedule::Write;
use crate::target::CACHE_LINE;

/// Up to this stride, shuffles beat single lanes.
const SHUFFLED_STRIDE: i64 = 4;

impl Lowering<'_> {
    /// The elements of one copy, as they are in memory.
    pub(super) fn load(&self, b: &mut Builder, place: &Place, when: Option<ExprId>, ty: Type, copy: usize) -> Value {
        let (size, lanes, block) = (ty.lane().bytes(), ty.lanes(), 16 / ty.lane().bytes());
        let read = |b: &mut Builder, ty: Type, op: Op| {
            if place.memory == Memory::Scratch { b.pinned(ty, op) } else { b.pure(ty, op) }
        };
        let stepping = self.stepping(&place.offset).filter(|_| when.is_none());
        if let Some((stepping, stride)) =
            stepping.as_ref().and_then(|stepping| Some((stepping, stepping.stride.as_constant()?)))
        {
            let window = |b: &mut Builder, ty: Type, element: i64| {
                let address = self.address_along(b, place.memory, stepping, size, copy, element);
                read(b, ty, Op::Load(address))
            };
            if stride == 1 {
                return window(b, ty, 0);
            }
            if stride.abs() <= SHUFFLED_STRIDE && (lanes.min(block) - 1) * stride.unsigned_abs() as usize + 1 >= block {
                return pick(b, ty, stride, window);
            }
        }
        let addresses = self.lane_addresses(b, place, stepping, size, copy, lanes);
        let mut blocks = Vec::new();
        for (first, addresses) in (0..).step_by(block).zip(addresses.chunks(block)) {
            let (ty, mut vector) = (ty.with_lanes(addresses.len()), None);
            for (lane, &address) in addresses.iter().enumerate() {
                let address = when.map_or(address, |when| {
                    self.address_or_scratch(b, address, when, Point { copy, lane: first + lane })
                });
                let op = match vector {
                    Some(so_far) => Op::LoadLane(so_far, address, lane as u8),
                    None if addresses.len() == 1 => Op::Load(address),
                    None => Op::LoadSplat(address),
                };
                vector = Some(read(b, ty, op));
            }
            blocks.extend(vector);
        }
        joined(b, &blocks)
    }

    pub(super) fn store(&self, b: &mut Builder, writes: &[Write]) {
        let mut rest = writes;
        while let [first, ..] = rest {
            let (dtype, lanes) = (self.exprs.dtype(first.value), self.lanes());
            let stepping = self.stepping(&first.place.offset);
            let count = stepping.as_ref().and_then(|stepping| self.side_by_side(rest, stepping));
            b.work_for(self.exprs.nodes_of_store(&first.place, first.value));
            for copy in 0..self.copies() {
                let raw = |write: &Write| {
                    let value = self.vector(b, write.value, copy, lanes);
                    elementwise::to_memory(b, dtype, value)
                };
                let vectors: Vec<Value> = rest[..count.unwrap_or(1)].iter().map(raw).collect();
                let Some(along) = stepping.as_ref().filter(|_| count.is_some()) else {
                    let addresses = self.lane_addresses(
                        b,
                        &first.place,
                        self.stepping(&first.place.offset),
                        dtype.size(),
                        copy,
                        lanes,
                    );
                    for (lane, address) in addresses.into_iter().enumerate() {
                        let (block, lane) = block_with_lane(b, vectors[0], lane);
                        b.store(if lanes == 1 { Store::Whole } else { Store::Lane(lane as u8) }, address, block);
                    }
                    continue;
                };
                let is_aligned = first.streaming
                    && !self.in_place
                    && self.step.as_ref().is_some_and(|step| !step.copies[copy].may_overlap);
                for (element, vector) in interleave(b, &vectors) {
                    let address = self.address_along(b, first.place.memory, along, dtype.size(), copy, element);
                    b.store(if is_aligned { Store::Streaming } else { Store::Whole }, address, vector);
                }
            }
            rest = &rest[count.unwrap_or(1)..];
        }
    }

    /// One hint for each cache line that the step covers. The vectors of a sweep's end get none.
    pub(super) fn prefetch(&self, b: &mut Builder, place: &Place, load: ExprId) {
        let Some((step, stepping)) = self.step.as_ref().zip(self.stepping(&place.offset)) else { return };
        let size = self.exprs.dtype(load).size();
        b.work_for(self.exprs.nodes_of(load));
        let elements = step.copies.iter().filter(|copy| !copy.may_overlap).count() * step.lanes;
        for element in (0..elements as i64).step_by(CACHE_LINE / size) {
            let address = self.address_along(b, place.memory, &stepping, size, 0, element);
            b.prefetch(address);
        }
    }

    /// How many of the first writes together fill memory without a gap, if they do.
    fn side_by_side(&self, writes: &[Write], stepping: &Stepping) -> Option<usize> {
        let (first, count) =
            (&writes[0], stepping.stride.as_constant().filter(|stride| (1..=SHUFFLED_STRIDE).contains(stride))?);
        let is_next = |(write, gap): (&Write, i64)| {
            write.place.memory == first.place.memory && &write.place.offset - &first.place.offset == gap
        };
        let fills_blocks = count == 1 || self.lanes() * self.exprs.dtype(first.value).size() >= 8;
        (fills_blocks && writes.get(..count as usize)?.iter().zip(0..).all(is_next)).then_some(count as usize)
    }

    fn lane_addresses(
        &self,
        b: &mut Builder,
        place: &Place,
        stepping: Option<Stepping>,
        size: usize,
        copy: usize,
        lanes: usize,
    ) -> Vec<Address> {
        let Some(stepping) = stepping else {
            return (0..lanes)
                .map(|lane| self.address_at(b, place.memory, &place.offset, size, Point { copy, lane }))
                .collect();
        };
        let first = self.address_along(b, place.memory, &stepping, size, copy, 0);
        let stride = self.word(b, &(&stepping.stride * size));
        let next = |address: &Address| {
            Some(match b.as_word(stride) {
                Some(bytes) => displaced(b, *address, bytes),
                None => {
                    let before = flattened(b, *address);
                    Address { base: b.word_op(WordOp::Add, before, stride), index: None, offset: 0 }
                }
            })
        };
        std::iter::successors(Some(first), next).take(lanes).collect()
    }

    /// The address of a copy's first lane, plus `element` elements.
    pub(super) fn address_along(
        &self,
        b: &mut Builder,
        memory: Memory,
        stepping: &Stepping,
        size: usize,
        copy: usize,
        element: i64,
    ) -> Address {
        let origin = self.address_at(b, memory, &stepping.origin, size, Point::default());
        let Position(counter, ahead) = self.position(stepping, copy);
        let stride = self.word(b, &(&stepping.stride * size));
        let Some(bytes) = b.as_word(stride) else {
            let counter = b.word_op_with(WordOp::Add, counter, ahead);
            let index = Some((b.word_op(WordOp::Mul, counter, stride), 1));
            return displaced(b, Address { index, ..origin }, element * size as i64);
        };
        let mut distance = ahead.wrapping_mul(bytes).wrapping_add(element * size as i64);
        let index = match (b.as_word(counter), bytes) {
            (Some(counter), _) => {
                distance = distance.wrapping_add(counter.wrapping_mul(bytes));
                None
            }
            (None, 0) => None,
            (None, 1 | 2 | 4 | 8) => Some((counter, bytes as u8)),
            (None, _) => Some((b.word_op(WordOp::Mul, counter, stride), 1)),
        };
        displaced(b, Address { index, ..origin }, distance)
    }

    /// An address without an index register.
    pub(super) fn address_at(
        &self,
        b: &mut Builder,
        memory: Memory,
        offset: &Dim,
        size: usize,
        point: Point,
    ) -> Address {
        let start = match memory {
            Memory::Tensor(argument) => b.argument(argument as usize),
            Memory::Panels(_) | Memory::Between(_) => unreachable!("the schedule knows where such elements are"),
            Memory::Shared => b.argument(SHARED_ARGUMENT),
            Memory::Scratch => b.pure(Type::Word, Op::Scratch),
        };
        let base = self.plus_terms(b, start, offset, size as i64, point);
        displaced(b, Address { base, index: None, offset: 0 }, offset.constant_term().wrapping_mul(size as i64))
    }

    /// Where the condition is false the address may be invalid, so the scratch is read in its place.
    fn address_or_scratch(&self, b: &mut Builder, address: Address, when: ExprId, point: Point) -> Address {
        let (mask, lane) = match &self.known[&when] {
            super::Lanes::Uniform(mask) => (*mask, 0),
            super::Lanes::Varying(masks) => block_with_lane(b, masks[point.copy], point.lane),
        };
        let mask = b.convert(Conversion::ResizeMask, b.ty(mask).with_lane(Lane::I64).mask(), mask);
        let integers = b.convert(Conversion::MaskToInt, b.ty(mask).with_lane(Lane::I64), mask);
        let (all_or_nothing, scratch) = (lane_as_word(b, integers, lane), b.pure(Type::Word, Op::Scratch));
        let wanted = flattened(b, address);
        let distance = b.word_op(WordOp::Sub, wanted, scratch);
        Address { base: scratch, index: Some((b.word_op(WordOp::And, distance, all_or_nothing), 1)), offset: 0 }
    }
}

pub fn displaced(b: &mut Builder, address: Address, bytes: i64) -> Address {
    match bytes.checked_add(address.offset.into()).and_then(|offset| i32::try_from(offset).ok()) {
        Some(offset) => Address { offset, ..address },
        None => Address { base: b.word_op_with(WordOp::Add, address.base, bytes), ..address },
    }
}

fn flattened(b: &mut Builder, address: Address) -> Value {
    let base = b.word_op_with(WordOp::Add, address.base, address.offset.into());
    address.index.map_or(base, |(index, scale)| {
        let scaled = b.word_op_with(WordOp::Mul, index, scale.into());
        b.word_op(WordOp::Add, base, scaled)
    })
}
