#!/usr/bin/env python3
"""Time the npm package beside onnxruntime-web, under Node on one thread, and check every result.

    web.py [--models DIR/NAME...] [--only NAME,...] [--rounds 3] [--relaxed-simd] [--package FILE.tgz]

It packs bindings/js unless a package is given, and installs both engines in an empty folder. Models come from
`models.py fetch`. Each engine gets the same .onnx file and the same calls, in a process of its own, and they take
turns. A call copies its inputs in and its outputs out, and a figure is the best round's median.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import compare
import models
from workloads import WORKLOADS

HERE = Path(__file__).resolve().parent
ENGINES = OURS, THEIRS = "fuselift", "onnxruntime-web"
THEIR_VERSION = "1.31.1"
# So that one weak spot of the peer decides nothing.
HIGHEST_SPEED = 4.0


def install(folder: Path, package: Path | None) -> None:
    if package is None:
        subprocess.run(["npm", "pack", "--silent", HERE / "../../bindings/js"], cwd=folder, check=True)
        package = next(folder.glob("*.tgz"))
    (folder / "package.json").write_text("{}")
    packages = [str(package.resolve()), f"{THEIRS}@{THEIR_VERSION}"]
    subprocess.run(["npm", "install", "--silent", "--ignore-scripts", *packages], cwd=folder, check=True)
    shutil.copy(HERE / "web.mjs", folder)


def job(model: Path) -> dict:
    """What web.mjs needs of a folder with model.onnx and x*.npy."""
    feeds = []
    for position in range(len(list(model.glob("x*.npy")))):
        x = np.load(model / f"x{position}.npy", mmap_mode="r")
        feeds.append({"path": x.filename, "offset": x.offset, "type": x.dtype.name, "dims": x.shape})
    external = list(model.glob("model.onnx.data"))
    return {"name": model.name, "model": model / "model.onnx", "external": external, "feeds": feeds}


def measure(engine: str, sources: list[Path], folder: Path, flags: list[str]) -> dict[str, dict]:
    """Runs the models in one process."""
    jobs = json.dumps([job(source) for source in sources], default=str)
    command = ["node", *flags, "web.mjs", engine]
    rows = json.loads(subprocess.check_output(command, cwd=folder, input=jobs, text=True))
    for source, row in zip(sources, rows):
        outputs = [np.fromfile(folder / y["path"], y["type"]).reshape(y["dims"]) for y in row["outputs"]]
        workload = WORKLOADS.get(source.name)
        row["right"] = compare.is_right(workload, outputs) if workload else models.check(source, outputs[0])[0]
    return {source.name: row for source, row in zip(sources, rows)}


def report(results: dict[str, dict], name: str) -> float:
    ours, theirs = results[OURS][name], results[THEIRS][name]
    speed = theirs["us"] / ours["us"]
    line = f"{name:20}{ours['us']:12.1f}{theirs['us']:17.1f}{speed:8.2f}x"
    if name not in WORKLOADS:
        line += "".join(f"  {key} {ours[key]:.0f} and {theirs[key]:.0f}" for key in ("load_ms", "first_ms"))
    print(line + "".join(f"  {engine} is WRONG" for engine in ENGINES if not results[engine][name]["right"]))
    return min(speed, HIGHEST_SPEED)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--models", type=Path, nargs="*", default=[])
    parser.add_argument("--only", default=",".join(WORKLOADS), help="the workloads, which may be none")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--relaxed-simd", action="store_true", help="which Node 20 has only with a flag")
    parser.add_argument("--package", type=Path)
    options = parser.parse_args()
    names = [name for name in options.only.split(",") if name]
    flags = ["--experimental-wasm-relaxed-simd"] * options.relaxed_simd

    results: dict[str, dict] = {engine: {} for engine in ENGINES}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        install(folder, options.package)
        for name in names:
            compare.export(WORKLOADS[name], folder / name)
        # A model has a process to itself, so that its loading includes the engine's.
        processes = [[folder / name for name in names], *([model.resolve()] for model in options.models)]
        for sources in processes * options.rounds:
            for engine in ENGINES:
                for name, new in measure(engine, sources, folder, flags).items():
                    kept = results[engine].setdefault(name, new)
                    kept.update({key: min(kept[key], new[key]) for key in ("us", "load_ms", "first_ms", "right")})

    print(f"{'microseconds':20}{OURS:>12}{THEIRS:>17}{'speed':>9}")
    if speeds := [report(results, name) for name in names]:
        print(f"{'geometric mean':49}{statistics.geometric_mean(speeds):8.2f}x")
    for model in options.models:
        report(results, model.resolve().name)
    sys.exit(not all(row["right"] for rows in results.values() for row in rows.values()))


if __name__ == "__main__":
    main()
