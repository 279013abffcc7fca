//! What the tensors so far prove about sizes.
//!
//! The form of a size such as `n // 2 - 1`, from a convolution, does not show that it is never
//! negative, but its being a tensor's size does. So `max(n // 2 - 1, 0)`, from a range or a slice, is
//! the same size, and tensors of the two meet without broadcasting at run time.

use std::cell::RefCell;

use fuselift_ir::{Atom, Dim, Value};

use super::ops::support::take;

/// The most recent ones are searched, which keeps the import linear.
const MAX_SEARCHED: usize = 32;
/// Each round takes out one level of minima and maxima.
const MAX_ROUNDS: usize = 4;

#[derive(Default)]
pub struct Bounds {
    non_negative: RefCell<Vec<Dim>>,
}

impl Bounds {
    /// `value` with its sizes in their simplest forms, which count as proved from now on.
    pub fn settle<'b>(&self, mut value: Value<'b>) -> Value<'b> {
        for (axis, size) in value.shape().iter().enumerate() {
            let simplest = self.simplify(size);
            self.assume(&simplest);
            if simplest != *size {
                value = take(value, axis, 0, simplest);
            }
        }
        value
    }

    /// Notes that a check makes sure that this is never negative.
    pub fn assume(&self, size: &Dim) {
        if self.proves(size) {
            return;
        }
        self.non_negative.borrow_mut().push(size.clone());
        // `a // b + c` is not negative just if `a + b*c` is not.
        if let [term] = size.terms()
            && let (1, [Atom::Div(dividend, divisor)]) = (term.coefficient(), term.factors())
            && divisor.as_constant().is_some_and(|divisor| divisor > 0)
        {
            self.assume(&(dividend + divisor * size.constant_term()));
        }
    }

    pub fn simplify(&self, size: &Dim) -> Dim {
        let larger_first = |a: &Dim, b: &Dim| {
            [(a, b), (b, a)].into_iter().find(|(a, b)| self.proves(&(*a - *b))).map(|(a, b)| (a.clone(), b.clone()))
        };
        let mut size = size.clone();
        for _ in (0..MAX_ROUNDS).filter(|_| !self.non_negative.borrow().is_empty()) {
            size = size.rewrite(&mut |atom| match atom {
                Atom::Max(a, b) => larger_first(a, b).map(|(larger, _)| larger),
                Atom::Min(a, b) => larger_first(a, b).map(|(_, smaller)| smaller),
                _ => None,
            });
        }
        size
    }

    /// Forgets afterwards what `build` proves.
    pub fn scoped<T>(&self, build: impl FnOnce() -> T) -> T {
        let outside = self.non_negative.borrow().len();
        let built = build();
        self.non_negative.borrow_mut().truncate(outside);
        built
    }

    pub fn proves(&self, size: &Dim) -> bool {
        let known = self.non_negative.borrow();
        size.is_non_negative() || known.iter().rev().take(MAX_SEARCHED).any(|known| (size - known).is_non_negative())
    }
}
