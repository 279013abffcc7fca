//! Proofs about sizes that go beyond their form, and the idioms that stand in for branches.

use crate::{Atom, Dim};

/// How many cases one proof may look at. What is left unproved is only checked at run time.
const MAX_CASES: u32 = 48;

/// Whether `dim` is never negative, by cases on each minimum and maximum in it.
pub(crate) fn proves_non_negative(dim: &Dim) -> bool {
    by_cases(dim, &mut { MAX_CASES })
}

fn by_cases(dim: &Dim, cases_left: &mut u32) -> bool {
    if dim.is_non_negative() {
        return true;
    }
    // Splits that need both cases go first: they lose nothing, and inform the choice in the others.
    let split = dim.terms().iter().filter_map(|term| match term.factors() {
        [Atom::Min(a, b)] => Some((term.coefficient() > 0, term, a, b)),
        [Atom::Max(a, b)] => Some((term.coefficient() < 0, term, a, b)),
        _ => None,
    });
    let Some((needs_both, term, a, b)) = split.max_by_key(|(needs_both, ..)| *needs_both) else { return false };
    let rest = dim - Dim::from(term.clone());
    let mut holds_for = |case: &Dim| {
        *cases_left = cases_left.saturating_sub(1);
        *cases_left > 0 && by_cases(&(&rest + case * term.coefficient()), cases_left)
    };
    if needs_both { holds_for(a) && holds_for(b) } else { holds_for(a) || holds_for(b) }
}

/// `max(dim, 0)`, in one form for `x[1:][1:]` and `x[2:]` so that their sizes are seen to agree.
pub(crate) fn at_least_zero(dim: &Dim) -> Dim {
    if proves_non_negative(dim) {
        return dim.clone();
    }
    if let [term] = dim.terms()
        && let [Atom::Max(zero, inner)] = term.factors()
        && *zero == 0
        && term.coefficient() == 1
        && dim.constant_term() <= 0
    {
        return (inner + dim.constant_term()).maximum(&Dim::ZERO);
    }
    dim.maximum(&Dim::ZERO)
}

/// 1 where `dim` is above zero, and else 0.
pub(crate) fn is_positive(dim: &Dim) -> Dim {
    dim.maximum(&Dim::ZERO).minimum(&Dim::ONE)
}

/// The absolute value.
pub(crate) fn magnitude(dim: &Dim) -> Dim {
    dim.maximum(&-dim)
}
