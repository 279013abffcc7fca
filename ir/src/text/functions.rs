//! Every function that the text form can call: the op tables, and the table here.

use super::call::Arguments;
use super::expression::{Infix, apply_infix, apply_unary};
use super::suggest::unknown;
use crate::builder::Argument;
use crate::error::{ensure, invalid};
use crate::number::Number;
use crate::{
    BinaryOp, Builder, CompareOp, ConvOptions, Dim, Op, ReduceOp, Result, SliceAxis, UnaryOp, Value, WindowAxis,
};

#[derive(Clone, Copy)]
pub(super) enum Function {
    Unary(UnaryOp),
    Infix(Infix),
    Reduce(ReduceOp),
    Other(&'static Row),
}

pub(super) struct Row {
    name: &'static str,
    required: &'static [&'static str],
    optional: &'static [&'static str],
    build: for<'b> fn(&'b Builder, &Arguments<'b>) -> Result<Value<'b>>,
}

/// Names from other libraries that are too far from ours to be suggested as misspellings.
const OTHER_NAMES: &[(&str, &str)] = &[
    ("where", "select"),
    ("maximum", "max"),
    ("minimum", "min"),
    ("clip", "clamp"),
    ("concatenate", "concat"),
    ("take", "gather"),
    ("arange", "iota"),
    ("var", "variance"),
];

macro_rules! table {
    (|$builder:ident, $arguments:ident| $($name:ident($($required:ident),* $(; $($optional:ident),*)?) => $build:expr,)*) => {
        &[$(Row {
            name: stringify!($name),
            required: &[$(stringify!($required)),*],
            optional: &[$($(stringify!($optional)),*)?],
            build: |$builder, $arguments| Ok($build),
        }),*]
    };
}

const TABLE: &[Row] = table! { |b, a|
    select(condition, x, y) => a.tensor(b, "condition").select(a.operand("x"), a.operand("y")),
    clamp(x, low, high) => a.tensor(b, "x").clamp(a.operand("low"), a.operand("high")),
    cast(x, dtype) => a.tensor(b, "x").cast(a.dtype),
    bitcast(x, dtype) => a.tensor(b, "x").bitcast(a.dtype),
    size(size) => b.apply(Op::Size(a.sizes("size")[0].clone()), &[]),
    iota(size) => b.iota(&a.sizes("size")[0]),

    broadcast(x, shape) => a.tensor(b, "x").broadcast_to(a.sizes("shape")),
    reshape(x, shape) => a.tensor(b, "x").reshape(a.sizes("shape")),
    transpose(x; axes) => transpose(a.tensor(b, "x"), a),
    squeeze(x, axes) => a.tensor(b, "x").squeeze(&axes_or(a, [])),
    expand_dims(x, axes) => a.tensor(b, "x").expand_dims(&axes_or(a, [])),
    slice(x, start, step, count) => slice(b, a)?,
    concat(parts; axis) => concat(b, a),
    pad(x, before, after; fill) => pad(b, a)?,
    gather(x, indices; axis) => a.tensor(b, "x").gather(a.tensor(b, "indices"), a.axis),
    window(x, size; axis, stride, dilation, windows) => window(b, a),

    contract(x, y, axes; keepdims) => a.tensor(b, "x").contract(a.tensor(b, "y"), &axes_or(a, []), a.keepdims),
    conv(x, weights; strides, dilations, before, after, groups) => {
        a.tensor(b, "x").conv(a.tensor(b, "weights"), &conv_options(a)?)
    },
    conv_transpose(x, weights; strides, dilations, before, after, groups) => {
        a.tensor(b, "x").conv_transpose(a.tensor(b, "weights"), &conv_options(a)?)
    },
    take_along_axis(x, indices; axis) => a.tensor(b, "x").take_along_axis(a.tensor(b, "indices"), a.axis),
    scatter(x, indices, updates; axis, combine) => {
        a.tensor(b, "x").scatter(a.tensor(b, "indices"), a.tensor(b, "updates"), a.axis, a.combine)
    },
    cumsum(x; axis, exclusive, reverse) => cumulative(BinaryOp::Add, b, a),
    cumprod(x; axis, exclusive, reverse) => cumulative(BinaryOp::Mul, b, a),
    argsort(x; axis, descending, size) => {
        a.tensor(b, "x").first_sorted(a.sizes("size").first().cloned(), a.axis_or_last(), a.flag("descending"))
    },
    sort(x; axis, descending, size) => {
        let (x, axis) = (a.tensor(b, "x"), a.axis_or_last());
        x.picked(x.first_sorted(a.sizes("size").first().cloned(), axis, a.flag("descending")), axis)
    },
    flat_nonzero(x) => a.tensor(b, "x").flat_nonzero(),

    relu(x) => a.tensor(b, "x").relu(),
    leaky_relu(x; slope) => a.tensor(b, "x").leaky_relu(a.operand_or("slope", Number::Float(0.01))),
    gelu(x) => a.tensor(b, "x").gelu(),
    gelu_tanh(x) => a.tensor(b, "x").gelu_tanh(),
    silu(x) => a.tensor(b, "x").silu(),
    softplus(x) => a.tensor(b, "x").softplus(),
    hard_swish(x) => a.tensor(b, "x").hard_swish(),
    logaddexp(x, y) => b.scalar(a.operand("x").common_dtype(a.operand("y")), a.operand("x")).logaddexp(a.operand("y")),
    variance(x; axes, keepdims, correction) => over_axes(b, a, |x, axes| x.variance(axes, a.keepdims, a.correction)),
    logsumexp(x; axes, keepdims) => over_axes(b, a, |x, axes| x.logsumexp(axes, a.keepdims)),
    softmax(x; axes) => a.tensor(b, "x").softmax(&axes_or(a, [-1])),
    log_softmax(x; axes) => a.tensor(b, "x").log_softmax(&axes_or(a, [-1])),
    layer_norm(x; scale, bias, axes, epsilon) => {
        let x = a.tensor(b, "x");
        x.layer_norm(&axes_or(a, [-1]), weight(x, a, "scale"), weight(x, a, "bias"), a.epsilon)
    },
    rms_norm(x; scale, axes, epsilon) => {
        let x = a.tensor(b, "x");
        x.rms_norm(&axes_or(a, [-1]), weight(x, a, "scale"), a.epsilon)
    },
};

impl Function {
    pub fn named(name: &str) -> Result<Function> {
        let found = Function::all().find(|(own, _)| *own == name).map(|(_, function)| function);
        found.ok_or_else(|| match OTHER_NAMES.iter().find(|(other, _)| *other == name) {
            Some((_, ours)) => invalid!("unknown op `{name}`; did you mean `{ours}`?"),
            None => unknown("op", name, Function::all().map(|(own, _)| own)),
        })
    }

    fn all() -> impl Iterator<Item = (&'static str, Function)> {
        (BinaryOp::ALL.iter().map(|&op| (op.name(), Function::Infix(Infix::Binary(op)))))
            .chain([("matmul", Function::Infix(Infix::Matmul))])
            .chain(TABLE.iter().map(|row| (row.name, Function::Other(row))))
            .chain(UnaryOp::ALL.iter().map(|&op| (op.name(), Function::Unary(op))))
            .chain(CompareOp::ALL.iter().map(|&op| (op.name(), Function::Infix(Infix::Compare(op)))))
            .chain(ReduceOp::ALL.iter().map(|&op| (op.name(), Function::Reduce(op))))
    }

    pub fn required(self) -> &'static [&'static str] {
        match self {
            Function::Unary(_) | Function::Reduce(_) => &["x"],
            Function::Infix(_) => &["x", "y"],
            Function::Other(row) => row.required,
        }
    }

    pub fn parameters(self) -> impl Iterator<Item = &'static str> {
        let optional: &[&str] = match self {
            Function::Unary(_) | Function::Infix(_) => &[],
            Function::Reduce(_) => &["axes", "keepdims"],
            Function::Other(row) => row.optional,
        };
        self.required().iter().chain(optional).copied()
    }

    pub fn usage(self, name: &str) -> String {
        format!("`{name}({})`", self.parameters().collect::<Vec<_>>().join(", "))
    }

    pub fn apply<'b>(self, builder: &'b Builder, arguments: &Arguments<'b>) -> Result<Argument<'b>> {
        Ok(match self {
            Function::Unary(op) => apply_unary(builder, op, arguments.operand("x")),
            Function::Infix(op) => apply_infix(builder, op, arguments.operand("x"), arguments.operand("y")),
            Function::Reduce(op) => {
                Argument::Value(over_axes(builder, arguments, |x, axes| x.reduce(op, axes, arguments.keepdims)))
            }
            Function::Other(row) => Argument::Value((row.build)(builder, arguments)?),
        })
    }
}

fn axes_or(arguments: &Arguments<'_>, default: impl IntoIterator<Item = i64>) -> Vec<i64> {
    arguments.axes.clone().unwrap_or_else(|| default.into_iter().collect())
}

/// A reduction, which is over every axis unless it is given some.
fn over_axes<'b>(
    builder: &'b Builder,
    arguments: &Arguments<'b>,
    reduce: impl FnOnce(Value<'b>, &[i64]) -> Value<'b>,
) -> Value<'b> {
    let x = arguments.tensor(builder, "x");
    reduce(x, &axes_or(arguments, x.axes()))
}

fn weight<'b>(x: Value<'b>, arguments: &Arguments<'b>, name: &str) -> Option<Value<'b>> {
    arguments.optional(name).map(|weight| x.builder().scalar(x.dtype(), weight))
}

fn transpose<'b>(x: Value<'b>, arguments: &Arguments<'b>) -> Value<'b> {
    x.transpose(&axes_or(arguments, x.axes().into_iter().rev()))
}

fn slice<'b>(builder: &'b Builder, arguments: &Arguments<'b>) -> Result<Value<'b>> {
    let [start, step, count] = ["start", "step", "count"].map(|name| arguments.sizes(name));
    ensure!(start.len() == step.len() && step.len() == count.len(), "`start`, `step` and `count` differ in length");
    let axis = |k: usize| SliceAxis { start: start[k].clone(), step: step[k].clone(), count: count[k].clone() };
    Ok(builder.apply(Op::Slice((0..start.len()).map(axis).collect()), &[arguments.tensor(builder, "x")]))
}

fn window<'b>(builder: &'b Builder, arguments: &Arguments<'b>) -> Value<'b> {
    let [size, step, dilation] = ["size", "stride", "dilation"].map(|name| arguments.size_or(name, 1));
    let x = arguments.tensor(builder, "x");
    match (arguments.sizes("windows"), x.axis(arguments.axis, x.rank())) {
        ([count], Ok(axis)) => {
            builder.apply(Op::Window(Box::new(WindowAxis { axis, count: count.clone(), size, step, dilation })), &[x])
        }
        _ => x.window(arguments.axis, size, step, dilation),
    }
}

fn conv_options(arguments: &Arguments<'_>) -> Result<ConvOptions> {
    let options = ConvOptions::new().strides(arguments.sizes("strides")).dilations(arguments.sizes("dilations"));
    Ok(options.padding(amounts(arguments)?).groups(arguments.size_or("groups", 1)))
}

fn amounts<'a>(arguments: &'a Arguments<'_>) -> Result<impl Iterator<Item = (&'a Dim, &'a Dim)>> {
    let (before, after) = (arguments.sizes("before"), arguments.sizes("after"));
    ensure!(before.len() == after.len(), "`before` and `after` differ in length");
    Ok(before.iter().zip(after))
}

fn cumulative<'b>(op: BinaryOp, builder: &'b Builder, arguments: &Arguments<'b>) -> Value<'b> {
    let (exclusive, reverse) = (arguments.flag("exclusive"), arguments.flag("reverse"));
    arguments.tensor(builder, "x").cumulative(op, arguments.axis_or_last(), exclusive, reverse)
}

fn concat<'b>(builder: &'b Builder, arguments: &Arguments<'b>) -> Value<'b> {
    let parts: Vec<Value<'b>> = arguments.parts.iter().map(|part| part.into_value(builder)).collect();
    builder.concat(&parts, arguments.axis)
}

fn pad<'b>(builder: &'b Builder, arguments: &Arguments<'b>) -> Result<Value<'b>> {
    let x = arguments.tensor(builder, "x");
    Ok(x.pad(amounts(arguments)?, arguments.operand_or("fill", Number::from_bits(x.dtype(), 0))))
}
