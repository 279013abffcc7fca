//! Explanations: the figures that can be known exactly, and never a time.

mod advice;
mod boundaries;
mod figures;
mod forms;

use fuselift::ir::Graph;
use fuselift::{CompileOptions, Executable, ExplainOptions, Explanation, Tensor};
use serde_json::Value;

use crate::support::parse;

/// On dense zeros. Every size of the function is a number.
fn explain_graph(graph: &Graph, options: &CompileOptions, timing: bool) -> Explanation {
    let zeros = |input: &fuselift::ir::Input| Tensor::zeros(input.ty.dtype, &input.ty.static_shape().unwrap()).unwrap();
    let inputs: Vec<Tensor> = graph.signature().inputs.iter().map(zeros).collect();
    let views: Vec<_> = inputs.iter().map(Tensor::view).collect();
    Executable::compile(graph, options).unwrap().explain(&views, &ExplainOptions::new().timing(timing)).unwrap()
}

fn explain(text: &str) -> Explanation {
    explain_graph(&parse(text).unwrap(), &CompileOptions::new(), false)
}

fn json(explanation: &Explanation) -> Value {
    serde_json::from_str(&explanation.to_json()).unwrap()
}

fn report(text: &str) -> Value {
    json(&explain(text))
}

/// One field of each element of an array.
fn each(array: &Value, field: &str) -> Value {
    array.as_array().unwrap().iter().map(|element| element[field].clone()).collect()
}
