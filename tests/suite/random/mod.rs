//! Seeded random graphs, each checked on one of the targets in turn.

mod generate;
mod indexing;
mod shrink;

use std::collections::HashSet;

use fuselift::ir::{BinaryOp, CompareOp, ReduceOp, UnaryOp, interpret};

use crate::support::example::Example;
use crate::support::target::Target;
use crate::support::{Outcome, catching, differential};

const DEFAULT_COUNT: u64 = 400;
/// The test goes on after a failure, up to this many.
const MOST_FAILURES: usize = 3;

#[test]
fn random_graphs_agree_with_the_interpreter() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse::<u64>().expect(name));
    let (first, count) = (setting("FUSELIFT_TEST_SEED", 0), setting("FUSELIFT_TEST_COUNT", DEFAULT_COUNT));
    let failure = |seed: u64| {
        // If a kernel crashes, `--nocapture` shows which.
        eprint!("{seed} ");
        let targets = Target::available();
        let (example, target) = (generate::example(seed), targets[seed as usize % targets.len()]);
        let error = check(&example, target).err()?;
        let is_valid =
            |example: &Example| example.inputs().is_ok_and(|inputs| interpret(&example.graph, &inputs).is_ok());
        let shrunk = shrink::shrink(example, |smaller| is_valid(smaller) && check(smaller, target).is_err());
        let error = check(&shrunk, target).err().unwrap_or(error);
        Some(format!("FUSELIFT_TEST_SEED={seed} FUSELIFT_TEST_TARGET={target}\n{error}\n\n{shrunk}"))
    };
    let failures: Vec<String> = (first..first + count).filter_map(failure).take(MOST_FAILURES).collect();
    assert!(failures.is_empty(), "\n\n{}", failures.join("\n"));
}

#[test]
fn the_default_seeds_reach_every_op() {
    let graphs = (0..DEFAULT_COUNT).map(|seed| generate::example(seed).graph);
    let reached: HashSet<&str> =
        graphs.flat_map(|graph| graph.nodes().map(move |node| graph.op(node).name())).collect();
    let others = "scalar constant size iota select cast bitcast broadcast transpose reshape slice concat pad gather";
    let mut missing: Vec<&str> = others.split(' ').collect();
    missing.extend(BinaryOp::ALL.iter().map(|op| op.name()).chain(UnaryOp::ALL.iter().map(|op| op.name())));
    missing.extend(ReduceOp::ALL.iter().map(|op| op.name()).chain(CompareOp::ALL.iter().map(|op| op.name())));
    missing.retain(|name| !reached.contains(name));
    assert!(missing.is_empty(), "{missing:?}");
}

fn check(example: &Example, target: Target) -> Outcome {
    catching(|| differential::check(example, &example.inputs()?, target).map(drop))
}
