"""A call like the one that was traced, for a notebook to show. It keeps none of the user's arrays."""

import html
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._native import Executable, numpy_dtype


@dataclass(frozen=True)
class InputLayout:
    dtype: str
    shape: list[int]
    # In bytes. None for a dense, row-major array.
    strides: tuple[int, ...] | None = None
    # The value of a Python number, which may give a size.
    number: Any = None

    def made_up(self) -> np.ndarray:
        """Its integers are 0, which is a valid index into any table."""
        dtype = numpy_dtype(self.dtype)
        element = self.number if self.number is not None else 0 if dtype.kind in "iu" else 0.5
        if self.strides is None or 0 in self.shape or any(stride % dtype.itemsize for stride in self.strides):
            return np.full(self.shape, element, dtype)
        reaches = [(size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True)]
        memory = np.full(sum(map(abs, reaches)) // dtype.itemsize + 1, element, dtype)
        first = -sum(reach for reach in reaches if reach < 0)
        return np.ndarray(self.shape, dtype, memory.view(np.uint8).data, first, self.strides)


@dataclass(frozen=True)
class Example:
    executable: Executable
    inputs: list[InputLayout]


def shown(name: str, example: Example | None) -> str:
    """What a notebook shows for a jitted function. Its Python code does not run."""
    function = f"<code>{html.escape(name)}</code>"
    explain = f"<code>{html.escape(name)}.explain(...)</code>"
    if example is None:
        return f"<p>{function} has no traced call to show yet. Call it, or show {explain} with its arguments.</p>"
    try:
        page = example.executable.explain(*(layout.made_up() for layout in example.inputs))._repr_html_()
    except (ValueError, MemoryError) as error:
        problem = html.escape(str(error))
        return f"<p>{function} cannot run on made-up data: {problem}. Show {explain} with its arguments.</p>"
    return f"{page}<p>{function} at the sizes of its latest trace, on made-up data. For other calls, show {explain}.</p>"
