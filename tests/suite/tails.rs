//! Every op on every dtype, at each length from 0 to 67, on arrays that end at an unmapped page.
//!
//! A call takes the last elements of longer arrays, so each special value visits each lane of the
//! body and of the tail, and must give the same bits in all of them.

use fuselift::ir::{BinaryOp, Builder, CompareOp, DType, Graph, Literal, Op, ReduceOp, UnaryOp, interpret};
use fuselift::{Executable, View, ViewMut};

use crate::support::agreement::{check_op, identical};
use crate::support::data::{Data, Kind};
use crate::support::guarded::Guarded;
use crate::support::target::Target;
use crate::support::{Outcome, catching, within};

const LONGEST_TAIL: usize = 67;
const WHOLE: usize = 1024;

#[test]
fn unary_ops() {
    check_all(|dtype| {
        UnaryOp::ALL.iter().filter(|op| op.accepts(dtype)).map(|&op| (Op::Unary(op), vec![dtype])).collect()
    });
}

#[test]
fn binary_ops() {
    check_all(|dtype| {
        BinaryOp::ALL.iter().filter(|op| op.accepts(dtype)).map(|&op| (Op::Binary(op), vec![dtype; 2])).collect()
    });
}

#[test]
fn comparisons_and_select() {
    check_all(|dtype| {
        let comparisons = CompareOp::ALL.iter().map(|&op| (Op::Compare(op), vec![dtype; 2]));
        comparisons.chain([(Op::Select, vec![DType::Bool, dtype, dtype])]).collect()
    });
}

#[test]
fn casts_and_bitcasts() {
    check_all(|from| {
        let alike = DType::ALL.iter().filter(|to| to.size() == from.size() && ![from, **to].contains(&DType::Bool));
        let ops = DType::ALL.iter().map(|&to| Op::Cast(to)).chain(alike.map(|&to| Op::Bitcast(to)));
        ops.map(|op| (op, vec![from])).collect()
    });
}

#[test]
fn reductions() {
    check_all(|dtype| {
        let ops = ReduceOp::ALL.iter().filter(|op| op.accepts(dtype));
        ops.map(|&op| (Op::Reduce(op, [0].into_iter().collect()), vec![dtype])).collect()
    });
}

/// `ops` gives the ops for a dtype, each with the dtypes of its operands.
fn check_all(ops: fn(DType) -> Vec<(Op, Vec<DType>)>) {
    let mut failures = Vec::new();
    for (op, dtypes) in DType::ALL.iter().flat_map(|&dtype| ops(dtype)) {
        let builder = Builder::new("tails");
        let inputs: Vec<_> =
            dtypes.iter().zip(["a", "b", "c"]).map(|(&dtype, name)| builder.input(name, dtype, ["n"])).collect();
        builder.output("y", builder.apply(op.clone(), &inputs));
        let graph = builder.finish().unwrap();
        let check = if matches!(op, Op::Reduce(..)) { check_reduction } else { check_elementwise };
        for target in Target::available() {
            let checked = catching(|| check(&op, &graph, &Executable::compile(&graph, &target.options())?));
            failures.extend(
                within(&format!("{op:?} of {dtypes:?} on {target}"), checked).err().map(|error| error.to_string()),
            );
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

fn check_elementwise(op: &Op, graph: &Graph, executable: &Executable) -> Outcome {
    let operands = operands(graph, Kind::Special)?;
    let inputs: Vec<Tail> = operands.iter().map(Tail::holding).collect();
    let expected = interpret(graph, &operands)?.remove(0);
    let whole = executable.call(&views(&inputs, WHOLE)?)?[0].to_literal()?;
    check_op(op, &operands, &whole, &expected)?;

    let (whole, mut output) = (Tail::holding(&whole), Tail::holding(&whole));
    let (dtype, end) = (output.dtype, output.memory.len());
    for length in 0..=LONGEST_TAIL {
        let start = end - length * dtype.size();
        output.memory[start - 64..].fill(0xa5);
        let view = ViewMut::from_bytes(dtype, &mut output.memory[start..], &[length], &[1], 0)?;
        executable.call_into(&views(&inputs, length)?, &mut [view])?;
        within(&format!("length {length}"), identical(&output.literal(length)?, &whole.literal(length)?))?;
        if output.memory[start - 64..start] != [0xa5; 64] {
            return Err(format!("length {length}: bytes before the output were written").into());
        }
    }
    Ok(())
}

fn check_reduction(op: &Op, graph: &Graph, executable: &Executable) -> Outcome {
    for kind in Kind::ALL {
        let input = [Tail::holding(&operands(graph, kind)?[0])];
        for length in (0..=LONGEST_TAIL).chain([WHOLE]) {
            let operand = [input[0].literal(length)?];
            let checked = match (executable.call(&views(&input, length)?), interpret(graph, &operand)) {
                (Ok(actual), Ok(expected)) => check_op(op, &operand, &actual[0].to_literal()?, &expected[0]).map(drop),
                (Err(_), Err(_)) => Ok(()),
                (Err(error), _) => Err(error.into()),
                (_, Err(error)) => Err(format!("only the interpreter fails: {error}").into()),
            };
            within(&format!("{} data of length {length}", kind.name()), checked)?;
        }
    }
    Ok(())
}

fn operands(graph: &Graph, kind: Kind) -> Outcome<Vec<Literal>> {
    let inputs = graph.signature().inputs.iter().zip(0..);
    inputs.map(|(input, seed)| Data::Made(kind, seed).literal(input.ty.dtype, &[WHOLE])).collect()
}

/// A vector that ends at an unmapped page.
struct Tail {
    dtype: DType,
    memory: Guarded,
}

impl Tail {
    fn holding(literal: &Literal) -> Tail {
        let mut memory = Guarded::with_at_least(literal.bytes().len());
        let start = memory.len() - literal.bytes().len();
        memory[start..].copy_from_slice(literal.bytes());
        Tail { dtype: literal.dtype(), memory }
    }

    fn bytes(&self, length: usize) -> &[u8] {
        &self.memory[self.memory.len() - length * self.dtype.size()..]
    }

    fn literal(&self, length: usize) -> Outcome<Literal> {
        Ok(Literal::from_bytes(self.dtype, &[length], self.bytes(length).to_vec())?)
    }
}

fn views(tails: &[Tail], length: usize) -> Outcome<Vec<View<'_>>> {
    tails.iter().map(|tail| Ok(View::from_bytes(tail.dtype, tail.bytes(length), &[length], &[1], 0)?)).collect()
}
