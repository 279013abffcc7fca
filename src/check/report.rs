//! What a check has found.

use std::fmt;

use fuselift_ir::{DType, Literal, Source};

use super::range::float;
use super::reproducer::Reproducer;
use crate::scalar::scalar_text;

/// The result of [`Executable::check`](crate::Executable::check). It prints as `fuselift check` does.
///
/// The text is for people, and may change; programs should read [the JSON](Self::to_json).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CheckReport {
    /// How many launches were judged. A kernel in a loop has one on each trip.
    pub launches: usize,
    /// How many of them stored a wrong element.
    pub wrong_launches: usize,
    /// How many elements they stored.
    pub elements: usize,
    /// How many of those could not be pinned down, as when `floor(exp(x))` is within rounding of a step.
    pub unjudged: usize,
    /// The first launch that stored a wrong element.
    #[doc(hidden)]
    pub divergence: Option<Divergence>,
    /// Where NaNs and infinities arose, each op once. Those that reach an output come first; each
    /// kind is in the order of running, and ends after 20.
    #[doc(hidden)]
    pub non_finite: Vec<NonFinite>,
    /// The kernel that diverged, or else the first that made a NaN or an infinity in an output, or
    /// else the first that made a NaN.
    pub reproducer: Option<Reproducer>,
}

/// A kernel has stored a value that its ops, within their promised errors, cannot give on its operands.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Divergence {
    /// Its number in dumps.
    pub kernel: usize,
    /// The trip of each loop around it, from 0, the outermost first.
    pub trips: Vec<usize>,
    /// The first wrong element of a tensor that it stored.
    pub element: Element,
    /// How many elements of that tensor are wrong.
    pub count: usize,
    /// What the interpreter gives.
    pub expected: Number,
    /// The least and the greatest value that would be right.
    pub allowed: [Number; 2],
    /// What the kernel's operands of the same shape have at that index.
    pub operands: Vec<Element>,
}

/// A place where a NaN or an infinity arose, and was not merely passed on.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NonFinite {
    /// How it arose.
    pub kind: Kind,
    /// The number in dumps of the kernel that computed it.
    pub kernel: Option<usize>,
    /// The trip of each loop around it, from 0, the outermost first.
    pub trips: Vec<usize>,
    /// The element that reached the output, or else the first.
    pub element: Element,
    /// How many like it arose there at once.
    pub count: usize,
    /// What it was made from. Of a reduction's many terms, the least and the greatest.
    pub operands: Vec<Element>,
    /// For a NaN that was made from an infinity, where that arose.
    pub cause: Option<Box<NonFinite>>,
    /// The name of an output that it reached, and its index there. A mask of -inf has none.
    pub output: Option<(String, Vec<usize>)>,
}

/// How a NaN or an infinity arose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// An op made it from operands that are not such.
    Made,
    /// It came in with an input.
    Input,
    /// It is in a weight or another constant.
    Constant,
}

/// One element of one of the function's values.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Element {
    /// Where the value was written, and its name.
    pub source: Source,
    /// The basic op that computes it, by its name in the text form.
    pub op: &'static str,
    /// The value's shape, in which reduced axes stay with size 1.
    pub shape: Vec<usize>,
    /// Which element.
    pub index: Vec<usize>,
    /// What it is.
    pub value: Number,
}

/// A number of any dtype. It prints with the digits that tell it from its neighbours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Number {
    dtype: DType,
    bits: u64,
}

impl CheckReport {
    /// Whether every kernel is right, and every output is finite.
    pub fn is_ok(&self) -> bool {
        self.divergence.is_none() && self.non_finite.iter().all(|finding| finding.output.is_none())
    }
}

impl Number {
    /// Its type.
    pub fn dtype(self) -> DType {
        self.dtype
    }

    /// The nearest f64.
    pub fn to_f64(self) -> f64 {
        float(self.dtype, self.bits)
    }

    pub(super) fn new(dtype: DType, bits: u64) -> Number {
        Number { dtype, bits }
    }

    pub(super) fn at(tensor: &Literal, position: usize) -> Number {
        Number::new(tensor.dtype(), tensor.bits_at(position))
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&scalar_text(self.bits, self.dtype))
    }
}
