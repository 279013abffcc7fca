"""`InferenceSession`, used as `onnxruntime`'s is."""

import json
import multiprocessing
import pickle
import queue
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fuselift

onnx = pytest.importorskip("onnx")

X = np.arange(6, dtype="float32").reshape(2, 3)
W = np.array([1, 2, 3], "float32")


def parse(text, **initializers):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 18]> {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in initializers.items())
    return model


def scaling():
    return parse("g (float[n, 3] x) => (float[n, 3] y, float[?, 3] z) { y = Mul(x, w) z = Neg(x) }", w=W)


@pytest.fixture
def session():
    return fuselift.InferenceSession(scaling().SerializeToString())


@pytest.fixture
def external(tmp_path):
    path = tmp_path / "model" / "m.onnx"
    path.parent.mkdir()
    onnx.save(scaling(), path, save_as_external_data=True, location="data", size_threshold=0)
    return path


def scale(session, x):
    return session.run(["y"], {"x": x})[0]


def test_axes_with_one_name_may_be_fed_different_sizes():
    text = "g (float[seq] a, float[seq] b) => (float[?] y) { y = Concat<axis=0>(a, b) }"
    session = fuselift.InferenceSession(parse(text).SerializeToString())
    for a, b in [(W, W), (W, W[:1]), (W[:2], W)]:
        assert session.run(None, {"a": a, "b": b})[0].tolist() == [*a, *b]


def test_describes_the_model():
    model = parse("g (float[n, 3] x, float[3] w) => (float[?, 3] y) { y = Mul(x, w) }", w=W)
    model.producer_name, model.model_version, model.graph.doc_string = "me", 7, "scales"
    onnx.helper.set_model_props(model, {"author": "é"})
    session = fuselift.InferenceSession(model.SerializeToString())
    assert session.get_inputs() == [fuselift.NodeArg("x", "tensor(float)", ["n", 3])]
    assert session.get_outputs() == [fuselift.NodeArg("y", "tensor(float)", [None, 3])]
    assert session.get_overridable_initializers() == [fuselift.NodeArg("w", "tensor(float)", [3])]
    assert session.get_modelmeta() == fuselift.ModelMetadata(
        producer_name="me",
        domain="",
        version=7,
        description="",
        graph_name="g",
        graph_description="scales",
        custom_metadata_map={"author": "é"},
    )


def test_takes_the_usual_set_up(external):
    options = fuselift.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.graph_optimization_level = fuselift.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode = fuselift.ExecutionMode.ORT_SEQUENTIAL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_name("n", 2)
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = fuselift.InferenceSession(external, options, ["CUDAExecutionProvider", ("CPUExecutionProvider", {})])
    assert session.get_providers() == fuselift.get_available_providers()
    assert session.get_inputs()[0].shape == [2, 3]
    np.testing.assert_array_equal(scale(session, X), X * W)


@pytest.mark.parametrize("x", [X, np.asfortranarray(X), X.tolist(), fuselift.OrtValue.ortvalue_from_numpy(X)])
def test_runs_any_outputs_in_any_order(session, x):
    np.testing.assert_array_equal(session.run(None, {"x": x}), [X * W, -X])
    np.testing.assert_array_equal(session.run(("z", "y", "z"), {"x": x}), [-X, X * W, -X])


@pytest.mark.parametrize(
    ("names", "feeds", "error", "message"),
    [
        (None, {"v": X}, ValueError, "invalid input 'v'.*'x'"),
        (["v"], {"x": X}, ValueError, "invalid output 'v'.*'y', 'z'"),
        (None, {}, ValueError, "missing input 'x'"),
        (None, {"x": X.T}, ValueError, r"f32\[n, 3\].*f32\[3, 2\]"),
        (None, {"x": X.astype("float64")}, TypeError, r"f32\[n, 3\].*f64\[2, 3\]"),
        (None, {"x": X.astype("complex64")}, TypeError, "'x'.*complex64"),
        (None, {"x": None}, TypeError, "'x'"),
        (None, [X], TypeError, "dict"),
        ("y", {"x": X}, TypeError, "str"),
    ],
)
def test_explains_a_bad_run(session, names, feeds, error, message):
    with pytest.raises(error, match=message):
        session.run(names, feeds)


def test_explains_a_bad_load(external):
    with pytest.raises(NotImplementedError, match="Spin"):
        fuselift.InferenceSession(parse("g (float[2] x) => (float[2] y) { y = Spin(x) }").SerializeToString())
    with pytest.raises(NotImplementedError, match="CUDA"):
        fuselift.InferenceSession(external, providers=["CUDAExecutionProvider"])
    with pytest.raises(NotImplementedError, match="optimized_model_filepath"):
        fuselift.InferenceSession(external, fuselift.SessionOptions(optimized_model_filepath="o.onnx"))
    with pytest.raises(ValueError, match="not an ONNX model"):
        fuselift.InferenceSession(b"\xff" * 9)
    with pytest.raises(FileNotFoundError):
        fuselift.InferenceSession(external.with_name("absent.onnx"))


def test_weights_come_from_the_caller(external):
    shared, copied, file = (fuselift.SessionOptions() for _ in range(3))
    weights = 2 * W
    shared.add_initializer("w", fuselift.OrtValue.ortvalue_from_numpy(2 * W))
    copied.add_external_initializers(["w"], [fuselift.OrtValue.ortvalue_from_numpy(weights)])
    file.add_external_initializers_from_files_in_memory(["data"], [weights], [weights.nbytes])
    weights[:] = 0
    for options in (shared, copied, file):
        session = fuselift.InferenceSession(external.read_bytes(), options)
        np.testing.assert_array_equal(scale(session, X), 2 * X * W)
        np.testing.assert_array_equal(scale(pickle.loads(pickle.dumps(session)), X), 2 * X * W)


def test_bound_outputs_land_in_the_callers_memory(session):
    binding, x, y = session.io_binding(), X.copy(), np.zeros_like(X)
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(y, X * W)

    x += 1
    binding.bind_output("z")
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(binding.copy_outputs_to_cpu(), [x * W, -x])
    assert binding.get_outputs()[0].data_ptr() == y.ctypes.data

    binding.bind_ortvalue_output("z", fuselift.OrtValue.ortvalue_from_numpy(x))
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal([y, x], [(X + 1) * W, -(X + 1)])

    binding.bind_ortvalue_output("y", fuselift.OrtValue.ortvalue_from_shape_and_type([5, 3], np.float32))
    with pytest.raises(ValueError, match=r"f32\[5, 3\]"):
        session.run_with_iobinding(binding)


def test_profiles_from_the_start_or_from_any_time(external, tmp_path):
    options = fuselift.SessionOptions(enable_profiling=True, profile_file_prefix=str(tmp_path / "trace"))
    session = fuselift.InferenceSession(external, options)
    for output in "yz":
        session.run([output], {"x": X})
        with open(session.end_profiling()) as file:
            assert [event["name"] for event in json.load(file) if event["cat"] == "Node"] == [output]
        assert session.end_profiling() == ""
        session.start_profiling()


def test_another_thread_terminates_a_run():
    body = "t = Transpose(x) p = Mul(x, t) s = Sin(p) y = ReduceSum(s, axes)"
    model = parse(f"g (float[n, 1] x) => (float[n, 1] y) {{ {body} }}", axes=np.array([1]))
    session, options = fuselift.InferenceSession(model.SerializeToString()), fuselift.RunOptions()
    threading.Timer(0.1, setattr, (options, "terminate", True)).start()
    with pytest.raises(RuntimeError, match="cancelled"):
        session.run(None, {"x": np.ones((10**6, 1), "float32")}, options)
    options.terminate = False
    assert session.run(None, {"x": [[0]]}, options)[0] == 0


def test_runs_concurrently_and_asynchronously(session):
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda factor: scale(session, factor * X), range(200)))
    np.testing.assert_array_equal(results, [factor * X * W for factor in range(200)])
    replies = queue.Queue()
    session.run_async(["z"], {"x": X}, lambda *reply: replies.put(reply), "mine")
    np.testing.assert_equal(replies.get(), ([-X], "mine", ""))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_works_in_a_forked_pool_without_its_files(external):
    session, large = fuselift.InferenceSession(external), np.tile(X, (200_000, 1))
    expected = scale(session, large)
    shutil.rmtree(external.parent)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        np.testing.assert_array_equal(pool.starmap(scale, [(session, large)] * 2), [expected] * 2)


def test_maps_blocks_on_a_cluster_of_processes(external):
    distributed, dask_array = pytest.importorskip("distributed"), pytest.importorskip("dask.array")
    session, x = fuselift.InferenceSession(external), np.tile(X, (50, 1))
    shutil.rmtree(external.parent)
    blocks = dask_array.from_array(x, (30, 3)).map_blocks(lambda x: session.run(["y"], {"x": x})[0], dtype=x.dtype)
    with distributed.Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        np.testing.assert_array_equal(client.compute(blocks).result(), x * W)
