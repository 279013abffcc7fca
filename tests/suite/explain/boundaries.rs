//! Why kernels are apart.

use fuselift::CompileOptions;
use serde_json::json;

use super::{each, explain_graph, json, report};
use crate::support::parse;

const INPUTS: &str = "x: f32[256, 256], w: f32[256, 256], v: f32[512]";

#[test]
fn each_boundary_has_its_reason_in_the_users_names() {
    // The outputs, the body, and the first boundary's reason and the names in its text.
    let cases: &[(&str, &str, &str, &[&str])] = &[
        ("y", "m = sum(x, axes=0); y = sum(x * m, axes=1)", "misaligned_reduction", &["m", "y"]),
        ("y", "m = sum(x, axes=0, keepdims=true); y = x * m + transpose(m)", "shared_reduction", &["m", "y"]),
        ("y", "h = tanh(x); y = h @ w", "reused_by_product", &["h", "y"]),
        ("y", "h = x @ w; y = softmax(h)", "product_and_reduction", &["h", "y"]),
        ("y", "h = x @ w; y = x @ h", "two_products", &["h", "y"]),
        ("y", "h = x @ w; y = h[:, :128] * h[:, 128:]", "product_rearranged", &["h", "y"]),
        ("y", "h = erf(x); y = h + transpose(h)", "costly_to_repeat", &["h", "y"]),
        ("h, y", "h = x * w; y = h[1:] - h[:-1]", "output", &["h", "y"]),
        ("y", "h = concat([x, w], axis=1); y = sum(h, axes=1)", "reduced_across_pieces", &["h", "y"]),
        ("y", "h = x * w; y = cumsum(h)", "routine", &["h", "y"]),
        ("y, z", "y = x + 1; z = v * 2", "nothing_shared", &["y", "z"]),
        ("y, z", "y = x + 1; z = x[:9] * 2", "different_shapes", &["x", "y", "z"]),
        ("y, z", "y = sum(x, 0, keepdims=true); z = sum(x, 1, keepdims=true)", "different_axes", &["x", "y", "z"]),
        ("y, z", "y = x @ w; z = w @ x", "two_products", &["y", "z"]),
    ];
    let mut failures = Vec::new();
    for (outputs, body, reason, names) in cases {
        let boundary = &report(&format!("func f({INPUTS}) -> ({outputs}) {{ {body} }}"))["boundaries"][0];
        let text = boundary["text"].as_str().unwrap_or_default();
        if boundary["reason"] != *reason || !names.iter().all(|name| text.contains(&format!("`{name}`"))) {
            failures.push(format!("{body}: {boundary}"));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn a_mean_goes_by_its_own_name() {
    let report = report("func f(x: f32[64, 64]) -> (y) { y = softmax(x - mean(x, axes=0, keepdims=true)) }");
    let text = report["boundaries"][0]["text"].as_str().unwrap();
    assert!(text.contains("mean at line 1"), "{text}");
}

#[test]
fn a_boundary_has_its_ends_and_its_bytes() {
    let graph = parse("func f(x: f32[100]) -> (y) {\n h = x + 1\n y = exp(h) * h\n}").unwrap();
    let report = json(&explain_graph(&graph, &CompileOptions::new().fuse(false), false));
    let field = |name| each(&report["boundaries"], name);
    assert_eq!(json!([field("from"), field("to"), field("bytes")]), json!([[0, 1], [[1, 2], [2]], [400, 400]]));
    let texts = ["`h` is stored because fusion is off.", "The exp at line 3 is stored because fusion is off."];
    assert_eq!(field("text"), json!(texts));
}

#[test]
fn a_long_chain_is_cut_by_the_cap() {
    let report = report(&format!("func f(x: f32[100]) -> (x) {{ {} }}", "x = x * x + 1; ".repeat(150)));
    assert_eq!(each(&report["boundaries"], "reason"), json!(["kernel_full"]));
}
