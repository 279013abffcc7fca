//! Integer expressions over symbols: sizes in the graph, and indices in the compiler.
//!
//! A [`Dim`] is a polynomial in normal form, so `n*m + n` and `(m + 1)*n` are equal. Division,
//! minimum and maximum are opaque factors ([`Atom`]s). A remainder is written with its quotient,
//! `a - b*(a // b)`, so the two cancel by plain algebra when a reshape meets dense strides.

mod arithmetic;
mod display;
mod symbol;

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

pub use symbol::Symbol;

/// The most atoms that one expression may hold, which bounds the cost of every operation on it.
const MAX_WEIGHT: u32 = 2048;

/// A number, or an integer expression over [`Symbol`]s.
///
/// Arithmetic never panics: a result beyond 64 bits, or with thousands of terms, is
/// [overflowed](Dim::is_overflowed), as is everything computed from it.
///
/// `==` and `<` compare forms, not values. For the smaller of two sizes, use [`minimum`](Dim::minimum).
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Dim(Repr);

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Repr {
    Constant(i64),
    Sum(Arc<Sum>),
    Overflowed,
}

#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Sum {
    weight: u32,
    constant: i64,
    /// Never empty; sorted by [`Term::order`], with distinct factors and no zero coefficient.
    terms: SmallVec<[Term; 1]>,
}

/// A number times a product of atoms.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[doc(hidden)]
pub struct Term {
    /// Never empty in a [`Sum`]; sorted.
    factors: SmallVec<[Atom; 2]>,
    coefficient: i64,
}

/// A factor that algebra does not look into.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
#[doc(hidden)]
pub enum Atom {
    /// An unknown.
    Symbol(Symbol),
    /// The quotient, rounded down.
    Div(Dim, Dim),
    /// The smaller of the two.
    Min(Dim, Dim),
    /// The larger of the two.
    Max(Dim, Dim),
}

impl Dim {
    /// The number 0.
    pub const ZERO: Dim = Dim(Repr::Constant(0));
    /// The number 1.
    pub const ONE: Dim = Dim(Repr::Constant(1));
    const OVERFLOWED: Dim = Dim(Repr::Overflowed);

    /// The size called `name`.
    pub fn named(name: &str) -> Dim {
        Symbol::size(name).into()
    }

    /// Its value, if it has no symbol.
    pub fn as_constant(&self) -> Option<i64> {
        match self.0 {
            Repr::Constant(value) => Some(value),
            _ => None,
        }
    }

    /// The symbol, if it is nothing more.
    pub fn as_symbol(&self) -> Option<&Symbol> {
        match self.as_atom() {
            Some(Atom::Symbol(symbol)) => Some(symbol),
            _ => None,
        }
    }

    fn as_atom(&self) -> Option<&Atom> {
        match self.terms() {
            [term] if term.coefficient == 1 && self.constant_term() == 0 => match term.factors() {
                [atom] => Some(atom),
                _ => None,
            },
            _ => None,
        }
    }

    /// Whether its arithmetic went out of range, so that it has no value.
    pub fn is_overflowed(&self) -> bool {
        matches!(self.0, Repr::Overflowed)
    }

    /// The terms that have symbols. The expression is their sum plus the [constant term](Self::constant_term).
    #[doc(hidden)]
    pub fn terms(&self) -> &[Term] {
        match &self.0 {
            Repr::Sum(sum) => &sum.terms,
            _ => &[],
        }
    }

    /// The term that has no symbol.
    #[doc(hidden)]
    pub fn constant_term(&self) -> i64 {
        match &self.0 {
            Repr::Constant(value) => *value,
            Repr::Sum(sum) => sum.constant,
            Repr::Overflowed => 0,
        }
    }

    /// How many atoms it holds, nested ones included.
    #[doc(hidden)]
    pub fn weight(&self) -> u32 {
        match &self.0 {
            Repr::Constant(_) => 0,
            Repr::Sum(sum) => sum.weight,
            Repr::Overflowed => MAX_WEIGHT,
        }
    }

    /// Whether its form shows that it is never negative.
    #[doc(hidden)]
    pub fn is_non_negative(&self) -> bool {
        let term_is = |term: &Term| term.coefficient > 0 && term.factors.iter().all(Atom::is_non_negative);
        !self.is_overflowed() && self.constant_term() >= 0 && self.terms().iter().all(term_is)
    }

    /// Whether their forms show that `self <= other`, whatever the symbols are.
    #[doc(hidden)]
    pub fn is_at_most(&self, other: &Dim) -> bool {
        if (other - self).is_non_negative() {
            return true;
        }
        // Only one side is opened, which keeps this linear in the size of the other.
        match (self.as_atom(), other.as_atom()) {
            (Some(Atom::Min(a, b)), _) => a.is_at_most(other) || b.is_at_most(other),
            (_, Some(Atom::Max(a, b))) => self.is_at_most(a) || self.is_at_most(b),
            _ => false,
        }
    }

    /// Whether `test` holds for any of its symbols. It sees them in a fixed order.
    #[doc(hidden)]
    pub fn any_symbol(&self, test: &mut impl FnMut(&Symbol) -> bool) -> bool {
        self.terms().iter().flat_map(Term::factors).any(|atom| atom.any_symbol(test))
    }

    /// Calls `visit` on each occurrence of a symbol.
    pub fn for_each_symbol(&self, mut visit: impl FnMut(&Symbol)) {
        self.any_symbol(&mut |symbol| {
            visit(symbol);
            false
        });
    }

    /// Replaces each symbol for which `replacement` has an expression.
    pub fn substitute(&self, replacement: &mut impl FnMut(&Symbol) -> Option<Dim>) -> Dim {
        self.rewrite(&mut |atom| match atom {
            Atom::Symbol(symbol) => replacement(symbol),
            _ => None,
        })
    }

    /// Replaces each atom for which `replacement` has an expression, the innermost first.
    #[doc(hidden)]
    pub fn rewrite(&self, replacement: &mut impl FnMut(&Atom) -> Option<Dim>) -> Dim {
        self.rewritten(replacement).unwrap_or_else(|| self.clone())
    }

    /// `None` when nothing changed.
    fn rewritten(&self, replacement: &mut impl FnMut(&Atom) -> Option<Dim>) -> Option<Dim> {
        let mut kept = Vec::new();
        let mut changed: SmallVec<[Dim; 4]> = SmallVec::new();
        for term in self.terms() {
            let mut rest = Term { factors: SmallVec::new(), coefficient: term.coefficient };
            let mut product: Option<Dim> = None;
            for atom in &term.factors {
                match atom.rewritten(replacement) {
                    Some(new) => product = Some(product.map_or(new.clone(), |so_far| so_far * new)),
                    None => rest.factors.push(atom.clone()),
                }
            }
            match product {
                Some(product) => changed.push(product * Dim::from(rest)),
                None => kept.push(rest),
            }
        }
        if changed.is_empty() {
            return None;
        }
        let kept = Dim::from_terms(self.constant_term(), kept);
        Some(std::iter::once(kept).chain(changed).sum())
    }

    /// Its value, or `None` if a symbol has none or the arithmetic overflows.
    pub fn evaluate(&self, value_of: &impl Fn(&Symbol) -> Option<i64>) -> Option<i64> {
        if self.is_overflowed() {
            return None;
        }
        self.terms().iter().try_fold(self.constant_term(), |sum, term| {
            let times = |product: i64, atom: &Atom| product.checked_mul(atom.evaluate(value_of)?);
            sum.checked_add(term.factors.iter().try_fold(term.coefficient, times)?)
        })
    }

    /// The quotient rounded down, as [`Atom::Div`] means it: 0 when `divisor` is.
    #[doc(hidden)]
    pub fn floor_div_values(dividend: i64, divisor: i64) -> Option<i64> {
        if divisor == 0 {
            return Some(0);
        }
        let quotient = dividend.checked_div(divisor)?;
        let rounded_up = dividend % divisor != 0 && (dividend < 0) != (divisor < 0);
        Some(quotient - i64::from(rounded_up))
    }

    fn from_terms(mut constant: i64, mut unsorted: Vec<Term>) -> Dim {
        unsorted.sort_by(Term::order);
        let mut terms: SmallVec<[Term; 1]> = SmallVec::new();
        for term in unsorted {
            let total = match terms.last_mut() {
                _ if term.factors.is_empty() => &mut constant,
                Some(last) if last.factors == term.factors => &mut last.coefficient,
                _ => {
                    terms.push(term);
                    continue;
                }
            };
            let Some(sum) = total.checked_add(term.coefficient) else { return Dim::OVERFLOWED };
            *total = sum;
        }
        terms.retain(|term| term.coefficient != 0);
        let weight = terms.iter().flat_map(Term::factors).map(Atom::weight).sum();
        match weight {
            0 => constant.into(),
            MAX_WEIGHT.. => Dim::OVERFLOWED,
            _ => Dim(Repr::Sum(Arc::new(Sum { weight, constant, terms }))),
        }
    }
}

impl Term {
    /// The number that the factors are multiplied by.
    pub fn coefficient(&self) -> i64 {
        self.coefficient
    }

    /// The atoms that are multiplied.
    pub fn factors(&self) -> &[Atom] {
        &self.factors
    }

    /// The term with the factor at `position` left out.
    pub fn without(&self, position: usize) -> Dim {
        let mut rest = self.clone();
        rest.factors.remove(position);
        rest.into()
    }

    /// The highest degree first: an order that multiplication keeps, as long division needs.
    fn order(&self, other: &Term) -> std::cmp::Ordering {
        other.factors.len().cmp(&self.factors.len()).then_with(|| self.factors.cmp(&other.factors))
    }
}

impl Atom {
    /// Whether `test` holds for any of its symbols.
    pub fn any_symbol(&self, test: &mut impl FnMut(&Symbol) -> bool) -> bool {
        match self {
            Atom::Symbol(symbol) => test(symbol),
            Atom::Div(a, b) | Atom::Min(a, b) | Atom::Max(a, b) => a.any_symbol(test) || b.any_symbol(test),
        }
    }

    fn weight(&self) -> u32 {
        match self {
            Atom::Symbol(_) => 1,
            // Nesting weighs more, which also bounds the depth of recursion.
            Atom::Div(a, b) | Atom::Min(a, b) | Atom::Max(a, b) => 8 + a.weight() + b.weight(),
        }
    }

    fn is_non_negative(&self) -> bool {
        match self {
            Atom::Symbol(symbol) => !symbol.is_signed(),
            Atom::Div(a, b) | Atom::Min(a, b) => a.is_non_negative() && b.is_non_negative(),
            Atom::Max(a, b) => a.is_non_negative() || b.is_non_negative(),
        }
    }

    fn evaluate(&self, value_of: &impl Fn(&Symbol) -> Option<i64>) -> Option<i64> {
        match self {
            Atom::Symbol(symbol) => value_of(symbol),
            Atom::Div(a, b) => Dim::floor_div_values(a.evaluate(value_of)?, b.evaluate(value_of)?),
            Atom::Min(a, b) => Some(a.evaluate(value_of)?.min(b.evaluate(value_of)?)),
            Atom::Max(a, b) => Some(a.evaluate(value_of)?.max(b.evaluate(value_of)?)),
        }
    }

    fn rewritten(&self, replacement: &mut impl FnMut(&Atom) -> Option<Dim>) -> Option<Dim> {
        let (a, b, rebuild): (_, _, fn(&Dim, &Dim) -> Dim) = match self {
            Atom::Symbol(_) => return replacement(self),
            Atom::Div(a, b) => (a, b, Dim::floor_div),
            Atom::Min(a, b) => (a, b, Dim::minimum),
            Atom::Max(a, b) => (a, b, Dim::maximum),
        };
        let (new_a, new_b) = (a.rewritten(replacement), b.rewritten(replacement));
        if new_a.is_none() && new_b.is_none() {
            return replacement(self);
        }
        Some(rebuild(new_a.as_ref().unwrap_or(a), new_b.as_ref().unwrap_or(b)))
    }
}

impl From<i64> for Dim {
    fn from(value: i64) -> Dim {
        Dim(Repr::Constant(value))
    }
}

impl From<i32> for Dim {
    fn from(value: i32) -> Dim {
        i64::from(value).into()
    }
}

impl From<usize> for Dim {
    fn from(value: usize) -> Dim {
        i64::try_from(value).map_or(Dim::OVERFLOWED, Dim::from)
    }
}

impl From<&str> for Dim {
    fn from(name: &str) -> Dim {
        Dim::named(name)
    }
}

impl From<&Dim> for Dim {
    fn from(dim: &Dim) -> Dim {
        dim.clone()
    }
}

impl From<Symbol> for Dim {
    fn from(symbol: Symbol) -> Dim {
        Atom::Symbol(symbol).into()
    }
}

impl From<Atom> for Dim {
    fn from(atom: Atom) -> Dim {
        Term { factors: smallvec![atom], coefficient: 1 }.into()
    }
}

impl From<Term> for Dim {
    fn from(term: Term) -> Dim {
        match term.factors.is_empty() {
            true => term.coefficient.into(),
            false => Dim::from_terms(0, vec![term]),
        }
    }
}

impl PartialEq<i64> for Dim {
    fn eq(&self, other: &i64) -> bool {
        self.as_constant() == Some(*other)
    }
}
