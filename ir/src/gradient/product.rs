//! The gradients of contractions and of windows, from which those of convolutions follow.

use super::Step;
use crate::{Dim, Value, WindowAxis};

/// The cotangent times the other operand, summed over the axes that this one lacks.
pub(super) fn contraction<'b>(step: &Step<'b>, position: usize) -> Value<'b> {
    let (own, other) = (step.operands[position].shape(), step.operands[1 - position]);
    let is_lacking = |&axis: &usize| own[axis] == 1 && other.shape()[axis] != 1;
    let lacking: Vec<usize> = (0..own.len()).filter(is_lacking).collect();
    let [first, second] = if position == 0 { [step.cotangent, other] } else { [other, step.cotangent] };
    first.contract(second, &super::signed(&lacking), true).broadcast_to(own)
}

/// For each element of an axis of this length, the sum over the windows that hold it.
///
/// Each tap gets a row with its elements one step apart, after enough zeros for any shift. Read as
/// rows that are one dilation shorter, the taps are shifted to their places.
pub(super) fn window<'b>(cotangent: Value<'b>, window: &WindowAxis, length: &Dim) -> Value<'b> {
    let WindowAxis { axis, size, step, dilation, .. } = window;
    let mut swapped = cotangent.axes();
    swapped.swap(*axis, axis + 1);
    let reach = (size - 1) * dilation;
    let row = &reach + length + dilation;
    let rows = cotangent.transpose(&swapped).spread(axis + 1, step).cut_or_extended(axis + 1, &-&reach, row.clone());
    if rows.has_failed() {
        return rows;
    }
    let mut flat = rows.shape();
    flat[*axis] = flat.remove(*axis) * &row;
    let from_the_first = rows.reshape(flat).cut_or_extended(*axis, &reach, size * &row - &reach);
    let shifted = WindowAxis { count: length.clone(), step: Dim::ONE, dilation: row - dilation, ..window.clone() };
    let taps = cotangent.builder().apply(crate::Op::Window(Box::new(shifted)), &[from_the_first]);
    taps.sum(&[*axis as i64 + 1], false)
}
