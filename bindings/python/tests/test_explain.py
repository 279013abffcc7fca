"""`explain` on jitted functions, executables and sessions."""

import json

import numpy as np
import pytest

import fuselift
from fuselift import _native

X = np.ones((64, 128), "float32")


def test_a_jitted_function_is_explained_by_its_lines():
    @fuselift.jit
    def centred(x):
        total = x.sum(axis=0)
        return np.exp(x - total).sum(axis=1)

    explanation = centred.explain(X)
    report = json.loads(explanation.to_json())
    first = centred.__wrapped__.__code__.co_firstlineno
    assert isinstance(explanation, fuselift.Explanation)
    assert [kernel["title"] for kernel in report["kernels"]] == [f"sum at test_explain.py:{first + n}" for n in (2, 3)]
    assert [boundary["reason"] for boundary in report["boundaries"]] == ["misaligned_reduction"]
    assert report["summary"]["bytes_moved"] == 2 * X.nbytes + 2 * 128 * 4 + 64 * 4
    assert all(kernel["seconds"] is not None for kernel in report["kernels"])
    assert str(explanation).startswith("centred(x: f32[64, 128])")
    assert "codes" not in report and json.loads(explanation.to_json(stages=True))["codes"]
    assert explanation.to_html().lower().startswith("<!doctype html>")


def test_it_names_a_strided_argument_and_writes_none():
    @fuselift.jit
    def step(weights, gradient):
        weights -= gradient

    weights, gradient = np.ones(4096, "float32"), np.ones(4096 * 8, "float32")[::8]
    text = step.explain(weights, gradient, timing=False).to_text(all=True)
    assert "It reads `gradient` an element at a time, 8 elements apart" in text and "time  share" not in text
    assert (weights == 1).all()


def test_a_parameter_named_timing_is_the_functions():
    scaled = fuselift.jit(lambda x, timing: x * timing)
    assert json.loads(scaled.explain(X, timing=0.0).to_json())["machine"]


def test_an_executable_checks_its_inputs():
    executable = _native.Executable(_native.Graph("func f(x: f32[n, 128]) -> (y) { y = x * 2 }"))
    assert json.loads(executable.explain(X, timing=False).to_json())["summary"]["operations"] == X.size
    with pytest.raises(ValueError, match="input `x` must be"):
        executable.explain(X.T)


def test_a_session_explains_the_outputs_that_are_asked_for():
    onnx = pytest.importorskip("onnx")
    text = "g (float[n, 128] x) => (float[n, 128] y, float[n, 128] z) { y = Exp(x) z = Neg(x) }"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 18]> {text}')
    session = fuselift.InferenceSession(model.SerializeToString())
    [kernel] = json.loads(session.explain({"x": X}, ["z"], timing=False).to_json())["kernels"]
    assert (kernel["title"], kernel["ops"], kernel["bytes_written"]) == ("z", "neg", X.nbytes)
    with pytest.raises(TypeError):
        session.explain({"x": X.astype("float64")})
