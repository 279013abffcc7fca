"""The text of a straight-line Python function, which drops each variable after its last use."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

# Not attributes, and not the keywords of a call.
_NAMES = re.compile(r"(?<![.\w])[A-Za-z_]\w*\b(?!=)")


class _Line(NamedTuple):
    text: str
    defines: list[str]
    uses: list[str]
    is_pure: bool


class Source:
    def __init__(self, known: Mapping[str, object]) -> None:
        self._globals = dict(known)
        self._lines: list[_Line] = []

    def constant(self, value: object, kind: str) -> str:
        """A name for any object. The user's strings thus never become code."""
        name = f"{kind}{len(self._globals)}"
        self._globals[name] = value
        return name

    def assign(
        self, names: list[str], expression: str, *, unpacks: bool = False, is_pure: bool = False, comment: str = ""
    ) -> None:
        """A pure line is left out if nothing uses its result."""
        targets = f"[{', '.join(names)}]" if unpacks else names[0]
        text = f"{targets} = {expression}" + (f"  # {comment}" if comment else "")
        self._lines.append(_Line(text, names, _NAMES.findall(expression), is_pure))

    def run(self, statement: str, *, comment: str = "") -> None:
        text = statement + (f"  # {comment}" if comment else "")
        self._lines.append(_Line(text, [], _NAMES.findall(statement), is_pure=False))

    def finish(self, name: str, parameter: str) -> tuple[str, Any]:
        """The text and the function. The last line must return."""
        variables = {variable for line in self._lines for variable in line.defines}
        live: set[str] = set()
        backwards: list[str] = []
        for line in reversed(self._lines):
            if line.is_pure and live.isdisjoint(line.defines):
                continue
            uses = [variable for variable in line.uses if variable in variables]
            dead = [variable for variable in dict.fromkeys(uses + line.defines) if variable not in live]
            if dead and backwards:
                backwards.append(f"del {', '.join(dead)}")
            backwards.append(line.text)
            live.difference_update(line.defines)
            live.update(uses)
        text = "\n    ".join([f"def {name}({parameter}):", *reversed(backwards)])
        exec(compile(text, "<fuselift>", "exec"), self._globals)  # noqa: S102
        return text, self._globals.pop(name)
