//! Size arithmetic as code, with the checks for overflow that the executor has.

use super::interface::status;
use super::words::function;
use crate::loops::{Builder, Function, Value};
use crate::runtime::arithmetic::{Comparison, Instruction, Operand, Operation, Program};

/// Where a program's registers are.
pub trait Registers {
    fn get(&mut self, b: &mut Builder, operand: Operand) -> Value;
    fn set(&mut self, b: &mut Builder, register: u32, value: Value);
}

/// The numbers of the functions for what is too long to repeat.
#[derive(Clone, Copy)]
pub struct Arithmetic {
    pub product_overflows: u32,
    pub floor_div: u32,
}

impl Arithmetic {
    /// `failure` gives the status for the label of a check.
    pub fn run(
        self,
        b: &mut Builder,
        program: &Program,
        registers: &mut impl Registers,
        mut failure: impl FnMut(u32) -> u32,
    ) {
        // Nothing traps, so an overflow can wait for the next check.
        let mut overflow = b.word(0);
        for instruction in &program.instructions {
            match *instruction {
                Instruction::Compute { operation, left, right, into } => {
                    let (left, right) = (registers.get(b, left), registers.get(b, right));
                    let (result, overflows) = self.compute(b, operation, left, right);
                    overflow = b.either(overflow, overflows);
                    registers.set(b, into, result);
                }
                Instruction::Require { comparison, left, right, label } => {
                    b.fail_if(overflow, status::OVERFLOW);
                    overflow = b.word(0);
                    let (left, right) = (registers.get(b, left), registers.get(b, right));
                    let is_unmet = match comparison {
                        Comparison::Equal => b.differing_bits(left, right),
                        Comparison::NotEqual => b.is_equal(left, right),
                        Comparison::AtMost => b.is_less(right, left),
                    };
                    b.fail_if(is_unmet, failure(label));
                }
            }
        }
        b.fail_if(overflow, status::OVERFLOW);
    }

    /// The result, and whether it overflows.
    pub fn compute(self, b: &mut Builder, operation: Operation, x: Value, y: Value) -> (Value, Value) {
        let never = b.word(0);
        match (operation, b.as_word(y)) {
            (Operation::Add | Operation::Mul, None) if b.as_word(x).is_some() => self.compute(b, operation, y, x),
            (Operation::Add, Some(0)) => (x, never),
            (Operation::Add, Some(term @ 1..)) => (b.plus(x, y), b.is_less(i64::MAX - term, x)),
            (Operation::Add, Some(term)) => (b.plus(x, y), b.is_less(x, i64::MIN - term)),
            (Operation::Add, None) => {
                let sum = b.plus(x, y);
                let (from_x, from_y) = (b.differing_bits(sum, x), b.differing_bits(sum, y));
                let from_both = b.both(from_x, from_y);
                (sum, b.is_less(from_both, 0))
            }
            (Operation::Mul, Some(-1)) => (b.minus(0, x), b.is_equal(x, i64::MIN)),
            (Operation::Mul, Some(factor @ (..-1 | 1..))) => {
                let (one, other) = (i64::MIN / factor, i64::MAX / factor);
                let (below, above) = (b.is_less(x, one.min(other)), b.is_less(one.max(other), x));
                (b.times(x, y), b.either(below, above))
            }
            (Operation::Mul, _) => (b.times(x, y), b.call(self.product_overflows, &[x, y])),
            (Operation::FloorDiv, Some(divisor @ 1..)) if divisor.count_ones() == 1 => {
                (b.shifted_right(x, i64::from(divisor.ilog2())), never)
            }
            (Operation::FloorDiv, Some(1..)) => {
                let sign = b.shifted_right(x, 63);
                let flipped = b.differing_bits(x, sign);
                let quotient = b.over_unsigned(flipped, y);
                (b.differing_bits(quotient, sign), never)
            }
            (Operation::FloorDiv, _) => {
                let (is_least, negates) = (b.is_equal(x, i64::MIN), b.is_equal(y, -1));
                (b.call(self.floor_div, &[x, y]), b.both(is_least, negates))
            }
            (Operation::Min, _) => (b.least(x, y), never),
            (Operation::Max, _) => (b.most(x, y), never),
        }
    }
}

pub fn product_overflows() -> Function {
    function(|b, [x, y, ..]| {
        let bits = b.either(x, y);
        let high_bits = b.shifted_right(bits, 31);
        b.when(high_bits, |b| {
            let (sign, [x, y]) = sign_and_magnitudes(b, x, y);
            let is_zero = b.is_equal(y, 0);
            let (largest, divisor) = (b.minus(i64::MAX, sign), b.either(y, is_zero));
            let limit = b.over_unsigned(largest, divisor);
            let [limit, x] = [limit, x].map(|unsigned| b.differing_bits(unsigned, i64::MIN));
            let is_beyond = b.is_less(limit, x);
            let overflows = b.is_less(is_zero, is_beyond);
            b.return_unless_zero(overflows);
        });
    })
}

/// By 0 it gives 0.
pub fn floor_div() -> Function {
    function(|b, [x, y, ..]| {
        b.when(y, |b| {
            let (sign, [x, y]) = sign_and_magnitudes(b, x, y);
            let most_left_over = b.minus(y, 1);
            let rounding = b.both(most_left_over, sign);
            let dividend = b.plus(x, rounding);
            let magnitude = b.over_unsigned(dividend, y);
            let quotient = with_sign(b, magnitude, sign);
            b.return_unless_zero(quotient);
        });
    })
}

/// The sign of their product, as 0 or -1, and their magnitudes, which are unsigned.
fn sign_and_magnitudes(b: &mut Builder, x: Value, y: Value) -> (Value, [Value; 2]) {
    let [x_sign, y_sign] = [x, y].map(|word| b.shifted_right(word, 63));
    (b.differing_bits(x_sign, y_sign), [with_sign(b, x, x_sign), with_sign(b, y, y_sign)])
}

fn with_sign(b: &mut Builder, word: Value, sign: Value) -> Value {
    let flipped = b.differing_bits(word, sign);
    b.minus(flipped, sign)
}
