"""The examples of the manual run, each page in one namespace."""

import pathlib
import re

import numpy as np
import pytest

import fuselift

ROOT = pathlib.Path(__file__).parents[3]


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def magnitude(signature):
    """The bytes of a model that computes the absolute value of its input, by way of `h`."""
    parser = pytest.importorskip("onnx.parser")
    first, *_, last = re.findall(r"\] (\w+)", signature)
    text = f'<ir_version: 8, opset_import: ["" : 17]> g {signature} {{ h = Neg({first}) {last} = Abs(h) }}'
    return parser.parse_model(text).SerializeToString()


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/sessions.md"])
def test_examples(page, tmp_path, monkeypatch):
    examples = blocks(page, "python")
    assert examples
    if "model.onnx" in "".join(examples):
        (tmp_path / "model.onnx").write_bytes(magnitude("(int64[n, m] input_ids) => (int64[n, m] logits)"))
        monkeypatch.chdir(tmp_path)
    space = {"__name__": "example", "tokens": np.array([[101, 7592, 102]], np.int64)}
    for example in examples:
        exec(example, space)


def test_the_reasons_for_recompiles():
    x = np.ones((20, 40), np.float32)
    session = fuselift.InferenceSession(magnitude("(float[n, m] x) => (float[n, m] y)"))
    session.run(None, {"x": x})
    session.run(None, {"x": np.ones((20, 80), np.float32)[:, ::2]})
    session.run(["h"], {"x": x})

    @fuselift.jit
    def double(x):
        return 2 * x

    double(x)
    double(x.astype(np.float64))
    [sample] = [block for block in blocks("docs/debugging.md", "text") if block.startswith("kernel 0:")]
    assert sample.splitlines() == [*session.statistics().recompiles, *double.statistics().recompiles]
