//! The structure of models and of their files, good and bad.

use std::fs;
use std::path::Path;

use fuselift_ir::DType::{F32, I64};
use fuselift_ir::ErrorKind;
use half::f16;

use super::*;
use crate::onnx::{from_bytes, load};

fn with_x(opset: i64) -> Model {
    Model::new(opset).input("x", F32, "2")
}

#[test]
fn nodes_may_come_in_any_order() {
    let model = with_x(13).node("y = Relu(t)").node("t = Neg(x)");
    assert_eq!(model.run(&[vector(&[-1f32, 2.0])]), [vector(&[1f32, 0.0])]);
}

#[test]
fn a_long_chain_in_reverse_needs_no_stack() {
    const LENGTH: usize = 20_000;
    let mut model = with_x(13).node(&format!("y = Reshape(x, s{LENGTH})")).ints("s0", &[2, 1]);
    for step in (0..LENGTH).rev() {
        model = model.node(&format!("s{} = Neg(s{step})", step + 1));
    }
    assert_eq!(model.output_type(), "f32[2, 1]");
}

#[test]
fn a_malformed_graph_is_refused_with_the_place() {
    let cases = [
        (with_x(13).node("y = Add(x, t)").node("t = Neg(y)"), "cycle: 'y' depends on itself"),
        (with_x(13).node("y = Add(x, z)"), "Add node 'y': no input, initializer or node defines 'z'"),
        (with_x(13).node("y = Add(x)"), "Add node 'y': input 1 is missing"),
        (with_x(13).node("y = Neg(x, x)"), "the op has no input 1"),
        (with_x(13).node("y, t = Neg(x)"), "the op has no output 1"),
        (with_x(13).node("y = Neg(x)").node("y = Abs(x)"), "'y' is defined twice"),
        (with_x(13).node("t = Neg(x)"), "no outputs"),
        (with_x(13).input("z", F32, "3").node("y = Add(x, z)"), "Add node 'y': add(f32[2], f32[3])"),
        (with_x(13).node("y = Softmax(x)").with("axis", 1), "axis 1 is out of range for f32[2]"),
        (with_x(13).node("y = Elu(x)").with("alpha", 1), "'alpha' must be of the type Float"),
    ];
    for (model, expected) in cases {
        assert_eq!(assert_fails(model.import(), expected).kind(), ErrorKind::InvalidInput, "{expected}");
    }
}

#[test]
fn what_is_not_understood_is_never_ignored() {
    let cases = [
        (with_x(13).node("y = Relu(x)").with("leak", 0.1), "the attribute 'leak' is not supported"),
        (with_x(18).node("y = ReduceMax(x)").with("axes", vec![0]), "'axes' is not supported in opset 18"),
        (with_x(20).node("y = Gelu(x)").with("approximate", "fast"), "'fast' is not supported"),
        (with_x(19).node("y = Cast(x)").with("to", 17), "float8e4m3fn"),
        (with_x(13).initializer("on", scalar(true)).node("y = Dropout(x, , on)"), "training"),
        (with_x(6).node("y = Relu(x)"), "opset 6"),
        (with_x(1000).node("y = Relu(x)"), "opset 1000"),
    ];
    for (model, expected) in cases {
        assert_eq!(assert_fails(model.import(), expected).kind(), ErrorKind::Unsupported, "{expected}");
    }
}

#[test]
fn a_flag_is_0_or_1() {
    let pool = Model::new(13).input("x", DType::F32, "1, 1, 4").node("y = MaxPool(x)").with("kernel_shape", vec![2]);
    assert_fails(pool.with("storage_order", 5).import(), "attribute 'storage_order': it is 5, but must be 0 or 1");
    assert_fails(with_x(13).node("y = ReduceMax(x)").with("keepdims", -1).import(), "must be 0 or 1");
    let product = Model::new(13).input("x", DType::F32, "2, 3").node("y = Gemm(x, x)").with("transA", 2);
    assert_eq!(product.output_type(), "f32[3, 3]");
}

#[test]
fn other_files_are_named_for_what_they_are() {
    let pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n";
    for (bytes, expected) in [
        (&pointer[..], "a Git LFS pointer"),
        (b"<!doctype html>", "a web page"),
        (b"PK\x03\x04", "a zip archive"),
        (b"\x1f\x8b\x08", "gzip"),
        (b"\x89FLM\r\n", "a fuselift module"),
        (b"\x02\0\0\0\0\0\0\0{}", "a safetensors file"),
    ] {
        assert_fails(from_bytes(bytes), expected);
    }
}

#[test]
fn all_unsupported_ops_come_in_one_message() {
    let mut model = with_x(13).node("a = Relu(x)").node("b = Spin(a)").node("c = Spin(b)").node("y = Gelu(c)");
    model.graph.node[0].domain = "com.example".into();
    model.graph.node[1].name = "first".into();
    let expected = "\n  Gelu (ai.onnx opset 13) at 'y'\n  Relu (com.example opset 1) at 'a'\n  \
                    Spin (ai.onnx opset 13) at 'first', 'c'";
    assert_eq!(assert_fails(model.import(), expected).kind(), ErrorKind::Unsupported);
}

#[test]
fn an_initializer_is_the_default_of_its_input() {
    let model = Model::new(9).input("s", I64, "1").ints("s", &[3]).node("y = ConstantOfShape(s)");
    assert_eq!(model.run(&[]), [vector(&[0f32; 3])]);
    let graph = Importer::new().feed("s", &[1]).decode(model.bytes()).unwrap();
    assert_eq!(interpret(&graph, &[vector(&[5i64])]).unwrap(), [vector(&[0f32; 5])]);
}

#[test]
fn elements_may_be_listed_instead_of_raw() {
    let empty = |literal: &Literal| TensorProto { raw_data: Default::default(), ..stored(literal) };
    let literals = [vector(&[-2i8, 3]), vector(&[f16::ONE]), vector(&[u32::MAX]), vector(&[0.5f64]), scalar(true)];
    let listed = [
        TensorProto { int32_data: vec![-2, 3], ..empty(&literals[0]) },
        TensorProto { int32_data: vec![0x3c00], ..empty(&literals[1]) },
        TensorProto { uint64_data: vec![u32::MAX.into()], ..empty(&literals[2]) },
        TensorProto { double_data: vec![0.5], ..empty(&literals[3]) },
        TensorProto { int32_data: vec![1], ..empty(&literals[4]) },
    ];
    for (tensor, literal) in listed.into_iter().zip(literals) {
        assert_eq!(Model::new(13).node("y = Constant()").with("value", Box::new(tensor)).run(&[]), [literal]);
    }
}

fn with_weights() -> Model {
    with_x(13).initializer("w", vector(&[10f32, 20.0])).node("y = Add(x, w)")
}

#[test]
fn weights_stay_in_the_buffer_of_the_model() {
    let bytes = with_weights().bytes();
    let buffer = bytes.as_ptr_range();
    assert!(buffer.contains(&from_bytes(bytes).unwrap().constant(0).bytes().as_ptr()));
}

#[test]
fn a_tensor_must_have_the_elements_that_it_claims() {
    for (dims, expected) in [(vec![1 << 40], "but 8 were given"), (vec![-2], "negative"), (vec![1 << 40; 2], "limit")] {
        let mut model = with_weights();
        model.graph.initializer[0].dims = dims;
        assert_fails(model.import(), expected);
    }
}

#[test]
fn damage_anywhere_gives_an_error_or_a_valid_graph() {
    let model = with_weights().ints("s", &[-1, 1]).ints("p", &[1, 0, 0, 2]).node("a = Reshape(y, s)");
    let model = model.node("b = Pad(a, p)").with("mode", "edge").node("c = Shape(b)").node("d = Gather(c, s)");
    let bytes = model.node("e = Expand(b, d)").node("y1, y2 = Split(e)").with("axis", 0).bytes();
    for length in 0..bytes.len() - 20 {
        assert!(from_bytes(&bytes[..length]).is_err(), "cut at {length}");
    }
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let mut damaged = bytes.clone();
        damaged[random.usize(..bytes.len())] = random.u8(..);
        match from_bytes(damaged) {
            Ok(graph) => graph.verify().unwrap(),
            Err(error) => assert_ne!(error.kind(), ErrorKind::Internal, "{error}"),
        }
    }
}

/// Writes a model whose weights are the 8 bytes from `offset` in `location`.
fn write_external_model(path: &Path, location: &str, offset: &str) {
    let mut model = with_weights();
    let entries = [("location", location), ("offset", offset), ("length", "8")];
    let tensor = &mut model.graph.initializer[0];
    tensor.external_data =
        entries.map(|(key, value)| StringStringEntryProto { key: key.into(), value: value.into() }).into();
    (tensor.is_external, tensor.raw_data) = (true, Default::default());
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, model.bytes()).unwrap();
}

#[track_caller]
fn assert_adds_external_weights(path: &Path) {
    assert_eq!(interpret(&load(path).unwrap(), &[vector(&[10f32, 20.0])]).unwrap(), [vector(&[11f32, 22.0])]);
}

#[test]
fn external_data_comes_only_from_the_folder_of_the_model() {
    let root = tempfile::tempdir().unwrap();
    let (path, outside) = (root.path().join("model/m.onnx"), root.path().join("outside"));
    write_external_model(&path, "m.onnx_data", "4");
    fs::write(path.with_file_name("m.onnx_data"), counting(&[3]).bytes()).unwrap();
    fs::write(&outside, counting(&[3]).bytes()).unwrap();
    assert_adds_external_weights(&path);
    assert_fails(from_bytes(fs::read(&path).unwrap()), "loaded from a path");

    for (location, offset, expected) in [
        ("../outside", "4", "outside the model's folder"),
        (outside.to_str().unwrap(), "4", "outside the model's folder"),
        ("m.onnx_data", "5", "the file has 12 bytes"),
        ("m.onnx_data", "18446744073709551615", "the file has 12 bytes"),
        ("m.onnx_data", "-1", "not a valid offset"),
        ("absent", "0", "initializer 'w': external data 'absent'"),
        (".", "0", "not a regular file"),
    ] {
        write_external_model(&path, location, offset);
        assert_fails(load(&path), expected);
    }
}

#[test]
#[cfg(unix)]
fn external_data_may_be_a_link_to_where_the_model_really_is() {
    use std::os::unix::fs::symlink;
    let root = tempfile::tempdir().unwrap();
    let at = |path: &str| root.path().join(path);
    write_external_model(&at("blobs/1"), "data", "4");
    fs::write(at("blobs/2"), counting(&[3]).bytes()).unwrap();
    fs::write(at("outside"), counting(&[3]).bytes()).unwrap();
    for (folder, target) in [("snapshot", "../blobs/2"), ("escape", "../outside")] {
        fs::create_dir(at(folder)).unwrap();
        symlink("../blobs/1", at(folder).join("m.onnx")).unwrap();
        symlink(target, at(folder).join("data")).unwrap();
    }
    assert_adds_external_weights(&at("snapshot/m.onnx"));
    assert_fails(load(at("escape/m.onnx")), "outside the model's folder");
}
