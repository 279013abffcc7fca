"""State that traced code reaches as it is, and not through a stand-in."""

import copy

import numpy as np
import pytest

import fuselift
from against_numpy import assert_same, floats

X = floats(5)

MODULE = """
import types
import numpy as np

class Shared:
    log, weights, nested = [], np.ones(3), {"inner": types.SimpleNamespace(count=0)}

thing = types.SimpleNamespace(rate=1.0)

def state():
    return Shared.log, Shared.weights, Shared.nested["inner"].count, vars(thing)
"""


@pytest.mark.filterwarnings("ignore:.*traced again")
@pytest.mark.parametrize(
    "body",
    [
        "Shared.log.append(1); return x",
        "Shared.weights += 1; return x * Shared.weights",
        "Shared.nested['inner'].count += 1; return x",
        "vars(thing)['rate'] = s; return x * thing.rate",
        "thing.rate = s; return x * vars(thing)['rate']",
        "thing.new = s; y = x * len(vars(thing)); thing.other = 1; del thing.new; return y",
    ],
)
def test_each_call_has_the_functions_effect(body):
    def history(decorate):
        space = {"__name__": "user"}
        exec(f"{MODULE}\ndef function(x, s): {body}", space)  # noqa: S102
        function = decorate(space["function"])
        return [copy.deepcopy((function(np.arange(3.0), s), space["state"]())) for s in (1.0, 1.0, 1.0, 2.0)]

    assert_same(history(fuselift.jit), history(lambda function: function))


class AttributeDict(dict):
    __getattr__ = dict.__getitem__


OPTIONS = AttributeDict()


def test_a_global_whose_missing_attributes_raise_key_error():
    jitted = fuselift.jit(lambda x: x * OPTIONS.scale)
    for scale in 1, 2, 3:
        OPTIONS["scale"] = scale
        assert_same(jitted(X), X * scale)
    jitted(X)
    assert jitted.trace_count == 3


def test_a_number_that_is_stored_in_a_class():
    class Last:
        rate = [0.0]  # noqa: RUF012

    @fuselift.jit
    def function(x, rate):
        Last.rate[0] = rate
        return x * rate

    function(X, 1.0)
    with pytest.warns(RuntimeWarning, match="traced again"):
        function(X, 1.0)
    function(X, 2.0)
    assert Last.rate == [2.0]
