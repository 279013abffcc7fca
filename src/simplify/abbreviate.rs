//! Gives each long size expression a symbol of its own, which the plan computes once a call.
//!
//! Indices multiply sizes with each other. With the sizes of a slice or a reshape whose bounds come
//! from the caller written out, those products outgrow what a [`Dim`] can hold. A kernel later makes
//! arguments of all its sizes, but fusion has by then built the indices.

use fuselift_ir::{Atom, Dim, Op, SliceAxis, Symbol};
use rustc_hash::FxHashMap;

use crate::indexing::abbreviation_symbol;

/// Enough for two nested minimums, maximums or quotients, which index arithmetic can often see through.
const LONGEST_KEPT: u32 = 24;
/// An index multiplies a step by strides and by other steps, which may overflow from here on.
const LONG_STEP: u64 = 1 << 24;

#[derive(Default)]
pub struct Abbreviations {
    /// Each may use those before it.
    pub definitions: Vec<(Symbol, Dim)>,
    symbols: FxHashMap<Dim, Symbol>,
}

impl Abbreviations {
    /// Only whole atoms are replaced, so sizes that were equal by algebra still are.
    pub(super) fn shorten(&mut self, mut op: Op) -> Op {
        match &mut op {
            Op::Slice(axes) => axes.iter_mut().for_each(|axis| self.shorten_step(&mut axis.step, &axis.count)),
            Op::Window(window) => {
                self.shorten_step(&mut window.step, &window.count);
                self.shorten_step(&mut window.dilation, &window.size);
            }
            _ => {}
        }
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
        Some(self.shorten(whole(shape)))
    }

    /// A long step is 0 unless it is taken, and then it lies within its tensor.
    fn shorten_step(&mut self, step: &mut Dim, count: &Dim) {
        if step.as_constant().is_some_and(|step| step.unsigned_abs() >= LONG_STEP) {
            let taken = (count - 1).maximum(&Dim::ZERO).minimum(&Dim::ONE) * &*step;
            *step = if taken.weight() == 0 { taken } else { self.symbol_of(taken).into() };
        }
    }

    fn symbol_for(&mut self, atom: &Atom) -> Option<Symbol> {
        let meaning = Some(Dim::from(atom.clone())).filter(|meaning| meaning.weight() > LONGEST_KEPT)?;
        Some(self.symbol_of(meaning))
    }

    pub(super) fn symbol_of(&mut self, meaning: Dim) -> Symbol {
        let symbol = self.symbols.entry(meaning).or_insert_with_key(|meaning| {
            let symbol = abbreviation_symbol(self.definitions.len(), !meaning.is_non_negative());
            self.definitions.push((symbol.clone(), meaning.clone()));
            symbol
        });
        symbol.clone()
    }
}

/// A view of all of a tensor, whose sizes it writes as these.
pub(super) fn whole(shape: &[Dim]) -> Op {
    Op::Slice(shape.iter().map(|size| SliceAxis { start: Dim::ZERO, step: Dim::ONE, count: size.clone() }).collect())
}
