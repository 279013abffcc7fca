"""The private builder and executable that the front ends share."""

import pickle

import ml_dtypes
import numpy as np
import pytest

from fuselift._native import Builder, Dim, Executable, Graph


def doubling(dtype="f32"):
    builder = Builder("doubling")
    builder.set_line("model.py", 7)
    builder.output("y", 2 * builder.input("x", dtype, [Dim("n"), Dim("m")]))
    return builder.finish()


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__


@pytest.mark.parametrize("wrap", [np.asarray, OnlyDLPack, lambda array: array.__dlpack__()])
def test_arrays_cross_at_any_strides(wrap):
    x, y = np.arange(24, dtype=np.float32).reshape(4, 6)[::-1, ::2], np.zeros((3, 4), np.float32).T
    executable = Executable(doubling())
    assert np.array_equal(executable.call([wrap(x)])[0], 2 * x)
    executable.call_into([wrap(x)], [wrap(y)])
    assert np.array_equal(y, 2 * x)


def test_bf16():
    [y] = Executable(doubling("bf16")).call([np.full((2, 3), 1.5, ml_dtypes.bfloat16)])
    assert y.dtype == ml_dtypes.bfloat16 and (y == 3).all()


def test_swapped_bytes_and_fields_are_read_rightly():
    records = np.zeros((2, 3), [("tag", "u1"), ("value", "<f4")])
    records["value"] = 1.5
    for x in records["value"], records["value"].astype(">f4"):
        assert (Executable(doubling()).call([x])[0] == 3).all()


def test_a_host_value_gives_a_size():
    builder = Builder("count")
    [length] = builder.input("length", "i64", []).host_values()
    builder.output("y", builder.iota(2 * length + 1))
    assert Executable(builder.finish()).call([np.int64(2)])[0].tolist() == [0, 1, 2, 3, 4]


def test_a_graph_pickles():
    graph = pickle.loads(pickle.dumps(doubling()))
    assert isinstance(graph, Graph) and graph == doubling()


def test_errors_are_ordinary_exceptions():
    executable, x = Executable(doubling()), np.ones((2, 2), np.float32)
    with pytest.raises(TypeError, match=r"f32\[n, m\], not f64\[2, 2\]"):
        executable.call([np.ones((2, 2))])
    with pytest.raises(ValueError, match=r"f32\[2\]"):
        executable.call([x[0]])
    with pytest.raises(TypeError, match="MaskedArray"):
        executable.call([np.ma.array(x)])
    with pytest.raises(ValueError, match="read-only"):
        executable.call_into([x], [np.broadcast_to(x, (2, 2))])
    with pytest.raises(MemoryError):
        executable.call([np.broadcast_to(np.float32(1), (1 << 28, 1 << 28))])
    with pytest.raises(ValueError, match="another function"):
        Builder("a").iota(3) + Builder("b").iota(3)
