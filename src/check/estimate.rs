//! The interpreter's value of a node, with how far from it a correct kernel may be.
//!
//! What a fused kernel computes between its loads and its stores cannot be seen, and no one tolerance
//! on its results would survive `floor(exp(x))`. So each op's promised error goes through the ops
//! after it, as a range for each element. Where all ops are specified to the bit, that is a point.

use std::borrow::Cow;

use fuselift_ir::{DType, Dim, Error, ErrorKind, Literal, Op, Result, Symbol, TensorType, evaluate_op};

use super::range::Range;
use super::{elementwise, reductions};

/// A kernel may never store a value that would not fit in memory, and each element takes dozens of bytes here.
const MOST_ELEMENTS: i64 = 1 << 28;

pub type SizeOf<'a> = &'a dyn Fn(&Symbol) -> Option<i64>;

pub struct Estimate {
    pub value: Literal,
    /// `None` if each element is exactly that of the value.
    ranges: Option<Vec<Range>>,
}

/// One op on particular operands.
#[derive(Clone, Copy)]
pub struct Application<'a> {
    pub op: &'a Op,
    pub operands: &'a [&'a Estimate],
    pub size_of: SizeOf<'a>,
    pub fast_math: bool,
}

impl Estimate {
    pub fn exact(value: Literal) -> Estimate {
        Estimate { value, ranges: None }
    }

    pub fn is_exact(&self) -> bool {
        self.ranges.is_none()
    }

    pub fn ranges(&self) -> Cow<'_, [Range]> {
        let dtype = self.value.dtype();
        match &self.ranges {
            Some(ranges) => ranges.into(),
            None => self.value.bits().map(|bits| Range::point(dtype, bits)).collect(),
        }
    }

    /// The positions of the elements that no correct kernel gives. `actual` has the value's type.
    pub fn refuses(&self, actual: &Literal) -> Vec<usize> {
        if self.value.bytes() == actual.bytes() {
            return Vec::new();
        }
        let (ranges, dtype) = (self.ranges(), actual.dtype());
        let is_wrong = |&(at, bits): &(usize, u64)| !ranges[at].contains(Range::point(dtype, bits));
        actual.bits().enumerate().filter(is_wrong).map(|(at, _)| at).collect()
    }

    pub fn vague_elements(&self) -> usize {
        self.ranges.iter().flatten().filter(|range| range.is_vague(self.value.dtype())).count()
    }
}

impl Application<'_> {
    pub fn estimate(self, result: &TensorType) -> Result<Estimate> {
        let count = |so_far: i64, size: &Dim| so_far.saturating_mul(size.evaluate(&self.size_of).unwrap_or(0));
        if let elements @ MOST_ELEMENTS.. = result.shape.iter().fold(1, count) {
            let cause = format!("a check takes values of under {MOST_ELEMENTS} elements, and this has {elements}");
            return Err(Error::new(ErrorKind::OverLimit, format!("{cause}; try smaller inputs")));
        }
        let values: Vec<Literal> = self.operands.iter().map(|operand| operand.value.clone()).collect();
        match evaluate_op(self.op, &values, result, self.size_of) {
            // The kernel has run, so it does not use the elements whose indices are out of range.
            Err(_) if matches!(self.op, Op::Gather(_)) => {
                let zero = Literal::from_bits(result.dtype, 0);
                let value = evaluate_op(&Op::Broadcast(result.shape.clone()), &[zero], result, self.size_of)?;
                Ok(Estimate { ranges: Some(vec![Range::ANY; value.elements()]), value })
            }
            value => self.around(value?),
        }
    }

    /// `value` is what the interpreter makes of the operands' values.
    pub fn around(self, value: Literal) -> Result<Estimate> {
        let dtype = self.operands.first().map_or(value.dtype(), |operand| operand.value.dtype());
        let ranges = match self.op {
            _ if value.elements() == 0 => None,
            Op::Unary(_) | Op::Binary(_) | Op::Compare(_) | Op::Select | Op::Cast(_) | Op::Bitcast(_) => {
                elementwise::ranges(self, &value)
            }
            Op::Reduce(op, _) if !op.is_exact(dtype) => Some(reductions::rounded(*op, self.operands[0], &value)),
            Op::Contract(axes) if dtype.is_float() => Some(reductions::contracted(self, axes, &value)?),
            _ if self.operands.iter().all(|operand| operand.is_exact()) => None,
            Op::Reduce(op, _) => Some(reductions::folded(*op, self.operands[0], &value)),
            op if moves_elements(op) && (0..self.operands.len()).all(|at| self.is_data(at) || self.is_exact(at)) => {
                let end = |pick: fn(&Range) -> u64| {
                    self.moved(op, value.shape(), |at| self.operands[at].ranges().iter().map(pick).collect())
                };
                let (lows, highs) = (end(|range| range.low)?, end(|range| range.high)?);
                Some(lows.into_iter().zip(highs).map(|(low, high)| Range { low, high }).collect())
            }
            _ => Some(vec![Range::ANY; value.elements()]),
        };
        Ok(Estimate { value, ranges: ranges.filter(|ranges| !ranges.iter().all(|range| range.is_point())) })
    }

    /// What an op that [moves elements](moves_elements) makes of words in place of its data.
    pub fn moved(self, op: &Op, shape: &[usize], words_of: impl Fn(usize) -> Vec<u64>) -> Result<Vec<u64>> {
        let stand_in = |(at, operand): (usize, &&Estimate)| match self.is_data(at) {
            true => Literal::from_slice(&words_of(at), operand.value.shape()),
            false => Ok(operand.value.clone()),
        };
        let operands: Vec<Literal> = self.operands.iter().enumerate().map(stand_in).collect::<Result<_>>()?;
        evaluate_op(op, &operands, &TensorType::new(DType::U64, shape.iter().copied()), self.size_of)?.to_vec()
    }

    /// Whether the operand's elements go into the result, and do not choose among others.
    fn is_data(self, operand: usize) -> bool {
        !matches!((self.op, operand), (Op::Select, 0) | (Op::Gather(_) | Op::Scatter(_), 1))
    }

    fn is_exact(self, operand: usize) -> bool {
        self.operands[operand].is_exact()
    }
}

/// Whether each element of the result is a copy of an operand's.
pub fn moves_elements(op: &Op) -> bool {
    use Op::*;
    match op {
        Broadcast(_) | Transpose(_) | Reshape(_) | Slice(_) | Window(_) | Concat(_) | Pad(_) | Gather(_) | Select => {
            true
        }
        Scatter(scatter) => scatter.combine.is_none(),
        _ => false,
    }
}

/// For each element of a tensor, the position of the one that it goes into when it is reduced to the shape `kept`.
pub fn reduced_positions(shape: &[usize], kept: &[usize]) -> Vec<usize> {
    // The axes before an empty one may be of any size.
    if shape.contains(&0) {
        return Vec::new();
    }
    shape.iter().zip(kept).fold(vec![0], |outer, (&size, &kept)| {
        outer.into_iter().flat_map(|outer| (0..size).map(move |index| outer * kept + index % kept)).collect()
    })
}
