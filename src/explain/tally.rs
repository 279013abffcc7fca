//! Follows one call, and adds up what each unit does in it.

use std::sync::Arc;

use fuselift_ir::Result;

use super::demand::{Demand, Estimator};
use super::outline::{Outline, Unit};
use super::timing::Stopwatch;
use crate::indexing::as_argument;
use crate::kernel::{Argument, Expr};
use crate::runtime::{Executable, View};

#[derive(Clone, Default)]
pub struct Tally {
    pub launches: u64,
    /// Of all launches.
    pub total: Demand,
    /// The launch that moves the most, which stands for all of them.
    pub largest: Option<Sample>,
}

#[derive(Clone)]
pub struct Sample {
    /// Its addresses are no longer valid.
    pub arguments: Vec<i64>,
    pub bytes: f64,
    pub threads: usize,
    /// Tells its machine code from all other, if it has any.
    pub code: Option<usize>,
    /// Of each of the unit's loads and then its stores.
    pub shapes: Vec<Option<Vec<i64>>>,
}

/// Launches in a row whose sizes are the same.
struct Run {
    arguments: Vec<i64>,
    demand: Demand,
    launches: u64,
}

/// It makes the call only if the function has branches, loops or sizes that depend on data.
pub fn tally(executable: &Executable, inputs: &[View], estimator: &mut Estimator) -> Result<Vec<Tally>> {
    let outline = estimator.outline;
    let mut tallies = vec![Tally::default(); outline.units.len()];
    let mut runs: Vec<Option<Run>> = outline.units.iter().map(|_| None).collect();
    let deciding: Vec<Vec<usize>> = outline.units.iter().map(|unit| deciding_arguments(outline, unit)).collect();
    let stopwatch = Arc::new(Stopwatch::new(outline));
    stopwatch.watch(executable).trace(inputs, &mut |launch, arguments| {
        let (number, tally) = (launch.kernel, &mut tallies[launch.kernel]);
        let is_alike = |run: &&mut Run| deciding[number].iter().all(|&at| run.arguments[at] == arguments[at]);
        if let Some(run) = runs[number].as_mut().filter(is_alike) {
            run.launches += 1;
            return Ok(());
        }
        let demand = estimator.demand(number, arguments);
        if tally.largest.as_ref().is_none_or(|largest| demand.bytes() > largest.bytes) {
            let (variant, threads) = executable.variant_of(launch, arguments)?;
            let code = variant.code.as_ref().map(|code| Arc::as_ptr(code).addr());
            tally.largest = Some(Sample { threads, code, ..Sample::of(estimator, number, arguments, &demand) });
        }
        tally.add(runs[number].replace(Run { arguments: arguments.clone(), demand, launches: 1 }));
        Ok(())
    })?;
    for (number, lap) in stopwatch.take().into_iter().enumerate().skip(outline.first_callback) {
        let (demand, launches) = (estimator.demand(number, &[]), lap.count.max(executable.plan().is_foreseen().into()));
        tallies[number].largest = (launches > 0).then(|| Sample::of(estimator, number, &[], &demand));
        runs[number] = Some(Run { arguments: Vec::new(), demand, launches });
    }
    tallies.iter_mut().zip(runs).for_each(|(tally, run)| tally.add(run));
    Ok(tallies)
}

impl Tally {
    fn add(&mut self, run: Option<Run>) {
        if let Some(Run { demand, launches, .. }) = run {
            self.launches += launches;
            self.total.add(&demand, launches as f64);
        }
    }
}

impl Sample {
    fn of(estimator: &Estimator, number: usize, arguments: &[i64], demand: &Demand) -> Sample {
        let unit = &estimator.outline.units[number];
        let part = estimator.outline.scopes[unit.scope].part;
        let shapes = unit.tensors().map(|node| estimator.sizes.shape(part, node)).collect();
        Sample { arguments: arguments.to_vec(), bytes: demand.bytes(), threads: 1, code: None, shapes }
    }
}

/// The positions of those that a launch's demand depends on. A loop's counter is seldom one.
pub fn deciding_arguments(outline: &Outline, unit: &Unit) -> Vec<usize> {
    let Some(fused) = &unit.fused else {
        let graph = outline.graph(unit.scope);
        let rank = graph.operands(unit.nodes[0]).last().map_or(0, |&last| graph.ty(last).rank());
        return (1..2 + rank).collect();
    };
    let is_stride = |&position: &usize| matches!(fused.bindings.arguments[position], Argument::Stride(..));
    let mut positions: Vec<usize> = (0..fused.bindings.arguments.len()).filter(is_stride).collect();
    for nest in fused.kernel.nests() {
        let cuts = nest.live(&fused.kernel.exprs).into_iter().filter_map(|id| match fused.kernel.exprs.get(id) {
            Expr::Negative(index) => Some(index),
            _ => None,
        });
        for size in (0..nest.domain.len()).map(|axis| nest.domain.extent(axis)).chain(cuts) {
            size.for_each_symbol(|symbol| positions.extend(as_argument(symbol)));
        }
    }
    positions
}
