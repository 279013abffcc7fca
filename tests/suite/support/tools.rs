//! Other programs that tests need.

use std::process::{Command, Output};

/// A missing tool skips its tests, unless `FUSELIFT_TEST_TOOLS` is `required`.
pub fn has(tool: &str) -> bool {
    let is_present = Command::new(tool).arg("--version").output().is_ok_and(|output| output.status.success());
    if !is_present {
        assert!(std::env::var("FUSELIFT_TEST_TOOLS").as_deref() != Ok("required"), "`{tool}` is not installed");
        // Unlike `eprintln!`, this is seen when the test passes.
        _ = std::io::Write::write_all(
            &mut std::io::stderr(),
            format!("skipped a test that needs `{tool}`\n").as_bytes(),
        );
    }
    is_present
}

/// Returns what it printed.
pub fn succeed(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{command:?}: {status}\n{}", String::from_utf8_lossy(&stderr));
    String::from_utf8_lossy(&stdout).into()
}
