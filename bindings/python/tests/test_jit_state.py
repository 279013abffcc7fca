"""A trace is never stale: whatever the function reads from outside takes effect in the next call."""

import collections
import dataclasses
import enum
import functools
import gc
import math
import random
import sys
import time
import types
import weakref

import numpy as np
import pytest

import fuselift
from against_numpy import assert_same, check, floats

X = floats(5)
pytestmark = pytest.mark.filterwarnings("error")

MODULE = """
import collections, dataclasses, functools, math, types
import numpy as np
import fuselift

scale, weights, table, flags = 2.0, np.arange(5.0), {"a": [1, np.ones(5)]}, {"on"}
settings = types.SimpleNamespace(rate=0.5, inner=types.SimpleNamespace(bias=np.ones(5)))

class Config:
    gain = 3
    offsets = np.ones(5)

    @staticmethod
    def scaled(x):
        return x * scale

    @classmethod
    def get(cls, name):
        return getattr(cls, name, 1)

    @staticmethod
    def imported():
        import jitted_module as module

        return module.scale

key = "gain"

class Rate(float):
    unit = 1

class Label(str):
    __slots__ = ("weight",)

class Pair(tuple):
    unit = 1

class Point(collections.namedtuple("Point", "x y")):
    unit = 1

class Node:
    unit = 1

rate, label, pair, point, nodes = Rate(2), Label("a"), Pair((1, 2)), Point(1, 2), {Node()}
label.weight, Config.node = 1, Node()

@dataclasses.dataclass
class Layer:
    w: np.ndarray
    slope: float = 0.1

    @property
    def doubled(self):
        return self.w * 2 * scale

    def __call__(self, x):
        return x * self.doubled + self.slope * type(self).factor

    factor = 1

class Shifted(Layer):
    def __call__(self, x):
        return super().__call__(x) + 1

layer, shifted = Layer(np.ones(5)), Shifted(np.ones(5))

def helper(x, shift=1.0):
    return x * scale + shift

def with_a_class(x):
    class Local:
        factor = scale

    return x * Local.factor

@functools.cache
def window(length):
    return np.ones(length)

inner = fuselift.jit(lambda x: x * scale)
bound = functools.partial(helper, shift=weights)
"""

# An expression of x, and changes after each of which its value differs.
CHANGES = [
    ("x * scale", ["scale = 3.0", "scale = 4.0", "scale = 5", "scale = np.arange(5)", "scale = np.float32(7)"]),
    ("1 / (x * 0 * scale)", ["scale = -0.0", "scale = 0.0"]),
    ("x + weights", ["weights[0] = 9", "weights = -weights", "weights = weights[:1]", "weights = np.int8([1] * 5)"]),
    ("x + np.exp(weights * 2).sum() + weights[1]", ["weights[1] = 3", "weights *= 0.5"]),
    ("x * np.linalg.det(np.diag(weights + 1))", ["weights[1] = 3", "weights = np.ones(2)"]),
    ("x if weights[0] > 0 else -x", ["weights[0] = 1", "weights[0] = -1"]),
    ("x * table['a'][0] + table['a'][-1] + len(table)", ["table['a'][0] = 2", "table['a'][1][0] = 5", "table[1] = 1"]),
    ("x * ('on' in flags)", ["flags.clear()", "flags.add('on')"]),
    ("x * settings.rate + settings.inner.bias", ["settings.rate = 2", "settings.inner.bias[:] = 0"]),
    ("x * getattr(settings, 'ext' + 'ra', 1)", ["settings.extra = 2", "del settings.extra"]),
    ("x * Config.gain + Config.offsets * 2", ["Config.gain = 4", "Config.offsets[0] = 7"]),
    ("Config.scaled(x) + Config().gain", ["scale = 9.0", "Config.gain = 1"]),
    ("layer(x)", ["layer.w[0] = 3", "layer.slope = 1.0", "scale = 7.0", "Layer.factor = 2", "layer = Layer(weights)"]),
    ("shifted(x)", ["shifted.w[0] = 3", "scale = 7.0", "Layer.factor = 2", "Shifted.factor = 3"]),
    ("Layer(x)(x)", ["scale = 7.0", "Layer.factor = 2", "Layer.__call__ = lambda self, x: x"]),
    ("helper(x)", ["scale = 3.0", "helper.__defaults__ = (2.0,)", "helper = np.sin", "helper = lambda x: x"]),
    ("inner(x) + bound(x)", ["scale = 3.0", "weights[0] = 5"]),
    ("np.array([x[k] * scale for k in range(2)]) * math.sqrt(scale)", ["scale = 3.0", "scale = 4.0"]),
    ("with_a_class(x)", ["scale = 3.0", "scale = 4.0"]),
    ("x * window(len(x))", ["window(5)[0] = 2", "window.cache_clear()"]),
    ("dataclasses.replace(layer, slope=2.0).slope * x + dataclasses.asdict(layer)['w']", ["layer.w[0] = 3"]),
    ("x * rate * rate.unit", ["Rate.unit = 2", "rate.unit = 3", "rate.unit = np.ones(5)", "rate.unit[0] = 2"]),
    ("x * rate.unit", ["rate.unit = rate", "rate = Rate(2)"]),
    ("x * label.weight", ["label.weight = 2", "label = Label('a'); label.weight = 3"]),
    ("x * pair.unit + point.unit", ["Pair.unit = 2", "pair.unit = 3", "Point.unit = 2", "point.unit = 3"]),
    ("x * sum(node.unit for node in nodes)", ["Node.unit = 2", "[*nodes][0].unit = 3"]),
    ("x * Config.node.unit", ["Config.node.unit = 2", "del Config.node.unit"]),
    ("x * getattr(Config, key[:2] + 'in') + hasattr(Config, 'more')", ["Config.gain = 4", "Config.more = 0"]),
    ("x * Config.get(key) + Config.get('more')", ["Config.gain = 4", "Config.more = 0"]),
    ("x * Config.imported()", ["scale = 3.0"]),
    ("abs(x)", ["abs = np.negative"]),
    ("x * __import__('jitted_module').scale", ["scale = 3.0"]),
]


@pytest.mark.parametrize(("expression", "changes"), CHANGES, ids=[expression for expression, _ in CHANGES])
def test_a_change_takes_effect(expression, changes, monkeypatch):
    module = types.ModuleType("jitted_module")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(MODULE, vars(module))
    function = eval(f"lambda x: {expression}", vars(module))
    jitted, previous = fuselift.jit(function), None
    for change in ["", *changes]:
        exec(change, vars(module))
        with np.errstate(divide="ignore"):
            expected = function(X)
        assert not np.array_equal(expected, previous), f"{change} changes nothing"
        assert_same(jitted(X), previous := expected, f"the result after {change!r}")
        traces = jitted.trace_count
        assert_same(jitted(X), expected)
        assert jitted.trace_count == traces


def test_captured_arrays_and_changing_numbers_need_no_new_traces():
    weights, rate = floats(5), 0.0
    jitted = fuselift.jit(lambda x: x * np.tanh(weights) * rate)
    for step in range(10):
        weights, rate = weights + 1, step / 10
        assert_same(jitted(X), X * np.tanh(weights) * rate)
    assert jitted.trace_count == 2


def test_scalars_are_arguments_of_the_code():
    def step(x, rate, t, *, beta=0.9):
        return x * rate / (1 - beta**t) * math.sqrt(rate) + np.exp(-rate) + min(rate, 0.5) + float(t) + np.float32(rate)

    assert check(step, *((X, 0.1 * t, t) for t in range(1, 9))).trace_count == 1
    shifted = check(
        lambda x, k: (x[k:] - x[:-k], np.roll(x, k), x[k], np.arange(k)), *((floats(20), k) for k in (2, 3, 7))
    )
    assert shifted.trace_count == 1


def test_scalars_in_control_flow_and_as_axes():
    def function(x, axis, times, threshold, mode):
        for _ in range(times):
            x = x * 2 if threshold > 0.5 else x - threshold
        return {"sum": np.sum, "max": np.max}[mode](x, axis=axis, keepdims=times > 1)

    x = floats(3, 4)
    calls = [(x, 0, 1, 0.1, "sum"), (x, 1, 1, 0.1, "sum"), (x, 1, 2, 0.1, "sum"), (x, 1, 2, 0.9, "sum")]
    assert check(function, *calls, (x, None, 2, 0.9, "max"), (x, 0, 1, 0.2, "sum")).trace_count == 5
    check(lambda x, p: x**p, *((abs(X), p) for p in (2, 3, 0.5, 2.5, 1.5, -1, np.float64(2), True)))


def test_python_arithmetic_keeps_its_meaning():
    jitted = check(lambda x, a, b: (x * (a / b), a**b, a // b), (X, 3, 2), (X, 10, 30), (X, 2, -1))
    with pytest.raises(ZeroDivisionError):
        jitted(X, 1, 0)


def test_keywords_and_containers():
    Point = collections.namedtuple("Point", "x y")

    @dataclasses.dataclass(frozen=True, slots=True)
    class Result:
        total: np.ndarray

    class Mode(enum.Enum):
        UP, DOWN = 1, -1

    def function(point, *rest, mode=Mode.UP, **named):
        return Point(point.y * mode.value, rest[0]["a"][1]), Result(point.x + sum(named.values()))

    jitted = fuselift.jit(function)
    for named in {}, {"u": 1}, {"u": 2, "v": X}, {"v": 3}, {"mode": Mode.DOWN}:
        args = Point(X, -X), {"a": [0, X * 2]}
        (point, result), (expected_point, expected) = jitted(*args, **named), function(*args, **named)
        assert_same((point, result.total), (expected_point, expected.total))
        assert type(result) is Result


class Optimiser:
    def __init__(self):
        self.weights, self.momentum, self.steps, self.losses = floats(5), None, 0, []

    def step(self, target):
        error = self.weights - target
        self.steps += 1
        self.momentum = error if self.momentum is None else 0.9 * self.momentum + error
        self.weights -= self.momentum / math.sqrt(self.steps) * 0.1
        self.losses.append(float(error @ error))

    jitted_step = fuselift.jit(step)


def test_a_method_changes_its_object():
    for _ in range(2):
        ours, theirs = Optimiser(), Optimiser()
        weights = ours.weights
        for _ in range(5):
            ours.jitted_step(X + 1)
            theirs.step(X + 1)
            assert_same(vars(ours), vars(theirs))
        assert ours.weights is weights
    assert Optimiser.jitted_step.trace_count == 2


def test_assignments_happen_in_every_call(capsys):
    calls, total, log = 0, np.zeros(5), []

    @fuselift.jit
    def function(x, state):
        nonlocal calls
        calls += 1
        total[:] += x
        state["last"] = x * calls
        log.append(len(x))
        print("sum", x[:2].sum())

    for call in range(1, 6):
        function(X, state := {})
        assert_same((calls, total, state, log), (call, X * call, {"last": X * call}, [5] * call))
    assert capsys.readouterr().out == f"sum {X[:2].sum()}\n" * 5
    assert function.trace_count == 2


GENERATOR, COUNTER = np.random.default_rng(), iter(range(10**6))


class Noise:
    @staticmethod
    def like(x):
        return np.random.rand(*x.shape)

    @staticmethod
    def imported():
        from random import uniform

        return uniform(0, 1)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + np.random.normal(size=x.shape),
        lambda x: x + np.random.default_rng().random(),
        lambda x: x + GENERATOR.random(len(x)),
        lambda x: x + random.random(),
        lambda x: x + Noise.like(x),
        lambda x: x + Noise.imported(),
        lambda x: x * time.perf_counter(),
        lambda x: x + next(COUNTER),
    ],
)
def test_what_differs_each_time_is_not_frozen(function):
    jitted = fuselift.jit(function)
    with pytest.warns(RuntimeWarning, match="traced again for each call"):
        assert len({jitted(X).tobytes() for _ in range(4)}) == 4


def test_numpys_settings_are_not_frozen():
    jitted = fuselift.jit(lambda x: x.round(np.get_printoptions()["precision"]))
    with np.printoptions(precision=1):
        assert_same(jitted(X), X.round(1))
    with np.printoptions(precision=2), pytest.warns(RuntimeWarning, match="get_printoptions"):
        assert_same(jitted(X), X.round(2))


def test_decorators_recursion_and_nesting():
    def doubling(function):
        @functools.wraps(function)
        def wrapper(*args):
            return 2 * function(*args)

        return wrapper

    @fuselift.jit
    @doubling
    def power(x, n):
        return x if n == 1 else x * power(x, n - 1)

    assert_same(power(X, 3), 8 * X**3)
    assert_same(fuselift.jit(lambda x: fuselift.jit(lambda y: y * x)(x + 1))(X), (X + 1) * X)


def test_a_function_that_refers_to_itself_is_collected():
    def make():
        jitted = fuselift.jit(lambda x: x * (jitted is not None))
        jitted(X)
        return weakref.ref(jitted)

    reference = make()
    gc.collect()
    assert reference() is None


def test_scalars_can_be_copied():
    point = dataclasses.make_dataclass("Point", ["x"])
    check(lambda x, s: x * dataclasses.asdict(point(s))["x"], (X, 2.0), (X, 3.0))


class Litter:
    """Each one that is collected leaves another, so every collection runs a finaliser that changes a global."""

    def __init__(self):
        self.itself = self

    def __del__(self):
        collected.append(None)
        if collected[0] == "go on":
            Litter()


collected = []


def test_finalisers_that_run_meanwhile_are_no_part_of_a_trace():
    jitted, thresholds = fuselift.jit(lambda x: np.tanh(x * 2 + 1).sum()), gc.get_threshold()
    collected[:] = ["go on"]
    Litter()
    gc.set_threshold(1, 1, 1000)
    try:
        for _ in range(3):
            jitted(X)
    finally:
        gc.set_threshold(*thresholds)
        collected[0] = "stop"
    assert len(collected) > 1
    assert jitted.trace_count == 1
