#!/usr/bin/env python3
"""Compile models to standalone WebAssembly, and check and time them under wasmtime and Node.

    standalone.py DIR [NAME...] [--relaxed-simd] [--time-limit SECONDS]

DIR is from `models.py fetch`, whose expected outputs are ONNX Runtime's. $FUSELIFT names the
program, built with the feature `wasmtime`. Each call copies its inputs in and its outputs out.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

PROGRAM = os.environ.get("FUSELIFT", "fuselift")
TOLERANCE = 1e-4

Figures = dict[str, float]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def under_wasmtime(module: Path, inputs: dict[str, Path], output: str, flags: list[str]) -> tuple[np.ndarray, Figures]:
    flags = [*flags, f"--output={output}", *(f"--input={name}={path}" for name, path in inputs.items())]
    folder = module.parent / "outputs"
    output_of(PROGRAM, "run", module, *flags, "--output-dir", folder)
    return np.load(next(folder.iterdir())), json.loads(output_of(PROGRAM, "bench", module, *flags, "--json"))


def under_node(module: Path, inputs: dict[str, Path], dtype: np.dtype) -> tuple[np.ndarray, Figures]:
    described, result = {}, module.parent / "output.bin"
    for number, (name, path) in enumerate(inputs.items()):
        array, raw = np.load(path), module.parent / f"input{number}.bin"
        array.tofile(raw)
        described[name] = {"path": str(raw), "shape": array.shape}
    figures = json.loads(output_of("node", Path(__file__).with_suffix(".mjs"), module, json.dumps(described), result))
    return np.fromfile(result, dtype).reshape(figures.pop("shape")), figures


def check(folder: Path, scratch: Path, compile_flags: list[str], run_flags: list[str]) -> bool:
    """Print a row for each engine. Returns whether the first output is right under both."""
    graph, module = onnx.load(folder / "model.onnx", load_external_data=False).graph, scratch / "model.wasm"
    weights = {weight.name for weight in graph.initializer}
    fed = [value for value in graph.input if value.name not in weights]
    inputs = {value.name: folder / f"x{number}.npy" for number, value in enumerate(fed)}
    output_of(PROGRAM, "compile", folder / "model.onnx", "--emit", "wasm", "-o", module, *compile_flags)

    want, all_right = np.load(folder / "y0.npy"), True
    for engine, (got, figures) in {
        "wasmtime": under_wasmtime(module, inputs, graph.output[0].name, run_flags),
        "node": under_node(module, inputs, want.dtype),
    }.items():
        error = np.linalg.norm(got - want) / np.linalg.norm(want) if got.shape == want.shape else np.inf
        right = bool(error < TOLERANCE)
        all_right &= right
        print(
            f"{folder.name:12} {engine:9} load {figures['compile_ms']:7.0f} ms, first {figures['first_us'] / 1e3:7.1f}"
            f" ms, warm {figures['median_us'] / 1e3:7.1f} ms; error {error:.1e}{'' if right else ' WRONG'}",
            flush=True,
        )
    return all_right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=["resnet50", "minilm"])
    parser.add_argument("--relaxed-simd", action="store_true")
    parser.add_argument("--time-limit", metavar="SECONDS", help="shows what a limit costs under wasmtime")
    options = parser.parse_args()
    compile_flags = ["--relaxed-simd"] if options.relaxed_simd else []
    run_flags = ["--time-limit", options.time_limit] if options.time_limit else []
    right = []
    for name in options.names:
        with tempfile.TemporaryDirectory() as scratch:
            right.append(check(options.folder / name, Path(scratch), compile_flags, run_flags))
    sys.exit(not all(right))


if __name__ == "__main__":
    main()
