//! Sizes that come from the caller, and many symbolic axes, make long expressions. Compiled code must still get them right.
#![cfg(feature = "compiler")]

use fuselift::ir::{Literal, Slice, interpret};
use fuselift::{Builder, CompileOptions, DType, Executable, Graph, View};

#[test]
fn six_symbolic_axes_may_stay_apart() {
    let builder = Builder::new("reverse_axes");
    let x = builder.input("x", DType::F32, ["a", "b", "c", "d", "e", "f"]);
    builder.output("y", x.transpose(&[5, 4, 3, 2, 1, 0]));
    check(&builder.finish().unwrap(), &[counting(&[5, 6, 5, 6, 5, 6])]);
}

#[test]
fn a_slice_may_take_all_its_bounds_and_steps_from_an_input() {
    let builder = Builder::new("cut");
    let x = builder.input("x", DType::F32, [20, 10, 5]);
    let bounds = builder.input("bounds", DType::I64, [3, 3]).host_values();
    builder.output("y", x.slice(bounds.chunks(3).map(|axis| Slice::from(&axis[0]..&axis[1]).step_by(&axis[2]))));
    let graph = builder.finish().unwrap();
    for bounds in [[0i64, 3, 1, 0, 10, 1, 0, 5, 1], [-1, -99, -3, 2, -1, 2, 4, 0, -1], [5, 2, 1, 0, 99, 1, 0, 5, 1]] {
        check(&graph, &[counting(&[20, 10, 5]), Literal::from_slice(&bounds, &[3, 3]).unwrap()]);
    }
}

fn counting(shape: &[usize]) -> Literal {
    Literal::from_slice(&Vec::from_iter((0..shape.iter().product()).map(|at: usize| at as f32)), shape).unwrap()
}

#[track_caller]
fn check(graph: &Graph, inputs: &[Literal]) {
    let executable = Executable::compile(graph, &CompileOptions::new()).unwrap();
    let outputs = executable.call(&Vec::from_iter(inputs.iter().map(View::from))).unwrap();
    let expected = &interpret(graph, inputs).unwrap()[0];
    assert_eq!(outputs[0].shape(), expected.shape());
    assert!(outputs[0].bytes() == expected.bytes(), "the elements differ from the interpreter's");
}
