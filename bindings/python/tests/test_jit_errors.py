"""What cannot be compiled is refused by name, and bad input raises an ordinary exception."""

import collections

import numpy as np
import pytest
import scipy.ndimage
import scipy.special

import fuselift
from against_numpy import assert_same, floats

X = floats(4, 3)
MASKED = np.ma.masked_less(X, 0)


def swallowing(x):
    try:
        return x if x.sum() > 0 else -x
    except TypeError:
        return x * 0


@pytest.mark.parametrize(
    ("function", "named"),
    [
        (lambda x: x if x.sum() > 0 else -x, "a branch"),
        (lambda x: np.fft.fft(x), "numpy.fft.fft"),
        (lambda x: np.unique(x), "numpy.unique"),
        (lambda x: np.linalg.svd(x), "numpy.linalg.svd"),
        (lambda x: scipy.special.gamma(x), "gamma"),
        (lambda x: np.maximum.accumulate(x), "maximum.accumulate"),
        (lambda x: np.bincount(x.argmax(0)), "bincount.*minlength"),
        (lambda x: scipy.ndimage.gaussian_filter(x, 1), "scipy.ndimage.gaussian_filter, which"),
        (lambda x: np.quantile(x, 0.5, method="lower"), "numpy.quantile.*method"),
        pytest.param(lambda x: np.random.shuffle(x), "shuffle", marks=pytest.mark.filterwarnings("ignore")),
        (lambda x: x.tolist(), "tolist"),
        (lambda x: x[: x.argmax()], "a bound of a slice"),
        (lambda x: x[x > 0] + x[x < 0], "different masks"),
        (lambda x: x * 1j, "complex"),
        (lambda x: x.astype(complex), "complex"),
        (lambda x: x + MASKED, "MaskedArray"),
        (lambda x: np.ma.masked_less(x, 0), "numpy.ma.*masked_less, which needs the elements"),
        (lambda x: np.random.normal(x), r"`np.random.normal\(x\)`, which needs the elements"),
    ],
)
def test_the_error_names_the_cause_and_the_line(function, named):
    with pytest.raises(fuselift.TraceError, match=named) as caught:
        fuselift.jit(function)(X)
    assert f'test_jit_errors.py", line {function.__code__.co_firstlineno}\n' in str(caught.value)


def test_a_refusal_cannot_be_swallowed():
    with pytest.raises(fuselift.TraceError, match="a branch"):
        fuselift.jit(swallowing)(X)


class Subclass(np.ndarray):
    pass


@pytest.mark.parametrize(
    "bad", [MASKED, X.view(Subclass), X + 1j, X.astype(object), X.astype(str), X.astype("g"), 1j, "1"]
)
def test_what_is_no_plain_array_is_refused_after_one_that_is(bad):
    jitted = fuselift.jit(lambda x, y: x * y)
    jitted(X, X)
    jitted(X, 1.0)
    with pytest.raises(TypeError):
        jitted(X, bad)


class Tensor:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


def test_a_dlpack_tensor_of_another_dtype():
    with pytest.raises(TypeError, match="`x`"):
        fuselift.jit(lambda x: x + 1)(Tensor(X + 1j))


def test_a_tensor_that_will_not_lend_its_memory():
    class Tracked:
        def __dlpack__(self, **options):
            raise BufferError("use tensor.detach()")

    with pytest.raises(TypeError, match="`x`.*Tracked.*detach"):
        fuselift.jit(lambda x: x + 1)(Tracked())


def test_dlpack_tensors_that_overlap():
    def function(a, b):
        a += 1
        return b * 2

    shared = np.arange(3.0)
    assert fuselift.jit(function)(Tensor(shared), Tensor(shared[:])).tolist() == [2, 4, 6]


def test_a_dlpack_tensor_beside_arrays_that_overlap():
    def function(a, b, more):
        a += more[0]
        return b * 2

    x = X.copy()
    assert_same(fuselift.jit(function)(x[:], x[:], [Tensor(X)]), X * 4)


def test_memory_maps_and_dlpack_tensors_are_arrays(tmp_path):
    mapped = np.memmap(tmp_path / "array", X.dtype, "w+", shape=X.shape)
    fuselift.jit(lambda target, x: np.copyto(target, x * 2))(mapped, Tensor(X))
    assert_same(np.asarray(mapped), X * 2)


def test_wrong_shapes_are_named_also_after_right_ones():
    jitted = fuselift.jit(lambda x, y: x + y)
    jitted(X, X)
    with pytest.raises(ValueError, match=r"\(4, 3\) \(3, 4\)"):
        jitted(X, X.T)
    with pytest.raises(TypeError, match="missing 1 required"):
        jitted(X)
    with pytest.raises(ValueError, match="rank"):
        jitted(np.ones((1,) * 17), X)
    with pytest.raises(MemoryError):
        jitted(np.broadcast_to(1.0, (1 << 28, 1)), np.broadcast_to(1.0, 1 << 28))


@pytest.mark.parametrize("function", [lambda x, i: x[i], lambda x, i: x[0, i], lambda x, i: x[i * 0, i]])
def test_an_index_out_of_range(function):
    jitted = fuselift.jit(function)
    jitted(X, np.array([0, 1]))
    for bad in np.array([0, 4]), np.array([-5, 0]), 4:
        with pytest.raises(IndexError, match="out of"):
            jitted(X, bad)


def test_a_read_only_argument_is_not_written():
    x = X.copy()
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        fuselift.jit(lambda x: x.fill(0))(x)
    assert_same(x, X)


def test_a_write_that_untraced_code_would_miss():
    total = np.zeros(3)

    class Report:
        @staticmethod
        def largest():
            return total.max()

    def function(x):
        np.add(total, x[0], out=total)
        return Report.largest()

    with pytest.raises(fuselift.TraceError, match="also used where it is not traced"):
        fuselift.jit(function)(X)


def test_a_traced_array_that_escapes_says_so():
    class Box:
        pass

    def leak(x):
        Box.kept = x + 1

    with pytest.raises(fuselift.TraceError, match="Box.kept"):
        fuselift.jit(leak)(X)


def test_a_container_is_not_left_with_a_stand_in():
    recent, totals = collections.deque([1], 3), collections.Counter(kept=2)

    def record(x):
        recent.append(x + 1)
        totals["new"] += x.sum()

    with pytest.raises(fuselift.TraceError, match="storing an array in `recent`"):
        fuselift.jit(record)(X)
    assert (list(recent), dict(totals)) == ([1], {"kept": 2})


@pytest.mark.parametrize("element", [3, -1])
def test_bincount_beyond_its_length(element):
    with pytest.raises(IndexError, match="out of range"):
        fuselift.jit(lambda x: np.bincount(x, minlength=3))(np.array([0, element]))
