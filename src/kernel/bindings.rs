//! What a kernel's arguments stand for. The plan keeps this, so that the kernel need not know its graph.

use fuselift_ir::{Dim, Graph, NodeId, Op};

use crate::fuse::{Fusion, memory_owner, writes_its_own_output};

/// Where a tensor lives during a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Storage {
    Input(usize),
    Output(usize),
    Constant(usize),
    /// The weights of this contraction, in its order.
    Packed(NodeId),
    /// Dense, in the arena.
    Temporary(NodeId),
    /// A result of an opaque node; also dense, in the arena.
    Result(NodeId, usize),
}

impl Storage {
    /// Of a node that is in memory anyway, or that some group stores.
    pub fn of(graph: &Graph, fusion: &Fusion, node: NodeId) -> Storage {
        let node = memory_owner(graph, node);
        match (graph.op(node), fusion.outputs_of(node)) {
            (_, [output, ..]) if writes_its_own_output(graph, node) => Storage::Output(*output),
            (Op::Input(position), _) => Storage::Input(*position),
            (Op::Constant(position), _) => Storage::Constant(*position),
            (Op::Result(position), _) => Storage::Result(graph.operands(node)[0], *position),
            (_, [output, ..]) => Storage::Output(*output),
            (_, []) => Storage::Temporary(node),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Argument {
    Shared,
    Address(Storage),
    Stride(Storage, usize),
    Size(Dim),
}

impl Argument {
    pub fn as_address(&self) -> Option<Storage> {
        if let Argument::Address(storage) = self { Some(*storage) } else { None }
    }
}

/// What ties a kernel to the graph that it came from.
#[derive(Default)]
pub struct Bindings {
    pub arguments: Vec<Argument>,
    /// The gather behind each failure status, from 1 up.
    pub checks: Vec<NodeId>,
}
