#!/usr/bin/env python3
"""Run the ONNX standard's operator cases, from the `onnx` package, through an InferenceSession.

    conformance.py [--package fuselift|onnxruntime] [--match REGEX] [--verbose]

Counted are the cases whose inputs and outputs are all plain tensors of fuselift's dtypes, less those
that draw random numbers. A case is passed, refused (for fuselift, only by NotImplementedError) or
wrong (a different result, or another exception).
"""

import argparse
import collections
import importlib
import re
import sys
import warnings
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

DTYPES = "FLOAT DOUBLE FLOAT16 BFLOAT16 BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64".split()  # noqa: SIM905
RANDOM = re.compile("bernoulli|random_?(uniform|normal)|training_dropout")


def is_counted(case: Any) -> bool:
    values = [*case.model.graph.input, *case.model.graph.output]
    names = (onnx.TensorProto.DataType.Name(v.type.tensor_type.elem_type) for v in values)
    return all(name in DTYPES for name in names) and not RANDOM.search(case.name)


def as_array(value: Any) -> np.ndarray:
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def agrees(got: np.ndarray, want: np.ndarray, case: Any) -> bool:
    if got.shape != want.shape or got.dtype != want.dtype:
        return False
    if want.dtype.kind in "biu":
        return np.array_equal(got, want)
    # The expected values of half-precision cases carry NumPy's own rounding.
    rtol = max(case.rtol, {"float16": 2**-8, "bfloat16": 2**-5}.get(want.dtype.name, 0))
    atol = max(case.atol, rtol * 0.1 if want.dtype.itemsize == 2 else 0)
    got, want = got.astype("float64"), want.astype("float64")
    typical = np.abs(want[np.abs(want) < 1e30]).mean() if (np.abs(want) < 1e30).any() else 0
    return np.allclose(got, want, rtol, max(atol, 1e-5 * min(typical, 100)), equal_nan=True)


def outcome(runtime: Any, case: Any) -> tuple[str, str]:
    inputs, expected = case.data_sets[0]
    feeds = {v.name: as_array(x) for v, x in zip(case.model.graph.input, inputs)}
    try:
        outputs = runtime.InferenceSession(case.model.SerializeToString()).run(None, feeds)
    except Exception as error:  # noqa: BLE001 - any exception is a verdict on the case
        is_refusal = isinstance(error, NotImplementedError) or runtime.__name__ != "fuselift"
        return ("refused" if is_refusal else "wrong"), str(error)[:160]
    same = len(outputs) == len(expected) and all(agrees(np.asarray(g), as_array(w), case) for g, w in zip(outputs, expected))
    return ("passed" if same else "wrong"), ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--package", default="fuselift")
    parser.add_argument("--match", default="")
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    runtime = importlib.import_module(options.package)
    counts: collections.Counter = collections.Counter()
    for case in load_model_tests(kind="node"):
        if is_counted(case) and re.search(options.match, case.name):
            verdict, reason = outcome(runtime, case)
            counts[verdict] += 1
            if verdict == "wrong" or (verdict == "refused" and options.verbose):
                print(verdict, case.name, reason)
    print(f"{counts['passed']} passed, {counts['refused']} refused, {counts['wrong']} wrong, of {counts.total()}")
    sys.exit(counts["wrong"] > 0)


if __name__ == "__main__":
    main()
