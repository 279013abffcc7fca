//! Calls of code that runs in another program: object files and WebAssembly.
//!
//! Besides meeting a test's own expectations, an output must have the bits that this machine computes
//! on demand, and be close to them if a sum's order is free.

use std::iter::zip;

use fuselift::ir::{DType, Graph, Literal, interpret};
use fuselift::{CompileOptions, Executable, ExportOptions, FeatureSet};

use crate::files::expectations::{Expectations, Run};
use crate::files::{check_outputs, fails_with};
use crate::support::agreement::{close, identical};
use crate::support::differential::may_be_loose;
use crate::support::example::bound_sizes;
use crate::support::{Outcome, numbers, parse, within};

pub struct Case {
    pub name: String,
    pub run: Run,
    pub tolerance: Option<f64>,
    /// Whether what follows a sum stays close when the sum's last bits change.
    pub is_well_conditioned: bool,
    /// The position in its batch of the file with its code.
    pub file: usize,
    pub inputs: Vec<Literal>,
    /// The interpreter's outputs and this machine's, unless it should fail.
    pub references: Option<[Vec<Literal>; 2]>,
    features: FeatureSet,
}

impl Case {
    /// This machine's outputs are those of code for `features`.
    pub fn new(name: String, run: Run, features: FeatureSet) -> Outcome<Case> {
        Case::checked_by(name, run, features, false)
    }

    fn checked_by(name: String, run: Run, features: FeatureSet, skips_interpreter: bool) -> Outcome<Case> {
        let (graph, inputs) = (&run.example.graph, run.example.inputs()?);
        let on_demand =
            || run.example.call(&Executable::compile(graph, &CompileOptions::new().features(features))?, &inputs);
        let references = match run.failure {
            Some(_) => None,
            None if skips_interpreter => Some([on_demand()?, on_demand()?]),
            None => Some([interpret(graph, &inputs)?, on_demand()?]),
        };
        Ok(Case { name, run, tolerance: None, is_well_conditioned: false, file: 0, inputs, references, features })
    }

    pub fn check(&self, outputs: Outcome<Vec<Literal>>, has_fma: bool) -> Outcome {
        let Some([interpreted, on_demand]) = &self.references else {
            return fails_with(self.run.failure.as_deref().unwrap_or_default(), outputs);
        };
        let (graph, outputs) = (&self.run.example.graph, outputs?);
        check_outputs(&self.run, &outputs, interpreted, self.tolerance)?;
        let is_firm = firmness(graph, has_fma == self.features.has_fma());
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

/// Each run of a function, in each of its dtypes, which gives it a name of its own.
pub fn cases(place: &str, text: &str, features: FeatureSet) -> Outcome<Vec<Case>> {
    let (expectations, mut cases) = (Expectations::read(text)?, Vec::new());
    for dtype in expectations.dtypes.iter().filter(|_| expectations.error.is_none()) {
        let text = text.replace("f32", dtype.name());
        let (before, header) = text.split_once("\nfunc ").ok_or("no function")?;
        let graph = parse(&format!("{before}\nfunc as_{dtype}{}", &header[header.find('(').ok_or("no inputs")?..]))?;
        for (number, clauses) in expectations.runs.iter().enumerate() {
            let (name, run) = (format!("{place}: run {} as {dtype}", number + 1), Run::read(&graph, clauses)?);
            let mut case = Case::checked_by(name, run, features, expectations.skips_interpreter)?;
            (case.tolerance, case.is_well_conditioned) = (expectations.tolerance, true);
            cases.push(case);
        }
    }
    Ok(cases)
}

/// The functions of these cases, if any, and options with fast code for the sizes of the first function's.
pub fn together(cases: &[Case], options: ExportOptions) -> Option<(Vec<Graph>, ExportOptions)> {
    let mut graphs = Vec::from_iter(cases.iter().map(|case| case.run.example.graph.clone()));
    graphs.dedup();
    let (first, mut options) = (graphs.first()?, options.variants(0));
    for case in cases.iter().filter(|case| case.references.is_some() && case.run.example.graph == *first) {
        let sizes = bound_sizes(zip(&first.signature().inputs, &case.inputs));
        options = options.example(&Vec::from_iter(sizes.iter().map(|(name, &size)| (&**name, size as i64))));
    }
    Some((graphs, options))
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
