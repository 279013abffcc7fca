//! Finds the outputs that a kernel can write over its inputs.
//!
//! A store may overwrite an input if the kernel reads that input only at the element being stored,
//! and never again. So every load from it must have the store's index, and the stored value must
//! depend on all of the kernel's reductions: then it is made in the last pass over its row, in any
//! schedule. Softmax and the norms qualify; a residual sum that is stored before its norm does not.
//! A value with one element a row is stored after all passes, so it may overwrite such an input too.

use fuselift_ir::{Dim, Signature};
use rustc_hash::FxHashMap;

use crate::indexing::{argument_symbol, as_argument};
use crate::kernel::{Argument, Expr, ExprId, Kernel, Memory, Place, Storage};

/// Pairs of positions in the signature: an input, and an output.
pub fn pairs(signature: &Signature, kernel: &Kernel, arguments: &[Argument]) -> Vec<(usize, usize)> {
    let tensor = |place: &Place| match place.memory {
        Memory::Tensor(address) => arguments[address as usize].as_address(),
        _ => None,
    };
    // With one symbol for all strides of an axis, equal indices give equal offsets.
    let index = |place: &Place| {
        place.offset.substitute(&mut |symbol| match arguments[as_argument(symbol)?] {
            Argument::Stride(_, axis) => Some(argument_symbol(arguments.len() + axis, true).into()),
            _ => None,
        })
    };
    let reductions =
        |ids: &[ExprId]| ids.iter().filter(|&&id| matches!(kernel.exprs.get(id), Expr::Reduce(..))).count();

    let live = kernel.nest.live(&kernel.exprs);
    if kernel.has_contraction() {
        return Vec::new();
    }
    // `None` for an input that is read at several indices.
    let mut read_at: FxHashMap<usize, Option<Dim>> = FxHashMap::default();
    for &id in &live {
        if let Expr::Load { place, .. } = kernel.exprs.get(id)
            && let Some(Storage::Input(input)) = tensor(place)
        {
            let index = index(place);
            read_at.entry(input).or_insert_with(|| Some(index.clone())).take_if(|earlier| *earlier != index);
        }
    }
    let (mut pairs, all_reductions) = (Vec::new(), reductions(&live));
    for store in &kernel.nest.stores {
        let Some(Storage::Output(output)) = tensor(&store.place) else { continue };
        if all_reductions > 0 && reductions(&kernel.exprs.reachable([store.value], |_| false)) < all_reductions {
            continue;
        }
        let (stored_at, stored) = (Some(index(&store.place)), &signature.outputs[output].ty);
        for (&input, _) in read_at.iter().filter(|(_, index)| **index == stored_at) {
            let loaded = &signature.inputs[input].ty;
            if loaded.dtype.size() == stored.dtype.size() && loaded.shape == stored.shape {
                pairs.push((input, output));
            }
        }
    }
    pairs.sort_unstable();
    pairs
}
