//! Opaque nodes and their callbacks.

use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use fastrand::Rng;
use fuselift::ErrorKind::InvalidInput;
use fuselift::ir::{Dim, Literal, Op, TensorType, Value, interpret};
use fuselift::{
    Backend, Builder, Callback, CompileOptions, DType, ErrorKind, Executable, Graph, Stage, Tensor, Threads, View,
    ViewMut, shape,
};

use crate::support::*;

/// The running sum of all i32 operands, which are alike; and their sum, backwards.
fn scan() -> Callback {
    Callback::new("scan", |operands, results| {
        let [running, backwards] = results else { return Err("it has two results".into()) };
        let (running, backwards) = (running.as_mut_slice::<i32>()?, backwards.as_mut_slice::<i32>()?);
        for operand in operands {
            let mut total = 0_i32;
            for ((element, running), backwards) in
                operand.as_slice()?.iter().zip(&mut *running).zip(backwards.iter_mut().rev())
            {
                total = total.wrapping_add(*element);
                (*running, *backwards) = (running.wrapping_add(total), backwards.wrapping_add(*element));
            }
        }
        Ok(())
    })
}

fn compile(graph: &Graph) -> Executable {
    Executable::compile(graph, &CompileOptions::new()).unwrap()
}

fn literals(tensors: Vec<Tensor>) -> Vec<Literal> {
    tensors.iter().map(|tensor| tensor.to_literal().unwrap()).collect()
}

fn random_graph(random: &mut Rng, callback: &Callback) -> Graph {
    let builder = Builder::new("random");
    let mut values =
        vec![builder.input("a", DType::I32, shape!["n", "n"]), builder.input("b", DType::I32, shape!["n", "n"])];
    for _ in 0..random.usize(2..14) {
        let [x, y] = [0; 2].map(|_| values[random.usize(..values.len())]);
        match random.u8(..9) {
            0 => values.push(x + y),
            1 => values.push(x * y + 3),
            2 => values.push(x.transpose(&[1, 0])),
            3 => values.push(y - x.sum(&[random.i64(0..2)], true)),
            4 => values.push(x.sum(&[1], true).broadcast_to(x.shape())),
            5 => values.push(builder.scalar(DType::I32, 7).broadcast_to(x.shape())),
            _ => values.extend(builder.opaque(callback, &[x, y][..random.usize(..3)], &[x.ty(), x.ty()])),
        }
    }
    for output in 0..random.usize(1..5) {
        builder
            .output(&format!("y{output}"), values[values.len() - 1 - random.usize(..values.len().min(1 + 4 * output))]);
    }
    builder.finish().unwrap()
}

#[test]
fn random_graphs_with_callbacks_agree_with_the_interpreter() {
    let callback = scan();
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        let (graph, n) = (random_graph(random, &callback), random.usize(..12));
        let bytes: Vec<u8> = (0..n * n * 4 + 1).map(|_| random.u8(..)).collect();
        let row = n as isize;
        let inputs = [(1, [row, 1]), (0, [1, row])]
            .map(|(skipped, strides)| View::from_bytes(DType::I32, &bytes[skipped..], &[n, n], &strides, 0).unwrap());
        let expected = interpret(&graph, &inputs.each_ref().map(|input| input.to_literal().unwrap())).unwrap();
        let executable = Executable::compile(&graph, &CompileOptions::new().fuse(seed % 4 > 0)).unwrap();
        assert!(literals(executable.call(&inputs).unwrap()) == expected, "seed {seed}:\n{graph}");

        let mut transposed = vec![vec![0_i32; n * n]; expected.len()];
        let outputs = transposed.iter_mut().map(|output| ViewMut::strided(output, &[n, n], &[1, row], 0).unwrap());
        executable.call_into(&inputs, &mut outputs.collect::<Vec<_>>()).unwrap();
        let results =
            transposed.iter().map(|output| View::strided(output, &[n, n], &[1, row], 0).unwrap().to_literal().unwrap());
        assert!(results.eq(expected), "seed {seed}, into given outputs:\n{graph}");
    }
}

#[test]
fn fusing_around_callbacks_makes_no_cycle() {
    let (builder, scan) = (Builder::new("crossed"), scan());
    let [a, b] = ["x", "y"].map(|name| builder.input(name, DType::I32, [3]) + 1);
    let running = |x: Value| builder.opaque(&scan, &[x], &[x.ty(), x.ty()])[0];
    builder.output("c", running(a) + b);
    builder.output("d", running(b) + a);
    let executable = compile(&builder.finish().unwrap());
    let outputs =
        executable.call(&[View::new(&[0, 1, 2], &[3]).unwrap(), View::new(&[9, 19, 29], &[3]).unwrap()]).unwrap();
    assert_eq!([0, 1].map(|output| outputs[output].as_slice::<i32>().unwrap()), [[11, 23, 36], [11, 32, 63]]);

    let text = |stage| executable.dump(stage, &[]).unwrap();
    assert_eq!(text(Stage::Graph).matches("results=[i32[3], i32[3]])").count(), 2);
    assert_eq!(text(Stage::Fused).matches("it is an operand of a callback").count(), 2);
    assert_eq!(text(Stage::Plan).matches("call \"scan\"").count(), 2);
    assert_eq!(text(Stage::Plan).matches("launch kernel").count(), executable.kernel_count());
}

#[test]
fn a_callback_is_neither_folded_nor_merged_and_runs_only_if_needed() {
    let calls = Arc::new(AtomicI32::new(0));
    let counter = calls.clone();
    let next = Callback::new("next", move |_, results| {
        results[0].as_mut_slice()?[0] = counter.fetch_add(1, Relaxed) + 1;
        Ok(())
    });
    let builder = Builder::new("twice");
    let constant = builder.constant(Literal::from_slice(&[1, 2], &[2]).unwrap());
    let [first, second, _] = [0; 3].map(|_| builder.opaque(&next, &[constant], &[TensorType::new(DType::I32, [1])])[0]);
    builder.output("y", first + second + first * second);
    let executable = compile(&builder.finish().unwrap());
    assert_eq!(calls.load(Relaxed), 0);
    let results = [0; 2].map(|_| executable.call(&[]).unwrap()[0].as_slice::<i32>().unwrap()[0]);
    assert_eq!((results, calls.load(Relaxed)), ([1 + 2 + 2, 3 + 4 + 12], 4));
}

#[test]
fn results_have_their_declared_types_and_start_at_zero() {
    let check = Callback::new("check", |operands, results| {
        assert_eq!(operands[0].as_slice::<bool>()?, [false, true, true]);
        assert_eq!((results[0].dtype(), results[0].shape(), results[1].shape()), (DType::F64, &[2, 4][..], &[0][..]));
        assert!(results[0].as_mut_slice::<f64>()? == [0.0; 8] && results[1].as_mut_slice::<u16>()?.is_empty());
        results[0].as_mut_slice()?.fill(0.5_f64);
        Ok(())
    });
    let builder = Builder::new("typed");
    let (truths, n) = (builder.input("truths", DType::Bool, shape!["n"]), Dim::from("n"));
    let types = [TensorType::new(DType::F64, [&n - 1, &n + 1]), TensorType::new(DType::U16, [0])];
    builder.output("y", builder.opaque(&check, &[truths], &types)[0]);
    let graph = builder.finish().unwrap();
    for backend in [Backend::Auto, Backend::Auto, Backend::Interpreter] {
        let executable = Executable::compile(&graph, &CompileOptions::new().backend(backend)).unwrap();
        let call = |bytes: &[u8]| executable.call(&[View::from_bytes(DType::Bool, bytes, &[bytes.len()], &[1], 0)?]);
        assert_eq!(call(&[0, 1, 9]).unwrap()[0].as_slice::<f64>().unwrap(), [0.5; 8]);
        assert_fails(call(&[]), InvalidInput, "must not be negative");
    }
}

#[test]
fn an_error_or_a_panic_in_a_callback_leaves_everything_usable() {
    let moody = through(&Callback::new("moody", |operands, results| match operands[0].shape()[0] {
        1 => Err("no".into()),
        2 => panic!("never {}", 2),
        3 => Ok(operands[0].as_slice::<i8>().map(drop)?),
        _ => Ok(results[0].as_mut_slice().map(|result| result.fill(7.0_f32))?),
    }));
    for (threads, backend) in all_kinds_of_threads()
        .map(|threads| (threads, Backend::Auto))
        .into_iter()
        .chain([(Threads::Inline, Backend::Interpreter)])
    {
        let (client, device) = client_on(threads);
        let loaded = client.compile_with(&moody).options(&CompileOptions::new().backend(backend)).finish().unwrap();
        let now = |length| loaded.execute_sync(&[&upload(&device, &counting(length))])?[0].to_tensor();
        let later = |length| loaded.execute(&[&upload(&device, &counting(length))])?.outputs[0].to_tensor();
        for call in [&now as &dyn Fn(usize) -> _, &later] {
            assert_fails(call(1), ErrorKind::Callback, "the callback `moody` failed: no");
            assert_fails(call(1), ErrorKind::Callback, "support.rs:");
            assert_fails(call(2), ErrorKind::Callback, "the callback `moody` panicked: never 2");
            assert_fails(call(3), InvalidInput, "the tensor holds f32, not i8");
            assert_eq!(call(4).unwrap().as_slice::<f32>().unwrap(), [7.0; 4]);
        }
    }
}

#[test]
fn a_callback_may_compile_and_call_on_its_own_device() {
    for threads in all_kinds_of_threads() {
        let (client, device) = client_on(threads);
        let (inner, own) = (client.clone(), device.clone());
        let loaded = client.compile(&through(&Callback::new("nested", move |operands, results| {
            let increment = inner.compile(&graph(INCREMENT))?;
            let once = increment.execute(&[&fuselift::Buffer::copy_from_host(&own, &operands[0].into())?])?;
            Ok(increment.executable()?.call_into(&[once.outputs[0].read()?.view()], &mut [(&mut results[0]).into()])?)
        })));
        let loaded = loaded.unwrap();
        let started = loaded.execute(&[&upload(&device, &counting(LARGE))]).unwrap();
        assert!(download(&started.outputs[0]) == counting(LARGE + 2)[2..]);
        // The client's cache holds the callback, which holds the client.
        loaded.delete();
    }
}

#[test]
fn wrong_uses_of_an_opaque_node_are_refused() {
    let refusal = |misuse: &dyn for<'b> Fn(&'b Builder, Value<'b>, Value<'b>) -> Value<'b>| {
        let builder = Builder::new("wrong");
        let x = builder.input("x", DType::I32, shape!["n"]);
        let call = builder.opaque(&scan(), &[x], &[x.ty()])[0].definition().unwrap().2[0];
        builder.output("y", misuse(&builder, x, call));
        builder.finish()
    };
    assert_fails(refusal(&|_, _, call| call), InvalidInput, "is an opaque node");
    assert_fails(refusal(&|_, _, call| call.cast(DType::Bool)), InvalidInput, "an opaque node is no tensor");
    assert_fails(
        refusal(&|builder, _, call| builder.apply(Op::Result(1), &[call])),
        InvalidInput,
        "there is no result 1",
    );
    assert_fails(refusal(&|builder, x, _| builder.apply(Op::Result(0), &[x])), InvalidInput, "needs one opaque node");
    let unbound = [TensorType::new(DType::I32, ["k"])];
    assert_fails(
        refusal(&|builder, x, _| builder.opaque(&scan(), &[x], &unbound)[0]),
        InvalidInput,
        "no input gives the size `k`",
    );
}
