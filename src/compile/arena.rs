//! Places the temporaries in one arena. Those that are never live together share a slot.

use fuselift_ir::{Dim, Graph, NodeId, Result};
use rustc_hash::FxHashMap;

use super::sizes::Sizes;
use crate::kernel::{Argument, Bindings, Storage};
use crate::runtime::arithmetic::{Operand, Operation};

const CACHE_LINE: i64 = 64;

pub struct Arena {
    /// The offset of each temporary, in the order of their first launches.
    pub offsets: Vec<(NodeId, Operand)>,
    pub bytes: Operand,
}

pub fn lay_out(graph: &Graph, launches: &[Bindings], sizes: &mut Sizes) -> Result<Arena> {
    let last_launch: FxHashMap<NodeId, usize> = launches
        .iter()
        .enumerate()
        .flat_map(|(number, launch)| temporaries(launch).map(move |node| (node, number)))
        .collect();
    let mut slot_bytes: Vec<Operand> = Vec::new();
    let mut free: Vec<usize> = Vec::new();
    let (mut slots, mut placed) = (FxHashMap::default(), Vec::new());
    for (number, launch) in launches.iter().enumerate() {
        for node in temporaries(launch) {
            if slots.contains_key(&node) {
                continue;
            }
            let ty = graph.ty(node);
            let bytes =
                sizes.operand(&((ty.elements() * ty.dtype.size()).ceil_div(&Dim::from(CACHE_LINE)) * CACHE_LINE))?;
            // Of the few slots freed last, which may still be in the cache, one of the same size is best.
            let same_size = free.iter().rev().take(16).position(|&slot| slot_bytes[slot] == bytes);
            let slot = match free.len().checked_sub(1 + same_size.unwrap_or(0)) {
                Some(position) => free.remove(position),
                None => {
                    slot_bytes.push(bytes);
                    slot_bytes.len() - 1
                }
            };
            slot_bytes[slot] = sizes.compute(Operation::Max, slot_bytes[slot], bytes);
            slots.insert(node, slot);
            placed.push(node);
        }
        free.extend(temporaries(launch).filter(|node| last_launch[node] == number).map(|node| slots[&node]));
    }
    let mut starts = vec![Operand::Constant(0)];
    for (slot, bytes) in slot_bytes.into_iter().enumerate() {
        starts.push(sizes.compute(Operation::Add, starts[slot], bytes));
    }
    Ok(Arena {
        offsets: placed.into_iter().map(|node| (node, starts[slots[&node]])).collect(),
        bytes: starts[starts.len() - 1],
    })
}

fn temporaries(launch: &Bindings) -> impl Iterator<Item = NodeId> + '_ {
    launch.arguments.iter().filter_map(|argument| match argument {
        Argument::Address(Storage::Temporary(node)) => Some(*node),
        _ => None,
    })
}
