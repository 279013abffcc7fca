//! `fuselift check`, logs and the perf map.

use super::*;

const LOG: &str = "func f(x: f32[n]) -> (y) {\n  h = x - 2\n  y = log(h)\n}\n";

/// Each `console` block of these sections is run, after the `text` block that holds the model.
#[test]
fn the_manual_shows_what_its_commands_print() {
    let manual = include_str!("../../docs/debugging.md").replace("\r\n", "\n");
    let sections = &manual[manual.find("## A NaN").unwrap()..manual.find("## Dumps").unwrap()];
    let blocks = |kind: &str| {
        let start = format!("```{kind}\n");
        Vec::from_iter(sections.split(&start).skip(1).map(|rest| rest.split("```").next().unwrap()))
    };
    let (folder, commands) = (Folder::new(), blocks("console").concat());
    folder.write("attend.fl", blocks("text")[0]);
    let commands = Vec::from_iter(commands.split("$ fuselift ").skip(1));
    assert!(commands.len() >= 2);
    for (line, expected) in commands.iter().map(|command| command.split_once('\n').unwrap()) {
        let output = folder.command(line).output().unwrap();
        assert_eq!(String::from_utf8([output.stderr, output.stdout].concat()).unwrap().replace('\\', "/"), expected);
    }
}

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
fn a_name_cannot_steer_the_terminal() {
    let (folder, name) = (Folder::new(), r"y\u{202e}\u{1b}[5m");
    folder.write("f.fl", format!("func f(bias: f32[3]) -> (\"{name}\") {{ \"{name}\" = -bias }}"));
    assert!(folder.succeeds("run f.fl --input bias=bias.npy").starts_with(&format!("{name}: f32[3]")));
    folder.fails("run f.fl --input bias=bias.npy --output z", 1, name);
}

#[test]
fn colour_is_only_for_those_who_want_it() {
    let has_colour = |variables: &[(&str, &str)]| {
        let folder = Folder::new();
        let mut command = folder.command("check add.fl");
        command.env_remove("NO_COLOR").env_remove("CLICOLOR_FORCE").envs(variables.iter().copied());
        command.output().unwrap().stdout.contains(&0x1b)
    };
    let forced = ("CLICOLOR_FORCE", "1");
    assert_eq!([&[][..], &[forced], &[forced, ("NO_COLOR", "1")]].map(has_colour), [false, true, false]);
}

#[test]
fn the_log_shows_each_pass_and_the_cache() {
    let folder = Folder::new();
    let output = folder.command(RUN_ADD).env("FUSELIFT_LOG", "debug").output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    for wanted in [":simplify:", ":fuse:", ":plan:", "kernel=0}:schedule:", ":loops:", ":emit{", "cache miss"] {
        assert!(log.contains(wanted), "{wanted} is not in\n{log}");
    }
    assert_eq!(output.stdout, PRINTED_SUM.as_bytes());
}

#[cfg(target_os = "linux")]
#[test]
fn perf_is_told_the_names_of_kernels_only_on_request() {
    let folder = Folder::new();
    let map = |line: &str, setting: &str| {
        let mut child = folder.command(line).env("FUSELIFT_PERF_MAP", setting).stdout(Stdio::null()).spawn().unwrap();
        let path = format!("/tmp/perf-{}.map", child.id());
        assert!(child.wait().unwrap().success());
        fs::read_to_string(&path).inspect(|_| fs::remove_file(&path).unwrap()).unwrap_or_default()
    };
    assert!(map(RUN_ADD, "1").ends_with(" fuselift add kernel 0: add -> `y` at line 2, column 9\n"));
    assert_eq!(map(RUN_ADD, ""), "");
    folder.succeeds("compile add.fl -o add.flm --target host");
    assert!(map(&RUN_ADD.replace(".fl", ".flm"), "1").ends_with(" fuselift add kernel 0: y\n"));
}
