//! Loads and stores: exactly their bytes, in every addressing mode, and in order.

use super::catalogue::{self, vector_types};
use super::program::Program;
use super::{Case, check};
use crate::loops::{Address, Lane, Op, Store, Type, WordOp};

/// The two addresses at which an access of `bytes` touches an unmapped page.
fn edges(program: &mut Program, bytes: usize) -> [Address; 2] {
    [program.at(0), Address { base: program.argument(1), index: None, offset: -(bytes as i32) }]
}

fn for_each_vector_type(batch: usize, build: fn(&mut Program, Type)) {
    check(batch, |capabilities| {
        let case = |ty: Type| Case::new(ty.to_string(), move |program| build(program, ty));
        vector_types(capabilities).into_iter().map(case).collect()
    });
}

fn reachable_lanes(ty: Type) -> std::ops::Range<u8> {
    0..if ty.bytes() <= 16 { ty.lanes() as u8 } else { 0 }
}

#[test]
fn loads_beside_unmapped_pages() {
    for_each_vector_type(8, |program, ty| {
        let mut loads = Vec::from(edges(program, ty.bytes()).map(Op::Load));
        for address in edges(program, ty.lane().bytes()) {
            let vector = program.input(ty, 3);
            loads.push(Op::LoadSplat(address));
            loads.extend(reachable_lanes(ty).map(|lane| Op::LoadLane(vector, address, lane)));
        }
        for load in loads {
            let loaded = program.pinned(ty, load);
            program.output(&[loaded]);
        }
    });
}

/// A load that becomes an instruction's memory operand must not grow to the register's size.
#[test]
fn operands_beside_unmapped_pages() {
    check(64, |capabilities| {
        let mut cases = Vec::new();
        for primitive in catalogue::primitives(capabilities) {
            let vectors = primitive.operands.iter().enumerate().filter(|(_, ty)| matches!(ty, Type::Vector(..)));
            for ((position, &ty), is_splat) in vectors.flat_map(|operand| [(operand, false), (operand, true)]) {
                let primitive = primitive.clone();
                cases.push(Case::new(format!("operand {position}, a {ty}"), move |program| {
                    let mut operands: Vec<_> = primitive.operands.iter().map(|&ty| program.input(ty, 7)).collect();
                    let [_, end] = edges(program, if is_splat { ty.lane().bytes() } else { ty.bytes() });
                    operands[position] = program.pinned(ty, if is_splat { Op::LoadSplat(end) } else { Op::Load(end) });
                    let op = primitive.op(program, &operands);
                    let result = program.pinned(primitive.result, op);
                    program.output(&[result]);
                }));
            }
        }
        cases
    });
}

#[test]
fn stores_beside_unmapped_pages() {
    for_each_vector_type(8, |program, ty| {
        let mut kinds: Vec<_> = reachable_lanes(ty).map(|lane| (Store::Lane(lane), ty.lane().bytes())).collect();
        kinds.push((Store::Whole, ty.bytes()));
        if program.capabilities().streaming_stores && ty.bytes() >= 16 {
            kinds.push((Store::Streaming, ty.bytes()));
        }
        let whole = Type::Vector(Lane::I8, program.capabilities().vector_bytes as u8);
        for (element, (kind, bytes)) in kinds.into_iter().enumerate() {
            let values = [program.input(ty, 256 + element), program.constant(ty, 0x0123_4567_89ab_cdef << element)];
            for (edge, value) in [(0, values[0]), (1, values[0]), (1, values[1])] {
                let (address, around) = (edges(program, bytes)[edge], edges(program, whole.bytes())[edge]);
                program.store(kind, address, value);
                let after = program.read(whole, around);
                program.output(&[after]);
            }
        }
    });
}

#[test]
fn addressing_modes() {
    for_each_vector_type(4, |program, ty| {
        let (source, start) = (program.table(ty.lane(), 0), program.argument(0));
        let indices = [(1, 5), (2, -3), (4, 1 << 33), (8, -1 << 29), (8, 0)];
        let offsets = [0, -128, 127, 128, i32::MIN, i32::MAX];
        for (number, ((scale, index), offset)) in indices.into_iter().cycle().zip(offsets.repeat(5)).enumerate() {
            let destination = program.reserve(ty.bytes() + 1) + 1;
            let [from, to] = [source + number as i32, destination].map(|place| {
                let distance = program.opaque(i64::from(place) - index * i64::from(scale) - i64::from(offset));
                let index = if number % 4 == 0 { program.word(index) } else { program.opaque(index) };
                Address { base: program.word_op(WordOp::Add, start, distance), index: Some((index, scale)), offset }
            });
            program.prefetch(Address { offset: !offset, ..from });
            let loaded = program.pinned(ty, if number % 3 == 0 { Op::LoadSplat(from) } else { Op::Load(from) });
            program.store(Store::Whole, to, loaded);
        }
    });
}

#[test]
fn a_load_stays_before_a_store_to_its_bytes() {
    for_each_vector_type(8, |program, ty| {
        let place = program.reserve(ty.bytes());
        let address = Address { base: program.pure(Type::Word, Op::Scratch), index: None, offset: place };
        for load in [Op::Load(address), Op::LoadSplat(address)] {
            for element in [260, 270] {
                let (old, new) = (program.pinned(ty, load), program.input(ty, element));
                program.store(Store::Whole, address, new);
                let difference = program.xor(new, old);
                program.output(&[difference]);
            }
        }
    });
}
