//! The `fuselift` program, run as a user runs it. Its .npy files are checked by an independent reader.

#[path = "cli/check.rs"]
mod check;

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use fuselift::Stage;
use tempfile::TempDir;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

const ADD: &str = "func add(x: f32[n, 3], bias: f32[3]) -> (y) {\n  y = x + bias\n}\n";
const RUN_ADD: &str = "run add.fl --input x=x.npy --input bias=bias.npy";
const PRINTED_SUM: &str = "y: f32[2, 3] =\n[[11.0, 22.0, 33.0],\n [14.0, 25.0, 36.0]]\n";

/// A working folder that starts with `add.fl` and inputs for it.
struct Folder(TempDir);

impl Folder {
    fn new() -> Folder {
        let folder = Folder(TempDir::new().unwrap());
        folder.write("add.fl", ADD);
        folder.write("x.npy", npy("<f4", "(2, 3)", &floats(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0])));
        folder.write("bias.npy", npy("<f4", "(3,)", &floats(&[10.0, 20.0, 30.0])));
        folder
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    fn list(&self, name: &str) -> Vec<String> {
        let entries = fs::read_dir(self.0.path().join(name)).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// A `+` in the line stands for a space inside an argument.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fuselift"));
        command.current_dir(self.0.path()).args(line.split_whitespace().map(|word| word.replace('+', " ")));
        command
    }

    #[track_caller]
    fn succeeds(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    fn fails(&self, line: &str, code: i32, expected: &str) {
        let output = self.command(line).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(code), "{line}: {message}");
        assert!(message.contains(expected), "{line}: expected {expected:?} in {message:?}");
        assert!(output.stdout.is_empty());
    }
}

fn floats(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn npy(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    npy_with_header(1, &format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}, }}\n"), data)
}

fn npy_with_header(version: u8, header: &str, data: &[u8]) -> Vec<u8> {
    let length = (header.len() as u32).to_le_bytes();
    [b"\x93NUMPY", &[version, 0][..], &length[..if version == 1 { 2 } else { 4 }], header.as_bytes(), data].concat()
}

#[test]
fn prints_the_same_result_with_every_option() {
    let folder = Folder::new();
    let backends = ["--backend interpreter", "--backend cranelift", "--features baseline"];
    for options in ["", "--no-fuse", "--fast-math", "--threads 3", "--dim n=2"].into_iter().chain(backends) {
        assert_eq!(folder.succeeds(&format!("{RUN_ADD} {options}")), PRINTED_SUM, "{options}");
    }
}

#[test]
fn writes_outputs_that_another_reader_accepts() {
    let folder = Folder::new();
    assert_eq!(folder.succeeds(&format!("{RUN_ADD} --output-dir new/out")), "");
    assert_eq!(folder.list("new/out"), ["y.npy"]);
    let bytes = folder.read("new/out/y.npy");
    assert_eq!((bytes.len() - 6 * 4) % 64, 0, "the elements are aligned");
    let file = npyz::NpyFile::new(&bytes[..]).unwrap();
    assert_eq!(file.shape(), [2, 3]);
    assert_eq!(file.into_vec::<f32>().unwrap(), [11.0, 22.0, 33.0, 14.0, 25.0, 36.0]);
}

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
fn every_dtype_and_rank_survives_a_round_trip() {
    let folder = Folder::new();
    let floats = [("f16", "<f2"), ("bf16", "<V2"), ("f32", "<f4"), ("f64", "<f8"), ("bool", "|b1")];
    let signed = [("i8", "|i1"), ("i16", "<i2"), ("i32", "<i4"), ("i64", "<i8")];
    let unsigned = [("u8", "|u1"), ("u16", "<u2"), ("u32", "<u4"), ("u64", "<u8")];
    for (dtype, descr) in floats.into_iter().chain(signed).chain(unsigned) {
        for (dims, tuple, shape) in [("", "()", &[][..]), ("3", "(3,)", &[3]), ("0, 2", "(0, 2)", &[0, 2])] {
            let length = shape.iter().product::<u64>() * descr[2..].parse::<u64>().unwrap();
            let data: Vec<u8> = (1..=length).map(|position| position as u8 % 2).collect();
            folder.write("f.fl", format!("func f(x: {dtype}[{dims}]) -> (y) {{\n y = max(x, x)\n}}"));
            folder.write("x.npy", npy(descr, tuple, &data));
            folder.succeeds("run f.fl --input x=x.npy --output-dir .");
            let bytes = folder.read("y.npy");
            let mut rest = &bytes[..];
            let header = npyz::NpyHeader::from_reader(&mut rest).unwrap();
            assert_eq!((header.dtype().descr(), header.shape(), rest), (format!("'{descr}'"), shape, &data[..]));
        }
    }
}

#[test]
fn takes_awkward_paths() {
    let folder = Folder::new();
    folder.write("my model.FL", ADD);
    folder.write("lr=0.1 x.NPY", folder.read("x.npy"));
    assert_eq!(folder.succeeds("run my+model.FL --input=x=lr=0.1+x.NPY --input bias=bias.npy"), PRINTED_SUM);
}

#[test]
#[cfg(unix)]
fn reads_an_input_from_a_pipe() {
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

#[test]
#[cfg(unix)]
fn a_full_disk_is_an_error_and_leaves_the_old_files() {
    use std::os::unix::process::CommandExt;
    let folder = Folder::new();
    ["y.npy", "m.flm", "m.o", "m.h", "m.wasm", "trace.json"].into_iter().for_each(|name| folder.write(name, "old"));
    let before = folder.list(".");
    let runs = ["--output-dir .", "--profile trace.json"].map(|option| format!("{RUN_ADD} {option}"));
    let compiles =
        ["m.flm", "m.o --emit object", "m.wasm --emit wasm"].map(|to| format!("compile add.fl --variants 0 -o {to}"));
    for line in runs.into_iter().chain(compiles) {
        let mut command = folder.command(&line);
        // SAFETY: one system call is safe between a fork and an exec.
        unsafe {
            command.pre_exec(|| {
                libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: 100, rlim_max: 100 });
                Ok(())
            })
        };
        let output = command.output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{line}");
        assert!(String::from_utf8(output.stderr).unwrap().contains("cannot write"), "{line}");
        assert_eq!(folder.list("."), before);
    }
    assert_eq!(before.iter().filter(|name| folder.read(name) == b"old").count(), 6);
}

#[test]
fn lists_the_valid_names() {
    let folder = Folder::new();
    let valid = "the model's inputs are: 'x', 'bias'";
    folder.fails("run add.fl --input x=x.npy", 1, "missing input 'bias'");
    folder.fails("run add.fl", 1, valid);
    folder.fails("run add.fl --input X=x.npy", 1, &format!("invalid input 'X'; {valid}"));
    folder.fails(&format!("{RUN_ADD} --input x=x.npy"), 1, &format!("input 'x' is given twice; {valid}"));
    folder.fails("bench add.fl --dim m=4", 1, "invalid dimension 'm'; the model's symbolic dimensions are: 'n'");
    folder.fails(&format!("{RUN_ADD} --dim n=4"), 1, "--dim n=4 disagrees");
}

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

#[test]
fn chooses_among_functions() {
    let folder = Folder::new();
    folder.write("add.fl", format!("func other(x: f32[3]) -> (y) {{\n y = -x\n}}\n{ADD}"));
    assert_eq!(folder.succeeds(&format!("{RUN_ADD} --function add")), PRINTED_SUM);
    folder.fails(RUN_ADD, 1, "'other', 'add'");
    folder.fails(&format!("{RUN_ADD} --function sub"), 1, "'other', 'add'");
}

#[test]
fn a_wrong_command_line_exits_with_2() {
    let folder = Folder::new();
    folder.fails("", 2, "Usage");
    folder.fails("run add.fl --input x.npy", 2, "x=data/x.npy");
    folder.fails("run add.fl --threads 0", 2, "1 or more");
    folder.fails("bench add.fl --dim n=-1", 2, "0 or more");
    folder.fails("run add.fl --backend llvm", 2, "cranelift");
    folder.fails("dump add.fl --stage ast", 2, "simplified");
}

#[test]
fn refuses_features_that_the_cpu_lacks() {
    if fuselift::FeatureSet::Avx512.is_available() {
        return println!("skipped: this CPU has AVX-512");
    }
    Folder::new().fails(&format!("{RUN_ADD} --features avx512"), 1, "avx512");
}

#[test]
fn output_files_get_safe_and_distinct_names() {
    let folder = Folder::new();
    let body = "\"a/b\" = x + 1\n a_b = x + 2\n \"../c\" = x + 3\n";
    folder.write("f.fl", format!("func f(x: f32[3]) -> (\"a/b\", a_b, \"../c\") {{\n {body}}}"));
    folder.succeeds("run f.fl --input x=bias.npy --output-dir out");
    assert_eq!(folder.list("out"), ["___c.npy", "a_b.npy", "a_b_2.npy"]);
    assert!(folder.read("out/a_b.npy").ends_with(&floats(&[12.0, 22.0, 32.0])));
}

#[test]
fn computes_and_profiles_the_chosen_outputs() {
    let folder = Folder::new();
    folder.write("f.fl", "func f(x: f32[3]) -> (a, b, c) {\n a = x + 1\n b = x * 2\n c = -x\n}");
    let printed = folder.succeeds("run f.fl --input x=bias.npy --output c --output a --profile trace.json");
    assert_eq!(printed, "c: f32[3] = [-10.0, -20.0, -30.0]\na: f32[3] = [11.0, 21.0, 31.0]\n");
    let events: Vec<serde_json::Value> = serde_json::from_slice(&folder.read("trace.json")).unwrap();
    let nodes: Vec<_> = events.iter().filter_map(|event| event["args"]["nodes"].as_array()).flatten().collect();
    assert!(nodes.contains(&&"a".into()) && !nodes.contains(&&"b".into()), "{nodes:?}");
    folder.fails("bench f.fl --output d", 1, "invalid output 'd'; the model's outputs are: 'a', 'b', 'c'");
    folder.fails("bench f.fl --profile absent/trace.json", 1, "cannot write absent/trace.json");
}

#[test]
fn writes_no_output_unless_it_can_write_all() {
    let folder = Folder::new();
    folder.write("f.fl", "func f(x: f32[3]) -> (a, b) {\n a = x + 1\n b = x + 2\n}");
    fs::create_dir_all(folder.0.path().join("out/b.npy")).unwrap();
    folder.write("out/a.npy", "old");
    folder.fails("run f.fl --input x=bias.npy --output-dir out", 1, "b.npy");
    assert_eq!(folder.list("out"), ["a.npy", "b.npy"]);
    assert_eq!(folder.read("out/a.npy"), b"old");
}

#[test]
fn summarises_a_big_output() {
    let folder = Folder::new();
    folder.write("f.fl", "func f(x: f32[n]) -> (y) {\n y = abs(x)\n}");
    folder.write("x.npy", npy("<f4", "(2000,)", &floats(&Vec::from_iter((0..2000u16).map(f32::from)))));
    let expected = "y: f32[2000] = [   0.0,    1.0,    2.0, ..., 1997.0, 1998.0, 1999.0]\n";
    assert_eq!(folder.succeeds("run f.fl --input x=x.npy"), expected);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = Folder::new().command(RUN_ADD).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn bench_makes_up_inputs_and_counts_kernels() {
    let folder = Folder::new();
    folder.write("f.fl", "func f(x: f32[n], z: f32[n]) -> (y) {\n y = exp(x) * z\n}");
    for (options, kernels) in [("--dim n=5", 1), ("--input z=bias.npy --no-fuse", 2)] {
        let text = folder.succeeds(&format!("bench f.fl --json {options}"));
        let report: serde_json::Value = serde_json::from_str(&text).unwrap();
        assert_eq!(report["kernels"], kernels);
        assert!(["compile_ms", "first_us", "median_us"].iter().all(|field| report[field].is_f64()), "{report}");
    }
    folder.fails("bench f.fl --dim n=9000000000000000000", 1, "cannot make up input 'x'");
}

#[test]
fn dumps_every_stage_without_inputs() {
    let folder = Folder::new();
    for stage in Stage::ALL {
        assert_ne!(folder.succeeds(&format!("dump add.fl --stage {}", stage.name())).trim(), "", "{stage:?}");
    }
    folder.write("add.fl", folder.succeeds("dump add.fl --stage graph"));
    assert_eq!(folder.succeeds(RUN_ADD), PRINTED_SUM);
}

#[test]
fn two_processes_dump_the_same_bytes() {
    let folder = Folder::new();
    let body = "p = softmax(matmul(x, transpose(x, [1, 0])), axes=[1])\ny = sort(matmul(p, x)) + exp(x) * exp(x)";
    folder.write("f.fl", format!("func f(x: f32[n, 24]) -> (y) {{\n{body}\n}}"));
    for stage in Stage::ALL {
        let line = format!("dump f.fl --dim n=20 --stage {}", stage.name());
        assert!(folder.succeeds(&line) == folder.succeeds(&line), "{stage:?}");
    }
}

#[test]
fn a_compiled_module_runs_as_its_model_does() {
    let folder = Folder::new();
    folder.write("two.fl", format!("{ADD}func negate(x: f32[m, 3]) -> (y) {{ y = -x }}"));
    assert_eq!(folder.succeeds("compile add.fl -o add.flm --dim n=2 --dim n=700"), "");
    for options in ["", "--features baseline", "--threads 2 --profile trace.json"] {
        assert_eq!(folder.succeeds(&format!("{} {options}", RUN_ADD.replace(".fl", ".flm"))), PRINTED_SUM);
    }
    assert!(folder.succeeds("bench add.flm --json").contains("\"kernels\":1"));
    assert!(folder.succeeds("dump add.flm --stage plan").contains("kernel 0"));
    folder.fails("dump add.flm --stage graph", 1, "has no graph");
    folder.fails("bench add.flm --fast-math", 1, "already compiled");
    folder.fails("compile add.flm -o again.flm", 1, "already compiled");
    folder.fails("run add.flm --input x=bias.npy --input bias=bias.npy", 1, "f32[n, 3]");

    folder.succeeds("compile two.fl -o two.flm --target baseline --variants 1");
    folder.fails("run two.flm --input x=x.npy", 1, "'add', 'negate'");
    assert!(folder.succeeds("run two.flm --function negate --input x=x.npy").contains("-6.0"));

    folder.write("f.fl", "func f(x: f32[3]) -> (a, b, c) {\n a = x + 1\n b = x * 2\n c = -x\n}");
    folder.succeeds("compile f.fl -o F.FLM --target baseline --variants 0");
    let printed = folder.succeeds("run F.FLM --input x=bias.npy --output c --output b");
    assert_eq!(printed, "c: f32[3] = [-10.0, -20.0, -30.0]\nb: f32[3] = [20.0, 40.0, 60.0]\n");
    folder.fails("run F.FLM --input x=bias.npy --output c --output d", 1, "invalid output 'd'");
}

#[test]
fn a_failed_compile_leaves_the_old_file() {
    let folder = Folder::new();
    folder.write("m.flm", "old");
    let before = folder.list(".");
    folder.fails("compile add.fl -o m.flm --dim batch=2", 1, "no dimension `batch`");
    folder.fails("compile add.fl -o m.flm --backend interpreter", 1, "makes no code");
    folder.fails("compile add.fl -o m.flm --target riscv64", 2, "aarch64");
    folder.fails("compile add.fl -o .", 1, "cannot write");
    folder.fails("run m.flm", 1, "not a fuselift module");
    assert_eq!((folder.read("m.flm"), folder.list(".")), (b"old".to_vec(), before));
}

#[test]
fn an_object_comes_with_its_header() {
    let folder = Folder::new();
    let compile = "compile add.fl --emit object --variants 0";
    folder.succeeds(&format!("{compile} -o my-sums.o --features baseline"));
    assert!(String::from_utf8(folder.read("my-sums.h")).unwrap().contains("int my_sums_add_run("));
    let architecture = std::env::consts::ARCH;
    for (system, magic) in
        [("unknown-linux-gnu", &b"\x7fELF"[..]), ("apple-darwin", b"\xcf\xfa"), ("pc-windows-msvc", b"\x64")]
    {
        folder.succeeds(&format!("{compile} -o m.o --name own --target {architecture}-{system} --features baseline"));
        assert!(folder.read("m.o").starts_with(magic), "{system}");
    }
    assert!(String::from_utf8(folder.read("m.h")).unwrap().contains("int own_add_query("));
    folder.fails(&format!("{compile} -o m.o --target aarch64 --target x86_64"), 1, "one architecture");
    folder.fails(&format!("{compile} -o m.o --target aarch64 --features avx2"), 1, "no --target has");
    folder.fails(&format!("{compile} -o m.o --target arm64-apple-macos --target aarch64-linux-gnu"), 1, "one system");
}

#[test]
fn runs_webassembly_or_says_how_to() {
    let (folder, run) = (Folder::new(), RUN_ADD.replace(".fl", ".wasm"));
    folder.write("add.fl", format!("{ADD}func spin(x: f32[n, 3]) -> (y) {{ y = for i {{ yield x while n }} }}"));
    folder.succeeds("compile add.fl --emit wasm --variants 0 --weights-beside -o add.wasm");
    folder.fails("dump add.wasm --stage plan", 1, "only `run` and `bench`");
    folder.fails(&format!("{RUN_ADD} --time-limit 1"), 1, "are for .wasm files");
    folder.fails(&format!("{run} --time-limit nan"), 2, "seconds");
    if !cfg!(feature = "wasmtime") {
        return folder.fails(&run, 1, "--features wasmtime");
    }
    assert_eq!(folder.succeeds(&format!("{run} --function add --memory-limit 1")), PRINTED_SUM);
    assert!(folder.succeeds("bench add.wasm --function add --dim n=5 --json").contains("median_us"));
    folder.fails(&run, 1, "'add', 'spin'");
    folder.fails(&format!("{run} --function add --fast-math"), 1, "already compiled");
    folder.fails("run add.wasm --function add --input x=x.npy", 1, "missing input 'bias'");
    folder.fails("run add.wasm --function spin --input x=x.npy --time-limit 0.2", 1, "time limit of 200ms");
    folder.fails("bench add.wasm --function add --dim n=100000 --memory-limit 1", 1, "out of memory");
}

#[test]
fn compile_writes_webassembly() {
    let folder = Folder::new();
    let compile = "compile add.fl --emit wasm --variants 0";
    folder.succeeds(&format!("{compile} -o m.wasm --weights-beside --relaxed-simd"));
    let module = folder.read("m.wasm");
    assert!(module.starts_with(b"\0asm") && !folder.read("m.wasm.data").is_empty());
    let text = String::from_utf8_lossy(&module);
    assert!(text.contains(r#""beside":true"#) && text.contains(r#""relaxed_simd":true"#));
    folder.fails(&format!("{compile} -o m.wasm --target avx2"), 1, "WebAssembly has no feature set avx2");
    folder.fails("compile add.fl -o m.flm --relaxed-simd", 1, "need --emit wasm");
}

#[test]
fn explain_prints_a_table_or_json_and_writes_a_page() {
    let folder = Folder::new();
    let explain = "explain add.fl --input x=x.npy --no-timing";
    assert!(folder.succeeds(explain).contains("    y: add over 2×3, from line 2\n"));
    let json = folder.succeeds(&format!("{explain} --json --html page.html"));
    let report: serde_json::Value = serde_json::from_str(&json).unwrap();
    assert_eq!((&report["summary"]["bytes_moved"], &report["codes"]), (&60.into(), &serde_json::Value::Null));
    assert!(String::from_utf8(folder.read("page.html")).unwrap().contains(r#""name":"asm""#));
    assert!(folder.succeeds(&format!("{explain} --json --stages")).contains(r#""name":"asm""#));

    folder.fails(&format!("{explain} --stages"), 2, "--json");
    // The page's place is tried before the model is even read.
    let refusal = folder.command("explain missing.fl --html nowhere/page.html").output().unwrap().stderr;
    let refusal = String::from_utf8(refusal).unwrap();
    assert!(refusal.contains("cannot write nowhere/page.html") && !refusal.contains(".fuselift"), "{refusal}");
    assert_eq!(folder.list("."), ["add.fl", "bias.npy", "page.html", "x.npy"]);
    folder.fails(&format!("{explain} --backend interpreter"), 1, "the interpreter has no kernels");
    folder.succeeds("compile add.fl -o add.flm");
    for command in ["explain add.flm", "check add.flm", "dump add.flm --stage dot"] {
        folder.fails(command, 1, "has no graph; use the model that it was compiled from");
    }
}

#[test]
fn the_manuals_slow_graph_is_explained_and_cured() {
    let manual = include_str!("../docs/debugging.md").replace("\r\n", "\n");
    let section = manual.split("\n## ").find(|section| section.starts_with("A slow graph")).unwrap();
    let after = |start: &str| Vec::from_iter(section.lines().filter_map(|line| line.strip_prefix(start)));
    let slow = section.split("```\n").find(|block| block.starts_with("func ")).unwrap();
    let cured = slow.replace(after("-  ")[0], after("+  ")[0]);

    let (folder, commands) = (Folder::new(), after("$ fuselift "));
    let operations = [slow, &cured].map(|function| {
        folder.write("gravity.fl", function);
        commands.iter().for_each(|command| _ = folder.succeeds(command));
        let json = folder.succeeds(&format!("{} --no-timing --json", commands[0]));
        assert_eq!(json.contains("The pow at line 4 is"), function == slow);
        serde_json::from_str::<serde_json::Value>(&json).unwrap()["summary"]["operations"].as_u64().unwrap()
    });
    assert!(operations[0] > 4 * operations[1]);
}
