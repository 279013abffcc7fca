//! Passes the graph's sizes to a kernel as arguments.

use std::collections::BTreeMap;

use fuselift_ir::{Atom, Dim};

use super::{Argument, Kernel, Nest};
use crate::indexing::{argument_symbol, is_graph_size};

/// A longer sum of sizes, as from a long concat, is one argument.
const MOST_TERMS: usize = 24;

/// Replaces the graph's sizes with arguments, so that their names are no part of the kernel.
pub fn pass_sizes_as_arguments(kernel: &mut Kernel, arguments: &mut Vec<Argument>) {
    let arguments = std::cell::RefCell::new(arguments);
    let renamed = |dim: &Dim| in_arguments(dim, &mut arguments.borrow_mut());
    let mut nests: Vec<&mut Nest> = kernel.earlier.iter_mut().chain([&mut kernel.nest]).collect();
    nests.iter_mut().for_each(|nest| nest.change_dims(&mut kernel.exprs, renamed));
    kernel.exprs =
        kernel.exprs.compacted(nests.into_iter().flat_map(|nest| &mut nest.stores).map(|store| &mut store.value));
    kernel.strided.iter_mut().flat_map(|strided| &mut strided.shape).for_each(|size| *size = renamed(size));
}

/// A quotient, minimum or maximum of sizes is one argument too: the plan computes it once, and the
/// scheduler's expressions stay short.
fn in_arguments(dim: &Dim, arguments: &mut Vec<Argument>) -> Dim {
    if !dim.any_symbol(&mut is_graph_size) {
        return dim.clone();
    }
    let dim = if dim.terms().len() > MOST_TERMS { with_short_sums(dim, arguments) } else { dim.clone() };
    let mut factor = |atom: &Atom| {
        let whole = Dim::from(atom.clone());
        if is_size(atom) {
            return argument(whole, arguments);
        }
        match atom {
            Atom::Div(a, b) => in_arguments(a, arguments).floor_div(&in_arguments(b, arguments)),
            Atom::Min(a, b) => in_arguments(a, arguments).minimum(&in_arguments(b, arguments)),
            Atom::Max(a, b) => in_arguments(a, arguments).maximum(&in_arguments(b, arguments)),
            _ => whole,
        }
    };
    let terms =
        dim.terms().iter().map(|term| term.factors().iter().map(&mut factor).product::<Dim>() * term.coefficient());
    terms.sum::<Dim>() + dim.constant_term()
}

/// Gathers the sizes that multiply each other factor, such as a loop's counter.
fn with_short_sums(dim: &Dim, arguments: &mut Vec<Argument>) -> Dim {
    let mut sums: BTreeMap<Dim, Vec<Dim>> = BTreeMap::new();
    for term in dim.terms() {
        let product = |of_sizes: bool| -> Dim {
            term.factors().iter().filter(|atom| is_size(atom) == of_sizes).cloned().map(Dim::from).product()
        };
        sums.entry(product(false)).or_default().push(product(true) * term.coefficient());
    }
    let shortened = |(factor, sizes): (Dim, Vec<Dim>)| {
        let (is_long, sum) = (sizes.len() > MOST_TERMS, sizes.into_iter().sum());
        factor * if is_long { argument(sum, arguments) } else { sum }
    };
    sums.into_iter().map(shortened).sum::<Dim>() + dim.constant_term()
}

fn is_size(atom: &Atom) -> bool {
    !atom.any_symbol(&mut |symbol| !is_graph_size(symbol))
}

fn argument(size: Dim, arguments: &mut Vec<Argument>) -> Dim {
    let (is_signed, wanted) = (!size.is_non_negative(), Argument::Size(size));
    let position = arguments.iter().rposition(|argument| *argument == wanted).unwrap_or_else(|| {
        arguments.push(wanted);
        arguments.len() - 1
    });
    argument_symbol(position, is_signed).into()
}
