//! What the fuzz targets share. Any input may be refused, but none may panic, hang or find a bug that we report.

pub mod protobuf;

use fuselift::ir::{Dim, Input, Literal, Op, Symbol, interpret};
use fuselift::{CompileOptions, ErrorKind, Executable, Graph, KernelCache, Result, View};

/// The value of every symbol that an input binds.
const SIZE: u8 = 3;
/// A few bytes can ask for years of honest work, so a graph with a larger tensor is compiled and not run.
const MOST_ELEMENTS: i64 = 1 << 12;

/// The value, unless the input was refused.
#[track_caller]
pub fn accepted<T>(result: Result<T>) -> Option<T> {
    if let Err(error) = &result {
        assert_ne!(error.kind(), ErrorKind::Internal, "{error}");
        assert!(!error.message().is_empty());
    }
    result.ok()
}

/// Compiles the graph, and runs it beside the interpreter if that is quick.
pub fn exercise(graph: &Graph) -> Option<()> {
    graph.verify().expect("a front end makes only valid graphs");
    let executable = accepted(Executable::compile(graph, &CompileOptions::new().threads(1).cache(KernelCache::new())))?;
    let inputs = &graph.signature().inputs;
    let is_bound = |symbol: &Symbol| {
        let binds = |input: &Input| {
            input.host_values.contains(symbol) || input.ty.shape.iter().any(|dim| dim.as_symbol() == Some(symbol))
        };
        inputs.iter().any(binds)
    };
    let size = |dim: &Dim| dim.evaluate(&|symbol| is_bound(symbol).then_some(SIZE.into()));
    is_small(graph, &size).then_some(())?;

    let literals: Vec<Literal> = inputs.iter().map(|input| made_up(input, &size)).collect::<Option<_>>()?;
    let actual = accepted(executable.call(&Vec::from_iter(literals.iter().map(View::from))));
    let expected = accepted(interpret(graph, &literals));
    for (actual, expected) in actual?.iter().zip(&expected?) {
        assert_eq!((actual.dtype(), actual.shape()), (expected.dtype(), expected.shape()));
    }
    Some(())
}

fn is_small(graph: &Graph, size: &impl Fn(&Dim) -> Option<i64>) -> bool {
    let room = |shape: &[Dim]| shape.iter().try_fold(1_i64, |room, dim| room.checked_mul(size(dim)?.max(1)));
    graph.nodes().all(|node| {
        let op = graph.op(node);
        let ends_soon = !matches!(op, Op::Loop(repeat) if size(&repeat.trips).is_none_or(|trips| trips > 8));
        let fits = room(&graph.ty(node).shape).is_some_and(|room| room <= MOST_ELEMENTS);
        ends_soon && fits && op.subgraphs().iter().all(|subgraph| is_small(subgraph, size))
    })
}

fn made_up(input: &Input, size: &impl Fn(&Dim) -> Option<i64>) -> Option<Literal> {
    let shape: Vec<usize> = input.ty.shape.iter().map(|dim| size(dim)?.try_into().ok()).collect::<Option<_>>()?;
    let mut bytes = vec![0; shape.iter().product::<usize>() * input.ty.dtype.size()];
    for (position, element) in bytes.chunks_mut(input.ty.dtype.size()).enumerate() {
        element[0] = if input.host_values.is_empty() { position as u8 % 2 } else { SIZE };
    }
    Literal::from_bytes(input.ty.dtype, &shape, bytes).ok()
}
