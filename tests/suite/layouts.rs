//! Views that a file test cannot describe, and one executable that meets many layouts.

use fuselift::ir::{DType, interpret};
use fuselift::{Executable, View, ViewMut};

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
#[cfg(unix)]
fn rows_more_than_4_gigabytes_apart() {
    const APART: usize = (1 << 32) + 40;
    let mut memory = crate::support::guarded::Guarded::with_at_least(APART + 40);
    memory[..40].fill(1);
    memory[APART..APART + 40].fill(2);
    let text = "func far(x: u8[n, m]) -> (y, z) {\n y = transpose(x)\n z = sum(x, axes=[0])\n }";
    on_each_target(text, |executable| {
        let outputs =
            executable.call(&[View::strided(&memory, &[2, 40], &[-(APART as isize), 1], APART).unwrap()]).unwrap();
        assert_eq!(outputs[0].bytes(), [2, 1].repeat(40));
        assert_eq!(outputs[1].bytes(), [3; 40]);
    });
}

/// Such an output may be stored past the cache, which only aligned vectors can be.
#[test]
fn outputs_larger_than_any_cache() {
    let (rows, period) = (10_001, 1021);
    let [input, expected] =
        [0, 7].map(|first| (first..first + period as i32).flat_map(i32::to_ne_bytes).collect::<Vec<u8>>().repeat(rows));
    let shape = [rows * period];
    on_each_target("func shifted(x: i32[n]) -> y { y = x + 7 }", |executable| {
        let inputs = [View::from_bytes(DType::I32, &input, &shape, &[1], 0).unwrap()];
        assert!(executable.call(&inputs).unwrap()[0].bytes() == expected);
        let mut memory = vec![0; expected.len() + 1];
        let unaligned = ViewMut::from_bytes(DType::I32, &mut memory[1..], &shape, &[1], 0).unwrap();
        executable.call_into(&inputs, &mut [unaligned]).unwrap();
        assert!(memory[1..] == expected);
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
