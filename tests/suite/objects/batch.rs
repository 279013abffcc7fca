//! Many objects, linked into one program and called in one run of it.
//!
//! Besides meeting a test's own expectations, an output must have the bits that this machine computes
//! on demand, and be close to them if a sum's order is free.

use std::fs::{self, File};
use std::iter::zip;

use fuselift::ir::{DType, Graph, Literal, interpret};
use fuselift::{CompileOptions, Executable, FeatureSet, ObjectFile, ObjectFormat};
use tempfile::TempDir;

use super::calls::{self, Call};
use super::platform::Platform;
use crate::files::expectations::Run;
use crate::files::{check_outputs, fails_with};
use crate::support::agreement::{close, identical};
use crate::support::array::Edge;
use crate::support::differential::may_be_loose;
use crate::support::example::bound_sizes;
use crate::support::{Outcome, numbers, within};

pub struct Batch {
    platform: Platform,
    folder: TempDir,
    objects: Vec<String>,
    cases: Vec<Case>,
}

pub struct Case {
    pub name: String,
    pub run: Run,
    pub tolerance: Option<f64>,
    /// Whether what follows a sum stays close when the sum's last bits change.
    pub is_well_conditioned: bool,
    /// Its position in the batch.
    object: usize,
    inputs: Vec<Literal>,
    /// The interpreter's outputs and this machine's, unless it should fail.
    references: Option<[Vec<Literal>; 2]>,
}

impl Case {
    pub fn new(name: String, run: Run) -> Outcome<Case> {
        let (graph, inputs) = (&run.example.graph, run.example.inputs()?);
        let on_demand = || run.example.call(&Executable::compile(graph, &CompileOptions::new())?, &inputs);
        let references = if run.failure.is_some() { None } else { Some([interpret(graph, &inputs)?, on_demand()?]) };
        Ok(Case { name, run, tolerance: None, is_well_conditioned: false, object: 0, inputs, references })
    }

    fn check(&self, outputs: Outcome<Vec<Literal>>, platform: &Platform) -> Outcome {
        let Some([interpreted, on_demand]) = &self.references else {
            return fails_with(self.run.failure.as_deref().unwrap_or_default(), outputs);
        };
        let (graph, outputs) = (&self.run.example.graph, outputs?);
        check_outputs(&self.run, &outputs, interpreted, self.tolerance)?;
        let is_firm = firmness(graph, platform.features.has_fma() == FeatureSet::host().has_fma());
        for (position, (actual, expected)) in zip(&outputs, on_demand).enumerate() {
            let sizes = numbers::floats(expected).map(f64::abs).filter(|size| size.is_finite());
            let agrees = match is_firm[graph.outputs()[position].index()] {
                true => identical(actual, expected),
                false if !self.is_well_conditioned => Ok(()),
                false => close(actual, expected, loose_tolerance(expected.dtype()), sizes.fold(0.0, f64::max)),
            };
            within(&format!("beside this machine's `{}`", graph.signature().outputs[position].name), agrees)?;
        }
        Ok(())
    }
}

impl Batch {
    pub fn new(platform: Platform) -> Batch {
        Batch { platform, folder: tempfile::tempdir().unwrap(), objects: Vec::new(), cases: Vec::new() }
    }

    /// Adds an object with the functions of these cases, and with fast code for the sizes of the first function's.
    pub fn add(&mut self, mut cases: Vec<Case>) -> Outcome {
        let mut graphs = Vec::from_iter(cases.iter().map(|case| case.run.example.graph.clone()));
        graphs.dedup();
        let (Some(first), name) = (graphs.first(), format!("object{}", self.objects.len())) else { return Ok(()) };
        let mut options = self.platform.options().name(&name).variants(0);
        for case in cases.iter().filter(|case| case.references.is_some() && case.run.example.graph == *first) {
            let sizes = bound_sizes(zip(&first.signature().inputs, &case.inputs));
            options = options.example(&Vec::from_iter(sizes.iter().map(|(name, &size)| (&**name, size as i64))));
        }
        ObjectFile::compile(&graphs, &options, ObjectFormat::HOST)?
            .save(self.folder.path().join(format!("{name}.o")))?;
        cases.iter_mut().for_each(|case| case.object = self.objects.len());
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
            let (object, function) = (&self.objects[case.object], &case.run.example.graph.signature().name);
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
            failures.extend(within(&case.name, case.check(outputs, platform)).err().map(|error| error.to_string()));
        }
        failures.dedup();
        assert!(failures.is_empty(), "\n\n{}\n", failures.join("\n"));
        assert!(ended.status.success() && answers.is_empty());
    }
}

/// For each node, whether all code must give it the same bits.
fn firmness(graph: &Graph, rounds_alike: bool) -> Vec<bool> {
    let mut is_firm = Vec::new();
    for node in graph.nodes() {
        let operands_are = graph.operands(node).iter().all(|operand| is_firm[operand.index()]);
        is_firm.push(rounds_alike && operands_are && !may_be_loose(graph, node));
    }
    is_firm
}

/// A few units in the last place of the largest result.
fn loose_tolerance(dtype: DType) -> f64 {
    match dtype {
        DType::BF16 => 1e-2,
        DType::F16 => 1e-3,
        DType::F32 => 2e-6,
        _ => 1e-14,
    }
}
