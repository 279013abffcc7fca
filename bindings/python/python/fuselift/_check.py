"""What `check` and `statistics` return."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _native


class CheckReport:
    """What a call beside the interpreter has found. It prints as `fuselift check` does."""

    def __init__(self, report: _native.Report) -> None:
        self._report = report

    @property
    def ok(self) -> bool:
        """Whether every kernel is right, and every output is finite."""
        return bool(self.to_dict()["ok"])

    def to_json(self) -> str:
        """What `fuselift check --json` prints."""
        return self._report.json()

    def to_dict(self) -> dict[str, Any]:
        return dict(json.loads(self.to_json()))

    def reproducer(self) -> tuple[str, dict[str, np.ndarray]] | None:
        """The kernel at fault, if any: the text of a .fl file, and its inputs by name."""
        return self._report.reproducer()

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return self._report.text().rstrip()


@dataclass(frozen=True, kw_only=True)
class Statistics:
    """How often new code was needed, and why. Warm calls count nothing."""

    misses: int
    """Launches that found no code for their sizes and strides."""
    cache_hits: int
    """The misses whose code had been compiled for an equal kernel."""
    compiles: int
    """The misses whose code was compiled."""
    recompiles: list[str]
    """Why earlier code, or an earlier trace, did not do."""
