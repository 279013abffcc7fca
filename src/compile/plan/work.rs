//! What a part does, in running order, and the tensors that each piece of it touches.

use fuselift_ir::{Graph, NodeId, Op, TensorType};
use rustc_hash::FxHashSet;

use super::Part;
use crate::fuse::{operands_in_memory, writes_its_own_output};
use crate::kernel::{Argument, Storage};

#[derive(Clone, Copy)]
pub enum Work {
    /// The group with this number in its part.
    Kernel(usize),
    /// A node that fusion has set apart.
    Node(NodeId),
}

pub fn type_of(graph: &Graph, tensor: Storage) -> TensorType {
    match tensor {
        Storage::Input(position) => graph.signature().inputs[position].ty.clone(),
        Storage::Output(position) => graph.signature().outputs[position].ty.clone(),
        Storage::Constant(position) => graph.constant(position).ty(),
        Storage::Packed(_) => unreachable!("packed weights have the type of their literal"),
        Storage::Temporary(node) => graph.ty(node).clone(),
        Storage::Result(node, position) => graph.op(node).results().unwrap_or_default()[position].clone(),
    }
}

impl Part {
    pub fn in_running_order(&self) -> Vec<Work> {
        let nodes = self.fusion.apart.iter().map(|&(kernels_before, node)| (kernels_before, Work::Node(node)));
        let mut order: Vec<_> =
            nodes.chain((0..self.bindings.len()).map(|group| (group, Work::Kernel(group)))).collect();
        order.sort_by_key(|(kernels_before, _)| *kernels_before);
        order.into_iter().map(|(_, work)| work).collect()
    }

    /// Each once.
    pub fn tensors_of(&self, work: Work) -> Vec<Storage> {
        let mut tensors: Vec<Storage> = match work {
            Work::Kernel(group) => self.bindings[group].arguments.iter().filter_map(Argument::as_address).collect(),
            Work::Node(node) => self.operands_of(node).chain(self.results_of(node)).collect(),
        };
        // A loop without a trip hands on the memory of its initial values.
        let initial = |tensor: &Storage| match *tensor {
            Storage::Result(node, position) if matches!(self.graph.op(node), Op::Loop(own) if position < own.carried) => {
                Some(self.storage(self.graph.operands(node)[position]))
            }
            _ => None,
        };
        tensors.extend(tensors.iter().filter_map(initial).collect::<Vec<_>>());
        let mut seen = FxHashSet::default();
        tensors.retain(|tensor| seen.insert(*tensor));
        tensors
    }

    pub fn operands_of(&self, node: NodeId) -> impl Iterator<Item = Storage> {
        operands_in_memory(&self.graph, node).map(|operand| self.storage(operand))
    }

    pub fn results_of(&self, node: NodeId) -> Vec<Storage> {
        let Some(types) = self.graph.op(node).results() else { return vec![self.storage(node)] };
        let mut results: Vec<Storage> = (0..types.len()).map(|position| Storage::Result(node, position)).collect();
        for user in self.graph.users(node).filter(|&user| writes_its_own_output(&self.graph, user)) {
            if let Op::Result(position) = self.graph.op(user) {
                results[*position] = self.storage(user);
            }
        }
        results
    }

    /// Whether the step that makes it finds its memory, as it does for every size that only that step learns.
    pub(super) fn is_placed_by_its_step(&self, tensor: Storage) -> bool {
        let Storage::Result(node, _) = tensor else { return false };
        let op = self.graph.op(node);
        matches!(op, Op::Loop(_)) || type_of(&self.graph, tensor).shape.iter().any(|size| op.binds_size(size))
    }

    fn storage(&self, node: NodeId) -> Storage {
        Storage::of(&self.graph, &self.fusion, node)
    }
}
