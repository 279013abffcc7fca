"""What a notebook shows for a jitted function and for a report."""

import gc
import json
import re
import weakref
from html.parser import HTMLParser

import numpy as np
import pytest

import fuselift


class Shown(HTMLParser):
    def __init__(self, value):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(value._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    @property
    def frame(self):
        [frame] = [attributes for tag, attributes in self.tags if tag == "iframe"]
        return frame

    @property
    def report(self):
        return json.loads(re.search(r'application/json">(.*?)</script>', self.frame["srcdoc"], re.DOTALL)[1])


def test_a_report_shows_its_page_in_a_sandbox():
    def function(x):
        return np.exp(x)

    function.__name__ = "\"'></iframe><b>&amp;"
    jitted = fuselift.jit(function)
    report = jitted.explain(np.ones(8), timing=False)
    shown = Shown(report)
    assert [tag for tag, _ in shown.tags] == ["iframe"]
    assert shown.frame["sandbox"] == "allow-scripts"
    assert shown.frame["srcdoc"] == report.to_html()
    assert {tag for tag, _ in Shown(jitted).tags} == {"iframe", "p", "code"}


def test_before_the_first_call_it_says_what_to_do():
    def function(x):
        raise AssertionError

    function.__name__ = "<b>"
    shown = Shown(fuselift.jit(function))
    assert "<b> has no traced call" in shown.text
    assert {tag for tag, _ in shown.tags} == {"p", "code"}


def test_showing_a_function_neither_runs_it_nor_touches_or_keeps_its_arrays():
    @fuselift.jit
    def step(weights, gradient, rate):
        weights -= rate * gradient

    weights, gradient = np.ones((30, 40), np.float32), np.ones((30, 40), np.float32)
    step(weights, gradient, 0.25)
    reference = weakref.ref(gradient)
    del gradient
    gc.collect()
    assert reference() is None

    report = Shown(step).report
    assert {"name": "weights", "type": "f32[30, 40]"} in report["inputs"]
    assert report["kernels"][0]["seconds"] > 0
    assert (weights == 0.75).all()
    assert step.trace_count == 1


@pytest.mark.parametrize("view", [lambda x: x.T, lambda x: x[::-2, ::3], lambda x: np.broadcast_to(x[0], (9, 48))])
def test_the_page_is_for_the_layouts_and_the_sizes_that_were_traced(view):
    function = fuselift.jit(lambda x, rows, count: x[rows][:count] + x.sum())
    arguments = view(np.ones((64, 48))), np.array([5, 1, 7, 2]), 3
    expected = json.loads(function.explain(*arguments, timing=False).to_json(stages=True))
    report = Shown(function).report
    assert report["inputs"] == expected["inputs"]
    assert report["codes"] == expected["codes"]


def test_made_up_data_that_fails_gives_a_note():
    function = fuselift.jit(lambda table, rows: table[rows - 100])
    function(np.ones(4), np.array([100, 101]))
    assert "cannot run on made-up data" in Shown(function).text
