//! The file tests and random graphs as modules, all of a test in one run of Node.

use std::fs;
use std::iter::zip;

use fuselift::ir::Literal;
use fuselift::{ExportOptions, FeatureSet, WasmModule, WasmOptions};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::node;
use crate::exported::{Case, cases, together};
use crate::files::expectations::Run;
use crate::files::functions_to_export;
use crate::random::{generate, seeds};
use crate::support::tools::has;
use crate::support::{Outcome, catching, within};

#[test]
fn the_file_tests_pass() {
    let Some(mut batch) = Batch::new(false) else { return };
    for (place, text) in functions_to_export() {
        within(&place, catching(|| batch.add(cases(&place, &text, batch.reference())?))).unwrap();
    }
    batch.check();
}

#[test]
fn random_graphs_give_this_machines_bits() {
    check_random_graphs(false, seeds().step_by(2));
}

#[test]
fn random_graphs_give_this_machines_bits_with_relaxed_simd() {
    if FeatureSet::host().has_fma() {
        check_random_graphs(true, seeds().skip(1).step_by(4));
    }
}

fn check_random_graphs(relaxed_simd: bool, seeds: impl Iterator<Item = u64>) {
    let Some(mut batch) = Batch::new(relaxed_simd) else { return };
    for seed in seeds {
        let run = Run { example: generate::example(seed), outputs: Default::default(), failure: None };
        let name = format!("FUSELIFT_TEST_SEED={seed}");
        within(&name, catching(|| batch.add(vec![Case::new(name.clone(), run, batch.reference())?]))).unwrap();
    }
    batch.check();
}

struct Batch {
    relaxed_simd: bool,
    folder: TempDir,
    cases: Vec<Case>,
}

impl Batch {
    fn new(relaxed_simd: bool) -> Option<Batch> {
        has("node").then(|| Batch { relaxed_simd, folder: tempfile::tempdir().unwrap(), cases: Vec::new() })
    }

    /// The feature set of this machine that comes nearest in its rounding.
    fn reference(&self) -> FeatureSet {
        if self.relaxed_simd { FeatureSet::host() } else { FeatureSet::BASELINE }
    }

    /// Adds one module with the functions of these cases.
    fn add(&mut self, mut cases: Vec<Case>) -> Outcome {
        let Some((graphs, options)) = together(&cases, ExportOptions::new()) else { return Ok(()) };
        let module = WasmModule::compile(&graphs, &options, &WasmOptions::new().relaxed_simd(self.relaxed_simd))?;
        fs::write(self.folder.path().join(format!("{}.wasm", self.cases.len())), module.bytes())?;
        cases.iter_mut().for_each(|case| case.file = self.cases.len());
        self.cases.append(&mut cases);
        Ok(())
    }

    fn check(&self) {
        let folder = self.folder.path();
        let inputs = Vec::from_iter(self.cases.iter().flat_map(|case| &case.inputs).map(Literal::bytes));
        fs::write(folder.join("inputs"), inputs.concat()).unwrap();
        fs::write(folder.join("calls.json"), Value::from_iter(self.cases.iter().map(call)).to_string()).unwrap();
        let answers: Vec<Value> = serde_json::from_str(&node("batch.mjs", folder)).unwrap();
        assert_eq!(answers.len(), self.cases.len());

        let (outputs, mut failures) = (fs::read(folder.join("outputs")).unwrap(), Vec::new());
        let mut rest = &outputs[..];
        for (case, answer) in zip(&self.cases, answers) {
            let checked = case.check(read(case, answer, &mut rest), self.relaxed_simd);
            failures.extend(within(&case.name, checked).err().map(|error| error.to_string()));
        }
        assert!(failures.is_empty(), "\n\n{}\n", failures.join("\n"));
    }
}

fn call(case: &Case) -> Value {
    let tensor =
        |own: &Literal| json!({ "dtype": own.dtype().name(), "shape": own.shape(), "count": own.bytes().len() });
    json!({
        "file": format!("{}.wasm", case.file),
        "name": case.run.example.graph.signature().name,
        "tensors": Vec::from_iter(case.inputs.iter().map(tensor)),
    })
}

/// The outputs, whose bytes it takes from `rest`, or the message of a failure.
fn read(case: &Case, answer: Value, rest: &mut &[u8]) -> Outcome<Vec<Literal>> {
    let Some(described) = answer.as_array() else { return Err(answer.as_str().unwrap().into()) };
    let mut outputs = Vec::new();
    for (output, declared) in zip(described, &case.run.example.graph.signature().outputs) {
        let shape: Vec<usize> = serde_json::from_value(output["shape"].clone())?;
        let bytes = rest.split_off(..output["count"].as_u64().unwrap() as usize).unwrap();
        outputs.push(Literal::from_bytes(declared.ty.dtype, &shape, bytes.to_vec())?);
    }
    Ok(outputs)
}
