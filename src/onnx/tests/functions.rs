//! A model's local functions.

use fuselift_ir::DType::F32;
use fuselift_ir::ErrorKind;

use super::*;

impl Model {
    /// Defines `com.example.NAME` as the nodes of `body`, with the attribute `slope`.
    pub(super) fn function(mut self, name: &str, inputs: &[&str], body: Model) -> Model {
        self.functions.push(FunctionProto {
            name: name.into(),
            domain: "com.example".into(),
            input: inputs.iter().map(|&input| input.into()).collect(),
            output: body.graph.output.iter().map(|output| output.name.clone()).collect(),
            attribute: vec!["slope".into()],
            opset_import: body.opsets(),
            node: body.graph.node,
            ..Default::default()
        });
        self
    }
}

fn slope() -> AttributeProto {
    AttributeProto { ref_attr_name: "slope".into(), ..Default::default() }
}

fn with_x() -> Model {
    Model::new(18).input("x", F32, "2")
}

#[test]
fn attributes_pass_through_calls_and_fall_back_on_defaults() {
    let inner = Model::new(18).node("y = LeakyRelu(a)").with("alpha", slope());
    let outer = Model::new(18).node("y = com.example.Inner(a)").with("slope", slope());
    let model = with_x().function("Inner", &["a"], inner).function("Outer", &["a"], outer);
    let mut model = model.node("y1 = com.example.Outer(x)").with("slope", 0.5).node("y2 = com.example.Outer(x)");
    let x = [vector(&[-100f32, 1.0])];
    assert_eq!(model.run(&x), [vector(&[-50f32, 1.0]), vector(&[-1f32, 1.0])]);
    model.functions[0].attribute_proto.push(AttributeProto { name: "slope".into(), ..2.0.into() });
    assert_eq!(model.run(&x), [vector(&[-50f32, 1.0]), vector(&[-200f32, 1.0])]);
    assert_fails(model.with("other", 1).import(), "the function has no attribute 'other'");
}

#[test]
fn a_function_has_its_own_opset_names_and_optional_inputs() {
    let body = Model::new(11).node("t = Clip(a, low)").node("y = Unsqueeze(t)").with("axes", vec![0]);
    let model = with_x().function("F", &["a", "low"], body).node("t = Neg(x)").node("y = com.example.F(t)");
    assert_eq!(model.run(&[vector(&[1f32, 2.0])]), [tensor(&[-1f32, -2.0], &[1, 2])]);

    let model = with_x().function("F", &["a"], Model::new(18).node("y = Add(a, x)")).node("y = com.example.F(x)");
    assert_fails(model.import(), "F node 'y': Add node 'y': no input, initializer or node defines 'x'");
}

#[test]
fn unsupported_ops_are_found_in_the_functions_that_are_called() {
    let model = with_x().function("F", &["a"], Model::new(13).node("y = Gelu(a)"));
    assert!(model.clone().node("y = Neg(x)").import().is_ok());
    assert_fails(model.node("y = com.example.F(x)").import(), "Gelu (ai.onnx opset 13) at 'y'");
}

#[test]
fn recursion_is_refused() {
    let calling = |name: &str| Model::new(18).node(&format!("y = com.example.{name}(a)"));
    let model = with_x().function("F", &["a"], calling("G")).function("G", &["a"], calling("F"));
    assert_fails(model.node("y = com.example.F(x)").import(), "the function 'F' calls itself");
}

#[test]
fn expansion_has_limits() {
    let tower = |levels: usize, is_doubling: bool| {
        let mut model = with_x().function("F1", &["a"], Model::new(18).node("y = Identity(a)"));
        for level in 1..levels {
            let first = if is_doubling { format!("com.example.F{level}") } else { "Identity".into() };
            let body = Model::new(18).node(&format!("t = {first}(a)")).node(&format!("y = com.example.F{level}(t)"));
            model = model.function(&format!("F{}", level + 1), &["a"], body);
        }
        model.node(&format!("y = com.example.F{levels}(x)")).import()
    };
    assert!(tower(200, false).is_ok());
    assert_eq!(assert_fails(tower(201, false), "200 levels of nesting").kind(), ErrorKind::OverLimit);
    assert_eq!(assert_fails(tower(100, true), "1000000 nodes").kind(), ErrorKind::OverLimit);
}

#[test]
fn a_default_attribute_cannot_be_a_graph_that_names_itself() {
    let branch = || Model::new(18).node("y = If(a)").with("then_branch", slope()).with("else_branch", slope());
    let model = Model::new(18).input("flag", DType::Bool, "").function("F", &["a"], branch());
    let mut model = model.node("y = com.example.F(flag)");
    model.functions[0].attribute_proto.push(AttributeProto { name: "slope".into(), ..branch().into() });
    assert_fails(model.import(), "a graph is not supported as the attribute 'slope'");
}
