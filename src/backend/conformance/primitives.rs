//! Each primitive alone, with its operands coming from everywhere that a back end treats apart.

use super::catalogue::{self, Primitive};
use super::program::{Program, SPECIALS, TABLE_LENGTH, specials};
use super::{Case, check};
use crate::loops::{Condition, Lane, Op, Type, Value};

#[test]
fn every_primitive_on_special_and_random_values() {
    check(64, |capabilities| {
        let case = |primitive| case(primitive, [Source::Dirty; 3], TABLE_LENGTH);
        catalogue::primitives(capabilities).into_iter().map(case).collect()
    });
}

#[test]
fn operands_from_memory_and_operands_that_live_on() {
    use Source::{Dirty, Invariant, Kept, Memory, Repeated};
    let arrangements =
        [[Memory; 3], [Kept; 3], [Kept, Memory, Invariant], [Invariant, Kept, Memory], [Dirty, Repeated, Repeated]];
    check(64, |capabilities| {
        let cases = |primitive: Primitive| {
            let distinct = if primitive.operands.len() > 1 { arrangements.len() } else { 2 };
            arrangements.into_iter().take(distinct).map(move |sources| case(primitive.clone(), sources, SPECIALS))
        };
        catalogue::primitives(capabilities).into_iter().flat_map(cases).collect()
    });
}

#[test]
fn constants_in_each_position() {
    check(64, |capabilities| {
        let mut cases = Vec::new();
        for (number, primitive) in catalogue::primitives(capabilities).into_iter().enumerate() {
            for (position, &ty) in primitive.operands.iter().enumerate() {
                // Zero and all ones have idioms of their own, and words have several sizes of immediate.
                let constants = match ty {
                    Type::Word => specials(Lane::I64).to_vec(),
                    Type::Mask(..) => vec![0, 1],
                    Type::Vector(lane, _) => vec![0, u64::MAX, specials(lane)[2 + number % (SPECIALS - 2)]],
                };
                cases.extend(constants.into_iter().map(|bits| {
                    let mut sources = [Source::Memory; 3];
                    sources[position] = Source::Constant(bits);
                    case(primitive.clone(), sources, SPECIALS)
                }));
            }
        }
        cases
    });
}

#[test]
fn shuffle_patterns() {
    use Source::{Constant, Kept, Memory, Repeated};
    check(64, |capabilities| {
        let others = [[Memory; 3], [Kept, Repeated, Repeated], [Memory, Constant(0), Repeated]].into_iter().cycle();
        let shuffles = catalogue::shuffles(capabilities, 64).into_iter().zip(others);
        shuffles
            .flat_map(|(shuffle, other)| [[Kept; 3], other].map(|from| case(shuffle.clone(), from, SPECIALS)))
            .collect()
    });
}

#[test]
fn any_sees_each_lane_and_nothing_beyond() {
    check(64, |capabilities| {
        let masks = catalogue::vector_and_mask_types(capabilities).into_iter().filter(|ty| ty.is_mask());
        let case = |ty: Type| {
            Case::new(format!("any of {ty}"), move |program| {
                let whole = whole_register(program, ty).with_lane(ty.lane());
                let results = program.reserve((whole.lanes() + 1) * 8);
                program.count_to(whole.lanes() + 1, &[], |program, lane, _| {
                    let (numbers, wanted) =
                        (program.pure(whole, Op::LaneNumbers), program.pure(whole, Op::FromWord(lane)));
                    let only_one = program.compare(Condition::Equal, numbers, wanted);
                    let mask = program.low(only_one, ty.lanes());
                    let (any, address) = (program.any(mask), program.row(results, Type::Word, lane));
                    program.write(address, any);
                    Vec::new()
                });
            })
        };
        masks.map(case).collect()
    });
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Source {
    /// A load that nothing else uses.
    Memory,
    /// The low part of a full register, whose other lanes must not matter.
    Dirty,
    /// A load that is stored again after the op, which must not have overwritten it.
    Kept,
    /// From before the loop.
    Invariant,
    /// The last operand before it of the same type, if there is one.
    Repeated,
    Constant(u64),
}

/// A loop that applies the primitive to the first `elements` of the tables.
fn case(primitive: Primitive, sources: [Source; 3], elements: usize) -> Case {
    let name = format!("{} from {:?} in {sources:x?}", primitive.result, primitive.operands);
    Case::new(name, move |program| {
        let rows = elements.div_ceil(primitive.operands.first().map_or(elements, |ty| ty.lanes()));
        let operands = || primitive.operands.iter().copied().zip(sources).enumerate();
        let invariant: Vec<Option<Value>> =
            operands().map(|(_, (ty, source))| (source == Source::Invariant).then(|| program.input(ty, 14))).collect();
        program.count_to(rows, &[], |program, row, _| {
            let mut values: Vec<Value> = Vec::new();
            for (position, (ty, source)) in operands() {
                let earlier =
                    values.iter().copied().rfind(|&value| source == Source::Repeated && program.ty(value) == ty);
                values.push(
                    earlier.or(invariant[position]).unwrap_or_else(|| operand(program, ty, source, position, row)),
                );
            }
            let op = primitive.op(program, &values);
            let result = program.pinned(primitive.result, op);
            let kept = values.iter().zip(sources).filter(|(_, source)| *source == Source::Kept);
            for value in [result].into_iter().chain(kept.map(|(&value, _)| value)) {
                let ty = program.ty(value);
                let results = program.reserve(rows * ty.bytes());
                let address = program.row(results, ty, row);
                program.write(address, value);
            }
            Vec::new()
        });
    })
}

fn operand(program: &mut Program, ty: Type, source: Source, position: usize, row: Value) -> Value {
    if let Source::Constant(bits) = source {
        return program.constant(ty, bits);
    }
    let table = program.table(ty.lane(), position);
    let address = program.row(table, ty, row);
    if source != Source::Dirty || ty == Type::Word {
        return program.read(ty, address);
    }
    let whole = whole_register(program, ty);
    let whole = program.read(whole, address);
    program.low(whole, ty.lanes())
}

fn whole_register(program: &Program, ty: Type) -> Type {
    ty.with_lanes(program.capabilities().vector_bytes / ty.lane().bytes())
}
