//! The least time that each kernel could take on this machine, and what sets it.

use fuselift_ir::{NodeId, Op, Result};
use rustc_hash::FxHashMap;

use super::machine::Machine;
use super::outline::Outline;
use super::tally::Tally;

/// A launch that could end sooner than this, in seconds, spends most of its time on starting.
const SHORTEST_LAUNCH: f64 = 100e-9;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Bound {
    Memory,
    Arithmetic,
    Overhead,
}

#[derive(Clone, Copy)]
pub struct Limit {
    pub bound: Bound,
    pub seconds: f64,
    /// The ceilings for this kernel's mix of reads and writes, and of instructions.
    pub bytes_per_second: f64,
    pub operations_per_second: f64,
}

impl Bound {
    pub fn name(self) -> &'static str {
        match self {
            Bound::Memory => "memory",
            Bound::Arithmetic => "arithmetic",
            Bound::Overhead => "overhead",
        }
    }
}

/// `None` for a unit that did nothing, and for a callback or a sort, whose work is not known.
///
/// A temporary was written a moment ago, so its working set is the kernel's own. An input, a weight or an
/// output was last touched a call or a trip ago, so its working set is all of those that the graph touches.
pub fn limits(outline: &Outline, tallies: &[Tally], machine: &mut Machine) -> Result<Vec<Option<Limit>>> {
    let footprints = footprints(outline, tallies);
    let limit = |(number, tally): (usize, &Tally)| {
        let (unit, demand) = (&outline.units[number], &tally.total);
        let is_unknown = matches!(outline.graph(unit.scope).op(unit.nodes[0]), Op::Opaque(_) | Op::ArgSort(_));
        let Some(sample) = tally.largest.as_ref().filter(|own| own.bytes > 0.0 && !is_unknown) else {
            return Ok(None);
        };
        let mut memory = 0.0;
        for (lasting, working_set) in [(true, footprints[unit.scope].max(sample.bytes)), (false, sample.bytes)] {
            let own = |node, bytes: &f64| if is_lasting(outline, unit.scope, node) == lasting { *bytes } else { 0.0 };
            let read: f64 = unit.loads.iter().zip(&demand.reads).map(|(&node, bytes)| own(node, bytes)).sum();
            let written: f64 = unit.stores.iter().zip(&demand.writes).map(|(store, bytes)| own(store.0, bytes)).sum();
            if read + written > 0.0 {
                memory += machine.bandwidth(sample.threads, working_set)?.seconds(read, written);
            }
        }
        let (work, rates) = (demand.arithmetic(), machine.arithmetic(sample.threads)?);
        let arithmetic = work.lane_bytes.iter().zip(rates).map(|(bytes, rate)| bytes / rate).fold(0.0, f64::max);
        let seconds = memory.max(arithmetic);
        Ok(Some(Limit {
            bound: match () {
                _ if seconds < SHORTEST_LAUNCH * tally.launches as f64 => Bound::Overhead,
                _ if arithmetic > memory => Bound::Arithmetic,
                _ => Bound::Memory,
            },
            seconds,
            bytes_per_second: demand.bytes() / memory,
            operations_per_second: if arithmetic > 0.0 { work.operations / arithmetic } else { rates[0] / 4.0 },
        }))
    };
    tallies.iter().enumerate().map(limit).collect()
}

/// For each graph, the bytes of its inputs, weights and outputs that one pass through it touches.
fn footprints(outline: &Outline, tallies: &[Tally]) -> Vec<f64> {
    let mut touched: FxHashMap<(usize, NodeId), f64> = FxHashMap::default();
    for (unit, tally) in outline.units.iter().zip(tallies).filter(|(_, tally)| tally.launches > 0) {
        for (node, bytes) in unit.tensors().zip(tally.total.reads.iter().chain(&tally.total.writes)) {
            if is_lasting(outline, unit.scope, node) {
                let most = touched.entry((unit.scope, node)).or_default();
                *most = most.max(bytes / tally.launches as f64);
            }
        }
    }
    let mut footprints = vec![0.0; outline.scopes.len()];
    touched.into_iter().for_each(|((scope, _), bytes)| footprints[scope] += bytes);
    footprints
}

fn is_lasting(outline: &Outline, scope: usize, node: NodeId) -> bool {
    let part = outline.scopes[scope].part;
    matches!(part.graph.op(node), Op::Input(_) | Op::Constant(_)) || !part.fusion.outputs_of(node).is_empty()
}
