//! Sequences and optionals, which exist only at import.
//!
//! A sequence is a list of tensors if its length is known, and else one tensor whose rows are its
//! elements. An optional is its element, or is absent.

use fuselift_ir::{DType, Dim, Relation, Result, Value};

use super::control;
use super::support::{move_axis, take, zero};
use crate::onnx::node::Node;
use crate::onnx::scope::Item;

/// A split into more parts than this gives rows, or is refused.
const MOST_PARTS: i64 = 4096;

/// An item without its tensors.
#[derive(Clone, Copy, PartialEq)]
pub enum Outline {
    Tensor,
    Sequence(usize),
    Rows,
    Absent,
}

pub fn flatten<'b>(items: &[Item<'b>]) -> Result<(Vec<Outline>, Vec<Value<'b>>)> {
    let (mut outlines, mut values) = (Vec::new(), Vec::new());
    for item in items {
        let (outline, own) = match item {
            Item::Sequence(elements) => (Outline::Sequence(elements.len()), elements.to_vec()),
            Item::Rows(rows) => (Outline::Rows, vec![*rows]),
            Item::Absent => (Outline::Absent, Vec::new()),
            other => (Outline::Tensor, vec![other.tensor()?]),
        };
        outlines.push(outline);
        values.extend(own);
    }
    Ok((outlines, values))
}

pub fn unflatten<'b>(outlines: &[Outline], values: Vec<Value<'b>>) -> Vec<Item<'b>> {
    let mut values = values.into_iter();
    let item = |outline: &Outline| match *outline {
        Outline::Tensor => values.next().map(Item::Tensor),
        Outline::Sequence(length) => Some(Item::Sequence(values.by_ref().take(length).collect())),
        Outline::Rows => values.next().map(Item::Rows),
        Outline::Absent => Some(Item::Absent),
    };
    outlines.iter().filter_map(item).collect()
}

/// A sequence after a loop, each of whose trips has appended one row of each stack.
pub fn extended<'b>(first: &Item<'b>, stacks: &[Value<'b>]) -> Result<Item<'b>> {
    let Some(builder) = stacks.first().map(|stack| stack.builder()) else { return Ok(first.clone()) };
    let turns = builder.concat(&Vec::from_iter(stacks.iter().map(|stack| stack.expand_dims(&[1]))), 1);
    let shape = turns.shape();
    builder.take_error()?;
    let added = turns.reshape([&shape[0] * &shape[1]].iter().chain(&shape[2..]));
    Ok(Item::Rows(match first {
        Item::Sequence(elements) if elements.is_empty() => added,
        _ => builder.concat(&[as_rows(first)?, added], 0),
    }))
}

pub fn construct<'b>(node: &Node<'_, 'b>) -> Result<Vec<Item<'b>>> {
    Ok(vec![Item::Sequence(node.all_inputs()?.into())])
}

pub fn empty<'b>(node: &Node<'_, 'b>) -> Result<Vec<Item<'b>>> {
    node.ignore("dtype");
    Ok(vec![Item::Sequence([].into())])
}

pub fn length<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    Ok(node.builder.size(match node.item(0)? {
        Item::Rows(rows) => rows.shape()[0].clone(),
        other => listed(&other)?.len().into(),
    }))
}

pub fn at<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (sequence, position) = (node.item(0)?, node.input(1)?.reshape([0; 0]));
    if let Item::Sequence(elements) = &sequence {
        let are_alike = elements.iter().all(|element| element.ty() == elements[0].ty());
        if !are_alike || node.size(position)?.as_constant().is_some() {
            return Ok(elements[place(node, position, elements.len(), 0)?]);
        }
    }
    Ok(as_rows(&sequence)?.gather(position, 0))
}

pub fn insert<'b>(node: &Node<'_, 'b>) -> Result<Vec<Item<'b>>> {
    let (element, position) = (node.input(1)?, node.optional_input(2));
    Ok(vec![match (node.item(0)?, position) {
        (Item::Growing(own, added), None) => Item::Growing(own, added.iter().copied().chain([element]).collect()),
        (Item::Rows(rows), None) => Item::Rows(node.builder.concat(&[rows, element.expand_dims(&[0])], 0)),
        (other, _) => {
            let mut elements = listed(&other)?.to_vec();
            let at = position.map_or(Ok(elements.len()), |position| place(node, position, elements.len(), 1))?;
            elements.insert(at, element);
            Item::Sequence(elements.into())
        }
    }])
}

pub fn erase<'b>(node: &Node<'_, 'b>) -> Result<Vec<Item<'b>>> {
    let mut elements = listed(&node.item(0)?)?.to_vec();
    let position = node.optional_input(1).unwrap_or_else(|| node.builder.scalar(DType::I64, -1));
    elements.remove(place(node, position, elements.len(), 0)?);
    Ok(vec![Item::Sequence(elements.into())])
}

pub fn concat<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (axis, is_new) = (node.required("axis")?, node.attribute_or("new_axis", false)?);
    let sequence = node.item(0)?;
    let Item::Rows(rows) = sequence else {
        let part = |element: &Value<'b>| if is_new { element.expand_dims(&[axis]) } else { *element };
        return Ok(node.builder.concat(&Vec::from_iter(listed(&sequence)?.iter().map(part)), axis));
    };
    let rank = rows.rank() as i64 - i64::from(!is_new);
    ensure!((-rank..rank).contains(&axis), "axis {axis} is out of range for {rank} axes");
    let axis = axis.rem_euclid(rank) as usize;
    let moved = move_axis(rows, 0, axis as i64)?;
    let mut shape = moved.shape();
    if !is_new {
        shape[axis] = shape.remove(axis) * &shape[axis];
    }
    Ok(moved.reshape(shape))
}

pub fn split<'b>(node: &Node<'_, 'b>) -> Result<Vec<Item<'b>>> {
    let (x, keeps_axis) = (node.input(0)?, node.attribute_or("keepdims", true)?);
    let (axis, given) = (node.axis(0, x)?, node.optional_input(1));
    let length = x.shape()[axis].clone();
    let sizes = match given {
        Some(list) if list.rank() > 0 => node.sizes(list)?,
        None if length.as_constant().is_none_or(|count| count > MOST_PARTS) => {
            let rows = move_axis(x, axis as i64, 0)?;
            return Ok(vec![Item::Rows(if keeps_axis { rows.expand_dims(&[axis as i64 + 1]) } else { rows })]);
        }
        _ => {
            let each = given.map_or(Ok(Dim::ONE), |size| node.size(size))?;
            node.builder.require(1, Relation::AtMost, &each, "the size of the parts must be positive");
            let count = node.context.sizes.fix(&length.ceil_div(&each), "the number of parts")?;
            if count > MOST_PARTS {
                return Err(unsupported!("it makes {count} parts, and the limit is {MOST_PARTS}"));
            }
            (0..count).map(|part| each.minimum(&(&length - &each * part))).collect()
        }
    };
    let (mut start, mut parts) = (Dim::ZERO, Vec::new());
    for size in sizes {
        let part = take(x, axis, &start, &size);
        parts.push(if given.is_none() && !keeps_axis { part.squeeze(&[axis as i64]) } else { part });
        start = start + size;
    }
    node.builder.require(start, Relation::Equal, length, "the sizes of the parts must add up to that of the axis");
    Ok(vec![Item::Sequence(parts.into())])
}

pub fn map<'b>(node: &Node<'_, 'b>) -> Result<Vec<Item<'b>>> {
    let (body, count) = (node.subgraph("body")?, listed(&node.item(0)?)?.len());
    let inputs = (0..node.input_count()).map(|position| node.item(position)).collect::<Result<Vec<_>>>()?;
    let mut outputs = vec![Vec::new(); body.proto.output.len()];
    for position in 0..count {
        let element = |input: &Item<'b>| match input {
            Item::Sequence(elements) if elements.len() == count => Ok(Item::Tensor(elements[position])),
            Item::Sequence(_) => Err(invalid!("its sequences differ in length")),
            other => other.tensor().map(Item::Tensor),
        };
        let results = control::import(node, body, &inputs.iter().map(element).collect::<Result<Vec<_>>>()?)?;
        for (output, result) in outputs.iter_mut().zip(results) {
            output.push(result.tensor()?);
        }
    }
    Ok(outputs.into_iter().map(|elements| Item::Sequence(elements.into())).collect())
}

pub fn optional<'b>(node: &Node<'_, 'b>) -> Result<Vec<Item<'b>>> {
    node.ignore("type");
    Ok(vec![node.optional_item(0).unwrap_or(Item::Absent)])
}

pub fn has_element<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    Ok(node.builder.scalar(DType::Bool, !matches!(node.optional_item(0), None | Some(Item::Absent))))
}

pub fn element<'b>(node: &Node<'_, 'b>) -> Result<Vec<Item<'b>>> {
    let item = node.item(0)?;
    ensure!(!matches!(item, Item::Absent), "the optional is empty");
    Ok(vec![item])
}

/// The row at a position that is not negative, such as a loop's counter.
pub fn row<'b>(rows: Value<'b>, position: &Dim) -> Value<'b> {
    if rows.shape().first().is_some_and(|count| *count == 0) {
        // A loop over no rows never runs, but its body still needs the type of one.
        return zero(rows).broadcast_to(&rows.shape()[1..]);
    }
    take(rows, 0, position, 1).reshape(rows.shape().iter().skip(1))
}

fn listed<'i, 'b>(item: &'i Item<'b>) -> Result<&'i [Value<'b>]> {
    match item {
        Item::Sequence(elements) => Ok(elements),
        Item::Rows(_) => Err(unsupported!("it needs a sequence whose length is known at import")),
        Item::Growing(..) => Err(unsupported!("a sequence that a loop carries may only be appended to")),
        _ => Err(invalid!("it needs a sequence")),
    }
}

fn as_rows<'b>(item: &Item<'b>) -> Result<Value<'b>> {
    if let Item::Rows(rows) = item {
        return Ok(*rows);
    }
    let rows: Vec<Value<'b>> = listed(item)?.iter().map(|element| element.expand_dims(&[0])).collect();
    Ok(rows.first().ok_or_else(|| invalid!("the sequence is empty"))?.builder().concat(&rows, 0))
}

/// A position among `length` elements, or up to `beyond` places after them.
fn place<'b>(node: &Node<'_, 'b>, position: Value<'b>, length: usize, beyond: i64) -> Result<usize> {
    let (given, length) = (node.context.sizes.fix(&node.size(position)?, "a position in a sequence")?, length as i64);
    ensure!((-length..length + beyond).contains(&given), "position {given} is out of range for {length} elements");
    Ok(if given < 0 { given + length } else { given } as usize)
}
