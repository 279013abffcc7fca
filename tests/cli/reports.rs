//! `fuselift bench`, `dump` and `explain`.

use fuselift::Stage;

use crate::support::{Folder, PRINTED_SUM, RUN_ADD};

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
