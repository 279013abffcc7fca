//! Symbolic sizes, and tensors that give sizes.

use fuselift_ir::DType::{F32, I32, I64};
use fuselift_ir::ErrorKind;

use super::*;

/// `x`, with its first two sizes as the vectors `batch` and `length`, computed as exporters do.
fn with_sizes() -> Model {
    let model = Model::new(13).input("x", F32, "b, n, 6").initializer("at1", scalar(1i64));
    let model = model.ints("zero", &[0]).ints("one", &[1]).ints("two", &[2]).node("s = Shape(x)");
    model.node("batch = Slice(s, zero, one)").node("n = Gather(s, at1)").node("length = Unsqueeze(n, zero)")
}

#[test]
fn a_shape_chain_becomes_size_arithmetic() {
    let heads = with_sizes().ints("tail", &[2, -1]).node("t = Concat(batch, length, tail)").with("axis", 0);
    let heads = heads.node("y = Reshape(x, t)");
    assert_eq!(heads.output_type(), "f32[b, n, 2, 3]");
    assert_eq!(heads.import().unwrap().signature().constraints, []);
    assert_eq!(heads.run(&[counting(&[2, 0, 6])]), [counting(&[2, 0, 2, 3])]);

    let count = with_sizes().node("all = ReduceProd(s)").node("half = Div(all, two)");
    assert_eq!(count.node("y = ConstantOfShape(half)").output_type(), "f32[3*b*n]");

    let positions = with_sizes().initializer("at0", scalar(0i64)).node("y = Range(at0, n, at1)");
    assert_eq!(positions.output_type(), "i64[n]");
    assert_eq!(positions.run(&[counting(&[1, 3, 6])]), [vector(&[0i64, 1, 2])]);
}

#[test]
fn the_exported_form_of_expand_keeps_its_sizes_simple() {
    let model = with_sizes().ints("keep", &[-1]).node("t = Concat(batch, keep, length)").with("axis", 0);
    let model = model.node("open = Equal(t, keep)").node("u = Where(open, one, t)");
    assert_eq!(model.initializer("w", counting(&[4, 1])).node("y = Expand(w, u)").output_type(), "f32[b, 4, n]");
}

#[test]
fn a_table_cut_to_the_length_keeps_that_size() {
    let model = with_sizes().initializer("table", counting(&[4, 6])).node("rows = Slice(table, zero, length)");
    let model = model.node("y = Add(x, rows)");
    assert_eq!(model.output_type(), "f32[b, n, 6]");
    assert_fails(interpret(&model.import().unwrap(), &[counting(&[1, 5, 6])]), "broadcast");
}

#[test]
fn sizes_are_also_ordinary_tensors() {
    let model = with_sizes().node("y = Mul(s, two)").node("y1 = Size(x)");
    assert_eq!(model.run(&[counting(&[2, 5, 6])]), [vector(&[4i64, 10, 12]), scalar(60i64)]);
}

#[test]
fn size_arithmetic_truncates_and_does_not_wrap() {
    let model = Model::new(13).input("k", I32, "1").initializer("d", vector(&[-2i32])).node("q = Div(k, d)");
    let model = model.node("p = Mul(q, q)").node("s = Cast(p)").with("to", 7).node("y = ConstantOfShape(s)");
    assert_eq!(model.run(&[vector(&[7i32])])[0].shape(), [9]);
    assert_fails(interpret(&model.import().unwrap(), &[vector(&[1i32 << 17])]), "must fit i32");
}

#[test]
fn only_an_input_that_gives_sizes_becomes_a_host_input() {
    let model = Model::new(13).input("x", I64, "1").input("s", I64, "2").node("y = Expand(x, s)");
    let graph = model.import().unwrap();
    assert_eq!(Vec::from_iter(graph.signature().inputs.iter().map(|input| input.host_values.len())), [0, 2]);
    assert_eq!(model.run(&[vector(&[7i64]), vector(&[1i64, 2])]), [tensor(&[7i64, 7], &[1, 2])]);
}

#[test]
fn a_shape_given_at_run_time_may_hold_0_and_minus_1() {
    let graph =
        Model::new(13).input("x", F32, "2, n, 4").input("s", I64, "3").node("y = Reshape(x, s)").import().unwrap();
    let reshape = |entries: [i64; 3]| interpret(&graph, &[counting(&[2, 3, 4]), vector(&entries)]);
    for (entries, shape) in [([4, 2, 3], [4, 2, 3]), ([0, -1, 2], [2, 6, 2]), ([-1, 0, 1], [8, 3, 1])] {
        assert_eq!(reshape(entries).unwrap(), [counting(&shape)]);
    }
    assert_fails(reshape([-1, -1, 24]), "one -1");
    assert_fails(reshape([5, -1, 1]), "number of elements");
}

#[test]
fn sizes_with_other_names_may_be_equal_or_1() {
    let graph = Model::new(13).input("a", F32, "n").input("b", F32, "m").node("y = Add(a, b)").import().unwrap();
    let add = |a, b| interpret(&graph, &[counting(&[a]), counting(&[b])]);
    assert_eq!(add(2, 2).unwrap(), [vector(&[0f32, 2.0])]);
    assert_eq!(add(1, 3).unwrap(), [counting(&[3])]);
    assert_fails(add(2, 3), "broadcast");
}

#[test]
fn a_formula_or_a_placeholder_is_an_unknown_size() {
    let dims = "floor(W/2 - 1/2) + 1, floor(W/2 - 1/2) + 1, ?, , -1, None, batch_size";
    let model = Model::new(13).input("x", F32, dims).node("y = Neg(x)");
    assert_eq!(model.output_type(), "f32[x.dim0, x.dim1, x.dim2, x.dim3, x.dim4, x.dim5, batch_size]");
}

#[test]
fn axes_from_an_input_are_fixed_at_import_and_checked_in_each_call() {
    let model = Model::new(13).input("x", F32, "2, 2").input("axes", I64, "1").node("y = ReduceSum(x, axes)");
    assert_eq!(assert_fails(model.import(), "must be known at import").kind(), ErrorKind::NeedsInputs);
    let graph = Importer::new().values("axes", &[1]).decode(model.bytes()).unwrap();
    let sum = |axis: i64| interpret(&graph, &[counting(&[2, 2]), vector(&[axis])]);
    assert_eq!(sum(1).unwrap(), [tensor(&[1f32, 5.0], &[2, 1])]);
    assert_fails(sum(0), "was imported for");
}

#[test]
fn squeezing_every_axis_fixes_the_rank() {
    let model = Model::new(13).input("x", F32, "n, 1, 2").node("y = Squeeze(x)");
    assert_eq!(model.output_type(), "f32[n, 2]");
    assert_fails(interpret(&model.import().unwrap(), &[counting(&[1, 1, 2])]), "must not be 1");
    let graph = Importer::new().feed("x", &[1, 1, 2]).decode(model.bytes()).unwrap();
    assert_eq!(interpret(&graph, &[counting(&[1, 1, 2])]).unwrap(), [counting(&[2])]);
}

#[test]
fn an_undeclared_rank_comes_from_the_feed() {
    let mut model = Model::new(13).input("x", F32, "").node("y = Abs(x)");
    model.graph.input[0].r#type.as_mut().unwrap().tensor_type.as_mut().unwrap().shape = None;
    assert_fails(model.import(), "input 'x': its rank is not declared");
    let graph = Importer::new().feed("x", &[2, 2]).decode(model.bytes()).unwrap();
    assert_eq!(interpret(&graph, &[counting(&[3, 1])]).unwrap(), [counting(&[3, 1])]);
}

#[test]
fn sizes_that_depend_on_data_are_read_at_run_time() {
    let model = Model::new(13).input("x", F32, "2").node("s = Cast(x)").with("to", 7).node("y = ConstantOfShape(s)");
    assert_eq!(model.run(&[vector(&[2.5_f32, 3.0])])[0].shape(), [2, 3]);
    assert_fails(interpret(&model.import().unwrap(), &[vector(&[2.0_f32, -1.0])]), "must not be negative");
}

#[test]
fn the_size_that_a_convolution_leaves_is_known_not_to_be_negative() {
    let model = Model::new(13).input("x", F32, "1, 1, n").initializer("w", counting(&[1, 1, 4]));
    let model =
        model.initializer("zero", scalar(0i64)).initializer("one", scalar(1i64)).initializer("two", scalar(2i64));
    let model = model.node("c = Conv(x, w)").node("s = Shape(c)").node("m = Gather(s, two)");
    let model = model.node("r = Range(zero, m, one)").node("f = Cast(r)").with("to", 1).node("y = Add(c, f)");
    assert_eq!(model.output_type(), "f32[1, 1, n - 3]");
}

#[test]
fn a_size_from_constant_floats_is_a_number() {
    let model = Model::new(13).initializer("area", vector(&[17.5f32])).node("side = Sqrt(area)");
    let model = model.node("s = Cast(side)").with("to", 7).node("y = ConstantOfShape(s)");
    assert_eq!(model.output_type(), "f32[4]");
}

#[test]
fn an_exported_formula_for_the_size_of_a_convolution_agrees_with_it() {
    let model = Model::new(13).input("x", F32, "1, 1, n").initializer("w", counting(&[1, 1, 3]));
    let model = model.ints("one", &[1]).ints("two", &[2]).node("c = Conv(x, w)").with("strides", vec![2]);
    let model = model.with("pads", vec![1, 1]).node("s = Shape(x)").node("n = Gather(s, two)").node("a = Sub(n, one)");
    let model = model.node("b = Div(a, two)").node("m = Add(b, one)").node("y = Reshape(c, m)");
    assert_eq!(model.output_type(), "f32[(n + 1) // 2]");
}
