"""The examples of the manual run, each page in one namespace."""

import pathlib
import re

import pytest

ROOT = pathlib.Path(__file__).parents[3]


@pytest.mark.parametrize(("page", "section"), [("docs/python.md", ""), ("README.md", "## From Python")])
def test_examples(page, section):
    text = (ROOT / page).read_text()
    text = text.partition(section)[2].partition("\n## ")[0] if section else text
    examples = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert examples
    space = {"__name__": "example"}
    for example in examples:
        exec(example, space)
