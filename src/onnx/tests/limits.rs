//! Models at and beyond the limits.

use fuselift_ir::DType::{Bool, F32};
use fuselift_ir::ErrorKind;
use prost::encoding::{WireType, encode_key, encode_varint};

use super::*;
use crate::onnx::from_bytes;

#[track_caller]
fn assert_over_limit(result: Result<Graph>, expected: &str) {
    assert_eq!(assert_fails(result, expected).kind(), ErrorKind::OverLimit);
}

/// `bytes`, and then a field that holds `inner`. Unlike prost, it needs no stack for a deep message.
fn with_field(mut bytes: Vec<u8>, number: u32, inner: &[u8]) -> Vec<u8> {
    encode_key(number, WireType::LengthDelimited, &mut bytes);
    encode_varint(inner.len() as u64, &mut bytes);
    [&bytes, inner].concat()
}

/// `-x` inside so many Ifs on `flag`, and else `x`.
fn nested_branches(levels: usize) -> Vec<u8> {
    let mut model = Model::new(18).node("y = If(flag)").with("else_branch", Model::new(18).node("y = Identity(x)"));
    let node = model.graph.node.remove(0);
    let arm = AttributeProto { name: "then_branch".into(), r#type: AttributeType::Graph.into(), ..Default::default() };
    let around = |outer: &Model, inner: Vec<u8>| {
        let node = with_field(node.encode_to_vec(), 5, &with_field(arm.encode_to_vec(), 6, &inner));
        with_field(outer.graph.encode_to_vec(), 1, &node)
    };
    let innermost = Model::new(18).node("y = Neg(x)").graph.encode_to_vec();
    let inner = (1..levels).fold(innermost, |inner, _| around(&model, inner));
    let graph = around(&model.input("x", F32, "1").input("flag", Bool, ""), inner);
    with_field(Model::new(18).bytes(), 7, &graph)
}

#[test]
fn subgraphs_nest_200_deep() {
    let test = || {
        let graph = from_bytes(nested_branches(200)).unwrap();
        assert_eq!(interpret(&graph, &[vector(&[2_f32]), scalar(true)]).unwrap(), [vector(&[-2_f32])]);
        for levels in [201, 2000] {
            assert_over_limit(from_bytes(nested_branches(levels)), "limit of 200 levels of nesting");
        }
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(test).unwrap().join().unwrap();
}

#[test]
fn ranks_stop_at_16() {
    let with_rank = |rank| Model::new(18).input("x", F32, &"1,".repeat(rank)).ints("zero", &[0]);
    with_rank(16).node("y = Neg(x)").import().unwrap();
    for model in [
        with_rank(17).node("y = Neg(x)"),
        with_rank(16).node("y = Unsqueeze(x, zero)"),
        with_rank(1).ints("s", &[1; 17]).node("y = Reshape(x, s)"),
        with_rank(1).ints("s", &[1; 17]).node("y = ConstantOfShape(s)"),
    ] {
        assert_over_limit(model.import(), "the limit on rank is 16");
    }
}

#[test]
fn sizes_stop_at_what_fits_in_isize() {
    let with_sizes = |sizes: &[i64]| Model::new(18).input("x", F32, "4, 1").ints("s", sizes);
    for model in [
        Model::new(18).input("x", F32, "4294967296, 4294967296").node("y = Neg(x)"),
        with_sizes(&[1 << 32, 1 << 32]).node("y = ConstantOfShape(s)"),
        with_sizes(&[4, i64::MAX]).node("y = Expand(x, s)"),
        with_sizes(&[i64::MAX, 2]).node("y = Tile(x, s)"),
        with_sizes(&[i64::MAX, 0, i64::MAX, 0]).node("y = Pad(x, s)"),
    ] {
        assert_over_limit(model.import(), "over the limit of");
    }
}

#[test]
fn subgraphs_that_add_no_node_cannot_repeat_without_end() {
    let body = || Model::new(18).input("element", F32, "").node("y = Identity(element)");
    let mapping = |outer: Model, inner: Model| outer.node("mapped = SequenceMap(s)").with("body", inner);
    let innermost = body().node("same = Identity(s)");
    let model = Model::new(18).input("x", F32, "").node(&format!("s = SequenceConstruct({})", "x,".repeat(20_000)));
    let model = mapping(model.node("y_x = Neg(x)"), mapping(body(), mapping(body(), innermost)));
    assert_over_limit(model.import(), "over the limit of 3000000 steps");
}
