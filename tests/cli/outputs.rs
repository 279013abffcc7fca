//! The files that the program writes. An independent reader checks those of .npy.

use std::fs;

use crate::support::{ADD, Folder, RUN_ADD, floats, npy};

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
    fs::create_dir_all(folder.path("out/b.npy")).unwrap();
    folder.write("out/a.npy", "old");
    folder.fails("run f.fl --input x=bias.npy --output-dir out", 1, "b.npy");
    assert_eq!(folder.list("out"), ["a.npy", "b.npy"]);
    assert_eq!(folder.read("out/a.npy"), b"old");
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
fn replaces_no_file_that_it_reads() {
    let folder = Folder::new();
    let x = folder.read("x.npy");
    folder.fails("compile add.fl -o ./add.fl", 1, "-o would replace ./add.fl");
    folder.fails("explain add.fl --html add.fl", 1, "--html would replace add.fl");
    folder.fails(&format!("{RUN_ADD} --profile x.npy"), 1, "--profile would replace x.npy");
    assert_eq!((folder.read("add.fl"), folder.read("x.npy")), (ADD.as_bytes().to_vec(), x));
}

#[test]
#[cfg(unix)]
fn writes_through_links_and_into_pipes() {
    let folder = Folder::new();
    folder.write("kept.npy", "old");
    for (link, target) in [("y.npy", "kept.npy"), ("page.html", "kept.html"), ("circle.html", "circle.html")] {
        std::os::unix::fs::symlink(target, folder.path(link)).unwrap();
    }
    std::os::unix::fs::symlink("/dev/stdout", folder.path("trace.json")).unwrap();
    assert!(folder.succeeds(&format!("{RUN_ADD} --output-dir . --profile trace.json")).contains("\"nodes\""));
    folder.succeeds("explain add.fl --no-timing --html page.html");
    assert!(folder.read("kept.npy").starts_with(b"\x93NUMPY") && folder.read("kept.html").starts_with(b"<!"));
    folder.fails("explain add.fl --no-timing --html circle.html", 1, "go round in a circle");
}
