//! If and Loop.

use std::cell::RefCell;
use std::iter::zip;

use fuselift_ir::{DType, Dim, Error, ErrorKind, Result, Trip, Value};

use super::sequence::{self, Outline};
use crate::onnx::node::Node;
use crate::onnx::scope::{Item, Subgraph};

/// A loop that carries a sequence is unrolled if it makes no more trips than this, and that is known.
const MOST_UNROLLED: i64 = 64;

/// Keeps the first error of the closures that the builder calls, which cannot return one.
#[derive(Default)]
pub struct FirstError(RefCell<Option<Error>>);

impl FirstError {
    /// Builds an arm or a body. The sizes that it finds out are forgotten with it.
    pub fn within<T>(&self, node: &Node, build: impl FnOnce() -> Result<T>) -> Option<T> {
        let built = node.context.sizes.scoped(build);
        node.builder.take_error().and(built).map_err(|error| _ = self.0.borrow_mut().get_or_insert(error)).ok()
    }

    pub fn finish(self, node: &Node) -> Result<()> {
        let consequence = node.builder.take_error();
        self.0.into_inner().map_or(consequence, Err)
    }
}

pub fn import<'b>(node: &Node<'_, 'b>, subgraph: Subgraph, inputs: &[Item<'b>]) -> Result<Vec<Item<'b>>> {
    let outputs = subgraph.import(node.context, inputs, &|name| node.scope.optional_item(name));
    node.resume();
    outputs
}

pub fn branch<'b>(node: &Node<'_, 'b>) -> Result<Vec<Item<'b>>> {
    let arms = [node.subgraph("then_branch")?, node.subgraph("else_branch")?];
    let condition = truth(node, node.input(0)?)?;
    if let Some(known) = condition.as_constant() {
        return import(node, arms[usize::from(known == 0)], &[]);
    }
    let (errors, outlines) = (FirstError::default(), RefCell::new([None, None]));
    let arm = |position: usize| {
        let flattened = errors.within(node, || sequence::flatten(&import(node, arms[position], &[])?));
        let (outline, values) = flattened.unzip();
        outlines.borrow_mut()[position] = outline;
        values.unwrap_or_default()
    };
    let values = node.builder.branch(&condition, || arm(0), || arm(1));
    let outlines: [Option<Vec<Outline>>; 2] = outlines.into_inner();
    let error = match (errors.finish(node), &outlines) {
        (Ok(()), [Some(first), Some(second)]) if first == second => return Ok(sequence::unflatten(first, values)),
        (Ok(()), _) => unsupported!("its branches give sequences of different lengths, or different kinds of value"),
        (Err(error), _) => error,
    };
    // Arms often differ in rank, or are valid only when they are taken. Then the inputs must decide now.
    match node.expected(&condition).map(|known| usize::from(known == 0)) {
        Some(taken) if outlines[taken].is_some() => {
            node.context.sizes.fix(&condition, "the condition of an If")?;
            import(node, arms[taken], &[])
        }
        None if outlines.iter().any(Option::is_some) && node.context.sizes.inputs_decide(&condition) => {
            Err(needs_inputs!("its condition must be known at import, since {error}"))
        }
        _ if outlines.iter().all(Option::is_some) => Err(Error::new(ErrorKind::Unsupported, error.message())),
        _ => Err(error),
    }
}

pub fn repeat<'b>(node: &Node<'_, 'b>) -> Result<Vec<Item<'b>>> {
    let (body, condition) = (node.subgraph("body")?, node.optional_input(1));
    let most = node.optional_input(0).map(|most| node.size(most)).transpose()?.unwrap_or(i64::MAX.into());
    let trips = condition.map(|condition| truth(node, condition)).transpose()?.unwrap_or(Dim::ONE) * most;
    let initial = (2..node.input_count()).map(|position| node.item(position)).collect::<Result<Vec<_>>>()?;
    let one_trip = |counter: Dim, carried: Vec<Item<'b>>| {
        let given = [node.builder.size(counter), node.builder.scalar(DType::Bool, true)];
        let given = given.into_iter().enumerate().map(|(at, value)| Item::Tensor(in_declared_rank(value, body, at)));
        let mut outputs = import(node, body, &Vec::from_iter(given.chain(carried)))?;
        ensure!(outputs.len() > initial.len(), "its body must give a condition and {} values", initial.len());
        let stacked = outputs.split_off(1 + initial.len()).iter().map(Item::tensor).collect::<Result<Vec<_>>>()?;
        let proceed = outputs.remove(0).tensor()?;
        Ok((if condition.is_some() { truth(node, proceed)? } else { Dim::ONE }, outputs, stacked))
    };
    let is_tensor = |item: &Item| matches!(item, Item::Tensor(_));
    if let Some(count @ 1..=MOST_UNROLLED) = trips.as_constant().filter(|_| !initial.iter().all(is_tensor))
        && let Some(results) = unrolled(node, count, &initial, &one_trip)?
    {
        return Ok(results);
    }

    if initial.iter().any(|item| matches!(item, Item::Absent | Item::Narrow(..))) {
        return Err(unsupported!("it cannot carry an empty optional, or integers of fewer than 8 bits"));
    }

    // A sequence can only grow at its end, and what each trip adds to it is stacked.
    let identity = |item: &Item| std::ptr::from_ref(item).addr();
    let tensors = initial.iter().filter(|item| is_tensor(item)).map(Item::tensor).collect::<Result<Vec<_>>>()?;
    let (errors, mut added) = (FirstError::default(), Vec::new());
    let results = node.builder.repeat(trips, &tensors, |counter, current| {
        let trip = errors.within(node, || {
            let mut tensors = current.iter().copied().map(Item::Tensor);
            let item = |item| {
                is_tensor(item).then(|| tensors.next()).flatten().unwrap_or(Item::Growing(identity(item), [].into()))
            };
            let (proceed, next, mut stacked) = one_trip(counter, initial.iter().map(item).collect())?;
            let mut carried = Vec::new();
            added.clear();
            for (first, next) in zip(&initial, next) {
                match next {
                    _ if is_tensor(first) => carried.push(next.tensor()?),
                    Item::Growing(own, new) if own == identity(first) => {
                        added.push(new.len());
                        stacked.extend(&*new);
                    }
                    _ => return Err(unsupported!("a sequence that it carries may only be appended to")),
                }
            }
            Ok(Trip::new(carried).stack(stacked).proceed_if(proceed))
        });
        trip.unwrap_or_else(|| Trip::new(current))
    });
    errors.finish(node)?;
    let (carried, stacked) = results.split_at(tensors.len());
    let (scanned, mut appended) = stacked.split_at(stacked.len() - added.iter().sum::<usize>());
    let (mut carried, mut added, mut items) = (carried.iter(), added.into_iter(), Vec::new());
    for first in &initial {
        match is_tensor(first) {
            true => items.extend(carried.next().copied().map(Item::Tensor)),
            false => {
                let stacks = appended.split_off(..added.next().unwrap_or(0)).unwrap_or_default();
                items.push(sequence::extended(first, stacks)?);
            }
        }
    }
    Ok(items.into_iter().chain(scanned.iter().copied().map(Item::Tensor)).collect())
}

type OneTrip<'f, 'b> = &'f dyn Fn(Dim, Vec<Item<'b>>) -> Result<(Dim, Vec<Item<'b>>, Vec<Value<'b>>)>;

/// `None` if data decides when it ends.
fn unrolled<'b>(
    node: &Node<'_, 'b>,
    count: i64,
    initial: &[Item<'b>],
    one_trip: OneTrip<'_, 'b>,
) -> Result<Option<Vec<Item<'b>>>> {
    let (mut items, mut rows) = (initial.to_vec(), Vec::new());
    for counter in 0..count {
        let (proceed, next, stacked) = one_trip(counter.into(), items)?;
        rows.resize(stacked.len(), Vec::new());
        zip(&mut rows, stacked).for_each(|(rows, row)| rows.push(row.expand_dims(&[0])));
        items = next;
        match proceed.as_constant() {
            Some(0) => break,
            None if counter + 1 < count => return Ok(None),
            _ => {}
        }
    }
    items.extend(rows.iter().map(|rows| Item::Tensor(node.builder.concat(rows, 0))));
    Ok(Some(items))
}

/// 1 if the only element of a bool tensor is true, and else 0.
fn truth<'b>(node: &Node<'_, 'b>, condition: Value<'b>) -> Result<Dim> {
    ensure!(condition.dtype() == DType::Bool, "a condition must be bool, not {}", condition.ty());
    node.size(if condition.ty().static_shape().is_some() { condition } else { condition.reshape([1]) })
}

/// Bodies declare their counter and their condition with no axis, or with one.
fn in_declared_rank<'b>(value: Value<'b>, body: Subgraph, position: usize) -> Value<'b> {
    let declared =
        body.proto.input.get(position).and_then(|input| input.r#type.as_ref()?.tensor_type.as_ref()?.shape.as_ref());
    value.reshape(vec![1; declared.map_or(0, |shape| shape.dim.len())])
}
