//! Gives each long size expression a symbol of its own, which the plan computes once a call.
//!
//! Indices multiply sizes with each other. With the sizes of a slice or a reshape whose bounds come
//! from the caller written out, those products outgrow what a [`Dim`] can hold.

use fuselift_ir::{Atom, Dim, Op, SliceAxis, Symbol};
use rustc_hash::FxHashMap;

use crate::indexing::abbreviation_symbol;

/// Enough for two nested minimums, maximums or quotients, which index arithmetic can often see through.
const LONGEST_KEPT: u32 = 24;

#[derive(Default)]
pub struct Abbreviations {
    /// Each may use those before it.
    pub definitions: Vec<(Symbol, Dim)>,
    symbols: FxHashMap<Atom, Symbol>,
}

impl Abbreviations {
    /// Only whole atoms are replaced, so sizes that were equal by algebra still are.
    pub(super) fn shorten(&mut self, mut op: Op) -> Op {
        for size in op.sizes_mut().into_iter().filter(|size| size.weight() > LONGEST_KEPT) {
            // A rewrite skips the atoms around one that it has replaced.
            loop {
                let shorter = size.rewrite(&mut |atom| self.symbol_for(atom).map(Dim::from));
                if shorter == *size {
                    break;
                }
                *size = shorter;
            }
        }
        op
    }

    /// An input's type is the signature's. If that has long sizes, this is the whole input in short ones.
    pub(super) fn view_of(&mut self, shape: &[Dim]) -> Option<Op> {
        if shape.iter().all(|size| size.weight() <= LONGEST_KEPT) {
            return None;
        }
        let whole = |size: &Dim| SliceAxis { start: Dim::ZERO, step: Dim::ONE, count: size.clone() };
        Some(self.shorten(Op::Slice(shape.iter().map(whole).collect())))
    }

    fn symbol_for(&mut self, atom: &Atom) -> Option<Symbol> {
        let meaning = Some(Dim::from(atom.clone())).filter(|meaning| meaning.weight() > LONGEST_KEPT)?;
        let symbol = self.symbols.entry(atom.clone()).or_insert_with(|| {
            let symbol = abbreviation_symbol(self.definitions.len(), !meaning.is_non_negative());
            self.definitions.push((symbol.clone(), meaning));
            symbol
        });
        Some(symbol.clone())
    }
}
