//! Views that a file test cannot describe, and one executable that meets many layouts.

use fuselift::ir::{DType, interpret};
use fuselift::{Executable, View};

use crate::support::agreement::identical;
use crate::support::array::{Edge, Layout};
use crate::support::example::Example;
use crate::support::parse;
use crate::support::target::Target;

/// Runs `check` with the function compiled for each target.
fn on_each_target(text: &str, check: impl Fn(&Executable)) {
    for target in Target::available() {
        eprintln!("on {target}");
        check(&Executable::compile(&parse(text).unwrap(), &target.options().threads(2)).unwrap());
    }
}

#[test]
fn a_zero_stride_after_a_dense_call() {
    on_each_target("func sine(x: f32[n, m]) -> y { y = sin(x) }", |executable| {
        let dense = executable.call(&[View::new(&[1f32; 9], &[3, 3]).unwrap()]).unwrap();
        let repeated = executable.call(&[View::strided(&[1f32], &[3, 3], &[0, 0], 0).unwrap()]).unwrap();
        assert_eq!(repeated[0].bytes(), dense[0].bytes());
        assert!(repeated[0].as_slice::<f32>().unwrap().iter().all(|y| (y - 0.84147096).abs() < 2e-7));
    });
}

#[test]
fn the_mean_of_three_billion_halves() {
    on_each_target("func average(x: f32[n]) -> y { y = mean(x) }", |executable| {
        let mean = executable.call(&[View::strided(&[0.5f32], &[3_000_000_000], &[0], 0).unwrap()]).unwrap();
        assert_eq!(mean[0].as_slice::<f32>().unwrap(), [0.5]);
    });
}

#[test]
fn rows_that_overlap() {
    on_each_target("func windows(x: i32[n, m]) -> y { y = sum(x, axes=[1]) }", |executable| {
        let elements: Vec<i32> = (0..100).collect();
        let sums = executable.call(&[View::strided(&elements, &[81, 20], &[1, 1], 0).unwrap()]).unwrap();
        let expected: Vec<i32> = elements.windows(20).map(|window| window.iter().sum()).collect();
        assert_eq!(sums[0].as_slice::<i32>().unwrap(), expected);
    });
}

#[test]
fn any_byte_but_0_is_true() {
    let text = "func truth(a: bool[n], b: bool[n]) -> (y, z) {\n y = cast(a & b, u8)\n z = sum(cast(a == b, i32))\n }";
    on_each_target(text, |executable| {
        let (a, b) = ([1, 2, 128, 255, 0].repeat(9), [2, 4, 1, 0, 0].repeat(9));
        let inputs = [&a, &b].map(|bytes| View::from_bytes(DType::Bool, bytes, &[45], &[1], 0).unwrap());
        let outputs = executable.call(&inputs).unwrap();
        assert_eq!(outputs[0].bytes(), [1, 1, 1, 0, 0].repeat(9));
        assert_eq!(outputs[1].as_slice::<i32>().unwrap(), [36]);
    });
}

/// A variant that was specialised on one call must not be taken for a call that it does not fit.
#[test]
fn one_executable_for_all_sizes_and_layouts() {
    let text = "func mixed(a: i32[n, m], b: i32[n, m]) -> (y, rows) {\n y = a - b\n rows = sum(y * a, axes=[1])\n }";
    let steps = [[1, 1], [2, 1], [1, 2], [1, -1], [0, 1], [1, 0], [-1, 5]];
    on_each_target(text, |executable| {
        let mut random = fastrand::Rng::with_seed(0);
        let mut example = Example::new(parse(text).unwrap());
        for _ in 0..150 {
            let size = |random: &mut fastrand::Rng| random.choice([0, 1, 2, 3, 4, 5, 16, 37, 130]).unwrap();
            example.sizes = [("n".into(), size(&mut random)), ("m".into(), size(&mut random))].into();
            let name = random.choice(["a", "b", "y"]).unwrap();
            let steps = random.choice(steps).filter(|steps| name != "y" || !steps.contains(&0)).map(Vec::from);
            let order = random.bool().then(|| vec![1, 0]);
            example.layouts = [(name.into(), Layout { order, steps, unaligned: random.bool() })].into();
            let inputs = example.inputs().unwrap();
            let expected = interpret(&example.graph, &inputs).unwrap();
            let outputs = example.call_into(executable, &inputs, &expected, Edge::End).unwrap();
            for (actual, expected) in outputs.iter().zip(&expected) {
                identical(actual, expected).unwrap_or_else(|error| panic!("{error}\n{example}"));
            }
        }
    });
}
