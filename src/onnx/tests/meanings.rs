//! What ops compute, above all where that changed between opsets or differs from NumPy.

use fuselift_ir::DType::F32;
use fuselift_ir::{BinaryOp, Op};

use super::*;

/// A model whose `x` is this constant.
fn on(opset: i64, x: Literal) -> Model {
    Model::new(opset).initializer("x", x)
}

#[track_caller]
fn check(model: Model, expected: &[f32]) {
    assert_close(&model.run(&[])[0], expected);
}

#[test]
fn activations() {
    let apply = |op: &str| on(29, vector(&[-2f32, 0.25, 3.0])).node(&format!("y = {op}"));
    check(apply("Elu(x)").with("alpha", 2.0), &[-1.72933, 0.25, 3.0]);
    check(apply("Selu(x)"), &[-1.52017, 0.262675, 3.1521]);
    check(apply("Celu(x)").with("alpha", 2.0), &[-1.26424, 0.25, 3.0]);
    check(apply("LeakyRelu(x)"), &[-0.02, 0.25, 3.0]);
    check(apply("PRelu(x, x)"), &[4.0, 0.25, 3.0]);
    check(apply("ThresholdedRelu(x)"), &[0.0, 0.0, 3.0]);
    check(apply("HardSigmoid(x)"), &[0.1, 0.55, 1.0]);
    check(apply("Shrink(x)").with("bias", 1.0), &[-1.0, 0.0, 2.0]);
    check(apply("Softsign(x)"), &[-0.666667, 0.2, 0.75]);
    check(apply("Mish(x)"), &[-0.252501, 0.169572, 2.98654]);
    check(apply("Gelu(x)").with("approximate", "tanh"), &[-0.0454023, 0.149675, 2.99636]);
    check(apply("GeGLU(x, x)"), &[0.0910005, 0.0374191, 8.98785]);
    check(apply("SwiGLU(x, x)"), &[0.476812, 0.035136, 8.57317]);
    check(apply("Mean(x, x, x)"), &[-2.0, 0.25, 3.0]);
    check(apply("Dropout(x)"), &[-2.0, 0.25, 3.0]);
}

#[test]
fn softmax_flattens_before_opset_13() {
    let ones = |opset, op: &str| on(opset, tensor(&[1f32; 6], &[1, 2, 3])).node(&format!("y = {op}(x)"));
    check(ones(12, "Softmax"), &[1.0 / 6.0; 6]);
    check(ones(13, "Softmax"), &[1.0 / 3.0; 6]);
    check(ones(13, "LogSoftmax").with("axis", 1), &[0.5f32.ln(); 6]);
    check(ones(12, "Hardmax"), &[1.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
    check(ones(13, "Hardmax"), &[1.0, 0.0, 0.0, 1.0, 0.0, 0.0]);
}

#[test]
fn attributes_became_inputs() {
    let x = |opset| on(opset, counting(&[4])).ints("one", &[1]).ints("three", &[3]).initializer("two", scalar(2f32));
    check(x(10).node("y = Clip(x)").with("max", 2.0), &[0.0, 1.0, 2.0, 2.0]);
    check(x(11).node("y = Clip(x, , two)"), &[0.0, 1.0, 2.0, 2.0]);
    check(x(9).node("y = Slice(x)").with("starts", vec![1]).with("ends", vec![3]), &[1.0, 2.0]);
    check(x(10).node("y = Slice(x, one, three)"), &[1.0, 2.0]);
    check(x(10).node("y = Pad(x)").with("pads", vec![1, -2]).with("value", 2.0), &[2.0, 0.0, 1.0]);
    check(x(11).ints("p", &[1, -2]).node("y = Pad(x, p, two)"), &[2.0, 0.0, 1.0]);
    check(x(12).node("a, y = Split(x)").with("split", vec![3, 1]), &[3.0]);
    check(x(13).ints("parts", &[3, 1]).node("a, y = Split(x, parts)"), &[3.0]);
    assert_eq!(x(12).node("y = Unsqueeze(x)").with("axes", vec![1]).output_type(), "f32[4, 1]");
    assert_eq!(x(13).node("y = Unsqueeze(x, one)").output_type(), "f32[4, 1]");
}

#[test]
fn reductions() {
    let x = |opset| on(opset, tensor(&[3f32, -4.0, 1.0, 1.0], &[2, 2])).ints("last", &[-1]);
    check(x(17).node("y = ReduceL2(x)").with("axes", vec![1]), &[5.0, 2f32.sqrt()]);
    check(x(18).node("y = ReduceL1(x, last)"), &[7.0, 2.0]);
    check(x(18).node("y = ReduceSumSquare(x)"), &[27.0]);
    check(x(18).node("y = ReduceSumSquare(x)").with("noop_with_empty_axes", 1), &[9.0, 16.0, 1.0, 1.0]);
    let last = x(13).node("y = ArgMax(x)").with("axis", 1).with("keepdims", 0).with("select_last_index", 1);
    assert_eq!(last.run(&[]), [vector(&[0i64, 1])]);
    assert_eq!(on(18, vector(&[i32::MAX, i32::MAX - 2])).node("y = ReduceMean(x)").run(&[]), [vector(&[i32::MAX - 1])]);
}

#[test]
fn pow_takes_mixed_types() {
    let pow = |base, exponent| on(15, base).initializer("e", exponent).node("y = Pow(x, e)").run(&[]);
    assert_eq!(pow(vector(&[3i32, 9, 2]), vector(&[5f32, 0.5, -1.0])), [vector(&[243, 3, 0])]);
    assert_eq!(pow(vector(&[-1f32]), scalar((1i64 << 24) + 1)), [vector(&[-1f32])]);
    assert_eq!(pow(vector(&[3i64]), scalar(39u8)), [vector(&[3i64.pow(39)])]);
    assert_eq!(pow(scalar(3f32), tensor(&[2f32], &[1, 1])), [tensor(&[9f32], &[1, 1])]);
}

#[test]
fn a_small_literal_exponent_becomes_products() {
    let model = Model::new(15).input("x", F32, "n").initializer("e", scalar(3i64)).node("c = CastLike(e, x)");
    let graph = model.node("y = Pow(x, c)").import().unwrap();
    let count = |op| graph.nodes().filter(|&node| *graph.op(node) == Op::Binary(op)).count();
    assert_eq!((count(BinaryOp::Pow), count(BinaryOp::Mul)), (0, 2));
}

#[test]
fn integer_ops() {
    let x = || on(28, vector(&[-7i32, 7])).initializer("k", scalar(2i32));
    assert_eq!(on(26, vector(&[true, false])).node("y = BitCast(x)").with("to", 3).run(&[]), [vector(&[1i8, 0])]);
    assert_eq!(x().node("y = Mod(x, k)").run(&[]), [vector(&[1, 1])]);
    assert_eq!(x().node("y = Mod(x, k)").with("fmod", 1).run(&[]), [vector(&[-1, 1])]);
    assert_eq!(x().node("y = BitShift(x, k)").with("direction", "RIGHT").run(&[]), [vector(&[-2, 1])]);
}

#[test]
fn normalisations() {
    let x = |opset| {
        let model = on(opset, tensor(&[1f32, 3.0, 2.0, 6.0], &[1, 2, 2]));
        model.initializer("s", vector(&[1f32, 10.0])).initializer("b", vector(&[0f32, 1.0]))
    };
    let results = x(17).node("y, y1, y2 = LayerNormalization(x, s, b)").run(&[]);
    assert_close(&results[0], &[-1.0, 11.0, -1.0, 11.0]);
    assert_close(&results[1], &[2.0, 4.0]);
    assert_close(&results[2], &[1.0, 0.5]);
    check(x(23).node("y = RMSNormalization(x, s)"), &[0.447214, 13.4164, 0.447214, 13.4164]);
    check(x(9).node("y = InstanceNormalization(x, s, b)"), &[-1.0, 1.0, -9.0, 11.0]);
    check(x(9).node("y = BatchNormalization(x, s, b, b, s)"), &[1.0, 3.0, 4.16228, 16.8114]);
    check(x(15).node("t, y = BatchNormalization(x, s, b, b, s)").with("training_mode", 1), &[0.2, 1.3]);
    check(x(13).node("y = LpNormalization(x)").with("p", 1), &[0.25, 0.75, 0.25, 0.75]);

    let group = "y = GroupNormalization(x, s, b)";
    check(x(21).node(group).with("num_groups", 1), &[-1.06904, 0.0, -4.34522, 17.0357]);
    check(x(18).node(group).with("num_groups", 2), &[-1.0, 1.0, -9.0, 11.0]);
    assert_fails(x(18).node(group).with("num_groups", 1).import(), "GroupNormalization node 'y'");
    assert_fails(x(21).node(group).with("num_groups", 0).import(), "must divide into 0 groups");
}

#[test]
fn padding_modes() {
    let pad = |mode| on(19, counting(&[3])).ints("p", &[4, 1]).node("y = Pad(x, p)").with("mode", mode);
    check(pad("edge"), &[0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 2.0, 2.0]);
    check(pad("reflect"), &[0.0, 1.0, 2.0, 1.0, 0.0, 1.0, 2.0, 1.0]);
    check(pad("wrap"), &[2.0, 0.0, 1.0, 2.0, 0.0, 1.0, 2.0, 0.0]);
}

#[test]
fn slices_clamp_their_bounds() {
    let slice = |start, end, step| {
        let model = on(13, counting(&[4])).ints("start", &[start]).ints("end", &[end]).ints("step", &[step]);
        model.node("y = Slice(x, start, end, , step)")
    };
    check(slice(1, i64::MAX, 2), &[1.0, 3.0]);
    check(slice(i64::MAX, i64::MIN, -1), &[3.0, 2.0, 1.0, 0.0]);
    check(slice(-100, i64::MIN, -1), &[0.0]);
    check(slice(3, 1, 1), &[]);
    assert_fails(slice(0, 1, 0).import(), "step");
}

#[test]
fn only_num_outputs_allows_an_uneven_split() {
    check(on(18, counting(&[5])).node("a, y = Split(x)").with("num_outputs", 2), &[3.0, 4.0]);
    assert_fails(on(13, counting(&[5])).node("a, y = Split(x)").import(), "must add up");
}

#[test]
fn rearrangements() {
    let x = || on(14, counting(&[2, 2]));
    check(x().node("y = Transpose(x)"), &[0.0, 2.0, 1.0, 3.0]);
    check(x().ints("r", &[1, 2]).node("y = Tile(x, r)"), &[0.0, 1.0, 0.0, 1.0, 2.0, 3.0, 2.0, 3.0]);
    check(x().node("y = Trilu(x)"), &[0.0, 1.0, 0.0, 3.0]);
    check(x().node("y = EyeLike(x)").with("k", -1), &[0.0, 0.0, 1.0, 0.0]);
    assert_eq!(x().node("y = Flatten(x)").with("axis", 2).output_type(), "f32[4, 1]");

    let spread = || on(13, counting(&[1, 8, 1, 1])).node("y = DepthToSpace(x)").with("blocksize", 2);
    check(spread(), &[0.0, 2.0, 4.0, 6.0, 1.0, 3.0, 5.0, 7.0]);
    check(spread().with("mode", "CRD"), &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
    assert_eq!(spread().node("y1 = SpaceToDepth(y)").with("blocksize", 2).run(&[])[1], counting(&[1, 8, 1, 1]));
}

#[test]
fn ranges_and_one_hot() {
    fn range<T: Element>([start, limit, delta]: [T; 3]) -> Vec<Literal> {
        let model = on(11, scalar(start)).initializer("limit", scalar(limit)).initializer("delta", scalar(delta));
        model.node("y = Range(x, limit, delta)").run(&[])
    }
    assert_eq!(range([10i32, 3, -3]), [vector(&[10, 7, 4])]);
    assert_eq!(range([10i64, 4, -3]), [vector(&[10i64, 7])]);
    assert_eq!(range([3i64, 1, 1]), [vector::<i64>(&[])]);
    assert_eq!(range([0.5f32, 1.1, 0.25]), [vector(&[0.5f32, 0.75, 1.0])]);

    let one_hot = |opset| {
        let model = on(opset, vector(&[0i64, -1])).initializer("depth", scalar(2f32)).initializer("v", counting(&[2]));
        model.node("y = OneHot(x, depth, v)")
    };
    check(one_hot(9), &[1.0, 0.0, 0.0, 0.0]);
    check(one_hot(11), &[1.0, 0.0, 0.0, 1.0]);
}
