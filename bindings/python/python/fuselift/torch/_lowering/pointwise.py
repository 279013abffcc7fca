"""Elementwise arithmetic, comparisons and logic."""

import math
from functools import partial

from torch.fx import Node

from ..._native import Value
from .._nodes import Unsupported
from .op import FLOATS, HALVES, Op, Operand, common_dtype, lowers


def _unary(name: str, op: Op, x: Node) -> Value:
    return op.operand(x).unary(name)


def _rounding(name: str, op: Op, x: Node) -> Value:
    return op.operand(x).unary(name) if op.dtype in FLOATS else op.operand(x)


def _binary(name: str, op: Op, x: Operand, y: Operand) -> Value:
    return op.operand(x).binary(name, op.operand(y))


def _comparison(name: str, op: Op, x: Operand, y: Operand) -> Value:
    dtype = common_dtype(x, y)
    return op.exactly(x, dtype).binary(name, op.exactly(y, dtype))


def _logical(name: str, op: Op, x: Node, y: Node) -> Value:
    return op.exactly(x, "bool").binary(name, op.exactly(y, "bool"))


for _name in ("neg", "abs", "sqrt", "rsqrt", "exp", "expm1", "log", "log1p", "erf", "erfc", "sigmoid"):
    lowers(_name)(partial(_unary, _name))
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    lowers(_name)(partial(_unary, _name))
    lowers(f"a{_name}")(partial(_unary, f"a{_name}"))
for _name in ("floor", "ceil", "trunc", "round"):
    lowers(_name)(partial(_rounding, _name))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    lowers(f"{_name}.Tensor {_name}.Scalar")(partial(_comparison, _name))
for _name in ("and", "or", "xor"):
    lowers(f"bitwise_{_name}.Tensor bitwise_{_name}.Scalar")(partial(_binary, _name))
    lowers(f"logical_{_name}")(partial(_logical, _name))
lowers("bitwise_not")(partial(_unary, "not"))
lowers("bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar")(partial(_binary, "shl"))
lowers("bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar")(partial(_binary, "shr"))
lowers("__lshift__.Tensor __lshift__.Scalar")(partial(_binary, "shl"))
lowers("__rshift__.Tensor __rshift__.Scalar")(partial(_binary, "shr"))
lowers("minimum clamp_max clamp_max.Tensor")(partial(_binary, "min"))
lowers("maximum clamp_min clamp_min.Tensor")(partial(_binary, "max"))
lowers("atan2")(partial(_binary, "atan2"))
lowers("logaddexp")(partial(_binary, "logaddexp"))


def _scaled(op: Op, x: Operand, factor: Operand) -> Value:
    return op.operand(x) if factor == 1 else _times(op.operand(x), op.operand(factor))


def _times(x: Value, y: Value) -> Value:
    return x & y if x.dtype == "bool" else x * y


@lowers("add.Tensor add.Scalar")
def add(op: Op, x: Operand, y: Operand, alpha: Operand = 1) -> Value:
    return op.operand(x).binary("or" if op.dtype == "bool" else "add", _scaled(op, y, alpha))


@lowers("sub.Tensor sub.Scalar")
def sub(op: Op, x: Operand, y: Operand, alpha: Operand = 1) -> Value:
    return op.operand(x) - _scaled(op, y, alpha)


@lowers("rsub.Tensor rsub.Scalar")
def rsub(op: Op, x: Operand, y: Operand, alpha: Operand = 1) -> Value:
    return sub(op, y, x, alpha)


@lowers("mul.Tensor mul.Scalar")
def mul(op: Op, x: Operand, y: Operand) -> Value:
    return _times(op.operand(x), op.operand(y))


def _quotient(name: str, op: Op, x: Operand, y: Operand) -> Value:
    if op.dtype not in FLOATS and (isinstance(y, Node) or y == 0):
        raise Unsupported("PyTorch raises an error if an integer is divided by zero")
    if op.dtype in HALVES:
        raise Unsupported("PyTorch rounds the steps of these to a half, and one bit can change the quotient by 1")
    return _binary(name, op, x, y)


lowers("floor_divide floor_divide.Scalar")(partial(_quotient, "floor_div"))
lowers("remainder.Tensor remainder.Scalar remainder.Scalar_Tensor")(partial(_quotient, "mod"))
lowers("fmod.Tensor fmod.Scalar")(partial(_quotient, "rem"))


@lowers("div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode")
def div(op: Op, x: Operand, y: Operand, rounding_mode: str | None = None) -> Value:
    if rounding_mode is None:
        return op.operand(x) / op.operand(y)
    if rounding_mode == "floor":
        return _quotient("floor_div", op, x, y)
    quotient = _quotient("div", op, x, y)
    return quotient.unary("trunc") if op.dtype in FLOATS else quotient


@lowers("pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar")
def power(op: Op, base: Operand, exponent: Operand) -> Value:
    x = op.operand(base)
    if isinstance(exponent, Node):
        if op.dtype not in FLOATS and not op.is_tensor(exponent):
            raise Unsupported("PyTorch raises an error if the exponent is a negative number")
        return x.binary("pow", op.operand(exponent))
    if exponent in (0.5, -0.5):
        return x.unary("sqrt" if exponent == 0.5 else "rsqrt")
    if exponent in (1, 2, 3):
        return x.binary("pow", int(exponent))
    if op.dtype not in FLOATS and exponent < 0:
        raise Unsupported("PyTorch raises an error")
    if exponent in (-1, -2):
        return 1 / x.binary("pow", int(-exponent))
    return x.binary("pow", op.exactly(exponent, op.dtype).cast(x.dtype))


@lowers("reciprocal")
def reciprocal(op: Op, x: Node) -> Value:
    return 1 / op.operand(x)


@lowers("exp2")
def exp2(op: Op, x: Node) -> Value:
    return op.operand(2).binary("pow", op.operand(x))


def _logarithm(base: int, op: Op, x: Node) -> Value:
    """In f64, so that a power of the base has a whole logarithm once it is rounded."""
    if op.dtype == "f64":
        raise Unsupported("there is no wider dtype")
    return op.operand(x).cast("f64").unary("log") / math.log(base)


lowers("log2")(partial(_logarithm, 2))
lowers("log10")(partial(_logarithm, 10))


@lowers("frac")
def frac(op: Op, x: Node) -> Value:
    return op.operand(x) - op.operand(x).unary("trunc")


@lowers("sign sgn")
def sign(op: Op, x: Node) -> Value:
    value = op.operand(x)
    return value.unary("is_nan").select(0, value.unary("sign")) if op.dtype in FLOATS else value.unary("sign")


def _float_test(name: str, op: Op, x: Node) -> Value:
    value = op.tensor(x)
    return value.unary(name) if value.dtype in FLOATS else op.builder.scalar("bool", False)


lowers("isnan")(partial(_float_test, "is_nan"))
lowers("isinf")(partial(_float_test, "is_inf"))
lowers("isposinf")(partial(_comparison, "eq", y=math.inf))
lowers("isneginf")(partial(_comparison, "eq", y=-math.inf))


@lowers("logical_not")
def logical_not(op: Op, x: Node) -> Value:
    return ~op.exactly(x, "bool")


@lowers("clamp clamp.Tensor")
def clamp(op: Op, x: Node, low: Operand | None = None, high: Operand | None = None) -> Value:
    value = op.operand(x) if low is None else _binary("max", op, x, low)
    return value if high is None else value.binary("min", op.operand(high))


@lowers("where.self")
def where(op: Op, condition: Node, x: Operand, y: Operand) -> Value:
    return op.exactly(condition, "bool").select(op.exactly(x, op.dtype), op.exactly(y, op.dtype))


@lowers("masked_fill.Scalar masked_fill.Tensor")
def masked_fill(op: Op, x: Node, mask: Node, value: Operand) -> Value:
    return where(op, mask, value, x)


@lowers("lerp.Scalar lerp.Tensor")
def lerp(op: Op, start: Node, end: Node, weight: Operand) -> Value:
    a, b, w = op.operand(start), op.operand(end), op.operand(weight)
    return w.unary("abs").binary("lt", 0.5).select(a + w * (b - a), b - (b - a) * (1 - w))


@lowers("addcmul")
def addcmul(op: Op, x: Node, a: Node, b: Node, value: Operand = 1) -> Value:
    return op.operand(x) + _scaled(op, a, value) * op.operand(b)


@lowers("addcdiv")
def addcdiv(op: Op, x: Node, a: Node, b: Node, value: Operand = 1) -> Value:
    return op.operand(x) + _scaled(op, a, value) / op.operand(b)


@lowers("prims.fma")
def fma(op: Op, a: Operand, b: Operand, c: Operand) -> Value:
    return op.operand(a) * op.operand(b) + op.operand(c)


@lowers("clone lift_fresh_copy _to_copy prims.convert_element_type")
def copy_of(op: Op, x: Node, *_: object, pin_memory: bool | None = None, **_layout: object) -> Value:
    if pin_memory:
        raise Unsupported("the result is pinned")
    return op.tensor(x)


@lowers("copy")
def copy(op: Op, _target: Node, source: Operand, non_blocking: bool = False) -> Value:
    op.require_dense_result()
    return op.exactly(source, op.dtype)


@lowers("copy_")
def write(op: Op, _target: Node, source: Operand, non_blocking: bool = False) -> Value:
    return op.exactly(source, op.dtype)
