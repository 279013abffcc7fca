//! Every rule against central differences in f64, and the stated values where there is no derivative.

use fuselift_ir::{
    BinaryOp, Builder, Callback, DType, ErrorKind, GradientOptions, Graph, Literal, Op, ReduceOp, UnaryOp, interpret,
};
use half::f16;

use crate::{assert_fails, check_round_trip, function, tensor};

fn random(shape: &[usize], low: f64, high: f64, rng: &mut fastrand::Rng) -> Literal {
    tensor(&Vec::from_iter((0..shape.iter().product()).map(|_: usize| low + (high - low) * rng.f64())), shape)
}

fn floats(literal: &Literal) -> Vec<f64> {
    literal.to_vec().unwrap()
}

/// Compares the gradient of each f64 input with central differences, with and without reused outputs.
#[track_caller]
fn check_at(graph: &Graph, inputs: &[Literal]) {
    const STEP: f64 = 1e-6;
    let rng = &mut fastrand::Rng::with_seed(1);
    let outputs = interpret(graph, inputs).unwrap();
    let cotangents: Vec<Literal> = outputs.iter().map(|output| random(output.shape(), -2.0, 2.0, rng)).collect();
    let weighted_sum = |input: usize, element: usize, step: f64| -> f64 {
        let (mut moved, mut elements) = (inputs.to_vec(), floats(&inputs[input]));
        elements[element] += step;
        moved[input] = tensor(&elements, inputs[input].shape());
        let outputs = interpret(graph, &moved).unwrap();
        outputs.iter().flat_map(floats).zip(cotangents.iter().flat_map(floats)).map(|(y, g)| y * g).sum()
    };
    let [gradients, reusing] = [&[][..], &outputs].map(|stored| {
        let backward = graph.gradient(&GradientOptions::new().reuse_outputs(!stored.is_empty())).unwrap();
        check_round_trip(&backward);
        interpret(&backward, &[inputs, stored, &cotangents].concat()).unwrap_or_else(|error| panic!("{error}\n{graph}"))
    });
    assert_eq!(gradients, reusing, "{graph}");
    let variables: Vec<usize> = (0..inputs.len()).filter(|&input| inputs[input].dtype() == DType::F64).collect();
    assert_eq!(gradients.len(), variables.len());
    for (input, gradient) in variables.into_iter().zip(&gradients) {
        assert_eq!(gradient.shape(), inputs[input].shape(), "{graph}");
        for (element, found) in floats(gradient).into_iter().enumerate() {
            let expected = (weighted_sum(input, element, STEP) - weighted_sum(input, element, -STEP)) / (2.0 * STEP);
            let is_close = (found - expected).abs() <= 1e-6 * (1.0 + expected.abs());
            assert!(is_close, "element {element} of input {input}: {found}, not {expected}, at {inputs:?} in\n{graph}");
        }
    }
}

#[track_caller]
fn check_between(low: f64, high: f64, parameters: &str, expression: &str, shapes: &[&[usize]]) {
    let rng = &mut fastrand::Rng::with_seed(2);
    let inputs: Vec<Literal> = shapes.iter().map(|shape| random(shape, low, high, rng)).collect();
    check_at(&with(parameters, expression), &inputs);
}

#[track_caller]
fn check(parameters: &str, expression: &str, shapes: &[&[usize]]) {
    check_between(-2.0, 2.0, parameters, expression, shapes);
}

#[track_caller]
fn with(parameters: &str, expression: &str) -> Graph {
    function(&format!("func f({parameters}) -> (y) {{ y = {expression} }}"))
}

/// The gradients of the sum of an expression over the vectors `a` and `b`.
#[track_caller]
fn slopes(expression: &str, a: &[f64], b: &[f64]) -> Vec<Vec<f64>> {
    let backward = with("a: f64[n], b: f64[n]", expression).gradient(&GradientOptions::new().unit_cotangents(true));
    let inputs = [tensor(a, &[a.len()]), tensor(b, &[b.len()])];
    interpret(&backward.unwrap(), &inputs).unwrap().iter().map(floats).collect()
}

#[test]
fn unary_functions() {
    for &op in UnaryOp::ALL.iter().filter(|op| op.accepts(DType::F64) && op.result_dtype(DType::F64).is_float()) {
        let (low, high) = match op {
            UnaryOp::Sqrt | UnaryOp::Rsqrt | UnaryOp::Log | UnaryOp::Acosh => (1.1, 9.0),
            UnaryOp::Asin | UnaryOp::Acos | UnaryOp::Atanh | UnaryOp::Log1p | UnaryOp::Tan => (-0.95, 0.95),
            _ => (-3.0, 3.0),
        };
        check_between(low, high, "x: f64[n]", &format!("{}(x)", op.name()), &[&[12]]);
    }
}

#[test]
fn binary_functions() {
    for &op in BinaryOp::ALL.iter().filter(|op| op.accepts(DType::F64)) {
        let low = if op == BinaryOp::Pow { 0.1 } else { -3.0 };
        check_between(low, 3.0, "a: f64[n, m], b: f64[m]", &format!("{}(a, b)", op.name()), &[&[3, 5], &[5]]);
    }
    check("a: f64[n], b: f64[n]", "select(a < b, a * a, sin(b))", &[&[9], &[9]]);
    check("x: f64[n]", "pow(x, 5.0) + x * x / (x * x + 1)", &[&[9]]);
}

#[test]
fn products_and_windows() {
    check("a: f64[n, m], b: f64[m, 2]", "a @ b", &[&[3, 4], &[4, 2]]);
    check("a: f64[p, 3, m], b: f64[q, m, 2]", "a @ b", &[&[1, 3, 4], &[2, 4, 2]]);
    check("a: f64[m], b: f64[2, m, n]", "a @ b", &[&[4], &[2, 4, 3]]);
    check("a: f64[n, 1], b: f64[n, m]", "contract(a, b, axes=[0, 1])", &[&[3, 1], &[3, 2]]);
    check("x: f64[2, n]", "window(x, 3, axis=1, stride=2, dilation=2)", &[&[2, 10]]);
    check("x: f64[n, 2]", "window(x, 2, stride=3, windows=1)", &[&[7, 2]]);
    let (operands, shapes) = ("x: f64[1, 2, n, 4], w: f64[2, 1, 2, 3]", [&[1, 2, 5, 4][..], &[2, 1, 2, 3]]);
    for name in ["conv", "conv_transpose"] {
        check(operands, &format!("{name}(x, w, strides=[2, 1], before=[1, 0], after=[0, 1], groups=2)"), &shapes);
    }
}

#[test]
fn reductions() {
    use ReduceOp::{Max, Mean, Min, Product, Sum};
    for op in [Sum, Mean, Product, Min, Max] {
        for axes in ["[0]", "[2]", "[0, 2]", "[0, 1, 2]"] {
            check("x: f64[n, 2, m]", &format!("{}(x, axes={axes})", op.name()), &[&[3, 2, 4]]);
        }
    }
    check("x: f64[n, m]", "sum(x, axes=[0])", &[&[0, 3]]);
    let none_one_and_two_zeros = tensor(&[2.0, 3.0, -4.0, 2.0, 0.0, 5.0, 0.0, 7.0, 0.0], &[3, 3]);
    check_at(&with("x: f64[n, m]", "prod(x, axes=[1])"), &[none_one_and_two_zeros]);
}

#[test]
fn composites() {
    for name in ["relu", "gelu", "gelu_tanh", "silu", "softplus", "hard_swish"] {
        check_between(-5.0, 5.0, "x: f64[n]", &format!("{name}(x)"), &[&[16]]);
    }
    for name in ["softmax", "log_softmax", "logsumexp", "variance"] {
        check("x: f64[n, m]", &format!("{name}(x, axes=[1])"), &[&[3, 4]]);
        check("x: f64[n, m]", &format!("{name}(x * x, axes=[0, 1])"), &[&[3, 4]]);
    }
    check("x: f64[n, m], w: f64[m], b: f64[m]", "layer_norm(x, w, b, axes=[1])", &[&[3, 4], &[4], &[4]]);
    check("x: f64[n, m], w: f64[m]", "rms_norm(x, w, axes=[1])", &[&[3, 4], &[4]]);
}

#[test]
fn smooth_composites_are_right_where_their_parts_tie() {
    let ties = tensor(&[0.0, 0.0, -1.0, 2.0, 2.0, 2.0], &[2, 3]);
    for expression in ["softplus(x)", "logaddexp(x, 2.0)", "log_softmax(x, axes=[1])", "logsumexp(x, axes=[1])"] {
        check_at(&with("x: f64[n, m]", expression), std::slice::from_ref(&ties));
    }
}

#[test]
fn softmax_needs_only_its_result() {
    let backward = with("x: f32[n, m]", "softmax(x, axes=[1])").gradient(&GradientOptions::new().reuse_outputs(true));
    let backward = backward.unwrap();
    let count = |wanted: fn(&Op) -> bool| backward.nodes().filter(|&node| wanted(backward.op(node))).count();
    assert_eq!((count(|op| matches!(op, Op::Reduce(..))), count(|op| matches!(op, Op::Unary(_)))), (1, 0));
}

#[test]
fn look_alikes_of_softmax() {
    for body in [
        "e = exp(x)\n y = e / sum(e, axes=[1], keepdims=true)",
        "e = exp(x)\n y = e / sum(e, axes=[1])",
        "e = exp(x)\n y = e * (2 / sum(e, axes=[1], keepdims=true))",
        "e = exp(x)\n y = e / sum(e * e, axes=[1], keepdims=true)",
        "e = exp(x - mean(x, axes=[0], keepdims=true))\n y = e / sum(e, axes=[1], keepdims=true)",
        "e = exp(x - mean(x, axes=[1], keepdims=true))\n y = e / sum(e, axes=[1], keepdims=true) + e",
    ] {
        let graph = function(&format!("func f(x: f64[3, 3]) -> (y) {{\n {body}\n }}"));
        check_at(&graph, &[random(&[3, 3], -1.0, 1.0, &mut fastrand::Rng::with_seed(3))]);
    }
}

#[test]
fn broadcasts_that_only_a_call_decides() {
    for (a, b) in [([2, 3], [2, 3]), ([1, 3], [2, 1]), ([2, 1], [1, 1]), ([1, 0], [0, 1]), ([0, 2], [0, 2])] {
        check("a: f64[n, m], b: f64[p, q]", "a * b", &[&a, &b]);
    }
    check("a: f64[n], b: f64[2, 1, 3]", "a * b", &[&[1], &[2, 1, 3]]);
    check("a: f64[n], b: f64[2, 1, 3]", "a * b", &[&[3], &[2, 1, 3]]);
    check("a: f64[], b: f64[1, n]", "a * b", &[&[], &[1, 4]]);
}

#[test]
fn slices() {
    let bounds = ["", "2", "-2", "-9", "9"];
    for (start, stop) in bounds.iter().flat_map(|start| bounds.map(|stop| (start, stop))) {
        for step in [1, -1, 2, -3, 1_i64 << 61] {
            let expression = format!("x[{start}:{stop}:{step}]");
            check("x: f64[5]", &expression, &[&[5]]);
            let symbolic = with("x: f64[n]", &expression);
            [0, 4].iter().for_each(|&size| check_at(&symbolic, &[tensor(&vec![0.5; size], &[size])]));
        }
    }
    check("x: f64[n, m, 4]", "x[1:, ::-2, 1::2] * x[:-1, ::2, -1:]", &[&[3, 5, 4]]);
}

#[test]
fn slices_whose_bounds_a_call_gives() {
    let builder = Builder::new("f");
    let x = builder.input("x", DType::F64, ["n"]);
    let bounds = builder.input("bounds", DType::I64, [3]).host_values();
    let slice = fuselift_ir::Slice::new(Some(bounds[0].clone()), Some(bounds[1].clone())).step_by(&bounds[2]);
    builder.output("y", x.slice([slice]));
    let graph = builder.finish().unwrap();
    for bounds in [[1_i64, 6, 2], [5, 0, -2], [-1, -9, -1], [4, 2, 1], [2, 4, -3], [0, 7, 100], [-20, 20, 1]] {
        check_at(&graph, &[tensor(&[0.5; 7], &[7]), tensor(&bounds, &[3])]);
    }
}

#[test]
fn other_movements() {
    check("x: f64[n, 3, m]", "transpose(x, [1, 2, 0])", &[&[2, 3, 4]]);
    check("x: f64[n, 6]", "reshape(x, [3, -1])", &[&[2, 6]]);
    for (a, b) in [([2, 3], [2, 1]), ([2, 0], [2, 2])] {
        check("a: f64[n, m], b: f64[p, q]", "concat([a, b, a * a], axis=1)", &[&a, &b]);
    }
    for shape in [[2, 3], [0, 3]] {
        check("x: f64[n, m], fill: f64[]", "pad(x, [1, 0], [2, 1], fill)", &[&shape, &[]]);
    }
}

#[test]
fn scatters_running_totals_and_sorts() {
    for combine in ["", ", combine=add"] {
        let expression = format!("scatter(x, i32([[1, -1, 1], [0, 2, -2]]), u, axis=1{combine})");
        check("x: f64[3, n], u: f64[2, 3]", &expression, &[&[3, 4], &[2, 3]]);
    }
    check("x: f64[n, m]", "sort(x, axis=0, descending=true, size=2)", &[&[4, 3]]);
    let with_zeros = tensor(&[2.0, 3.0, -1.5, 0.5, 2.0, 0.0, 3.0, 0.5, 1.5, 0.0, 0.0, 2.0], &[3, 4]);
    for op in ["cumsum", "cumprod"] {
        for options in ["", ", exclusive=true", ", reverse=true", ", exclusive=true, reverse=true"] {
            check_at(&with("x: f64[n, m]", &format!("{op}(x{options})")), std::slice::from_ref(&with_zeros));
        }
    }
}

#[test]
fn gathers_with_repeated_and_negative_indices() {
    let table = random(&[3, 4, 3], -1.0, 1.0, &mut fastrand::Rng::with_seed(4));
    let cases = [
        ("i32[p, q]", tensor(&[0, 2, -1, 2, -3, 2], &[2, 3])),
        ("u8[p]", tensor(&[1_u8, 1], &[2])),
        ("i64[]", tensor(&[-2_i64], &[])),
        ("i64[p]", tensor::<i64>(&[], &[0])),
    ];
    for ((ty, indices), axis) in cases.iter().flat_map(|case| [0, 1, 2].map(|axis| (case, axis))) {
        let graph = with(&format!("x: f64[n, m, 3], i: {ty}"), &format!("gather(x, i, axis={axis})"));
        check_at(&graph, &[table.clone(), indices.clone()]);
    }
}

#[test]
fn several_outputs_and_unused_inputs() {
    let graph = function("func f(x: f64[n], d_y: f64[2]) -> (y, z, w) {\n y = exp(x)\n z = y * sin(y)\n w = x\n }");
    check_at(&graph, &[tensor(&[0.3, -0.8], &[2]), tensor(&[1.0, 2.0], &[2])]);
}

#[test]
fn second_derivatives() {
    let first = with("x: f64[n, m]", "softmax(tanh(x[:, ::2]), axes=[1])").gradient(&GradientOptions::new()).unwrap();
    let rng = &mut fastrand::Rng::with_seed(5);
    check_at(&first, &[random(&[2, 5], -1.0, 1.0, rng), random(&[2, 3], -1.0, 1.0, rng)]);
}

#[test]
fn points_without_a_derivative() {
    assert_eq!(slopes("max(a, b)", &[1.0, 2.0, 3.0], &[2.0; 3]), [[0.0, 0.5, 1.0], [1.0, 0.5, 0.0]]);
    assert_eq!(slopes("min(a, b)", &[1.0, 2.0, 3.0], &[2.0; 3]), [[1.0, 0.5, 0.0], [0.0, 0.5, 1.0]]);
    assert_eq!(slopes("reduce_max(a, axes=[0])", &[3.0, 1.0, 3.0], &[0.0; 3])[0], [0.5, 0.0, 0.5]);
    assert_eq!(slopes("reduce_min(a, axes=[0])", &[3.0, f64::NAN], &[0.0; 2])[0], [0.0, 1.0]);
    assert_eq!(slopes("abs(a) + atan2(a, b)", &[0.0], &[0.0]), [[0.0], [0.0]]);
    assert_eq!(slopes("pow(a, b)", &[0.0; 3], &[0.0, 1.0, 2.0]), [[0.0, 1.0, 0.0], [0.0; 3]]);
    assert_eq!(slopes("sqrt(select(a > 0, b, 0.0))", &[-1.0], &[4.0]), [[0.0], [0.0]]);
    assert_eq!(slopes("sqrt(relu(a))", &[-1.0, 4.0], &[0.0; 2])[0], [0.0, 0.25]);
    assert_eq!(slopes("logsumexp(a, axes=[0])", &[f64::NEG_INFINITY, 4.0], &[0.0; 2])[0], [0.0, 1.0]);
    assert_eq!(slopes("cast(cast(a, i32), f64) * b", &[2.5], &[3.0]), [[0.0], [2.0]]);
}

#[test]
fn halves_count_in_f32_and_keep_their_dtype() {
    let graph = with("x: f16[n]", "cast(mean(x), f64) * 1024");
    let backward = graph.gradient(&GradientOptions::new().unit_cotangents(true)).unwrap();
    let gradient = interpret(&backward, &[tensor(&vec![f16::ONE; 1 << 16], &[1 << 16])]).unwrap().remove(0);
    assert_eq!(gradient.to_vec::<f16>().unwrap(), vec![f16::from_f32(1.0 / 64.0); 1 << 16]);
}

#[test]
fn options_shape_the_signature() {
    let graph = function("func f(a: f32[n], i: i32[n], b: f32[n]) -> (y, k, z) {\n y = a * b\n k = i\n z = a\n }");
    let names = |options: GradientOptions| {
        let signature = graph.gradient(&options).unwrap().signature().clone();
        let inputs: Vec<String> = signature.inputs.into_iter().map(|input| input.name).collect();
        let outputs: Vec<String> = signature.outputs.into_iter().map(|output| output.name).collect();
        format!("{} -> {}", inputs.join(" "), outputs.join(" "))
    };
    assert_eq!(names(GradientOptions::new()), "a i b d_y d_z -> d_a d_b");
    assert_eq!(names(GradientOptions::new().of(["z"]).with_respect_to(["b", "a"])), "a i b d_z -> d_b d_a");
    assert_eq!(names(GradientOptions::new().reuse_outputs(true)), "a i b y z d_y d_z -> d_a d_b");
    assert_eq!(names(GradientOptions::new().unit_cotangents(true).return_values(true)), "a i b -> y k z d_a d_b");

    assert_fails(graph.gradient(&GradientOptions::new().with_respect_to(["i"])), "the input `i` is i32[n]");
    assert_fails(graph.gradient(&GradientOptions::new().of(["k"])), "the output `k` is i32[n]");
    assert_fails(graph.gradient(&GradientOptions::new().of(["a"])), "no output `a`");
    assert_fails(graph.gradient(&GradientOptions::new().of(["y", "y"])), "`y` is chosen twice");
    assert_fails(with("i: i32[n]", "cast(i, f32)").gradient(&GradientOptions::new()), "no float input");
}

#[test]
fn inside_a_builder() {
    let builder = Builder::new("f");
    let x = builder.input("x", DType::F64, [2]);
    let weights = x.exp();
    let y = (weights / weights.sum(&[0], true)).index_axis(0, 0) + (x * x.stop_gradient()).sum(&[0], false);
    let gradients = builder.gradients(&[(y, builder.scalar(DType::F64, 4))], &[weights, x]);
    builder.output("d_weights", gradients[0]);
    builder.output("d_x", gradients[1]);
    let gradients = interpret(&builder.finish().unwrap(), &[tensor(&[1.0, 1.0], &[2])]).unwrap();
    let expected = [(-1.0_f64).exp(), -(-1.0_f64).exp(), 5.0, 3.0];
    assert!(gradients.iter().flat_map(floats).zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-12));

    let builder = Builder::new("f");
    let x = builder.input("x", DType::F64, [2]);
    builder.gradients(&[(x, builder.scalar(DType::F64, 1))], &[x]);
    let error = builder.finish().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert_fails(Err::<(), _>(error), "a result is f64[2], but its cotangent is f64[]");
}

#[test]
fn an_opaque_node_is_an_error_only_on_the_path() {
    let copy = Callback::new("copy", |operands, results| {
        results[0].bytes_mut().copy_from_slice(operands[0].bytes());
        Ok(())
    });
    let builder = Builder::new("f");
    let (x, w) = (builder.input("x", DType::F64, [1]), builder.input("w", DType::F64, [1]));
    builder.output("y", builder.opaque(&copy, &[x], &[x.ty()])[0] * w);
    let graph = builder.finish().unwrap();
    assert_fails(graph.gradient(&GradientOptions::new()), "the opaque op `copy` has no gradient");

    let backward = graph.gradient(&GradientOptions::new().with_respect_to(["w"]).unit_cotangents(true)).unwrap();
    assert_eq!(floats(&interpret(&backward, &[tensor(&[3.0], &[1]), tensor(&[5.0], &[1])]).unwrap()[0]), [3.0]);
}

#[test]
fn a_long_chain_of_diamonds_grows_linearly() {
    let builder = Builder::new("f");
    let x = builder.input("x", DType::F64, [1]);
    builder.output("y", (0..5_000).fold(x, |x, _| x.maximum(x)));
    let graph = builder.finish().unwrap();
    let backward = graph.gradient(&GradientOptions::new()).unwrap();
    assert!(backward.len() < 30 * graph.len());
    assert_eq!(floats(&interpret(&backward, &[tensor(&[1.0], &[1]), tensor(&[3.0], &[1])]).unwrap()[0]), [3.0]);
}
