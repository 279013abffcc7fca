"""Prints the worst error of each f64 function, in ULP, from the `f64_candidates` test's output on stdin."""

import math
import struct
import sys
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import mpmath as mp

mp.mp.prec = 160

REFERENCES: dict[str, Callable[..., Any]] = {
    "rsqrt": lambda x: 1 / mp.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + mp.exp(-x)),
    "pow": mp.power,
}


def to_float(bits: str) -> float:
    return float(struct.unpack("<d", struct.pack("<Q", int(bits)))[0])


def error(name: str, x: float, y: float, result: float) -> float:
    """Results that are not finite are left to the tests."""
    if not math.isfinite(result):
        return 0.0
    operands = (mp.mpf(x), mp.mpf(y)) if name in ("pow", "atan2") else (mp.mpf(x),)
    expected = (REFERENCES.get(name) or getattr(mp, name))(*operands)
    unit = mp.ldexp(1, max(mp.frexp(expected)[1] - 53, -1074))
    return float(abs(result - expected) / unit)


def main() -> None:
    worst: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for line in sys.stdin:
        if line.startswith("candidate "):
            _, name, target, *numbers = line.split()
            worst[name][target] = max(worst[name][target], error(name, *map(to_float, numbers)))
    for name, errors in worst.items():
        print(f"{name:8}", *(f"{target} {ulp:.2f}" for target, ulp in errors.items()))


if __name__ == "__main__":
    main()
