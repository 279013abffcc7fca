//! Times what a call costs beyond its kernel, on each way in. The kernel adds two vectors of eight f32.

use std::hint::black_box;
use std::time::Duration;

use criterion::Criterion;
use fuselift::ir::{Dim, Literal};
use fuselift::{Argument, Buffer, Builder, Client, DType, DeviceOptions, Graph, Result, Threads, View, ViewMut};

const LENGTH: usize = 8;

fn main() -> Result<()> {
    let criterion = Criterion::default()
        .sample_size(30)
        .warm_up_time(Duration::from_millis(100))
        .measurement_time(Duration::from_millis(400))
        .nresamples(5000);
    let mut criterion = criterion.configure_from_args();
    calls(&mut criterion, "static", LENGTH.into())?;
    calls(&mut criterion, "symbolic", "n".into())?;
    executions(&mut criterion)?;
    cached_compiles(&mut criterion)?;
    criterion.final_summary();
    Ok(())
}

fn calls(criterion: &mut Criterion, name: &str, length: Dim) -> Result<()> {
    let executable = Client::new().compile(&sum(length)?)?.executable()?;
    let (elements, mut result) = ([1.0_f32; LENGTH], [0.0_f32; LENGTH]);
    let view = || View::new(black_box(&elements), black_box(&[LENGTH])).unwrap();
    let mut group = criterion.benchmark_group(name);
    group.bench_function("call_into, making the views", |bencher| {
        bencher.iter(|| {
            executable.call_into(&[view(), view()], &mut [ViewMut::new(&mut result, &[LENGTH]).unwrap()]).unwrap()
        });
    });
    let (inputs, mut outputs) = ([view(), view()], [ViewMut::new(&mut result, &[LENGTH])?]);
    group.bench_function("call_into", |bencher| bencher.iter(|| executable.call_into(&inputs, &mut outputs).unwrap()));
    let arguments = [Argument::Output(0), view().into()];
    group.bench_function("call_in_place", |bencher| {
        bencher.iter(|| executable.call_in_place(&arguments, &mut outputs).unwrap())
    });
    group.bench_function("call", |bencher| bencher.iter(|| executable.call(&inputs).unwrap()));
    Ok(())
}

fn executions(criterion: &mut Criterion) -> Result<()> {
    for (name, threads) in [("inline", Threads::Inline), ("own pool", Threads::Own(1))] {
        let client = Client::builder().device(DeviceOptions::new().threads(threads)).build()?;
        let loaded = client.compile(&sum("n".into())?)?;
        let input = Buffer::copy_from_host(&client.devices()[0], &View::new(&[1.0_f32; LENGTH], &[LENGTH])?)?;
        let mut group = criterion.benchmark_group(name);
        group
            .bench_function("execute_sync", |bencher| bencher.iter(|| loaded.execute_sync(&[&input, &input]).unwrap()));
        group.bench_function("execute and wait", |bencher| {
            bencher.iter(|| loaded.execute(&[&input, &input]).unwrap().event.wait().unwrap());
        });
    }
    Ok(())
}

fn cached_compiles(criterion: &mut Criterion) -> Result<()> {
    let (client, weights) = (Client::new(), Literal::from_slice(&vec![0.5_f32; 1 << 22], &[1 << 22])?);
    let layer_norm = || {
        let builder = Builder::new("gelu_norm");
        let x = builder.input("x", DType::F32, [Dim::from("n"), weights.elements().into()]);
        builder.output("y", x.gelu().layer_norm(&[1], Some(builder.constant(weights.clone())), None, 1e-5));
        builder.finish().unwrap()
    };
    let mut group = criterion.benchmark_group("cached compile");
    for (name, graph) in [("3 nodes", sum("n".into())?), ("gelu and norm, 16 MB of weights", layer_norm())] {
        group.bench_function(name, |bencher| bencher.iter(|| client.compile(&graph).unwrap()));
    }
    group.bench_function("the same, building the graph", |bencher| {
        bencher.iter(|| client.compile(&layer_norm()).unwrap())
    });
    Ok(())
}

fn sum(length: Dim) -> Result<Graph> {
    let builder = Builder::new("sum");
    builder.output("c", builder.input("a", DType::F32, [&length]) + builder.input("b", DType::F32, [&length]));
    builder.finish()
}
