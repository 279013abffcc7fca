//! `fuselift check`.

use crate::support::Folder;

const LOG: &str = "func f(x: f32[n]) -> (y) {\n  h = x - 2\n  y = log(h)\n}\n";

#[test]
fn a_script_gets_an_exit_code_and_json() {
    let folder = Folder::new();
    assert!(folder.succeeds("check add.fl --reproduce none").contains("ok: no output has a NaN"));
    assert!(!folder.list(".").contains(&"none".to_owned()));
    folder.fails("check add.fl --backend interpreter", 1, "the interpreter has no kernels");

    folder.write("pairs.fl", "func f(x: f32[n]) -> (y) { y = sum(expand_dims(x, 1) - x, axes=1) }");
    let output = folder.command("check pairs.fl --dim n=16384").output().unwrap();
    assert!(String::from_utf8(output.stderr).unwrap().contains("this has 268435456; try smaller inputs"));

    folder.write("f.fl", LOG);
    folder.succeeds("check f.fl --output h");
    let output = folder.command("check f.fl --json --dim n=5").output().unwrap();
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let finding = &report["non_finite"][0];
    assert_eq!((output.status.code(), &report["ok"], &finding["count"]), (Some(3), &false.into(), &5.into()));
    assert_eq!([&finding["element"]["op"], &finding["operands"][0]["name"]], ["log", "h"]);
}

#[test]
fn the_written_kernel_reproduces_the_finding() {
    let folder = Folder::new();
    folder.write(
        "f.fl",
        "func f(\"a/b\": f32[n]) -> (y) {\n  h = cumsum(-\"a/b\")\n  y = cumsum(sqrt(h) + \"a/b\")\n}\n",
    );
    folder.command("check f.fl --reproduce . --backend cranelift").output().unwrap();
    let kernel = String::from_utf8(folder.read("kernel.fl")).unwrap();
    let command = kernel.lines().next().unwrap().strip_prefix("# fuselift ").unwrap();
    assert_eq!(command, "check kernel.fl --input a_b=a_b.npy --input h=h.npy --backend cranelift");
    let output = folder.command(command).output().unwrap();
    assert!(String::from_utf8(output.stdout).unwrap().contains("made by sqrt") && !kernel.contains("cumsum"));
    folder.fails(&format!("{command} --reproduce ."), 1, "--reproduce would replace");
    assert_eq!(folder.read("kernel.fl"), kernel.as_bytes());
    folder.fails("check add.fl --output \x1b[5m", 1, "'\\u{1b}[5m'");
}

#[test]
fn an_empty_input_takes_no_memory_however_long_its_other_axes() {
    let folder = Folder::new();
    folder.write("f.fl", "func f(x: f32[n, m]) -> (y) { y = sum(x) }");
    assert!(folder.succeeds("check f.fl --dim n=1000000000000 --dim m=0").starts_with("ok:"));
}
