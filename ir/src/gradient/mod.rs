//! Reverse-mode differentiation. The result is made of ordinary ops, so it fuses like any graph.

mod elementwise;
mod function;
mod indexing;
mod ordered;
mod product;
mod reduce;
mod softmax;

use crate::error::ensure;
use crate::{Builder, DType, Error, NodeId, Op, Result, Value};

pub use function::GradientOptions;

impl Builder {
    /// The gradient with respect to each of `variables`, which may be any float values.
    ///
    /// `seeds` pairs each result with its cotangent, of the same type. What is differentiated is
    /// the sum of all results' elements, each weighted by its cotangent. A variable on which no
    /// result depends gets zeros. [`Graph::gradient`](crate::Graph::gradient) does this to a
    /// finished graph.
    ///
    /// | Where there is no derivative | The gradient |
    /// | --- | --- |
    /// | Ties in `min`, `max` and their reductions | Is shared equally, so `relu` has the slope ½ at 0 |
    /// | `abs` at 0, `atan2` at the origin | Is 0 |
    /// | `pow(a, b)` | Is 0 for `a` where `b` is 0, and 0 for `b` where `a` is 0 and `b` is not negative |
    /// | Rounding, `sign`, `floor_div`, `bitcast`, and whatever passes through integers or bools | Is 0 |
    /// | The side that `select`, `min` or `max` did not take | Is 0, even if the cotangent is not finite |
    /// | An opaque node, a branch, a loop, or a scatter with `Mul`, `Min` or `Max`, on the way | Is an error |
    ///
    /// ```
    /// use fuselift_ir::{Builder, DType, Literal, interpret};
    ///
    /// let builder = Builder::new("descend");
    /// let x = builder.input("x", DType::F64, ["n"]);
    /// let loss = (x * x).sum(&[0], false);
    /// let slope = builder.gradients(&[(loss, builder.scalar(DType::F64, 1))], &[x])[0];
    /// builder.output("next", x - 0.25 * slope);
    ///
    /// let next = interpret(&builder.finish()?, &[Literal::from_slice(&[2.0, -6.0], &[2])?])?;
    /// assert_eq!(next[0].to_vec::<f64>()?, [1.0, -3.0]);
    /// # Ok::<(), fuselift_ir::Error>(())
    /// ```
    #[track_caller]
    pub fn gradients<'b>(&'b self, seeds: &[(Value<'b>, Value<'b>)], variables: &[Value<'b>]) -> Vec<Value<'b>> {
        match backpropagate(self, seeds, variables) {
            Ok(gradients) => gradients,
            Err(error) => vec![self.fail(error); variables.len()],
        }
    }
}

impl<'b> Value<'b> {
    /// The same value, through which no gradient flows.
    #[track_caller]
    pub fn stop_gradient(self) -> Value<'b> {
        let bits = match self.dtype() {
            DType::F16 | DType::BF16 => DType::U16,
            DType::F32 => DType::U32,
            DType::F64 => DType::U64,
            _ => return self,
        };
        self.bitcast(bits).bitcast(self.dtype())
    }
}

/// One node of the forward function, and the cotangent of its result.
struct Step<'b> {
    operands: Vec<Value<'b>>,
    result: Value<'b>,
    cotangent: Value<'b>,
}

/// How a node relates to the variables.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Constant,
    Variable,
    Dependent,
}

struct Tape<'b> {
    builder: &'b Builder,
    roles: Vec<Role>,
    cotangents: Vec<Option<Value<'b>>>,
}

fn backpropagate<'b>(
    builder: &'b Builder,
    seeds: &[(Value<'b>, Value<'b>)],
    variables: &[Value<'b>],
) -> Result<Vec<Value<'b>>> {
    let nodes = builder.graph().nodes();
    let mut tape = Tape { builder, roles: roles(builder, variables)?, cotangents: vec![None; nodes.len()] };
    for &(result, cotangent) in seeds {
        builder.node_of(result).and(builder.node_of(cotangent))?;
        let (ty, given) = (result.ty(), cotangent.ty());
        ensure!(ty.dtype.is_float(), "only floats have gradients, and a result is {ty}");
        ensure!(ty == given, "a result is {ty}, but its cotangent is {given}");
        builder.on_behalf_of(builder.node_of(result)?, || tape.accumulate(result, cotangent))?;
    }
    for node in nodes.rev() {
        if let Some(cotangent) = tape.cotangents[node.index()] {
            builder.on_behalf_of(node, || tape.pull_back(node, cotangent))?;
        }
    }
    let gradient = |&variable: &Value<'b>| {
        let node = builder.node_of(variable)?;
        let zeros = || Ok(builder.scalar(variable.dtype(), 0).broadcast_to(variable.shape()));
        tape.cotangents[node.index()].map_or_else(|| builder.on_behalf_of(node, zeros), Ok)
    };
    variables.iter().map(gradient).collect()
}

fn roles(builder: &Builder, variables: &[Value<'_>]) -> Result<Vec<Role>> {
    let graph = builder.graph();
    let mut roles = vec![Role::Constant; graph.len()];
    for &variable in variables {
        let node = builder.node_of(variable)?;
        let (ty, source) = (graph.ty(node), graph.describe_source(graph.source(node)));
        ensure!(ty.dtype.is_float(), "only floats have gradients, and {source} is {ty}");
        roles[node.index()] = Role::Variable;
    }
    for node in graph.nodes() {
        let depends = graph.operands(node).iter().any(|operand| roles[operand.index()] != Role::Constant);
        let passes_on = match graph.op(node) {
            // Its results have the types.
            op if op.results().is_some() => true,
            op => graph.ty(node).dtype.is_float() && !elementwise::is_flat(op),
        };
        if roles[node.index()] == Role::Constant && depends && passes_on {
            roles[node.index()] = Role::Dependent;
        }
    }
    Ok(roles)
}

impl<'b> Tape<'b> {
    /// Hands a node's finished cotangent on to its operands.
    fn pull_back(&mut self, node: NodeId, cotangent: Value<'b>) -> Result<()> {
        let result = self.builder.value(node);
        let Some((_, op, operands)) = result.definition() else { return Ok(()) };
        let wanted: Vec<usize> = (0..operands.len()).filter(|&at| self.role(operands[at]) != Role::Constant).collect();
        if wanted.is_empty() || elementwise::is_flat(&op) {
            return Ok(());
        }
        let step = Step { operands, result, cotangent };
        if let Some((logits, gradient)) = softmax::shortcut(&step, |value| self.role(value) == Role::Variable) {
            return self.accumulate(logits, gradient);
        }
        let starts = if let Op::Concat(axis) = op { indexing::starts(&step.operands, axis) } else { Vec::new() };
        for position in wanted {
            let operand = step.operands[position];
            let gradient = match &op {
                Op::Unary(op) => elementwise::unary(*op, &step),
                Op::Binary(op) => elementwise::binary(*op, &step, position),
                Op::Select if position == 1 => step.operands[0].select(cotangent, 0),
                Op::Select => step.operands[0].select(0, cotangent),
                Op::Cast(_) => cotangent.cast(operand.dtype()),
                Op::Reduce(op, axes) => reduce::reduction(*op, axes, &step),
                Op::Contract(_) => product::contraction(&step, position),
                Op::Window(window) => product::window(cotangent, window, &operand.shape()[window.axis]),
                Op::Broadcast(_) => reduce::broadcast(cotangent, &operand.shape()),
                Op::Transpose(permutation) => indexing::transpose(cotangent, permutation),
                Op::Reshape(_) => cotangent.reshape(operand.shape()),
                Op::Slice(axes) => indexing::slice(cotangent, axes, &operand.shape()),
                Op::Concat(axis) => indexing::concat(cotangent, *axis, &starts[position], operand.shape()),
                Op::Pad(axes) if position == 0 => indexing::pad(cotangent, axes, operand.shape()),
                Op::Pad(axes) => indexing::fill(cotangent, axes, step.operands[0].shape()),
                Op::Gather(axis) => ordered::gather(cotangent, *axis, step.operands[1], operand.shape()),
                Op::Scatter(scatter) => ordered::scatter(*scatter, &step, position)?,
                Op::Cumulative(running) => ordered::cumulative(*running, &step),
                Op::ArgSort(_) | Op::Read(_) | Op::Branch(_) | Op::Loop(_) => continue,
                Op::Result(_) => return Err(no_gradient(operand)),
                Op::Input(_) | Op::Scalar(..) | Op::Constant(_) | Op::Size(_) | Op::Iota(_) => continue,
                Op::Compare(_) | Op::Bitcast(_) | Op::Opaque(_) => continue,
            };
            self.accumulate(operand, gradient)?;
        }
        Ok(())
    }

    fn accumulate(&mut self, value: Value<'b>, gradient: Value<'b>) -> Result<()> {
        let total = &mut self.cotangents[self.builder.node_of(value)?.index()];
        *total = Some(total.map_or(gradient, |so_far| so_far + gradient));
        Ok(())
    }

    fn role(&self, value: Value<'b>) -> Role {
        self.builder.node_of(value).map_or(Role::Constant, |node| self.roles[node.index()])
    }
}

impl<'b> Step<'b> {
    /// Applies a rule of several roundings, in f32 where the dtype is narrower.
    fn precisely(&self, rule: impl FnOnce(&[Value<'b>], Value<'b>, Value<'b>) -> Value<'b>) -> Value<'b> {
        let dtype = self.result.dtype();
        let widen = |value: Value<'b>| if dtype.size() < 4 { value.cast(DType::F32) } else { value };
        let operands: Vec<Value<'b>> = self.operands.iter().copied().map(widen).collect();
        rule(&operands, widen(self.result), widen(self.cotangent)).cast(dtype)
    }
}

fn no_gradient(call: Value<'_>) -> Error {
    ordered::missing(&match call.definition() {
        Some((_, Op::Opaque(opaque), _)) => format!("the opaque op `{}`", opaque.callback.name()),
        Some((_, Op::Branch(_), _)) => "a branch".into(),
        _ => "a loop".into(),
    })
}

fn signed(axes: &[usize]) -> Vec<i64> {
    axes.iter().map(|&axis| axis as i64).collect()
}
