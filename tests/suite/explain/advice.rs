//! What would help.

use fuselift::{CompileOptions, Executable, ExplainOptions, View};
use serde_json::json;

use super::{each, json, report};
use crate::support::parse;

#[test]
fn a_known_cause_is_named() {
    let cases = [
        ("(t: f32[9000], i: i32[9000]) -> (y) { y = gather(t, i) }", "It gathers `t` an element at a time"),
        ("(x: f32[90000]) -> (y) { y = x[::9] + 1 }", "It reads `x` an element at a time, 9 elements apart"),
        ("(x: f32[9000, 16]) -> (y) { y = x[:, 0] + 1 }", "16 elements apart, each in a cache line of its own"),
        ("(x: f32[9000]) -> (y) { y = argsort(x) }", "It sorts whole rows"),
        ("(x: f32[9000]) -> (y) { y = cumsum(x) }", "It is scalar code: each total waits for the last"),
        ("(x: f32[9000]) -> (y) { y = x ** 1.5 }", "The pow at line 1 is 100% of its arithmetic"),
        ("(x: f32[9000]) -> (y) { y = cast(x, f64) * 2 + 1 }", "in f64, to which `x` is widened at line 1"),
        ("(x: f32[90, 90]) -> (y) { y = reshape(x, [8100]) }", "It only copies `x`, into an output"),
        ("(x: f32[8, 256], w: f32[256, 256]) -> (y) { y = x @ w }", "Each launch copies `w` into blocks"),
    ];
    for (function, expected) in cases {
        let advice = each(&report(&format!("func f{function}"))["kernels"], "advice").to_string();
        assert!(advice.contains(expected), "{function}: {advice}");
    }
}

#[test]
fn good_code_gets_no_advice() {
    let cases = [
        "(x: f32[100, 128], b: f32[128]) -> (y) { y = layer_norm(x + b) }",
        "(t: f32[900, 128], i: i32[90]) -> (y) { y = gather(t, i) }",
        "(x: f32[9000, 3]) -> (y) { y = sum(x * x, axes=1) }",
        "(x: f32[128, 128], w: f32[128, 128]) -> (y) { y = x @ transpose(w) }",
    ];
    for function in cases {
        assert_eq!(each(&report(&format!("func f{function}"))["kernels"], "advice"), json!([[]]), "{function}");
    }
}

#[test]
fn the_layout_of_a_temporary_is_not_the_users_to_change() {
    let text =
        "func f(x: f32[1, 8, 32, 32], w: f32[16, 8, 3, 3]) -> (y) { y = conv(x, w, before=[1, 1], after=[1, 1]) }";
    assert_eq!(each(&report(text)["kernels"], "advice"), json!([[], []]));
}

#[test]
fn an_input_in_another_order_is_named_with_its_strides() {
    let graph = parse("func f(x: f32[m, n], z: f32[m, n]) -> (y) { y = x + z }").unwrap();
    let (executable, zeros) = (Executable::compile(&graph, &CompileOptions::new()).unwrap(), vec![0.0_f32; 64 * 128]);
    let inputs = [[128, 1], [1, 64]].map(|strides| View::strided(&zeros, &[64, 128], &strides, 0).unwrap());
    let report = json(&executable.explain(&inputs, &ExplainOptions::new().timing(false)).unwrap());
    assert_eq!(each(&report["kernels"][0]["reads"], "access"), json!(["dense", "transposed"]));
    let advice = "It reads `z` against its order in memory, by transposing tiles. \
                  Its strides are [1, 64]: pass it dense, in row-major order.";
    assert_eq!(report["kernels"][0]["advice"], json!([advice]));
    let findings = report["summary"]["findings"].as_array().unwrap();
    assert!(findings.last().unwrap()["text"].as_str().unwrap().ends_with(advice));
}
