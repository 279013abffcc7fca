//! The meaning of the ops that walk along one axis.

use std::cmp::Ordering;

use super::{Filling, element};
use crate::error::invalid;
use crate::literal::try_with_capacity;
use crate::number::Number;
use crate::{BinaryOp, CompareOp, Cumulative, DType, Literal, Result, Scatter, Sort};

pub(super) fn scatter(
    scatter: Scatter,
    [data, indices, updates]: [&Literal; 3],
    output: &mut Filling<'_>,
) -> Result<()> {
    let (dtype, axis) = (data.dtype(), scatter.axis);
    let mut elements = try_with_capacity(data.elements())?;
    elements.extend((0..data.elements()).map(|at| data.bits_at(at)));
    let length = data.shape()[axis] as i128;
    for at in 0..updates.elements() {
        let index = match indices.number_at(at) {
            Number::Integer(index) if (-length..length).contains(&index) => index.rem_euclid(length) as usize,
            index => {
                return Err(invalid!("scatter: the index {index} is out of range for axis {axis} of {}", data.ty()));
            }
        };
        let (mut rest, mut place, mut stride) = (at, 0, 1);
        for (own, (&count, &size)) in updates.shape().iter().zip(data.shape()).enumerate().rev() {
            place += stride * if own == axis { index } else { rest % count };
            (rest, stride) = (rest / count, stride * size);
        }
        elements[place] = match scatter.combine {
            Some(op) => {
                element::binary(op, dtype, Number::from_bits(dtype, elements[place]), updates.number_at(at)).cast(dtype)
            }
            None => updates.bits_at(at),
        };
    }
    output.extend(elements.into_iter());
    Ok(())
}

pub(super) fn cumulative(running: Cumulative, x: &Literal, output: &mut Filling<'_>) -> Result<()> {
    let dtype = x.dtype();
    let wide = if dtype.is_float() && dtype.size() < 4 { DType::F32 } else { dtype };
    let identity = Number::Integer((running.op == BinaryOp::Mul).into());
    along_lines(x, running.axis, output, |mut line| {
        if running.reverse {
            line.reverse();
        }
        let mut total = running.exclusive.then(|| Number::from_bits(wide, identity.cast(wide)));
        let advance = |element: Number| {
            let combined =
                |so_far| Number::from_bits(wide, element::binary(running.op, wide, so_far, element).cast(wide));
            let after = total.map_or(element, combined);
            total.replace(after).filter(|_| running.exclusive).unwrap_or(after).cast(dtype)
        };
        let mut totals: Vec<u64> = line.into_iter().map(advance).collect();
        if running.reverse {
            totals.reverse();
        }
        totals
    })
}

pub(super) fn argsort(sort: &Sort, x: &Literal, output: &mut Filling<'_>) -> Result<()> {
    let ascending = |a: Number, b: Number| {
        let is_nan = |number| element::compare(CompareOp::Ne, number, number);
        match (element::compare(CompareOp::Lt, a, b), element::compare(CompareOp::Gt, a, b)) {
            (true, _) => Ordering::Less,
            (_, true) => Ordering::Greater,
            _ => is_nan(a).cmp(&is_nan(b)),
        }
    };
    along_lines(x, sort.axis, output, |line| {
        let mut positions: Vec<usize> = (0..line.len()).collect();
        positions
            .sort_by(|&a, &b| if sort.descending { ascending(line[b], line[a]) } else { ascending(line[a], line[b]) });
        positions.into_iter().map(|position| position as u64).collect()
    })
}

/// Fills the output, which is not empty, with the first elements that `make` gives for each line along the axis.
fn along_lines(
    x: &Literal,
    axis: usize,
    output: &mut Filling<'_>,
    make: impl Fn(Vec<Number>) -> Vec<u64>,
) -> Result<()> {
    let (length, kept) = (x.shape()[axis], output.shape[axis]);
    let inner: usize = x.shape()[axis + 1..].iter().product();
    for outer in 0..x.shape()[..axis].iter().product() {
        let line = |column| make((0..length).map(|at| x.number_at((outer * length + at) * inner + column)).collect());
        let mut lines = try_with_capacity(inner)?;
        lines.extend((0..inner).map(line));
        output.extend((0..kept).flat_map(|at| lines.iter().map(move |line| line[at])));
    }
    Ok(())
}
