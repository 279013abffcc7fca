"""Models of one node, run by fuselift and by an oracle."""

from dataclasses import dataclass

import numpy as np
import pytest

import fuselift

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
onnxruntime.set_default_logger_severity(3)

MICROSOFT = "com.microsoft"


@dataclass
class Stored:
    """An input that is an initializer."""

    value: object


def normal(*shape, dtype="float32", seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def integers(low, high, *shape, dtype="int64", seed=0):
    return np.random.default_rng([seed, *shape]).integers(low, high, shape).astype(dtype)


def floats(values):
    return Stored(np.array(values, "float32"))


def longs(values):
    return Stored(np.array(values, "int64"))


def build(op, inputs, *, opset, domain="", outputs=1, symbolic=False, **attributes):
    """The model and its feeds. `None` leaves an input out. A symbolic model names no size twice."""
    names = ["" if value is None else f"x{position}" for position, value in enumerate(inputs)]
    feeds = {name: np.asarray(x) for name, x in zip(names, inputs) if name and not isinstance(x, Stored)}
    stored = [
        onnx.numpy_helper.from_array(np.asarray(x.value), n) for n, x in zip(names, inputs) if isinstance(x, Stored)
    ]

    def declared(name, value):
        shape = [f"{name}_{axis}" for axis in range(value.ndim)] if symbolic else value.shape
        return onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(value.dtype), shape)

    results = [f"y{position}" for position in range(outputs)] if isinstance(outputs, int) else outputs
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(op, names, results, domain=domain, **attributes)],
        op,
        [declared(name, value) for name, value in feeds.items()],
        [onnx.ValueInfoProto(name=name) for name in results if name],
        stored,
    )
    opsets = [onnx.helper.make_opsetid("", opset), *([onnx.helper.make_opsetid(domain, 1)] if domain else [])]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds


def run_onnxruntime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def run_reference(model, feeds):
    from onnx.reference import ReferenceEvaluator

    return ReferenceEvaluator(model).run(None, feeds)


def run(model, feeds):
    return fuselift.InferenceSession(model.SerializeToString()).run(None, feeds)


def assert_agree(got, want, tolerance=1e-5, steps=0):
    """Floats agree within `tolerance` of the largest finite one, and integers within `steps`."""
    assert [(y.dtype, y.shape) for y in got] == [(y.dtype, y.shape) for y in want]
    for ours, theirs in zip(got, want):
        allowed = tolerance * np.abs(theirs[np.isfinite(theirs)]).max(initial=0) if theirs.dtype.kind == "f" else steps
        np.testing.assert_allclose(ours.astype("float64"), theirs.astype("float64"), rtol=0, atol=allowed)


def check(op, inputs, *, opset=21, oracle=run_onnxruntime, tolerance=1e-5, steps=0, **settings):
    """Compares with the oracle, once with the sizes as numbers and once as symbols."""
    want = oracle(*build(op, inputs, opset=opset, **settings))
    for symbolic in (False, True):
        assert_agree(run(*build(op, inputs, opset=opset, symbolic=symbolic, **settings)), want, tolerance, steps)
