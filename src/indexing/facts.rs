//! What is known of the sizes and strides that a kernel will get.
//!
//! The scheduler never sees a run-time value. It asks yes-or-no questions, which are answered from
//! one example call and recorded as guards. Any call that passes the guards would have got the same
//! schedule, so it may use the same code, and results never depend on which call came first.
//!
//! A whole model has many kernels, and its sizes drift from call to call, as a decoder's past does.
//! Its facts are *steady*: a question that only tunes is answered for a typical size, with no guard.
//!
//! A no means only "not known": it may cost speed, and must never be relied on. The one exception is
//! whether an axis is empty. So code is right for any call that gets the same yeses, its *premises*.

use std::cell::RefCell;
use std::fmt;

use fuselift_ir::{Dim, Term};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{as_argument, is_of_block, value_in};

/// To steady facts, any size in this range seems to be the typical one.
const USUAL_SIZES: std::ops::RangeInclusive<i64> = 2..=4096;
const TYPICAL_SIZE: i64 = 192;

/// Without an example, only what follows from the guards is true.
#[derive(Default)]
pub struct Facts<'a> {
    example: Option<&'a [i64]>,
    is_steady: bool,
    guards: RefCell<Vec<Guard>>,
    /// The positions of the guards on each expression, its constant aside.
    guards_on: RefCell<FxHashMap<Dim, SmallVec<[usize; 2]>>>,
    /// The yeses that were no guesses, if they are wanted.
    premises: RefCell<Option<Vec<Guard>>>,
}

/// A condition on a launch's arguments.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Guard {
    pub value: Dim,
    pub test: Test,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Test {
    Zero,
    NotZero,
    NotNegative,
}

impl<'a> Facts<'a> {
    pub fn from_example(arguments: &'a [i64]) -> Facts<'a> {
        Facts { example: Some(arguments), ..Facts::default() }
    }

    /// For all calls that pass these guards.
    pub fn given(guards: &[Guard]) -> Facts<'a> {
        let facts = Facts::default();
        guards.iter().for_each(|guard| facts.record(guard.value.clone(), guard.test));
        facts
    }

    pub fn noting_premises(self) -> Facts<'a> {
        Facts { premises: Some(Vec::new()).into(), ..self }
    }

    pub fn steady(self, is_steady: bool) -> Facts<'a> {
        Facts { is_steady, ..self }
    }

    pub fn into_guards(self) -> Vec<Guard> {
        self.guards.into_inner()
    }

    pub fn premises(&self) -> Vec<Guard> {
        Facts::given(self.premises.borrow().as_deref().unwrap_or_default()).into_guards()
    }

    /// Whether the guards so far show that this one passes.
    pub fn proves(&self, wanted: &Guard) -> bool {
        let (guards, constant) = (self.guards.borrow(), wanted.value.constant_term());
        let implies = |known: &Guard| match (known.test, wanted.test) {
            (Test::Zero | Test::NotNegative, Test::NotNegative) => known.value.constant_term() <= constant,
            _ => known == wanted,
        };
        let guards_on = self.guards_on.borrow();
        guards_on.get(&(&wanted.value - constant)).is_some_and(|alike| alike.iter().any(|&at| implies(&guards[at])))
    }

    pub fn equal(&self, a: &Dim, b: impl Into<Dim>) -> bool {
        let difference = a - b;
        let Some(value) = self.example_value(&difference) else {
            return self.proves(&Guard { value: difference, test: Test::Zero });
        };
        self.note_premise(value == 0, &difference, Test::Zero);
        self.record(difference, if value == 0 { Test::Zero } else { Test::NotZero });
        value == 0
    }

    pub fn at_most(&self, a: &Dim, b: impl Into<Dim>) -> bool {
        self.not_negative(b.into() - a)
    }

    pub fn at_least(&self, a: &Dim, b: impl Into<Dim>) -> bool {
        self.not_negative(a - b)
    }

    /// As [`at_most`](Self::at_most), for a choice that is right either way.
    pub fn seems_at_most(&self, a: &Dim, b: impl Into<Dim>) -> bool {
        self.guess(|| self.not_negative(self.typical(b.into() - a)))
    }

    pub fn seems_at_least(&self, a: &Dim, b: impl Into<Dim>) -> bool {
        self.seems_at_most(&b.into(), a)
    }

    /// As [`at_most`](Self::at_most), but false if it holds only for sizes that are not typical.
    pub fn is_usually_at_most(&self, a: &Dim, b: i64) -> bool {
        self.seems_at_most(a, b) && self.at_most(a, b)
    }

    /// As [`equal`](Self::equal), but false if it holds only for sizes that are not typical.
    pub fn is_usually_equal(&self, a: &Dim, b: Dim) -> bool {
        self.guess(|| self.equal(&self.typical(a - &b), 0)) && self.equal(a, b)
    }

    /// With the typical size in place of each usual one, if the facts are steady.
    fn typical(&self, dim: Dim) -> Dim {
        // The caller's strides are no sizes, and compare only with the real ones.
        if !self.is_steady || dim.any_symbol(&mut |symbol| symbol.is_signed()) {
            return dim;
        }
        dim.substitute(&mut |symbol| {
            let size = Dim::from(as_argument(symbol).map(|_| symbol.clone())?);
            let is_usual = self.at_least(&size, *USUAL_SIZES.start()) && self.at_most(&size, *USUAL_SIZES.end());
            is_usual.then(|| TYPICAL_SIZE.into())
        })
    }

    /// The exact value, if it lies within `limit` of 0.
    pub fn small(&self, dim: &Dim, limit: i64) -> Option<i64> {
        if !self.is_usually_at_most(dim, limit) || !self.at_least(dim, -limit) {
            return None;
        }
        let value = self.example_value(dim)?;
        self.equal(dim, value).then_some(value)
    }

    /// The quotient, if there is no remainder.
    pub fn divide(&self, dividend: &Dim, divisor: &Dim) -> Option<Dim> {
        dividend.exact_div(divisor).or_else(|| {
            let divides = self.at_least(divisor, 1) && self.equal(&dividend.modulo(divisor), 0);
            divides.then(|| dividend.floor_div(divisor))
        })
    }

    /// 1 or -1, if it is known. 0 may have either.
    pub fn sign(&self, dim: &Dim) -> Option<i64> {
        if self.at_least(dim, 0) { Some(1) } else { self.at_most(dim, 0).then_some(-1) }
    }

    fn not_negative(&self, dim: Dim) -> bool {
        if dim.is_non_negative() {
            return true;
        }
        if dim.any_symbol(&mut is_of_block) {
            // What a block adds can only help.
            let of_block = |term: &&Term| term.factors().iter().any(|atom| atom.any_symbol(&mut is_of_block));
            let added: Dim = dim.terms().iter().filter(of_block).cloned().map(Dim::from).sum();
            return added.is_non_negative() && self.not_negative(dim - added);
        }
        let Some(value) = self.example_value(&dim) else {
            return self.proves(&Guard { value: dim, test: Test::NotNegative });
        };
        self.note_premise(value >= 0, &dim, Test::NotNegative);
        self.record(if value >= 0 { dim } else { -dim - 1 }, Test::NotNegative);
        value >= 0
    }

    fn note_premise(&self, holds: bool, value: &Dim, test: Test) {
        if let Some(premises) = self.premises.borrow_mut().as_mut().filter(|_| holds) {
            premises.push(Guard { value: value.clone(), test });
        }
    }

    /// Asks questions whose answers are no premises.
    fn guess(&self, ask: impl FnOnce() -> bool) -> bool {
        let premises = self.premises.take();
        let answer = ask();
        self.premises.replace(premises);
        answer
    }

    fn example_value(&self, dim: &Dim) -> Option<i64> {
        value_in(dim, self.example.unwrap_or_default())
    }

    /// Of two bounds on one expression, only the tighter is kept.
    fn record(&self, value: Dim, test: Test) {
        if value.as_constant().is_some() {
            return;
        }
        let (mut guards, mut guards_on) = (self.guards.borrow_mut(), self.guards_on.borrow_mut());
        let alike = guards_on.entry(&value - value.constant_term()).or_default();
        for &position in alike.iter() {
            let guard = &mut guards[position];
            match (guard.test, test) {
                (Test::Zero, _) => return,
                (Test::NotZero, Test::NotZero) if guard.value == value => return,
                (Test::NotNegative, Test::NotNegative) if guard.value.constant_term() <= value.constant_term() => {
                    return;
                }
                (Test::NotNegative, Test::NotNegative) | (_, Test::Zero) => return *guard = Guard { value, test },
                _ => {}
            }
        }
        alike.push(guards.len());
        guards.push(Guard { value, test });
    }
}

impl Guard {
    pub fn passes(&self, arguments: &[i64]) -> bool {
        value_in(&self.value, arguments).is_some_and(|value| match self.test {
            Test::Zero => value == 0,
            Test::NotZero => value != 0,
            Test::NotNegative => value >= 0,
        })
    }
}

impl fmt::Display for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let constant = Dim::from(self.value.constant_term());
        let unknown = &self.value - &constant;
        let flipped = unknown.terms().iter().all(|term| term.coefficient() < 0);
        let (left, right) = if flipped { (-unknown, constant) } else { (unknown, -constant) };
        let relation = match self.test {
            Test::Zero => "==",
            Test::NotZero => "!=",
            Test::NotNegative if flipped => "<=",
            Test::NotNegative => ">=",
        };
        write!(f, "{left} {relation} {right}")
    }
}
