//! Many objects, linked into one program and called in one run of it.

use std::fs::{self, File};

use fuselift::{ObjectFile, ObjectFormat};
use tempfile::TempDir;

use super::calls::{self, Call};
use super::platform::Platform;
use crate::exported::{Case, together};
use crate::support::array::Edge;
use crate::support::{Outcome, within};

pub struct Batch {
    platform: Platform,
    folder: TempDir,
    objects: Vec<String>,
    cases: Vec<Case>,
}

impl Batch {
    pub fn new(platform: Platform) -> Batch {
        Batch { platform, folder: tempfile::tempdir().unwrap(), objects: Vec::new(), cases: Vec::new() }
    }

    /// Adds an object with the functions of these cases, and with fast code for the sizes of the first function's.
    pub fn add(&mut self, mut cases: Vec<Case>) -> Outcome {
        let name = format!("object{}", self.objects.len());
        let Some((graphs, options)) = together(&cases, self.platform.options().name(&name)) else { return Ok(()) };
        ObjectFile::compile(&graphs, &options, ObjectFormat::HOST)?
            .save(self.folder.path().join(format!("{name}.o")))?;
        cases.iter_mut().for_each(|case| case.file = self.objects.len());
        self.objects.push(name);
        self.cases.append(&mut cases);
        Ok(())
    }

    pub fn check(&self) {
        let (platform, folder, cases) = (&self.platform, self.folder.path(), &self.cases);
        if cases.is_empty() {
            return assert!(std::env::var("FUSELIFT_TEST_FILE").is_ok(), "there is nothing to run");
        }
        let row = |case: &Case| {
            let (object, function) = (&self.objects[case.file], &case.run.example.graph.signature().name);
            format!("{{{object}_{function}_query, {object}_{function}_run, {object}_message}}, ")
        };
        let includes = String::from_iter(self.objects.iter().map(|name| format!("#include \"{name}.h\"\n")));
        let files = Vec::from_iter(self.objects.iter().map(|name| format!("{name}.o")).chain(["driver.c".into()]));
        let table = String::from_iter(cases.iter().map(row));
        fs::write(folder.join("objects.h"), format!("{includes}#define FUNCTIONS {table}\n")).unwrap();
        fs::write(folder.join("driver.c"), include_str!("driver.c")).unwrap();

        let numbered = || cases.iter().enumerate().flat_map(|case| [(case, Edge::Start), (case, Edge::End)]);
        let calls = Vec::from_iter(numbered().map(|((function, case), edge)| {
            let like = case.references.as_ref().map(|[interpreted, _]| &interpreted[..]);
            Call { function, example: &case.run.example, inputs: &case.inputs, like, edge }
        }));
        let (mut stream, path) = (Vec::new(), folder.join("calls"));
        calls.iter().for_each(|call| call.write(&mut stream));
        calls::end(&mut stream);
        fs::write(&path, stream).unwrap();
        let ended = platform.link(folder, &files).stdin(File::open(path).unwrap()).output().unwrap();

        let (mut answers, mut failures) = (&ended.stdout[..], Vec::new());
        for call in &calls {
            let case = &cases[call.function];
            let Some(outputs) = call.read(&mut answers) else {
                failures.push(format!("{}: {}: {}", case.name, ended.status, String::from_utf8_lossy(&ended.stderr)));
                break;
            };
            failures.extend(
                within(&case.name, case.check(outputs, platform.features.has_fma()))
                    .err()
                    .map(|error| error.to_string()),
            );
        }
        failures.dedup();
        assert!(failures.is_empty(), "\n\n{}\n", failures.join("\n"));
        assert!(ended.status.success() && answers.is_empty());
    }
}
