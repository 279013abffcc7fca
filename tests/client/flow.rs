//! Calls of functions whose sizes or launches depend on data.

use std::mem::MaybeUninit;

use fuselift::ErrorKind::{InvalidInput, OverLimit, Unsupported};
use fuselift::{Argument, Client, CompileOptions, Executable, View, ViewMut};

use crate::support::{assert_fails, download, graph, upload};

const POSITIVE: &str = "func positive(x: f32[n]) -> (y) { y = gather(x, flat_nonzero(x > 0)) }";

fn compile(text: &str) -> Executable {
    Executable::compile(&graph(text), &CompileOptions::new()).unwrap()
}

#[test]
fn a_shape_that_depends_on_data_is_checked_afterwards() {
    let (positive, inputs) = (compile(POSITIVE), [View::new(&[1.0_f32, -2.0, 3.0], &[3]).unwrap()]);
    let mut wrong = [9.0_f32; 3];
    let outcome = positive.call_into(&inputs, &mut [ViewMut::new(&mut wrong, &[3]).unwrap()]);
    assert_fails(outcome, InvalidInput, "which is f32[2] in this call");
    assert_eq!(wrong, [9.0; 3]);
    assert_fails(positive.output_shapes(&inputs), Unsupported, "`y` is known only after the call");
    assert_fails(positive.workspace_bytes(&inputs, &[]), Unsupported, "depend on data");
    assert_fails(positive.call_with_workspace(&inputs, &mut [], &mut [MaybeUninit::new(0)]), Unsupported, "workspace");
    positive.prepare(&inputs).unwrap();
}

#[test]
fn asynchronous_calls_chain_on_shapes_that_are_not_known_yet() {
    let client = Client::new();
    let positive = client.compile(&graph(POSITIVE)).unwrap();
    let first = positive.execute(&[&upload(&client.devices()[0], &[1.0_f32, -2.0, 3.0])]).unwrap();
    assert_eq!(download(&positive.execute(&[&first.outputs[0]]).unwrap().outputs[0]), [1.0, 3.0]);
}

#[test]
fn an_output_may_overwrite_an_input() {
    let cases = [
        ("y = for i < n with v = x { yield v + x[::-1] }", [10, 8, 6]),
        ("y = if n > 1 { yield x[::-1] } else { yield x }", [3, 2, 1]),
        ("y = scatter(x, x - 2, x[::-1])", [2, 1, 3]),
        ("y = scatter(x, i32([0]), i32([7]))", [7, 2, 3]),
        ("y = cumsum(x, reverse=true)", [6, 5, 3]),
    ];
    for (body, expected) in cases {
        let (function, mut x) = (compile(&format!("func f(x: i32[n]) -> (y) {{ {body} }}")), [1, 2, 3]);
        function.call_in_place(&[Argument::Output(0)], &mut [ViewMut::new(&mut x, &[3]).unwrap()]).unwrap();
        assert_eq!(x, expected, "{body}");
    }
}

#[test]
fn a_loop_without_end_stops_at_the_memory_budget() {
    let client = Client::builder().memory_budget(1 << 20).build().unwrap();
    let endless = graph("func f(x: f32[n]) -> (y) { y = for i { yield x while n } }");
    let endless = client.compile(&endless).unwrap().executable().unwrap();
    assert_fails(endless.call(&[View::new(&[0.0_f32; 100], &[100]).unwrap()]), OverLimit, "budget");
    assert_eq!(endless.call(&[View::new(&[0.0_f32; 0], &[0]).unwrap()]).unwrap()[0].shape(), [1, 0]);
}

#[test]
fn subgraphs_compile_200_deep() {
    let opened: String = (0..100).map(|at| format!("y = if n {{\ny = for t{at} < 1 with v = x {{\n")).collect();
    let closed = "yield y }\nyield y } else { yield x }\n".repeat(100);
    let nested = compile(&format!("func f(x: i32[n]) -> (y) {{\n{opened}y = -x\n{closed}}}"));
    assert_eq!(nested.call(&[View::new(&[4], &[1]).unwrap()]).unwrap()[0].as_slice::<i32>().unwrap(), [-4]);
}
