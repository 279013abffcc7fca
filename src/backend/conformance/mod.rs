//! One suite for all back ends: generated functions must leave memory as the evaluator does.
//!
//! Code for a feature set of this architecture that the CPU lacks is compiled, but not run.
//! NEON code runs under an emulator. WebAssembly runs under Node.

mod accesses;
mod catalogue;
mod control;
mod emulated;
mod evaluator;
#[path = "../../../tests/suite/support/guarded.rs"]
mod guarded;
mod lanes;
#[cfg(feature = "wasm")]
pub mod node;
mod primitives;
mod program;
mod random;
#[path = "../../../tests/suite/support/tools.rs"]
mod tools;

use self::evaluator::Machine;
use self::guarded::Guarded;
use self::program::{Program, TASKS};
#[cfg(feature = "x86")]
use super::x86::tests as x86;
use super::{MachineCode, disassemble};
use crate::loops::{Function, verify};
use crate::target::Capabilities;
use crate::target::FeatureSet::{self, *};

pub const BACK_ENDS: &[BackEnd] = &[
    // One line for each back end.
    BackEnd("cranelift", &[Sse42, Avx2, Avx512, Neon], super::cranelift::capabilities, super::cranelift::compile),
    #[cfg(feature = "x86")]
    BackEnd("x86", &[Avx2, Avx2Vnni, Avx512, Avx512Vnni], x86::offered, x86::compile_and_decode),
];

/// Its name, the feature sets that it compiles for, and its two functions.
pub struct BackEnd(pub &'static str, pub &'static [FeatureSet], pub fn(FeatureSet) -> Capabilities, pub Compile);

type Compile = fn(&Function, FeatureSet) -> Result<MachineCode, String>;

/// A named piece of a function, which reads inputs and writes outputs of its own.
struct Case {
    name: String,
    build: Box<dyn Fn(&mut Program)>,
}

impl Case {
    fn new(name: impl Into<String>, build: impl Fn(&mut Program) + 'static) -> Case {
        Case { name: name.into(), build: Box::new(build) }
    }
}

/// Checks the cases on every target, `batch` of them to a function. `FUSELIFT_TEST_TARGET` keeps
/// only the targets whose names, such as `cranelift/avx2`, contain it.
fn check(batch: usize, cases: impl Fn(Capabilities) -> Vec<Case>) {
    let wanted = std::env::var("FUSELIFT_TEST_TARGET").unwrap_or_default();
    for &BackEnd(name, feature_sets, capabilities, compile) in BACK_ENDS {
        for &features in feature_sets {
            let target = format!("{name}/{features}");
            if !target.contains(&wanted) {
                continue;
            }
            if !can_run(features) {
                eprintln!("{target}: compiled but not run, since this CPU lacks it");
            }
            let capabilities = capabilities(features);
            check_batches(&target, batch, &cases(capabilities), |cases| run(cases, features, capabilities, compile));
        }
    }
    #[cfg(feature = "wasm")]
    for (target, fma) in [("wasm/simd128", false), ("wasm/relaxed", true)] {
        let capabilities = super::wasm::capabilities(fma);
        if target.contains(&wanted) && node::is_possible() {
            check_batches(target, batch, &cases(capabilities), |cases| node::compare(build(cases, capabilities)?));
        }
    }
}

fn check_batches(target: &str, batch: usize, cases: &[Case], run: impl Fn(&[Case]) -> Result<(), String>) {
    for cases in cases.chunks(batch) {
        let Err(together) = run(cases) else { continue };
        match cases.chunks(1).find_map(|case| Some((&case[0].name, run(case).err()?))) {
            Some((case, alone)) => panic!("{target}: {case}: {alone}"),
            None => panic!("{target}: the batch from {} fails only as a whole: {together}", cases[0].name),
        }
    }
}

/// The function, its memory and its arguments.
fn build(cases: &[Case], capabilities: Capabilities) -> Result<(Function, Guarded, Vec<i64>), String> {
    let mut program = Program::new(capabilities);
    cases.iter().for_each(|case| (case.build)(&mut program));
    let (function, memory, arguments) = program.finish();
    verify(&function, capabilities).map_err(|error| format!("the case is invalid: {error}\n{function}"))?;
    Ok((function, memory, arguments))
}

fn run(cases: &[Case], features: FeatureSet, capabilities: Capabilities, compile: Compile) -> Result<(), String> {
    let (function, mut memory, arguments) = build(cases, capabilities)?;
    let code = compile(&function, features).map_err(|error| format!("{error}\n{function}"))?;
    if !can_run(features) {
        return Ok(());
    }
    compare(&function, &code, features, &mut memory, &arguments)
        .map_err(|error| format!("{error}\n{function}\n{}", disassemble(&code, features)))
}

fn can_run(features: FeatureSet) -> bool {
    features.is_available() || (features == FeatureSet::Neon && emulated::is_possible())
}

fn compare(
    function: &Function,
    code: &MachineCode,
    features: FeatureSet,
    memory: &mut Guarded,
    arguments: &[i64],
) -> Result<(), String> {
    let mut machine = Machine::new(function, memory, arguments, TASKS);
    let expected = machine.run();
    let status = if features.is_available() {
        let loaded = crate::cache::load(code).map_err(|error| error.to_string())?;
        // SAFETY: the evaluator has just made the same accesses, and found them all within `memory`.
        unsafe { loaded.call(arguments.as_ptr(), memory.as_mut_ptr(), TASKS.0, TASKS.1) }
    } else {
        emulated::call(&code.bytes, memory, arguments)?
    };
    if status != expected {
        return Err(format!("the status is {status}, not {expected}"));
    }
    machine.compare_memory(memory)
}
