//! Backward functions as compiled code. The rules themselves are tested in `ir`.

use fuselift::ir::{GradientOptions, interpret};
use fuselift::{CompileOptions, Executable, Graph, Stage, parse};

use crate::support::agreement::close;
use crate::support::data::{Data, Kind};
use crate::support::example::Example;
use crate::support::target::Target;

fn backward(parameters: &str, expression: &str, options: GradientOptions) -> Graph {
    let module = parse(&format!("func f({parameters}) -> (y) {{ y = {expression} }}")).unwrap();
    module.functions()[0].gradient(&options).unwrap()
}

#[test]
fn compiled_gradients_agree_with_the_interpreter() {
    let expressions = [
        "gelu(x + w)",
        "softmax(x * w)",
        "log_softmax(x) * w",
        "layer_norm(x, w, w)",
        "rms_norm(x, w)",
        "prod(x, axes=0) * reduce_max(x * w)",
        "x[::-2, 1::3] * w[1::3]",
        "pad(concat([x, x[1:] * w]), [1, 2], [0, 3], sum(w))",
        "reshape(transpose(x), [-1])[::2]",
        "gather(x, i32([[0, -1], [0, 2]]), axis=0) * w",
        "gather(x * w, i32([2, -1, 2]), axis=1)",
        "x * v",
    ];
    for (expression, target) in
        expressions.iter().flat_map(|text| Target::available().iter().map(move |target| (text, target)))
    {
        let graph = backward("x: f64[n, m], w: f64[m], v: f64[k]", expression, GradientOptions::new());
        let executable = Executable::compile(&graph, &target.options()).unwrap();
        for (n, m, k) in [(3, 5, 1), (7, 37, 37)] {
            let mut example = Example::new(graph.clone());
            example.sizes = [("n".into(), n), ("m".into(), m), ("k".into(), k)].into();
            let inputs = graph.signature().inputs.iter().zip(0..);
            example.data = inputs.map(|(input, seed)| (input.name.clone(), Data::Made(Kind::Small, seed))).collect();
            let inputs = example.inputs().unwrap();
            let expected = interpret(&graph, &inputs).unwrap();
            for (found, expected) in example.call(&executable, &inputs).unwrap().iter().zip(&expected) {
                let outcome = close(found, expected, 1e-9, 1.0);
                assert!(outcome.is_ok(), "{expression} on {target}: {outcome:?}");
            }
        }
    }
}

#[test]
fn the_gradient_of_a_gather_is_a_scatter() {
    let graph = backward("table: f32[n, m], ids: i32[p, q]", "gather(table, ids)", GradientOptions::new());
    let kernels = Executable::compile(&graph, &CompileOptions::new()).unwrap().dump(Stage::Kernel, &[]).unwrap();
    assert!(kernels.contains("scatter at i32 indices, by add"), "{kernels}");
}

#[test]
fn backward_functions_fuse() {
    let cases: [(&str, &[&str], usize); 8] = [
        ("gelu(x)", &["x"], 1),
        ("softmax(x)", &["x"], 1),
        ("log_softmax(x)", &["x"], 1),
        ("layer_norm(x, w, b)", &["x"], 1),
        ("rms_norm(x, w)", &["x"], 1),
        // The weights' gradients are sums down the columns.
        ("gelu(x + b)", &["x", "b"], 1),
        ("layer_norm(x, w, b)", &["x", "w", "b"], 3),
        ("rms_norm(x, w)", &["x", "w"], 3),
    ];
    for (expression, inputs, kernels) in cases {
        let options = GradientOptions::new().with_respect_to(inputs.iter().copied());
        let graph = backward("x: f32[n, m], w: f32[m], b: f32[m]", expression, options);
        let executable = Executable::compile(&graph, &CompileOptions::new()).unwrap();
        let fused = executable.dump(Stage::Fused, &[]).unwrap();
        assert!(executable.kernel_count() <= kernels, "{expression} by {inputs:?}:\n{fused}");
    }
}
