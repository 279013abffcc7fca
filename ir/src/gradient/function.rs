//! The backward function of a finished graph.

use rustc_hash::{FxHashMap, FxHashSet};

use super::backpropagate;
use crate::error::{ensure, invalid};
use crate::{Builder, Graph, NodeId, Op, Result, TensorType};

/// What [`Graph::gradient`] differentiates, and what its result takes and returns.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[must_use]
pub struct GradientOptions {
    inputs: Option<Vec<String>>,
    outputs: Option<Vec<String>>,
    unit_cotangents: bool,
    reuse_outputs: bool,
    return_values: bool,
}

impl GradientOptions {
    /// The gradient of every float output, with respect to every float input.
    pub fn new() -> GradientOptions {
        GradientOptions::default()
    }

    /// Chooses by name the inputs that get a gradient, and their order.
    pub fn with_respect_to(self, inputs: impl IntoIterator<Item = impl Into<String>>) -> GradientOptions {
        GradientOptions { inputs: Some(inputs.into_iter().map(Into::into).collect()), ..self }
    }

    /// Chooses by name the outputs that are differentiated, and their order.
    pub fn of(self, outputs: impl IntoIterator<Item = impl Into<String>>) -> GradientOptions {
        GradientOptions { outputs: Some(outputs.into_iter().map(Into::into).collect()), ..self }
    }

    /// With `true`, each cotangent is all ones and is no input: the gradient of a loss, or of a sum.
    pub fn unit_cotangents(self, unit_cotangents: bool) -> GradientOptions {
        GradientOptions { unit_cotangents, ..self }
    }

    /// With `true`, the chosen outputs' forward values are inputs, and are not computed again.
    pub fn reuse_outputs(self, reuse_outputs: bool) -> GradientOptions {
        GradientOptions { reuse_outputs, ..self }
    }

    /// With `true`, all the forward outputs are returned too, and share their work with the gradients.
    pub fn return_values(self, return_values: bool) -> GradientOptions {
        GradientOptions { return_values, ..self }
    }
}

impl Graph {
    /// The backward function, by the rules of [`Builder::gradients`].
    ///
    /// Its inputs are this function's; then the chosen outputs, if they are
    /// [reused](GradientOptions::reuse_outputs); then the cotangent `d_y` of each chosen output `y`,
    /// unless they are [all ones](GradientOptions::unit_cotangents). Its outputs are this
    /// function's, if they are [returned](GradientOptions::return_values); then the gradient `d_x`
    /// of each chosen input `x`. A name that is taken gets underscores at its end.
    ///
    /// ```
    /// use fuselift_ir::{GradientOptions, Literal, interpret, parse};
    ///
    /// let module = parse("func scale(x: f32[n], w: f32[]) -> (y) { y = w * x }")?;
    /// let backward = module.functions()[0].gradient(&GradientOptions::new().with_respect_to(["w"]))?;
    ///
    /// let (x, d_y) = (Literal::from_slice(&[3.0_f32, 4.0], &[2])?, Literal::from_slice(&[1.0_f32, 10.0], &[2])?);
    /// let d_w = interpret(&backward, &[x, Literal::from_slice(&[7.0_f32], &[])?, d_y])?.remove(0);
    /// assert_eq!(d_w.to_vec::<f32>()?, [43.0]);
    /// # Ok::<(), fuselift_ir::Error>(())
    /// ```
    pub fn gradient(&self, options: &GradientOptions) -> Result<Graph> {
        let signature = self.signature();
        let inputs = choose("input", &options.inputs, signature.inputs.iter().map(|input| (&input.name, &input.ty)))?;
        let outputs = choose("output", &options.outputs, signature.outputs.iter().map(|port| (&port.name, &port.ty)))?;

        let builder = Builder::resume(self, &format!("{}_gradient", signature.name));
        let mut names = Names(signature.inputs.iter().map(|input| input.name.clone()).collect());
        let mut new_input = |prefix: &str, output: usize| {
            let port = &signature.outputs[output];
            let add = || Ok(builder.input(&names.fresh(prefix, &port.name), port.ty.dtype, &port.ty.shape));
            builder.on_behalf_of(self.outputs()[output], add)
        };
        let mut stored = FxHashMap::default();
        for &output in outputs.iter().filter(|_| options.reuse_outputs) {
            stored.insert(self.outputs()[output], builder.node_of(new_input("", output)?)?);
        }
        let mut seed = |&output: &usize| {
            let (node, result) = (self.outputs()[output], builder.value(self.outputs()[output]));
            let ones = || Ok(builder.scalar(result.dtype(), 1).broadcast_to(result.shape()));
            let seed = if options.unit_cotangents { builder.on_behalf_of(node, ones) } else { new_input("d_", output) };
            Ok((result, seed?))
        };
        let seeds = outputs.iter().map(&mut seed).collect::<Result<Vec<_>>>()?;

        let mut readers = vec![None; signature.inputs.len()];
        for node in self.nodes() {
            if let Op::Input(position) = *self.op(node) {
                readers[position] = Some(builder.value(node));
            }
        }
        let variable = |&input: &usize| readers[input].unwrap_or_else(|| builder.apply(Op::Input(input), &[]));
        let gradients = backpropagate(&builder, &seeds, &inputs.iter().map(variable).collect::<Vec<_>>())?;

        let mut names = Names::default();
        for (port, &node) in signature.outputs.iter().zip(self.outputs()).filter(|_| options.return_values) {
            builder.output(&names.fresh("", &port.name), builder.value(node));
        }
        for (&input, gradient) in inputs.iter().zip(gradients) {
            builder.output(&names.fresh("d_", &signature.inputs[input].name), gradient);
        }
        pruned(&builder.finish_in_order()?, &stored)
    }
}

/// The positions of the named ports, or of all the float ones.
fn choose<'a>(
    kind: &str,
    names: &Option<Vec<String>>,
    ports: impl Iterator<Item = (&'a String, &'a TensorType)>,
) -> Result<Vec<usize>> {
    let ports = ports.enumerate().map(|(position, (name, ty))| (name, (position, ty)));
    let Some(names) = names else {
        let floats: Vec<usize> = ports.filter_map(|(_, (at, ty))| ty.dtype.is_float().then_some(at)).collect();
        ensure!(!floats.is_empty(), "only floats have gradients, and the function has no float {kind}");
        return Ok(floats);
    };
    let (ports, mut seen): (FxHashMap<_, _>, _) = (ports.collect(), FxHashSet::default());
    let find = |name| {
        let &(position, ty) = ports.get(name).ok_or_else(|| invalid!("the function has no {kind} `{name}`"))?;
        ensure!(ty.dtype.is_float(), "only floats have gradients, and the {kind} `{name}` is {ty}");
        ensure!(seen.insert(position), "the {kind} `{name}` is chosen twice");
        Ok(position)
    };
    names.iter().map(find).collect()
}

#[derive(Default)]
struct Names(FxHashSet<String>);

impl Names {
    fn fresh(&mut self, prefix: &str, name: &str) -> String {
        let mut name = format!("{prefix}{name}");
        while !self.0.insert(name.clone()) {
            name.push('_');
        }
        name
    }
}

/// The inputs and what the outputs need, where each key of `stored` is read from the input that it maps to.
fn pruned(graph: &Graph, stored: &FxHashMap<NodeId, NodeId>) -> Result<Graph> {
    let resolved = |node: &NodeId| *stored.get(node).unwrap_or(node);
    let is_input = |node: &NodeId| matches!(graph.op(*node), Op::Input(_));
    let mut is_live = vec![false; graph.len()];
    graph.outputs().iter().for_each(|output| is_live[resolved(output).index()] = true);
    for node in graph.nodes().rev() {
        is_live[node.index()] |= !graph.op(node).binds().is_empty();
        if is_live[node.index()] {
            graph.operands(node).iter().for_each(|operand| is_live[resolved(operand).index()] = true);
        }
    }
    let mut copy = graph.without_nodes();
    let mut moved: Vec<NodeId> = graph.nodes().collect();
    let computed = graph.nodes().filter(|node| is_live[node.index()] && !is_input(node));
    for node in graph.nodes().filter(is_input).chain(computed) {
        let operands: Vec<NodeId> = graph.operands(node).iter().map(|id| moved[resolved(id).index()]).collect();
        let (op, ty) = (graph.op(node).clone(), graph.ty(node).clone());
        moved[node.index()] = copy.push_typed(op, ty, &operands, graph.source(node))?;
    }
    copy.set_outputs(graph.outputs().iter().map(|output| moved[resolved(output).index()]).collect());
    Ok(copy)
}
