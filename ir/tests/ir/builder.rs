//! The builder, the graph that it makes, and the verifier.

use fuselift_ir::{BinaryOp, Builder, DType, Dim, Error, ErrorKind, Literal, Op, Origin, Value, interpret, shape};

use crate::{assert_fails, check_round_trip, function, tensor};

#[test]
fn operators_build_what_the_text_form_does() {
    let builder = Builder::new("f");
    let x = builder.input("x", DType::F32, shape!["n", 3]);
    let h = x + builder.input("bias", DType::F32, [3]);
    builder.output("y", 0.5 * h * (1 + (h / 1.5).erf()));
    let text = "func f(x: f32[n, 3], bias: f32[3]) -> y { h = x + bias; y = 0.5 * h * (1 + erf(h / 1.5)) }";
    assert_eq!(builder.finish().unwrap(), function(text));
}

#[test]
fn inputs_come_first_even_when_declared_late() {
    let builder = Builder::new("f");
    let doubled = builder.input("a", DType::I32, [1]) * 2;
    builder.output("y", 10 - doubled - builder.input("b", DType::I32, [1]));
    let graph = builder.finish().unwrap();
    check_round_trip(&graph);
    assert_eq!(interpret(&graph, &[tensor(&[3], &[1]), tensor(&[1], &[1])]).unwrap(), [tensor(&[3], &[1])]);
}

#[test]
fn the_first_error_names_its_caller_and_both_types() {
    let builder = Builder::new("f");
    let (a, b) = (builder.input("a", DType::F32, [2, 3]), builder.input("b", DType::F32, [4]));
    let (sum, line) = (a + b, line!());
    builder.output("y", sum.softmax(&[7]));
    let error = builder.finish().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert!(error.message().starts_with(&format!("{}:{line}:", file!())), "{error}");
    assert!(error.message().ends_with("add(f32[2, 3], f32[4]): the shapes do not broadcast"), "{error}");
    assert_eq!(size_of_val(&error), size_of::<usize>());
}

#[test]
fn every_node_of_a_composite_points_at_its_caller() {
    let builder = Builder::new("f");
    let x = builder.input("x", DType::F16, [2, 3]);
    let (y, line) = (x.layer_norm(&[1], Some(x), Some(x), 1e-5).log_softmax(&[0]).variance(&[1], false, 1), line!());
    builder.output("y", y);
    let graph = builder.finish().unwrap();
    for node in graph.nodes().skip(1) {
        let origin = &graph.describe_source(graph.source(node)).origin;
        assert!(matches!(origin, Origin::Rust(at) if at.file() == file!() && at.line() == line), "{origin}");
    }
}

#[test]
fn mistakes_are_explained() {
    type Mistake = fn(Value<'_>) -> Value<'_>;
    let rows: &[(Mistake, &str)] = &[
        (|x| x + x.cast(DType::F16), "add(f32[2, 3], f16[2, 3]): the dtypes f32 and f16 differ"),
        (|x| x.cast(DType::U8) + 256, "the literal 256 does not fit u8"),
        (|x| x.cast(DType::I32) * 0.5, "the literal 0.5 does not fit i32"),
        (|x| x.cast(DType::F16) - 1e9, "does not fit f16"),
        (|x| x + true, "the literal true does not fit f32"),
        (|x| x & x, "and(f32[2, 3], f32[2, 3]): it is not defined for f32"),
        (|x| x.cast(DType::I8).gelu(), "gelu(i8[2, 3]): it is not defined for i8"),
        (|x| x.select(x, 0), "the condition must be bool"),
        (|x| x.bitcast(DType::I64), "cannot be read as i64"),
        (|x| x.sum(&[2], true), "axis 2 is out of range for f32[2, 3]"),
        (|x| x.sum(&[1, -1], true), "repeat an axis"),
        (|x| x.slice([..0]).argmax(&[0], true), "axis 0 must not be empty"),
        (|x| x.reshape([4, 2]), "the shape [4, 2] must have the same number of elements"),
        (|x| x.reshape([4, -1]), "no single size fits the -1"),
        (|x| x.reshape([-1, -1]), "more than one -1"),
        (|x| x.reshape([-2, -3]), "negative size"),
        (|x| x.broadcast_to([2, 6]), "the size 3 must be 1 or 6"),
        (|x| x.broadcast_to([3]), "too few axes"),
        (|x| x.transpose(&[0, 0]), "not a permutation"),
        (|x| x.squeeze(&[0]), "axis 0 must have size 1"),
        (|x| x.index_axis(1, 3), "must lie within axis 1"),
        (|x| x.index_axis(1, -4), "must lie within axis 1"),
        (|x| x.pad([(0, 0), (-1, 1)], 0), "the padding -1 must not be negative"),
        (|x| x.pad([(0, 0), (1, 1)], x), "must be 0-d"),
        (|x| x.gather(x, 0), "the indices must be integers"),
        (|x| x.builder().concat(&[x, x.transpose(&[1, 0])], 0), "the sizes 3 and 2 of axis 1 must be equal"),
        (|x| x.builder().iota("m"), "no input gives the size `m`"),
        (|x| x.builder().input("x", DType::F32, [1]), "two inputs are called `x`"),
        (|x| x.reshape(x.host_values()), "only integers of a static shape can give sizes"),
        (|x| x.builder().apply(Op::Binary(BinaryOp::Add), &[x]), "wrong number of operands"),
        (|x| x.builder().apply(Op::Input(0), &[]), "two nodes read input 0"),
    ];
    for (mistake, expected) in rows {
        let builder = Builder::new("f");
        builder.output("y", mistake(builder.input("x", DType::F32, [2, 3])));
        assert_fails(builder.finish(), expected);
    }
}

#[test]
fn a_foreign_or_failed_value_is_refused() {
    let (builder, other) = (Builder::new("f"), Builder::new("g"));
    let failed = builder.input("x", DType::F32, [1]) + other.input("x", DType::F32, [1]);
    assert_fails(builder.take_error(), "belongs to another builder");
    builder.output("y", failed);
    assert_fails(builder.finish(), "the result of an op that failed");
}

#[test]
fn users_mirror_operands() {
    let graph = function("func f(x: f32[2]) -> (a, b) { a = x * x; b = a - x }");
    let users = |node| graph.users(node).map(|user| user.index()).collect::<Vec<_>>();
    assert_eq!(graph.nodes().map(users).collect::<Vec<_>>(), [vec![2, 1, 1], vec![2], vec![]]);
}

#[test]
fn the_verifier_finds_what_a_pass_could_break() {
    let graph = function("func f(x: f32[n], z: f32[4]) -> z {}");
    let [x, z] = graph.nodes().collect::<Vec<_>>()[..] else { panic!("{graph}") };
    let with_output = |op: Op| {
        let mut changed = graph.clone();
        let node = changed.push(op, &[x], graph.source(x)).unwrap();
        changed.set_outputs(vec![node]);
        changed.verify()
    };
    assert_fails(with_output(Op::Reshape([Dim::from(4)].into_iter().collect())), "no constraint guards v2, reshape");
    assert_fails(
        with_output(Op::Broadcast([Dim::from(4)].into_iter().collect())),
        "no constraint guards v2, broadcast",
    );
    assert_fails(with_output(Op::Cast(DType::I8)), "the output `z` is i8[n], not f32[4]");
    assert_fails(graph.without_nodes().verify(), "1 outputs have 0 nodes");
    assert_fails(graph.without_nodes().push(Op::Cast(DType::I8), &[z], graph.source(z)), "not in this graph");
}

#[test]
fn a_weight_that_cannot_be_read_is_an_error() {
    let unreadable = || Err(Error::new(ErrorKind::InvalidInput, "the disk is gone"));
    let (builder, weight) = (Builder::new("f"), Literal::deferred(DType::F32, &[2], unreadable).unwrap());
    assert_fails(weight.to_vec::<f32>(), "the disk is gone");
    builder.output("y", -builder.constant(weight));
    let graph = builder.finish().unwrap();
    assert_fails(interpret(&graph, &[]), "the disk is gone");
    assert!(graph.to_string().contains("f32[2](...)"), "{graph}");
}
