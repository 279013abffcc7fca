//! Graphs that a recursive or a quadratic pass would not survive.

use fuselift::ir::{Builder, DType, Dim, Graph, Literal, Value};
use fuselift::{CompileOptions, Executable, View};

use crate::support::agreement::identical;
use crate::support::data::{Data, Kind};
use crate::support::target::Target;

/// Runs `check` for each target on a stack of 2 MB.
fn on_a_small_stack(check: impl Fn(Target) + Send) {
    let each = move || Target::available().iter().copied().for_each(check);
    std::thread::scope(|scope| _ = std::thread::Builder::new().stack_size(2 << 20).spawn_scoped(scope, each).unwrap());
}

fn repeated(times: usize, shape: &[usize], step: impl for<'b> Fn(Value<'b>) -> Value<'b>) -> Graph {
    let builder = Builder::new("repeated");
    let x = builder.input("x", DType::F32, shape.iter().copied());
    builder.output("y", (0..times).fold(x, |x, _| step(x)));
    builder.finish().unwrap()
}

fn call(executable: &Executable, inputs: &[Literal]) -> Literal {
    executable.call(&inputs.iter().map(View::from).collect::<Vec<_>>()).unwrap()[0].to_literal().unwrap()
}

fn counting(shape: &[usize], first: f32) -> Literal {
    Literal::from_slice(&(0..shape.iter().product()).map(|k| first + k as f32).collect::<Vec<_>>(), shape).unwrap()
}

#[test]
fn a_chain_of_100_000_additions() {
    let graph = repeated(100_000, &[19], |x| x + 1);
    on_a_small_stack(|target| {
        let executable = Executable::compile(&graph, &target.options()).unwrap();
        identical(&call(&executable, &[counting(&[19], 0.0)]), &counting(&[19], 100_000.0)).unwrap();
    });
}

#[test]
fn a_chain_of_300_diamonds() {
    let (graph, one_step) = (repeated(300, &[19], |x| x.sin() + x.cos()), repeated(1, &[19], |x| x.sin() + x.cos()));
    on_a_small_stack(|target| {
        let [executable, one_step] =
            [&graph, &one_step].map(|graph| Executable::compile(graph, &target.options()).unwrap());
        let expected = (0..300).fold(counting(&[19], -9.0), |x, _| call(&one_step, &[x]));
        identical(&call(&executable, &[counting(&[19], -9.0)]), &expected).unwrap();
        assert!(executable.kernel_count() <= 150, "{}", executable.kernel_count());
    });
}

/// Inlining these would double the loads, or the size of an index, at each step.
#[test]
fn long_chains_of_indexing() {
    let graphs = [
        repeated(60, &[100], |x| (x.slice([1..]) + x.slice([..-1])) * 0.5),
        repeated(200, &[6, 10], |x| x.transpose(&[1, 0]).reshape([6, 10])),
        repeated(60, &[40], |x| x.builder().concat(&[x.slice([3..]), x.slice([..3])], 0) + 1),
        // The same element is wanted under twice as many conditions at each step.
        repeated(60, &[40], |x| x.builder().concat(&[x.slice([..3]), x.slice([3..])], 0) + 1),
        repeated(60, &[3, 4], |x| x.pad([(1, 0), (0, 1)], 7)),
        repeated(60, &[5, 7], |x| x.reduce_max(&[0], true) - x + x.reduce_min(&[1], true)),
    ];
    on_a_small_stack(|target| {
        for graph in &graphs {
            let inputs = [counting(&graph.signature().inputs[0].ty.static_shape().unwrap(), 0.0)];
            let actual = call(&Executable::compile(graph, &target.options()).unwrap(), &inputs);
            identical(&actual, &fuselift::ir::interpret(graph, &inputs).unwrap()[0]).unwrap();
        }
    });
}

/// Each reduction of a long row is two phases of one launch.
#[test]
fn a_chain_of_long_reductions() {
    let graph = repeated(80, &[1 << 17], |x| x - x.reduce_max(&[0], true));
    on_a_small_stack(|target| {
        let executable = Executable::compile(&graph, &target.options()).unwrap();
        let expected = counting(&[1 << 17], (1 - (1 << 17)) as f32);
        identical(&call(&executable, &[counting(&[1 << 17], 5.0)]), &expected).unwrap();
    });
}

#[test]
fn five_hundred_inputs_summed_and_joined() {
    let inputs: Vec<Literal> =
        (0..500).map(|seed| Data::Made(Kind::Random, seed).literal(DType::F32, &[37]).unwrap()).collect();
    for is_sum in [true, false] {
        let builder = Builder::new("many");
        let parts: Vec<Value> = (0..500).map(|k| builder.input(&format!("x{k}"), DType::F32, [37])).collect();
        builder.output(
            "y",
            if is_sum { parts[1..].iter().fold(parts[0], |sum, &x| sum + x) } else { builder.concat(&parts, 0) },
        );
        let graph = builder.finish().unwrap();
        let expected = fuselift::ir::interpret(&graph, &inputs).unwrap();
        on_a_small_stack(|target| {
            let executable = Executable::compile(&graph, &target.options()).unwrap();
            identical(&call(&executable, &inputs), &expected[0]).unwrap();
            assert!(executable.kernel_count() <= 40, "{}", executable.kernel_count());
        });
    }
}

/// Such a concat is compiled as a tree, in several kernels.
#[test]
fn long_concats() {
    for (count, is_symbolic) in [(515, false), (23, true), (200, true)] {
        let builder = Builder::new("joined");
        let rows = |k: usize| if is_symbolic { Dim::named(&format!("n{k}")) } else { (k % 3).into() };
        let parts =
            Vec::from_iter((0..count).map(|k| builder.input(&format!("x{k}"), DType::F32, [rows(k), 2.into()])));
        let joined = builder.concat(&parts, 0);
        builder.output("y", builder.concat(&[joined.slice([1..]), joined.reduce_max(&[0], true)], 0));
        let (graph, inputs) =
            (builder.finish().unwrap(), Vec::from_iter((0..count).map(|k| counting(&[k % 3, 2], k as f32))));
        let expected = fuselift::ir::interpret(&graph, &inputs).unwrap();
        let executable = Executable::compile(&graph, &CompileOptions::new()).unwrap();
        identical(&call(&executable, &inputs), &expected[0]).unwrap();
    }
}
