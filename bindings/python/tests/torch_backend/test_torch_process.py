"""Imports and threads."""

import os
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from fuselift.torch import _runtime

TASKS = "/proc/self/task"


def test_importing_fuselift_does_not_import_torch():
    subprocess.run([sys.executable, "-c", "import fuselift, sys; assert 'torch' not in sys.modules"], check=True)


def test_pytorch_finds_the_back_end_by_name_and_it_needs_no_compiler(tmp_path):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    [(name, target)] = project["entry-points"]["torch_dynamo_backends"].items()
    metadata = tmp_path / "fuselift-0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: fuselift\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text(f"[torch_dynamo_backends]\n{name} = {target}\n")
    script = "import torch; print(torch.compile(lambda x: x.relu() + 1, backend='fuselift')(torch.tensor([-1, 2])))"
    environment = os.environ | {"PATH": str(tmp_path), "PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "tensor([1, 3])\n"


@pytest.mark.skipif(not os.path.isdir(TASKS) or not _runtime.find_openmp(), reason="it needs Linux and OpenMP")
def test_kernels_run_on_pytorchs_threads(compiled):
    function, x, before = compiled(lambda x: x.sin().softmax(1)), torch.randn(2000, 1000), torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        alone = function(x)
        torch.set_num_threads(3)
        x.sin()
        threads = set(os.listdir(TASKS))
        assert torch.equal(function(x), alone)
        assert set(os.listdir(TASKS)) <= threads
    finally:
        torch.set_num_threads(before)


def test_calls_from_several_threads(compiled):
    function, inputs = compiled(lambda x: (x.tanh() @ x).softmax(1)), torch.randn(8, 300, 300).unbind()
    expected = [function(x) for x in inputs]
    with ThreadPoolExecutor(4) as pool:
        torch.testing.assert_close(list(pool.map(function, inputs)), expected)


def test_dumps_name_the_users_line_forwards_and_backwards(compiled, tmp_path, monkeypatch):
    activation = torch.nn.Tanh()

    def function(x):
        y = x.sin()
        return activation(y)

    monkeypatch.setenv("FUSELIFT_DUMP", str(tmp_path))
    compiled(function)(torch.randn(8, requires_grad=True)).sum().backward()
    lines = [line for path in tmp_path.glob("*/fused.txt") for line in path.read_text().splitlines()]
    for op, below in {"sin": 1, "tanh": 2, "cos": 1}.items():
        place = f"{Path(__file__).name}:{function.__code__.co_firstlineno + below}"
        assert {line.endswith(place) for line in lines if f"= {op}(" in line} == {True}, lines
