//! Calls code that uses every register and several pages of stack.

use std::arch::asm;

use super::offered;
use crate::backend::MachineCode;
use crate::backend::x86::compile;
use crate::cache::load;
use crate::loops::{Address, Builder, Function, Lane, Op, Store, Type, WordOp};
use crate::runtime::code::Code;
use crate::target::FeatureSet;

const VECTORS: usize = 300;
const WORDS: i64 = 20;
type Data = [[i64; 4]; VECTORS + 1];

/// Reverses the vectors at the first argument, and fills the one at `scratch` with a sum of the tasks.
fn crowded() -> Function {
    let mut b = Builder::new(offered(FeatureSet::Avx2));
    let ty = Type::Vector(Lane::I64, 4);
    let [base, scratch, first, last] =
        [Op::Argument(0), Op::Scratch, Op::FirstTask, Op::LastTask].map(|op| b.pure(Type::Word, op));
    let at = |k: usize| Address { base, index: None, offset: 32 * k as i32 };
    let words: Vec<_> = (1..=WORDS).map(|k| b.word_op_with(WordOp::Mul, first, k)).collect();
    let vectors: Vec<_> = (0..VECTORS).map(|k| b.pinned(ty, Op::Load(at(k)))).collect();
    vectors.into_iter().rev().enumerate().for_each(|(k, vector)| b.store(Store::Whole, at(k), vector));
    let sum = words.into_iter().fold(last, |sum, word| b.word_op(WordOp::Add, sum, word));
    let sum = b.pure(ty, Op::FromWord(sum));
    b.store(Store::Whole, Address { base: scratch, index: None, offset: 0 }, sum);
    b.finish()
}

/// The loaded code and its address, if this CPU can run it.
fn prepare() -> Option<(Code, usize)> {
    if !FeatureSet::Avx2.is_available() {
        eprintln!("skipped, since this CPU lacks AVX2");
        return None;
    }
    // lea rax, [rip + 57]; ret
    let mut bytes = vec![0x48, 0x8D, 0x05, 57, 0, 0, 0, 0xC3];
    bytes.resize(64, 0);
    bytes.extend(compile(&crowded(), FeatureSet::Avx2).unwrap().bytes);
    let code = load(&MachineCode { instruction_bytes: bytes.len(), bytes }).unwrap();
    // SAFETY: the two instructions above read nothing.
    let address = unsafe { code.call(std::ptr::null(), std::ptr::null_mut(), 0, 0) };
    Some((code, address as usize))
}

/// `call` gets the arguments and the scratch, and must pass the tasks 2 and 5.
fn check_results(call: impl FnOnce(*const i64, *mut u8) -> i64) {
    let mut data: Data = std::array::from_fn(|k| [k as i64; 4]);
    let mut expected = data;
    expected[..VECTORS].reverse();
    expected[VECTORS] = [5 + WORDS * (WORDS + 1); 4];
    let start = data.as_mut_ptr();
    assert_eq!(call([start as i64].as_ptr(), start.wrapping_add(VECTORS).cast()), 0);
    assert_eq!(data, expected);
}

/// Sets each named register to a mark of its own, calls, and adds any change in a mark to the status.
macro_rules! check_preserved {
    ($($word:tt)*) => {
        let Some((_code, address)) = prepare() else { return };
        check_results(|arguments, scratch| {
            let status: i64;
            // SAFETY: as above. The registers that the marks overwrite are saved or declared clobbered.
            unsafe {
                asm!(
                    "sub rsp, 64",
                    "mov r10, rsp",
                    $(concat!("mov [r10], ", $word, "\nadd r10, 8"),)*
                    "mov r10, 1000",
                    $(concat!("inc r10\nmov ", $word, ", r10"),)*
                    "call rax",
                    "mov r10, 1000",
                    $(concat!("inc r10\nxor ", $word, ", r10\nor rax, ", $word),)*
                    "mov r10, rsp",
                    $(concat!("mov ", $word, ", [r10]\nadd r10, 8"),)*
                    "add rsp, 64",
                    inout("rax") address => status,
                    in("rdi") arguments, in("rsi") scratch, in("rdx") 2i64, in("rcx") 5i64,
                    clobber_abi("sysv64"),
                );
            }
            status
        });
    };
}

#[test]
fn callers_keep_their_registers() {
    check_preserved!("rbx" "rbp" "r12" "r13" "r14" "r15");
}
