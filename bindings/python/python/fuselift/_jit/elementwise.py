"""Each ufunc in the graph's ops. The operands have one shape, and the dtypes of the loop that NumPy would run."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._native import Value
from .operands import dtype_of, is_float

Lowering = Callable[..., Any]


def _unary(name: str) -> Lowering:
    return lambda x: x.unary(name)


def _binary(name: str, on_bools: str | None = None) -> Lowering:
    return lambda a, b: a.binary(on_bools if on_bools and a.dtype == "bool" else name, b)


def _rounding(name: str) -> Lowering:
    return lambda x: x.unary(name) if is_float(x) else x


def _widened(lower: Lowering, dtype: str = "f32") -> Lowering:
    """A function of several ops, computed in at least this precision and rounded once."""

    def widened(*operands: Value) -> Value:
        own = operands[0].dtype
        return lower(*(x.cast("f64" if own == "f64" else dtype) for x in operands)).cast(own)

    return widened


def _constant(like: Value, truth: bool) -> Value:
    return like.builder.scalar("bool", truth).broadcast_to(like.shape)


def is_nan(x: Value) -> Value:
    return x.unary("is_nan") if is_float(x) else _constant(x, False)


def _is_inf(x: Value) -> Value:
    return x.unary("is_inf") if is_float(x) else _constant(x, False)


def _comparison(name: str) -> Lowering:
    def compare(a: Value, b: Value) -> Value:
        if a.dtype == b.dtype:
            return a.binary(name, b)
        # i64 against u64: a negative number is below all of the other's.
        is_first_signed = a.dtype == "i64"
        if_negative = name in (("lt", "le", "ne") if is_first_signed else ("gt", "ge", "ne"))
        return (
            (a if is_first_signed else b).binary("lt", 0).select(if_negative, a.cast("u64").binary(name, b.cast("u64")))
        )

    return compare


def _logical(name: str) -> Lowering:
    return lambda a, b: a.cast("bool").binary(name, b.cast("bool"))


def _ignoring_nan(name: str) -> Lowering:
    return lambda a, b: is_nan(a).select(b, is_nan(b).select(a, a.binary(name, b)))


def _bits(x: Value) -> Value:
    return x.bitcast(f"i{8 * dtype_of(x).itemsize}")


def _sign_bit(x: Value) -> Value:
    return _bits(x).binary("lt", 0)


def _copy_sign(magnitude: Value, sign: Value) -> Value:
    return _sign_bit(sign).select(-magnitude.unary("abs"), magnitude.unary("abs"))


def _next_after(x: Value, towards: Value) -> Value:
    is_growing = towards.binary("gt", x) ^ x.binary("lt", 0)
    stepped = is_growing.select(_bits(x) + 1, _bits(x) - 1).bitcast(x.dtype)
    smallest = _copy_sign((_bits(x) * 0 + 1).bitcast(x.dtype), towards)
    moved = x.binary("eq", towards).select(towards, x.binary("eq", 0).select(smallest, stepped))
    return (is_nan(x) | is_nan(towards)).select(math.nan, moved)


def _log2(x: Value) -> Value:
    estimate = x.unary("log") * math.log2(math.e)
    is_power_of_two = _bits(x).binary("shl", 8 * dtype_of(x).itemsize - np.finfo(dtype_of(x)).nmant).binary("eq", 0)
    return is_power_of_two.select(estimate.unary("round"), estimate)


def _log10(x: Value) -> Value:
    estimate = x.unary("log") * math.log10(math.e)
    whole = estimate.unary("round")
    # Powers of ten must give whole numbers. The correction has no gradient of its own.
    is_power_of_ten = (estimate - whole).unary("abs").binary("le", whole.unary("abs") * 2**-52)
    return is_power_of_ten.select(estimate + (whole - estimate).unary("stop_gradient"), estimate)


def _cbrt(x: Value) -> Value:
    root = _copy_sign(x.unary("abs").binary("pow", 1 / 3), x)
    refined = root - (root - x / (root * root)) / 3
    return (x.binary("eq", 0) | _is_inf(x)).select(x, refined)


def _hypot(a: Value, b: Value) -> Value:
    # Scaling by a power of two is exact, and keeps the squares in range.
    larger = a.unary("abs").binary("max", b.unary("abs"))
    one = a.builder.scalar(a.dtype, 1)
    scale = larger.binary("gt", 1e150).select(2.0**-600, larger.binary("lt", 1e-150).select(2.0**600, one))
    x, y = a * scale, b * scale
    return (_is_inf(a) | _is_inf(b)).select(math.inf, (x * x + y * y).unary("sqrt") / scale)


def _modf(x: Value) -> tuple[Value, Value]:
    whole = x.unary("trunc")
    return _copy_sign(_is_inf(x).select(0, x - whole), x), whole


def _times_log(name: str) -> Lowering:
    return lambda x, y: (x.binary("eq", 0) & ~is_nan(y)).select(0, x * y.unary(name))


_LN2 = math.log(2)
_SAME_NAME = ("sign", "sqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tan", "sinh", "cosh", "tanh")

NUMPY: dict[str, Lowering] = {
    **{name: _unary(name) for name in _SAME_NAME},
    **{f"arc{name}": _unary(f"a{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "add": _binary("add", on_bools="or"),
    "subtract": _binary("sub"),
    "multiply": _binary("mul", on_bools="and"),
    "divide": _binary("div"),
    "floor_divide": _binary("floor_div"),
    "remainder": _binary("mod"),
    "fmod": _binary("rem"),
    "divmod": lambda a, b: (a.binary("floor_div", b), a.binary("mod", b)),
    "power": _binary("pow"),
    "float_power": _binary("pow"),
    "negative": _unary("neg"),
    "positive": lambda x: x,
    "conjugate": lambda x: x,
    "absolute": lambda x: x if x.dtype == "bool" else x.unary("abs"),
    "fabs": _unary("abs"),
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "rint": _rounding("round"),
    "floor": _rounding("floor"),
    "ceil": _rounding("ceil"),
    "trunc": _rounding("trunc"),
    "modf": _modf,
    "maximum": _binary("max"),
    "minimum": _binary("min"),
    "fmax": _ignoring_nan("max"),
    "fmin": _ignoring_nan("min"),
    "arctan2": _binary("atan2"),
    "exp2": lambda x: x.builder.scalar(x.dtype, 2).binary("pow", x),
    "log2": _widened(_log2),
    "log10": _widened(_log10, "f64"),
    "cbrt": _widened(_cbrt),
    "hypot": _widened(_hypot, "f64"),
    "logaddexp": _binary("logaddexp"),
    "logaddexp2": _widened(lambda a, b: (a * _LN2).binary("logaddexp", b * _LN2) / _LN2, "f64"),
    **dict.fromkeys(("deg2rad", "radians"), _widened(lambda x: x * (math.pi / 180))),
    **dict.fromkeys(("rad2deg", "degrees"), _widened(lambda x: x * (180 / math.pi))),
    "heaviside": lambda x, at_zero: x.binary("eq", 0).select(at_zero, x.unary("sign").binary("max", 0)),
    "signbit": _sign_bit,
    "copysign": _copy_sign,
    "nextafter": _next_after,
    "isnan": is_nan,
    "isinf": _is_inf,
    "isfinite": lambda x: ~(is_nan(x) | _is_inf(x)),
    "equal": _comparison("eq"),
    "not_equal": _comparison("ne"),
    "less": _comparison("lt"),
    "less_equal": _comparison("le"),
    "greater": _comparison("gt"),
    "greater_equal": _comparison("ge"),
    "logical_not": lambda x: ~x.cast("bool"),
    **{f"logical_{name}": _logical(name) for name in ("and", "or", "xor")},
    **{f"bitwise_{name}": _binary(name) for name in ("and", "or", "xor")},
    "invert": _unary("not"),
    "left_shift": _binary("shl"),
    "right_shift": _binary("shr"),
}

SCIPY_SPECIAL: dict[str, Lowering] = {
    **{name: NUMPY[name] for name in ("expm1", "log1p", "exp2", "cbrt")},
    "erf": _unary("erf"),
    "erfc": _unary("erfc"),
    "expit": _unary("sigmoid"),
    "log_expit": lambda x: -(-x).unary("softplus"),
    "logit": _widened(
        lambda p: p.binary("lt", 0.25).select((p / (1 - p)).unary("log"), 2 * (2 * p - 1).unary("atanh"))
    ),
    "ndtr": _widened(lambda x: 0.5 * (x * -math.sqrt(0.5)).unary("erfc"), "f64"),
    "xlogy": _times_log("log"),
    "xlog1py": _times_log("log1p"),
}
