//! A process to one test, and what the system says of it.

use std::process::Command;
use std::{env, fs};

/// Runs `test`, which has this path, in a process that does nothing else.
pub fn alone(name: &str, variables: &[(&str, &std::path::Path)], test: impl FnOnce()) {
    if env::var_os("FUSELIFT_TEST_ALONE").is_some() {
        return test();
    }
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", name, "--nocapture"]).env("FUSELIFT_TEST_ALONE", "1").envs(variables.iter().copied());
    let output = command.output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    print!("{report}");
    assert!(output.status.success() && report.contains(" 1 passed"), "{}", String::from_utf8_lossy(&output.stderr));
}

/// The permissions and the size of each mapping that is not of a file.
pub fn anonymous_mappings() -> Vec<(String, usize)> {
    let mapping = |line: &str| {
        let [range, permissions, _, _, _] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
        let [start, end] = <[&str; 2]>::from(range.split_once('-')?).map(|hex| usize::from_str_radix(hex, 16).unwrap());
        Some((permissions.to_string(), end - start))
    };
    fs::read_to_string("/proc/self/maps").unwrap().lines().filter_map(mapping).collect()
}

pub fn bytes_of_code() -> usize {
    anonymous_mappings().iter().filter(|(permissions, _)| permissions.contains('x')).map(|(_, bytes)| bytes).sum()
}
