//! Ops that choose elements by their values. Most have results whose sizes depend on the data.

use fuselift_ir::{BinaryOp, DType, Dim, Relation, Result, Trip, Value};

use super::sequence::row;
use super::support::move_axis;
use crate::onnx::node::{Node, resolve_axis};

pub fn top_k<'b>(node: &Node<'_, 'b>) -> Result<Vec<Value<'b>>> {
    let count = if node.opset < 10 { node.required::<i64>("k")?.into() } else { node.size(node.input(1)?)? };
    // The sorted order is one of those that an unsorted result may have.
    node.ignore("sorted");
    let (values, positions) =
        node.input(0)?.top_k(count, node.attribute_or("axis", -1)?, node.attribute_or("largest", true)?);
    Ok(vec![values, positions])
}

pub fn nonzero<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let x = node.input(0)?;
    let positions = x.flat_nonzero().expand_dims(&[0]);
    Ok(match x.rank() {
        0 => positions.slice_axis(0, 0..0),
        _ => node.builder.concat(&indices_of(positions, &x.shape()), 0),
    })
}

pub fn compress<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (x, positions) = (node.input(0)?, node.input(1)?.flat_nonzero());
    Ok(match node.attribute("axis")? {
        Some(axis) => x.gather(positions, axis),
        None => x.reshape([x.ty().elements()]).gather(positions, 0),
    })
}

/// Sorting brings equal slices together, with the first occurrence of each in front.
pub fn unique<'b>(node: &Node<'_, 'b>) -> Result<Vec<Value<'b>>> {
    let (builder, x) = (node.builder, node.input(0)?);
    let (x, axis) = match node.attribute("axis")? {
        Some(axis) => (x, resolve_axis(axis, x)?),
        None => (x.reshape([x.ty().elements()]), 0),
    };
    let slices = move_axis(x, axis as i64, 0)?;
    let shape = slices.shape();
    let (count, width): (_, Dim) = (shape[0].clone(), shape[1..].iter().product());
    let (slices, positions) = (slices.reshape([&count, &width]), builder.iota(&count));
    let order = match width == 1 {
        true => slices.reshape([&count]).argsort(0, false),
        // Stable sorts, from the last column to the first, give the order of a dictionary.
        false => builder.repeat(&width, &[positions], |trip, order| {
            let keys = row(slices.transpose(&[1, 0]), &(&width - 1 - trip)).gather(order[0], 0);
            Trip::new([order[0].gather(keys.argsort(0, false), 0)])
        })[0],
    };
    let sorted = slices.gather(order, 0);
    let before = sorted.gather((positions - 1).binary(BinaryOp::Max, 0), 0);
    let differs = sorted.ne(before) & (sorted.eq(sorted) | before.eq(before));
    let is_first = positions.eq(0) | differs.any(&[1], false);
    let (mut firsts, groups) = (order.gather(is_first.flat_nonzero(), 0), is_first.cast(DType::I64).cumsum(0) - 1);
    let filled = |number: i64, like: Value<'b>| builder.scalar(DType::I64, number).broadcast_to(like.shape());
    let mut counts = filled(0, firsts).scatter(groups, filled(1, groups), 0, Some(BinaryOp::Add));
    let mut inverse = filled(0, groups).scatter(order, groups, 0, None);
    if !node.attribute_or("sorted", true)? {
        let by_appearance = firsts.argsort(0, false);
        let ranks = filled(0, firsts).scatter(by_appearance, builder.iota(firsts.ty().elements()), 0, None);
        (firsts, counts, inverse) =
            (firsts.gather(by_appearance, 0), counts.gather(by_appearance, 0), ranks.gather(inverse, 0));
    }
    Ok(vec![x.gather(firsts, axis as i64), firsts, inverse, counts])
}

/// Each trip takes the best box that is left in every batch and class, and drops those that overlap it.
pub fn suppress_non_maxima<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (builder, boxes, scores) = (node.builder, node.input(0)?, node.input(1)?);
    let [batches, classes, count] = &scores.shape()[..] else { return Err(invalid!("the scores must have 3 axes")) };
    ensure!(boxes.rank() == 3, "the boxes must have 3 axes");
    for (size, wanted) in boxes.shape().iter().zip([batches, count, &Dim::from(4)]) {
        builder.require(
            size,
            Relation::Equal,
            wanted,
            &format!("the boxes {} do not fit the scores {}", boxes.ty(), scores.ty()),
        );
    }
    let most = node.optional_input(2).map_or(Ok(Dim::ZERO), |most| node.size(most))?;
    let [overlap, least] = [3, 4].map(|position| node.optional_input(position).map(|given| given.reshape([0; 0])));
    let overlap = overlap.unwrap_or_else(|| builder.scalar(boxes.dtype(), 0));
    let [a, b, c, d] = [0, 1, 2, 3].map(|at| boxes.slice_axis(2, at..at + 1).reshape([batches, count]));
    let (min, max) = (|x: Value<'b>, y| x.binary(BinaryOp::Min, y), |x: Value<'b>, y| x.binary(BinaryOp::Max, y));
    let edges = match node.attribute_or("center_point_box", false)? {
        true => [a - c / 2, b - d / 2, a + c / 2, b + d / 2],
        false => [min(a, c), min(b, d), max(a, c), max(b, d)],
    };
    // A threshold usually leaves few boxes, and the loop sees only as many as the fullest class has.
    let is_candidate = least.map_or(scores.eq(scores), |least| scores.gt(least));
    let fullest = is_candidate.cast(DType::I64).sum(&[2], false).reduce_max(&[0, 1], false);
    let kept = fullest.binary(BinaryOp::Max, 0).read_sizes().remove(0);
    let (_, order) = is_candidate.select(scores, f64::NEG_INFINITY).top_k(&kept, 2, true);
    let in_order = |edge: Value<'b>| edge.take_along_axis(order.reshape([batches, &(classes * &kept)]), 1);
    let all = edges.map(|edge| in_order(edge).reshape(order.shape()));
    let results = builder.repeat(most.minimum(&kept), &[is_candidate.take_along_axis(order, 2)], |_, current| {
        let (left, best) = (current[0], current[0].argmax(&[2], true));
        let own = all.map(|edge| edge.take_along_axis(best, 2));
        let area = |edges: [Value<'b>; 4]| (edges[2] - edges[0]) * (edges[3] - edges[1]);
        let shared = |axis: usize| (min(all[axis + 2], own[axis + 2]) - max(all[axis], own[axis])).relu();
        let common = shared(0) * shared(1);
        let is_covered = common.gt(0) & (common / (area(all) + area(own) - common)).gt(overlap);
        let next = left & !is_covered & builder.iota(&kept).ne(best);
        let any_left = next.any(&[0, 1, 2], false).read_sizes().remove(0);
        let taken = left.any(&[2], true).select(order.take_along_axis(best, 2), -1);
        Trip::new([next]).stack([taken.squeeze(&[2])]).proceed_if(any_left)
    });
    builder.take_error()?;
    let chosen = results[1].transpose(&[1, 2, 0]);
    let found = chosen.ge(0).flat_nonzero().expand_dims(&[1]);
    let places = indices_of(found, &[batches.clone(), classes.clone(), results[1].shape()[0].clone()]);
    Ok(builder.concat(&[places[0], places[1], chosen.reshape([chosen.ty().elements()]).gather(found, 0)], 1))
}

/// For each axis of the shape, the index along it of each row-major position.
fn indices_of<'b>(mut positions: Value<'b>, shape: &[Dim]) -> Vec<Value<'b>> {
    let mut indices = Vec::new();
    for size in shape[1..].iter().rev().map(|size| positions.builder().size(size)).collect::<Vec<_>>() {
        let outer = positions / size;
        indices.push(positions - outer * size);
        positions = outer;
    }
    indices.push(positions);
    indices.reverse();
    indices
}
