//! Where a session's weights come from, and that they are neither copied nor kept.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use fuselift_ir::DType::{F32, I64};

use super::sessions::run;
use super::*;
use crate::{Session, SessionOptions};

/// Looks up rows of a table `w`, which is in the file `data`.
fn lookup(rows: usize) -> Model {
    let mut model = Model::new(13).input("i", I64, "n").node("y = Gather(w, i)");
    let location = StringStringEntryProto { key: "location".into(), value: "data".into() };
    model.graph.initializer.push(TensorProto {
        name: "w".into(),
        dims: vec![rows as i64, 2],
        data_type: number_of(F32),
        external_data: vec![location],
        is_external: true,
        ..Default::default()
    });
    model
}

fn last_row(session: &Session) -> Result<Vec<f32>> {
    run(session, &[("i", vector(&[-1i64]))], &[])?[0].to_vec()
}

fn write_safetensors(path: &Path, name: &str, literal: &Literal) {
    let (shape, length) = (literal.shape(), literal.bytes().len());
    let header = format!(r#"{{"{name}":{{"dtype":"F32","shape":{shape:?},"data_offsets":[0,{length}]}}}}"#);
    fs::write(path, [&(header.len() as u64).to_le_bytes(), header.as_bytes(), literal.bytes()].concat()).unwrap();
}

fn reading(file: Literal) -> impl Fn(u64, &mut [u8]) -> std::io::Result<()> {
    move |offset, bytes| std::io::Read::read_exact(&mut &file.bytes()[offset as usize..], bytes)
}

#[test]
fn a_large_tensor_is_read_only_when_it_is_compiled() {
    const ROWS: usize = 5000;
    let load = |file: Literal| {
        let options = SessionOptions::new().external_reader("data", 8 * ROWS as u64, reading(file));
        Session::from_bytes(lookup(ROWS).bytes(), &options).unwrap()
    };
    assert_eq!(last_row(&load(counting(&[ROWS, 2]))).unwrap(), [9998.0, 9999.0]);
    assert_fails(last_row(&load(counting(&[ROWS]))), "cannot read 40000 bytes of external data");
}

#[test]
fn the_caller_may_give_the_weights() {
    let (folder, table) = (tempfile::tempdir().unwrap(), counting(&[3, 2]));
    let at = |name: &str| folder.path().join(name);
    fs::write(at("data"), table.bytes()).unwrap();
    write_safetensors(&at("right"), "w", &table);
    write_safetensors(&at("other"), "v", &table);
    let (load, new) = (|options: SessionOptions| Session::from_bytes(lookup(3).bytes(), &options), SessionOptions::new);
    for options in [
        new().external_folder(folder.path()),
        new().external_file("data", table.bytes().to_vec()),
        new().external_reader("data", 24, reading(table.clone())),
        new().initializer("w", table.clone()),
        new().safetensors(at("right")),
    ] {
        assert_eq!(last_row(&load(options).unwrap()).unwrap(), [4.0, 5.0]);
    }
    assert_fails(load(new()), "external data 'data': it was not given");
    assert_fails(load(new().external_file("data", [0; 5])), "the file has 5 bytes");
    assert_fails(load(new().external_reader("data", 5, reading(table.clone()))), "the file has 5 bytes");
    assert_eq!(crate::onnx::external_locations(lookup(3).bytes()).unwrap(), ["data".to_owned()].into());
    assert_fails(load(new().initializer("w", counting(&[2, 3]))), "it is f32[3, 2], but f32[2, 3] was given");
    assert_fails(load(new().initializer("v", table)), "invalid initializer 'v'");
    assert_fails(load(new().safetensors(at("other"))), "none of its tensors");
    assert_fails(load(new().safetensors(at("data"))), "not a safetensors file");
    assert_fails(load(new().external_file("data", "version https://git-lfs.github.com/spec/v1")), "Git LFS pointer");

    let mut complex = fs::read(at("right")).unwrap();
    let dtype = complex.windows(3).position(|text| text == b"F32").unwrap();
    complex[dtype] = b'C';
    fs::write(at("complex"), complex).unwrap();
    assert_fails(load(new().safetensors(at("complex"))), "tensor 'w': the dtype \"C32\" is not supported");
}

#[test]
#[cfg(all(unix, target_pointer_width = "64"))]
fn a_model_may_have_more_than_4_gb() {
    use std::os::unix::fs::FileExt;
    const ROWS: usize = 600_000_000;
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("m.onnx"), lookup(ROWS).bytes()).unwrap();
    // All the rest is a hole.
    let data = fs::File::create(folder.path().join("data")).unwrap();
    data.write_all_at(vector(&[7f32, 8.0]).bytes(), 8 * (ROWS as u64 - 1)).unwrap();
    let session = Session::load(folder.path().join("m.onnx"), &SessionOptions::new()).unwrap();
    assert_eq!(last_row(&session).unwrap(), [7.0, 8.0]);
}

#[test]
#[cfg(unix)]
fn a_mapped_file_may_be_replaced_but_not_written_to() {
    const ROWS: usize = 200_000;
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    let load = || {
        fs::write(at("new"), counting(&[ROWS, 2]).bytes()).unwrap();
        fs::rename(at("new"), at("data")).unwrap();
        Session::load(at("m.onnx"), &SessionOptions::new()).unwrap()
    };
    fs::write(at("m.onnx"), lookup(ROWS).bytes()).unwrap();
    let (earlier, later) = (load(), load());
    fs::write(at("data"), "cut short").unwrap();
    assert_eq!(last_row(&earlier).unwrap(), [399_998.0, 399_999.0]);
    assert_fails(last_row(&later), "data has changed since it was loaded");
}

#[test]
#[cfg(unix)]
fn a_file_that_only_a_node_names_is_watched_too() {
    const ROWS: usize = 200_000;
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    let mut model = lookup(ROWS);
    let table = Box::new(model.graph.initializer.remove(0));
    fs::write(at("m.onnx"), model.node("w = Constant()").with("value", table).bytes()).unwrap();
    fs::write(at("data"), counting(&[ROWS, 2]).bytes()).unwrap();
    let session = Session::load(at("m.onnx"), &SessionOptions::new()).unwrap();
    fs::write(at("data"), "cut short").unwrap();
    assert_fails(last_row(&session), "data has changed since it was loaded");
}

#[test]
fn dropping_a_session_frees_its_weights() {
    let table: Arc<[u8]> = counting(&[3, 2]).bytes().into();
    let session = Session::from_bytes(lookup(3).bytes(), &SessionOptions::new().external_file("data", table.clone()));
    last_row(session.as_ref().unwrap()).unwrap();
    assert_eq!(Arc::strong_count(&table), 2);
    drop(session);
    assert_eq!(Arc::strong_count(&table), 1);
}

#[test]
fn each_import_shares_the_forms_derived_from_an_initializer() {
    let mut model = Model::new(13).input("x", F32, "2").node("t = Add(x, raw)").node("y = Add(t, listed)");
    model = model.initializer("raw", counting(&[2])).initializer("listed", counting(&[2]));
    (model.graph.initializer[1].raw_data, model.graph.initializer[1].float_data) = (Default::default(), vec![3.0, 4.0]);
    let model = crate::onnx::Model::from_bytes(model.bytes(), &Default::default()).unwrap();
    let derive = |recipe: &str, form: f32| -> Vec<Literal> {
        let graph = model.import(&Importer::new()).unwrap();
        graph.constants().iter().map(|constant| constant.derive(recipe, || Ok(scalar(form))).unwrap()).collect()
    };
    let in_use = derive("one", 1.0);
    assert_eq!(derive("one", 2.0), [scalar(1f32), scalar(1f32)]);
    assert_eq!(derive("another", 3.0), [scalar(3f32), scalar(3f32)]);
    drop(in_use);
    assert_eq!(derive("one", 4.0), [scalar(4f32), scalar(4f32)]);
}

#[test]
fn a_symbolic_dimension_can_be_fixed() {
    let options = SessionOptions::new().initializer("w", counting(&[3, 2])).dimension("n", 4);
    assert_fails(last_row(&Session::from_bytes(lookup(3).bytes(), &options).unwrap()), "`i` must be i64[4]");
}
