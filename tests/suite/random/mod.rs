//! Seeded random graphs, each checked on one of the targets in turn.

mod computing;
mod flow;
pub mod generate;
mod indexing;
mod overwriting;
mod products;
mod shrink;

use std::collections::HashSet;

use fastrand::Rng;
use fuselift::ir::{BinaryOp, CompareOp, ReduceOp, UnaryOp, interpret};

use crate::support::agreement::identical;
use crate::support::example::Example;
use crate::support::target::Target;
use crate::support::{Outcome, catching, differential};

const DEFAULT_COUNT: u64 = 200;
/// The test goes on after a failure, up to this many.
const MOST_FAILURES: usize = 3;

#[test]
fn random_graphs_agree_with_the_interpreter() {
    let failure = |seed: u64| {
        // If a kernel crashes, `--nocapture` shows which.
        eprint!("{seed} ");
        let targets = Target::with_module();
        let (example, target) = (any_example(seed), targets[(seed + seed / 6) as usize % targets.len()]);
        let target = if is_thorough(seed) { target } else { target.brief() };
        let report = match check(&example, target) {
            Err(error) => {
                eprintln!("\n{error}\nshrinking");
                let shrunk = shrink::shrink(example, |smaller| is_valid(smaller) && check(smaller, target).is_err());
                format!("{}\n\n{shrunk}", check(&shrunk, target).err().unwrap_or(error))
            }
            Ok(()) if !is_thorough(seed) => return None,
            Ok(()) => {
                let next = resized(&example, seed)?;
                let error = catching(|| check_next_call(&example, &next, target)).err()?;
                format!("{error}\n\nafter a call with {:?}:\n{next}", example.sizes)
            }
        };
        Some(format!("FUSELIFT_TEST_SEED={seed} FUSELIFT_TEST_TARGET={target}\n{report}"))
    };
    let reports = seeds().filter_map(failure).take(MOST_FAILURES);
    let failures = reports.inspect(|report| eprintln!("\n\n{report}")).count();
    assert_eq!(failures, 0, "random graphs failed");
}

#[test]
fn the_generator_reaches_every_op() {
    let graphs = (0..2000).map(|seed| any_example(seed).graph);
    let reached: HashSet<&str> =
        graphs.flat_map(|graph| graph.nodes().map(move |node| graph.op(node).name())).collect();
    let others = "scalar constant size iota select cast bitcast broadcast transpose reshape slice concat pad gather";
    let mut missing: Vec<&str> = others.split(' ').collect();
    missing.extend(["contract", "window", "scatter", "argsort", "cumsum", "cumprod", "if", "for", "read"]);
    missing.extend(BinaryOp::ALL.iter().map(|op| op.name()).chain(UnaryOp::ALL.iter().map(|op| op.name())));
    missing.extend(ReduceOp::ALL.iter().map(|op| op.name()).chain(CompareOp::ALL.iter().map(|op| op.name())));
    missing.retain(|name| !reached.contains(name));
    assert!(missing.is_empty(), "{missing:?}");
}

pub fn seeds() -> std::ops::Range<u64> {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse::<u64>().expect(name));
    let first = setting("FUSELIFT_TEST_SEED", 0);
    first..first + setting("FUSELIFT_TEST_COUNT", DEFAULT_COUNT)
}

/// Whether the graph may be large, and is tried on a second target and with a second size. That takes
/// nearly three times as long, so a long run spends most of its time on other graphs instead.
fn is_thorough(seed: u64) -> bool {
    seed < 10 * DEFAULT_COUNT || Rng::with_seed(!seed).usize(..8) == 0
}

fn any_example(seed: u64) -> Example {
    if seed % 11 == 10 { generate::example_with_flow(seed) } else { generate::example(seed) }
}

fn check(example: &Example, target: Target) -> Outcome {
    catching(|| differential::check(example, &example.inputs()?, target).map(drop))
}

fn is_valid(example: &Example) -> bool {
    example.inputs().is_ok_and(|inputs| interpret(&example.graph, &inputs).is_ok())
}

/// The example with one size changed, so that it may or may not fit the same code.
fn resized(example: &Example, seed: u64) -> Option<Example> {
    let (mut random, mut resized) = (Rng::with_seed(seed), example.clone());
    let size = random.choice(resized.sizes.values_mut())?;
    *size = random.choice([*size + 1, *size + 2, size.saturating_sub(1), *size / 2, *size * 2, *size * 3 / 4])?;
    Some(resized).filter(is_valid)
}

/// Code that was made for one call must be right for any other that it is taken for.
fn check_next_call(first: &Example, next: &Example, target: Target) -> Outcome {
    let inputs = next.inputs()?;
    let expected = differential::check(next, &inputs, target)?;
    let executable = target.compile(&first.graph, &target.options())?;
    first.call(&executable, &first.inputs()?)?;
    let outputs = next.call(&executable, &inputs)?;
    outputs.iter().zip(&expected).try_for_each(|(actual, expected)| identical(actual, expected))
}
