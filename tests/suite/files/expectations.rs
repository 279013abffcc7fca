//! Reads the comments of a file test.

use std::collections::BTreeMap;

use fuselift::Stage;
use fuselift::ir::{DType, Graph, Literal};

use crate::support::data::Data;
use crate::support::example::Example;
use crate::support::{Outcome, numbers, within};

/// Each function's name and text, with the comments above it. Blank lines keep its line numbers.
pub fn split_functions(file: &str) -> Vec<(String, String)> {
    let (mut functions, mut name, mut text) = (Vec::new(), None, String::new());
    for (number, line) in file.lines().enumerate() {
        text.extend([line, "\n"]);
        let header = line.strip_prefix("func ").and_then(|rest| rest.split('(').next());
        name = name.or(header);
        if let Some(name) = name.take_if(|_| line == "}" || (header.is_some() && line.ends_with('}'))) {
            functions.push((name.to_string(), std::mem::replace(&mut text, "\n".repeat(number + 1))));
        }
    }
    assert!(text.trim().is_empty(), "a file ends with more than a function: {}", text.trim());
    functions
}

#[derive(Default)]
pub struct Expectations {
    pub runs: Vec<String>,
    pub dtypes: Vec<DType>,
    pub tolerance: Option<f64>,
    pub kernels: Option<usize>,
    pub texts: Vec<TextInStage>,
    pub error: Option<String>,
    pub skips_interpreter: bool,
}

pub struct TextInStage {
    pub stage: Stage,
    pub targets: String,
    pub text: String,
    pub is_wanted: bool,
}

impl Expectations {
    pub fn read(text: &str) -> Outcome<Expectations> {
        let mut read = Expectations { dtypes: vec![DType::F32], ..Expectations::default() };
        for comment in text.replace("\n#   ", " ").lines().filter_map(|line| line.strip_prefix("# ")) {
            let is_key = |(key, _): &(&str, &str)| key.chars().all(|letter| letter.is_ascii_lowercase());
            let Some((key, rest)) = comment.split_once(':').filter(is_key) else { continue };
            match (key, rest.trim()) {
                ("run", clauses) => read.runs.push(clauses.into()),
                ("dtypes", names) => read.dtypes = names.split(' ').map(dtypes).collect::<Outcome<Vec<_>>>()?.concat(),
                ("tolerance", number) => read.tolerance = Some(number.parse()?),
                ("kernels", number) => read.kernels = Some(number.parse()?),
                ("contains" | "lacks", rest) => read.texts.push(TextInStage::read(rest, key == "contains")?),
                ("interpreter", "too slow") => read.skips_interpreter = true,
                ("error", text) => read.error = Some(text.into()),
                _ => return Err(format!("`{key}` is no expectation").into()),
            }
        }
        if read.runs.is_empty() == read.error.is_none() {
            return Err("a function needs either a `run` or an `error`".into());
        }
        Ok(read)
    }
}

fn dtypes(name: &str) -> Outcome<Vec<DType>> {
    let mut dtypes = DType::ALL.to_vec();
    dtypes.retain(|&dtype| match name {
        "all" => true,
        "floats" => dtype.is_float(),
        "integers" => dtype.is_integer(),
        "signed" => dtype.is_signed_integer(),
        "numbers" => dtype != DType::Bool,
        _ => dtype.name() == name,
    });
    if dtypes.is_empty() { Err(format!("`{name}` is no dtype").into()) } else { Ok(dtypes) }
}

impl TextInStage {
    fn read(words: &str, is_wanted: bool) -> Outcome<TextInStage> {
        use Stage::*;
        let [stage, targets, text] = words.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            return Err(format!("`{words}` is not a stage, targets and a text").into());
        };
        let mut stages = [Graph, Simplified, Fused, Kernel, Loops, Clif, Asm, Plan, Dot].into_iter();
        let stage = stages.find(|known| format!("{known:?}").eq_ignore_ascii_case(stage)).ok_or("no such stage")?;
        Ok(TextInStage { stage, targets: targets.into(), text: text.into(), is_wanted })
    }
}

pub struct Run {
    pub example: Example,
    /// Each with whether it is exact.
    pub outputs: BTreeMap<String, (Literal, bool)>,
    pub failure: Option<String>,
}

impl Run {
    pub fn read(graph: &Graph, clauses: &str) -> Outcome<Run> {
        let mut run = Run { example: Example::new(graph.clone()), outputs: BTreeMap::new(), failure: None };
        for clause in clauses.split(';').map(str::trim).filter(|clause| !clause.is_empty()) {
            within(&format!("`{clause}`"), run.read_clause(graph, clause))?;
        }
        Ok(run)
    }

    fn read_clause(&mut self, graph: &Graph, clause: &str) -> Outcome {
        if let Some(text) = clause.strip_prefix("fails ") {
            self.failure = Some(text.into());
            return Ok(());
        }
        let mut words = clause.splitn(3, ' ');
        let [name, verb, rest] = std::array::from_fn(|_| words.next().unwrap_or_default());
        let input = graph.signature().inputs.iter().find(|input| input.name == name).map(|input| input.ty.dtype);
        let output = graph.signature().outputs.iter().find(|output| output.name == name).map(|output| output.ty.dtype);
        let (example, name) = (&mut self.example, name.to_string());
        let integers = || -> Outcome<Vec<i64>> { Ok(numbers::parse(DType::I64, rest)?.to_vec()?) };
        match (verb, input, output) {
            ("=", Some(dtype), _) => _ = example.data.insert(name, Data::parse(dtype, rest)?),
            ("=" | "~", _, Some(dtype)) => _ = self.outputs.insert(name, (numbers::parse(dtype, rest)?, verb == "=")),
            ("=", None, None) => _ = example.sizes.insert(name, rest.parse()?),
            (_, None, None) => return Err("no input or output has that name".into()),
            ("order", ..) => {
                example.layouts.entry(name).or_default().order =
                    Some(integers()?.iter().map(|&axis| axis as usize).collect())
            }
            ("steps", ..) => {
                example.layouts.entry(name).or_default().steps =
                    Some(integers()?.iter().map(|&step| step as isize).collect())
            }
            ("unaligned", ..) => example.layouts.entry(name).or_default().unaligned = true,
            _ => return Err("no such clause".into()),
        }
        Ok(())
    }
}
