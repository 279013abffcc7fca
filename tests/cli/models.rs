//! Files of models.

use crate::support::{ADD, Folder, PRINTED_SUM, RUN_ADD, npy};

#[test]
fn names_what_is_wrong_with_a_model() {
    let folder = Folder::new();
    folder.write("typo.fl", "func f(x: f32[2]) -> (y) {\n  y = x + z\n}\n");
    folder.write("large.onnx", "version https://git-lfs.github.com/spec/v1\n");
    folder.write("noise.ONNX", [0xff; 40]);
    folder.fails("run typo.fl", 1, "y = x + z");
    folder.fails("run large.onnx", 1, "Git LFS pointer");
    folder.fails("run noise.ONNX", 1, "not an ONNX model");
    folder.fails("run absent.fl", 1, "absent.fl");
    folder.fails("run x.npy", 1, ".fl, .onnx, .flm or .wasm");
}

/// A field of a protocol buffer that holds bytes or a short message.
fn field(number: u8, parts: &[&[u8]]) -> Vec<u8> {
    let contents = parts.concat();
    [&[number << 3 | 2, i8::try_from(contents.len()).unwrap().cast_unsigned()], &contents[..]].concat()
}

#[test]
fn a_file_overrides_an_onnx_initializer() {
    // y = ConstantOfShape(s) in opset 9, where s is an i64[1] input with the default [3].
    let node = field(1, &[&field(1, &[b"s"]), &field(2, &[b"y"]), &field(4, &[b"ConstantOfShape"])]);
    let initializer = field(5, &[&[1 << 3, 1, 2 << 3, 7], &field(7, &[&[3]]), &field(8, &[b"s"])]);
    let tensor_type = field(1, &[&[1 << 3, 7], &field(2, &[&field(1, &[&[1 << 3, 1]])])]);
    let input = field(11, &[&field(1, &[b"s"]), &field(2, &[&tensor_type])]);
    let graph = field(7, &[&node, &initializer, &input, &field(12, &[&field(1, &[b"y"])])]);

    let folder = Folder::new();
    folder.write("m.onnx", [graph, field(8, &[&[2 << 3, 9]])].concat());
    folder.write("s.npy", npy("<i8", "(1,)", &2i64.to_le_bytes()));
    assert_eq!(folder.succeeds("run m.onnx"), "y: f32[3] = [0.0, 0.0, 0.0]\n");
    assert_eq!(folder.succeeds("run m.onnx --input s=s.npy"), "y: f32[2] = [0.0, 0.0]\n");
}

#[test]
fn reads_other_encodings_and_line_ends() {
    let folder = Folder::new();
    let text = format!("\u{feff}{}", ADD.replace('\n', "\r\n"));
    let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for contents in [text.into_bytes(), utf16, format!("# a comment\r{ADD}").into_bytes()] {
        folder.write("add.fl", contents);
        assert_eq!(folder.succeeds(RUN_ADD), PRINTED_SUM);
    }
}
