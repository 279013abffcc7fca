//! A toy lazy framework that records its graph anew at each step, and has an op that fuselift lacks.
//!
//! `cargo run --release --example host_graph`

use std::time::Instant;

use fuselift::ir::{TensorType, Value};
use fuselift::partition::{HostGraph, Partition, Scope, Step, partition};
use fuselift::{Client, CompileOptions, DType, Result, View};

/// Every value is a vector of one length.
enum Op {
    Data(Vec<f32>),
    Scale(f32),
    Add,
    Tanh,
    Center,
    Sort,
}

#[derive(Default)]
struct Tape(Vec<(Op, Vec<usize>)>);

impl Tape {
    fn record(&mut self, op: Op, operands: &[usize]) -> usize {
        self.0.push((op, operands.to_vec()));
        self.0.len() - 1
    }

    /// The framework's own kernels.
    fn evaluate(&self, node: usize, values: &[Vec<f32>]) -> Vec<f32> {
        let (op, operands) = &self.0[node];
        let operand = |position: usize| values[operands[position]].iter();
        match op {
            Op::Data(data) => data.clone(),
            Op::Scale(factor) => operand(0).map(|x| x * factor).collect(),
            Op::Add => operand(0).zip(operand(1)).map(|(a, b)| a + b).collect(),
            Op::Tanh => operand(0).map(|x| x.tanh()).collect(),
            Op::Center => {
                let mean = operand(0).sum::<f32>() / operand(0).len() as f32;
                operand(0).map(|x| x - mean).collect()
            }
            Op::Sort => {
                let mut sorted: Vec<f32> = operand(0).copied().collect();
                sorted.sort_by(f32::total_cmp);
                sorted
            }
        }
    }

    fn run(&self, steps: &[Step]) -> Result<Vec<f32>> {
        let mut values = vec![Vec::new(); self.0.len()];
        for step in steps {
            match step {
                Step::Host(node) => values[*node] = self.evaluate(*node, &values),
                Step::Fused(subgraph) => {
                    let inputs = subgraph.inputs().iter().map(|&node| View::new(&values[node], &[values[node].len()]));
                    let outputs = subgraph.call(&inputs.collect::<Result<Vec<_>>>()?)?;
                    for (&node, output) in subgraph.outputs().iter().zip(outputs) {
                        values[node] = output.as_slice()?.to_vec();
                    }
                }
            }
        }
        Ok(values.pop().unwrap_or_default())
    }
}

impl HostGraph for Tape {
    fn node_count(&self) -> usize {
        self.0.len()
    }

    fn operands(&self, node: usize) -> impl IntoIterator<Item = usize> {
        self.0[node].1.iter().copied()
    }

    fn ty(&self, _: usize) -> Option<TensorType> {
        Some(TensorType::new(DType::F32, ["n"]))
    }

    fn is_output(&self, node: usize) -> bool {
        node + 1 == self.0.len()
    }

    fn translate<'b>(&self, node: usize, operands: &[Value<'b>], scope: &mut Scope<'b>) -> Option<Value<'b>> {
        match self.0[node].0 {
            Op::Scale(factor) => Some(operands[0] * scope.scalar(factor)),
            Op::Add => Some(operands[0] + operands[1]),
            Op::Tanh => Some(operands[0].tanh()),
            Op::Center => Some(operands[0] - operands[0].mean(&[0], true)),
            Op::Data(_) | Op::Sort => None,
        }
    }
}

fn model(length: usize, gain: f32) -> Tape {
    let mut tape = Tape::default();
    let x = tape.record(Op::Data((0..length).map(|at| (at as f32).sin()).collect()), &[]);
    let scaled = tape.record(Op::Scale(gain), &[x]);
    let squashed = tape.record(Op::Tanh, &[scaled]);
    let sorted = tape.record(Op::Sort, &[squashed]);
    let residual = tape.record(Op::Add, &[sorted, scaled]);
    let centered = tape.record(Op::Center, &[residual]);
    tape.record(Op::Scale(1.0 / gain), &[centered]);
    tape
}

fn main() -> Result<()> {
    let (client, options) = (Client::new(), CompileOptions::new());
    for round in 0..5 {
        // Neither a new length nor a new scalar makes a new executable.
        let tape = model(1000 + 8 * round, 1.0 + round as f32);
        let start = Instant::now();
        let Partition { steps, .. } = partition(&tape, &client, &options)?;
        let time = start.elapsed();

        let describe = |step: &Step| match step {
            Step::Host(node) => format!("host {node}"),
            Step::Fused(subgraph) => format!("fused {:?}", subgraph.nodes()),
        };
        let plan = steps.iter().map(describe).collect::<Vec<_>>().join(", ");
        println!("partitioned in {time:8.1?}: {plan}");
        assert_eq!(plan, "host 0, fused [1, 2], host 3, fused [4, 5, 6]");

        let unfused = tape.run(&Vec::from_iter((0..tape.node_count()).map(Step::Host)))?;
        let fused = tape.run(&steps)?;
        assert!(fused.len() == unfused.len() && fused.iter().zip(unfused).all(|(a, b)| (a - b).abs() < 1e-5));
    }
    Ok(())
}
