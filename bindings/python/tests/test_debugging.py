"""`check`, `statistics` and the log."""

import os
import subprocess
import sys

import numpy as np
import pytest

import fuselift

X = np.ones((20, 40), np.float32)


def test_a_nan_is_traced_to_its_python_line():
    @fuselift.jit
    def entropy(p):
        bits = np.log2(p)
        return -(p * bits).sum()

    assert entropy.check(np.array([0.5, 0.5])).ok
    report = entropy.check(np.array([1.0, 0.0]))
    [nan] = report.to_dict()["non_finite"]
    first_line = entropy.__wrapped__.__code__.co_firstlineno
    assert not report and (nan["element"]["op"], nan["element"]["index"]) == ("mul", [1])
    assert nan["element"]["source"].endswith(f"test_debugging.py:{first_line + 3}")
    assert f"test_debugging.py:{first_line + 2}" in str(report)
    text, inputs = report.reproducer()
    assert "log(p)" in text and inputs["p"].tolist() == [1, 0]


def test_a_check_writes_to_no_argument():
    @fuselift.jit
    def bump(x):
        x += 1

    x = X.copy()
    assert bump.check(x).ok and (x == 1).all()
    assert "found: inf in output `x (in place)`" in str(bump.check(x * np.inf))


def test_a_session_checks_counts_and_gives_intermediates():
    onnx = pytest.importorskip("onnx")
    parser = pytest.importorskip("onnx.parser")
    text = '<ir_version: 8, opset_import: ["" : 17]> g (float[n, m] x) => (float[n, m] y) { h = Neg(x) y = Sqrt(h) }'
    session = fuselift.InferenceSession(onnx.ModelProto.SerializeToString(parser.parse_model(text)))
    assert "made by sqrt: `y`" in str(session.check({"x": X}))
    assert session.check({"x": X}, ["h"]).ok
    assert (session.run(["h"], {"x": X})[0] == -1).all()
    session.run(None, {"x": np.ones((20, 80), np.float32)[:, ::2]})
    statistics = session.statistics()
    assert statistics.compiles == 3
    assert statistics.recompiles[0].startswith("kernel 0: `x` is no longer dense along axis 1")
    assert statistics.recompiles[1] == "the graph: other outputs are asked for"


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ((X.astype(np.float64), 2.0, "sum"), "the dtype of `x` is now f64, not f32"),
        ((X[0], 2.0, "sum"), "the rank of `x` is now 1, not 2"),
        ((X[:1], 2.0, "sum"), "the shape of `x` is now [1, 40], and the trace was for [x.shape[0], x.shape[1]]"),
        ((X[:5], 2.0, "sum"), "x.shape[0] - 11 >= 0 no longer holds"),
        ((X, 2, "sum"), "the type of `scale` is now int, not float"),
        ((X, 2.0, "max"), "`how` is now 'max', not 'sum'"),
        ((X, 2.0), "the length of `args` is now 2, not 3"),
        ((X[:, :3], 2.0, "sum"), "kernel 0: a size has changed (x.shape[1] is 3,"),
    ],
)
def test_each_retrace_has_its_reason(arguments, reason):
    @fuselift.jit
    def total(x, scale, how="sum"):
        y = x * scale if x.shape[0] > 10 else x
        return y.sum(axis=-1) if how == "sum" else y.max(axis=-1)

    total(X, 2.0, "sum")
    total(X, 3.0, "sum")
    assert (total.statistics().misses, total.statistics().recompiles) == (1, [])
    total(*arguments)
    [found] = total.statistics().recompiles
    assert reason in found


def test_a_retrace_is_compared_with_the_nearest_trace():
    twice = fuselift.jit(lambda x: x + x)
    for x in (X[0], X[0].astype(np.float64), X, X[0, :1]):
        twice(x)
    assert [reason.split()[3] for reason in twice.statistics().recompiles] == ["dtype", "rank", "shape"]


def test_the_log_shows_compiles_and_retraces():
    script = "import numpy, fuselift; f = fuselift.jit(numpy.exp); f(numpy.ones(3)); f(numpy.ones(3, 'f'))"
    environment = os.environ | {"FUSELIFT_LOG": "info"}
    log = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)
    assert log.stderr.count("compile{") == 2 and "tracing again: the dtype" in log.stderr
