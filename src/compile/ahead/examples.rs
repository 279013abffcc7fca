//! Imagines calls of a function, the likeliest first.

use std::sync::Arc;

use fuselift_ir::{Constraint, Signature, Symbol};
use rustc_hash::FxHashMap;

use super::Coverage;
use crate::compile::plan::bound_symbols;

/// One size of each class that the scheduler tells apart, by how often users meet it.
const LADDER: [i64; 16] = [128, 1, 16, 1024, 8, 4, 2, 3, 1 << 16, 5, 32, 1 << 22, 64, 256, 4096, 1 << 25];
/// In rungs: one odd size is likelier than two fairly common ones.
const RARITY_OF_A_CHANGE: usize = 6;
/// Larger sizes differ from symbol to symbol, so that no two axes are equal by chance.
const LARGEST_SHARED: i64 = 4;
/// Most examples turn out to need the same code as an earlier one.
const EXAMPLES_FOR_A_VARIANT: usize = 20;
const MOST_EXAMPLES: usize = 2000;
/// No imagined input has more elements.
const MOST_ELEMENTS: i64 = 1 << 28;

pub struct Example {
    /// One for each of the plan's bindings, in their order.
    pub sizes: Vec<(Symbol, i64)>,
    positions: Arc<FxHashMap<Symbol, usize>>,
    /// Of whatever depends on data.
    pub other_size: i64,
    pub arrangement: Arrangement,
    /// Whether it gets a variant however many the kernel has.
    pub is_required: bool,
}

/// How the caller's tensors lie in memory.
#[derive(Clone, Copy, PartialEq)]
pub enum Arrangement {
    Dense,
    /// Dense, and aligned only to an element.
    Unaligned,
    /// With dense rows and gaps between them, as in a slice of a larger tensor.
    Sliced,
}

pub fn imagine(signature: &Signature, coverage: &Coverage) -> Vec<Example> {
    let symbols = Vec::from_iter(bound_symbols(signature).into_iter().map(|(symbol, ..)| symbol.clone()));
    let positions: Arc<FxHashMap<_, _>> = Arc::new(symbols.iter().cloned().zip(0..).collect());
    let example = |rungs: &[usize], given: &[(String, i64)]| {
        let given_size = |symbol: &Symbol| Some(given.iter().find(|(name, _)| symbol.name() == Some(name))?.1);
        let size = |(position, symbol): (usize, &Symbol)| {
            let size = LADDER[rungs[position + 1]];
            let apart = if size > LARGEST_SHARED { position as i64 % (size / 2) } else { 0 };
            (symbol.clone(), given_size(symbol).unwrap_or(size + apart))
        };
        let sizes = symbols.iter().enumerate().map(size).collect();
        let mut example = Example {
            sizes,
            positions: positions.clone(),
            other_size: LADDER[rungs[0]],
            arrangement: Arrangement::Dense,
            is_required: true,
        };
        example.meet(&signature.constraints, |symbol| given_size(symbol).is_none());
        example
    };
    let typical = vec![0; symbols.len() + 1];
    let mut examples: Vec<Example> = coverage.examples.iter().map(|given| example(&typical, given)).collect();
    examples.push(example(&typical, &[]));
    let most = coverage.most_variants.saturating_mul(EXAMPLES_FOR_A_VARIANT).min(MOST_EXAMPLES);
    let others =
        rungs(symbols.len(), most).into_iter().map(|rungs| Example { is_required: false, ..example(&rungs, &[]) });
    examples.extend(others.filter(|example| example.fits_in_memory(signature)));
    examples.push(Example { arrangement: Arrangement::Unaligned, ..example(&typical, &[]) });
    if !coverage.dense_only {
        examples.push(Example { arrangement: Arrangement::Sliced, ..example(&typical, &[]) });
    }
    examples
}

/// Positions on the ladder, for what depends on data and then for each symbol, the likeliest first.
fn rungs(symbols: usize, most: usize) -> Vec<Vec<usize>> {
    let (typical, others) = (vec![0; symbols + 1], 1..LADDER.len());
    let with =
        |rungs: &[usize], position: usize, rung: usize| [&rungs[..position], &[rung], &rungs[position + 1..]].concat();
    let mut all: Vec<Vec<usize>> = others.clone().map(|rung| vec![rung; symbols + 1]).collect();
    // One symbol leaves the typical size, then two, and so on.
    let mut level = vec![(typical, 0)];
    while !level.is_empty() && all.len() < most {
        let mut next = Vec::new();
        for (rung, (rungs, last)) in others.clone().flat_map(|rung| level.iter().map(move |own| (rung, own))) {
            let room = most.saturating_sub(all.len() + next.len());
            next.extend((last + 1..=symbols).map(|position| (with(rungs, position, rung), position)).take(room));
        }
        all.extend(next.iter().map(|(rungs, _)| rungs.clone()));
        level = next;
    }
    // A call in which all sizes are alike is as likely as one in which two are not typical.
    let rarity = |rung: &usize| if *rung == 0 { 0 } else { rung + RARITY_OF_A_CHANGE };
    all.sort_by_key(|rungs| {
        if rungs[0] != 0 { rarity(&rungs[0]) * symbols.clamp(1, 2) } else { rungs.iter().map(rarity).sum() }
    });
    all
}

impl Example {
    /// Those with longer axes come later.
    pub fn magnitude(&self) -> impl Ord + use<> {
        let mut sizes: Vec<i64> = self.sizes.iter().map(|(_, size)| *size).collect();
        sizes.sort_unstable();
        (self.arrangement == Arrangement::Dense, sizes, self.other_size)
    }

    fn size_of(&self, symbol: &Symbol) -> Option<i64> {
        self.positions.get(symbol).map(|&position| self.sizes[position].1)
    }

    fn fits_in_memory(&self, signature: &Signature) -> bool {
        let elements = signature.inputs.iter().map(|input| &input.ty).chain(signature.outputs.iter().map(|o| &o.ty));
        let size_of = |symbol: &Symbol| self.size_of(symbol).or(Some(self.other_size));
        elements.map(|ty| ty.elements().evaluate(&size_of)).all(|count| count.is_some_and(|n| n <= MOST_ELEMENTS))
    }

    /// Changes sizes until the constraints hold, as far as one change for each does that. A call
    /// that stays impossible only makes a variant that nothing uses.
    fn meet(&mut self, constraints: &[Constraint], may_change: impl Fn(&Symbol) -> bool) {
        for constraint in constraints.iter().chain(constraints) {
            let Some(excess) = self.excess(constraint).filter(|&excess| excess != 0) else { continue };
            let mut involved: Vec<usize> = Vec::new();
            for side in [&constraint.left, &constraint.right] {
                side.for_each_symbol(|symbol| involved.extend(self.positions.get(symbol).copied()));
            }
            involved.sort_unstable();
            involved.dedup();
            let alike: Vec<i64> = involved.iter().map(|&position| self.sizes[position].1).collect();
            involved.retain(|&position| may_change(&self.sizes[position].0));
            'search: for &position in involved.iter().rev() {
                let size = self.sizes[position].1;
                let nearby = [size.saturating_sub(excess), size.saturating_add(excess), size - size % 32];
                for candidate in nearby.into_iter().chain(alike.iter().copied()).filter(|&size| size > 0) {
                    self.sizes[position].1 = candidate;
                    if self.excess(constraint) == Some(0) {
                        break 'search;
                    }
                }
                self.sizes[position].1 = size;
            }
        }
    }

    /// By how much the constraint fails.
    fn excess(&self, constraint: &Constraint) -> Option<i64> {
        let value_of = |symbol: &Symbol| self.size_of(symbol);
        let (left, right) = (constraint.left.evaluate(&value_of)?, constraint.right.evaluate(&value_of)?);
        if constraint.relation.holds(left, right) { Some(0) } else { left.checked_sub(right) }
    }
}
