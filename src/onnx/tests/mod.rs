//! Models built in code, imported from their bytes, and run on the interpreter.

mod files;
mod flow;
mod functions;
mod limits;
mod meanings;
mod sessions;
mod shapes;
mod sources;
mod supplies;
mod table;

use fuselift_ir::{DType, Element, Error, Graph, Literal, Result, interpret};
use prost::Message;

use super::Importer;
use super::proto::*;
use super::weights::{number_of, stored};

#[derive(Clone)]
struct Model {
    opset: i64,
    graph: GraphProto,
    functions: Vec<FunctionProto>,
}

impl Model {
    fn new(opset: i64) -> Model {
        Model { opset, graph: GraphProto::default(), functions: Vec::new() }
    }

    /// `dims` are numbers or names, with commas between them.
    fn input(mut self, name: &str, dtype: DType, dims: &str) -> Model {
        let dim = |text: &str| match text.trim().parse() {
            Ok(size) => DimensionProto { dim_value: Some(size), ..Default::default() },
            Err(_) => DimensionProto { dim_param: text.trim().into(), ..Default::default() },
        };
        let shape = Some(TensorShapeProto { dim: dims.split_terminator(',').map(dim).collect() });
        let tensor_type = Some(TensorTypeProto { elem_type: number_of(dtype), shape });
        self.graph.input.push(ValueInfoProto { name: name.into(), r#type: Some(TypeProto { tensor_type }) });
        self
    }

    fn initializer(mut self, name: &str, literal: Literal) -> Model {
        self.graph.initializer.push(TensorProto { name: name.into(), ..stored(&literal) });
        self
    }

    fn ints(self, name: &str, values: &[i64]) -> Model {
        self.initializer(name, vector(values))
    }

    /// `line` reads `a, b = Op(x, y)`. The outputs whose names start with `y` are the model's.
    fn node(mut self, line: &str) -> Model {
        let names = |list: &str| list.split_terminator(',').map(|name| name.trim().to_owned()).collect::<Vec<_>>();
        let (outputs, call) = line.split_once(" = ").unwrap();
        let (op, inputs) = call.strip_suffix(')').unwrap().split_once('(').unwrap();
        let (domain, op) = op.rsplit_once('.').unwrap_or(("", op));
        let node = NodeProto { op_type: op.into(), domain: domain.into(), ..Default::default() };
        let node = NodeProto { input: names(inputs), output: names(outputs), ..node };
        let results = node.output.iter().filter(|name| name.starts_with('y'));
        self.graph.output.extend(results.map(|name| ValueInfoProto { name: name.clone(), r#type: None }));
        self.graph.node.push(node);
        self
    }

    /// Gives the last node an attribute.
    fn with(mut self, name: &str, value: impl Into<AttributeProto>) -> Model {
        self.graph.node.last_mut().unwrap().attribute.push(AttributeProto { name: name.into(), ..value.into() });
        self
    }

    fn opsets(&self) -> Vec<OperatorSetIdProto> {
        let opsets = [("", self.opset), ("com.example", 1), ("com.microsoft", 1)];
        opsets.map(|(domain, version)| OperatorSetIdProto { domain: domain.into(), version }).into()
    }

    fn bytes(&self) -> Vec<u8> {
        let mut model = ModelProto { graph: Some(self.graph.clone()), ..Default::default() };
        (model.opset_import, model.functions) = (self.opsets(), self.functions.clone());
        model.encode_to_vec()
    }

    fn import(&self) -> Result<Graph> {
        super::from_bytes(self.bytes())
    }

    #[track_caller]
    fn run(&self, inputs: &[Literal]) -> Vec<Literal> {
        interpret(&self.import().unwrap(), inputs).unwrap()
    }

    /// The type of the first output.
    #[track_caller]
    fn output_type(&self) -> String {
        self.import().unwrap().signature().outputs[0].ty.to_string()
    }
}

macro_rules! attributes {
    ($($rust:ty: $ty:ident $field:ident,)*) => {$(
        impl From<$rust> for AttributeProto {
            fn from(value: $rust) -> AttributeProto {
                AttributeProto { r#type: AttributeType::$ty.into(), $field: value.into(), ..Default::default() }
            }
        }
    )*};
}

attributes!(i32: Int i, f32: Float f, &'static str: String s, Vec<i64>: Ints ints, Box<TensorProto>: Tensor t,);

fn tensor<T: Element>(elements: &[T], shape: &[usize]) -> Literal {
    Literal::from_slice(elements, shape).unwrap()
}

fn vector<T: Element>(elements: &[T]) -> Literal {
    tensor(elements, &[elements.len()])
}

fn scalar<T: Element>(element: T) -> Literal {
    tensor(&[element], &[])
}

/// The f32 tensor 0, 1, 2, ….
fn counting(shape: &[usize]) -> Literal {
    tensor(&Vec::from_iter((0..shape.iter().product()).map(|at: usize| at as f32)), shape)
}

#[track_caller]
fn assert_close(result: &Literal, expected: &[f32]) {
    let result = result.to_vec::<f32>().unwrap();
    let is_close = |(a, b): (&f32, &f32)| (a - b).abs() <= 1e-4 * b.abs().max(0.1);
    assert!(
        result.len() == expected.len() && result.iter().zip(expected).all(is_close),
        "{result:?}, not {expected:?}"
    );
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, expected: &str) -> Error {
    let error = result.err().unwrap_or_else(|| panic!("expected an error with {expected:?}"));
    assert!(error.message().contains(expected), "expected {expected:?} in {error:?}");
    error
}
