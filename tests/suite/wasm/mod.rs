//! Standalone WebAssembly modules, run under Node. Without it the tests say that they were skipped.

mod results;

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fuselift::ir::Literal;
use fuselift::{Builder, DType, ExportOptions, FeatureSet, Graph, WasmModule, WasmOptions, parse, shape};

use crate::support::tools::{has, succeed};

/// `interface.mjs` calls them by their positions.
const FUNCTIONS: &str = "
func scale(x: f32[n, 3]) -> (y) { y = x * f32([2, 3, 4]) }
func outer(a: f32[n], b: f32[m]) -> (y) { y = reshape(a, [n, 1]) * b }
func positive(x: f32[n]) -> (y) { y = gather(x, flat_nonzero(x > 0)) }
func pick(x: f32[n], i: i32[m]) -> (y) { y = gather(x, i) }
func endless(x: f32[n]) -> (y) { y = for i { yield x while n } }";

/// Runs one of the scripts here in a folder, and returns what it printed.
fn node(script: &str, folder: &Path) -> String {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/suite/wasm").join(script);
    succeed(Command::new("node").arg(script).current_dir(folder))
}

fn functions(text: &str) -> Vec<Graph> {
    parse(text).unwrap().functions().to_vec()
}

fn compile(functions: &[Graph], options: WasmOptions) -> WasmModule {
    WasmModule::compile(functions, &ExportOptions::new().variants(0), &options).unwrap()
}

#[test]
fn a_host_gets_results_and_clear_failures() {
    if !has("node") {
        return;
    }
    let builder = Builder::new("a \"name\"\\\n\0é");
    builder.output("</y>\u{2028}", builder.input("x\"\0", DType::I64, shape!["rows \"of\" x", 2]) + 1);
    let (folder, beside) = (tempfile::tempdir().unwrap(), WasmOptions::new().weights_beside(true));
    let scale = FUNCTIONS.lines().nth(1).unwrap();
    for (name, functions, options) in [
        ("inside", functions(FUNCTIONS), WasmOptions::new()),
        ("beside", functions(scale), beside.clone()),
        ("other", functions(&scale.replace("[2, 3, 4]", "[2, 3, 5]")), beside),
        ("names", vec![builder.finish().unwrap()], WasmOptions::new()),
    ] {
        compile(&functions, options).save(folder.path().join(format!("{name}.wasm"))).unwrap();
    }
    assert!(!folder.path().join("inside.wasm.data").exists());
    node("interface.mjs", folder.path());
}

#[test]
fn the_example_in_the_manual_runs() {
    let manual = include_str!("../../../docs/webassembly.md");
    let block = |kind| manual.split(kind).nth(1).unwrap().split("```").next().unwrap();
    if has("node") {
        let folder = tempfile::tempdir().unwrap();
        compile(&functions(block("```text")), WasmOptions::new()).save(folder.path().join("mul.wasm")).unwrap();
        fs::write(folder.path().join("main.mjs"), block("```js\n")).unwrap();
        assert_eq!(succeed(Command::new("node").arg("main.mjs").current_dir(&folder)), "10 40 90 160\n");
    }
}

#[test]
fn the_same_functions_give_the_same_bytes() {
    let [first, second] = [(); 2].map(|()| compile(&functions(FUNCTIONS), WasmOptions::new()));
    assert!(first.bytes() == second.bytes());
}

#[test]
fn deferred_weights_are_read_only_when_loaded_and_are_packed_alike() {
    let elements = Vec::from_iter((0..64 * 40).map(|number| number as f32));
    let (weights, reads) = (Literal::from_slice(&elements, &[64, 40]).unwrap(), Arc::new(AtomicUsize::new(0)));
    let (source, counter) = (weights.clone(), reads.clone());
    let deferred = Literal::deferred(DType::F32, &[64, 40], move || {
        counter.fetch_add(1, Relaxed);
        Ok(source.clone())
    });
    let graph = |weights| {
        let builder = Builder::new("twice");
        let weights = builder.constant(weights);
        for name in ["a", "b"] {
            builder.output(name, builder.input(&format!("x{name}"), DType::F32, shape![5, 64]).matmul(weights));
        }
        [builder.finish().unwrap()]
    };
    let late = compile(&graph(deferred.unwrap()), WasmOptions::new().defer_weights(true));
    assert_eq!(reads.load(Relaxed), 0);
    let early = compile(&graph(weights), WasmOptions::new().weights_beside(true));
    let ([(offset, packed), _stamp], [expected, _]) = (late.placed_weights(), early.placed_weights()) else {
        panic!("both products share one packed form");
    };
    assert_eq!(&(*offset, packed.loaded().unwrap()), expected);
    assert_eq!(reads.load(Relaxed), 1);
}

#[test]
fn a_feature_set_is_refused() {
    let options = ExportOptions::new().target(FeatureSet::Avx2);
    let error = WasmModule::compile(&functions(FUNCTIONS), &options, &WasmOptions::new()).unwrap_err();
    assert!(error.to_string().contains("WebAssembly has no feature set avx2"), "{error}");
}
