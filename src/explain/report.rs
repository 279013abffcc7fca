//! All that an explanation says, as plain data, and the order in which it is found out.

use std::collections::BTreeMap;

use fuselift_ir::{Op, Result};

use super::arithmetic::Counter;
use super::boundaries::{Boundary, boundaries};
use super::demand::Estimator;
use super::findings::{Finding, findings};
use super::kernels::{KernelReport, kernels};
use super::limits::limits;
use super::machine::{Machine, Rates, best_emitter};
use super::names::Names;
use super::outline::{Outline, Scope};
use super::sizes::Sizes;
use super::{tally, timing};
use crate::runtime::{Executable, View};
use crate::target::FeatureSet;

pub struct Report {
    pub name: String,
    pub features: FeatureSet,
    /// The most that the call may use.
    pub threads: usize,
    /// Each one's name, and its type in this call.
    pub inputs: Vec<(String, String)>,
    /// Each one's role, and the node that holds it.
    pub graphs: Vec<(&'static str, Option<usize>)>,
    pub nodes: Vec<NodeReport>,
    /// The callbacks come last.
    pub kernels: Vec<KernelReport>,
    /// Of all of them.
    pub cost: f64,
    pub boundaries: Vec<Boundary>,
    pub findings: Vec<Finding>,
    pub measured: Option<Measured>,
}

pub struct Measured {
    /// The median of so many warm calls.
    pub call_seconds: f64,
    pub calls: usize,
    pub best_seconds: f64,
    /// By the number of threads.
    pub machine: BTreeMap<usize, Rates>,
}

pub struct NodeReport {
    pub op: &'static str,
    pub ty: Option<String>,
    pub operands: Vec<usize>,
    pub graph: usize,
    pub label: String,
    pub source: String,
    pub kernels: Vec<usize>,
    pub outputs: Vec<String>,
}

impl Report {
    pub fn of(executable: &Executable, inputs: &[View], is_timed: bool) -> Result<Report> {
        let (passes, features, (team, threads)) = (executable.passes()?, executable.features(), executable.team());
        let outline = &Outline::of(executable.recipe()?.0, &passes);
        let names = &Names::of(outline);
        let counter = Counter::new(best_emitter(features).capabilities(features));
        let mut estimator = Estimator { outline, sizes: Sizes::of_inputs(&passes.root.graph, inputs), counter };
        let tallies = tally::tally(executable, inputs, &mut estimator)?;
        let mut kernels = kernels(executable, inputs, (outline, names), &tallies, is_timed)?;

        let mut measured = None;
        if is_timed {
            let (times, mut machine) = (timing::measure(executable, inputs, outline)?, Machine::new(team, features)?);
            let limits = limits(outline, &tallies, &mut machine)?;
            for ((kernel, seconds), limit) in kernels.iter_mut().zip(times.units).zip(limits) {
                (kernel.seconds, kernel.limit) = (Some(seconds), limit);
            }
            measured = Some(Measured {
                call_seconds: times.call,
                calls: times.rounds,
                best_seconds: times.best,
                machine: machine.rates,
            });
        }

        let signature = executable.signature();
        let types = inputs.iter().map(|view| format!("{}{:?}", view.dtype(), view.shape()));
        let holder = |scope: &Scope| scope.parent.map(|(node, _)| outline.number(node.scope, node.id));
        let mut report = Report {
            name: signature.name.clone(),
            features,
            threads,
            inputs: signature.inputs.iter().map(|input| input.name.clone()).zip(types).collect(),
            graphs: outline.scopes.iter().map(|scope| (scope.role, holder(scope))).collect(),
            nodes: nodes(outline, names),
            cost: kernels.iter().map(KernelReport::cost).sum(),
            kernels,
            boundaries: boundaries(outline, names, &tallies),
            findings: Vec::new(),
            measured,
        };
        report.findings = findings(&report, &passes);
        Ok(report)
    }

    pub fn total(&self, of: impl Fn(&KernelReport) -> f64) -> f64 {
        self.kernels.iter().fold(0.0, |sum, kernel| sum + of(kernel))
    }

    /// The least time that these kernels could take, as a fraction of the time that they took.
    pub fn fraction_of_limit(&self, set: &[usize]) -> Option<f64> {
        let sum =
            |of: fn(&KernelReport) -> Option<f64>| set.iter().map(|&at| of(&self.kernels[at])).sum::<Option<f64>>();
        Some(sum(|kernel| Some(kernel.limit?.seconds))? / sum(|kernel| kernel.seconds).filter(|&time| time > 0.0)?)
    }

    /// The numbers of the kernels with equal code and sizes, the costliest set first.
    pub fn folded(&self) -> Vec<Vec<usize>> {
        let mut sets: Vec<Vec<usize>> = vec![Vec::new(); self.kernels.len()];
        self.kernels.iter().enumerate().for_each(|(number, kernel)| sets[kernel.same_as].push(number));
        let cost = |set: &[usize]| set.iter().map(|&number| self.kernels[number].cost()).sum::<f64>();
        let mut sets: Vec<_> = sets.into_iter().filter(|set| !set.is_empty()).map(|set| (cost(&set), set)).collect();
        sets.sort_by(|a, b| b.0.total_cmp(&a.0));
        sets.into_iter().map(|(_, set)| set).collect()
    }
}

fn nodes(outline: &Outline, names: &Names) -> Vec<NodeReport> {
    let mut nodes = Vec::new();
    for scope in 0..outline.scopes.len() {
        let graph = outline.graph(scope);
        nodes.extend(graph.nodes().map(|node| NodeReport {
            op: match graph.op(node) {
                Op::Loop(_) => "loop",
                Op::Branch(_) => "branch",
                op => op.name(),
            },
            ty: graph.op(node).results().is_none().then(|| graph.ty(node).to_string()),
            operands: graph.operands(node).iter().map(|&operand| outline.number(scope, operand)).collect(),
            graph: scope,
            label: names.label(scope, node).to_owned(),
            source: graph.describe_source(graph.source(node)).origin.to_string(),
            kernels: outline.computers[outline.number(scope, node)].clone(),
            outputs: Vec::new(),
        }));
        for (&node, output) in graph.outputs().iter().zip(&graph.signature().outputs) {
            nodes[outline.number(scope, node)].outputs.push(output.name.clone());
        }
    }
    nodes
}
