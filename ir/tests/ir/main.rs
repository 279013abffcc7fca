//! Tests of the graph IR through its public API.
#![cfg(feature = "graph")]

mod builder;
mod composites;
mod dims;
mod flow;
mod gradients;
mod interpreter;
mod limits;
mod products;
mod sizes;
mod sources;
mod text;

use fuselift_ir::{Element, Graph, Literal, Result, interpret, parse};

/// The only function of `text`, after checking that it verifies and survives printing.
#[track_caller]
fn function(text: &str) -> Graph {
    let graph = parse(text).unwrap().into_functions().remove(0);
    check_round_trip(&graph);
    graph
}

#[track_caller]
fn check_round_trip(graph: &Graph) {
    graph.verify().unwrap();
    let printed = graph.to_string();
    let reparsed = parse(&printed).unwrap();
    assert_eq!(reparsed.functions(), std::slice::from_ref(graph));
    assert_eq!(reparsed.to_string(), printed);
}

/// The value of an expression without inputs.
#[track_caller]
fn evaluate(expression: &str) -> Result<Literal> {
    Ok(interpret(&function(&format!("func f() -> y {{ y = {expression} }}")), &[])?.remove(0))
}

fn tensor<T: Element>(elements: &[T], shape: &[usize]) -> Literal {
    Literal::from_slice(elements, shape).unwrap()
}

/// The i64 tensor 0, 1, 2, … of this shape.
fn counting(shape: &[usize]) -> Literal {
    tensor(&Vec::from_iter(0..shape.iter().product::<usize>() as i64), shape)
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T>, expected: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(expected), "expected {expected:?} in:\n{message}");
}
