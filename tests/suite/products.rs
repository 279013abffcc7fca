//! Products that are too large for the interpreter, and what whole models need of them.

use fuselift::ir::{ConvOptions, Dim, Literal, interpret};
use fuselift::{Builder, DType, Executable, KernelCache, View, shape};

use crate::support::agreement::identical;
use crate::support::data::{Data, Kind};
use crate::support::numbers;
use crate::support::target::Target;

fn small(dtype: DType, shape: &[usize], seed: u64) -> Literal {
    Data::Made(Kind::Small, seed).literal(dtype, shape).unwrap()
}

fn call(executable: &Executable, inputs: &[Literal]) -> Literal {
    let views: Vec<View> = inputs.iter().map(View::from).collect();
    executable.call(&views).unwrap()[0].to_literal().unwrap()
}

#[test]
fn packed_weights_in_several_blocks_each_way() {
    let cases = [(DType::F32, DType::F32, false), (DType::F32, DType::F16, true), (DType::F64, DType::F64, true)];
    let (depth, columns) = (531, 150);
    for (dtype, stored, is_transposed) in cases {
        let weights = small(stored, &if is_transposed { [columns, depth] } else { [depth, columns] }, 1);
        let builder = Builder::new("dense");
        let w = builder.constant(weights.clone()).cast(dtype);
        let x = builder.input("x", dtype, shape!["rows", depth]);
        builder.output("y", x.matmul(if is_transposed { w.transpose(&[1, 0]) } else { w }));
        let (graph, weights) = (builder.finish().unwrap(), Vec::from_iter(numbers::floats(&weights)));
        let compile = |target: &Target| Executable::compile(&graph, &target.options().threads(3)).unwrap();
        let executables: Vec<Executable> = Target::available().iter().map(compile).collect();

        for rows in [1, 2, 3, 7, 12, 155] {
            let x = small(dtype, &[rows, depth], 2);
            let elements = Vec::from_iter(numbers::floats(&x));
            let weight = |k: usize, column: usize| {
                weights[if is_transposed { column * depth + k } else { k * columns + column }]
            };
            let sum =
                |at: usize| (0..depth).map(|k| elements[at / columns * depth + k] * weight(k, at % columns)).sum();
            let sums = (0..rows * columns).map(|at| numbers::round(dtype, sum(at)));
            let expected = numbers::from_bits(dtype, &[rows, columns], sums).unwrap();
            for (executable, target) in executables.iter().zip(Target::available()) {
                let found = call(executable, std::slice::from_ref(&x));
                identical(&found, &expected).unwrap_or_else(|error| panic!("{target}, {stored}, {rows} rows: {error}"));
            }
        }
    }
}

#[test]
fn a_residual_block_needs_no_kernel_to_transpose_or_activate() {
    let builder = Builder::new("block");
    let weights = |shape: &[usize], seed| builder.constant(small(DType::F32, shape, seed));
    let (plain, padded) = (ConvOptions::new(), ConvOptions::new().padding([(1, 1); 2]));
    let x = builder.input("x", DType::F32, shape![2, 5, "height", "width"]);
    let wide = (x.conv(weights(&[20, 5, 1, 1], 1), &plain) + weights(&[20, 1, 1], 2)).relu();
    let each = wide.conv(weights(&[20, 1, 3, 3], 3), &padded.clone().groups(20)).relu();
    builder.output("y", (each.conv(weights(&[20, 20, 1, 1], 4), &plain) + wide).relu());
    let graph = builder.finish().unwrap();

    let inputs = [small(DType::F32, &[2, 5, 7, 9], 5)];
    let expected = interpret(&graph, &inputs).unwrap().remove(0);
    for target in Target::available() {
        let executable = Executable::compile(&graph, &target.options()).unwrap();
        // Three convolutions, and the padding.
        assert_eq!(executable.kernel_count(), 4);
        identical(&call(&executable, &inputs), &expected).unwrap_or_else(|error| panic!("{target}: {error}"));
    }
}

#[test]
fn packed_weights_may_be_scaled_by_a_part_of_themselves() {
    let builder = Builder::new("scaled");
    let weights = builder.constant(small(DType::F32, &[40, 30], 1));
    let scaled = weights * weights.slice_axis(1, 0..1);
    builder.output("y", builder.input("x", DType::F32, [3, 30]).matmul(scaled.transpose(&[1, 0])));
    let (graph, inputs) = (builder.finish().unwrap(), [small(DType::F32, &[3, 30], 2)]);
    let executable = Executable::compile(&graph, &Target::available()[0].options()).unwrap();
    identical(&call(&executable, &inputs), &interpret(&graph, &inputs).unwrap()[0]).unwrap();
}

#[test]
fn batches_that_do_not_broadcast_are_shown_by_their_sizes() {
    let graph = crate::support::parse("func f(x: f32[a, 2, 3], y: f32[b, 3, 4]) -> (z) { z = x @ y }").unwrap();
    let executable = Executable::compile(&graph, &Target::available()[0].options()).unwrap();
    let inputs = [small(DType::F32, &[2, 2, 3], 1), small(DType::F32, &[3, 3, 4], 2)];
    let error = executable.call(&inputs.each_ref().map(View::from)).unwrap_err().to_string();
    assert!(error.ends_with("but in this call a = 2, b = 3"), "{error}");
}

#[test]
fn a_growing_past_compiles_nothing_once_it_is_a_vector_long() {
    let (heads, width) = (12, 64);
    let builder = Builder::new("step");
    let token = builder.input("token", DType::F32, shape!["batch", heads, "tokens", width]);
    let past = builder.input("past", DType::F32, shape!["batch", heads, "length", width]);
    let query = token.matmul(builder.constant(small(DType::F32, &[width, width], 1)));
    let present = builder.concat(&[past, token], 2);
    let scores = query.matmul(present.transpose(&[0, 1, 3, 2])) / builder.size(Dim::from(width)).cast(DType::F32);
    builder.output("y", scores.softmax(&[-1]).matmul(present));
    builder.output("present", present);
    let (graph, cache) = (builder.finish().unwrap(), KernelCache::new());
    let options = Target::available().last().unwrap().options().cache(cache.clone());
    let executable = Executable::compile(&graph, &options).unwrap();

    let zeros = vec![0.0_f32; heads * 500 * width];
    let compiles_after = |length: usize| {
        let view = |length: usize| View::new(&zeros[..heads * length * width], &[1, heads, length, width]).unwrap();
        executable.prepare(&[view(1), view(length)]).unwrap();
        cache.statistics().compiles
    };
    let early = (0..=16).map(compiles_after).max();
    // From 512 on, the narrowest vectors add a row in blocks, which is another variant.
    assert_eq!((17..500).map(compiles_after).max(), early);
}
