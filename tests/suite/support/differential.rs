//! Checks compiled code against the interpreter, with no tolerance from end to end: none would
//! survive `floor(exp(x))`.
//!
//! 1. An unfused build shows every node. Each op must agree with the interpreter on the operands
//!    that it really had.
//! 2. The fused build must give those same bits: on any number of threads, into new or given
//!    outputs, and on another target with FMA.
//! 3. That cannot hold after a loose node, such as a float sum, whose order is free. So a fused
//!    build shows the loose nodes too, and step 1 is repeated with their values fed in.

use fuselift::CompileOptions;
use fuselift::ir::{Graph, Literal, NodeId, Op, Symbol, evaluate_op, interpret};

use super::agreement::{check_op, identical};
use super::array::Edge;
use super::example::{Example, bound_sizes};
use super::rebuild::Changes;
use super::target::Target;
use super::{Outcome, catching, within};

const SEVERAL_THREADS: usize = 3;

/// Returns the fused build's outputs.
pub fn check(example: &Example, inputs: &[Literal], target: Target) -> Outcome<Vec<Literal>> {
    let graph = &example.graph;
    let run = |what: &str, graph: &Graph, options: CompileOptions, inputs: &[Literal]| {
        within(what, catching(|| example.call(&target.compile(graph, &options)?, inputs)))
    };
    if graph.nodes().any(|node| graph.op(node).results().is_some()) {
        return check_whole(example, inputs, target);
    }
    let every_node = |cuts: &[NodeId]| {
        Changes {
            outputs: named("node", graph.nodes()),
            cuts: named("cut", cuts.iter().copied()),
            ..Changes::default()
        }
        .apply(graph)
    };

    let unfused = run("unfused", &every_node(&[])?, target.options().fuse(false), inputs)?;
    let loose = within("unfused", check_each_op(graph, inputs, &unfused))?;
    let mut is_firm = vec![true; graph.len()];
    for node in graph.nodes() {
        is_firm[node.index()] =
            !loose.contains(&node) && graph.operands(node).iter().all(|operand| is_firm[operand.index()]);
    }
    let as_unfused = |what: &str, outputs: &[Literal]| {
        compare_outputs(what, graph, outputs, |_, node| is_firm[node.index()].then(|| &unfused[node.index()]))
    };

    let fused = run("fused", graph, target.options(), inputs)?;
    as_unfused("fused", &fused)?;
    let given = |(threads, edge): (usize, Edge)| {
        let call =
            || example.call_into(&target.compile(graph, &target.options().threads(threads))?, inputs, &fused, edge);
        within(&format!("fused, into given outputs, on {threads} threads"), catching(call))
    };
    let mut ways = [(1, Edge::End), (SEVERAL_THREADS, Edge::Start)];
    ways.rotate_left(graph.len() % 2);
    let first = given(ways[0])?;
    as_unfused("fused, into given outputs", &first)?;
    if !target.is_brief {
        compare_outputs("on one thread and on several", graph, &given(ways[1])?, |at, _| Some(&first[at]))?;
    }
    if let Some(peer) = target.peer().filter(|_| !target.is_brief) {
        let what = format!("fused, on {peer}");
        let call = || example.call(&peer.compile(graph, &peer.options())?, inputs);
        as_unfused(&what, &within(&what, catching(call))?)?;
    }

    if !loose.is_empty() {
        // Any of these may be loose on the values that a fused build gives it.
        let cuts: Vec<NodeId> =
            graph.nodes().filter(|&node| !is_firm[node.index()] && may_be_loose(graph, node)).collect();
        let what = "fused, with the loose nodes as outputs";
        let mut showing = Changes::none(graph);
        showing.outputs.extend(named("loose", cuts.iter().copied()));
        let shown = run(what, &showing.apply(graph)?, target.options(), inputs)?;
        let (outputs, cut_values) = shown.split_at(graph.outputs().len());
        let fed = [inputs, cut_values].concat();
        let nodes =
            run("unfused, with the loose nodes as inputs", &every_node(&cuts)?, target.options().fuse(false), &fed)?;
        within(what, check_each_op(graph, inputs, &nodes))?;
        compare_outputs(what, graph, outputs, |_, node| Some(&nodes[node.index()]))?;
    }
    Ok(fused)
}

/// A subgraph's nodes cannot be shown, so such a function may have only ops that are specified to the bit.
fn check_whole(example: &Example, inputs: &[Literal], target: Target) -> Outcome<Vec<Literal>> {
    let (graph, expected) = (&example.graph, interpret(&example.graph, inputs)?);
    for (fuse, threads, edge) in [(false, 1, Edge::Start), (true, 1, Edge::End), (true, SEVERAL_THREADS, Edge::Start)] {
        let what = format!("{}, on {threads} threads", if fuse { "fused" } else { "unfused" });
        let executable =
            within(&what, catching(|| Ok(target.compile(graph, &target.options().fuse(fuse).threads(threads))?)))?;
        let new = within(&what, catching(|| example.call(&executable, inputs)))?;
        let given = within(&what, catching(|| example.call_into(&executable, inputs, &expected, edge)))?;
        [new, given]
            .iter()
            .try_for_each(|outputs| compare_outputs(&what, graph, outputs, |at, _| Some(&expected[at])))?;
    }
    Ok(expected)
}

/// Checks the value of each node, and returns the loose ones.
fn check_each_op(graph: &Graph, inputs: &[Literal], values: &[Literal]) -> Outcome<Vec<NodeId>> {
    let (mut loose, sizes) = (Vec::new(), bound_sizes(graph.signature().inputs.iter().zip(inputs)));
    let value_of = |symbol: &Symbol| sizes.get(symbol.name()?).map(|&size| size as i64);
    for node in graph.nodes() {
        let operands: Vec<Literal> =
            graph.operands(node).iter().map(|operand| values[operand.index()].clone()).collect();
        let expected = match graph.op(node) {
            Op::Input(position) => inputs[*position].clone(),
            Op::Constant(position) => graph.constant(*position).clone(),
            op => evaluate_op(op, &operands, graph.ty(node), &value_of)?,
        };
        let what = format!("{node:?} = {}{:?}", graph.op(node).name(), graph.operands(node));
        if !within(&what, check_op(graph.op(node), &operands, &values[node.index()], &expected))? {
            loose.push(node);
        }
    }
    Ok(loose)
}

pub fn may_be_loose(graph: &Graph, node: NodeId) -> bool {
    let dtype = || graph.ty(graph.operands(node)[0]).dtype;
    match graph.op(node) {
        Op::Reduce(op, _) => !op.is_exact(dtype()),
        Op::Contract(_) | Op::Bitcast(_) => dtype().is_float(),
        _ => false,
    }
}

/// `expected` gets an output's position and node, and gives nothing for one that may vary.
fn compare_outputs<'a>(
    what: &str,
    graph: &Graph,
    outputs: &[Literal],
    expected: impl Fn(usize, NodeId) -> Option<&'a Literal>,
) -> Outcome {
    for (position, (&node, output)) in graph.outputs().iter().zip(&graph.signature().outputs).enumerate() {
        if let Some(expected) = expected(position, node) {
            within(&format!("{what}: output {}", output.name), identical(&outputs[position], expected))?;
        }
    }
    Ok(())
}

fn named(prefix: &str, nodes: impl Iterator<Item = NodeId>) -> Vec<(String, NodeId)> {
    nodes.map(|node| (format!("{prefix}_{}", node.index()), node)).collect()
}
