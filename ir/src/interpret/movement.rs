//! The meaning of the ops that only move elements. None is called for an empty result.

use super::Filling;
use crate::error::invalid;
use crate::number::Number;
use crate::{Literal, Result};

/// An axis of a walk over a tensor. Strides wrap, so that one may be negative.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    size: usize,
    stride: usize,
}

/// The axes of a tensor in row-major order.
pub(super) fn dense_axes(shape: &[usize]) -> Vec<Axis> {
    (0..shape.len()).map(|axis| Axis { size: shape[axis], stride: shape[axis + 1..].iter().product() }).collect()
}

/// The positions that a walk from `first` visits, its last axis fastest.
pub(super) fn positions(first: usize, axes: &[Axis]) -> impl ExactSizeIterator<Item = usize> {
    (0..axes.iter().map(|axis| axis.size).product()).map(move |mut rest: usize| {
        axes.iter().rev().fold(first, |position, axis| {
            let index = rest % axis.size;
            rest /= axis.size;
            position.wrapping_add(index.wrapping_mul(axis.stride))
        })
    })
}

fn copy(x: &Literal, first: usize, axes: &[Axis], output: &mut Filling<'_>) {
    output.extend(positions(first, axes).map(|at| x.bits_at(at)));
}

pub(super) fn broadcast(x: &Literal, output: &mut Filling<'_>) {
    copy(x, 0, &broadcast_axes(x, output.shape), output);
}

/// The axes of a walk over `x` repeated to this shape.
pub(super) fn broadcast_axes(x: &Literal, shape: &[usize]) -> Vec<Axis> {
    let mut axes: Vec<Axis> = shape.iter().map(|&size| Axis { size, stride: 0 }).collect();
    for (axis, own) in axes.iter_mut().rev().zip(dense_axes(x.shape()).into_iter().rev()) {
        if own.size != 1 {
            axis.stride = own.stride;
        }
    }
    axes
}

pub(super) fn window(x: &Literal, axis: usize, step: usize, dilation: usize, output: &mut Filling<'_>) {
    let mut axes = dense_axes(x.shape());
    let part = |size: usize, distance: usize| Axis { size, stride: distance.wrapping_mul(axes[axis].stride) };
    let parts = [part(output.shape[axis], step), part(output.shape[axis + 1], dilation)];
    axes.splice(axis..=axis, parts);
    copy(x, 0, &axes, output);
}

pub(super) fn transpose(x: &Literal, permutation: &[usize], output: &mut Filling<'_>) {
    let own = dense_axes(x.shape());
    copy(x, 0, &permutation.iter().map(|&axis| own[axis]).collect::<Vec<_>>(), output);
}

pub(super) fn slice(x: &Literal, starts_and_steps: &[(i64, i64)], output: &mut Filling<'_>) {
    let (mut first, mut axes) = (0, dense_axes(x.shape()));
    for ((axis, &(start, step)), &size) in axes.iter_mut().zip(starts_and_steps).zip(output.shape) {
        first += start as usize * axis.stride;
        *axis = Axis { size, stride: axis.stride.wrapping_mul(step as usize) };
    }
    copy(x, first, &axes, output);
}

pub(super) fn concat(parts: &[Literal], axis: usize, output: &mut Filling<'_>) {
    for outer in 0..output.shape[..axis].iter().product() {
        for part in parts {
            let run: usize = part.shape()[axis..].iter().product();
            copy(part, outer * run, &[Axis { size: run, stride: 1 }], output);
        }
    }
}

pub(super) fn pad(x: &Literal, fill: &Literal, before: &[usize], output: &mut Filling<'_>) {
    let (own, padded) = (dense_axes(x.shape()), dense_axes(output.shape));
    output.extend((0..output.elements).map(|at| {
        let inside = (0..own.len()).try_fold(0, |position, axis| {
            let index = (at / padded[axis].stride % padded[axis].size).checked_sub(before[axis])?;
            (index < own[axis].size).then(|| position + index * own[axis].stride)
        });
        inside.map_or_else(|| fill.bits_at(0), |position| x.bits_at(position))
    }));
}

pub(super) fn gather(x: &Literal, indices: &Literal, axis: usize, output: &mut Filling<'_>) -> Result<()> {
    let Axis { size, stride: run } = dense_axes(x.shape())[axis];
    for outer in 0..x.shape()[..axis].iter().product() {
        for at in 0..indices.elements() {
            let index = match indices.number_at(at) {
                Number::Integer(index) if (-(size as i128)..size as i128).contains(&index) => {
                    index.rem_euclid(size as i128)
                }
                index => {
                    return Err(invalid!("gather: the index {index} is out of range for axis {axis} of {}", x.ty()));
                }
            };
            copy(x, (outer * size + index as usize) * run, &[Axis { size: run, stride: 1 }], output);
        }
    }
    Ok(())
}
