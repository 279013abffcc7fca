//! Hot loops hold the instructions that their work needs, and no others.

use super::{compile_and_decode, offered};
use crate::backend::disassemble;
use crate::loops::{Address, Builder, Condition, Conversion, Fma, Lane, Op, Store, Type, Value};
use crate::target::FeatureSet::{self, Avx2, Avx512};

/// The assembly of a loop over as many f32 as fill a register, with `carried` sums. `body` gets the
/// vector type and the address of the current element of each array.
fn assembly(
    features: FeatureSet,
    carried: usize,
    body: impl FnOnce(&mut Builder, Type, [Address; 3], &[Value]) -> Vec<Value>,
) -> String {
    let mut b = Builder::new(offered(features));
    let ty = Type::Vector(Lane::F32, (b.capabilities().vector_bytes / 4) as u8);
    let range = (b.word(0), b.argument(0), ty.lanes() as i32);
    let zero = b.constant(ty, 0);
    let sums = b.repeat(range, &vec![zero; carried], |b, counter, sums| {
        let arrays = [1, 2, 3].map(|k| Address { base: b.argument(k), index: Some((counter, 4)), offset: 0 });
        body(b, ty, arrays, sums)
    });
    let base = b.argument(4);
    for (offset, sum) in (0..).step_by(64).zip(sums) {
        b.store(Store::Whole, Address { base, index: None, offset }, sum);
    }
    disassemble(&compile_and_decode(&b.finish(), features).unwrap(), features)
}

/// The instructions from the loop's head to its closing `add`, `cmp` and `jl`, without those.
fn hot_loop(assembly: &str) -> Vec<&str> {
    let lines = assembly.lines().skip_while(|line| *line != "L0:").filter(|line| !line.ends_with(':'));
    let mut lines: Vec<&str> = lines.map(str::trim).take_while(|line| *line != "jl L0").collect();
    assert_eq!(mnemonics(&lines.split_off(lines.len() - 2)), ["add", "cmp"], "{assembly}");
    lines
}

fn mnemonics<'a>(lines: &[&'a str]) -> Vec<&'a str> {
    lines.iter().filter_map(|line| line.split(' ').next()).collect()
}

fn horner(b: &mut Builder, x: Value, degree: usize) -> Value {
    (0..degree).fold(x, |sum, k| {
        let coefficient = b.float(x, k as f64 + 0.5);
        b.pure(b.ty(x), Op::Fma(Fma::MulAdd, sum, x, coefficient))
    })
}

#[test]
fn a_simple_loop_folds_its_load_and_needs_no_frame() {
    for features in [Avx2, Avx512] {
        let text = assembly(features, 0, |b, ty, [x, y, z], _| {
            let [x, y] = [x, y].map(|address| b.pinned(ty, Op::Load(address)));
            let (sum, two) = (b.add(x, y), b.float(x, 2.0));
            let scaled = b.mul(two, sum);
            b.store(Store::Whole, z, scaled);
            Vec::new()
        });
        let hot = hot_loop(&text);
        assert_eq!(mnemonics(&hot), ["vmovups", "vaddps", "vmulps", "vmovups"], "{text}");
        assert!(!hot.concat().contains("constant") && !text.contains("rsp") && !text.contains("push"), "{text}");
    }
}

#[test]
fn constants_beyond_the_registers_are_memory_operands() {
    for (features, in_memory, marker) in [(Avx2, 50 - 13, "constant"), (Avx512, 50 - 29, "{1to16}")] {
        let text = assembly(features, 0, |b, ty, [x, y, _], _| {
            let x = b.pinned(ty, Op::Load(x));
            let polynomial = horner(b, x, 50);
            b.store(Store::Whole, y, polynomial);
            Vec::new()
        });
        let hot = hot_loop(&text);
        // Besides the load and the store, one instruction starts the chain, as x lives on.
        assert_eq!(hot.len(), 50 + 3, "{text}");
        let reads = hot.iter().filter(|line| line.contains("constant")).count();
        assert!(reads <= in_memory && text.contains(marker) && !text.contains("rsp"), "{text}");
    }
}

#[test]
fn accumulators_stay_in_their_registers() {
    for (features, count) in [(Avx2, 14), (Avx512, 30)] {
        let text = assembly(features, count, |b, ty, [x, y, _], sums| {
            let x = b.pinned(ty, Op::Load(x));
            let step = |(&sum, offset)| {
                let y = b.pinned(ty, Op::Load(Address { offset, ..y }));
                b.pure(ty, Op::Fma(Fma::MulAdd, x, y, sum))
            };
            sums.iter().zip((0..).step_by(64)).map(step).collect()
        });
        assert_eq!(mnemonics(&hot_loop(&text))[1..], vec!["vfmadd231ps"; count], "{text}");
    }
}

#[test]
fn conversions_read_and_write_memory_themselves() {
    for features in [Avx2, Avx512] {
        let text = assembly(features, 0, |b, ty, [x, y, _], _| {
            let halves = b.pinned(ty.with_lane(Lane::I16), Op::Load(x));
            let floats = b.convert(Conversion::HalfToFloat, ty, halves);
            let squares = b.mul(floats, floats);
            let halves = b.convert(Conversion::FloatToHalf, ty.with_lane(Lane::I16), squares);
            b.store(Store::Whole, y, halves);
            Vec::new()
        });
        assert_eq!(mnemonics(&hot_loop(&text)), ["vcvtph2ps", "vmulps", "vcvtps2ph"], "{text}");
    }
}

#[test]
fn the_usual_path_pays_only_for_the_test_of_a_rare_branch() {
    for (features, test) in [(Avx2, &["vpmovmskb", "test"][..]), (Avx512, &["kortestw"])] {
        let text = assembly(features, 1, |b, ty, [x, y, _], sums| {
            let x = b.pinned(ty, Op::Load(x));
            let is_nan = b.compare(Condition::Unordered, x, x);
            let any = b.any(is_nan);
            let fixed = b.branch(any, true, &[x], |b| {
                let many: Vec<_> = (0..40).map(|offset| b.pinned(ty, Op::LoadSplat(Address { offset, ..y }))).collect();
                b.store(Store::Whole, y, x);
                vec![many.into_iter().fold(x, |product, factor| b.mul(product, factor))]
            });
            vec![b.add(sums[0], fixed[0])]
        });
        assert_eq!(
            mnemonics(&hot_loop(&text)),
            [&["vmovups", "vcmpunordps"], test, &["jne", "vaddps"]].concat(),
            "{text}"
        );
        assert!(text.split_once("ret").unwrap().1.contains("rsp"), "{text}");
    }
}

#[test]
fn interleaved_chains_share_one_load_of_each_constant() {
    let text = assembly(Avx2, 0, |b, ty, [x, y, _], _| {
        let results = b.interleaved(4, |b, chain| {
            let x = b.pinned(ty, Op::Load(Address { offset: 32 * chain as i32, ..x }));
            horner(b, x, 30)
        });
        for (offset, result) in (0..).step_by(32).zip(results) {
            b.store(Store::Whole, Address { offset, ..y }, result);
        }
        Vec::new()
    });
    let reads = hot_loop(&text).iter().filter(|line| line.contains("constant")).count();
    assert!(reads <= 30 && !text.contains("rsp"), "{text}");
}
