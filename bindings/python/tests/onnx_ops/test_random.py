"""Random ops have the right distributions, and draw anew in each run."""

import numpy as np
import pytest
import scipy.stats
from onnx import helper

import fuselift

COUNT = 20_000


def session(op, x=None, **attributes):
    inputs = [] if x is None else [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)]
    node = helper.make_node(op, [each.name for each in inputs], ["y"], **attributes)
    graph = helper.make_graph([node], "random", inputs, [helper.make_empty_tensor_value_info("y")])
    model = fuselift.InferenceSession(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)]).SerializeToString())
    return lambda: model.run(None, {} if x is None else {"x": x})[0]


@pytest.mark.parametrize(
    ("op", "x", "attributes", "distribution"),
    [
        ("RandomUniform", None, {"shape": [4, COUNT // 4], "low": -1.0, "high": 3.0}, scipy.stats.uniform(-1, 4)),
        ("RandomUniformLike", np.zeros(COUNT), {}, scipy.stats.uniform(0, 1)),
        ("RandomNormal", None, {"shape": [COUNT], "mean": 2.0, "scale": 3.0}, scipy.stats.norm(2, 3)),
        ("RandomNormalLike", np.zeros((COUNT, 1), "f4"), {}, scipy.stats.norm(0, 1)),
    ],
)
def test_floats(op, x, attributes, distribution):
    draw = session(op, x, seed=1.0, **attributes)
    first, second = draw(), draw()
    assert (first.dtype, first.shape) == (("f4", tuple(attributes["shape"])) if x is None else (x.dtype, x.shape))
    first, second = first.ravel(), second.ravel()
    assert scipy.stats.kstest(first, distribution.cdf).pvalue > 1e-3
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.03
    assert abs(np.corrcoef(first[1:], first[:-1])[0, 1]) < 0.03


def test_only_a_seed_repeats_the_numbers():
    assert np.array_equal(*(session("RandomNormal", shape=[9], seed=5.0)() for _ in range(2)))
    assert not np.array_equal(*(session("RandomNormal", shape=[9])() for _ in range(2)))


def test_choices():
    chances = np.array([0, 0.25, 0.75, 1], "f4")
    coins = session("Bernoulli", np.tile(chances, (COUNT, 1)), seed=2.0)()
    np.testing.assert_allclose(coins.mean(axis=0), chances, rtol=0.05)
    classes = session("Multinomial", np.array([[-np.inf, 0, np.log(3)]], "f4"), sample_size=COUNT, seed=3.0)()
    assert classes.dtype == np.int32
    np.testing.assert_allclose(np.bincount(classes[0]) / COUNT, chances[:3], rtol=0.05)
