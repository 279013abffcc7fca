//! Which node each op is said to come from.

use fuselift_ir::DType::F32;

use super::*;

fn origins(model: &Model, op: &str) -> Vec<String> {
    let graph = model.import().unwrap();
    let nodes = graph.nodes().filter(|&node| graph.op(node).name() == op);
    nodes.map(|node| graph.describe_source(graph.source(node)).origin.to_string()).collect()
}

#[test]
fn a_node_without_a_name_goes_by_the_first_output_that_it_has() {
    let model = Model::new(18).input("x", F32, "2, 1, 3").input("w", F32, "1, 4, 3").input("r", F32, "1, 4, 4");
    let mut model = model.node("y_soft = Softmax(x)").node(", y_last = RNN(x, w, r)").with("hidden_size", 4);
    assert_eq!(origins(&model, "exp"), [r#"node "y_soft""#]);
    assert_eq!(origins(&model, "contract")[0], r#"node "y_last""#);
    model.graph.node[0].name = "attention".into();
    assert_eq!(origins(&model, "exp"), [r#"node "attention""#]);
}

#[test]
fn an_op_in_a_function_has_the_path_of_its_call() {
    let model = Model::new(18).input("x", F32, "2").function("F", &["a"], Model::new(18).node("y = Exp(a)"));
    let model = model.node("first = com.example.F(x)").node("y = com.example.F(first)");
    assert_eq!(origins(&model, "exp"), [r#"node "first/y""#, r#"node "y/y""#]);
}
