//! Copies of the snippets that read a model's file, which a doctest would not find.

use crate::folder::{FLOAT, Folder, INT64, onnx};

pub fn assert_is_copied(snippet: &str) {
    let [copies, wanted] = [include_str!("rust.rs"), snippet].map(|text| String::from_iter(text.split_whitespace()));
    assert!(copies.contains(&wanted), "no doctest runs this, and {} has no copy of it:\n{snippet}", file!());
}

/// They are one test, because the working folder is the whole process's.
#[test]
fn the_snippets_that_load_a_model_run() -> fuselift::Result<()> {
    let folder = Folder::new();
    std::env::set_current_dir(folder.path()).unwrap();
    folder.write("model.onnx", onnx("Neg", &[("input_ids", INT64, Some(&["batch", "tokens"]))], "logits"));

    let graph = fuselift::onnx::load("model.onnx")?; // or onnx::from_bytes(bytes)
    assert_eq!(graph.signature().outputs[0].name, "logits");

    use fuselift::{Session, SessionOptions, View};

    let session = Session::load("model.onnx", &SessionOptions::new())?;
    let tokens = View::new(&[101_i64, 7592, 102], &[1, 3])?;
    let outputs = session.run(&[("input_ids", tokens)], &["logits"])?;
    assert_eq!(outputs[0].as_slice::<i64>()?, [-101, -7592, -102]);

    folder.write("model.onnx", onnx("Unsqueeze", &[("s", FLOAT, None), ("axes", INT64, Some(&["2"]))], "y"));
    assert_eq!(fuselift::onnx::load("model.onnx").unwrap_err().kind(), fuselift::ErrorKind::NeedsInputs);

    let graph = fuselift::onnx::Importer::new().feed("s", &[1]).values("axes", &[0, 2]).load("model.onnx")?;
    assert_eq!(graph.signature().outputs[0].ty.shape.len(), 3);

    std::env::set_current_dir(crate::pages::root()).unwrap();
    Ok(())
}
