//! What one launch has to do: the bytes that it moves, those that fusion saves it, and its arithmetic.

use fuselift_ir::{NodeId, Op};
use rustc_hash::FxHashMap;

use super::arithmetic::{Arithmetic, Counter, Share};
use super::outline::{Fused, Outline, Unit};
use super::reach::Reach;
use super::sizes::Sizes;
use crate::compile::passes::Part;
use crate::fuse::{is_reduction, is_view};
use crate::kernel::{Argument, Expr, Memory, Storage};

#[derive(Clone, Default)]
pub struct Demand {
    /// For each of the unit's loads. An element counts once, however often it is used.
    pub reads: Vec<f64>,
    /// For each of its stores.
    pub writes: Vec<f64>,
    /// What a kernel for each of its ops would move.
    pub unfused_bytes: f64,
    pub shares: Vec<Share>,
}

impl Demand {
    pub fn bytes(&self) -> f64 {
        self.reads.iter().chain(&self.writes).fold(0.0, |sum, bytes| sum + bytes)
    }

    pub fn arithmetic(&self) -> Arithmetic {
        let mut total = Arithmetic::default();
        self.shares.iter().for_each(|share| total.add(&share.total, 1.0));
        total
    }

    /// Adds so many launches of the same unit.
    pub fn add(&mut self, other: &Demand, launches: f64) {
        for (own, other) in [(&mut self.reads, &other.reads), (&mut self.writes, &other.writes)] {
            own.resize(other.len(), 0.0);
            own.iter_mut().zip(other).for_each(|(own, other)| *own += other * launches);
        }
        self.unfused_bytes += other.unfused_bytes * launches;
        let unused = |share: &Share| Share { total: Arithmetic::default(), ..share.clone() };
        self.shares.extend(other.shares[self.shares.len()..].iter().map(unused));
        self.shares.iter_mut().zip(&other.shares).for_each(|(own, other)| own.total.add(&other.total, launches));
    }
}

pub struct Estimator<'a> {
    pub outline: &'a Outline<'a>,
    pub sizes: Sizes,
    pub counter: Counter,
}

impl Estimator<'_> {
    pub fn demand(&mut self, number: usize, arguments: &[i64]) -> Demand {
        let unit = &self.outline.units[number];
        self.sizes.learn_from(self.outline.scopes[unit.scope].part, unit, arguments);
        match &unit.fused {
            Some(fused) => {
                let demand = self.fused(unit, fused, arguments);
                Demand { unfused_bytes: self.unfused_bytes(number, &demand.reads), ..demand }
            }
            None => self.apart(unit),
        }
    }

    fn fused(&mut self, unit: &Unit, fused: &Fused, arguments: &[i64]) -> Demand {
        let (part, exprs) = (self.outline.scopes[unit.scope].part, &fused.kernel.exprs);
        // For each argument, the elements that are read or written at its address.
        let (mut touched, mut shares) = (vec![0.0; arguments.len()], Vec::new());
        // Slices that overlap, as in a stencil, reach no more elements than lie between their ends.
        let mut spans = vec![(f64::INFINITY, f64::NEG_INFINITY); arguments.len()];
        for nest in fused.kernel.nests() {
            let reach = Reach::of(exprs, nest, arguments);
            let loads = reach.live.iter().filter_map(|&id| match exprs.get(id) {
                Expr::Load { place, .. } => Some((place, reach.points(id))),
                _ => None,
            });
            let stores = nest.stores.iter().map(|store| (&store.place, reach.points_of(&store.place.offset)));
            for (place, points) in loads.chain(stores) {
                if let Memory::Tensor(argument) | Memory::Panels(argument) = place.memory {
                    touched[argument as usize] += points;
                    let ((low, high), span) = (reach.span_of(&place.offset), &mut spans[argument as usize]);
                    *span = (span.0.min(low), span.1.max(high));
                }
            }
            self.counter.count(exprs, &reach, &mut shares);
        }
        let mut bytes = vec![0.0; unit.loads.len() + unit.stores.len()];
        for (argument, tensor, node) in tensors_of(part, unit, fused) {
            let is_packed = matches!(fused.bindings.arguments[argument], Argument::Address(Storage::Packed(_)));
            let between =
                if is_packed { f64::INFINITY } else { (spans[argument].1 - spans[argument].0 + 1.0).max(0.0) };
            let elements = touched[argument].min(between).min(self.sizes.elements(part, node).unwrap_or(f64::INFINITY));
            bytes[tensor] += elements * part.graph.ty(node).dtype.size() as f64;
        }
        Demand { writes: bytes.split_off(unit.loads.len()), reads: bytes, unfused_bytes: 0.0, shares }
    }

    /// A routine or a callback takes its tensors whole, but for the data of a scatter.
    fn apart(&self, unit: &Unit) -> Demand {
        let (part, own) = (self.outline.scopes[unit.scope].part, unit.nodes[0]);
        let bytes = |node| self.sizes.bytes(part, node).unwrap_or(0.0);
        let (reads, writes) = match (part.graph.op(own), part.graph.operands(own)) {
            (Op::Scatter(_), &[data, _, updates]) => {
                let read = |&node: &NodeId| if node == data { 0.0 } else { bytes(node) };
                (unit.loads.iter().map(read).collect(), vec![bytes(updates).min(bytes(own))])
            }
            _ => (
                unit.loads.iter().map(|&node| bytes(node)).collect(),
                unit.stores.iter().map(|&(node, _)| bytes(node)).collect(),
            ),
        };
        let demand = Demand { reads, writes, ..Demand::default() };
        Demand { unfused_bytes: demand.bytes(), ..demand }
    }

    /// An op that several kernels compute counts in the first.
    fn unfused_bytes(&self, number: usize, reads: &[f64]) -> f64 {
        let unit = &self.outline.units[number];
        let (part, mut total) = (self.outline.scopes[unit.scope].part, 0.0);
        let graph = &part.graph;
        for &node in &unit.nodes {
            let is_stored = unit.stores.iter().any(|&(own, _)| own == node);
            let written = self.sizes.bytes(part, node).unwrap_or(0.0);
            if is_view(graph.op(node)) || graph.operands(node).is_empty() || matches!(graph.op(node), Op::Result(_)) {
                total += if is_stored { written + self.read_through_views(part, node).1 } else { 0.0 };
            } else if self.outline.computers[self.outline.number(unit.scope, node)][0] == number {
                let mut operands = graph.operands(node).to_vec();
                if let Op::Gather(_) = graph.op(node) {
                    total += self.read_through_views(part, operands.remove(0)).1.min(written);
                }
                // Two views of one tensor read no more than all of it, or than the whole kernel does.
                let mut read: FxHashMap<NodeId, f64> = FxHashMap::default();
                operands.dedup();
                for (tensor, bytes) in operands.into_iter().map(|operand| self.read_through_views(part, operand)) {
                    let all = unit.loads.binary_search(&tensor).map(|load| reads[load]).ok();
                    let most = all.or(self.sizes.bytes(part, tensor)).unwrap_or(0.0);
                    read.entry(tensor)
                        .and_modify(|so_far| *so_far = (*so_far + bytes).min(most.max(bytes)))
                        .or_insert(bytes);
                }
                let is_idle = written == 0.0 && !is_reduction(graph.op(node));
                total += if is_idle { 0.0 } else { written + read.values().sum::<f64>() };
            }
        }
        total
    }

    /// The tensor that the node is a view of, and how many of its bytes that reaches.
    fn read_through_views(&self, part: &Part, mut node: NodeId) -> (NodeId, f64) {
        let mut bytes = f64::INFINITY;
        loop {
            bytes = bytes.min(self.sizes.bytes(part, node).unwrap_or(0.0));
            match part.graph.op(node) {
                Op::Scalar(..) | Op::Size(_) | Op::Iota(_) => return (node, 0.0),
                op if is_view(op) => node = part.graph.operands(node)[0],
                _ => return (node, bytes),
            }
        }
    }
}

/// For each argument that is an address: its position, that of its tensor among the unit's loads
/// and then its stores, and the tensor's node.
pub fn tensors_of(part: &Part, unit: &Unit, fused: &Fused) -> Vec<(usize, usize, NodeId)> {
    let (graph, fusion) = (&part.graph, &part.fusion);
    let nodes: Vec<NodeId> = unit.tensors().collect();
    let mut tensors: FxHashMap<Storage, usize> = FxHashMap::default();
    for (tensor, &node) in nodes.iter().enumerate() {
        match fusion.outputs_of(node) {
            outputs @ [_, ..] if tensor >= unit.loads.len() => {
                tensors.extend(outputs.iter().map(|&output| (Storage::Output(output), tensor)));
            }
            _ => _ = tensors.insert(Storage::of(graph, fusion, node), tensor),
        }
    }
    let tensor_of = |argument: &Argument| match argument.as_address()? {
        Storage::Packed(product) => unit.loads.binary_search(&fusion.layouts.packing(product)?.constant).ok(),
        storage => tensors.get(&storage).copied(),
    };
    let arguments = fused.bindings.arguments.iter().enumerate();
    arguments.filter_map(|(at, argument)| tensor_of(argument).map(|tensor| (at, tensor, nodes[tensor]))).collect()
}
