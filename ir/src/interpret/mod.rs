//! The reference interpreter: op by op, element by element, written to be plainly right.
//!
//! It is the oracle for the compiler's tests, so it shares no arithmetic with the compiler.

mod bind;
pub(crate) mod element;
mod flow;
mod movement;
mod opaque;
mod ordered;
mod reduce;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::error::{invalid, over_limit};
use crate::literal::{element_count, try_with_capacity};
use crate::number::{Number, push_bits};
use crate::{Binders, DType, Dim, Graph, Literal, NodeId, Op, Result, Symbol, TensorType};

/// Evaluates a function on these inputs, after checking their types and its constraints.
pub fn interpret(graph: &Graph, inputs: &[Literal]) -> Result<Vec<Literal>> {
    let inputs = inputs.iter().map(Literal::loaded).collect::<Result<Vec<_>>>()?;
    run(graph, &inputs, &mut bind::bind(graph.signature(), &inputs)?)
}

fn run(graph: &Graph, inputs: &[Literal], bindings: &mut bind::Bindings) -> Result<Vec<Literal>> {
    let due = Binders::of(graph).due(&graph.signature().constraints);
    let check = |after, bindings: &_| due.get(&after).map_or(Ok(()), |due| bind::check(due, bindings));
    check(None, bindings)?;
    let mut uses_left = count_live_uses(graph);
    let mut values: Vec<Option<Literal>> = vec![None; graph.len()];
    let mut results: FxHashMap<NodeId, Vec<Literal>> = FxHashMap::default();
    for node in graph.nodes() {
        if uses_left[node.index()] == 0 {
            continue;
        }
        let mut operands: SmallVec<[Literal; 3]> = SmallVec::new();
        for operand in graph.operands(node).iter().map(|operand| operand.index()) {
            uses_left[operand] -= 1;
            operands.extend(if uses_left[operand] == 0 { values[operand].take() } else { values[operand].clone() });
        }
        let value_of = |symbol: &Symbol| bindings.get(symbol).copied();
        let at_source = |error: crate::Error| error.context(graph.describe_source(graph.source(node)));
        values[node.index()] = Some(match graph.op(node) {
            Op::Input(position) => inputs[*position].clone(),
            Op::Constant(position) => graph.constant(*position).loaded()?,
            Op::Opaque(opaque) => {
                results.insert(node, opaque::call(opaque, &operands, &value_of).map_err(at_source)?);
                continue;
            }
            op @ (Op::Read(_) | Op::Branch(_) | Op::Loop(_)) => {
                results.insert(node, flow::evaluate(op, &operands, bindings)?);
                check(Some(node), bindings)?;
                continue;
            }
            Op::Result(position) => results[&graph.operands(node)[0]][*position].clone(),
            op => evaluate_op(op, &operands, graph.ty(node), &value_of).map_err(at_source)?,
        });
    }
    Ok(graph.outputs().iter().filter_map(|output| values[output.index()].clone()).collect())
}

/// How often each node is an output, or an operand of a node that an output or a symbol depends on.
fn count_live_uses(graph: &Graph) -> Vec<usize> {
    let mut uses = vec![0; graph.len()];
    graph.outputs().iter().for_each(|output| uses[output.index()] += 1);
    for node in graph.nodes().rev() {
        uses[node.index()] += usize::from(!graph.op(node).binds().is_empty());
        if uses[node.index()] > 0 {
            graph.operands(node).iter().for_each(|operand| uses[operand.index()] += 1);
        }
    }
    uses
}

/// Evaluates one node of a graph whose constraints hold, other than an input, a constant, an op
/// that has results or one of those.
#[doc(hidden)]
pub fn evaluate_op(
    op: &Op,
    operands: &[Literal],
    result: &TensorType,
    value_of: &dyn Fn(&Symbol) -> Option<i64>,
) -> Result<Literal> {
    let size = |dim: &Dim| evaluate_size(dim, value_of);
    let extent = |dim: &Dim| evaluate_extent(dim, value_of);
    let shape = evaluate_shape(result, value_of)?;
    let dtype = result.dtype;
    let mut output = Filling::new(dtype, &shape)?;
    let positions = 0..output.elements;
    match (op, operands) {
        (Op::Scatter(scatter), [a, b, c]) => ordered::scatter(*scatter, [a, b, c], &mut output)?,
        _ if positions.is_empty() => {}
        (Op::Scalar(_, bits), []) => output.push(*bits),
        (Op::Size(dim), []) => output.push(size(dim)? as u64),
        (Op::Iota(_), []) => output.extend(positions.map(|at| at as u64)),
        (Op::Unary(_) | Op::Cast(_) | Op::Bitcast(_), [x]) => {
            output.extend(x.bits().map(|bits| evaluate_element(op, x.dtype(), dtype, &[bits])));
        }
        (Op::Binary(_) | Op::Compare(_), [a, b]) => {
            output.extend(a.bits().zip(b.bits()).map(|(x, y)| evaluate_element(op, a.dtype(), dtype, &[x, y])));
        }
        (Op::Select, [condition, a, b]) => {
            output.extend(positions.map(|at| if condition.bits_at(at) != 0 { a } else { b }.bits_at(at)));
        }
        (Op::Reshape(_), [x]) => output.extend(x.bits()),
        (Op::Reduce(op, axes), [x]) => reduce::reduce(*op, axes, x, &mut output),
        (Op::Contract(axes), [a, b]) => reduce::contract(axes, a, b, &mut output)?,
        (Op::Window(window), [x]) => {
            movement::window(x, window.axis, extent(&window.step)?, extent(&window.dilation)?, &mut output);
        }
        (Op::Broadcast(_), [x]) => movement::broadcast(x, &mut output),
        (Op::Transpose(permutation), [x]) => movement::transpose(x, permutation, &mut output),
        (Op::Slice(axes), [x]) => {
            let axes = axes.iter().map(|axis| Ok((size(&axis.start)?, size(&axis.step)?)));
            movement::slice(x, &axes.collect::<Result<Vec<_>>>()?, &mut output);
        }
        (Op::Concat(axis), parts) => movement::concat(parts, *axis, &mut output),
        (Op::Pad(axes), [x, fill]) => {
            let before = axes.iter().map(|axis| extent(&axis.before)).collect::<Result<Vec<_>>>()?;
            movement::pad(x, fill, &before, &mut output);
        }
        (Op::Gather(axis), [x, indices]) => movement::gather(x, indices, *axis, &mut output)?,
        (Op::Cumulative(running), [x]) => ordered::cumulative(*running, x, &mut output)?,
        (Op::ArgSort(sort), [x]) => ordered::argsort(sort, x, &mut output)?,
        _ => return Err(invalid!("{} cannot be evaluated on {} operands", op.name(), operands.len())),
    }
    Literal::from_bytes(dtype, &shape, output.bytes)
}

/// The bits of one element of a unary or binary op, a comparison or a conversion, from those of its operands.
#[doc(hidden)]
pub fn evaluate_element(op: &Op, dtype: DType, result: DType, operands: &[u64]) -> u64 {
    let number = |position: usize| Number::from_bits(dtype, operands[position]);
    match op {
        Op::Unary(op) => element::unary(*op, number(0)).cast(result),
        Op::Binary(op) => element::binary(*op, dtype, number(0), number(1)).cast(result),
        Op::Compare(op) => element::compare(*op, number(0), number(1)).into(),
        Op::Cast(_) => number(0).cast(result),
        _ => operands[0],
    }
}

fn evaluate_shape(ty: &TensorType, value_of: &dyn Fn(&Symbol) -> Option<i64>) -> Result<Vec<usize>> {
    ty.shape.iter().map(|dim| evaluate_extent(dim, value_of)).collect()
}

fn evaluate_extent(dim: &Dim, value_of: &dyn Fn(&Symbol) -> Option<i64>) -> Result<usize> {
    usize::try_from(evaluate_size(dim, value_of)?).map_err(|_| invalid!("the size {dim} is negative"))
}

fn evaluate_size(dim: &Dim, value_of: &dyn Fn(&Symbol) -> Option<i64>) -> Result<i64> {
    dim.evaluate(&value_of).ok_or_else(|| match dim.any_symbol(&mut |symbol| value_of(symbol).is_none()) {
        true => invalid!("the size {dim} has a symbol without a value"),
        false => over_limit!("the size {dim} is over the limit of 64 bits"),
    })
}

/// A result that is being filled in row-major order. All its memory is reserved at the start.
struct Filling<'a> {
    dtype: DType,
    shape: &'a [usize],
    elements: usize,
    bytes: Vec<u8>,
}

impl Filling<'_> {
    fn new(dtype: DType, shape: &[usize]) -> Result<Filling<'_>> {
        let elements = element_count(dtype, shape)?;
        Ok(Filling { dtype, shape, elements, bytes: try_with_capacity(elements * dtype.size())? })
    }

    fn push(&mut self, bits: u64) {
        push_bits(&mut self.bytes, self.dtype, bits);
    }

    fn extend(&mut self, elements: impl Iterator<Item = u64>) {
        elements.for_each(|bits| self.push(bits));
    }
}
