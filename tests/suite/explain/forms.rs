//! The text, the JSON and the refusals.

use fuselift::{Backend, CompileOptions, ErrorKind, Executable, ExplainOptions, FeatureSet, View};
use serde_json::{Value, json};

use super::{each, explain, explain_graph, json};
use crate::support::parse;

/// Three equal layers of two kernels each.
const LAYERS: &str = "func layers(x: f32[64, 64], w: f32[64, 64]) -> (y) {
    a = softmax(softmax(x) @ w)
    b = softmax(w @ a)
    c = softmax(w @ b)
    y = softmax(w @ c) + 1
}";

#[test]
fn the_table_of_a_small_function() {
    let function = "func scale(x: f32[100, 64]) -> (y) {
        total = sum(x, axes=0)
        y = sum(x * total, axes=1)
    }";
    let options = CompileOptions::new().backend(Backend::Cranelift).features(FeatureSet::BASELINE).threads(1);
    let explanation = explain_graph(&parse(function).unwrap(), &options, false);
    let spills = each(&json(&explanation)["kernels"], "spills");
    let (features, [first, second]) = (FeatureSet::BASELINE, [0, 1].map(|kernel| spills[kernel].to_string()));
    let expected = format!(
        "\
scale(x: f32[100, 64])
  2 kernels, for {features}, on 1 thread.
  A call does 19.2 k operations and moves 52.1 kB; fusion saves 52.0 kB.

Look at first
  - Cranelift made every kernel, in vectors of at most 128 bits: the options ask for Cranelift.

kernel    moved    saved  operations  code                spills
1       26.3 kB  52.0 kB      12.8 k  cranelift, 4 lanes  {second:>6}
    y: sum mul over 100 reducing 64, from line 3
0       25.9 kB      0 B      6.40 k  cranelift, 4 lanes  {first:>6}
    total: sum over 64 reducing 100, from line 2

Why kernels are apart
  0 → 1    256 B  `total` must be complete first: the loops of `y` do not run along the axes that it reduces.
"
    );
    assert_eq!(explanation.to_string(), expected);
}

#[test]
fn equal_kernels_are_folded_and_share_their_stages() {
    let explanation = explain(LAYERS);
    let report: Value = serde_json::from_str(&explanation.to_json_with_stages().unwrap()).unwrap();
    let kernels = report["kernels"].as_array().unwrap();
    let (number, twin) = kernels.iter().enumerate().find(|(number, kernel)| kernel["same_as"] != *number).unwrap();
    let first = &kernels[twin["same_as"].as_u64().unwrap() as usize];
    assert_eq!(first["code"], twin["code"]);
    assert_ne!(first["origins"], twin["origins"]);
    let has_row = |text: &str, start: String| text.lines().any(|line| line.starts_with(&start));
    assert!(has_row(&explanation.to_string(), format!("{} ×", twin["same_as"])));
    assert!(!has_row(&explanation.to_string(), format!("{number} ")));
    assert!(has_row(&format!("{explanation:#}"), format!("{number} ")));

    for kernel in kernels {
        let stages = &report["codes"][kernel["code"].as_u64().unwrap() as usize]["stages"];
        assert_eq!(each(stages, "name"), json!(["kernel", "schedule", "loops", "clif", "asm"]));
        let (tags, last) = (stages[4]["tags"].as_array().unwrap(), kernel["writes"][0]["node"].clone());
        assert_eq!(tags.len(), stages[4]["lines"].as_array().unwrap().len());
        let mut origins = tags.iter().filter_map(|tag| kernel["origins"][tag.as_u64()? as usize].as_array());
        assert!(origins.any(|nodes| nodes.contains(&last)));
    }
}

#[test]
fn without_timing_it_is_the_same_on_every_run() {
    let [first, second] = [(); 2].map(|()| explain(LAYERS));
    assert_eq!(first.to_json_with_stages().unwrap(), second.to_json_with_stages().unwrap());
    assert_eq!(first.to_string(), second.to_string());
    assert!(json(&first)["machine"].is_null() && json(&first)["kernels"][0]["seconds"].is_null());
}

#[test]
fn with_timing_each_kernel_has_a_limit_for_its_threads() {
    let graph = parse("func f(x: f32[300, 300]) -> (y, z) { y = tanh(x); z = x[0] + 1 }").unwrap();
    for backend in [Backend::Auto, Backend::Cranelift] {
        let features = if backend == Backend::Auto { FeatureSet::host() } else { FeatureSet::BASELINE };
        let report =
            json(&explain_graph(&graph, &CompileOptions::new().backend(backend).features(features).threads(2), true));
        assert_eq!(each(&report["machine"], "threads"), json!([1, 2]));
        for kernel in report["kernels"].as_array().unwrap() {
            let limit = |name: &str| kernel["limit"][name].as_f64().unwrap();
            let amount = |name: &str| kernel[name].as_f64().unwrap();
            let memory = (amount("bytes_read") + amount("bytes_written")) / limit("bytes_per_second");
            let arithmetic = amount("operations") / limit("operations_per_second");
            assert!((memory.max(arithmetic) / limit("seconds") - 1.0).abs() < 1e-9, "{kernel}");
        }
    }
}

#[test]
fn a_sort_has_no_limit() {
    let graph = parse("func f(x: f32[300]) -> (y) { y = argsort(x) }").unwrap();
    let report = json(&explain_graph(&graph, &CompileOptions::new(), true));
    assert!(report["kernels"][0]["limit"].is_null() && report["kernels"][0]["seconds"].is_f64(), "{report}");
}

#[test]
fn a_name_cannot_steer_the_terminal() {
    let explanation = explain(r#"func "f\n"("x\u{1b}[2J": f32[9000]) -> ("y\r") { "y\r" = "x\u{1b}[2J"[::9] + 1 }"#);
    let text = format!("{explanation:#}");
    assert!(text.starts_with(r"f\n(x\u{1b}[2J: f32[9000])") && text.contains(r"`x\u{1b}[2J`"), "{text}");
    assert!(!text.contains(['\u{1b}', '\r']));
    assert_eq!(json(&explanation)["kernels"][0]["title"], "y\r");
}

#[test]
fn what_cannot_be_explained_is_refused() {
    let graph = parse("func f(x: f32[2], i: i64) -> (y) { y = gather(x, i) }").unwrap();
    let failure = |backend, inputs: &[View]| {
        let executable = Executable::compile(&graph, &CompileOptions::new().backend(backend)).unwrap();
        executable.explain(inputs, &ExplainOptions::new()).unwrap_err()
    };
    let inputs = [View::new(&[0.0_f32; 2], &[2]).unwrap(), View::new(&[2_i64], &[]).unwrap()];
    assert_eq!(failure(Backend::Interpreter, &inputs).kind(), ErrorKind::Unsupported);
    assert!(failure(Backend::Auto, &inputs[..1]).message().contains("but the call has 1"));
    assert!(failure(Backend::Auto, &inputs).message().contains("index is out of range"));
}
