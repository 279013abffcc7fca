"""Runs a function with and without fuselift.jit, and compares all that the caller can see."""

import copy
import warnings

import numpy as np

import fuselift

TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 1e-5, "float64": 1e-12}


def assert_same(got, expected, where="the result"):
    assert type(got) is type(expected), f"{where} is a {type(got)}, not a {type(expected)}"
    if isinstance(expected, dict):
        assert list(got) == list(expected), where
        got, expected = list(got.values()), list(expected.values())
    if isinstance(expected, list | tuple):
        assert len(got) == len(expected), where
        for position, pair in enumerate(zip(got, expected)):
            assert_same(*pair, f"{where}[{position}]")
    elif isinstance(expected, np.ndarray | np.generic | float):
        got, expected = np.asarray(got), np.asarray(expected)
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape), where
        if (tolerance := TOLERANCES.get(expected.dtype.name)) is None:
            np.testing.assert_array_equal(got, expected, err_msg=where)
        else:
            np.testing.assert_allclose(got.astype(float), expected.astype(float), tolerance, tolerance, err_msg=where)
    else:
        assert got == expected, where


def eagerly(function, *args, **kwargs):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return function(*args, **kwargs)


def check(function, *calls):
    """Each call is a tuple of arguments. Returns the jitted function."""
    jitted = fuselift.jit(function)
    for args in calls:
        ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
        expected = eagerly(function, *theirs)
        assert_same(jitted(*ours), expected)
        assert_same(ours, theirs, "the arguments")
    return jitted


def floats(*shape, dtype=np.float64):
    return np.random.default_rng(sum(shape)).uniform(-2, 2, shape).astype(dtype)
