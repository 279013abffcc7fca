//! Times functions from a module beside the same ones compiled on demand, on one thread, in turns.
//!
//! `cargo bench --bench modules` takes the workloads, and some functions with symbolic sizes.
//! `cargo bench --bench modules -- MODEL.onnx batch=1,length=128 batch=4,length=20` takes a model at those sizes.

#[path = "support/workload.rs"]
mod workload;

use std::time::{Duration, Instant};

use fuselift::ir::{Input, Symbol};
use fuselift::{
    Client, CompileOptions, DType, DeviceOptions, Executable, ExportOptions, FeatureSet, Graph, Module, Tensor,
    Threads, onnx, parse,
};

use workload::Workload;

const SYMBOLIC: &str = "
    func softmax_rows(x: f32[m, n]) -> (y) { y = softmax(x, [1]) }
    func bias_tanh(x: f32[m, n], bias: f32[n]) -> (y) { y = tanh(x + bias) }
    func column_sums(x: f32[m, n]) -> (y) { y = sum(x, [0]) }
    func gram(x: f32[m, n]) -> (y) { y = x @ transpose(x) }";
const SYMBOLIC_SIZES: [&str; 5] = ["m=1,n=768", "m=7,n=50", "m=200,n=3", "m=300,n=20", "m=256,n=3000"];

const TURNS: usize = 31;
const LEAST_TURN: Duration = Duration::from_millis(1);

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    println!("{:48}{:>12}{:>12}{:>8}", "microseconds", "on demand", "module", "ratio");
    let mut ratios = Vec::new();
    match &arguments[..] {
        [model, sizes @ ..] if model.ends_with(".onnx") => ratios = at_sizes(&onnx::load(model).unwrap(), sizes),
        [] => {
            for (name, path) in workload::files() {
                let workload = Workload::load(&path);
                ratios.push(compare(&name, &both(&workload.graph), &workload.views()));
            }
            ratios
                .extend(parse(SYMBOLIC).unwrap().functions().iter().flat_map(|graph| at_sizes(graph, &SYMBOLIC_SIZES)));
        }
        // A filter for the other benchmarks.
        _ => return,
    }
    let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
    println!("{:72}{mean:8.3}", "geometric mean");
}

/// The module is a file, as it would be in use, and is told nothing of the sizes to come.
fn both(graph: &Graph) -> [Executable; 2] {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("bench.flm");
    Module::save(std::slice::from_ref(graph), &ExportOptions::new().target(FeatureSet::host()), &path).unwrap();
    // SAFETY: fuselift has just written it.
    let loaded = unsafe { Module::load(&path) }.unwrap().functions()[0].clone();
    let client = Client::builder().device(DeviceOptions::new().threads(Threads::Inline)).build().unwrap();
    let on_demand = Executable::compile(graph, &CompileOptions::new()).unwrap();
    [on_demand, loaded].map(|executable| client.load(&executable).unwrap().executable().unwrap())
}

fn at_sizes(graph: &Graph, all_sizes: &[impl AsRef<str>]) -> Vec<f64> {
    let (executables, signature) = (both(graph), graph.signature());
    let ratio = |sizes: &str| {
        let inputs: Vec<Tensor> = signature.inputs.iter().map(|input| ones(input, sizes)).collect();
        compare(&format!("{} {sizes}", signature.name), &executables, &Vec::from_iter(inputs.iter().map(Tensor::view)))
    };
    all_sizes.iter().map(|sizes| ratio(sizes.as_ref())).collect()
}

/// 1 is a token, and a mask that hides nothing.
fn ones(input: &Input, sizes: &str) -> Tensor {
    let size_of =
        |symbol: &Symbol| sizes.split(',').find_map(|size| size.strip_prefix(&format!("{symbol}="))?.parse().ok());
    let shape = input.ty.shape.iter().map(|dim| dim.evaluate(&size_of).unwrap_or_else(|| panic!("{dim} has no size")));
    let mut tensor = Tensor::zeros(input.ty.dtype, &Vec::from_iter(shape.map(|size| size as usize))).unwrap();
    match input.ty.dtype {
        DType::F32 => tensor.as_mut_slice().unwrap().fill(1.0_f32),
        DType::I64 => tensor.as_mut_slice().unwrap().fill(1_i64),
        _ => {}
    }
    tensor
}

/// Prints the time of a call in each one's fastest turn, and returns their ratio.
fn compare(name: &str, executables: &[Executable; 2], inputs: &[fuselift::View]) -> f64 {
    let mut outputs = executables[0].call(inputs).unwrap();
    let from_module = executables[1].call(inputs).unwrap();
    let is_same = outputs.iter().zip(&from_module).all(|(a, b)| a.bytes() == b.bytes());
    let mut outputs: Vec<_> = outputs.iter_mut().map(Tensor::view_mut).collect();
    let mut turn = |executable: &Executable| {
        executable.call_into(inputs, &mut outputs).unwrap();
        let (start, mut calls) = (Instant::now(), 0);
        while start.elapsed() < LEAST_TURN {
            executable.call_into(inputs, &mut outputs).unwrap();
            calls += 1;
        }
        start.elapsed().as_secs_f64() * 1e6 / f64::from(calls)
    };
    let turns: Vec<[f64; 2]> = (0..TURNS).map(|_| executables.each_ref().map(&mut turn)).collect();
    let [on_demand, module] = [0, 1].map(|side| turns.iter().map(|turn| turn[side]).fold(f64::INFINITY, f64::min));
    let note = if is_same { "" } else { "  (other bits)" };
    println!("{name:48}{on_demand:12.2}{module:12.2}{:8.3}{note}", module / on_demand);
    module / on_demand
}
