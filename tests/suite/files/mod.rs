//! Runs the functions in `tests/files`, with the expectations in the comments above each.
//!
//! | Comment | Meaning |
//! | --- | --- |
//! | `# run: CLAUSE; CLAUSE` | One call, on the interpreter and through the differential check on every target |
//! | `# dtypes: f16 i8 integers` | Repeat with each of these in place of `f32`; also `floats`, `numbers`, `all` |
//! | `# tolerance: 1e-5` | Outputs are this close to the interpreter's, relative to the largest; with `fast_math` too |
//! | `# kernels: 1` | A fused call launches this many |
//! | `# contains: asm x86/avx2 TEXT` | That stage has the text, on the targets whose names contain the second word; `/` is all |
//! | `# lacks: asm x86/avx2 TEXT` | It has not |
//! | `# interpreter: too slow` | In a generated test: the interpreter is left out |
//! | `# error: TEXT` | The function is refused with an error that contains this |
//!
//! | Clause | Meaning |
//! | --- | --- |
//! | `n = 3` | A size |
//! | `x = [1, 2]`, `x = special 7` | An input's elements, or a [kind](crate::support::data::Kind) and a seed; else it is random |
//! | `y = [2, 4]`, `y ~ [2, 4]` | An output's elements, exactly or to six digits |
//! | `x order [1, 0]`, `x steps [0, -2]`, `x unaligned` | An input's or output's [layout](crate::support::array::Layout) |
//! | `fails TEXT` | The call fails with an error that contains this |
//!
//! A comment that starts with three spaces continues the one before it.

pub mod expectations;
#[cfg(any(feature = "object", feature = "wasm"))]
mod generated;

use std::path::Path;

use fuselift::ir::{Literal, interpret};
use fuselift::{Backend, CompileOptions, Executable};

use self::expectations::{Expectations, Run, split_functions};
use crate::support::agreement::{close, identical};
use crate::support::array::Edge;
use crate::support::example::views;
use crate::support::target::Target;
use crate::support::{Outcome, catching, differential, numbers, parse, within};

const SIX_DIGITS: f64 = 1e-6;

macro_rules! folders {
    ($($folder:ident)*) => {
        $(#[test]
        fn $folder() {
            check_folder(stringify!($folder));
        })*

        #[test]
        fn every_folder_is_run() {
            let mut listed = [$(stringify!($folder)),*].map(|folder| root().join(folder));
            listed.sort();
            assert_eq!(entries(&root()), listed);
        }
    };
}

folders!(code flow fusion ops semantics);

fn root() -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files")
}

fn entries(folder: &Path) -> Vec<std::path::PathBuf> {
    let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn check_folder(folder: &str) {
    let check = |(place, text): &(String, String)| within(place, catching(|| check_function(text))).err();
    let failures = Vec::from_iter(functions_in(folder).iter().filter_map(check).map(|error| error.to_string()));
    assert!(failures.is_empty(), "\n\n{}\n", failures.join("\n\n"));
}

pub fn all_functions() -> Vec<(String, String)> {
    entries(&root()).iter().flat_map(|folder| functions_in(folder.file_name().unwrap().to_str().unwrap())).collect()
}

/// With the [`generated`] ones.
#[cfg(any(feature = "object", feature = "wasm"))]
pub fn functions_to_export() -> Vec<(String, String)> {
    all_functions().into_iter().chain(generated::functions().into_iter().filter(is_wanted)).collect()
}

fn is_wanted((place, _): &(String, String)) -> bool {
    place.contains(&std::env::var("FUSELIFT_TEST_FILE").unwrap_or_default())
}

/// The place and the text of each that `FUSELIFT_TEST_FILE` admits.
fn functions_in(folder: &str) -> Vec<(String, String)> {
    let mut functions = Vec::new();
    for path in entries(&root().join(folder)) {
        for (name, text) in split_functions(&std::fs::read_to_string(&path).unwrap()) {
            functions.push((format!("{folder}/{}:{name}", path.file_name().unwrap().display()), text));
        }
    }
    functions.retain(is_wanted);
    functions
}

fn check_function(text: &str) -> Outcome {
    let expectations = Expectations::read(text)?;
    if let Some(expected) = &expectations.error {
        return fails_with(expected, parse(text));
    }
    for dtype in &expectations.dtypes {
        let graph = parse(&text.replace("f32", dtype.name()))?;
        if within("as printed", parse(&graph.to_string()))? != graph {
            return Err(format!("it does not parse back to an equal graph:\n{graph}").into());
        }
        for (number, clauses) in expectations.runs.iter().enumerate() {
            let checked = Run::read(&graph, clauses).and_then(|run| check_run(&run, &expectations));
            within(&format!("run {} as {dtype}", number + 1), checked)?;
        }
    }
    Ok(())
}

fn check_run(run: &Run, expectations: &Expectations) -> Outcome {
    let (example, inputs) = (&run.example, run.example.inputs()?);
    let call = |options: &CompileOptions| example.call(&Executable::compile(&example.graph, options)?, &inputs);
    let interpreter = CompileOptions::new().backend(Backend::Interpreter);
    if let Some(expected) = &run.failure {
        within("interpreter", fails_with(expected, call(&interpreter)))?;
        for (target, fuse) in Target::with_module().into_iter().flat_map(|target| [(target, true), (target, false)]) {
            let call = || example.call(&target.compile(&example.graph, &target.options().fuse(fuse))?, &inputs);
            within(&target.to_string(), fails_with(expected, call()))?;
        }
        return Ok(());
    }

    let reference = interpret(&example.graph, &inputs)?;
    within("interpreter", check_outputs(run, &call(&interpreter)?, &reference, Some(0.0)))?;
    if expectations.tolerance.is_some() {
        let outputs = call(&CompileOptions::new().fast_math(true))?;
        within("fast math", check_outputs(run, &outputs, &reference, expectations.tolerance))?;
    }
    for target in Target::with_module() {
        let check =
            || check_outputs(run, &differential::check(example, &inputs, target)?, &reference, expectations.tolerance);
        within(&target.to_string(), check())?;
    }
    Target::available()
        .iter()
        .try_for_each(|&target| within(&target.to_string(), check_code(run, &inputs, expectations, target)))
}

pub fn check_outputs(run: &Run, outputs: &[Literal], reference: &[Literal], tolerance: Option<f64>) -> Outcome {
    for ((output, actual), reference) in run.example.graph.signature().outputs.iter().zip(outputs).zip(reference) {
        let checked = match (run.outputs.get(&output.name), tolerance) {
            (Some((expected, true)), _) => identical(actual, expected),
            (Some((expected, false)), _) => close(actual, expected, SIX_DIGITS, 0.0),
            (None, Some(tolerance)) => {
                let sizes = numbers::floats(reference).map(f64::abs).filter(|size| size.is_finite());
                close(actual, reference, tolerance, sizes.fold(0.0, f64::max))
            }
            (None, None) => Ok(()),
        };
        within(&output.name, checked)?;
    }
    Ok(())
}

fn check_code(run: &Run, inputs: &[Literal], expectations: &Expectations, target: Target) -> Outcome {
    let executable = Executable::compile(&run.example.graph, &target.options())?;
    let arrays = run.example.place(inputs, Edge::Start);
    let dump = |stage| -> Outcome<String> { Ok(executable.dump(stage, &views(&arrays)?)?) };
    let count = executable.kernel_count();
    if let Some(expected) = expectations.kernels.filter(|&expected| expected != count) {
        return Err(format!("{count} kernels, not {expected}:\n{}", dump(fuselift::Stage::Fused)?).into());
    }
    for wish in expectations.texts.iter().filter(|wish| target.to_string().contains(&wish.targets)) {
        let text = dump(wish.stage)?;
        if text.contains(&wish.text) != wish.is_wanted {
            let verb = if wish.is_wanted { "lacks" } else { "contains" };
            return Err(format!("the {:?} stage {verb} `{}`:\n{text}", wish.stage, wish.text).into());
        }
    }
    Ok(())
}

pub fn fails_with<T>(expected: &str, outcome: Outcome<T>) -> Outcome {
    match outcome.map_err(|error| error.to_string()) {
        Err(message) if message.contains(expected) => Ok(()),
        Err(message) => Err(format!("the error lacks `{expected}`: {message}").into()),
        Ok(_) => Err(format!("no error, where `{expected}` was expected").into()),
    }
}
