//! Places the temporaries in one arena. Those that are never live together share a slot.

use fuselift_ir::{Dim, Graph, Result, TensorType};
use rustc_hash::FxHashMap;

use super::plan::type_of;
use super::sizes::Sizes;
use crate::kernel::Storage;
use crate::runtime::arithmetic::{Operand, Operation};
use crate::runtime::memory::CACHE_LINE;

pub struct Arena {
    /// The offset of each temporary, in the order of their first steps.
    pub offsets: Vec<(Storage, Operand)>,
    pub bytes: Operand,
}

/// `steps` has the temporaries that each step touches.
pub fn lay_out(graph: &Graph, steps: &[Vec<Storage>], sizes: &mut Sizes) -> Result<Arena> {
    let numbered = steps.iter().enumerate();
    let last_step: FxHashMap<Storage, usize> =
        numbered.clone().flat_map(|(number, step)| step.iter().map(move |&tensor| (tensor, number))).collect();
    let mut slot_bytes: Vec<Operand> = Vec::new();
    let mut free: Vec<usize> = Vec::new();
    let (mut slots, mut placed) = (FxHashMap::default(), Vec::new());
    for (number, step) in numbered {
        for &tensor in step {
            if slots.contains_key(&tensor) {
                continue;
            }
            let bytes = in_whole_lines(&type_of(graph, tensor), sizes)?;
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
            slots.insert(tensor, slot);
            placed.push(tensor);
        }
        free.extend(step.iter().filter(|tensor| last_step[tensor] == number).map(|tensor| slots[tensor]));
    }
    let mut starts = vec![Operand::Constant(0)];
    for (slot, bytes) in slot_bytes.into_iter().enumerate() {
        starts.push(sizes.compute(Operation::Add, starts[slot], bytes));
    }
    Ok(Arena {
        offsets: placed.into_iter().map(|tensor| (tensor, starts[slots[&tensor]])).collect(),
        bytes: starts[starts.len() - 1],
    })
}

fn in_whole_lines(ty: &TensorType, sizes: &mut Sizes) -> Result<Operand> {
    let bytes = (ty.elements() * ty.dtype.size()).ceil_div(&Dim::from(CACHE_LINE)) * CACHE_LINE;
    if !bytes.is_overflowed() {
        return sizes.operand(&bytes);
    }
    let (bytes, line) = (sizes.volume(&[&ty.shape[..], &[ty.dtype.size().into()]].concat())?, CACHE_LINE as i64);
    let rounding = [(Operation::Add, line - 1), (Operation::FloorDiv, line), (Operation::Mul, line)];
    Ok(rounding.into_iter().fold(bytes, |so_far, (step, by)| sizes.compute(step, so_far, Operand::Constant(by))))
}
