"""NumPy's functions, methods and indexing. Each runs at several sizes, so that a size frozen in a trace shows."""

import math
import os

import numpy as np
import pytest
import scipy.special
from numpy.lib.stride_tricks import sliding_window_view

import fuselift
from against_numpy import assert_same, check, eagerly, floats

# Each is of two matrices of one shape, and must not need a new trace for new sizes.
GENERAL = """
x * y + 1 - x / y
-x % 0.7 + x // 0.3 + abs(y) ** 1.5 + x ** 2 + x ** -1 + x ** 0 + 2 ** x
(x > y) & ~(x < 0) | (y == x) ^ (x != 1)
divmod(x, 0.4), np.modf(x)
scipy.special.erf(x) + scipy.special.expit(y) + scipy.special.erfc(x) + scipy.special.ndtr(y)
scipy.special.logit(abs(x) / 2), scipy.special.log_expit(x), scipy.special.xlogy(x, abs(y))
scipy.special.softmax(x, axis=1), scipy.special.log_softmax(x), scipy.special.logsumexp(x, 0, keepdims=True)
np.where(x > 0, x, 0), np.where(x > y, 1, 2.5), np.where(x[0] > 0, y, x[:, :1])
np.select([x > 1, x > 0], [x, y], -1)
np.clip(x, -1, 1), x.clip(min=0), np.clip(x, None, y), np.clip(x.astype(np.int8), -500, 1)
np.round(x, 2), x.round(), np.round(x * 100, -1), np.nan_to_num(np.log(x) / np.floor(y))
np.isclose(x, y, atol=1), np.allclose(x, x), np.sinc(x), np.real(x), x.imag
x.sum(), x.sum(0), np.sum(x, axis=-1, keepdims=True), x.sum(axis=(0, 1)), (x > 0).sum(), x.sum(())
x.sum(1, where=y > 0), x.sum(initial=2), x.sum(dtype=np.float32), x.prod(1), np.add.reduce(x), np.multiply.reduce(x, 1)
x.max(), x.min(1), np.amax(x, 0, keepdims=True), x.max(initial=1.5, where=y > 0), np.ptp(x, 1), np.fmax.reduce(x)
x.argmax(), x.argmin(0), np.argmax(x, axis=1, keepdims=True), (x > 0).any(1), np.all(x > -1), np.count_nonzero(x > 0)
x.mean(), x.mean(1), x.std(), x.std(0, ddof=1), np.var(x, 1, keepdims=True), x.mean(where=y > 0), (x > 0).mean()
np.average(x), np.average(x, axis=0, weights=y[:, 0]), np.average(x > 0, weights=y), np.trace(x)
[f(np.log(x), axis) for f in (np.nansum, np.nanprod, np.nanmean, np.nanvar, np.nanstd) for axis in (None, 1)]
np.nanmax(np.log(x), 1), np.nanmin(np.log(x)), np.nanargmax(np.log(x)), np.nanstd(np.log(x), 0, ddof=1)
[np.linalg.norm(x, order, 1) for order in (None, 0, 1, 2, 3, np.inf, -np.inf)]
[np.linalg.norm(x, order) for order in (None, "fro", 1, -1, np.inf)], np.linalg.norm(x, axis=0, keepdims=True)
x[1], x[-1, 2], x[1:], x[:, ::2], x[::-1, 1:-1], x[..., None], x[None, :, 0], x[-100:100], x[3:1], x[-2::-2]
x[1:] - x[:-1], x[2, 1] * y, x[..., 0][()], x[1, 1, ...]
x[[0, 2]], x[:, [1, -1]], x[[0, 1], [2, 2]], x[[[0], [1]], [0, 1, 2]], x[None, [1, 0], None, 1], x[[]]
x[np.arange(len(x)), y.argmax(1)], x[y.argmin(0)], x[x.argmax(0)[0]], np.take(x, [1, 5]), x.take([7], 1, mode="clip")
np.take_along_axis(x, y.argmax(1, keepdims=True), 1)
x[y > 0].sum(), x[x > 0].mean(), x[y < 0].max(), (x[y > 0] * y[y > 0]).std(), len(x[y > 0]), x[y[:, 0] > -3].min(0)
x[y > 0], x[:, y[0] > 0] * 2, np.nonzero(x > 0), x[np.where(y > 0)]
x.T, x.transpose(1, 0), np.swapaxes(x[None], 0, 2), np.moveaxis(x[None], 0, -1), (x * y).T, x.mT
x.reshape(-1), x.reshape(x.shape[1], -1), x.T.ravel(), x.flatten("F"), np.reshape(x, (1, -1, 1)).squeeze()
np.expand_dims(x, (0, -1)), np.atleast_3d(x), np.atleast_2d(x[0]), np.broadcast_to(x[0], (2, *x.shape))
np.concatenate([x, y]), np.concatenate((x, y[:, :1] > 0), axis=1), np.concatenate([x, [1.0]], axis=None)
np.stack([x, y], -1), np.hstack([x, y]), np.vstack([x, y[0]]), np.column_stack([x[0], y[0]]), np.append(x, 1)
np.array([x[0], y[1]]), np.array([[x.sum(), 1], [2, y[0, 0]]]), np.asarray(x) + np.array([1.0]), np.ascontiguousarray(x.T)
np.roll(x, 1), np.roll(x, -2, 0), np.roll(x, (1, 2), (0, 1)), np.roll(x, 100, 1), np.flip(x), np.fliplr(x), np.rot90(x)
np.diff(x), np.diff(x, 2, axis=0), np.diff(x > 0), np.diff(x, prepend=0), np.gradient(x, 0.5), np.trapezoid(x)
np.r_[0, x[0], 1:3], np.r_[x, y], np.c_[x, y[:, 0]], np.c_[x[0].astype("f"), y[0] > 0], np.block([[x, y], [y, x]])
np.insert(x, 0, 1), np.insert(x, 1, y[:, 0], axis=1), np.insert(x, -1, y, 0), np.putmask(z := x * 1, y > 0, y), z
np.maximum.reduce([x, y, -x]), np.logical_and.reduce((x > 0, y > 0))
max(x[0]), min(np.log(x[0])), max(np.log(-x[0])), max([x.sum(), y.sum()]), min(z.max() for z in (x, y))
np.bincount(x.argmax(1), minlength=x.shape[1]), np.bincount(x.argmax(1), y[:, 0], x.shape[1])
np.partition(x, 1)[:, 1], np.argpartition(x, -1, axis=0)[-1]
np.repeat(x, 2, 0), x.repeat(3), np.tile(x, 2), np.tile(x[0], (2, 1)), np.split(x, [1, 3], axis=1)
np.pad(x, 1), np.pad(x, ((1, 0), (0, 2)), constant_values=7), [np.pad(x, 2, m) for m in ("edge", "wrap", "reflect")]
[np.pad(x, (20, 1), mode) for mode in ("wrap", "reflect", "symmetric")]
np.tril(x), np.triu(x, 1), x.diagonal(1), sliding_window_view(x, (2, 3)).mean((2, 3))
np.zeros_like(x), np.ones_like(x, np.int8), np.full_like(x, 2), np.zeros(x.shape) + x, np.full((len(x), 2), y.sum())
np.arange(x.shape[1]) * x, np.arange(1, x.size, 3), np.arange(len(x), 0, -1, dtype=np.float32), np.arange(0, 1, 0.25)
np.linspace(0, 1, len(x)), np.linspace(x[0], y[0], 3, endpoint=False), np.eye(len(x)), np.meshgrid(x[0], y[:, 0])
x.astype(np.float32), x.astype(int), x.astype(bool), np.float32(x.sum()), x.view(np.int64) >> 52, np.asarray(x, "f2")
x @ y.T, x @ y[0], x[0] @ y[0], np.dot(x.T, y), x.dot(2), np.outer(x, y[0]), np.inner(x, y), x[None] @ y.T[None]
np.tensordot(x, y, 2), np.vdot(x, y), np.vecdot(x, y), (x > 0) @ (y > 0).T, np.subtract.outer(x[0], y[1])
np.einsum("ij,kj->ik", x, y), np.einsum("ij->j", x), np.einsum("...j,...j", x, y), np.einsum("ij,kj,kl", x, y, x)
np.einsum("ii", x @ y.T), np.cross(x[:, :3], y[:, :3]), np.polyval([1, 2, 3], x), np.kron(x[:2, :2], y)
[np.convolve(x[0], y[0, :k], mode) for mode in ("full", "same", "valid") for k in (2, 3)], np.correlate(x[0, :2], y[0])
x.cumsum(), np.cumsum(x > 0, 1), np.cumprod(x, 0), np.add.accumulate(x), np.nancumsum(np.log(x))
np.sort(x), np.argsort(x, 0), np.sort(x, None), np.median(x, 1)
np.quantile(x, 0.3), np.percentile(x, [0, 25, 100], axis=1, keepdims=True), np.percentile(x.astype("f4"), 90, 0)
np.searchsorted(np.sort(y[0]), x), np.interp(x, np.sort(y[0]), y[1]), np.isin(x.round(), [1, -1]), np.array_equal(x, y)
np.diag(x[0]), np.diag(x[0], -2), np.cov(x), np.corrcoef(x[0], y[0]), np.unravel_index(x.argmax(), x.shape)
np.sum([x, y], axis=0), np.mean([x.sum(), 1]), np.exp([x[0], y[0]]), np.count_nonzero(x[y > 0] > 1)
x / len(x) + x.size * x.ndim - x.shape[0] / x.shape[1] + math.sqrt(x.shape[1]), x.shape, x.nbytes, np.size(x)
float(x.sum()) * x.astype("f4"), x.max().item(), int(x[0, 0]), math.exp(x.mean()), round(x.sum()), max(x.sum(), 0.0) * y
isinstance(x, np.ndarray), isinstance(x.sum(), np.floating), np.isscalar(x.sum()), isinstance(len(x), int), x.dtype
{"first": x + 1, "rest": [y, None, "text", 3]}
"""

# These need a trace for each size.
SPECIAL = """
[row.sum() for row in x], sum(x[k] * k for k in range(x.shape[0])), np.array_split(x, 3), np.prod(x.shape)
x[np.arange(len(x)) % 2 == 0].sum(), x[np.array([True] + [False] * (len(x) - 1))] + y[:1]
x @ np.linalg.inv(np.eye(x.shape[1]) * 2), x * np.hanning(x.shape[1]), np.repeat(x[0, :2], [1, 2])
"""


def function_of(text):
    return eval(
        f"lambda x, y: ({text})", {"np": np, "scipy": scipy, "math": math, "sliding_window_view": sliding_window_view}
    )


def pair(*shape, dtype=np.float64):
    return floats(*shape, dtype=dtype), floats(2, *shape, dtype=dtype)[1]


@pytest.mark.parametrize("text", GENERAL.strip().splitlines())
def test_new_sizes_reuse_the_trace(text):
    assert check(function_of(text), pair(9, 12), pair(11, 15), pair(10, 13)).trace_count == 1


@pytest.mark.parametrize("text", SPECIAL.strip().splitlines())
def test_a_size_that_python_needs_is_checked(text):
    check(function_of(text), pair(5, 6), pair(7, 4), pair(5, 6))


@pytest.mark.parametrize("text", GENERAL.strip().splitlines())
def test_small_and_empty_arrays_give_numpys_result_or_its_error(text):
    function = function_of(text)
    jitted = fuselift.jit(function)
    for shape in (4, 3), (3, 3), (1, 4), (4, 1), (0, 3):
        x, y = pair(*shape)
        try:
            expected = eagerly(function, x, y)
        except (ValueError, IndexError, ZeroDivisionError):
            with pytest.raises((ValueError, IndexError, ZeroDivisionError)):
                jitted(x, y)
        else:
            assert_same(jitted(x, y), expected, f"the result for {shape}")


def test_any_strides_and_byte_order():
    function, base = function_of("x * y + x.sum(0)"), floats(8, 12)
    jitted = fuselift.jit(function)
    unaligned = np.frombuffer(b"\0" + base[:4, :6].tobytes(), offset=1).reshape(4, 6)
    for x in base[::2, ::-2], base[:6, :4].T, np.broadcast_to(base[0, :6], (4, 6)), unaligned, unaligned.astype(">f8"):
        assert_same(jitted(x, base[:4, 6:]), function(x, base[:4, 6:]))
    assert jitted.trace_count == 1


def test_an_elementwise_chain_and_its_reductions_are_one_kernel():
    softmax = fuselift.jit(function_of("(e := np.exp(x * y - (x * y).max(1, keepdims=True))) / e.sum(1)[:, None]"))
    assert softmax.dump("kernel", *pair(5, 7)).count("kernel ") == 1
    assert "ret" in softmax.dump("asm", *pair(5, 7))
    with pytest.raises(ValueError, match="simplified, fused"):
        softmax.dump("optimised", *pair(5, 7))


def test_dumps_name_the_line_of_each_op():
    def root(x):
        return np.sqrt(x)

    def function(x):
        picked = x.T[::2]
        total = root(picked).sum(0)
        return -total

    first = function.__code__.co_firstlineno
    lines = fuselift.jit(function).dump("simplified", floats(5, 7)).splitlines()
    for op, line in {
        "transpose": first + 1,
        "slice": first + 1,
        "sqrt": first - 2,
        "sum": first + 2,
        "neg": first + 3,
    }.items():
        [text] = [text for text in lines if f"= {op}(" in text]
        assert text.endswith(f"{os.path.basename(__file__)}:{line}"), text
