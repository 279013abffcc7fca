"""The examples of the manual run."""

import re
from pathlib import Path

import torch

from fuselift.torch import backend

PAGE = Path(__file__).parents[4] / "docs/pytorch.md"


def test_examples(programs):
    # A package that is built in place has no entry point.
    if "fuselift" not in torch.compiler.list_backends():
        torch._dynamo.register_backend(backend, name="fuselift")
    model, x = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.GELU()), torch.randn(4, 8)
    space = {"torch": torch, "model": model}
    for example in re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL):
        exec(example, space)  # noqa: S102
    torch.testing.assert_close(space["model"](x), model(x))
    assert programs.kernels
