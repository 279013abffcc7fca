"""`InferenceSession` on a precompiled module."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import fuselift

MODULE = Path(__file__).parents[3] / "tests" / "modules" / "version1.flm"
ROWS = np.array([[1, 2, 3], [4, 5, 6]], "float32")


def choosing(function, **entries):
    options = fuselift.SessionOptions()
    for key, value in {"function": function, **entries}.items():
        options.add_session_config_entry(f"fuselift.{key}", value)
    return options


def test_a_module_runs_and_pickles_without_its_file(tmp_path):
    path = Path(shutil.copy(MODULE, tmp_path / "größe a=1.FLM"))
    options = choosing("weighted_sums")
    options.intra_op_num_threads = 2
    session = fuselift.InferenceSession(path, options)
    assert [(x.name, x.type, x.shape) for x in session.get_inputs()] == [("x", "tensor(float)", ["n", 3])]
    path.unlink()
    for each in (session, pickle.loads(pickle.dumps(session))):
        assert each.run(["y"], {"x": ROWS})[0].tolist() == [321, 654]


def test_what_a_module_cannot_do_is_refused():
    with pytest.raises(ValueError, match="fuselift.function; the module has simple_mul, weighted_sums"):
        fuselift.InferenceSession(MODULE)
    with pytest.raises(ValueError, match="no function `absent`"):
        fuselift.InferenceSession(MODULE, choosing("absent"))
    with pytest.raises(ValueError, match="already compiled"):
        fuselift.InferenceSession(MODULE, choosing("lookup", fast_math="1"))


def test_bytes_are_never_run_as_native_code():
    with pytest.raises(ValueError, match="it is a fuselift module"):
        fuselift.InferenceSession(MODULE.read_bytes())


@pytest.mark.parametrize("name", ["m.flm", "m.onnx"])
def test_a_git_lfs_pointer_is_named(tmp_path, name):
    pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
    (tmp_path / name).write_bytes(pointer)
    for model in (tmp_path / name, pointer):
        with pytest.raises(ValueError, match="Git LFS pointer"):
            fuselift.InferenceSession(model)
