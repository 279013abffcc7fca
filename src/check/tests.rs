//! Wrong kernels are caught. The code that runs is that of another function with the same plan.

use fuselift_ir::parse;

use super::*;
use crate::CompileOptions;

const SHAPE: [usize; 2] = [19, 40];

fn compiled(body: &str, options: &CompileOptions) -> Executable {
    let text = format!("func f(x: f32[19, 40], w: f32[19, 40]) -> (y) {{\n{body}\n}}");
    Executable::compile(&parse(&text).unwrap().functions()[0], options).unwrap()
}

fn inputs() -> [Literal; 2] {
    let mut random = fastrand::Rng::with_seed(1);
    [(); 2]
        .map(|()| Literal::from_slice(&[(); SHAPE[0] * SHAPE[1]].map(|()| random.f32() * 4.0 - 2.0), &SHAPE).unwrap())
}

/// The report on the body, whose code has `wrong` in place of `right`.
#[track_caller]
fn with_a_fault(body: &str, right: &str, wrong: &str) -> CheckReport {
    let (inputs, options) = (inputs(), CheckOptions::new());
    let views = inputs.each_ref().map(View::from);
    let [meant, faulty] = [body, &body.replace(right, wrong)].map(|body| compiled(body, &CompileOptions::new()));
    let innocent = meant.check(&views, &options).unwrap();
    assert!(innocent.divergence.is_none() && innocent.unjudged * 100 <= innocent.elements, "{body}\n{innocent}");
    faulty.check_against(&meant.passes().unwrap().root, false, &views, &options).unwrap()
}

#[test]
fn small_faults_are_caught_through_every_kind_of_op() {
    let faults = [
        ("y = x * 3 + w", "3", "3.0000002"),
        ("y = exp(x) * 3", "3", "3.000005"),
        ("y = floor(exp(x) * 100)", "100", "101"),
        ("y = cast(exp(x) * 100, i32) + 2", "+ 2", "+ 3"),
        ("y = sin(tanh(x) * 3)", "3", "3.0001"),
        ("y = softmax(x * 0.5)", "0.5", "0.5001"),
        ("y = layer_norm(x, epsilon=1e-5)", "1e-5", "1e-3"),
        ("y = sum(x[:, :-1], axes=1)", ":-1", "1:"),
        ("y = reduce_max(exp(x), axes=0)", "max", "min"),
        ("y = prod(exp(x * 0.1), axes=1)", "0.1", "0.1001"),
        ("y = gelu(x @ transpose(w) + 2)", "2", "2.001"),
        ("y = softmax(x @ transpose(w) * 0.1) @ w", "0.1", "0.101"),
        ("y = concat([exp(x), w], axis=1)", "exp", "expm1"),
        ("y = cumsum(x, axis=1, reverse=false)", "false", "true"),
        ("y = argsort(x, descending=false)", "false", "true"),
        ("y = cast(exp(cast(x, f16)) * 3, f32)", "* 3", "* 3.02"),
    ];
    for (body, right, wrong) in faults {
        assert!(with_a_fault(body, right, wrong).divergence.is_some(), "{body} passed with {wrong}");
    }
}

#[test]
fn only_the_wrong_kernel_is_blamed() {
    let body = "a = cumsum(x)\nb = select(a > 5, a * 2, a) + w\ny = sum(exp(cumsum(b) * 0.001), axes=1)";
    let report = with_a_fault(body, "* 2", "* 3");
    assert_eq!((report.launches, report.wrong_launches, report.is_ok()), (4, 1, false));
    let Divergence { element, expected, operands, .. } = report.divergence.as_ref().unwrap();
    let [w, a] = [0, 1].map(|at| operands[at].value.to_f64() as f32);
    assert_eq!(element.source.name.as_deref(), Some("b"));
    assert_eq!([element.value.to_f64(), expected.to_f64()], [a * 3.0 + w, a * 2.0 + w].map(f64::from));
    assert!(report.to_string().starts_with("wrong: 1 of 4 launches disagreed"), "{report}");
    assert!(report.to_json().contains(&format!("\"expected\":\"{expected}\"")));
    let kernel = report.reproducer.unwrap().graph.to_string();
    assert!(kernel.contains("(w: f32[19, 40], a: f32[19, 40]) -> (b)"), "{kernel}");
}

#[test]
fn a_fault_is_found_on_its_trip_of_a_loop_and_in_its_arm() {
    let body = "y = for i < 5 with v = x {\nnext = if i == 3 { yield v * 2 } else { yield v + w }\nyield next\n}";
    let report = with_a_fault(body, "* 2", "* 4");
    assert_eq!((report.wrong_launches, report.divergence.unwrap().trips), (1, vec![3]));
}
