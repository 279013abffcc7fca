"""Jitted functions in other threads and processes."""

import multiprocessing
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import dask.array
import numpy as np
import pytest
from dask.distributed import Client, LocalCluster

import fuselift
from against_numpy import assert_same, floats

WEIGHTS = floats(6)


@fuselift.jit
def normalised(x, power=2):
    return x * WEIGHTS / (abs(x) ** power).sum(-1, keepdims=True)


def test_graphs_travel_to_a_process_that_cannot_import_the_function(tmp_path):
    shift = 0.5
    jitted = fuselift.jit(lambda x, k: normalised(x)[k:] + shift + len(x) // 2)
    jitted(floats(9, 6), 2)
    (tmp_path / "call").write_bytes(pickle.dumps((jitted, floats(20, 6))))
    script = """if True:
        import pickle, sys
        sys.modules["cloudpickle"] = None
        jitted, x = pickle.load(open(sys.argv[1], "rb"))
        try:
            jitted(x.astype("f4"), 3)
        except TypeError as error:
            pickle.dump((jitted(x, 3), jitted.trace_count, str(error)), sys.stdout.buffer)
    """
    output = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "call"], stdout=subprocess.PIPE, check=True
    ).stdout
    result, traces, error = pickle.loads(output)
    assert_same(result, jitted(floats(20, 6), 3))
    assert traces == 0 and "no graph" in error


@pytest.mark.parametrize("has_cloudpickle", [True, False])
def test_a_copy_can_trace_new_kinds_of_arguments(has_cloudpickle, monkeypatch):
    if not has_cloudpickle:
        monkeypatch.setitem(sys.modules, "cloudpickle", None)
        with pytest.raises(pickle.PicklingError, match="no graph yet"):
            pickle.dumps(fuselift.jit(lambda x: x))
    x = floats(2, 3, 6, dtype=np.float16)
    assert_same(pickle.loads(pickle.dumps(normalised))(x, power=3), normalised(x, power=3))
    assert pickle.loads(pickle.dumps(fuselift.grad(np.sum)))(floats(2)).tolist() == [1, 1]


def test_a_stale_graph_does_not_travel():
    scale = 1.0
    jitted = fuselift.jit(lambda x: x * scale)
    jitted(WEIGHTS)
    scale = 2.0
    assert_same(pickle.loads(pickle.dumps(jitted))(WEIGHTS), WEIGHTS * 2)


def test_map_blocks_on_a_cluster_of_processes():
    x, weights = floats(100, 6), floats(6)
    jitted = fuselift.jit(lambda block: np.tanh(block * weights) / np.linalg.norm(block, axis=1, keepdims=True))
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(processes=True, **options) as cluster, Client(cluster):
        result = dask.array.from_array(x, (30, 6)).map_blocks(jitted).compute()
    assert_same(result, jitted.__wrapped__(x))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="there is no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_pool_after_the_parent_used_its_threads():
    blocks = [floats(100_000, 6), floats(2, 5, 6)]
    normalised(blocks[0])
    with multiprocessing.get_context("fork").Pool(2) as pool:
        results = pool.map_async(normalised, blocks).get(timeout=120)
    assert_same(results, [normalised.__wrapped__(block) for block in blocks])


def test_threads_trace_and_call_at_once():
    jitted = fuselift.jit(lambda x, k: np.sin(x).sum(k % x.ndim) + k)
    calls = [(floats(*(3,) * (1 + k % 3), dtype="fd"[k % 2]), k) for k in range(60)]
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(jitted, *zip(*calls))), [jitted.__wrapped__(*call) for call in calls])


def test_a_long_call_lets_other_threads_run():
    jitted, x = fuselift.jit(lambda x: np.sin(x).sum(), threads=1), np.broadcast_to(floats(1000), (2000, 1000))
    jitted(x)
    allowed, has_run = threading.Event(), []
    other = threading.Thread(target=lambda: has_run.append(allowed.wait()))
    interval = sys.getswitchinterval()
    # The interpreter then never takes the GIL away.
    sys.setswitchinterval(1000)
    try:
        other.start()
        allowed.set()
        assert any(jitted(x) is not None and has_run for _ in range(500))
    finally:
        sys.setswitchinterval(interval)
        other.join()
