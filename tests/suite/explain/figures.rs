//! Bytes, operations, loops and launches.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use fuselift::{Backend, Builder, Callback, CompileOptions, DType, Executable, ExplainOptions, View, shape};
use serde_json::{Value, json};

use super::{each, explain_graph, json, report};
use crate::random::{generate, seeds};
use crate::support::array::Edge;
use crate::support::example::views;
use crate::support::parse;

/// The bytes read, written and saved, and the operations, of a function of one kernel.
fn amounts(function: &str) -> [i64; 4] {
    let report = report(&format!("func f{function}"));
    assert_eq!(report["summary"]["kernels"], 1, "{function}");
    ["bytes_read", "bytes_written", "bytes_saved", "operations"]
        .map(|name| report["kernels"][0][name].as_i64().unwrap())
}

#[test]
fn an_element_counts_once_and_only_if_it_is_touched() {
    let cases = [
        ("(x: f32[100, 8], b: f32[8]) -> (y) { y = (x + b) * x }", [3232, 3200, 9600, 1600]),
        ("(x: f32[100, 8]) -> (y) { y = x[:10] + 1 }", [320, 320, 0, 80]),
        ("(x: f64[1000]) -> (y) { y = x[1:] - x[:-1] }", [8000, 7992, 0, 999]),
        ("(x: f32[1000]) -> (y) { y = x[1:101] * x[2:102] }", [404, 400, 0, 100]),
        ("(x: f32[100, 8]) -> (y) { y = sum(x * x, axes=1, keepdims=true) }", [3200, 400, 6400, 1600]),
        ("(table: f32[5000, 16], i: i32[10]) -> (y) { y = gather(table, i) }", [680, 640, 0, 0]),
        ("(a: f32[30], b: f32[70]) -> (y) { y = concat([a * 2, b + 1]) }", [400, 400, 800, 100]),
        ("(x: f32[10, 10]) -> (y) { y = pad(x * 2, [1, 1], [1, 1]) }", [400, 576, 800, 100]),
        ("(x: f32[0, 8], b: f32[8]) -> (y) { y = x + b }", [0, 0, 0, 0]),
    ];
    cases.into_iter().for_each(|(function, expected)| assert_eq!(amounts(function), expected, "{function}"));
}

#[test]
fn a_costly_function_counts_as_what_it_expands_to() {
    let operations = |expression: &str| amounts(&format!("(x: f32[100]) -> (y) {{ y = {expression} }}"))[3];
    assert_eq!(operations("x + x"), 100);
    assert!((1000..3000).contains(&operations("exp(x)")));
    assert!(operations("x ** 1.7") > 3 * operations("exp(x)"));
    // It is computed for each element of `b`, not for each point of the loops.
    assert_eq!(amounts("(x: f32[50, 100], b: f32[50, 1]) -> (y) { y = x + b * b }")[3], 5050);
}

#[test]
fn a_product_has_an_operation_for_each_term() {
    let kernel = &report("func f(a: f32[24, 50], b: f32[50, 32]) -> (y) { y = a @ b }")["kernels"][0];
    let for_each_term = if fuselift::FeatureSet::host().has_fma() { 1 } else { 2 };
    assert_eq!(kernel["operations"], 24 * 50 * 32 * for_each_term);
    assert_eq!((&kernel["kind"], &kernel["loops"]), (&json!("product"), &json!("24×32 reducing 50")));
    assert_eq!(each(&kernel["reads"], "bytes"), json!([24 * 50 * 4, 50 * 32 * 4]));
}

#[test]
fn an_input_that_repeats_itself_is_read_once() {
    let graph = parse("func f(x: f32[m, n]) -> (y) { y = x + 1 }").unwrap();
    let row = View::strided(&[0.0_f32; 16], &[100, 16], &[0, 1], 0).unwrap();
    let executable = Executable::compile(&graph, &CompileOptions::new()).unwrap();
    let report = json(&executable.explain(&[row], &ExplainOptions::new().timing(false)).unwrap());
    assert_eq!(
        report["kernels"][0]["reads"],
        json!([{ "node": 0, "type": "f32[100, 16]", "bytes": 64, "access": "dense" }])
    );
}

#[test]
fn what_is_saved_is_what_a_kernel_for_each_op_moves_more() {
    let function = "func f(x: f32[64, 96], w: f32[96, 32], b: f32[32]) -> (y, m) {
        m = mean(x, axes=0)
        y = softmax(gelu(layer_norm(x - m) @ w + b))
    }";
    let summary = |fuse| json(&explain_graph(&parse(function).unwrap(), &CompileOptions::new().fuse(fuse), false));
    let [fused, unfused] = [true, false].map(|fuse| summary(fuse)["summary"].clone());
    let bytes = |summary: &Value, name: &str| summary[name].as_i64().unwrap();
    assert_eq!(bytes(&fused, "bytes_moved") + bytes(&fused, "bytes_saved"), bytes(&unfused, "bytes_moved"));
    assert!(bytes(&fused, "bytes_saved") > bytes(&fused, "bytes_moved"));
    assert_eq!(unfused["bytes_saved"], 0);
}

#[test]
fn loops_and_branches_count_what_ran() {
    let report = report(
        "func f(x: f32[10, 8], i: i64) -> (y, z) {
            y = for k < 10 with v = x[0] { yield v + sum(x[:k + 1], axes=0) }
            sizes [flag] = i + 0
            z = if flag { yield x * 2 } else { yield cumsum(x) }
        }",
    );
    let kernels = report["kernels"].as_array().unwrap();
    let of = |role: &str| {
        let is_in = |kernel: &&Value| report["graphs"][kernel["graph"].as_u64().unwrap() as usize]["role"] == role;
        let kernel = kernels.iter().find(is_in).unwrap();
        ["kind", "launches", "bytes_read", "loops"].map(|name| kernel[name].clone())
    };
    // Trip `k` reads `k + 1` rows, and the carried one.
    assert_eq!(json!(of("body")), json!(["reduction", 10, (55 + 10) * 32, "8 reducing 10"]));
    assert_eq!(json!(of("then")), json!(["elementwise", 0, 0, ""]));
    assert_eq!(json!(of("else")), json!(["routine", 1, 320, "10×8"]));
}

#[test]
fn a_callback_is_listed_and_runs_only_for_timing() {
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let callback = Callback::new("mine", move |_, _| {
        counted.fetch_add(1, Ordering::Relaxed);
        Ok(())
    });
    let builder = Builder::new("f");
    let x = builder.input("x", DType::F32, shape![100]);
    builder.output("y", builder.opaque(&callback, &[(x * x).named("square")], &[x.ty()])[0] + 1.0);
    let graph = builder.finish().unwrap();

    let report = json(&explain_graph(&graph, &CompileOptions::new(), false));
    assert_eq!(calls.load(Ordering::Relaxed), 0);
    assert_eq!(each(&report["kernels"], "kind"), json!(["elementwise", "elementwise", "callback"]));
    assert_eq!(each(&report["kernels"], "order"), json!([0, 2, 1]));
    assert_eq!(each(&report["boundaries"], "reason"), json!(["callback", "callback"]));
    let own = &report["kernels"][2];
    assert_eq!(json!([own["launches"], own["bytes_read"], own["bytes_written"]]), json!([1, 400, 400]));
    assert!(own["advice"][0].as_str().unwrap().starts_with("`mine` is the host's own code"));

    let timed = json(&explain_graph(&graph, &CompileOptions::new(), true));
    assert!(calls.load(Ordering::Relaxed) > 1);
    assert!(timed["kernels"][2]["seconds"].is_number() && timed["kernels"][2]["limit"].is_null());
}

#[test]
fn the_code_is_that_of_the_options() {
    let graph = parse("func f(x: f32[4096]) -> (y) { y = x + 1 }").unwrap();
    let code = |options: CompileOptions| {
        let kernel = json(&explain_graph(&graph, &options.backend(Backend::Cranelift), false))["kernels"][0].clone();
        json!([kernel["backend"], kernel["backend_reason"], kernel["lanes"], kernel["vector_bits"]])
    };
    let reason = "the options ask for Cranelift";
    assert_eq!(code(CompileOptions::new()), json!(["cranelift", reason, 4, 128]));
    assert_eq!(code(CompileOptions::new().vectorize(false)), json!(["cranelift", reason, 1, 32]));
}

#[test]
fn random_graphs_have_a_reason_for_each_value_between_kernels() {
    for seed in seeds().take(60) {
        let example = generate::example(seed);
        let (executable, inputs) = (Executable::compile(&example.graph, &CompileOptions::new()), example.inputs());
        let (executable, arrays) = (executable.unwrap(), example.place(&inputs.unwrap(), Edge::Start));
        let inputs = views(&arrays).unwrap();
        let explanation = executable.explain(&inputs, &ExplainOptions::new().timing(false)).unwrap();
        let (report, context) = (json(&explanation), format!("seed {seed}\n{example}\n{explanation:#}"));
        let elements = |array: &Value| array.as_array().unwrap().clone();
        for (number, kernel) in elements(&report["kernels"]).into_iter().enumerate() {
            for node in elements(&each(&kernel["reads"], "node")) {
                let makers = elements(&report["nodes"][node.as_u64().unwrap() as usize]["kernels"]);
                let is_leaf = elements(&report["nodes"][node.as_u64().unwrap() as usize]["operands"]).is_empty();
                let is_its =
                    |boundary: &Value| boundary["node"] == node && elements(&boundary["to"]).contains(&json!(number));
                let is_made = !is_leaf && makers.iter().any(|maker| *maker != number);
                assert!(!is_made || elements(&report["boundaries"]).iter().any(is_its), "{context}");
            }
        }
        // The executable counts whole tensors.
        if let Ok(most) = executable.bytes_moved(&inputs) {
            assert!(report["summary"]["bytes_moved"].as_u64().unwrap() <= most as u64, "{context}");
        }
    }
}
