//! Runs aarch64 kernels under qemu, on a machine of another architecture.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use super::program::TASKS;
use super::tools::{has, succeed};

const COMPILER: &str = "aarch64-linux-gnu-gcc";
const EMULATOR: &str = "qemu-aarch64";

/// `emulated.c`, built beside the tests' own program.
static RUNNER: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    (has(COMPILER) && has(EMULATOR)).then(|| {
        let runner = std::env::current_exe().unwrap().with_extension("aarch64");
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/src/backend/conformance/emulated.c");
        let draft = runner.with_extension(std::process::id().to_string());
        succeed(Command::new(COMPILER).args(["-static", source, "-o"]).arg(&draft));
        std::fs::rename(draft, &runner).unwrap();
        runner
    })
});

pub fn is_possible() -> bool {
    RUNNER.is_some()
}

/// Returns the status. The first two arguments become the start and the end of the memory there.
pub fn call(code: &[u8], memory: &mut [u8], arguments: &[i64]) -> Result<i64, String> {
    let mut command = Command::new(EMULATOR);
    let mut child = command.args(RUNNER.as_ref()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let bytes = |words: &[i64]| Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
    let mut input = child.stdin.take().unwrap();
    for piece in [code, memory, &bytes(arguments), &bytes(&[TASKS.0, TASKS.1])] {
        input.write_all(&[&piece.len().to_le_bytes(), piece].concat()).unwrap();
    }
    let ended = child.wait_with_output().unwrap();
    let (left, status) = ended.stdout.split_last_chunk().ok_or(format!("the emulator ended with {}", ended.status))?;
    memory.copy_from_slice(left);
    Ok(i64::from_le_bytes(*status))
}
