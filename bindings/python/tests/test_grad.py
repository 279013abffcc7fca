"""fuselift.grad against central differences."""

import numpy as np
import pytest
import scipy.special

import fuselift
from against_numpy import assert_same, floats


def smoothing(x):
    y = x.copy()
    y[1:-1] += 0.5 * x[2:] * x[:-2]
    y[y < 0] *= 3
    return (y**2).sum()


@pytest.mark.parametrize(
    "function",
    [
        smoothing,
        lambda x: np.tanh(x @ x.T).mean() + np.linalg.norm(x) + x.std(0).sum(),
        lambda x: scipy.special.logsumexp(x, 1).sum() - x[np.arange(len(x)), [0, 1, 2, 0]].sum(),
        lambda x: (np.roll(x, 1, 0) * np.clip(x, -1, 1)).max(1).sum() + np.diff(x)[0] @ x[1, 1:],
        lambda x: (np.hypot(x, 2) + np.log2(abs(x)) + np.log10(abs(x)) + np.cbrt(x) + scipy.special.erf(x)).sum(),
        lambda x: x[x > 0].mean() + np.cumsum(x, 0).var(),
    ],
)
def test_gradients(function):
    x, step = floats(4, 3), 1e-6
    nudges = np.eye(x.size).reshape(-1, *x.shape) * step
    expected = [(function(x + nudge) - function(x - nudge)) / (2 * step) for nudge in nudges]
    np.testing.assert_allclose(fuselift.grad(function)(x).ravel(), expected, rtol=1e-6, atol=1e-7)


def test_containers_scalars_and_the_value():
    x, w = floats(3, dtype=np.float32), floats(2, 3, dtype=np.float32)[0]
    function = fuselift.grad(lambda p, x: (p["w"] * x).sum() * p["scale"], (0, 1), with_value=True)
    for scale in 2.0, 3.0:
        value, (by_parameters, by_x) = function({"w": w, "scale": scale}, x)
        assert_same((value, by_parameters["w"], by_x), ((w * x).sum() * scale, x * scale, w * scale))
        assert by_parameters["scale"] == pytest.approx(w @ x)
    assert function.trace_count == 1


def test_higher_orders_and_use_inside_jit():
    assert fuselift.grad(fuselift.grad(lambda x: x**3))(2.0) == 12

    @fuselift.jit
    def descend(w):
        w -= 0.25 * fuselift.grad(lambda v: (v * w).sum())(w)

    descend(w := np.ones(3))
    assert w.tolist() == [0.75] * 3


def test_a_captured_value_takes_effect():
    scale = 1.0
    function = fuselift.grad(fuselift.jit(lambda x: (x * scale).sum()))
    for scale in 1.0, 2.0:
        assert function(np.ones(2)).tolist() == [scale] * 2


def test_errors():
    with pytest.raises(TypeError, match=r"one float, not float64\[3\]"):
        fuselift.grad(np.sin)(floats(3))
    with pytest.raises(TypeError, match=r"int64\[3\]"):
        fuselift.grad(np.mean)(np.arange(3))
    with pytest.raises(TypeError, match="argnums"):
        fuselift.grad(np.sum, 1)(floats(3))
