//! Files of arrays, as people save them and as they go wrong.

use std::io::Write;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::support::{ADD, Folder, PRINTED_SUM, RUN_ADD, floats, npy, npy_with_header};

#[test]
fn reads_every_version_and_order() {
    let folder = Folder::new();
    let by_column: Vec<u8> = [1f32, 4.0, 2.0, 5.0, 3.0, 6.0].iter().flat_map(|value| value.to_be_bytes()).collect();
    for version in 1..=3 {
        let header = "{\"shape\":(2L,3L),\"fortran_order\":True,\"descr\":\">f4\"}   \n";
        folder.write("x.npy", npy_with_header(version, header, &by_column));
        assert_eq!(folder.succeeds(RUN_ADD), PRINTED_SUM);
    }
}

#[test]
#[cfg(unix)]
fn reads_an_input_from_a_pipe() {
    use std::process::Stdio;
    let folder = Folder::new();
    let mut command = folder.command("run add.fl --input x=/dev/stdin --input bias=bias.npy");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(&folder.read("x.npy")).unwrap();
    assert_eq!(child.wait_with_output().unwrap().stdout, PRINTED_SUM.as_bytes());
}

#[test]
fn names_what_is_wrong_with_an_input_file() {
    let folder = Folder::new();
    let cases: [(Vec<u8>, &str); 13] = [
        (Vec::new(), "input 'x': x.npy: the file is empty"),
        ("1,2,3\n".into(), "not a .npy, .npz or safetensors file"),
        ("PK\x03\x04 and so on".into(), "zip archive is damaged"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n".into(), "Git LFS pointer"),
        (folder.read("x.npy")[..30].into(), "ends inside its header"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff".into(), "the header claims 4294967295 bytes"),
        (npy("<f4", "(100000000000000, 3)", &[0; 24]), "1200000000000000 bytes, but 24 follow"),
        (npy("<f4", "(1, 3)", &[0; 24]), "12 bytes, but 24 follow"),
        (npy("<f4", "(10000000000000, 10000000000000)", &[]), "no file can hold"),
        (npy("<f4", "(-2, 3)", &[]), "no valid 'shape'"),
        (npy("<c8", "(2, 3)", &[0; 48]), "dtype '<c8' is not supported"),
        (npy("<f8", "(2, 3)", &[0; 48]), "f64"),
        (npy("<f4", "(3, 2)", &[0; 24]), "[3, 2]"),
    ];
    for (contents, expected) in cases {
        folder.write("x.npy", contents);
        folder.fails(&format!("{RUN_ADD} --output-dir out"), 1, expected);
        assert_eq!(folder.list("."), ["add.fl", "bias.npy", "x.npy"]);
    }
}

/// As `numpy.savez` writes it, with 64-bit sizes.
fn npz(method: CompressionMethod, members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, contents) in members {
        zip.start_file(*name, SimpleFileOptions::default().compression_method(method).large_file(true)).unwrap();
        zip.write_all(contents).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// `x` and `bias` for `add.fl`, with this dtype for the first, and a tensor that nothing reads.
fn safetensors(dtype: &str) -> Vec<u8> {
    let header = serde_json::json!({
        "__metadata__": { "format": "pt" },
        "x": { "dtype": dtype, "shape": [2, 3], "data_offsets": [1, 25] },
        "bias": { "dtype": "F32", "shape": [3], "data_offsets": [25, 37] },
        "scale": { "dtype": "F8_E4M3", "shape": [1], "data_offsets": [0, 1] },
    });
    let (header, elements) = (header.to_string(), floats(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 10.0, 20.0, 30.0]));
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &[0], &elements].concat()
}

#[test]
fn reads_inputs_from_archives() {
    let folder = Folder::new();
    let (x, bias, labels) = (folder.read("x.npy"), folder.read("bias.npy"), npy("<U1", "(1,)", b"a\0\0\0"));
    let members = [("x.npy", &x[..]), ("labels.npy", &labels), ("bias.NPY", &bias)];
    for contents in
        [npz(CompressionMethod::Stored, &members), npz(CompressionMethod::Deflated, &members), safetensors("F32")]
    {
        folder.write("lr=0.1 all.BIN", contents);
        let output = folder.command("run add.fl --input lr=0.1+all.BIN").output().unwrap();
        assert_eq!(output.stdout, PRINTED_SUM.as_bytes());
        assert!(String::from_utf8(output.stderr).unwrap().contains("which the model does not take"));
        assert_eq!(folder.succeeds("run add.fl --input x=x.npy --input bias=lr=0.1+all.BIN"), PRINTED_SUM);
    }
    folder.write("one.npz", npz(CompressionMethod::Deflated, &[("arr_0.npy", &x), ("__MACOSX/._arr_0.npy", b"")]));
    assert_eq!(folder.succeeds("run add.fl --input x=one.npz --input bias=bias.npy"), PRINTED_SUM);

    folder.write("odd.fl", ADD.replace("bias", "\"x=größe\""));
    assert_eq!(folder.succeeds("run odd.fl --input x=x.npy --input x=größe=bias.npy"), PRINTED_SUM);
}

#[test]
fn names_what_is_wrong_with_an_archive() {
    let folder = Folder::new();
    let (x, stored) = (folder.read("x.npy"), |members: &[(&str, &[u8])]| npz(CompressionMethod::Stored, members));
    let changed = |from: &[u8], to: &[u8]| {
        let mut bytes = stored(&[("x.npy", &x)]);
        let at = bytes.windows(from.len()).rposition(|window| window == from).unwrap();
        bytes[at..][..to.len()].copy_from_slice(to);
        bytes
    };
    let sizes = [(x.len() as u64).to_le_bytes(); 2].concat();
    for (contents, expected) in [
        (stored(&[("a.npy", &x), ("b.npy", &x)]), "its arrays are 'a', 'b', but the model's inputs are: 'x', 'bias'"),
        (stored(&[("model/data.pkl", b"")]), "holds no .npy file"),
        (stored(&[]), "holds no .npy file"),
        (stored(&[("x.npy", &x[..x.len() - 1])]), "array 'x': the header claims f32[2, 3], or 24 bytes, but 23"),
        (stored(&[("x.npy", &x)])[..150].into(), "cut short"),
        (changed(&floats(&[6.0]), &floats(&[7.0])), "checksum"),
        (changed(&sizes, &(1_u64 << 50).to_le_bytes()), "claims 1125899906842624 bytes"),
        (safetensors("C64"), "tensor 'x': the dtype \"C64\" is not supported"),
        (safetensors("F64"), "takes 48 bytes, but 24"),
        (safetensors("F32")[..50].into(), "damaged"),
        (x.clone(), "its array has no name"),
        ("version https://git-lfs.github.com/spec/v1\n".into(), "Git LFS pointer"),
    ] {
        folder.write("all.npz", contents);
        folder.fails("run add.fl --input all.npz", 1, expected);
    }
    folder.write("all.npz", stored(&[("a.npy", &x), ("b.npy", &x)]));
    folder.fails("run add.fl --input x=all.npz", 1, "input 'x': all.npz: it has no array of that name, only 'a', 'b'");
}
