#!/usr/bin/env python3
"""Time `fuselift.jit` on one thread beside the session, NumPy, numexpr and Numba, and check every result.

    jit.py [--only NAME,...] [--engines jit,session,numpy,numexpr,numba] [--rounds 3]

The rows are the workloads of compare.py, two f64 simulation steps, and calls that do next to nothing.
The engines take turns, and a figure is the best round's median. A dash is what an engine cannot express.
"""

import argparse
import copy
import os
import statistics
import sys
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.special

import compare
import dialects
import fuselift
import jit_numexpr
from workloads import WORKLOADS, Workload

Call = Callable[[], Any]


def heat_step(u: np.ndarray, new: np.ndarray, rate: float) -> np.ndarray:
    new[1:-1, 1:-1] = u[1:-1, 1:-1] + rate * (
        u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
    )
    return new


def nbody_step(position: np.ndarray, velocity: np.ndarray, mass: np.ndarray, dt: float) -> tuple:
    d = position[None, :, :] - position[:, None, :]
    squared = (d * d).sum(axis=2) + 0.01
    pull = mass / (squared * np.sqrt(squared))
    velocity = velocity + dt * (d * pull[:, :, None]).sum(axis=1)
    return position + dt * velocity, velocity


def empty_call(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a + b


def scalar_call(a: np.ndarray, scale: float) -> np.ndarray:
    return np.abs(a) * scale


def plain_cases() -> dict[str, tuple[Callable, tuple]]:
    random = np.random.default_rng(0).random
    return {
        "heat_step": (heat_step, (random((1024, 1024)), np.zeros((1024, 1024)), 0.1)),
        "nbody_step": (nbody_step, (random((1024, 3)), random((1024, 3)), random(1024), 0.01)),
        "empty_call": (empty_call, (random(8), random(8))),
        "scalar_call": (scalar_call, (random(8), 2.0)),
    }


def numpy_function(w: Workload) -> Callable:
    m, body = dialects.array_dialect(np, scipy.special), w.body
    return lambda *xs: body(m, *xs)


def engine_call(engine: str, name: str, function: Callable, args: tuple) -> Call | None:
    workload = WORKLOADS.get(name)
    if engine == "session":
        return compare.ENGINES["fuselift"](workload, 1) if workload else None
    if engine == "numexpr":
        return jit_numexpr.call(workload.body, args) if workload else None
    if engine == "numba":
        import jit_numba

        if not hasattr(jit_numba, name):
            return None
        function = getattr(jit_numba, name)
    elif engine == "jit":
        function = fuselift.jit(function, threads=1)
    return lambda: function(*args)


def is_right(name: str, call: Call, expected: Any) -> bool:
    if name in WORKLOADS:
        return compare.is_right(WORKLOADS[name], call())
    return np.allclose(call(), expected, rtol=1e-10, atol=0)


def median_us(call: Call) -> float:
    """Times batches, as the clock takes a good part of the shortest calls."""
    timer = timeit.Timer(call)
    batch = max(1, int(1e-3 / min(timer.repeat(3, 1))))
    return statistics.median(timer.repeat(7, batch)) / batch * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--engines", default="jit,session,numpy,numexpr,numba")
    parser.add_argument("--only")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if os.environ.get("GLIBC_TUNABLES") != compare.WARM_HEAP:
        os.execve(sys.executable, [sys.executable, *sys.argv], {**os.environ, "GLIBC_TUNABLES": compare.WARM_HEAP})
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

    engines, plain, all_right = options.engines.split(","), plain_cases(), True
    print(f"{'microseconds':20}" + "".join(f"{engine:>13}" for engine in engines))
    for name in options.only.split(",") if options.only else [*WORKLOADS, *plain]:
        function, args = plain.get(name) or (numpy_function(WORKLOADS[name]), tuple(WORKLOADS[name].inputs()))
        expected = function(*copy.deepcopy(args)) if name in plain else None
        calls = {engine: call for engine in engines if (call := engine_call(engine, name, function, args))}
        wrong = [engine for engine, call in calls.items() if not is_right(name, call, expected)]
        rounds = [{engine: median_us(call) for engine, call in calls.items()} for _ in range(options.rounds)]
        cells = {
            engine: f"{min(times[engine] for times in rounds):.2f}" + " WRONG" * (engine in wrong) for engine in calls
        }
        print(f"{name:20}" + "".join(f"{cells.get(engine, '-'):>13}" for engine in engines), flush=True)
        all_right &= not wrong
    sys.exit(not all_right)


if __name__ == "__main__":
    main()
