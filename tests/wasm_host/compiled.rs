use std::{fs, io};

use fuselift::ErrorKind::{Cancelled, InvalidInput, OverLimit};
use fuselift::{ExportOptions, GraphExecutor, GraphExecutorOptions, View, WasmModule, WasmOptions, parse};

use crate::{fails, run, set, timed};

const SCALE: &str = "func scale(x: f32[n, 3]) -> (y) { y = x * f32([2, 3, 4]) }\n";
const OUTER: &str = "func outer(a: f32[n], b: f32[m]) -> (y) { y = reshape(a, [n, 1]) * b }\n";
const POSITIVE: &str = "func positive(x: f32[n]) -> (y, is) { is = x > 0\n y = gather(x, flat_nonzero(is)) }\n";

fn compile(text: &str, weights_beside: bool) -> WasmModule {
    let options = WasmOptions::new().weights_beside(weights_beside);
    WasmModule::compile(parse(text).unwrap().functions(), &ExportOptions::new().variants(0), &options).unwrap()
}

fn instantiate(text: &str, options: &GraphExecutorOptions) -> GraphExecutor {
    GraphExecutor::from_bytes(compile(text, false).bytes(), io::empty(), options).unwrap()
}

fn scale(executor: &mut GraphExecutor) -> fuselift::Result<Vec<f32>> {
    executor.set_input("x", &View::new(&[1.0_f32, 2.0, 3.0], &[1, 3])?)?;
    run(executor)
}

#[test]
fn each_function_runs_and_keeps_its_inputs() {
    let mut executor = instantiate(&[SCALE, OUTER, POSITIVE].concat(), &GraphExecutorOptions::new());
    assert_eq!(Vec::from_iter(executor.functions().map(|own| &*own.name)), ["scale", "outer", "positive"]);
    assert_eq!(executor.signature().inputs[0].ty.to_string(), "f32[n, 3]");
    assert_eq!(scale(&mut executor).unwrap(), [2.0, 6.0, 12.0]);

    executor.select("outer").unwrap();
    fails(executor.get_output("y"), InvalidInput, "no outputs");
    set(&mut executor, "b", &[1.0, 10.0]).unwrap();
    for (a, y) in [(&[2.0, 3.0][..], &[2.0, 20.0, 3.0, 30.0][..]), (&[], &[]), (&[5.0], &[5.0, 50.0])] {
        set(&mut executor, "a", a).unwrap();
        assert_eq!(run(&mut executor).unwrap(), y);
        assert_eq!(executor.get_output("y").unwrap().shape(), [a.len(), 2]);
    }

    executor.select("positive").unwrap();
    for (x, y) in [([1.0, -2.0, 3.0], &[1.0, 3.0][..]), ([-1.0; 3], &[])] {
        set(&mut executor, "x", &x).unwrap();
        assert_eq!(run(&mut executor).unwrap(), y);
        assert_eq!(executor.get_output("is").unwrap().as_slice::<bool>().unwrap(), x.map(|x| x > 0.0));
    }
}

#[test]
fn an_input_may_have_any_strides() {
    let mut executor = instantiate(SCALE, &GraphExecutorOptions::new());
    for (strides, offset, y) in [
        ([1, 2], 0, [2.0, 9.0, 20.0, 4.0, 12.0, 24.0]),
        ([-3, -1], 5, [12.0, 15.0, 16.0, 6.0, 6.0, 4.0]),
        ([0, 1], 1, [4.0, 9.0, 16.0, 4.0, 9.0, 16.0]),
    ] {
        let x = View::strided(&[1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0], &[2, 3], &strides, offset).unwrap();
        executor.set_input("x", &x).unwrap();
        assert_eq!(run(&mut executor).unwrap(), y);
    }
}

#[test]
fn mistakes_are_named_and_leave_no_stale_tensor() {
    let mut executor = instantiate("func f(a: f32[n], b: f32[n]) -> (y) { y = a * b }", &GraphExecutorOptions::new());
    fails(executor.select("g"), InvalidInput, r#"no function "g"; the functions are ["f"]"#);
    fails(set(&mut executor, "c", &[]), InvalidInput, r#"the inputs are ["a", "b"]"#);
    set(&mut executor, "a", &[2.0]).unwrap();
    set(&mut executor, "b", &[3.0]).unwrap();
    assert_eq!(run(&mut executor).unwrap(), [6.0]);
    fails(executor.get_output("z"), InvalidInput, r#"no output "z""#);

    fails(executor.set_input("b", &View::new(&[1_i32], &[1]).unwrap()), InvalidInput, "must be f32[n], but is i32[1]");
    fails(executor.run(), InvalidInput, r#"input "b" is not set"#);
    fails(executor.get_output("y"), InvalidInput, "no outputs");
    fails(executor.set_input("b", &View::new(&[1.0_f32], &[1; 16]).unwrap()), InvalidInput, "must be f32[n]");
    set(&mut executor, "b", &[3.0, 4.0]).unwrap();
    fails(executor.run(), InvalidInput, "`b`");
    set(&mut executor, "b", &[4.0]).unwrap();
    assert_eq!(run(&mut executor).unwrap(), [8.0]);
}

#[test]
fn weights_come_from_beside_the_module() {
    let (folder, module) = (tempfile::tempdir().unwrap(), compile(SCALE, true));
    let (path, beside) = (folder.path().join("m.wasm"), folder.path().join("m.wasm.data"));
    let load = || GraphExecutor::instantiate(&path, &GraphExecutorOptions::new());
    fails(load(), InvalidInput, "m.wasm: ");
    module.save(&path).unwrap();
    assert_eq!(scale(&mut load().unwrap()).unwrap(), [2.0, 6.0, 12.0]);

    let weights = fs::read(&beside).unwrap();
    let others = compile(&SCALE.replace("4]", "5]"), true).weights().flatten().copied().collect();
    for (contents, expected) in [
        (weights[1..].to_vec(), "m.wasm.data: the weights end after"),
        ([&weights[..], &[0]].concat(), "m.wasm.data: the weights are longer"),
        (others, "not this module's"),
    ] {
        fs::write(&beside, contents).unwrap();
        fails(load().and_then(|mut executor| scale(&mut executor)), InvalidInput, expected);
    }
    fs::remove_file(&beside).unwrap();
    fails(load(), InvalidInput, "m.wasm.data: cannot read the module's weights");
}

#[test]
fn running_out_of_memory_leaves_it_usable() {
    let (module, limit) = (compile(OUTER, false), |bytes| GraphExecutorOptions::new().memory_limit(bytes));
    fails(GraphExecutor::from_bytes(module.bytes(), io::empty(), &limit(1000)), OverLimit, "over the limit of 1000");

    let mut executor = GraphExecutor::from_bytes(module.bytes(), io::empty(), &limit(1 << 20)).unwrap();
    for length in [1 << 18, 1 << 40] {
        let huge = View::strided(&[1.0_f32], &[length], &[0], 0).unwrap();
        fails(executor.set_input("a", &huge), OverLimit, r#"input "a": cannot allocate"#);
    }
    set(&mut executor, "a", &[2.0; 20_000]).unwrap();
    // The rounds together allocate several times the limit.
    for _ in 0..40 {
        set(&mut executor, "b", &[3.0; 20_000]).unwrap();
        fails(executor.run(), OverLimit, "out of memory, with a limit of 1048576 bytes");
        set(&mut executor, "b", &[3.0]).unwrap();
        assert!(run(&mut executor).unwrap() == [6.0; 20_000]);
    }
}

#[test]
fn a_time_out_leaves_the_weights_and_the_inputs() {
    let text =
        "func f(x: f32[3], spin: f32[n]) -> (y) {\n same = for i { yield x while n }\n y = same * f32([2, 3, 4]) }";
    let module = compile(text, true);
    let weights = Vec::from_iter(module.weights().flatten().copied());
    let mut executor = GraphExecutor::from_bytes(module.bytes(), &weights[..], &timed()).unwrap();
    set(&mut executor, "x", &[1.0, 2.0, 3.0]).unwrap();
    set(&mut executor, "spin", &[0.0]).unwrap();
    for _ in 0..2 {
        fails(executor.run(), Cancelled, "the time limit of 750ms");
    }
    set(&mut executor, "spin", &[]).unwrap();
    assert_eq!(run(&mut executor).unwrap(), [2.0, 6.0, 12.0]);
}

#[test]
fn an_executor_moves_to_another_thread() {
    let mut executor = instantiate(SCALE, &timed());
    assert_eq!(std::thread::spawn(move || scale(&mut executor)).join().unwrap().unwrap(), [2.0, 6.0, 12.0]);
}
