//! The C compilers and emulators that objects are tested with.

use std::path::Path;
use std::process::Command;

use fuselift::{ExportOptions, FeatureSet};

use crate::support::tools::{has, succeed};

pub const STRICT: [&str; 5] = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-Wl,--fatal-warnings"];

pub struct Platform {
    compiler: &'static str,
    emulator: Option<&'static str>,
    pub features: FeatureSet,
}

impl Platform {
    pub fn native() -> Option<Platform> {
        let platform = Platform { compiler: "cc", emulator: None, features: FeatureSet::host() };
        (cfg!(unix) && has(platform.compiler)).then_some(platform)
    }

    pub fn emulated_aarch64() -> Option<Platform> {
        let (compiler, emulator) = ("aarch64-linux-gnu-gcc", "qemu-aarch64");
        (has(compiler) && has(emulator)).then_some(Platform {
            compiler,
            emulator: Some(emulator),
            features: FeatureSet::Neon,
        })
    }

    /// With code for that one feature set.
    pub fn options(&self) -> ExportOptions {
        ExportOptions::new().target(self.features)
    }

    /// Makes a program of these files in the folder, and returns the command that runs it.
    pub fn link(&self, folder: &Path, files: &[String]) -> Command {
        let mut compiler = Command::new(self.compiler);
        compiler.current_dir(folder).args(["-std=c99", "-pthread", "-o", "program"]).args(STRICT).args(files);
        // The emulator has no folder of libraries.
        succeed(compiler.args(self.emulator.map(|_| "-static")));
        let program = folder.join("program");
        let mut command = Command::new(self.emulator.map_or(&*program, Path::new));
        command.args(self.emulator.map(|_| &program));
        command
    }
}
