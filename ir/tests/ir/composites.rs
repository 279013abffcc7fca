//! Composites against their defining formulas, and where those formulas would fail.

use crate::evaluate;
use crate::interpreter::check;

#[test]
fn composites_match_their_definitions() {
    let rows = [
        ("gelu(X)", "X / 2 * erfc(-X / sqrt(2))"),
        ("gelu_tanh(X)", "X / 2 * (1 + tanh(sqrt(2 / acos(-1)) * (X + 0.044715 * X**3)))"),
        ("silu(X)", "X / (1 + exp(-X))"),
        ("softplus(X)", "log(1 + exp(X))"),
        ("hard_swish(X)", "X * max(0, min(1, X / 6 + 0.5))"),
        ("logaddexp(X, 0.5)", "log(exp(X) + exp(0.5))"),
        ("softmax(X, axes=0)", "exp(X) / sum(exp(X), 0)"),
        ("log_softmax(X)", "X - log(sum(exp(X), 1, true))"),
        ("logsumexp(X)", "log(sum(exp(X)))"),
        ("variance(X, 1)", "mean(X**2, 1) - mean(X, 1)**2"),
        ("variance(X, correction=1)", "(mean(X**2) - mean(X)**2) * 8 / 7"),
        ("layer_norm(X, 2, X, epsilon=0.5)", "(X - mean(X, 1, true)) / sqrt(variance(X, 1, true) + 0.5) * 2 + X"),
        ("rms_norm(X, X, axes=[0, 1])", "X / sqrt(mean(X**2) + 1e-5) * X"),
    ];
    let values = |text: &str| evaluate(&text.replace('X', "f64([[-4, -1, 0.5, 4], [2, 2, 0, -2.5]])")).unwrap();
    for (composite, definition) in rows {
        let (got, expected) = (values(composite), values(definition));
        assert_eq!(got.ty(), expected.ty(), "{composite}");
        for (got, expected) in got.to_vec::<f64>().unwrap().into_iter().zip(expected.to_vec::<f64>().unwrap()) {
            assert!((got - expected).abs() < 1e-13, "{composite} gives {got}, not {expected}");
        }
    }
}

#[test]
fn composites_at_the_extremes() {
    check(
        "
        relu(f32([-1, -0.0, 2, nan]))                       => f32([0, 0, 2, nan])
        leaky_relu(f32([-2, 3, nan]), 0.25)                 => f32([-0.5, 3, nan])
        softplus(f32([20, 50, 100, inf, -inf]))             => f32([20, 50, 100, inf, 0])
        hard_swish(f32([-3, 3, 3e38]))                      => f32([-0.0, 3, 3e38])
        logaddexp(f32([-inf, inf, inf, nan]), f32([-inf, inf, -inf, 0])) => f32([-inf, inf, inf, nan])
        logsumexp(f32([[1, 2], [-inf, -inf], [inf, 0]]), 1) => f32([2.3132617, -inf, inf])
        logsumexp(f32[0]())                                 => f32(-inf)
        softmax(f32([[1000, 1000], [-inf, 0], [-inf, -inf]])) => f32([[0.5, 0.5], [0, 1], [nan, nan]])
        log_softmax(f32([0, -30]))                          => f32([-9.357623e-14, -30])
        variance(f32([10000001, 10000003]))                 => f32(1)
        layer_norm(f16([60000, -60000]))                    => f16([1, -1])
        rms_norm(f16([1000, -1000]), f16([2, 3]))           => f16([2, -3])
        softmax(broadcast(bf16(1), [1024]))[0]              => bf16(0.0009765625)
        ",
    );
}
