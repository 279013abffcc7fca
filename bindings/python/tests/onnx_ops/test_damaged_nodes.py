"""Every op with attributes and inputs that make no sense: the import gives an error, or a model."""

import re
import warnings

import pytest

import fuselift

onnx = pytest.importorskip("onnx")

NUMBERS = [0, -1, -7, 3, 2**31, 2**62, 2**63 - 1, -(2**63)]


def damaged_attributes(attribute):
    if attribute.type == attribute.INT:
        yield from NUMBERS
    elif attribute.type == attribute.FLOAT:
        yield from [0.0, -1.0, float("inf"), float("nan")]
    elif attribute.type == attribute.INTS and attribute.ints:
        yield from ([number] * len(attribute.ints) for number in NUMBERS)
        yield from [[*attribute.ints, 1], attribute.ints[1:] or [1, 1, 1]]
    elif attribute.type == attribute.STRING:
        yield from ["", attribute.s[1:], attribute.s * 2]


def damaged_shapes(shape):
    yield from [
        [],
        shape[1:],
        [*shape, 2],
        [0] * len(shape),
        [1] * len(shape),
        [2**20] * len(shape),
        [2**40] * len(shape),
    ]


def damaged_models(model):
    def copy():
        return onnx.load_from_string(model.SerializeToString())

    for position, attribute in enumerate(model.graph.node[0].attribute):
        for value in damaged_attributes(attribute):
            damaged = copy()
            damaged.graph.node[0].attribute[position].CopyFrom(onnx.helper.make_attribute(attribute.name, value))
            yield damaged
    for position, value in enumerate(model.graph.input):
        dtype, shape = value.type.tensor_type.elem_type, [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        types = [(dtype, other) for other in damaged_shapes(shape)] + [(onnx.TensorProto.BOOL, shape)]
        for other in types:
            damaged = copy()
            damaged.graph.input[position].CopyFrom(onnx.helper.make_tensor_value_info(value.name, *other))
            yield damaged


def loads(model):
    """A panic is no `Exception`, so it fails the test."""
    try:
        fuselift.InferenceSession(model.SerializeToString())
    except Exception as error:  # noqa: BLE001 - each kind of error has its own class
        assert not re.search("internal|panic|bug", str(error), re.IGNORECASE), onnx.printer.to_text(model)
        return False
    return True


def test_damaged_nodes_give_errors():
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        models = [case.model for case in load_model_tests(kind="node") if len(case.model.graph.node) == 1]
    # For each attribute of each op, one model that has it.
    chosen = {}
    for model in models:
        node = model.graph.node[0]
        for name in [len(node.input), *(attribute.name for attribute in node.attribute)]:
            chosen.setdefault((node.op_type, name), model)
    distinct = {id(model): model for model in chosen.values() if loads(model)}.values()
    outcomes = [loads(damaged) for model in distinct for damaged in damaged_models(model)]
    assert outcomes.count(False) > 1000
