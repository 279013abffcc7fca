//! Subgraphs, and sizes that depend on data.

use fuselift_ir::ErrorKind;

use super::*;
use crate::onnx::nested::Nested;

impl From<Model> for AttributeProto {
    fn from(body: Model) -> AttributeProto {
        AttributeProto { r#type: AttributeType::Graph.into(), g: Some(Nested(body.graph.into())), ..Default::default() }
    }
}

fn body() -> Model {
    Model::new(18)
}

#[test]
fn a_size_that_an_arm_has_read_is_read_again_after_it() {
    let model = Model::new(18).input("x", DType::F32, "n").input("flag", DType::Bool, "").ints("zero", &[0]);
    let model = model.node("end = ArgMax(x)").node("y_inside = If(flag)");
    let model = model.with("then_branch", body().node("y = Slice(x, zero, end)"));
    let model = model.with("else_branch", body().node("y = Identity(x)")).node("y_after = Slice(x, zero, end)");
    let (x, head) = (vector(&[1.0_f32, 2.0, 9.0, 3.0]), vector(&[1.0_f32, 2.0]));
    assert_eq!(model.run(&[x.clone(), scalar(true)]), [head.clone(), head.clone()]);
    assert_eq!(model.run(&[x.clone(), scalar(false)]), [x, head]);
}

#[test]
fn arms_of_different_ranks_need_a_condition_that_the_inputs_decide() {
    let with_condition = |dims: &str, nodes: [&str; 2]| {
        let model = Model::new(18).input("x", DType::I64, dims).ints("one", &[1]).node(nodes[0]).node(nodes[1]);
        let model = model.node("y = If(c)").with("then_branch", body().node("y = Unsqueeze(x, one)"));
        model.with("else_branch", body().node("y = Identity(x)"))
    };
    let on_its_length = ["length = Shape(x)", "c = Equal(length, one)"];
    assert_eq!(with_condition("1", on_its_length).output_type(), "i64[1, 1]");
    assert_eq!(with_condition("n", on_its_length).import().unwrap_err().kind(), ErrorKind::NeedsInputs);
    let on_its_data = with_condition("n", ["top = ReduceMax(x)", "c = Equal(top, one)"]);
    assert_eq!(assert_fails(on_its_data.import(), "dtype and rank").kind(), ErrorKind::Unsupported);
}

#[test]
fn a_scan_of_opset_8_pads_its_shorter_entries() {
    let step = body().input("total", DType::F32, "").input("next", DType::F32, "");
    let step = step.node("y_total = Add(total, next)").node("y_shown = Identity(y_total)");
    let model = Model::new(8).input("start", DType::F32, "2").input("x", DType::F32, "2, 3").ints("lengths", &[3, 2]);
    let model = model.node("y_last, y_all = Scan(lengths, start, x)").with("num_scan_inputs", 1).with("body", step);
    let outputs = model.with("directions", vec![1]).run(&[vector(&[0.0_f32, 10.0]), counting(&[2, 3])]);
    assert_eq!(outputs, [vector(&[3.0_f32, 17.0]), tensor(&[2.0_f32, 3.0, 3.0, 14.0, 17.0, 0.0], &[2, 3])]);
}

#[test]
fn both_arms_can_read_one_initializer_of_4_bits() {
    let model = Model::new(21).input("flag", DType::Bool, "").initializer("scale", scalar(2_f32));
    let mut model = model.initializer("w", vector(&[0xe1_u8])).node("y = If(flag)");
    (model.graph.initializer[1].dims, model.graph.initializer[1].data_type) = (vec![2], 22);
    let arm = || body().node("y = DequantizeLinear(w, scale)");
    let model = model.with("then_branch", arm()).with("else_branch", arm());
    for flag in [false, true] {
        assert_eq!(model.run(&[scalar(flag)]), [vector(&[2_f32, -4.0])]);
    }
}

#[test]
fn a_loop_cannot_exchange_the_sequences_that_it_carries() {
    let with_results = |first: &str, second: &str| {
        let inputs = ["trip", "go", "p", "q"];
        let step = inputs.into_iter().fold(body(), |step, name| step.input(name, DType::I64, ""));
        let step = step.node("y_go = Identity(go)").node(first).node(second);
        let model = Model::new(18).input("n", DType::I64, "").node("s = SequenceEmpty()");
        model.node("a, b = Loop(n, , s, s)").with("body", step).node("y = SequenceLength(a)")
    };
    let in_place = with_results("y_p = SequenceInsert(p, trip)", "y_q = Identity(q)");
    assert_eq!(in_place.run(&[scalar(3_i64)]), [scalar(3_i64)]);
    let exchanged = with_results("y_p = SequenceInsert(q, trip)", "y_q = Identity(p)");
    assert_fails(exchanged.import(), "may only be appended to");
}

#[test]
fn a_scan_checks_its_lengths_and_directions() {
    let with_lengths = |dims: &str| {
        let step = body().input("next", DType::F32, "").node("y = Neg(next)");
        let model = Model::new(8).input("lengths", DType::I64, dims).input("x", DType::F32, "2, 3");
        model.node("y = Scan(lengths, x)").with("num_scan_inputs", 1).with("body", step)
    };
    with_lengths("2").import().unwrap();
    for dims in ["2, 0", "2, 2"] {
        assert_fails(with_lengths(dims).import(), "reshape");
    }
    assert_fails(with_lengths("2").with("directions", vec![5]).import(), "it is 5, but must be 0 or 1");
}
