"""fuselift.evaluate against numexpr."""

import numexpr
import numpy as np
import pytest

import fuselift
from against_numpy import assert_same, floats

VARIABLES = {"a": floats(4, 5), "b": floats(5), "i": np.arange(1, 6), "s": 2.5, "n": 3}
offset = 10.0


@pytest.mark.parametrize(
    "text",
    [
        "2*a + sin(b)",
        "-a**2 / (1 + abs(b)) ** 0.5 + s % 2 - n",
        "where((a > 0) & ~(b < 0) | (a == b), a, 0)",
        "arctan2(a, b) + log10(i) + expm1(a) + fmod(a, 0.3) + floor(a) + a.real + hypot(a, s)",
        "(i << 2) + (i >> 1) + i % 2 + i // 2 + i ** n",
        "i / 2",
        "sum(a * b)",
        "prod(a, axis=1)",
        "max(a, 0)",
        "isnan(sqrt(a)) != True",
        "a",
        "s * 2 + 1",
    ],
)
def test_as_numexpr(text):
    assert_same(fuselift.evaluate(text, VARIABLES), numexpr.evaluate(text, VARIABLES))


def test_names_come_from_the_caller_or_the_dicts():
    x = floats(3)
    assert_same(fuselift.evaluate("x + offset"), x + offset)
    assert_same(fuselift.evaluate("x + offset", global_dict={"offset": 1, "x": 5}), x + 1)
    assert_same(fuselift.evaluate("x + offset", local_dict={"x": [1.0]}, offset=2), np.array([3.0]))
    assert_same(fuselift.jit(lambda x: fuselift.evaluate("x * offset") + 1)(x), x * offset + 1)
    with pytest.raises(KeyError, match="missing"):
        fuselift.evaluate("x + missing")


FORMS = """
X; -X; ~X; X + X; X * X; X / X; X // 7; X % 7; X << 2; X & X; X + 1; X + 2**40; X * 0.5; X / 2; X**2; X**2.0; X**0.5
X**-1.0; X**0.3; 2**(X % 5); X + f4; X + i4; X + s; X + n; X > f4; where(b1, X, 0); where(b1, X, 0.5); where(b1, X, f4)
sum(X); max(X / 1); sqrt(X); abs(X); floor(X); trunc(X); round(X); sign(X); real(X); copy(X); isnan(X); fmod(X, 7)
arctan2(X, 1); hypot(X, X); maximum(X, 0); X * (1 / 2); X * 2**-1; X * sin(1); 10**30 * (X / 1)
"""
NUMBERS = np.array([1, 2, 3, 100, 120, 7])
TYPED = {"b1": NUMBERS > 2, "s": 2.5, "n": 3}
TYPED |= {code: NUMBERS.astype(code) for code in ("u1", "i2", "i4", "u4", "i8")}
TYPED |= {code: (NUMBERS / 7).astype(code) for code in ("f2", "f4", "f8")}


@pytest.mark.parametrize("name", TYPED)
def test_dtypes_are_numexprs(name):
    compared = 0
    for form in FORMS.strip().replace("\n", ";").split(";"):
        text = form.strip().replace("X", name)
        try:
            expected = numexpr.evaluate(text, TYPED)
        except (NotImplementedError, TypeError, ValueError):
            continue
        assert_same(fuselift.evaluate(text, TYPED), expected, text)
        compared += 1
    assert compared > 30


def test_a_bad_variable_is_named():
    with pytest.raises(TypeError, match="`out`.*MaskedArray"):
        fuselift.evaluate("a * out", {"a": 1, "out": np.ma.ones(2)})


def test_out():
    x, small = floats(3), np.zeros((2, 3), np.int8)
    assert fuselift.evaluate("x * 2", out=x) is x
    assert_same(x, floats(3) * 2)
    with pytest.raises(TypeError, match="float64 to int8"):
        fuselift.evaluate("x", out=small)
    assert_same(fuselift.evaluate("x", out=small, casting="unsafe"), np.stack([x, x]).astype(np.int8))


@pytest.mark.parametrize(
    "text",
    [
        *("called()", "a.sum()", "a.__class__", "a[0]", "(lambda: 1)()", "[a for a in b]", "(a := 1)", "'text'"),
        *("a if b else a", "a and b", "0 < a < 1", "sin(a, b)", "sum(a, axis=n)", "a @ b", "2j * a", "", "a +", "a\0"),
        "(" * 1000 + "a" + ")" * 1000,
    ],
    ids=lambda text: repr(text[:20]),
)
def test_anything_else_is_refused_and_not_run(text):
    with pytest.raises(ValueError, match="expression|axis"):
        fuselift.evaluate(text, {**VARIABLES, "called": pytest.fail})


@pytest.mark.parametrize("text", ["9**9**9", "1 << 10**10", "i + 10**30", "a * 10**400", "1 / 0", "(-1)**0.5"])
def test_constants_without_a_value(text):
    with pytest.raises(ValueError, match="cannot compute"):
        fuselift.evaluate(text, VARIABLES)
