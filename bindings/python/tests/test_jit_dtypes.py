"""NumPy 2's promotion and results, for every ufunc that we have and every dtype."""

import ml_dtypes
import numpy as np
import pytest

import fuselift
from against_numpy import assert_same, check, eagerly
from fuselift._jit.elementwise import NUMPY

DTYPES = [np.dtype(name) for name in ["bool", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]]
UFUNCS = [getattr(np, name) for name in NUMPY]
# Enough to take every path of promotion: an ordinary loop, a float one, a mixed-sign one and a bitwise one.
PROMOTING = [np.add, np.divide, np.less, np.bitwise_and, lambda a, b: np.where(a, a, b)]


def samples(dtype):
    if dtype.kind in "fV":
        return np.array([0, -0.0, 1, -1, 0.5, -2.5, 3, 8, 1000, 0.001, np.inf, -np.inf, np.nan]).astype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    limits = np.iinfo(dtype)
    return np.array([0, 1, 2, 3, 7, limits.max, limits.min, *([-1, -5] if dtype.kind == "i" else [])], dtype)


def check_all_that_numpy_accepts(functions, *args):
    def accepts(function):
        try:
            eagerly(function, *args)
        except (TypeError, ValueError, OverflowError):
            return False
        return True

    accepted = [function for function in functions if accepts(function)]
    results = fuselift.jit(lambda *args: [function(*args) for function in accepted])(*args)
    for function, result in zip(accepted, results, strict=True):
        assert_same(result, eagerly(function, *args), f"{function} of {args}")


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_ufunc(dtype):
    x = samples(dtype)
    check_all_that_numpy_accepts([ufunc for ufunc in UFUNCS if ufunc.nin == 1 and ufunc is not np.reciprocal], x)
    # That of the integer 0 differs between NumPy's builds.
    check_all_that_numpy_accepts([np.reciprocal], x if dtype.kind == "f" else x[1:])
    check_all_that_numpy_accepts([ufunc for ufunc in UFUNCS if ufunc.nin == 2], x[:, None], x)


@pytest.mark.parametrize("first", DTYPES, ids=str)
def test_every_pair_of_dtypes(first):
    for second in DTYPES:
        check_all_that_numpy_accepts(PROMOTING, samples(first)[:, None], samples(second))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_python_scalars_are_weak_and_numpys_are_not(dtype):
    functions = [*PROMOTING, np.power, np.maximum, np.logical_and, lambda a, b: b - a, lambda a, b: a**b]
    functions.append(lambda a, b: np.clip(a, b, None))
    for number in True, 2, -3, 300, 2**63, 2.5, np.float32(2), np.int16(3):
        check_all_that_numpy_accepts(functions, samples(dtype), number)
    check_all_that_numpy_accepts([lambda a, f=f, n=n: f(a, n) for f in functions for n in (2, 2.5)], samples(dtype))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_reductions_and_products(dtype):
    names = "sum prod min max mean std var argmax any all nansum nanmax nanmean cumsum sort count_nonzero ptp round"
    functions = [*(getattr(np, name) for name in names.split()), np.linalg.norm, lambda x: x @ x.T, np.diff]
    check_all_that_numpy_accepts(functions, np.array([[3, 0, 1], [2, 5, 1]]).astype(dtype))


def test_an_integer_must_fit_the_array_in_every_call():
    jitted = check(lambda x, n: x + n, (np.ones(3, np.uint8), 200), (np.ones(3, np.uint8), 255))
    assert jitted.trace_count == 1
    for number in 256, -1, 2**70:
        with pytest.raises(OverflowError):
            jitted(np.ones(3, np.uint8), number)


def test_bf16():
    x = samples(np.dtype(ml_dtypes.bfloat16))
    check(lambda x, s: (x * x + x, np.tanh(x), x * s, x * 2, x.astype(np.float32).sum(), x.max()), (x, 0.5), (x, x[4]))
    check(lambda x: (x @ x, np.vecdot(x, x), np.dot(x, x)), (np.arange(4).reshape(2, 2).astype(x.dtype),))


def test_results_without_axes_are_numpys_scalars():
    check(lambda x: (x + 1, x.copy(), x[()], x[...], np.where(x, x, x), x.astype("f4")), (np.array(2.0),))
    check(lambda x: (x + 1, np.sqrt(x), np.asarray(x), x.astype("f8"), x.ndim), (np.float32(2),), (np.float32(3),))


def test_exact_cases_stay_exact():
    powers = np.arange(-20.0, 21)
    assert (fuselift.jit(lambda x: np.log2(np.exp2(x)))(powers) == powers).all()
    assert (fuselift.jit(np.log10)(10**powers) == powers).all()
    assert (fuselift.jit(np.cbrt)(powers**3) == powers).all()
    assert fuselift.jit(np.hypot)(np.array([5, 3e300]), np.array([12, 4e300])).tolist() == [13, 5e300]
