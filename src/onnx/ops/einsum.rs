//! Einsum, as contractions of two operands at a time, from the left.

use fuselift_ir::{Dim, Relation, Result, Slice, Value};

use crate::onnx::node::Node;

/// A letter, or an axis of the ellipsis counted from its end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    Ellipsis(std::cmp::Reverse<usize>),
    Letter(char),
}

/// A tensor with a distinct label for each axis.
struct Term<'b> {
    value: Value<'b>,
    labels: Vec<Label>,
}

pub fn einsum<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (inputs, equation) = (node.all_inputs()?, node.required::<&str>("equation")?.replace(' ', ""));
    let (left, right) = equation.split_once("->").map_or((&*equation, None), |(left, right)| (left, Some(right)));
    ensure!(left.split(',').count() == inputs.len(), "'{equation}' does not have {} operands", inputs.len());
    let mut operands = Vec::new();
    for (subscripts, input) in left.split(',').zip(&inputs) {
        let letters = subscripts.chars().filter(char::is_ascii_alphabetic).count();
        let labels = labels(subscripts, input.rank().saturating_sub(letters))?;
        ensure!(labels.len() == input.rank(), "'{subscripts}' does not fit {}", input.ty());
        operands.push(labels);
    }
    let output = output_labels(&operands.concat(), right)?;

    // A label is summed over in the last operand that has it, unless the output has it.
    let last_use: std::collections::BTreeMap<Label, usize> = (0..)
        .zip(&operands)
        .flat_map(|(position, labels)| labels.iter().map(move |&label| (label, position)))
        .collect();
    let is_needed_after = |position: usize, label: &Label| output.contains(label) || last_use[label] > position;
    let mut result = Term::new(inputs[0], &operands[0])?.summed(|label| is_needed_after(0, label));
    for position in 1..inputs.len() {
        let is_needed = |label: &Label| is_needed_after(position, label);
        let next = Term::new(inputs[position], &operands[position])?;
        let next = next.summed(|label| is_needed(label) || result.labels.contains(label));
        result = result.contracted(&next, is_needed);
    }
    Ok(result.arranged(&output))
}

fn labels(subscripts: &str, ellipsis_axes: usize) -> Result<Vec<Label>> {
    let (front, back) = subscripts.split_once("...").map_or((subscripts, None), |(front, back)| (front, Some(back)));
    let letters = |text: &str| -> Result<Vec<Label>> {
        ensure!(text.chars().all(|letter| letter.is_ascii_alphabetic()), "'{subscripts}' are not valid subscripts");
        Ok(text.chars().map(Label::Letter).collect())
    };
    let ellipsis =
        (0..ellipsis_axes).rev().filter(|_| back.is_some()).map(|axis| Label::Ellipsis(std::cmp::Reverse(axis)));
    Ok([letters(front)?, ellipsis.collect(), letters(back.unwrap_or(""))?].concat())
}

/// Without subscripts of its own, the output has the ellipsis and then the letters that occur once, in order.
fn output_labels(all: &[Label], subscripts: Option<&str>) -> Result<Vec<Label>> {
    let mut sorted = all.to_vec();
    sorted.sort();
    let runs = || sorted.chunk_by(|a, b| a == b);
    let is_ellipsis = |run: &[Label]| matches!(run[0], Label::Ellipsis(_));
    let Some(subscripts) = subscripts else {
        return Ok(runs().filter(|run| is_ellipsis(run) || run.len() == 1).map(|run| run[0]).collect());
    };
    let output = labels(subscripts, runs().filter(|run| is_ellipsis(run)).count())?;
    let is_valid = |(position, label): (usize, &Label)| all.contains(label) && !output[..position].contains(label);
    ensure!(output.iter().enumerate().all(is_valid), "the output '{subscripts}' repeats a letter, or has a new one");
    Ok(output)
}

impl<'b> Term<'b> {
    /// Takes the diagonal of any two axes with one label.
    fn new(mut value: Value<'b>, labels: &[Label]) -> Result<Term<'b>> {
        let mut labels = labels.to_vec();
        let repeat = |labels: &[Label]| {
            (0..labels.len())
                .find_map(|second| Some((labels[..second].iter().position(|own| *own == labels[second])?, second)))
        };
        while let Some((first, second)) = repeat(&labels) {
            let (builder, shape, label) = (value.builder(), value.shape(), labels[first]);
            builder.require(&shape[first], Relation::Equal, &shape[second], "axes with one letter must have one size");
            let others: Vec<usize> = (0..labels.len()).filter(|axis| ![first, second].contains(axis)).collect();
            let order: Vec<i64> = others.iter().chain([&first, &second]).map(|&axis| axis as i64).collect();
            let ending_in = |size: Dim| others.iter().map(|&axis| shape[axis].clone()).chain([size]);
            let squares = value.transpose(&order).reshape(ending_in(&shape[first] * &shape[first]));
            value = squares
                .slice_axis(-1, Slice::from(..).step_by(&shape[first] + 1))
                .reshape(ending_in(shape[first].clone()));
            labels = others.iter().map(|&axis| labels[axis]).chain([label]).collect();
            builder.take_error()?;
        }
        Ok(Term { value, labels })
    }

    fn summed(self, is_kept: impl Fn(&Label) -> bool) -> Term<'b> {
        let (axes, labels) = split(&self.labels, is_kept);
        Term { value: self.value.sum(&axes, false), labels }
    }

    /// The axes are ordered as in a matrix product: batch, rows, depth, columns.
    fn contracted(&self, other: &Term<'b>, is_kept: impl Fn(&Label) -> bool) -> Term<'b> {
        let mut order = self.labels.clone();
        order.sort_by_key(|label| (!is_kept(label), !other.labels.contains(label)));
        order.extend(other.labels.iter().filter(|label| !self.labels.contains(label)));
        let (axes, labels) = split(&order, is_kept);
        Term { value: self.arranged(&order).contract(other.arranged(&order), &axes, false), labels }
    }

    /// With an axis for each of these labels, of size 1 for those that it lacks.
    fn arranged(&self, order: &[Label]) -> Value<'b> {
        let own = order.iter().filter_map(|label| self.labels.iter().position(|own| own == label));
        let permutation: Vec<i64> = own.map(|axis| axis as i64).collect();
        self.value.transpose(&permutation).expand_dims(&split(order, |label| self.labels.contains(label)).0)
    }
}

/// The axes of the labels that are not kept, and the labels that are.
fn split(labels: &[Label], is_kept: impl Fn(&Label) -> bool) -> (Vec<i64>, Vec<Label>) {
    let dropped = (0..).zip(labels).filter(|(_, label)| !is_kept(label)).map(|(axis, _)| axis);
    (dropped.collect(), labels.iter().copied().filter(&is_kept).collect())
}
