//! Other programs that tests need.

use std::io::Write;
use std::process::{Command, Output};

/// A missing tool skips its tests, unless `FUSELIFT_TEST_TOOLS` is `required`.
pub fn has(tool: &str) -> bool {
    let is_present = Command::new(tool).arg("--version").output().is_ok_and(|output| output.status.success());
    if !is_present {
        assert!(std::env::var("FUSELIFT_TEST_TOOLS").as_deref() != Ok("required"), "`{tool}` is not installed");
        say_skipped(tool);
    }
    is_present
}

/// Unlike `eprintln!`, this is seen when the test passes.
pub fn say_skipped(lacking: &str) {
    _ = writeln!(std::io::stderr(), "skipped a test that needs {lacking}");
}

/// Returns what it printed.
pub fn succeed(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{command:?}: {status}\n{}", String::from_utf8_lossy(&stderr));
    String::from_utf8_lossy(&stdout).into()
}
