#!/usr/bin/env python3
"""Time how soon a precompiled module is ready to run, beside ONNX Runtime loading the same model.

    scripts/install-c --runtime-only PREFIX
    fuselift compile MODEL.onnx -o MODEL.flm
    loading.py PREFIX/lib/libfuselift-runtime.so MODEL.flm MODEL.onnx

Each measurement has a process of its own, which has loaded its library and finds its file in the
page cache. The engines take turns, and a figure is the median of the rounds.
"""

import argparse
import ctypes
import os
import statistics
import subprocess
import sys
import time


def load_module(arguments: argparse.Namespace) -> float:
    """From nothing to a function on a device, with every byte of the file checked."""
    library = ctypes.CDLL(os.path.abspath(arguments.library))
    library.fuselift_status_message.restype = ctypes.c_char_p

    def make(name: str, *given: object) -> ctypes.c_void_p:
        function, result = library[f"fuselift_{name}"], ctypes.c_void_p()
        function.restype = ctypes.c_void_p
        if status := function(*given, ctypes.byref(result)):
            sys.exit(library.fuselift_status_message(ctypes.c_void_p(status)).decode())
        return result

    start = time.perf_counter()
    instance = make("instance_create", None)
    device = make("device_create", instance, b"threaded", ctypes.c_size_t(0))
    module = make("module_load_file", instance, os.fsencode(arguments.module))
    make("function_lookup", module, make("module_function_name", module, ctypes.c_size_t(0)), device)
    return time.perf_counter() - start


def load_onnx(arguments: argparse.Namespace) -> float:
    import onnxruntime

    start = time.perf_counter()
    session = onnxruntime.InferenceSession(arguments.model)
    seconds = time.perf_counter() - start
    del session
    return seconds


ENGINES = {"fuselift": load_module, "onnxruntime": load_onnx}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("library", "module", "model"):
        parser.add_argument(name)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--engine", choices=ENGINES, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.engine:
        print(ENGINES[arguments.engine](arguments))
        return

    def measure(engine: str) -> float:
        return 1e3 * float(subprocess.check_output([sys.executable, *sys.argv, "--engine", engine]))

    # The first round fills the page cache.
    rounds = [[measure(engine) for engine in ENGINES] for _ in range(arguments.rounds + 1)][1:]
    ours, theirs = (statistics.median(times) for times in zip(*rounds))
    print(f"fuselift {ours:.1f} ms, onnxruntime {theirs:.1f} ms: ready {theirs / ours:.1f} times sooner")


if __name__ == "__main__":
    main()
