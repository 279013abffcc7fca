#!/usr/bin/env python3
"""Time the workloads on fuselift and its peers, side by side, and check every result.

    compare.py [--engines fuselift,xla,inductor,ort] [--threads 1] [--only NAME,...] [--json FILE]
    compare.py --export DIR      write NAME/model.onnx, its inputs x*.npy and float64 outputs y*.npy

Each engine runs in a process of its own, pinned to `--threads` cores. The engines take turns for
`--rounds` rounds, and a figure is the best round's median. A timed call allocates its outputs.
`first call` is the time from a loaded library to the first result, with empty caches.
`copy` is no engine: it is the time that memcpy takes to move as many bytes as the workload touches.
`fuselift` goes through the Python package; `fuselift-cli` through the program named by $FUSELIFT.
`avx2`, `cranelift`, `scalar` and `fast-math` are that program with other options.
"""

import argparse
import ctypes
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import dialects
from workloads import WORKLOADS, Workload

PEERS = ("xla", "inductor", "ort", "numpy")
PROGRAM_OPTIONS: dict[str, list[str]] = {
    "fuselift-cli": [],
    "avx2": ["--features=avx2"],
    "cranelift": ["--backend=cranelift"],
    "scalar": ["--backend=cranelift", "--no-vectorize"],
    "fast-math": ["--fast-math"],
}

# Every engine gets a heap that keeps its pages, so that the figures show kernels, not page faults.
WARM_HEAP = "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=4294967296:glibc.malloc.hugetlb=1"


def numpy_call(w: Workload, threads: int) -> Callable:
    import scipy.special

    m, xs = dialects.array_dialect(np, scipy.special), w.inputs()
    return lambda: [np.ascontiguousarray(y) for y in w.body(m, *xs)]


def xla_call(w: Workload, threads: int) -> Callable:
    import jax
    import jax.scipy.special

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    jax.config.update("jax_enable_x64", any(a.dtype == "float64" for a in w.args))
    m = dialects.array_dialect(jax.numpy, jax.scipy.special)
    xs = jax.block_until_ready([jax.device_put(x) for x in w.inputs()])
    compiled = jax.jit(lambda *args: w.body(m, *args))
    return lambda: [y.block_until_ready() for y in compiled(*xs)]


def inductor_call(w: Workload, threads: int) -> Callable:
    import torch
    from torch._inductor import config, cpu_vec_isa

    # conda's build links a separate SLEEF; without it Inductor falls back to far slower scalar code.
    if (sleef := Path(sys.prefix, "lib", "libsleef.so")).exists():
        ctypes.CDLL(str(sleef), ctypes.RTLD_GLOBAL)
    config.cpp.vec_isa_ok = True
    assert cpu_vec_isa.pick_vec_isa(), "Inductor is not vectorising: the comparison would be unfair"
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    torch.compiler.reset()
    m, xs = dialects.TorchDialect(), [torch.from_numpy(x).clone() for x in w.inputs()]
    compiled = torch.compile(lambda *args: [y.contiguous() for y in w.body(m, *args)], fullgraph=True, dynamic=False)
    return lambda: compiled(*xs)


def session_call(package: str) -> Callable:
    def build(w: Workload, threads: int) -> Callable:
        runtime = importlib.import_module(package)
        options = runtime.SessionOptions()
        options.intra_op_num_threads = threads
        model = dialects.to_onnx(w).SerializeToString()
        feeds = {f"x{i}": x for i, x in enumerate(w.inputs())}
        sessions: list[Any] = []

        def call() -> Any:
            if not sessions:
                sessions.append(runtime.InferenceSession(model, options))
            return sessions[0].run(None, feeds)

        return call

    return build


ENGINES = {
    "numpy": numpy_call,
    "xla": xla_call,
    "inductor": inductor_call,
    "ort": session_call("onnxruntime"),
    "fuselift": session_call("fuselift"),
}


def median_us(call: Callable, seconds: float = 0.2) -> float:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 7 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def is_right(w: Workload, outputs: Any) -> bool:
    expected = dialects.reference(w)
    outputs = [np.asarray(y) for y in outputs]
    dtypes = [dialects.onnx_type(y.dtype) for y in outputs]
    declared = [y.type.tensor_type.elem_type for y in dialects.to_onnx(w).graph.output]
    if dtypes != declared or [y.shape for y in outputs] != [y.shape for y in expected]:
        return False
    for got, want in zip(outputs, expected):
        tolerance = 2e-3 if got.dtype == np.float16 else 1e-5
        if not np.allclose(got, want, rtol=tolerance, atol=tolerance * np.abs(want).mean()):
            return False
    return True


def export(w: Workload, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.onnx").write_bytes(dialects.to_onnx(w).SerializeToString())
    for prefix, arrays in (("x", w.inputs()), ("y", dialects.reference(w))):
        for i, array in enumerate(arrays):
            np.save(folder / f"{prefix}{i}.npy", np.ascontiguousarray(array))


def measure_cli(w: Workload, threads: int, options: list[str]) -> dict:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        export(w, folder)
        program = os.environ.get("FUSELIFT", "fuselift")
        args = [f"{folder}/model.onnx", f"--threads={threads}", *options]
        args += [f"--input=x{i}={folder}/x{i}.npy" for i in range(len(w.args))]
        subprocess.run([program, "run", *args, f"--output-dir={folder}/out"], check=True, capture_output=True)
        report = json.loads(subprocess.run([program, "bench", *args, "--json"], check=True, capture_output=True).stdout)
        outputs = [np.load(p) for p in sorted((folder / "out").glob("y*.npy"))]
    first_ms = report["compile_ms"] + report["first_us"] / 1e3
    return {"us": report["median_us"], "first_ms": first_ms, "right": is_right(w, outputs)}


def measure(engine: str, w: Workload, threads: int) -> dict:
    if engine in PROGRAM_OPTIONS:
        return measure_cli(w, threads, PROGRAM_OPTIONS[engine])
    if engine == "copy":
        touched = sum(x.nbytes for x in [*w.inputs(), *numpy_call(w, 1)()])
        source, target = np.ones(touched // 2, np.uint8), np.ones(touched // 2, np.uint8)
        return {"us": median_us(lambda: np.copyto(target, source)), "first_ms": 0.0, "right": True}
    call = ENGINES[engine](w, threads)
    start = time.perf_counter()
    outputs = call()
    first_ms = (time.perf_counter() - start) * 1e3
    us = median_us(call)
    return {"us": us, "first_ms": first_ms, "right": is_right(w, outputs) and is_right(w, call())}


def run_engine(engine: str, names: list[str], options: argparse.Namespace, caches: str) -> dict:
    command = [sys.executable, __file__, f"--worker={engine}", f"--threads={options.threads}"]
    command += [f"--only={','.join(names)}", f"--suite={options.suite}"]
    env = {**os.environ, "TORCHINDUCTOR_CACHE_DIR": caches, "GLIBC_TUNABLES": WARM_HEAP}
    done = subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE, text=True)
    return json.loads(done.stdout.splitlines()[-1])


def speedups(results: dict, engine: str) -> dict[str, float]:
    """Speed against the best peer, a workload. Capped, so that one weak spot of the peers decides nothing."""
    peers = [rows for e, rows in results.items() if e in PEERS]
    cap = float("inf") if engine == "copy" else 4.0
    # The program's own clock has no Python call in it, which is most of what tiny_chain measures.
    names = [n for n in results[engine] if n != "tiny_chain" or engine not in PROGRAM_OPTIONS]
    return {n: min(cap, min(p[n]["us"] for p in peers) / results[engine][n]["us"]) for n in names}


def report(results: dict, names: list[str]) -> None:
    print(f"{'microseconds':20}" + "".join(f"{e:>13}" for e in results))
    for name in names:
        cells = (f"{r[name]['us']:.1f}" + ("" if r[name]["right"] else " WRONG") for r in results.values())
        print(f"{name:20}" + "".join(f"{c:>13}" for c in cells))
    firsts = (statistics.median(r[n]["first_ms"] for n in names) for r in results.values())
    print(f"{'first call, ms':20}" + "".join(f"{f:13.1f}" for f in firsts))
    if results.keys() & PEERS:
        speeds = (statistics.geometric_mean(list(speedups(results, e).values()) or [1]) for e in results)
        print(f"{'speed vs best peer':20}" + "".join(f"{s:12.2f}x" for s in speeds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--engines", default="fuselift,xla,inductor,ort,numpy,copy")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only")
    parser.add_argument("--suite", default="workloads", help="the module whose workloads run")
    parser.add_argument("--json", type=Path)
    parser.add_argument("--export", type=Path)
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options = parser.parse_args()
    importlib.import_module(options.suite)
    suite = [n for n, w in WORKLOADS.items() if w.body.__module__ == options.suite]
    names = options.only.split(",") if options.only else suite

    if options.export:
        for name in names:
            export(WORKLOADS[name], options.export / name)
        return
    if options.worker:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
        print(json.dumps({n: measure(options.worker, WORKLOADS[n], options.threads) for n in names}))
        return

    results: dict = {}
    with tempfile.TemporaryDirectory() as caches:
        for _ in range(options.rounds):
            for engine in options.engines.split(","):
                for name, new in run_engine(engine, names, options, caches).items():
                    kept = results.setdefault(engine, {}).setdefault(name, new)
                    kept.update(us=min(kept["us"], new["us"]), right=kept["right"] and new["right"])
    report(results, names)
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))
    sys.exit(not all(row["right"] for rows in results.values() for row in rows.values()))


if __name__ == "__main__":
    main()
