//! Arithmetic that keeps a [`Dim`] in normal form.

use std::iter::{Product, Sum};
use std::ops::{Add, Mul, Neg, Sub};

use smallvec::SmallVec;

use super::{Atom, Dim, MAX_WEIGHT, Term};

impl Dim {
    /// The quotient rounded down. Where the divisor turns out to be 0, the result is some number.
    pub fn floor_div(&self, divisor: &Dim) -> Dim {
        if self.is_overflowed() || divisor.is_overflowed() {
            return Dim::OVERFLOWED;
        }
        match (self.as_constant(), divisor.as_constant()) {
            (Some(a), Some(b)) => return checked(Dim::floor_div_values(a, b)),
            (_, Some(0)) => return Dim::ZERO,
            (_, Some(1)) => return self.clone(),
            _ => {}
        }
        let (quotient, remainder) = self.long_division(divisor);
        match (remainder.as_constant(), divisor.as_constant()) {
            _ if remainder.is_overflowed() => Dim::OVERFLOWED,
            (Some(0), _) | (Some(_), Some(_)) => quotient,
            _ => quotient + Dim::from(Atom::Div(remainder, divisor.clone())),
        }
    }

    /// The quotient rounded up, for a positive divisor.
    pub fn ceil_div(&self, divisor: &Dim) -> Dim {
        (self + divisor - 1).floor_div(divisor)
    }

    /// The remainder of [`floor_div`](Self::floor_div).
    pub fn modulo(&self, divisor: &Dim) -> Dim {
        self - self.floor_div(divisor) * divisor
    }

    /// The quotient, if their forms show that there is no remainder.
    #[doc(hidden)]
    pub fn exact_div(&self, divisor: &Dim) -> Option<Dim> {
        if *divisor == 0 || divisor.is_overflowed() {
            return None;
        }
        let (quotient, remainder) = self.long_division(divisor);
        (remainder == 0).then_some(quotient)
    }

    /// The smaller of the two.
    pub fn minimum(&self, other: &Dim) -> Dim {
        match self.in_order(other) {
            Ok((smaller, _)) => smaller.clone(),
            Err((a, b)) => Atom::Min(a, b).into(),
        }
    }

    /// The larger of the two.
    pub fn maximum(&self, other: &Dim) -> Dim {
        match self.in_order(other) {
            Ok((_, larger)) => larger.clone(),
            Err((a, b)) => Atom::Max(a, b).into(),
        }
    }

    /// The two by value where that is known, and else by form.
    fn in_order<'a>(&'a self, other: &'a Dim) -> Result<(&'a Dim, &'a Dim), (Dim, Dim)> {
        let (a, b) = (self.min(other), self.max(other));
        let both_known = a.as_constant().is_some() && b.as_constant().is_some();
        if b.is_overflowed() {
            Ok((b, b))
        } else if both_known || *a == i64::MIN || a.is_at_most(b) {
            Ok((a, b))
        } else if *a == i64::MAX || b.is_at_most(a) {
            Ok((b, a))
        } else {
            Err((a.clone(), b.clone()))
        }
    }

    /// A quotient and a remainder with `self == quotient * divisor + remainder`.
    fn long_division(&self, divisor: &Dim) -> (Dim, Dim) {
        let (mut quotient, mut remainder) = (Dim::ZERO, self.clone());
        if let Some(number) = divisor.as_constant() {
            quotient = checked(Dim::floor_div_values(self.constant_term(), number));
            remainder = remainder - &quotient * divisor;
        }
        let Some(leading) = divisor.all_terms().next() else { return (quotient, remainder) };
        for _ in 0..MAX_WEIGHT {
            let Some(step) = remainder.terms().iter().find_map(|term| term.divided_by(&leading)) else { break };
            let step = Dim::from(step);
            remainder = remainder - &step * divisor;
            quotient = quotient + step;
        }
        (quotient, remainder)
    }

    /// The terms with the constant as the last of them.
    fn all_terms(&self) -> impl Iterator<Item = Term> {
        let constant = Term { factors: SmallVec::new(), coefficient: self.constant_term() };
        self.terms().iter().cloned().chain((constant.coefficient != 0).then_some(constant))
    }
}

impl Term {
    fn divided_by(&self, divisor: &Term) -> Option<Term> {
        if self.coefficient.checked_rem(divisor.coefficient)? != 0 {
            return None;
        }
        let mut factors = self.factors.clone();
        for factor in &divisor.factors {
            factors.remove(factors.iter().position(|own| own == factor)?);
        }
        Some(Term { factors, coefficient: self.coefficient / divisor.coefficient })
    }
}

fn checked(value: Option<i64>) -> Dim {
    value.map_or(Dim::OVERFLOWED, Dim::from)
}

fn add(a: &Dim, b: &Dim) -> Dim {
    match a.constant_term().checked_add(b.constant_term()) {
        _ if *a == 0 => b.clone(),
        _ if *b == 0 => a.clone(),
        Some(constant) if !a.is_overflowed() && !b.is_overflowed() => {
            Dim::from_terms(constant, [a.terms(), b.terms()].concat())
        }
        _ => Dim::OVERFLOWED,
    }
}

fn subtract(a: &Dim, b: &Dim) -> Dim {
    match (a.as_constant(), b.as_constant()) {
        (Some(a), Some(b)) => checked(a.checked_sub(b)),
        _ => add(a, &-b),
    }
}

fn multiply(a: &Dim, b: &Dim) -> Dim {
    match (a.as_constant(), b.as_constant()) {
        (Some(a), Some(b)) => return checked(a.checked_mul(b)),
        (Some(0), _) | (_, Some(0)) => return Dim::ZERO,
        (Some(1), _) => return b.clone(),
        (_, Some(1)) => return a.clone(),
        _ => {}
    }
    if a.is_overflowed() || b.is_overflowed() || a.terms().len() * b.terms().len() > MAX_WEIGHT as usize {
        return Dim::OVERFLOWED;
    }
    let mut terms = Vec::new();
    for left in a.all_terms() {
        for mut term in b.all_terms() {
            let Some(coefficient) = left.coefficient.checked_mul(term.coefficient) else { return Dim::OVERFLOWED };
            term.coefficient = coefficient;
            term.factors.extend(left.factors.iter().cloned());
            term.factors.sort();
            terms.push(term);
        }
    }
    Dim::from_terms(0, terms)
}

macro_rules! operator {
    ($trait:ident $method:ident $function:ident) => {
        impl<T: Into<Dim>> $trait<T> for &Dim {
            type Output = Dim;
            fn $method(self, other: T) -> Dim {
                $function(self, &other.into())
            }
        }

        impl<T: Into<Dim>> $trait<T> for Dim {
            type Output = Dim;
            fn $method(self, other: T) -> Dim {
                $function(&self, &other.into())
            }
        }
    };
}

operator!(Add add add);
operator!(Sub sub subtract);
operator!(Mul mul multiply);

impl Neg for &Dim {
    type Output = Dim;
    fn neg(self) -> Dim {
        self * -1
    }
}

impl Neg for Dim {
    type Output = Dim;
    fn neg(self) -> Dim {
        -&self
    }
}

impl<T: Into<Dim>> Sum<T> for Dim {
    fn sum<I: Iterator<Item = T>>(dims: I) -> Dim {
        // All terms are sorted at once: adding them one by one would take quadratic time.
        let (mut constant, mut terms) = (0_i64, Vec::new());
        for dim in dims.map(Into::<Dim>::into) {
            let Some(sum) = constant.checked_add(dim.constant_term()).filter(|_| !dim.is_overflowed()) else {
                return Dim::OVERFLOWED;
            };
            constant = sum;
            terms.extend_from_slice(dim.terms());
        }
        Dim::from_terms(constant, terms)
    }
}

impl<T: Into<Dim>> Product<T> for Dim {
    fn product<I: Iterator<Item = T>>(dims: I) -> Dim {
        dims.fold(Dim::ONE, Mul::mul)
    }
}
