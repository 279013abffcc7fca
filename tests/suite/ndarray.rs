//! ndarray's arrays as inputs and outputs.

use fuselift::{CompileOptions, ErrorKind, Executable, View, parse};
use ndarray::{Array, Array2, ArrayD, IxDyn, arr0, array, s};

fn compile(text: &str) -> Executable {
    Executable::compile(&parse(text).unwrap().functions()[0], &CompileOptions::new()).unwrap()
}

#[test]
fn inputs_at_any_strides() {
    let double = compile("func f(x: i32[n, m]) -> (y) { y = x + x }");
    let table = Array::from_iter(0..20 * 36).into_shape_with_order((20, 36)).unwrap();
    let row = table.row(3);
    let views = [
        table.view(),
        table.t(),
        table.slice(s![..;-1, ..;-1]),
        table.slice(s![1..;3, ..30;-2]),
        table.slice(s![5..5, ..]),
        row.broadcast((4, 36)).unwrap(),
    ];
    for view in views {
        assert_eq!(double.call_to_arrays::<i32>(&[view.try_into().unwrap()]).unwrap(), [(&view * 2).into_dyn()]);
    }
}

#[test]
fn interleaved_outputs_and_an_input_in_one_array() {
    let spread = compile("func f(x: f32[n]) -> (y, z) { y = x + 1; z = x * 10 }");
    let mut table = Array2::from_shape_fn((19, 4), |(row, _)| row as f32);
    let (x, y, z) = table.multi_slice_mut((s![.., 0], s![..;-1, 1], s![.., 3]));
    spread.call_into(&[(&x).try_into().unwrap()], &mut [y.try_into().unwrap(), z.try_into().unwrap()]).unwrap();
    assert_eq!(table, Array2::from_shape_fn((19, 4), |(row, column)| [row, 19 - row, row, 10 * row][column] as f32));
}

#[test]
fn outputs_of_several_dtypes() {
    let summarise = compile("func f(x: f64[n]) -> (total, is_positive) { total = sum(x); is_positive = x > 0 }");
    let x = array![1.5, -2.0, 4.0];
    let inputs = [View::try_from(&x).unwrap()];
    let outputs = summarise.call(&inputs).unwrap();
    assert_eq!(outputs[0].as_array::<f64>().unwrap(), arr0(3.5).into_dyn());
    assert_eq!(outputs[0].as_array::<f64>().unwrap().as_ptr().cast(), outputs[0].bytes().as_ptr());

    let (mut total, mut is_positive) = (arr0(0.0), array![false, true, false]);
    summarise
        .call_into(&inputs, &mut [(&mut total).try_into().unwrap(), (&mut is_positive).try_into().unwrap()])
        .unwrap();
    assert_eq!((total, is_positive), (arr0(3.5), array![true, false, true]));

    let error = summarise.call_to_arrays::<f64>(&inputs).unwrap_err();
    assert_eq!(error.message(), "the output `is_positive` holds bool, not f64");
}

#[test]
fn limits_are_errors() {
    assert_eq!(View::try_from(&ArrayD::<f32>::zeros(IxDyn(&[1; 17]))).unwrap_err().kind(), ErrorKind::OverLimit);
    let one = array![1.0_f32];
    let huge = one.broadcast(1 << 58).unwrap().try_into().unwrap();
    let error = compile("func f(x: f32[n]) -> (y) { y = -x }").call_to_arrays::<f32>(&[huge]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OverLimit);
}
