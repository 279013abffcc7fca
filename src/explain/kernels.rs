//! The figures of each kernel, routine and callback.

use std::time::Instant;

use fuselift_ir::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::access::{Access, Walk};
use super::advice::{Advice, Adviser};
use super::demand::tensors_of;
use super::limits::Limit;
use super::names::Names;
use super::outline::{Kind, Outline, Unit};
use super::tally::{Sample, Tally, deciding_arguments};
use crate::compile::passes::{CodeFacts, Layout};
use crate::indexing::value_in;
use crate::kernel::{Argument, Nest, Storage};
use crate::runtime::{Executable, View};

/// Without times, kernels are ranked as if so many operations took as long as a byte.
const OPERATIONS_FOR_A_BYTE: f64 = 2.0;

/// Amounts are sums over the launches of one call. The rest is of the largest launch.
pub struct KernelReport {
    pub kind: Kind,
    pub graph: usize,
    /// The number of its graph's first node.
    pub first_node: usize,
    pub order: usize,
    pub title: String,
    /// How a sentence names it.
    pub mention: String,
    pub ops: String,
    pub nodes: Vec<usize>,
    pub sources: Vec<String>,
    pub loops: String,
    /// `None` for a callback, and for a kernel that had nothing to do.
    pub code: Option<CodeReport>,
    pub threads: usize,
    pub launches: u64,
    pub reads: Vec<TensorUse>,
    pub writes: Vec<TensorUse>,
    pub bytes_saved: f64,
    pub operations: f64,
    pub seconds: Option<f64>,
    /// It is 0 if an earlier kernel has the same code.
    pub compile_seconds: Option<f64>,
    pub limit: Option<Limit>,
    pub advice: Vec<Advice>,
    /// The first kernel with the same code, sizes and launches.
    pub same_as: usize,
}

#[derive(Clone)]
pub struct CodeReport {
    pub facts: CodeFacts,
    pub lanes: usize,
    pub arguments: Vec<i64>,
}

pub struct TensorUse {
    pub node: usize,
    pub ty: String,
    pub bytes: f64,
    pub access: Access,
}

impl KernelReport {
    pub fn bytes_read(&self) -> f64 {
        self.reads.iter().fold(0.0, |sum, tensor| sum + tensor.bytes)
    }

    pub fn bytes_written(&self) -> f64 {
        self.writes.iter().fold(0.0, |sum, tensor| sum + tensor.bytes)
    }

    pub fn bytes_moved(&self) -> f64 {
        self.bytes_read() + self.bytes_written()
    }

    /// Only for comparing kernels.
    pub fn cost(&self) -> f64 {
        self.seconds.unwrap_or_else(|| self.bytes_moved().max(self.operations / OPERATIONS_FOR_A_BYTE))
    }
}

/// What compiling a launch's kernel again has shown.
struct Compiled {
    first: usize,
    walk: Walk,
    facts: CodeFacts,
    seconds: f64,
}

/// All but their times and their limits.
pub fn kernels(
    executable: &Executable,
    inputs: &[View],
    (outline, names): (&Outline, &Names),
    tallies: &[Tally],
    is_timed: bool,
) -> Result<Vec<KernelReport>> {
    let (mut kernels, mut known, mut codes) = (Vec::new(), FxHashMap::default(), FxHashSet::default());
    for (number, (unit, tally)) in outline.units.iter().zip(tallies).enumerate() {
        let (sample, mut compiled) = (tally.largest.as_ref(), None);
        if let Some(sample @ Sample { code: Some(code), arguments, .. }) = sample {
            let sizes = Vec::from_iter(deciding_arguments(outline, unit).into_iter().map(|at| arguments[at]));
            let key = (*code, sizes, tally.launches, tally.total.bytes().to_bits());
            if !known.contains_key(&key) {
                known.insert(key.clone(), compile_again(executable, number, sample)?);
            }
            compiled = known[&key].as_ref();
        }
        let walk = compiled.map(|compiled| &compiled.walk);
        let mut reads = tensor_uses(outline, unit, tally, walk);
        let adviser = Adviser { outline, names, unit, tally, walk, tensors: &reads, inputs };
        let advice = adviser.advise(executable.team().1);
        let is_new_code = sample.and_then(|sample| sample.code).is_some_and(|code| codes.insert(code));
        kernels.push(KernelReport {
            kind: unit.kind,
            graph: unit.scope,
            first_node: outline.scopes[unit.scope].first_node,
            order: unit.order,
            title: names.title(unit),
            mention: names.mention_unit(unit),
            ops: names.ops(unit),
            nodes: unit.nodes.iter().map(|&node| outline.number(unit.scope, node)).collect(),
            sources: names.sources(unit),
            loops: sample.map(|sample| loops(outline, unit, sample)).unwrap_or_default(),
            code: compiled.zip(sample).map(|(compiled, sample)| CodeReport {
                facts: compiled.facts.clone(),
                lanes: compiled.walk.lanes,
                arguments: sample.arguments.clone(),
            }),
            threads: sample.map_or(0, |sample| sample.threads),
            launches: tally.launches,
            writes: reads.split_off(unit.loads.len()),
            reads,
            bytes_saved: tally.total.unfused_bytes - tally.total.bytes(),
            operations: tally.total.arithmetic().operations,
            seconds: None,
            compile_seconds: is_timed.then(|| compiled.filter(|_| is_new_code).map_or(0.0, |own| own.seconds)),
            limit: None,
            advice,
            same_as: compiled.map_or(number, |compiled| compiled.first),
        });
    }
    Ok(kernels)
}

fn compile_again(executable: &Executable, number: usize, sample: &Sample) -> Result<Option<Compiled>> {
    let (arguments, start) = (&sample.arguments, Instant::now());
    let Some(layout) = executable.compile_again(number, arguments)? else { return Ok(None) };
    let seconds = start.elapsed().as_secs_f64();
    let walk = match layout {
        Layout::Fused(schedule) => Walk::of(&schedule, arguments),
        Layout::Routine { lanes } => Walk::in_lanes(lanes, arguments.len()),
    };
    Ok(Some(Compiled { first: number, walk, facts: executable.inspect(number, arguments)?.facts()?, seconds }))
}

/// Of its loads, and then its stores.
fn tensor_uses(outline: &Outline, unit: &Unit, tally: &Tally, walk: Option<&Walk>) -> Vec<TensorUse> {
    let (part, mut bytes) = (outline.scopes[unit.scope].part, tally.total.reads.iter().chain(&tally.total.writes));
    let used = |(position, node): (usize, _)| {
        let (ty, shape) = (part.graph.ty(node), tally.largest.as_ref().and_then(|own| own.shapes[position].as_ref()));
        TensorUse {
            node: outline.number(unit.scope, node),
            ty: shape.map_or_else(|| ty.to_string(), |shape| format!("{}{shape:?}", ty.dtype)),
            bytes: bytes.next().copied().unwrap_or(0.0),
            access: Access::Dense,
        }
    };
    let mut uses: Vec<TensorUse> = unit.tensors().enumerate().map(used).collect();
    if let Some((fused, walk)) = unit.fused.as_ref().zip(walk) {
        for (argument, tensor, _) in tensors_of(part, unit, fused) {
            uses[tensor].access = uses[tensor].access.max(match fused.bindings.arguments[argument] {
                Argument::Address(Storage::Packed(_)) => Access::Packed,
                _ => walk.accesses[argument],
            });
        }
    }
    uses
}

/// Such as `8×128 reducing 384`.
fn loops(outline: &Outline, unit: &Unit, sample: &Sample) -> String {
    let joined = |sizes: Vec<i64>| match Vec::from_iter(sizes.iter().map(i64::to_string)).join("×") {
        text if text.is_empty() => "1".to_owned(),
        text => text,
    };
    let of_nest = |nest: &Nest| {
        let size = |axis: usize| value_in(nest.domain.extent(axis), &sample.arguments).filter(|&size| size != 1);
        let [outer, inner] = [nest.domain.outer_axes(), nest.domain.inner_axes()]
            .map(|axes| Vec::from_iter(axes.into_iter().filter_map(size)));
        if inner.is_empty() { joined(outer) } else { format!("{} reducing {}", joined(outer), joined(inner)) }
    };
    match (&unit.fused, unit.kind) {
        (Some(fused), _) => Vec::from_iter(fused.kernel.nests().map(of_nest)).join(", then "),
        (None, Kind::Routine) => {
            joined(deciding_arguments(outline, unit)[1..].iter().map(|&at| sample.arguments[at]).collect())
        }
        _ => String::new(),
    }
}
