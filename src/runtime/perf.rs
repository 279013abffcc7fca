//! Tells Linux's `perf` the names of kernels, if `FUSELIFT_PERF_MAP` is set.

use std::fs::OpenOptions;
use std::io::Write;
use std::sync::Arc;

use super::code::Code;

pub fn is_on() -> bool {
    cfg!(unix) && std::env::var_os("FUSELIFT_PERF_MAP").is_some_and(|value| !value.is_empty() && value != "0")
}

/// Adds a line to the process's map. A failure leaves the kernel without a name, and stops no call.
pub fn name(code: &Arc<Code>, bytes: usize, function: &str, kernel: usize, contents: &str) {
    // A map cannot take a name back, so no other code may ever get this address.
    std::mem::forget(code.clone());
    let name = format!("fuselift {function} kernel {kernel}: {contents}").replace(char::is_control, " ");
    let mut options = OpenOptions::new();
    // Anyone may leave a link in that folder.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NOFOLLOW);
    // perf looks nowhere else, whatever TMPDIR says.
    let file = options.create(true).append(true).open(format!("/tmp/perf-{}.map", std::process::id()));
    _ = file.and_then(|mut file| file.write_all(format!("{:x} {bytes:x} {name}\n", code.address()).as_bytes()));
}
