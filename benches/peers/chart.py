#!/usr/bin/env python3
"""Draw fuselift's speed against the best peer as an SVG bar chart.

    chart.py "1 thread=one.json" "2 threads=two.json" > chart.svg

The files come from `compare.py --json`. Speeds are capped as in its report.
"""

import json
import sys
from html import escape
from pathlib import Path

from compare import speedups

COLOURS = ("#1f6feb", "#e3872d", "#3fa45b")
LEFT, TOP, UNIT, BAR, CAP = 160, 44, 120, 9, 4


def text(x: float, y: float, content: str, anchor: str = "start", size: int = 12) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" font-size="{size}">{escape(content)}</text>'


def rectangle(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{height:.0f}" fill="{colour}"/>'


def chart(series: dict[str, dict[str, float]]) -> str:
    names = list(next(iter(series.values())))
    row = BAR * len(series) + 7
    width, bottom = LEFT + CAP * UNIT + 50, TOP + row * len(names)
    parts = [rectangle(0, 0, width, bottom + 44, "white")]
    for speed in range(CAP + 1):
        parts.append(rectangle(LEFT + speed * UNIT, TOP - 6, 1, bottom - TOP + 6, "#444" if speed == 1 else "#ddd"))
        parts.append(text(LEFT + speed * UNIT, bottom + 14, f"{speed}×", "middle"))
    parts.append(text(LEFT + CAP * UNIT / 2, bottom + 34, f"speed against the best peer, capped at {CAP}×", "middle"))
    parts += [text(LEFT - 8, TOP + row * (k + 0.5), name, "end") for k, name in enumerate(names)]
    for number, (colour, (title, speeds)) in enumerate(zip(COLOURS, series.items())):
        parts += [rectangle(LEFT + number * UNIT, 12, 12, 12, colour), text(LEFT + number * UNIT + 18, 22, title)]
        for k, name in enumerate(names):
            y, length = TOP + row * k + BAR * number, speeds[name] * UNIT
            parts.append(rectangle(LEFT, y, length, BAR - 1, colour))
            parts.append(text(LEFT + length + 4, y + BAR - 1, f"{speeds[name]:.1f}", size=9))
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 44}" font-family="sans-serif">'
    return "\n".join([opening, *parts, "</svg>"])


def main() -> None:
    if len(sys.argv) < 2 or not all("=" in argument for argument in sys.argv[1:]):
        sys.exit(__doc__)
    files = dict(argument.split("=", 1) for argument in sys.argv[1:])
    print(chart({title: speedups(json.loads(Path(file).read_text()), "fuselift-cli") for title, file in files.items()}))


if __name__ == "__main__":
    main()
