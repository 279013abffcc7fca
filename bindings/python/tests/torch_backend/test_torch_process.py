"""Imports and threads."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import entry_points

import pytest
import torch

from fuselift.torch import _runtime, backend

TASKS = "/proc/self/task"


def test_importing_fuselift_does_not_import_torch():
    subprocess.run([sys.executable, "-c", "import fuselift, sys; assert 'torch' not in sys.modules"], check=True)


@pytest.mark.skipif(not entry_points(group="torch_dynamo_backends", name="fuselift"), reason="it is not installed")
def test_pytorch_finds_the_back_end_by_its_name():
    assert torch._dynamo.lookup_backend("fuselift") is backend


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
