//! Code that finds the best of an object's feature sets for the CPU that it runs on.

use fuselift_ir::Result;

use super::exports::Data;
use super::text::Text;
use crate::loops::{Builder, Linked, Op, Type, Value};
use crate::standalone::words::function;
use crate::target::FeatureSet;

/// `fn(leaf, words, subleaf) -> eax`, which leaves ebx and ecx in the two words.
const CPUID: [&[u8]; 8] = [
    &[0x53],                   // push rbx
    &[0x89, 0xf8],             // mov eax, edi
    &[0x89, 0xd1],             // mov ecx, edx
    &[0x0f, 0xa2],             // cpuid
    &[0x48, 0x89, 0x1e],       // mov [rsi], rbx
    &[0x48, 0x89, 0x4e, 0x08], // mov [rsi + 8], rcx
    &[0x5b],                   // pop rbx
    &[0xc3],                   // ret
];

/// `fn() -> xcr0`: the registers that the system saves.
const XGETBV: [&[u8]; 3] = [
    &[0x31, 0xc9],       // xor ecx, ecx
    &[0x0f, 0x01, 0xd0], // xgetbv
    &[0xc3],             // ret
];

const OSXSAVE: i64 = 1 << 27;

/// The bits that a feature needs of ecx in leaf 1, of ebx and ecx in leaf 7, of eax in leaf 7.1, and of xcr0.
fn needs(feature: &str) -> [i64; 5] {
    const AVX: i64 = 1 << 28;
    let (ymm, zmm) = (0x06, 0xe6);
    match feature {
        // With SSE3, SSSE3 and SSE4.1.
        "sse4.2" => [1 | 1 << 9 | 1 << 19 | 1 << 20, 0, 0, 0, 0],
        "fma" => [1 << 12, 0, 0, 0, ymm],
        "f16c" => [1 << 29, 0, 0, 0, ymm],
        "bmi1" => [0, 1 << 3, 0, 0, 0],
        "avx2" => [AVX, 1 << 5, 0, 0, ymm],
        "bmi2" => [0, 1 << 8, 0, 0, 0],
        "avx512f" => [0, 1 << 16, 0, 0, zmm],
        "avx512dq" => [0, 1 << 17, 0, 0, zmm],
        "avx512bw" => [0, 1 << 30, 0, 0, zmm],
        "avx512vl" => [0, 1 << 31, 0, 0, zmm],
        "avx512vnni" => [0, 0, 1 << 11, 0, zmm],
        "avxvnni" => [0, 0, 0, 1 << 4, ymm],
        _ => unreachable!("{feature} is no feature of x86-64"),
    }
}

/// Adds `fn() -> choice`: the position from 1 of the last set that the CPU has, or 0 if it has none.
pub fn add_chooser(text: &mut Text, prefix: &str, sets: &[FeatureSet]) -> Result<u32> {
    let name = format!("{prefix}.choose");
    if text.baseline == FeatureSet::Neon {
        let always = function(|b, _| {
            let only = b.word(1);
            b.return_unless_zero(only);
        });
        return text.add(name, &always);
    }
    let cpuid = text.add_bytes(format!("{prefix}.cpuid"), CPUID.concat())?;
    let xgetbv = text.add_bytes(format!("{prefix}.xgetbv"), XGETBV.concat())?;
    let chooser = function(|b, _| {
        // Asking takes microseconds in a virtual machine. Threads that race here store the same word.
        let remembered = Data::ChosenTarget.address(b);
        let mut choice = b.load_word(remembered, 0);
        b.return_unless_zero(choice);
        let present = present(b, cpuid, xgetbv);
        for (position, &set) in (1..).zip(sets) {
            let mut missing = b.word(0);
            for (word, needed) in present.into_iter().zip(set.features().map(needs).fold([0; 5], union)) {
                let found = b.both(word, needed);
                let absent = b.differing_bits(found, needed);
                missing = b.either(missing, absent);
            }
            let has_all = b.is_equal(missing, 0);
            choice = b.choose_word(has_all, position as i64, choice);
        }
        b.store_word(remembered, 0, choice);
        b.return_unless_zero(choice);
    });
    text.add(name, &chooser)
}

fn union(one: [i64; 5], other: [i64; 5]) -> [i64; 5] {
    std::array::from_fn(|word| one[word] | other[word])
}

/// The words of [`needs`]. One that the CPU cannot be asked for is 0.
fn present(b: &mut Builder, cpuid: u32, xgetbv: u32) -> [Value; 5] {
    let (words, zero) = (b.pure(Type::Word, Op::Linked(Linked::Stack(16))), b.word(0));
    let ask = |b: &mut Builder, leaf: i64, subleaf: i64| {
        let (leaf, subleaf) = (b.word(leaf), b.word(subleaf));
        vec![b.call(cpuid, &[leaf, words, subleaf]), b.load_word(words, 0), b.load_word(words, 8)]
    };
    let (last_leaf, basic) = (ask(b, 0, 0)[0], ask(b, 1, 0)[2]);
    let (has_seventh, has_xcr0) = (b.is_less(6, last_leaf), b.both(basic, OSXSAVE));
    let seventh = b.branch(has_seventh, false, &[zero; 3], |b| ask(b, 7, 0));
    let last_subleaf = seventh[0];
    let further = b.branch(last_subleaf, false, &[zero; 3], |b| ask(b, 7, 1));
    let saved = b.branch(has_xcr0, false, &[zero], |b| vec![b.call(xgetbv, &[])]);
    [basic, seventh[1], seventh[2], further[0], saved[0]]
}
