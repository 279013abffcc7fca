//! The cache of compiled graphs, and that of kernels.

use std::sync::{Arc, Barrier};
use std::thread;

use fuselift::ir::{Literal, Origin, Trip};
use fuselift::{
    Backend, Builder, Callback, Client, CompileOptions, DType, Executable, Graph, KernelCache, Stage, View, shape,
};

use crate::support::*;

/// Compiles and calls a function of `f32[n]`. Returns the result, and whether the executable was
/// new: only a new one asks the kernel cache for its code.
fn run(client: &Client, graph: &Graph, options: &CompileOptions, input: &[f32]) -> (Vec<f32>, bool) {
    let before = client.kernel_cache().statistics();
    let loaded = client.compile_with(graph).options(options).finish().unwrap();
    let result = download(&loaded.execute_sync(&[&upload(&client.devices()[0], input)]).unwrap()[0]);
    (result, client.kernel_cache().statistics() != before)
}

fn adding(constant: Literal) -> Graph {
    let builder = Builder::new("adding");
    builder.output("y", builder.input("x", DType::F32, shape![constant.elements()]) + builder.constant(constant));
    builder.finish().unwrap()
}

#[test]
fn an_equal_graph_is_not_compiled_again() {
    let (client, options) = (Client::new(), CompileOptions::new());
    let run = |text: &str, options: &CompileOptions| run(&client, &graph(text), options, &[1.0]);
    assert_eq!(run(INCREMENT, &options), (vec![2.0], true));
    assert_eq!(run(&format!("\n# elsewhere\n{INCREMENT}"), &options), (vec![2.0], false));
    assert_eq!(run(&INCREMENT.replace('1', "2"), &options), (vec![3.0], true));
    assert_eq!(run(INCREMENT, &CompileOptions::new().fast_math(true)), (vec![2.0], true));

    client.compile(&graph(INCREMENT)).unwrap().delete();
    assert_eq!([0; 2].map(|_| run(INCREMENT, &options).1), [true, false]);
}

#[test]
fn dumps_and_errors_name_the_graph_at_hand() {
    let failing = Callback::new("failing", |_, _| Err("no".into()));
    let build = |name: &str| {
        let builder = Builder::new("f");
        let x = builder.input("x", DType::F32, [2]);
        let at = builder.input("at", DType::I32, [1]);
        let picked = builder.repeat(2, &[x], |_, own| Trip::new([own[0] + x.gather(at, 0).named(name)]))[0];
        builder.set_origin(Origin::Node(name.into()));
        builder.output("y", builder.opaque(&failing, &[picked], &[x.ty()])[0]);
        builder.finish().unwrap()
    };
    for backend in [Backend::Auto, Backend::Interpreter] {
        let (client, options, mut statistics) = (Client::new(), CompileOptions::new().backend(backend), Vec::new());
        for (name, other) in [("first", "second"), ("second", "first"), ("first", "second")] {
            let executable =
                client.compile_with(&build(name)).options(&options).finish().unwrap().executable().unwrap();
            let error = |at: i32| {
                let inputs = [View::new(&[1.0_f32, 2.0], &[2]), View::new(std::slice::from_ref(&at), &[1])];
                executable.call(&inputs.map(Result::unwrap)).unwrap_err().to_string()
            };
            for text in [error(0), error(5), executable.dump(Stage::Kernel, &[]).unwrap()] {
                assert!(text.contains(name) && !text.contains(other), "{text}");
            }
            statistics.push(client.kernel_cache().statistics());
        }
        assert_eq!(statistics[0], statistics[2], "they share one executable's code");
    }
}

#[test]
fn a_change_to_any_element_of_a_constant_takes_effect() {
    let (client, options, zeros) = (Client::new(), CompileOptions::new(), vec![0.0; 5000]);
    for is_new in [true, false] {
        for changed in [0, 1, 2, 313, 2500, 4998, 4999] {
            let mut constant = counting(5000);
            constant[changed] = -1.0;
            let graph = adding(Literal::from_slice(&constant, &[5000]).unwrap());
            assert!(run(&client, &graph, &options, &zeros) == (constant, is_new), "{changed}");
        }
    }
}

#[test]
fn a_constant_in_a_subgraph_and_the_sign_of_a_zero_count_too() {
    let (client, options) = (Client::new(), CompileOptions::new());
    for (changed, value) in [(1, 0.0_f32), (1, -0.0), (2, -0.0)] {
        let mut constant = vec![0.0; 5000];
        constant[changed] = value;
        let builder = Builder::new("branching");
        let x = builder.input("x", DType::F32, shape!["n"]);
        let inner = || vec![builder.constant(Literal::from_slice(&constant, &[5000]).unwrap())];
        builder.output("y", builder.branch("n", inner, || vec![x])[0]);
        let (result, _) = run(&client, &builder.finish().unwrap(), &options, &[0.0]);
        assert!(result.iter().map(|y| y.to_bits()).eq(constant.iter().map(|y| y.to_bits())), "{changed}");
    }
}

#[test]
fn only_the_same_callback_makes_an_equal_graph() {
    let filling = |value: f32| {
        Callback::new("fill", move |_, results| Ok(results[0].as_mut_slice().map(|all| all.fill(value))?))
    };
    let (client, options, ones, twos) = (Client::new(), CompileOptions::new(), filling(1.0), filling(2.0));
    let results = [&ones, &twos, &ones].map(|callback| run(&client, &through(callback), &options, &[0.0]));
    assert_eq!(results, [(vec![1.0], true), (vec![2.0], true), (vec![1.0], false)]);
}

#[test]
fn the_cache_of_graphs_is_bounded() {
    let client = Client::builder().executable_cache_bytes(1 << 20).build().unwrap();
    let storages: Vec<Arc<Vec<u8>>> = (0..60).map(|number| Arc::new(vec![number; 100_000])).collect();
    for storage in &storages {
        client
            .compile(&adding(Literal::from_shared(DType::F32, &[25_000], storage.clone(), 0..100_000).unwrap()))
            .unwrap();
    }
    let is_held = |storage: &&Arc<Vec<u8>>| Arc::strong_count(storage) > 1;
    assert!(storages.iter().filter(is_held).count() <= 10 && is_held(&&storages[59]));

    let (huge, zeros) = (adding(Literal::from_slice(&counting(LARGE), &[LARGE]).unwrap()), vec![0.0; LARGE]);
    assert_eq!([0; 2].map(|_| run(&client, &huge, &CompileOptions::new(), &zeros).1), [true, false]);
}

#[test]
fn sixteen_threads_that_ask_for_one_kernel_compile_it_once() {
    let (cache, barrier) = (KernelCache::new(), Barrier::new(16));
    thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| {
                let executable =
                    Executable::compile(&graph(INCREMENT), &CompileOptions::new().cache(cache.clone())).unwrap();
                barrier.wait();
                let outputs = executable.call(&[View::new(&counting(100), &[100]).unwrap()]).unwrap();
                assert_eq!(outputs[0].as_slice::<f32>().unwrap(), &counting(101)[1..]);
            });
        }
    });
    assert_eq!((cache.statistics().compiles, cache.statistics().hits), (1, 15));
}

/// How many variants the one kernel of `text` gets over these shapes.
fn variants(text: &str, shapes: impl Iterator<Item = Vec<usize>>) -> usize {
    let (cache, elements) = (KernelCache::new(), counting(1 << 18));
    let executable = Executable::compile(&graph(text), &CompileOptions::new().cache(cache.clone())).unwrap();
    for shape in shapes {
        executable.call(&[View::new(&elements[..shape.iter().product()], &shape).unwrap()]).unwrap();
    }
    eprintln!("{} variants of {text}", cache.statistics().compiles);
    cache.statistics().compiles
}

#[test]
fn a_thousand_sizes_compile_a_handful_of_variants() {
    let lengths = || (1..=1000).map(|length| vec![length]);
    assert!(variants(INCREMENT, lengths()) <= 10);
    assert!(variants("func f(x: f32[n]) -> (y) { y = softmax(x, axes=[0]) }", lengths()) <= 12);
    let matrices = || (1..=40).flat_map(|rows| (1..=25).map(move |columns| vec![3 * rows + 2, 20 * columns + rows]));
    assert!(variants("func f(x: f32[m, n]) -> (y) { y = x * x[:1] }", matrices()) <= 10);
    assert!(variants("func f(x: f32[m, n]) -> (y) { y = softmax(x, axes=[1]) }", matrices()) <= 16);
}
