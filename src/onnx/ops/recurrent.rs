//! RNN, GRU and LSTM: a loop over time, with the products of all inputs taken before it as one.

use fuselift_ir::{DType, Dim, Relation, Result, Trip, Value};

use super::sequence::row;
use super::support::{dims, take};
use super::{scan, working_dtype};
use crate::onnx::node::Node;

#[derive(Clone, Copy, PartialEq)]
pub enum Cell {
    Plain,
    Gru,
    Lstm,
}

/// With its alpha and its beta.
#[derive(Clone, Copy)]
struct Activation(for<'b> fn(Value<'b>, f32, f32) -> Value<'b>, f32, f32);

/// One direction of a layer.
struct Direction<'a, 'b> {
    cell: Cell,
    hidden: Dim,
    /// Of the shape `[gates * hidden, hidden]`.
    recurrence: Value<'b>,
    /// What a GRU adds to the product of its last gate.
    late_bias: Option<Value<'b>>,
    peepholes: Option<Value<'b>>,
    activations: &'a [Activation],
    clip: Option<f32>,
    /// `linear_before_reset` for a GRU, and `input_forget` for an LSTM.
    is_variant: bool,
}

pub fn layer<'b>(node: &Node<'_, 'b>, cell: Cell) -> Result<Vec<Value<'b>>> {
    layer_with_weights(node, cell, [node.input(1)?, node.input(2)?])
}

/// `matrices` take the places of the inputs W and R.
pub fn layer_with_weights<'b>(node: &Node<'_, 'b>, cell: Cell, matrices: [Value<'b>; 2]) -> Result<Vec<Value<'b>>> {
    let (builder, dtype) = (node.builder, node.input(0)?.dtype());
    let wide = |value: Value<'b>| value.cast(working_dtype(dtype));
    let (x, [weights, recurrence]) = (wide(node.input(0)?), matrices.map(wide));
    ensure!([x, weights, recurrence].iter().all(|value| value.rank() == 3), "X, W and R must have 3 axes");
    let is_batch_first = node.opset >= 14 && node.attribute_or("layout", false)?;
    let time_first = |value: Value<'b>| if is_batch_first { value.transpose(&[1, 0, 2]) } else { value };
    let reversals = node.choice::<&[bool]>(
        "direction",
        &[("forward", &[false]), ("reverse", &[true]), ("bidirectional", &[false, true])],
    )?;
    let (gates, defaults, is_variant): (i64, &[&str], _) = match cell {
        Cell::Plain => (1, &["Tanh"], false),
        Cell::Gru => (3, &["Sigmoid", "Tanh"], node.attribute_or("linear_before_reset", false)?),
        Cell::Lstm => (4, &["Sigmoid", "Tanh", "Tanh"], node.attribute_or("input_forget", false)?),
    };
    let (activations, clip) = (activations(node, defaults, reversals.len())?, node.attribute("clip")?);
    let x = time_first(x);
    let ([steps, batch, width], count) = (dims(x)?, Dim::from(reversals.len()));
    let hidden = node.attribute::<i64>("hidden_size")?.map_or(recurrence.shape()[2].clone(), Dim::from);
    let shaped = |name: &str, value: Value<'b>, shape: &[&Dim]| {
        let reason = format!("{name} is {}, but must have the shape {shape:?}", value.ty());
        builder.require(value.rank(), Relation::Equal, shape.len(), &reason);
        value
            .shape()
            .iter()
            .zip(shape)
            .for_each(|(size, wanted)| builder.require(size, Relation::Equal, *wanted, &reason));
        value.reshape(shape.iter().copied())
    };
    let weights = shaped("W", weights, &[&count, &(&hidden * gates), &width]);
    let recurrence = shaped("R", recurrence, &[&count, &(&hidden * gates), &hidden]);
    let bias = node.optional_input(3).map(|bias| shaped("B", wide(bias), &[&count, &(&hidden * (2 * gates))]));
    let lengths = node
        .optional_input(4)
        .map(|given| shaped("sequence_lens", given, &[&batch]).cast(DType::I64).expand_dims(&[1]));
    let initial_state = |position| match node.optional_input(position) {
        Some(given) => shaped("an initial state", time_first(wide(given)), &[&count, &batch, &hidden]),
        None => builder.scalar(x.dtype(), 0).broadcast_to([&count, &batch, &hidden]),
    };
    let initial: Vec<Value<'b>> = (5..if cell == Cell::Lstm { 7 } else { 6 }).map(initial_state).collect();
    let peepholes = (cell == Cell::Lstm).then(|| node.optional_input(7)).flatten();
    let peepholes = peepholes.map(|given| shaped("P", wide(given), &[&count, &(&hidden * 3)]));
    builder.take_error()?;

    let mut outputs = vec![Vec::new(); 1 + initial.len()];
    for (number, (&is_reversed, activations)) in reversals.iter().zip(activations.chunks(defaults.len())).enumerate() {
        let own = |value: Value<'b>| row(value, &number.into());
        let (mut projected, mut late_bias) = (x.matmul(own(weights).transpose(&[1, 0])), None);
        if let Some(bias) = bias.map(own) {
            let (early, mut late) = (part(bias, &hidden, 0, gates), part(bias, &hidden, gates, gates));
            if cell == Cell::Gru && is_variant {
                late_bias = Some(part(late, &hidden, 2, 1));
                late = part(late, &hidden, 0, 2).pad([(Dim::ZERO, hidden.clone())], 0);
            }
            projected = projected + (early + late);
        }
        let (hidden, recurrence, peepholes) = (hidden.clone(), own(recurrence), peepholes.map(own));
        let direction = Direction { cell, hidden, recurrence, late_bias, peepholes, activations, clip, is_variant };
        let mut results = builder.repeat(&steps, &Vec::from_iter(initial.iter().copied().map(own)), |trip, state| {
            let time = if is_reversed { &steps - 1 - trip } else { trip };
            let next = direction.step(row(projected, &time), state);
            let Some(is_inside) = lengths.map(|lengths| lengths.gt(builder.size(time))) else {
                return Trip::new(&next[..]).stack([next[0]]);
            };
            let kept = next.iter().zip(state).map(|(&next, &last)| is_inside.select(next, last));
            Trip::new(Vec::from_iter(kept)).stack([is_inside.select(next[0], 0)])
        });
        let all = scan::directed(results.remove(initial.len()), is_reversed);
        if let Some(lengths) = lengths {
            // As in ONNX Runtime, an empty sequence leaves zeros and not its initial state.
            results.iter_mut().for_each(|last| *last = lengths.gt(0).select(*last, 0));
        }
        outputs[0].push(all.expand_dims(&[1]));
        outputs[1..].iter_mut().zip(results).for_each(|(output, last)| output.push(last.expand_dims(&[0])));
    }
    let all = builder.concat(&outputs[0], 1);
    let last_states = outputs[1..].iter().map(|parts| time_first(builder.concat(parts, 0)));
    let all = if is_batch_first { all.transpose(&[2, 0, 1, 3]) } else { all };
    Ok([all].into_iter().chain(last_states).map(|output| output.cast(dtype)).collect())
}

impl<'b> Direction<'_, 'b> {
    /// The next state, the hidden one first, from the input's part of each gate.
    fn step(&self, input: Value<'b>, state: &[Value<'b>]) -> Vec<Value<'b>> {
        let (last, gate) = (state[0], |all: Value<'b>, position: i64| part(all, &self.hidden, position, 1));
        let times = |value: Value<'b>, first: i64, count: i64| {
            value.matmul(part(self.recurrence.transpose(&[1, 0]), &self.hidden, first, count))
        };
        match self.cell {
            Cell::Plain => vec![self.activate(0, input + times(last, 0, 1))],
            Cell::Gru => {
                let products = times(last, 0, if self.is_variant { 3 } else { 2 });
                let [update, reset] = [0, 1].map(|at| self.activate(0, gate(input, at) + gate(products, at)));
                let remembered = match self.is_variant {
                    true => reset * self.late_bias.map_or(gate(products, 2), |bias| gate(products, 2) + bias),
                    false => times(reset * last, 2, 1),
                };
                vec![(1.0 - update) * self.activate(1, gate(input, 2) + remembered) + update * last]
            }
            Cell::Lstm => {
                let sums = input + times(last, 0, 4);
                let peeping = |at: i64, memory: Value<'b>| {
                    self.activate(
                        0,
                        self.peepholes.map_or(gate(sums, at), |all| gate(sums, at) + gate(all, at) * memory),
                    )
                };
                let admitted = peeping(0, state[1]);
                let kept = if self.is_variant { 1.0 - admitted } else { peeping(2, state[1]) };
                let memory = kept * state[1] + admitted * self.activate(1, gate(sums, 3));
                let Activation(squash, alpha, beta) = self.activations[2];
                vec![peeping(1, memory) * squash(memory, alpha, beta), memory]
            }
        }
    }

    fn activate(&self, which: usize, x: Value<'b>) -> Value<'b> {
        let Activation(function, alpha, beta) = self.activations[which];
        function(self.clip.map_or(x, |bound| x.clamp(-bound, bound)), alpha, beta)
    }
}

/// `count` gates from `first` on, along the last axis.
fn part<'b>(all: Value<'b>, hidden: &Dim, first: i64, count: i64) -> Value<'b> {
    take(all, all.rank().saturating_sub(1), hidden * first, hidden * count)
}

/// Each function takes the next alpha and the next beta, if it has one.
fn activations(node: &Node, defaults: &[&str], directions: usize) -> Result<Vec<Activation>> {
    let (wanted, given) = (defaults.len() * directions, node.attribute::<Vec<&str>>("activations")?);
    let names = given.unwrap_or_else(|| defaults.repeat(directions));
    // The standard's default for a plain cell has two entries, whatever the direction.
    ensure!(names.len() == wanted || names.len() == 2 * defaults.len(), "it needs {wanted} activations");
    let mut alphas = node.attribute_or::<&[f32]>("activation_alpha", &[])?.iter().copied();
    let mut betas = node.attribute_or::<&[f32]>("activation_beta", &[])?.iter().copied();
    let activation = |name: &&str| {
        let (mut alpha, mut beta) = (|usual| alphas.next().unwrap_or(usual), |usual| betas.next().unwrap_or(usual));
        Ok(match name.to_ascii_lowercase().as_str() {
            "relu" => Activation(|x, _, _| x.relu(), 0.0, 0.0),
            "tanh" => Activation(|x, _, _| x.tanh(), 0.0, 0.0),
            "sigmoid" => Activation(|x, _, _| x.sigmoid(), 0.0, 0.0),
            "softsign" => Activation(|x, _, _| x / (x.abs() + 1), 0.0, 0.0),
            "softplus" => Activation(|x, _, _| x.softplus(), 0.0, 0.0),
            "leakyrelu" => Activation(|x, alpha, _| x.leaky_relu(alpha), alpha(0.01), 0.0),
            "thresholdedrelu" => Activation(|x, alpha, _| x.gt(alpha).select(x, 0), alpha(1.0), 0.0),
            "elu" => Activation(|x, alpha, _| x.lt(0).select(x.expm1() * alpha, x), alpha(1.0), 0.0),
            "affine" => Activation(|x, alpha, beta| x * alpha + beta, alpha(1.0), beta(0.0)),
            "scaledtanh" => Activation(|x, alpha, beta| (x * beta).tanh() * alpha, alpha(1.0), beta(1.0)),
            "hardsigmoid" => Activation(|x, alpha, beta| (x * alpha + beta).clamp(0, 1), alpha(0.2), beta(0.5)),
            _ => return Err(unsupported!("the activation '{name}' is not supported")),
        })
    };
    names[..wanted].iter().map(activation).collect()
}
