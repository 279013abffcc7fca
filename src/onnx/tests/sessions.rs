//! Sessions: names, subsets of the outputs, imports for what is fed, profiles and cancelling.

use std::thread;
use std::time::Duration;

use fuselift_ir::DType::{F32, I64};
use fuselift_ir::ErrorKind;

use super::*;
use crate::onnx::Dimension;
use crate::{Cancellation, CompileOptions, RunOptions, Session, SessionOptions, View, ViewMut};

fn session_of(model: &Model) -> Session {
    Session::from_bytes(model.bytes(), &SessionOptions::new()).unwrap()
}

pub fn run(session: &Session, feeds: &[(&str, Literal)], outputs: &[&str]) -> Result<Vec<Literal>> {
    let feeds: Vec<(&str, View)> = feeds.iter().map(|(name, literal)| (*name, literal.into())).collect();
    session.run(&feeds, outputs)?.iter().map(|tensor| tensor.to_literal()).collect()
}

fn events(session: &Session, work: impl FnOnce()) -> Vec<serde_json::Value> {
    session.start_profiling();
    work();
    serde_json::from_str(&session.end_profiling().unwrap().to_chrome_trace()).unwrap()
}

fn compiles(session: &Session, work: impl FnOnce()) -> usize {
    events(session, work).iter().filter(|event| event["name"] == "compile").count()
}

/// `y1` needs only `a`, and `y2` fails unless `b` has two elements.
fn two_branches() -> Model {
    let model = Model::new(13).input("a", F32, "n").input("b", F32, "m").ints("s", &[2, 1]);
    model.node("y1 = Neg(a)").node("y2 = Reshape(b, s)")
}

#[test]
fn any_value_can_be_an_output() {
    let model = Model::new(13).input("a", F32, "n").input("b", F32, "n");
    let session =
        session_of(&model.node("h = Neg(a)").node("same = Identity(h)").node("s = Shape(a)").node("y = Add(h, b)"));
    let (a, b, h) = (("a", vector(&[1f32])), ("b", vector(&[5f32])), vector(&[-1f32]));
    let all = run(&session, &[a.clone(), b], &["same", "y", "s", "a", "same"]).unwrap();
    assert_eq!(all, [h.clone(), vector(&[4f32]), vector(&[1i64]), a.1.clone(), h.clone()]);
    assert_eq!(run(&session, &[a], &["h"]).unwrap(), [h]);
}

#[test]
fn only_what_the_outputs_need_is_fed_and_computed() {
    let (session, a, b) = (session_of(&two_branches()), ("a", vector(&[1f32])), ("b", vector(&[2f32, 3.0])));
    let (y1, y2) = (vector(&[-1f32]), tensor(&[2f32, 3.0], &[2, 1]));
    assert_eq!(run(&session, &[b.clone(), a.clone()], &[]).unwrap(), [y1.clone(), y2.clone()]);
    assert_eq!(run(&session, &[a.clone(), b], &["y2", "y1", "y2"]).unwrap(), [y2.clone(), y1.clone(), y2]);
    assert_eq!(run(&session, &[a.clone(), ("b", counting(&[3]))], &["y1"]).unwrap(), [y1]);
    assert_eq!(compiles(&session, || drop(run(&session, &[("a", counting(&[9]))], &["y1"]).unwrap())), 0);
    assert_fails(run(&session, &[a], &[]), "missing input 'b'");
}

#[test]
fn wrong_names_and_types_are_explained() {
    let session = session_of(&two_branches());
    assert_fails(run(&session, &[("x", counting(&[1]))], &[]), "invalid input 'x'; the model's inputs are: 'a', 'b'");
    assert_fails(run(&session, &[], &["x"]), "invalid output 'x'; the model's outputs are: 'y1', 'y2'");
    assert_fails(run(&session, &[("a", counting(&[1, 2]))], &["y1"]), "`a` must be f32[n], but it is f32[1, 2]");
    assert_fails(run(&session, &[("a", counting(&[1])), ("b", counting(&[3]))], &[]), "3 and 2");
}

#[test]
fn outputs_go_to_the_callers_memory() {
    let session = session_of(&two_branches());
    let feeds = [("a", View::new(&[1f32], &[1]).unwrap()), ("b", View::new(&[2f32, 3.0], &[2]).unwrap())];
    let (mut y1, mut y2) = ([0f32], [0f32; 2]);
    let outputs = [("y2", ViewMut::new(&mut y2, &[2, 1]).unwrap()), ("y1", ViewMut::new(&mut y1, &[1]).unwrap())];
    session.run_into(&feeds, &mut { outputs }, &RunOptions::new()).unwrap();
    assert_eq!((y1, y2), ([-1.0], [2.0, 3.0]));
    let too_long = ("y1", ViewMut::new(&mut y2, &[2]).unwrap());
    assert_fails(session.run_into(&feeds, &mut [too_long], &RunOptions::new()), "output `y1` must be");
}

#[test]
fn an_initializer_that_is_an_input_can_be_overridden() {
    let model = Model::new(13).input("x", F32, "n, 2").input("w", F32, "2").initializer("w", vector(&[1f32, 2.0]));
    let session = session_of(&model.node("y = Add(x, w)"));
    assert_eq!((&*session.inputs()[0].name, &*session.overridable_initializers()[0].name), ("x", "w"));
    assert_eq!(session.outputs()[0].shape, Some(vec![Dimension::Named("n".into()), Dimension::Fixed(2)]));
    let x = ("x", counting(&[1, 2]));
    assert_close(&run(&session, &[x.clone(), ("w", vector(&[5f32, 5.0]))], &[]).unwrap()[0], &[5.0, 6.0]);
    assert_close(&run(&session, &[x], &[]).unwrap()[0], &[1.0, 3.0]);
}

#[test]
fn open_ranks_and_axes_are_imported_once_for_each_that_is_fed() {
    let mut model = Model::new(13).input("x", F32, "").input("axes", I64, "1").node("y = ReduceSum(x, axes)");
    model.graph.input[0].r#type.as_mut().unwrap().tensor_type.as_mut().unwrap().shape = None;
    let session = session_of(&model);
    let sum = |shape: &[usize], axis: i64| run(&session, &[("x", counting(shape)), ("axes", vector(&[axis]))], &[]);
    let check_all = || {
        assert_close(&sum(&[2, 2], 0).unwrap()[0], &[2.0, 4.0]);
        assert_close(&sum(&[2, 2], 1).unwrap()[0], &[1.0, 5.0]);
        assert_close(&sum(&[3], 0).unwrap()[0], &[3.0]);
    };
    assert_eq!([compiles(&session, check_all), compiles(&session, check_all)], [3, 0]);
    assert_eq!(compiles(&session, || assert_close(&sum(&[5], 0).unwrap()[0], &[10.0])), 0);
    assert_fails(sum(&[3], 1), "axis 1 is out of range");
    assert_fails(run(&session, &[("axes", vector(&[0i64]))], &[]), "missing input 'x'");

    let unsupported = Session::from_bytes(model.node("y2 = Spin(y)").bytes(), &SessionOptions::new());
    assert_eq!(assert_fails(unsupported, "Spin").kind(), ErrorKind::Unsupported);
}

#[test]
fn a_size_that_decides_a_rank_is_followed() {
    let session = session_of(&Model::new(13).input("x", F32, "n, 3").node("y = Squeeze(x)"));
    for (rows, shape) in [(2, &[2, 3][..]), (1, &[3]), (4, &[4, 3])] {
        assert_eq!(run(&session, &[("x", counting(&[rows, 3]))], &[]).unwrap(), [counting(shape)]);
    }
}

#[test]
fn a_profile_names_the_nodes_of_each_kernel() {
    let mut model = Model::new(13).input("x", F32, "n").node("t = Exp(x)").node("y = Tanh(t)");
    let awkward = "\"quoted\\\n\u{1}é";
    model.graph.node[0].name = awkward.into();
    let session = session_of(&model);
    let run_once = || drop(run(&session, &[("x", counting(&[5]))], &[]).unwrap());
    run_once();
    assert!(session.end_profiling().is_none());
    let events = events(&session, run_once);
    assert_eq!(Vec::from_iter(events.iter().map(|event| &event["cat"])), ["Session", "Node"]);
    assert_eq!(events[1]["args"]["nodes"], serde_json::json!([awkward, "y"]));
}

#[test]
fn concurrent_runs_get_their_own_results() {
    let model = Model::new(13).input("x", F32, "n, n").node("s = Softmax(x)").node("t = Transpose(s)");
    let model = model.node("y1 = Add(s, t)").node("y2 = Softmax(y1)");
    let (shared, alone) = (session_of(&model), session_of(&model));
    thread::scope(|scope| {
        for caller in 0..8 {
            let (feeds, output) = ([("x", counting(&[200 + caller; 2]))], [["y1"], ["y2"]][caller % 2]);
            let (shared, expected) = (&shared, run(&alone, &feeds, &output).unwrap());
            scope.spawn(move || (0..10).for_each(|_| assert_eq!(run(shared, &feeds, &output).unwrap(), expected)));
        }
    });
}

#[test]
fn a_first_run_on_several_threads_makes_each_kernel_once() {
    let mut model = Model::new(13).input("t0", F32, "n");
    for step in 0..40 {
        model = model.node(&format!("t{} = Neg(t{step})", step + 1)).node(&format!("y{step} = Add(t0, t{step})"));
    }
    let options = SessionOptions::new().compile_options(CompileOptions::new().fuse(false).threads(3));
    let session = Session::from_bytes(model.bytes(), &options).unwrap();
    let events = events(&session, || {
        let outputs = run(&session, &[("t0", vector(&[3f32]))], &[]).unwrap();
        assert_eq!(outputs[38..], [vector(&[6f32]), vector(&[0f32])]);
    });
    let count = |field: &str, value: &str| events.iter().filter(|event| event[field] == value).count();
    assert_eq!(count("name", "make code"), count("cat", "Node"));
}

#[test]
fn a_run_is_cancelled_inside_a_kernel() {
    // One kernel of 10^12 sines, which would take many minutes.
    let model = Model::new(11).input("x", F32, "n, 1").node("t = Transpose(x)").node("p = Mul(x, t)");
    let session = session_of(&model.node("s = Sin(p)").node("y = ReduceSum(s)").with("axes", vec![1]));
    let (x, switch) = (counting(&[1_000_000, 1]), Cancellation::new());
    let (feeds, options) = ([("x", View::from(&x))], RunOptions::new().cancellation(&switch));
    session.prepare(&feeds, &[]).unwrap();
    thread::scope(|scope| {
        let running = scope.spawn(|| session.run_with(&feeds, &[], &options));
        thread::sleep(Duration::from_millis(50));
        switch.cancel();
        assert_eq!(running.join().unwrap().unwrap_err().kind(), ErrorKind::Cancelled);
    });
    assert_close(&run(&session, &[("x", counting(&[2, 1]))], &[]).unwrap()[0], &[0.0, 1f32.sin()]);
}
