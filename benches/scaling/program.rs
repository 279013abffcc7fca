//! A graph of f32 matrices that can be written as text or as ONNX.

use prost::encoding::{bytes, int64};

#[derive(Default)]
pub struct Program {
    /// Each with its sizes, which are numbers or names.
    inputs: Vec<(String, [String; 2])>,
    nodes: Vec<Node>,
    outputs: Vec<String>,
}

struct Node {
    op: Op,
    operands: Vec<String>,
    result: String,
}

#[derive(Clone, Copy)]
pub enum Op {
    /// An op without attributes, by its name in ONNX.
    Plain(&'static str),
    /// A number.
    Constant(usize),
    /// Along the first axis.
    Concat,
    /// One row, as a matrix.
    Row(usize),
    /// `-x` if `x` has rows, and else `x`.
    Branch,
}

impl Program {
    pub fn input(&mut self, rows: &str, columns: &str) -> String {
        self.inputs.push((format!("x{}", self.inputs.len()), [rows.into(), columns.into()]));
        self.inputs[self.inputs.len() - 1].0.clone()
    }

    pub fn apply(&mut self, op: Op, operands: &[&String]) -> String {
        let (result, operands) = (format!("v{}", self.nodes.len()), operands.iter().copied().cloned().collect());
        self.nodes.push(Node { op, operands, result: result.clone() });
        result
    }

    pub fn plain(&mut self, name: &'static str, operands: &[&String]) -> String {
        self.apply(Op::Plain(name), operands)
    }

    pub fn returning(self, outputs: impl IntoIterator<Item = String>) -> Program {
        Program { outputs: outputs.into_iter().collect(), ..self }
    }

    pub fn to_text(&self) -> String {
        let inputs =
            Vec::from_iter(self.inputs.iter().map(|(name, sizes)| format!("{name}: f32[{}]", sizes.join(", "))));
        let line = |Node { op, operands, result }: &Node| {
            let operands = operands.join(", ");
            match op {
                Op::Plain(name) => format!("{result} = {}({operands})\n", name.to_lowercase()),
                Op::Constant(number) => format!("{result} = f32({number})\n"),
                Op::Concat => format!("{result} = concat([{operands}], axis=0)\n"),
                Op::Row(row) => format!("{result} = {operands}[{row}:{}]\n", row + 1),
                Op::Branch => format!("{result} = if n {{ yield -{operands} }} else {{ yield {operands} }}\n"),
            }
        };
        let body = String::from_iter(self.nodes.iter().map(line));
        format!("func f({}) -> ({}) {{\n{body}}}", inputs.join(", "), self.outputs.join(", "))
    }

    /// The numbers are those of the fields in `onnx.proto`.
    pub fn to_onnx(&self) -> Vec<u8> {
        let size = |size: &String| field(1, size.parse().map_or_else(|_| field(2, &**size), |size| number(1, size)));
        let input = |(name, sizes): &(String, [String; 2])| {
            let tensor = [number(1, FLOAT), field(2, sizes.each_ref().map(size).concat())].concat();
            field(11, [field(1, &**name), field(2, field(1, tensor))].concat())
        };
        let outputs = self.outputs.iter().map(|name| output(name));
        let fields = self.inputs.iter().map(input).chain(self.nodes.iter().map(Node::to_onnx)).chain(outputs);
        [field(7, Vec::from_iter(fields.flatten())), field(8, number(2, 18))].concat()
    }
}

const FLOAT: i64 = 1;
const BOOL: i64 = 9;

impl Node {
    fn to_onnx(&self) -> Vec<u8> {
        let (result, operands) = (&*self.result, Vec::from_iter(self.operands.iter().map(|name| &**name)));
        let [first, second] = ["a", "b"].map(|suffix| format!("{result}{suffix}"));
        let list = |name: &str, only: usize| node("Constant", &[], name, &[("value_ints", number(8, only as i64))]);
        let arm = |op: &str| field(6, [node(op, &operands, "arm", &[]), output("arm")].concat());
        match self.op {
            Op::Plain(name) => node(name, &operands, result, &[]),
            Op::Constant(value) => {
                let tensor = [number(2, FLOAT), field(9, (value as f32).to_le_bytes())].concat();
                node("Constant", &[], result, &[("value", field(5, tensor))])
            }
            Op::Concat => node("Concat", &operands, result, &[("axis", number(3, 0))]),
            Op::Row(row) => {
                [list(&first, row), list(&second, row + 1), node("Slice", &[operands[0], &first, &second], result, &[])]
                    .concat()
            }
            Op::Branch => [
                node("Size", &operands, &first, &[]),
                node("Cast", &[&first], &second, &[("to", number(3, BOOL))]),
                node("If", &[&second], result, &[("then_branch", arm("Neg")), ("else_branch", arm("Identity"))]),
            ]
            .concat(),
        }
    }
}

fn node(op: &str, operands: &[&str], result: &str, attributes: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let attributes = attributes.iter().map(|(name, value)| field(5, [&field(1, *name)[..], value].concat()));
    let fields = operands.iter().map(|&name| field(1, name)).chain([field(2, result), field(4, op)]).chain(attributes);
    field(1, Vec::from_iter(fields.flatten()))
}

fn output(name: &str) -> Vec<u8> {
    field(12, field(1, name))
}

fn field(tag: u32, contents: impl Into<Vec<u8>>) -> Vec<u8> {
    let mut encoded = Vec::new();
    bytes::encode(tag, &contents.into(), &mut encoded);
    encoded
}

fn number(tag: u32, value: i64) -> Vec<u8> {
    let mut encoded = Vec::new();
    int64::encode(tag, &value, &mut encoded);
    encoded
}
