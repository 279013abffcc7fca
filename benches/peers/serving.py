#!/usr/bin/env python3
"""Measure what serving a model costs, on fuselift beside ONNX Runtime. DIR is from `models.py fetch`.

    serving.py load DIR [NAME...]   load plus first run, and the peak memory of loading and three runs
    serving.py lengths DIR [NAME]   minilm over 50 sequence lengths, when unseen and when seen
    serving.py decode DIR [NAME]    distilgpt2_past generates 256 tokens greedily, from an empty past
    serving.py callers DIR [NAME]   eight threads run one session of minilm

Each measurement has a process of its own, pinned to `--threads` cores. The engines take turns for
`--rounds` rounds, and a figure is the median of the rounds. Peak memory is resident memory, mapped
files included, above that of the process after its imports. It needs Linux.
"""

import argparse
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

PACKAGES = ("fuselift", "onnxruntime")
TOKENS = 256
CALLERS, CALLER_SECONDS = 8, 4.0

Figures = dict[str, Any]


class Engine:
    def __init__(self, package: str, folder: Path, threads: int) -> None:
        self.runtime: Any = importlib.import_module(package)
        self.folder, self.threads = folder, threads

    def session(self) -> Any:
        options = self.runtime.SessionOptions()
        options.intra_op_num_threads = self.threads
        return self.runtime.InferenceSession(str(self.folder / "model.onnx"), options)

    def feeds(self, session: Any) -> dict[str, np.ndarray]:
        return {value.name: np.load(self.folder / f"x{i}.npy") for i, value in enumerate(session.get_inputs())}


def megabytes(field: str) -> float:
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) * 1024 / 1e6


def seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def load(engine: Engine) -> Figures:
    before, start = megabytes("VmRSS"), time.perf_counter()
    session = engine.session()
    loading = time.perf_counter() - start
    feeds = engine.feeds(session)
    runs = [seconds(lambda: session.run(None, feeds)) for _ in range(3)]
    return {
        "load, ms": loading * 1e3,
        "load and first run, ms": (loading + runs[0]) * 1e3,
        "peak memory, MB": megabytes("VmHWM") - before,
        "memory at the end, MB": megabytes("VmRSS") - before,
    }


def lengths(engine: Engine) -> Figures:
    session = engine.session()
    whole = engine.feeds(session)
    session.run(None, whole)
    longest = next(iter(whole.values())).shape[1]
    chosen = np.random.default_rng(0).permutation(np.arange(1, longest))[:50]
    cuts = [{name: array[:, :length].copy() for name, array in whole.items()} for length in chosen]

    def sweep() -> None:
        for feeds in cuts:
            session.run(None, feeds)

    unseen, seen = seconds(sweep), seconds(sweep)
    return {"unseen lengths, ms": unseen * 1e3, "seen lengths, ms": seen * 1e3, "unseen / seen": unseen / seen}


def generate(session: Any, example: dict[str, np.ndarray]) -> list[int]:
    """The model's outputs are the logits and then the new past, in the order of its inputs."""
    past = {name: array[:, :, :0] for name, array in example.items() if name.startswith("past")}
    tokens = [int(example["input_ids"][0, 0])]
    for step in range(TOKENS):
        feeds = {
            "input_ids": np.array([tokens[-1:]], np.int64),
            "attention_mask": np.ones((1, step + 1), np.int64),
            "position_ids": np.array([[step]], np.int64),
        }
        logits, *present = session.run(None, feeds | past)
        past = dict(zip(past, present, strict=True))
        tokens.append(int(logits[0, -1].argmax()))
    return tokens[1:]


def decode(engine: Engine) -> Figures:
    before, session = megabytes("VmRSS"), engine.session()
    example, start = engine.feeds(session), time.perf_counter()
    tokens = generate(session, example)
    speed = TOKENS / (time.perf_counter() - start)
    return {"tokens a second": speed, "peak memory, MB": megabytes("VmHWM") - before, "tokens": tokens}


def compiles(engine: Engine) -> Figures:
    """Decodes under fuselift's profiler."""
    session = engine.session()
    session.start_profiling()
    generate(session, engine.feeds(session))
    step, steps, microseconds = 0, set(), 0.0
    for event in json.loads(Path(session.end_profiling()).read_text()):
        step += event["cat"] == "Session"
        if event["cat"] == "Compile":
            steps.add(step)
            microseconds += event["dur"]
    return {"steps": sorted(steps), "ms": microseconds / 1e3}


def callers(engine: Engine) -> Figures:
    session = engine.session()
    feeds = engine.feeds(session)
    session.run(None, feeds)
    start = time.perf_counter()

    def call(_: int) -> list[float]:
        latencies = []
        while time.perf_counter() < start + CALLER_SECONDS:
            latencies.append(seconds(lambda: session.run(None, feeds)))
        return latencies

    with ThreadPoolExecutor(CALLERS) as pool:
        latencies = np.concatenate(list(pool.map(call, range(CALLERS))))
    return {
        "runs a second": len(latencies) / (time.perf_counter() - start),
        "median, ms": float(np.median(latencies)) * 1e3,
        "99th percentile, ms": float(np.percentile(latencies, 99)) * 1e3,
    }


MEASUREMENTS = {each.__name__: each for each in (load, lengths, decode, compiles, callers)}
DEFAULT_MODELS = {
    "load": ["minilm", "minilm_int8", "resnet50", "distilgpt2"],
    "lengths": ["minilm"],
    "decode": ["distilgpt2_past"],
    "callers": ["minilm"],
}


def in_own_process(measurement: str, package: str, folder: Path, threads: int) -> Figures:
    job = json.dumps([measurement, package, str(folder.resolve()), threads])
    output = subprocess.run([sys.executable, __file__, "--worker", job], check=True, stdout=subprocess.PIPE).stdout
    return json.loads(output)


def work(measurement: str, package: str, folder: str, threads: int) -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    engine = Engine(package, Path(folder), threads)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        print(json.dumps(MEASUREMENTS[measurement](engine)))


def report(measurement: str, folder: Path, threads: int, rounds: int) -> bool:
    """Prints a table. Returns whether the engines agree."""
    for file in folder.glob("model.*"):
        file.read_bytes()  # neither engine pays for a cold disk
    results: dict[str, list[Figures]] = {package: [] for package in PACKAGES}
    for package in PACKAGES * rounds:
        results[package].append(in_own_process(measurement, package, folder, threads))
    texts = {tuple(figures.pop("tokens", ())) for each in results.values() for figures in each}

    print(f"{folder.name:28}" + "".join(f"{package:>13}" for package in PACKAGES))
    for name in results["fuselift"][0]:
        medians = (statistics.median(figures[name] for figures in results[package]) for package in PACKAGES)
        print(f"  {name:26}" + "".join(f"{median:13.2f}" for median in medians))
    if measurement == "decode":
        compiled = in_own_process("compiles", "fuselift", folder, threads)
        print(f"  fuselift compiles in the steps {compiled['steps']} of {TOKENS}, for {compiled['ms']:.0f} ms in all")
        print("  the tokens are the same" if len(texts) == 1 else "  the tokens DIFFER")
    return len(texts) == 1


def main() -> None:
    if sys.argv[1:2] == ["--worker"]:
        return work(*json.loads(sys.argv[2]))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measurement", choices=list(DEFAULT_MODELS))
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    folders = [options.folder / name for name in options.names or DEFAULT_MODELS[options.measurement]]
    agree = [report(options.measurement, folder, options.threads, options.rounds) for folder in folders]
    sys.exit(not all(agree))


if __name__ == "__main__":
    main()
