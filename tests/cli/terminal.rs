//! What the program prints and logs.

use crate::support::{Folder, PRINTED_SUM, RUN_ADD, floats, npy};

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
    use std::{fs, process::Stdio};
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
