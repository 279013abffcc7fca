//! Sizes that come from the caller make long expressions. Compiled code must still get them right.
#![cfg(feature = "compiler")]

use fuselift::ir::{Literal, Slice, interpret};
use fuselift::{Builder, CompileOptions, DType, Executable, View};

#[test]
fn a_slice_may_take_all_its_bounds_and_steps_from_an_input() {
    let builder = Builder::new("cut");
    let x = builder.input("x", DType::F32, [20, 10, 5]);
    let bounds = builder.input("bounds", DType::I64, [3, 3]).host_values();
    builder.output("y", x.slice(bounds.chunks(3).map(|axis| Slice::from(&axis[0]..&axis[1]).step_by(&axis[2]))));
    let graph = builder.finish().unwrap();
    let executable = Executable::compile(&graph, &CompileOptions::new()).unwrap();

    let x = Literal::from_slice(&Vec::from_iter((0..1000u16).map(f32::from)), &[20, 10, 5]).unwrap();
    for bounds in [[0i64, 3, 1, 0, 10, 1, 0, 5, 1], [-1, -99, -3, 2, -1, 2, 4, 0, -1], [5, 2, 1, 0, 99, 1, 0, 5, 1]] {
        let inputs = [x.clone(), Literal::from_slice(&bounds, &[3, 3]).unwrap()];
        let outputs = executable.call(&inputs.each_ref().map(View::from)).unwrap();
        let expected = &interpret(&graph, &inputs).unwrap()[0];
        assert_eq!((outputs[0].shape(), outputs[0].bytes()), (expected.shape(), expected.bytes()), "{bounds:?}");
    }
}
