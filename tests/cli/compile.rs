//! `fuselift compile`, and runs of what it writes.

use crate::support::{ADD, Folder, PRINTED_SUM, RUN_ADD};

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
    folder.fails("compile add.fl -o m.flm --emit wasm", 1, "to write m.flm, give --emit module");
    folder.fails("compile add.fl -o m.wasm", 1, "give --emit wasm");
    folder.fails("compile add.fl -o m.o", 1, "give --emit object");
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
