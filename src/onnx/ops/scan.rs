//! Scan: a loop over the rows of its inputs.

use std::iter::zip;

use fuselift_ir::{Dim, Relation, Result, Slice, Trip, Value};

use super::control::{FirstError, import};
use super::sequence;
use super::support::{move_axis, single, take, with_length};
use crate::onnx::node::{Node, flag};
use crate::onnx::scope::{Item, Subgraph};

pub fn scan<'b>(node: &Node<'_, 'b>) -> Result<Vec<Value<'b>>> {
    let (body, scanned): (_, i64) = (node.subgraph("body")?, node.required("num_scan_inputs")?);
    let inputs = (usize::from(node.opset < 9)..node.input_count()).map(|position| node.input(position));
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    ensure!((1..=inputs.len() as i64).contains(&scanned), "it cannot scan {scanned} of {} inputs", inputs.len());
    let states = inputs.len() - scanned as usize;
    let list = |name: &str, count: usize| -> Result<Vec<i64>> {
        Ok(node.numbers(name, count, i64::MIN)?.map_or(vec![0; count], <[_]>::to_vec))
    };
    let flags = |name: &str, count: usize| -> Result<Vec<bool>> {
        let flags: Result<_> = list(name, count)?.into_iter().map(flag).collect();
        flags.map_err(|error| error.context(format_args!("attribute '{name}'")))
    };
    if node.opset < 9 {
        return scan_batches(node, body, &inputs, states, &flags("directions", scanned as usize)?);
    }
    let mut sequences = Vec::new();
    let (axes, directions) =
        (list("scan_input_axes", scanned as usize)?, flags("scan_input_directions", scanned as usize)?);
    for ((&input, axis), direction) in zip(&inputs[states..], axes).zip(directions) {
        sequences.push(directed(move_axis(input, axis, 0)?, direction));
    }
    let mut results = scan_first_axes(node, body, &inputs[..states], &sequences)?;
    let count = results.len() - states;
    let layouts = zip(list("scan_output_axes", count)?, flags("scan_output_directions", count)?);
    for (result, (axis, direction)) in zip(&mut results[states..], layouts) {
        *result = move_axis(directed(*result, direction), 0, axis)?;
    }
    Ok(results)
}

fn scan_first_axes<'b>(
    node: &Node<'_, 'b>,
    body: Subgraph,
    states: &[Value<'b>],
    sequences: &[Value<'b>],
) -> Result<Vec<Value<'b>>> {
    let (errors, length) = (FirstError::default(), common_length(node, sequences)?);
    let results = node.builder.repeat(length, states, |counter, current| {
        let trip = errors.within(node, || {
            let inputs = current.iter().copied().chain(sequences.iter().map(|all| sequence::row(*all, &counter)));
            let outputs = import(node, body, &Vec::from_iter(inputs.map(Item::Tensor)))?;
            let outputs = outputs.iter().map(Item::tensor).collect::<Result<Vec<_>>>()?;
            let (next, stacked) =
                outputs.split_at_checked(states.len()).ok_or_else(|| invalid!("its body gives too few values"))?;
            Ok(Trip::new(next).stack(stacked.iter().copied()))
        });
        trip.unwrap_or_else(|| Trip::new(current))
    });
    errors.finish(node).map(|()| results)
}

/// In opset 8 every input has a batch axis, and each of its entries may have a length of its own.
fn scan_batches<'b>(
    node: &Node<'_, 'b>,
    body: Subgraph,
    inputs: &[Value<'b>],
    states: usize,
    directions: &[bool],
) -> Result<Vec<Value<'b>>> {
    let (errors, lengths) = (FirstError::default(), node.optional_input(0));
    let results = node.builder.repeat(common_length(node, inputs)?, &[], |batch, _| {
        let results = errors.within(node, || {
            let own: Vec<Value<'b>> = inputs.iter().map(|input| sequence::row(*input, &batch)).collect();
            let longest = common_length(node, &own[states..])?;
            let length =
                lengths.map_or(longest.clone(), |all| single(sequence::row(all, &batch)).read_sizes().remove(0));
            let cut = |(&all, &direction): (&Value<'b>, _)| directed(take(all, 0, 0, &length), direction);
            let mut results =
                scan_first_axes(node, body, &own[..states], &Vec::from_iter(zip(&own[states..], directions).map(cut)))?;
            for result in &mut results[states..] {
                *result = with_length(*result, 0, &longest)?;
            }
            Ok(results)
        });
        Trip::new([]).stack(results.unwrap_or_default())
    });
    errors.finish(node).map(|()| results)
}

fn common_length(node: &Node, values: &[Value]) -> Result<Dim> {
    let length =
        |value: &Value| value.shape().first().cloned().ok_or_else(|| invalid!("{} has no axis to scan", value.ty()));
    let first = length(&values[0])?;
    for other in &values[1..] {
        node.builder.require(length(other)?, Relation::Equal, &first, "the inputs of a scan must be equally long");
    }
    Ok(first)
}

pub fn directed(value: Value<'_>, is_reversed: bool) -> Value<'_> {
    if is_reversed { value.slice([Slice::from(..).step_by(-1)]) } else { value }
}
