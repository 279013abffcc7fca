"""Run by scripts/test-python in a new environment that has only the wheel."""

import importlib.metadata
import pathlib
import pickle
import sys

import numpy as np

import fuselift

assert {package.name for package in importlib.metadata.distributions()} == {"fuselift", "numpy"}
assert all((pathlib.Path(fuselift.__file__).parent / name).exists() for name in ("py.typed", "_native.pyi"))
assert {"LICENSE-APACHE", "LICENSE-MIT"} <= {file.name for file in importlib.metadata.files("fuselift")}
assert importlib.metadata.entry_points(group="torch_dynamo_backends").names == {"fuselift"}

x = np.arange(3.0)
squared = fuselift.jit(lambda x: x * x)
assert squared(x).tolist() == pickle.loads(pickle.dumps(squared))(x).tolist() == [0, 1, 4]
assert fuselift.evaluate("2 * x").tolist() == [0, 2, 4]
assert fuselift.InferenceSession(sys.argv[1]).run(None, {"x": x})[0].tolist() == [0, -1, -2]
print(f"fuselift {fuselift.__version__} works as installed")
