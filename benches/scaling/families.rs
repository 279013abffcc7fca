//! Kinds of graph, each at any size.

use fuselift::ir::MAX_NODES;

use crate::program::{Op, Program};

pub struct Family {
    pub name: &'static str,
    /// Takes roughly the number of nodes.
    pub make: fn(usize) -> Program,
    pub most_nodes: usize,
}

/// A size has at most about 2,000 factors, and the elements of a matrix take two for each symbol.
const MOST_SYMBOLS: usize = 1000;

pub const FAMILIES: &[Family] = &[
    family("chain", |nodes| chain(nodes / 3, add_constant)),
    family("diamonds", |nodes| {
        chain(nodes / 3, |program, x, _| {
            let sides = ["Sin", "Cos"].map(|op| program.plain(op, &[x]));
            program.plain("Add", &sides.each_ref())
        })
    }),
    family("softmaxes", |nodes| chain(nodes / 10, |program, x, _| program.plain("Softmax", &[x]))),
    family("products", |nodes| chain(nodes / 5, |program, x, _| program.plain("MatMul", &[x, x]))),
    family("branches", |nodes| chain(nodes / 5, |program, x, _| program.apply(Op::Branch, &[x]))),
    family("fan", |nodes| from_one(nodes / 4, add_constant, sum)),
    family("outputs", |nodes| from_one(nodes / 3, add_constant, Program::returning)),
    family("slices", |nodes| from_one(nodes, |program, x, row| program.apply(Op::Row(row), &[x]), Program::returning)),
    family("joined_fan", |nodes| from_one(nodes / 3, add_constant, concat)),
    family("inputs", |nodes| from_many(nodes / 2, |_| "n".into(), sum)),
    family("joined_inputs", |nodes| from_many(nodes, |_| "3".into(), concat)),
    family("symbols", |nodes| from_many(nodes / 2, |number| format!("n{number}"), negate_each)),
    Family {
        most_nodes: MOST_SYMBOLS,
        ..family("joined_symbols", |nodes| from_many(nodes, |number| format!("n{number}"), concat))
    },
];

const fn family(name: &'static str, make: fn(usize) -> Program) -> Family {
    Family { name, make, most_nodes: MAX_NODES }
}

/// Makes a value from another, and from the number of the step.
type Step = fn(&mut Program, &String, usize) -> String;
/// Makes the outputs from many values.
type Ending = fn(Program, Vec<String>) -> Program;

fn chain(length: usize, step: Step) -> Program {
    let mut program = Program::default();
    let last = (0..length).fold(program.input("n", "n"), |x, number| step(&mut program, &x, number));
    program.returning([last])
}

fn from_one(width: usize, step: Step, ending: Ending) -> Program {
    let mut program = Program::default();
    let x = program.input("n", "m");
    let values = (0..width).map(|number| step(&mut program, &x, number)).collect();
    ending(program, values)
}

fn from_many(count: usize, rows: fn(usize) -> String, ending: Ending) -> Program {
    let mut program = Program::default();
    let inputs = (0..count).map(|number| program.input(&rows(number), "m")).collect();
    ending(program, inputs)
}

fn add_constant(program: &mut Program, x: &String, number: usize) -> String {
    let constant = program.apply(Op::Constant(number), &[]);
    program.plain("Add", &[x, &constant])
}

fn sum(mut program: Program, values: Vec<String>) -> Program {
    let total = values.into_iter().reduce(|total, next| program.plain("Add", &[&total, &next]));
    program.returning(total)
}

fn concat(mut program: Program, values: Vec<String>) -> Program {
    let joined = program.apply(Op::Concat, &Vec::from_iter(&values));
    program.returning([joined])
}

fn negate_each(mut program: Program, values: Vec<String>) -> Program {
    let negated = Vec::from_iter(values.iter().map(|value| program.plain("Neg", &[value])));
    program.returning(negated)
}
