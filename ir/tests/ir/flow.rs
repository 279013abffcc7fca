//! Branches and loops through the builder, and what the verifier refuses of them.

use fuselift_ir::{Builder, DType, Dim, ErrorKind, GradientOptions, Op, Symbol, Trip, Value, interpret, parse};

use crate::{assert_fails, check_round_trip, function, tensor};

#[test]
fn a_size_that_the_body_changes_gets_a_symbol() {
    let builder = Builder::new("f");
    let x = builder.input("x", DType::I32, [1]);
    // The second value is seen to vary only once the first does.
    let results =
        builder.repeat(3, &[x, x, x], |_, last| Trip::new([builder.concat(&[last[0], x], 0), last[0], -last[2]]));
    ["a", "b", "c"].into_iter().zip(results).for_each(|(name, result)| builder.output(name, result));
    let graph = builder.finish().unwrap();
    check_round_trip(&graph);
    assert_eq!(graph.signature().outputs[2].ty.to_string(), "i32[1]");
    let expected = [tensor(&[7; 4], &[4]), tensor(&[7; 3], &[3]), tensor(&[-7], &[1])];
    assert_eq!(interpret(&graph, &[tensor(&[7], &[1])]).unwrap(), expected);
}

#[test]
fn arms_share_the_bytes_of_a_constant() {
    let (builder, weights) = (Builder::new("f"), tensor(&[1.0_f32, 2.0, 3.0], &[3]));
    let x = builder.input("x", DType::F32, [Dim::from("n"), 3.into()]);
    let first_made_in_an_arm = std::cell::OnceCell::new();
    let constant = || *first_made_in_an_arm.get_or_init(|| builder.constant(weights.clone()));
    let y = builder.branch(Dim::from("n") - 1, || vec![x + constant()], || vec![x * constant()]);
    builder.output("y", y[0] - constant());
    let graph = builder.finish().unwrap();
    check_round_trip(&graph);
    let arms: Vec<_> = graph.nodes().flat_map(|node| graph.op(node).subgraphs()).collect();
    let addresses = Vec::from_iter(arms.iter().map(|arm| arm.constant(0).bytes().as_ptr()));
    assert_eq!(addresses, [weights.bytes().as_ptr(); 2]);
}

#[test]
fn nothing_of_a_body_is_seen_outside_it() {
    let builder = Builder::new("f");
    let (x, mut leaked) = (builder.input("x", DType::F32, ["n"]), None);
    builder.repeat("n", &[x], |trip, last| Trip::new([leaked.insert((trip, -last[0])).1]));
    let (counter, value) = leaked.unwrap();
    builder.output("value", value);
    assert_fails(builder.take_error(), "is used outside it");
    builder.output("counter", builder.size(counter));
    assert_fails(builder.finish(), "no input gives the size");
}

#[test]
fn the_verifier_refuses_results_that_the_subgraphs_do_not_give() {
    let graph = function("func f(x: f32[n]) -> y { y = if n { yield x + 1 } else { yield x[1:] } }");
    let Some(Op::Branch(branch)) = graph.nodes().map(|node| graph.op(node)).find(|op| op.results().is_some()) else {
        panic!("there is no branch in {graph}");
    };
    let rebuilt = |length: Dim, size: Option<Dim>, binds: Vec<Symbol>| {
        let (builder, mut changed) = (Builder::new("g"), branch.clone());
        let x = builder.input("x", DType::F32, ["n"]).reshape([length]);
        changed.binds = binds;
        size.into_iter().for_each(|size| changed.results[0].shape[0] = size);
        builder.apply(Op::Branch(changed), &[x, x]);
        builder.finish()
    };
    rebuilt("n".into(), None, branch.binds.clone()).unwrap().verify().unwrap();
    assert_fails(rebuilt(4.into(), None, branch.binds.clone()), "not the inputs of its arms");
    assert_fails(rebuilt("n".into(), Some("n".into()), Vec::new()), "but is given");
    assert_fails(rebuilt("n".into(), Some("n".into()), vec![Symbol::size("n")]), "has a value already");
    assert_fails(rebuilt("n".into(), None, Vec::new()), "no input gives the size");
}

#[test]
fn subgraphs_nest_200_deep() {
    fn nested(x: Value<'_>, depth: usize) -> Vec<Value<'_>> {
        if depth == 0 { vec![-x] } else { x.builder().branch("n", || nested(x, depth - 1), || vec![x]) }
    }
    let built = |depth| {
        let builder = Builder::new("f");
        builder.output("y", nested(builder.input("x", DType::I32, ["n"]), depth)[0]);
        builder.finish()
    };
    let graph = built(200).unwrap();
    assert_eq!(interpret(&graph, &[tensor(&[1], &[1])]).unwrap(), [tensor(&[-1], &[1])]);
    check_round_trip(&graph);
    assert_eq!(built(201).unwrap_err().kind(), ErrorKind::OverLimit);
    for opener in ["if n {", "if 1 {", "for i {"] {
        let text = format!(
            "func f(x: f32[n]) -> x {{ {}",
            (0..5000).map(|at| opener.replace(" i ", &format!(" t{at} "))).collect::<String>()
        );
        assert_eq!(parse(&text).unwrap_err().kind(), ErrorKind::OverLimit, "{opener}");
    }
}

#[test]
fn a_gradient_through_a_loop_is_refused() {
    let graph = function("func f(x: f32[n]) -> y { y = for i < n with v = x { yield v * v } }");
    assert_fails(graph.gradient(&GradientOptions::new()), "a loop has no gradient");
}

#[test]
fn an_arm_cannot_add_an_output_of_its_own() {
    let builder = Builder::new("f");
    let x = builder.input("x", DType::F32, ["n"]);
    let then = || {
        builder.output("inner", x.sin().cos().exp());
        vec![x]
    };
    builder.output("y", builder.branch("n", then, || vec![-x])[0]);
    assert_fails(builder.finish(), "is used outside it");
}

#[test]
fn a_body_that_panicked_gives_no_graph() {
    let builder = Builder::new("f");
    let x = builder.input("x", DType::F32, ["n"]);
    let build = std::panic::AssertUnwindSafe(|| builder.repeat("n", &[x], |_, _| panic!("a mistake of the host's")));
    std::panic::catch_unwind(build).unwrap_err();
    assert_fails(builder.finish(), "left unfinished");
}

#[test]
fn an_input_may_have_the_type_of_another_functions_output() {
    let first = function("func f(x: i64[n]) -> y { y = flat_nonzero(x) }");
    let builder = Builder::new("g");
    builder.output("z", builder.input("y", DType::I64, &first.signature().outputs[0].ty.shape).flat_nonzero());
    let outputs = interpret(&builder.finish().unwrap(), &[tensor(&[0_i64, 5, 7], &[3])]).unwrap();
    assert_eq!(outputs, [tensor(&[1_i64, 2], &[2])]);
}
