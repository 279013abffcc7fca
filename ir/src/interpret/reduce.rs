//! The meaning of each reduction. Floats accumulate in f64, and sums with compensation as well.

use super::Filling;
use super::element::binary;
use super::movement::{Axis, broadcast_axes, dense_axes, positions};
use crate::literal::try_with_capacity;
use crate::number::{Number, integer_range};
use crate::{BinaryOp, DType, Literal, ReduceOp, Result};

pub(super) fn reduce(op: ReduceOp, reduced: &[usize], x: &Literal, output: &mut Filling<'_>) {
    let (along, across) = along_and_across(dense_axes(x.shape()), reduced);
    for first in positions(0, &across) {
        let row = positions(first, &along).map(|at| x.number_at(at));
        output.push(reduce_row(op, x.dtype(), row).cast(output.dtype));
    }
}

pub(super) fn contract(summed: &[usize], a: &Literal, b: &Literal, output: &mut Filling<'_>) -> Result<()> {
    let common: Vec<usize> = a.shape().iter().zip(b.shape()).map(|(&a, &b)| if a == 1 { b } else { a }).collect();
    let [(a_along, a_across), (b_along, b_across)] =
        [a, b].map(|x| along_and_across(broadcast_axes(x, &common), summed));
    // What each term needs is worked out once, since a whole model has billions.
    let steps = collected(positions(0, &a_along).zip(positions(0, &b_along)))?;
    let floats = |x: &Literal| collected(x.bits().map(|bits| Number::from_bits(x.dtype(), bits).to_f64()));
    let floats = if a.dtype().is_float() { Some((floats(a)?, floats(b)?)) } else { None };
    for (a_first, b_first) in positions(0, &a_across).zip(positions(0, &b_across)) {
        let sum = match &floats {
            Some((a, b)) => Number::Float(compensated_sum(steps.iter().map(|(i, j)| a[a_first + i] * b[b_first + j]))),
            None => {
                let pairs = steps.iter().map(|(i, j)| (a.number_at(a_first + i), b.number_at(b_first + j)));
                reduce_row(ReduceOp::Sum, a.dtype(), pairs.map(|(x, y)| binary(BinaryOp::Mul, a.dtype(), x, y)))
            }
        };
        output.push(sum.cast(output.dtype));
    }
    Ok(())
}

fn collected<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut all = try_with_capacity(items.len())?;
    all.extend(items);
    Ok(all)
}

fn along_and_across(axes: Vec<Axis>, reduced: &[usize]) -> (Vec<Axis>, Vec<Axis>) {
    let (mut along, mut across): (Vec<Axis>, Vec<Axis>) = Default::default();
    for (number, axis) in axes.into_iter().enumerate() {
        if reduced.contains(&number) { &mut along } else { &mut across }.push(axis);
    }
    (along, across)
}

fn reduce_row(op: ReduceOp, dtype: DType, row: impl ExactSizeIterator<Item = Number>) -> Number {
    let (lowest, highest) = match dtype {
        DType::Bool => (Number::Bool(false), Number::Bool(true)),
        _ if dtype.is_float() => (Number::Float(f64::NEG_INFINITY), Number::Float(f64::INFINITY)),
        _ => (Number::Integer(integer_range(dtype).0), Number::Integer(integer_range(dtype).1)),
    };
    let count = row.len() as f64;
    let (step, identity) = match op {
        ReduceOp::Sum if dtype.is_float() => return Number::Float(compensated_sum(row.map(Number::to_f64))),
        ReduceOp::Mean => return Number::Float(compensated_sum(row.map(Number::to_f64)) / count),
        ReduceOp::ArgMin => return first_extreme(row, |new, best| new < best),
        ReduceOp::ArgMax => return first_extreme(row, |new, best| new > best),
        ReduceOp::Sum => (BinaryOp::Add, Number::Integer(0)),
        ReduceOp::Product => (BinaryOp::Mul, Number::Integer(1)),
        ReduceOp::Min | ReduceOp::All => (BinaryOp::Min, highest),
        ReduceOp::Max | ReduceOp::Any => (BinaryOp::Max, lowest),
    };
    row.fold(identity, |so_far, element| binary(step, dtype, so_far, element))
}

/// Neumaier's summation, which carries what each addition rounds away.
fn compensated_sum(mut row: impl Iterator<Item = f64>) -> f64 {
    // Starting from the first element keeps the sign of a sum of -0.
    let (mut sum, mut lost) = (row.next().unwrap_or(0.0), 0f64);
    for element in row {
        let (larger, smaller) = if sum.abs() >= element.abs() { (sum, element) } else { (element, sum) };
        sum += element;
        lost += (larger - sum) + smaller;
    }
    if sum.is_finite() && lost != 0.0 { sum + lost } else { sum }
}

fn first_extreme(row: impl Iterator<Item = Number>, beats: impl Fn(Number, Number) -> bool) -> Number {
    let is_nan = |number: Number| number.to_f64().is_nan();
    let winner = row.enumerate().reduce(|best, new| match !is_nan(best.1) && (is_nan(new.1) || beats(new.1, best.1)) {
        true => new,
        false => best,
    });
    Number::Integer(winner.map_or(0, |(position, _)| position as i128))
}
