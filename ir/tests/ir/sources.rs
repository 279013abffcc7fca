//! Where the builder, the text form and gradients say that nodes came from.

use fuselift_ir::{
    BinaryOp, Builder, ConvOptions, DType, GradientOptions, Graph, Origin, Source, Trip, Value, parse, shape,
};

/// With those of its subgraphs.
fn sources(graph: &Graph) -> Vec<(&'static str, Source)> {
    let of_node = |node| {
        let inner = graph.op(node).subgraphs().iter().flat_map(|inner| sources(inner));
        inner.chain([(graph.op(node).name(), graph.describe_source(graph.source(node)).clone())])
    };
    graph.nodes().flat_map(of_node).collect()
}

#[test]
fn no_node_points_into_the_builder() {
    fn at(x: Value<'_>) -> Value<'_> {
        x.argsort(1, false)
    }
    fn image(x: Value<'_>) -> Value<'_> {
        x.reshape([1, 2, 8])
    }
    let ops: &[fn(Value<'_>) -> Value<'_>] = &[
        |x| 1.0 - (-x % 2 + x).pow(4).clamp(0, 1),
        |x| x.gt(0).select(1.0, x).leaky_relu(0.1).gelu().gelu_tanh().silu().softplus().hard_swish().logaddexp(x),
        |x| x.softmax(&[1]).rms_norm(&[1], Some(x), 1e-5).logsumexp(&[0], false).argmax(&[], false),
        |x| x.matmul(x).contract(x.index_axis(0, 1), &[1], false).matmul(x),
        |x| x.transpose(&[1, 0]).expand_dims(&[0]).squeeze(&[0]).pad([(1, 1), (0, 2)], 0).slice([1..3, 0..2]),
        |x| x.builder().concat(&[x, x], 0).slice_axis(0, 1..).broadcast_with([2, 1, 1]).window(1, 2, 1, 1),
        |x| x.gather(at(x), 0),
        |x| x.scatter(at(x), x, 1, Some(BinaryOp::Add)).take_along_axis(at(x), 1).cumsum(0).cumprod(1),
        |x| x.sort(0, true).top_k(2, 1, true).0.gt(0).flat_nonzero(),
        |x| image(x).conv(x.reshape([2, 2, 4]), &ConvOptions::new().padding([(1, 1)]).dilations([2])),
        |x| image(x).conv_transpose(x.reshape([2, 2, 4]), &ConvOptions::new().strides([2]).dilations([3])),
        |x| x.builder().branch("n", || vec![x * 2], || vec![x.stop_gradient()])[0],
        |x| {
            let other = x.builder().input("other", DType::F32, shape!["m", 4]);
            x.builder().repeat("n", &[other], |_, carried| Trip::new([carried[0] + 1]).stack([x]))[0]
        },
        |x| x.builder().gradients(&[(x.exp(), x), (x, x), (x, x)], &[x, x.cast(DType::F64)])[0],
    ];
    for (row, op) in ops.iter().enumerate() {
        let builder = Builder::new("f");
        builder.input("sizes", DType::F32, ["n"]);
        builder.output("y", op(builder.input("x", DType::F32, [4, 4])));
        for (op, source) in sources(&builder.finish().unwrap()) {
            assert!(matches!(source.origin, Origin::Rust(at) if at.file() == file!()), "row {row}: {op} at {source}");
        }
    }
}

fn lines_of(graph: &Graph, op: &str) -> Vec<String> {
    let own = sources(graph).into_iter().filter(|(name, _)| *name == op);
    own.map(|(_, source)| source.place().to_string()).collect()
}

#[test]
fn text_gives_each_op_its_token() {
    let text = "func f(x: f32[n]) -> (y) {
p = softmax(2 * x, axes=[0])
y = if n {
yield -p[::-1]
} else {
yield p
}
}";
    let graph = parse(text).unwrap().into_functions().remove(0);
    let found = ["exp", "mul", "neg", "slice", "if"].map(|op| lines_of(&graph, op).join("; "));
    let mul = "line 2, column 15; line 2, column 5";
    assert_eq!(found, ["line 2, column 5", mul, "line 4, column 7", "line 4, column 9", "line 3, column 5"]);
}

#[test]
fn a_gradient_points_at_what_it_differentiates() {
    let text = "func f(x: f32[n], unused: f32[n]) -> (y) {\ns = sin(x)\ny = s * s\n}";
    let forward = parse(text).unwrap().into_functions().remove(0);
    for options in [GradientOptions::new(), GradientOptions::new().unit_cotangents(true)] {
        let backward = forward.gradient(&options).unwrap();
        assert_eq!(lines_of(&backward, "sin"), ["line 2, column 5"]);
        assert_eq!(lines_of(&backward, "cos"), ["line 2, column 5 (gradient)"]);
        assert!(sources(&backward).iter().all(|(_, source)| matches!(source.origin, Origin::Text { .. })));
    }
}
