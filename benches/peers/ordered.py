"""Times loops, recurrent cells, scatter, running sums and ranking beside ONNX Runtime, in one run.

Usage: ordered.py [--threads N] [--match TEXT]
"""

import argparse
import statistics
import time
from typing import Any

import numpy as np
import onnx
import onnxruntime

import fuselift

RANDOM = np.random.default_rng(0)
Arrays = dict[str, np.ndarray]
COUNTING = """Loop(trips, go, x) <body = b (int64 i, bool c, float[8] v) => (bool d, float[8] next) {
    d = Identity(c)
    next = Add(v, x)
}>"""


def floats(*shape: int) -> np.ndarray:
    return RANDOM.standard_normal(shape).astype("float32")


def recurrent(op: str, gates: int, batch: int) -> tuple[str, Arrays, Arrays]:
    weights = {
        "w": floats(1, gates * 256, 128) / 16,
        "r": floats(1, gates * 256, 256) / 16,
        "b": floats(1, gates * 512),
    }
    return f"y = {op}<hidden_size = 256>(x, w, r, b)", {"x": floats(100, batch, 128)}, weights


def workloads() -> dict[str, tuple[str, Arrays, Arrays]]:
    """Each has its nodes, its inputs and its constants."""
    corners = RANDOM.uniform(0, 600, (1, 8400, 2)).astype("float32")
    boxes = {"boxes": np.concatenate([corners, corners + 80], 2), "scores": floats(1, 80, 8400)}
    limits = {"most": np.array([100]), "overlap": np.array([0.5], "float32"), "least": np.array([3], "float32")}
    rows = {"x": floats(5000, 768), "at": RANDOM.integers(0, 5000, (4096, 1)), "new": floats(4096, 768)}
    each = {"x": floats(512, 512), "at": RANDOM.integers(0, 512, (512, 512)), "new": floats(512, 512)}
    return {
        "loop of 10,000 trips": (f"y = {COUNTING}", {"x": floats(8)}, {"trips": np.array(10000), "go": np.array(True)}),
        "lstm, batch 1": recurrent("LSTM", 4, 1),
        "lstm, batch 16": recurrent("LSTM", 4, 16),
        "gru, batch 16": recurrent("GRU", 3, 16),
        "top 50 of 8 x 50,257": ("y, i = TopK(x, k)", {"x": floats(8, 50257)}, {"k": np.array([50])}),
        "top 2 of 4,096 x 64": ("y, i = TopK(x, k)", {"x": floats(4096, 64)}, {"k": np.array([2])}),
        "sort of 200,000": ("y, i = TopK(x, k)", {"x": floats(200000)}, {"k": np.array([200000])}),
        "cumsum along rows": ("y = CumSum(x, axis)", {"x": floats(1024, 1024)}, {"axis": np.array(1)}),
        "cumsum down columns": ("y = CumSum(x, axis)", {"x": floats(1024, 1024)}, {"axis": np.array(0)}),
        "scatter of rows": ('y = ScatterND<reduction = "add">(x, at, new)', rows, {}),
        "scatter of elements": ("y = ScatterElements<axis = 1>(x, at, new)", each, {}),
        "nonzero": ("y = NonZero(x)", {"x": floats(1024, 1024) > 1}, {}),
        "unique": ("y = Unique(x)", {"x": RANDOM.integers(0, 5000, 100000)}, {}),
        "non-max suppression": ("y = NonMaxSuppression(boxes, scores, most, overlap, least)", boxes, limits),
    }


def model(nodes: str, inputs: Arrays, constants: Arrays) -> bytes:
    proto = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 18]> g () => () {{ {nodes} }}')
    for name, value in inputs.items():
        dtype = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
        proto.graph.input.append(onnx.helper.make_tensor_value_info(name, dtype, value.shape))
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in constants.items())
    proto.graph.output.append(onnx.ValueInfoProto(name="y"))
    return bytes(proto.SerializeToString())


def session(package: Any, data: bytes, threads: int) -> Any:
    options = package.SessionOptions()
    options.intra_op_num_threads = threads
    return package.InferenceSession(data, options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--match", default="")
    options = parser.parse_args()
    print(f"{'':24}{'fuselift':>12}{'onnxruntime':>14}{'speed':>8}")
    for name, (nodes, inputs, constants) in workloads().items():
        if options.match not in name:
            continue
        sessions = [
            session(package, model(nodes, inputs, constants), options.threads) for package in (fuselift, onnxruntime)
        ]
        got, want = (each.run(None, inputs)[0] for each in sessions)
        np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-3)
        times: list[list[float]] = [[], []]
        for _ in range(9):
            for each, own in zip(sessions, times):
                start = time.perf_counter()
                each.run(None, inputs)
                own.append(time.perf_counter() - start)
        ours, theirs = (statistics.median(own) * 1e3 for own in times)
        print(f"{name:24}{ours:9.3f} ms{theirs:11.3f} ms{theirs / ours:8.2f}")


if __name__ == "__main__":
    main()
